//! Finds ROCm's shared libraries.

use libloading::Library;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Opens the first usable copy of a library such as `libamdhip64`, and binds its functions.
///
/// A copy that is already in the process is the only choice: another library's pointers and streams
/// mean nothing to a second runtime. Otherwise `versions` come before the unversioned name, which
/// may be left over from an older install.
pub(super) fn open<T>(
    stem: &str,
    versions: &[u32],
    bind: impl Fn(Library) -> Result<T, libloading::Error>,
) -> Result<T, String> {
    let mut causes = Vec::new();
    for name in already_loaded(stem).map_or_else(|| installed(stem, versions), |path| vec![path]) {
        // SAFETY: the initialisers of ROCm's libraries ask nothing of the process that loads them.
        match unsafe { Library::new(name) }.and_then(&bind) {
            Ok(bound) => return Ok(bound),
            Err(cause) => causes.push(cause.to_string()),
        }
    }
    // A library that is there, but lacks a dependency or a function, says more than an absent one.
    let is_absent = |cause: &String| {
        cause.split_once(": cannot open").is_some_and(|(name, _)| name.contains(stem))
    };
    Err(causes.swap_remove(causes.iter().position(|cause| !is_absent(cause)).unwrap_or(0)))
}

/// Only those under `ROCM_PATH`, if that is set.
fn installed(stem: &str, versions: &[u32]) -> Vec<OsString> {
    let versioned = versions.iter().map(|version| format!("{stem}.so.{version}"));
    let names = versioned.chain([format!("{stem}.so")]);
    let folders = match std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty()) {
        Some(root) => vec![Path::new(&root).join("lib")],
        None => vec![PathBuf::new(), "/opt/rocm/lib".into()],
    };
    folders.iter().flat_map(|folder| names.clone().map(|name| folder.join(name).into())).collect()
}

/// Python wheels add a hash to the names of the libraries that they bundle, so only the start counts.
#[cfg(target_os = "linux")]
fn already_loaded(stem: &str) -> Option<OsString> {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" fn note(
        object: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and `paths` is the vector below.
        unsafe {
            if !(*object).dlpi_name.is_null() {
                let path = OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).push(path.into());
            }
        }
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `paths` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    let is_it = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(stem.as_bytes()))
    };
    paths.into_iter().find(is_it).map(OsString::from)
}

#[cfg(not(target_os = "linux"))]
fn already_loaded(_: &str) -> Option<OsString> {
    None
}

/// A structure of C functions that each return a status, with methods that pass it to `check`.
macro_rules! functions {
    ($api:ident -> $result:ty, $($other:ident: $signature:ty,)* {
        $($name:ident($($argument:ident: $ty:ty),*);)*
    }) => {
        #[allow(non_snake_case)]
        pub(super) struct $api {
            $($name: unsafe extern "C" fn($($ty),*) -> c_int,)*
            $($other: $signature,)*
            _library: libloading::Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $api {
            fn bind(library: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of the library's header, and `self` keeps it loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        $($other: *library.get(stringify!($other).as_bytes())?,)*
                        _library: library,
                    })
                }
            }

            $(pub unsafe fn $name(&self, $($argument: $ty),*) -> $result {
                // SAFETY: the caller keeps the library's contract for this function.
                self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}
pub(super) use functions;
