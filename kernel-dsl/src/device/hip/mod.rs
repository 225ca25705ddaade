//! A GPU, through the HIP runtime.

mod api;
pub(crate) mod comgr;
mod launch;
mod libraries;

use super::{Backend, Device, lock};
use crate::{Error, Result, Target};
use api::{Api, Handle, Properties};
use launch::Resources;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// One stream on one GPU.
pub(super) struct Hip {
    api: &'static Api,
    ordinal: c_int,
    stream: Handle,
    owns_stream: bool,
    resources: Mutex<Resources>,
}

impl Device {
    /// The GPU with this index, on a new stream. ROCm is loaded now, not when the crate builds.
    ///
    /// Call it again for another stream on the same GPU; buffers serve both.
    pub fn hip(index: usize) -> Result<Self> {
        Hip::open(index, None)
    }

    /// The GPU with this index, on a `hipStream_t` that another library owns, or the null stream.
    ///
    /// # Safety
    /// The stream must belong to that GPU, and outlive this device, its clones and its buffers.
    pub unsafe fn hip_on_stream(index: usize, stream: *mut c_void) -> Result<Self> {
        Hip::open(index, Some(Handle(stream)))
    }
}

impl Hip {
    fn open(index: usize, stream: Option<Handle>) -> Result<Device> {
        let api = Api::get()?;
        let mut count = 0;
        // SAFETY: `count` outlives the call.
        match unsafe { api.hipInit(0).and_then(|()| api.hipGetDeviceCount(&mut count)) } {
            Err(Error::Hip { code: api::NO_DEVICE, .. }) => count = 0,
            other => other?,
        }
        if index >= count as usize {
            return Err(Error::NoDevice(match count {
                0 => "ROCm is installed, but sees no GPU; check the amdgpu driver and access to /dev/kfd".into(),
                _ => format!("there is no GPU {index}; ROCm sees {count}, counted from 0"),
            }));
        }
        let (ordinal, mut properties) = (index as c_int, Properties::new());
        // SAFETY: `Properties` has the size and alignment of the structure that this fills.
        unsafe { api.hipGetDevicePropertiesR0600(&mut properties, ordinal) }?;
        let name = properties.arch_name();
        let Some(target) = name.split(':').next().and_then(Target::from_name) else {
            let known = crate::kernel::listed(Target::ALL);
            return Err(Error::NoDevice(format!(
                "GPU {index} is a {name}; the targets are {known}"
            )));
        };
        let mut hip = Self {
            api,
            ordinal,
            stream: stream.unwrap_or(Handle::NULL),
            owns_stream: false,
            resources: Mutex::default(),
        };
        if stream.is_none() {
            let _current = hip.select()?;
            // SAFETY: the handle outlives the call.
            unsafe { api.hipStreamCreate(&mut hip.stream) }?;
            hip.owns_stream = true;
        }
        Ok(Device { target, backend: Arc::new(Backend::Hip(hip)), recorder: Arc::default() })
    }

    pub fn ordinal(&self) -> c_int {
        self.ordinal
    }

    /// Makes this the thread's current GPU until the result is dropped.
    fn select(&self) -> Result<Option<impl Drop + use<>>> {
        let (api, mut previous) = (self.api, 0);
        // SAFETY: `previous` outlives the call, and both ordinals name GPUs.
        unsafe {
            api.hipGetDevice(&mut previous)?;
            if previous == self.ordinal {
                return Ok(None);
            }
            api.hipSetDevice(self.ordinal)?;
            Ok(Some(Finally(move || drop(api.hipSetDevice(previous)))))
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        let _current = self.select()?;
        // SAFETY: the stream lives as long as `self`.
        unsafe { self.api.hipStreamSynchronize(self.stream) }
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let _current = self.select()?;
        let (mut address, bytes) = (ptr::null_mut(), bytes.max(1) as usize);
        // SAFETY: the fill covers exactly the new allocation.
        unsafe {
            self.api.hipMalloc(&mut address, bytes)?;
            let cleared = self.api.hipMemsetAsync(address, 0, bytes, self.stream);
            cleared.and_then(|()| self.synchronize()).inspect_err(|_| self.free(address as u64))?;
        }
        Ok(address as u64)
    }

    pub fn free(&self, address: u64) {
        let _current = self.select();
        // SAFETY: it came from `hipMalloc` and is freed once. `hipFree` waits for the GPU first.
        drop(unsafe { self.api.hipFree(address as *mut c_void) });
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let (to, from) = (bytes.as_mut_ptr().cast(), address as *const c_void);
        // SAFETY: buffers keep within their allocations, and `bytes` is borrowed for writing.
        unsafe { self.copy(to, from, bytes.len(), api::DEVICE_TO_HOST) }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let (to, from) = (address as *mut c_void, bytes.as_ptr().cast());
        // SAFETY: buffers keep within their allocations, and `bytes` is borrowed for reading.
        unsafe { self.copy(to, from, bytes.len(), api::HOST_TO_DEVICE) }
    }

    /// Copies once every stream is idle, as any of them may have been given the buffer.
    unsafe fn copy(
        &self,
        to: *mut c_void,
        from: *const c_void,
        bytes: usize,
        kind: c_int,
    ) -> Result<()> {
        let _current = self.select()?;
        // SAFETY: the caller vouches for both ranges, and the copy ends before this returns.
        unsafe {
            self.api.hipDeviceSynchronize()?;
            self.api.hipMemcpyAsync(to, from, bytes, kind, self.stream)?;
        }
        self.synchronize()
    }

    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let (api, _current) = (self.api, self.select()?);
        let (mut start, mut stop, mut milliseconds) = (Handle::NULL, Handle::NULL, 0.0);
        // SAFETY: each event is used only between its creation and its destruction.
        unsafe {
            api.hipEventCreate(&mut start)?;
            let _start = Finally(move || drop(api.hipEventDestroy(start)));
            api.hipEventCreate(&mut stop)?;
            let _stop = Finally(move || drop(api.hipEventDestroy(stop)));
            api.hipEventRecord(start, self.stream)?;
            work()?;
            api.hipEventRecord(stop, self.stream)?;
            api.hipEventSynchronize(stop)?;
            api.hipEventElapsedTime(&mut milliseconds, start, stop)?;
        }
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        let _current = self.select();
        drop(self.synchronize());
        let resources = lock(&self.resources);
        resources.allocations.iter().for_each(|&address| self.free(address));
        // SAFETY: the stream is idle, and nothing else holds these handles.
        unsafe {
            for &(module, _) in resources.functions.values() {
                drop(self.api.hipModuleUnload(module));
            }
            if self.owns_stream {
                drop(self.api.hipStreamDestroy(self.stream));
            }
        }
    }
}

/// Runs a function when dropped.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
