//! The part of the HIP runtime that a launch needs, loaded at run time.

use super::libraries::{self, functions};
use crate::{Error, Result};
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::sync::OnceLock;

/// A stream, event, module or function.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Handle(pub *mut c_void);

// SAFETY: a handle is never dereferenced here, and HIP's functions may be called from any thread.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

pub(super) const NO_DEVICE: c_int = 100;
pub(super) const HOST_TO_DEVICE: c_int = 1;
pub(super) const DEVICE_TO_HOST: c_int = 2;
pub(super) const NOT_CAPTURING: c_int = 0;
pub(super) const CAPTURE_RELAXED: c_int = 2;
pub(super) const PARAM_BUFFER_POINTER: usize = 1;
pub(super) const PARAM_BUFFER_SIZE: usize = 2;
pub(super) const PARAM_END: usize = 3;

/// `hipDeviceProp_tR0600`, of which only `gcnArchName` is read.
#[repr(C, align(8))]
pub(super) struct Properties([u8; Properties::SIZE]);

impl Properties {
    const SIZE: usize = 1472;
    const ARCH_NAME: usize = 1160;

    pub fn new() -> Self {
        Self([0; Self::SIZE])
    }

    /// Such as `gfx942:sramecc+:xnack-`.
    pub fn arch_name(&self) -> String {
        let name = CStr::from_bytes_until_nul(&self.0[Self::ARCH_NAME..]).unwrap_or_default();
        name.to_string_lossy().into_owned()
    }
}

functions! {
    Api -> Result<()>,
    hipGetErrorString: unsafe extern "C" fn(c_int) -> *const c_char,
    {
        hipInit(flags: c_uint);
        hipGetDeviceCount(count: *mut c_int);
        hipGetDevice(ordinal: *mut c_int);
        hipSetDevice(ordinal: c_int);
        hipGetDevicePropertiesR0600(properties: *mut Properties, ordinal: c_int);
        hipDeviceSynchronize();
        hipMalloc(address: *mut *mut c_void, bytes: usize);
        hipFree(address: *mut c_void);
        hipMemsetAsync(address: *mut c_void, byte: c_int, bytes: usize, stream: Handle);
        hipMemcpyAsync(to: *mut c_void, from: *const c_void, bytes: usize, kind: c_int, stream: Handle);
        hipStreamCreate(stream: *mut Handle);
        hipStreamDestroy(stream: Handle);
        hipStreamSynchronize(stream: Handle);
        hipStreamGetCaptureInfo(stream: Handle, status: *mut c_int, id: *mut c_ulonglong);
        hipThreadExchangeStreamCaptureMode(mode: *mut c_int);
        hipEventCreate(event: *mut Handle);
        hipEventDestroy(event: Handle);
        hipEventRecord(event: Handle, stream: Handle);
        hipEventSynchronize(event: Handle);
        hipEventElapsedTime(milliseconds: *mut f32, start: Handle, stop: Handle);
        hipModuleLoadData(module: *mut Handle, image: *const c_void);
        hipModuleUnload(module: Handle);
        hipModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
        hipModuleLaunchKernel(
            function: Handle,
            grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint,
            dynamic_lds: c_uint, stream: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void
        );
    }
}

impl Api {
    /// The runtime, which is loaded once and never unloaded.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(Self::load).as_ref().map_err(|cause| Error::NoRocm(cause.clone()))
    }

    fn load() -> Result<Self, String> {
        libraries::open("libamdhip64", &[7, 6], Self::bind)
            .map_err(|cause| format!("the HIP runtime did not load ({cause})"))
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: HIP returns a static string for any code.
        let message = unsafe { CStr::from_ptr((self.hipGetErrorString)(code)) };
        Err(Error::Hip { call, code, message: message.to_string_lossy().into_owned() })
    }
}
