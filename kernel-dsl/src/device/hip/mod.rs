//! A GPU, through the HIP runtime.

mod api;

use super::{Allocation, Backend, Device, Pointee, Request, lock};
use crate::error::invalid;
use crate::kernel::Code;
use crate::strides::Layout;
use crate::{AnyBuffer, Buffer, Error, Number, Result, Target};
use api::{Api, Handle, Properties};
use std::collections::HashMap;
use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// One stream on one GPU.
pub(super) struct Hip {
    api: &'static Api,
    ordinal: c_int,
    stream: Handle,
    owns_stream: bool,
    /// The module and function of each [`Code::id`] that has run.
    functions: Mutex<HashMap<u64, (Handle, Handle)>>,
    /// Address and size, by position among a launch's pointers and by whether it is kept zeroed.
    /// Launches on one stream do not overlap, so they can share these.
    workspaces: Mutex<HashMap<(usize, bool), (u64, u64)>>,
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

    /// A buffer in GPU memory that another library owns. It is never freed from here.
    ///
    /// # Safety
    /// Every byte from the first element to the last must be memory of this GPU for as long as the
    /// buffer or a view of it is used, and other work on it must be ordered with this stream's.
    pub unsafe fn wrap<T: Number>(
        &self,
        pointer: *mut T,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Buffer<T>> {
        self.as_hip("wrapping a pointer")?;
        let layout = Layout::new(shape.as_ref(), strides.as_ref())?;
        if !pointer.is_aligned() || pointer.is_null() && layout.len() > 0 {
            return invalid(format!("{pointer:?} is not the address of a `{}`", T::ELEMENT));
        }
        let bytes = (layout.span() * size_of::<T>()) as u64;
        let memory =
            Allocation { device: self.clone(), address: pointer as u64, bytes, owned: false };
        Ok(Buffer::new(AnyBuffer::new(memory, T::ELEMENT, layout)))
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
        let (functions, workspaces) = Default::default();
        let mut hip = Self {
            api,
            ordinal,
            stream: stream.unwrap_or(Handle::NULL),
            owns_stream: false,
            functions,
            workspaces,
        };
        if stream.is_none() {
            let _current = hip.select()?;
            // SAFETY: the handle outlives the call.
            unsafe { api.hipStreamCreate(&mut hip.stream) }?;
            hip.owns_stream = true;
        }
        Ok(Device { target, backend: Arc::new(Backend::Hip(hip)) })
    }

    pub fn ordinal(&self) -> c_int {
        self.ordinal
    }

    /// Makes this the thread's current GPU until the result is dropped.
    fn select(&self) -> Result<impl Drop + use<>> {
        let (api, mut previous) = (self.api, 0);
        // SAFETY: `previous` outlives the call, and both ordinals name GPUs.
        unsafe {
            api.hipGetDevice(&mut previous)?;
            api.hipSetDevice(self.ordinal)?;
            Ok(Finally(move || drop(api.hipSetDevice(previous))))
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

    fn function(&self, code: &Code) -> Result<Handle> {
        let mut functions = lock(&self.functions);
        if let Some(&(_, function)) = functions.get(&code.id) {
            return Ok(function);
        }
        let image = code.object()?;
        let name = CString::new(&*code.symbol).or_else(|_| invalid("a symbol cannot hold NUL"))?;
        let (mut module, mut function) = (Handle::NULL, Handle::NULL);
        // SAFETY: `image` is a linked code object, which outlives the calls, as does `name`.
        unsafe {
            self.api.hipModuleLoadData(&mut module, image.as_ptr().cast())?;
            let found = self.api.hipModuleGetFunction(&mut function, module, name.as_ptr());
            found.inspect_err(|_| drop(self.api.hipModuleUnload(module)))?;
        }
        functions.insert(code.id, (module, function));
        Ok(function)
    }

    pub fn launch(&self, Request { code, mut launch, pointers }: Request) -> Result<()> {
        let _current = self.select()?;
        let function = self.function(code)?;
        // Held until the launch is queued, so that no other thread frees a workspace before that.
        let mut workspaces = lock(&self.workspaces);
        for (index, pointer) in pointers.iter().enumerate() {
            let address = match pointer.to {
                Pointee::Address(address) => address,
                Pointee::Workspace { bytes, zeroed } => match workspaces.get(&(index, zeroed)) {
                    Some(&(address, size)) if size >= bytes => address,
                    _ => {
                        let address = self.allocate(bytes)?;
                        if let Some((old, _)) = workspaces.insert((index, zeroed), (address, bytes))
                        {
                            self.free(old);
                        }
                        address
                    }
                },
            };
            pointer.write(address, &mut launch);
        }
        let ([x, y, z], [width, height, depth]) = (launch.grid, launch.block);
        let mut size = launch.kernarg.len();
        let mut extra: [*mut c_void; 5] = [
            ptr::without_provenance_mut(api::PARAM_BUFFER_POINTER),
            launch.kernarg.as_mut_ptr().cast(),
            ptr::without_provenance_mut(api::PARAM_BUFFER_SIZE),
            (&raw mut size).cast(),
            ptr::without_provenance_mut(api::PARAM_END),
        ];
        let (lds, none, extra) = (launch.dynamic_lds, ptr::null_mut(), extra.as_mut_ptr());
        // SAFETY: HIP copies the arguments before it returns. They were checked against the buffers.
        unsafe {
            self.api.hipModuleLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                lds,
                self.stream,
                none,
                extra,
            )
        }
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        let _current = self.select();
        drop(self.synchronize());
        lock(&self.workspaces).values().for_each(|&(address, _)| self.free(address));
        // SAFETY: the stream is idle, and nothing else holds these handles.
        unsafe {
            for &(module, _) in lock(&self.functions).values() {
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
