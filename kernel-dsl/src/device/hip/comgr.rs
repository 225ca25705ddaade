//! Assembles with the code object manager, which every HIP runtime brings along.

use super::Finally;
use super::libraries::{self, functions};
use crate::Target;
use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

type Result<T, E = String> = std::result::Result<T, E>;
/// A piece of data, a set of them, or the settings of an action.
type Handle = u64;

const SOURCE: c_int = 1;
const LOG: c_int = 5;
const EXECUTABLE: c_int = 8;

functions! {
    Comgr -> Result<()>,
    amd_comgr_get_version: unsafe extern "C" fn(*mut usize, *mut usize),
    {
        amd_comgr_create_data(kind: c_int, data: *mut Handle);
        amd_comgr_release_data(data: Handle);
        amd_comgr_set_data(data: Handle, size: usize, bytes: *const u8);
        amd_comgr_set_data_name(data: Handle, name: *const c_char);
        amd_comgr_get_data(data: Handle, size: *mut usize, bytes: *mut u8);
        amd_comgr_create_data_set(set: *mut Handle);
        amd_comgr_destroy_data_set(set: Handle);
        amd_comgr_data_set_add(set: Handle, data: Handle);
        amd_comgr_action_data_get_data(set: Handle, kind: c_int, index: usize, data: *mut Handle);
        amd_comgr_create_action_info(settings: *mut Handle);
        amd_comgr_destroy_action_info(settings: Handle);
        amd_comgr_action_info_set_isa_name(settings: Handle, name: *const c_char);
        amd_comgr_action_info_set_logging(settings: Handle, logging: bool);
        amd_comgr_action_info_set_option_list(settings: Handle, options: *const *const c_char, count: usize);
        amd_comgr_do_action(action: c_int, settings: Handle, input: Handle, output: Handle);
    }
}

/// Assembles and links complete assembly into a code object, or says why it could not.
pub(crate) fn assemble(asm: &str, target: Target) -> Result<Vec<u8>> {
    static COMGR: OnceLock<Result<Comgr>> = OnceLock::new();
    let comgr = COMGR.get_or_init(|| libraries::open("libamd_comgr", &[3, 2], Comgr::bind));
    comgr.as_ref().map_err(|cause| format!("it did not load ({cause})"))?.assemble(asm, target)
}

/// The argument of a line that holds this directive.
fn directive<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.trim_start().strip_prefix(name)?.split_whitespace().next()
}

impl Comgr {
    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(format!("{call} failed with status {status}")) }
    }

    fn assemble(&self, asm: &str, target: Target) -> Result<Vec<u8>> {
        // LLVM 17 lacks this directive, and every version takes the number as an option.
        const VERSION: &str = ".amdhsa_code_object_version";
        let find = |name| asm.lines().find_map(|line| directive(line, name));
        let option = format!("-mcode-object-version={}", find(VERSION).unwrap_or("5"));
        let kept = |line| if directive(line, VERSION).is_some() { "" } else { line };
        let text: String = asm.lines().flat_map(|line| [kept(line), "\n"]).collect();
        // The name must equal the text's own, features included.
        let usual = format!("amdgcn-amd-amdhsa--{target}");
        let isa = find(".amdgcn_target").map_or(&*usual, |name| name.trim_matches('"'));
        let c_string = |text: &str| CString::new(text).map_err(|cause| cause.to_string());
        let (isa, option) = (c_string(isa)?, c_string(&option)?);
        let (mut source, mut settings, mut sets, mut version) = (0, 0, [0; 3], [0; 2]);
        // SAFETY: each handle is used only between its creation and its release, and each pointer
        // outlives the call that it is given to.
        unsafe {
            (self.amd_comgr_get_version)(&mut version[0], &mut version[1]);
            let [assemble, link] = if version[0] < 3 { [10, 9] } else { [8, 7] };
            self.amd_comgr_create_data(SOURCE, &mut source)?;
            let _source = Finally(move || drop(self.amd_comgr_release_data(source)));
            self.amd_comgr_create_action_info(&mut settings)?;
            let _settings = Finally(move || drop(self.amd_comgr_destroy_action_info(settings)));
            let mut releases = Vec::new();
            for set in &mut sets {
                self.amd_comgr_create_data_set(set)?;
                let set = *set;
                releases.push(Finally(move || drop(self.amd_comgr_destroy_data_set(set))));
            }
            self.amd_comgr_set_data(source, text.len(), text.as_ptr())?;
            self.amd_comgr_set_data_name(source, c"kernel.s".as_ptr())?;
            self.amd_comgr_data_set_add(sets[0], source)?;
            self.amd_comgr_action_info_set_isa_name(settings, isa.as_ptr()).map_err(|_| {
                format!("version {}.{} does not know {target}", version[0], version[1])
            })?;
            self.amd_comgr_action_info_set_logging(settings, true)?;
            for (step, (action, options)) in [(assemble, 1), (link, 0)].into_iter().enumerate() {
                self.amd_comgr_action_info_set_option_list(settings, &option.as_ptr(), options)?;
                self.amd_comgr_do_action(action, settings, sets[step], sets[step + 1])
                    .map_err(|cause| self.errors_in(sets[step + 1]).unwrap_or(cause))?;
            }
            self.first(sets[2], EXECUTABLE)
        }
    }

    /// The first few errors in the log of a failed action.
    fn errors_in(&self, set: Handle) -> Option<String> {
        let log = self.first(set, LOG).ok()?;
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> =
            log.lines().skip_while(|line| !line.contains("error")).take(12).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// The bytes of a set's first piece of data of this kind.
    fn first(&self, set: Handle, kind: c_int) -> Result<Vec<u8>> {
        let (mut data, mut size) = (0, 0);
        // SAFETY: the set is alive, and `bytes` has the size that the first call gave.
        unsafe {
            self.amd_comgr_action_data_get_data(set, kind, 0, &mut data)?;
            let _data = Finally(move || drop(self.amd_comgr_release_data(data)));
            self.amd_comgr_get_data(data, &mut size, std::ptr::null_mut())?;
            let mut bytes = vec![0; size];
            self.amd_comgr_get_data(data, &mut size, bytes.as_mut_ptr())?;
            Ok(bytes)
        }
    }
}
