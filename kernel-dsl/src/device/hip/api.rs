//! The part of the HIP runtime that a launch needs, loaded at run time.

use crate::{Error, Result};
use libloading::Library;
use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::path::Path;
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

macro_rules! api {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $($name: unsafe extern "C" fn($($ty),*) -> c_int,)*
            hipGetErrorString: unsafe extern "C" fn(c_int) -> *const c_char,
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of hip_runtime_api.h, and `self` keeps the library.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        hipGetErrorString: *library.get(b"hipGetErrorString")?,
                        _library: library,
                    })
                }
            }

            $(pub unsafe fn $name(&self, $($argument: $ty),*) -> Result<()> {
                // SAFETY: the caller keeps HIP's contract for this function.
                self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}

api! {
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

impl Api {
    /// The runtime, which is loaded once and never unloaded.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(Self::load).as_ref().map_err(|cause| Error::NoRocm(cause.clone()))
    }

    fn load() -> Result<Self, String> {
        let candidates = candidates();
        let mut causes = Vec::new();
        for name in &candidates {
            // SAFETY: HIP's initialisers ask nothing of the process that loads it.
            match unsafe { Library::new(name) } {
                Ok(library) => return Self::bind(library).map_err(|cause| cause.to_string()),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        // A library that is there but lacks a dependency says more than those that are absent.
        let absent =
            |cause: &&String| cause.split(':').next().is_some_and(|n| n.contains("amdhip64"));
        let telling = causes.iter().find(|cause| !absent(cause)).unwrap_or(&causes[0]);
        Err(format!("the HIP runtime did not load ({telling})"))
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

/// The libraries to try: only those under `ROCM_PATH` if that is set.
fn candidates() -> Vec<OsString> {
    const NAMES: [&str; 3] = ["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"];
    let under = |root: &Path| NAMES.map(|name| root.join("lib").join(name).into_os_string());
    match std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty()) {
        Some(root) => under(root.as_ref()).to_vec(),
        None => [NAMES.map(OsString::from), under("/opt/rocm".as_ref())].concat(),
    }
}
