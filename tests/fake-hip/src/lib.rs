//! A stand-in for the HIP runtime, so that the code which drives a GPU runs in tests.
//!
//! It has one GPU, named by `FAKE_HIP_GPU`. Code objects are disassembled and simulated. Memory
//! starts as garbage, and each launch takes a millisecond. While a stream is captured, launches and
//! fills are recorded, and the calls that HIP forbids then fail. With `FAKE_HIP_IDLE` set, launches
//! do nothing, so that a benchmark sees only their caller.
#![allow(unsafe_code, reason = "it is the other side of the boundary with the GPU's runtime")]
#![allow(non_snake_case, clippy::missing_safety_doc, reason = "these are HIP's functions")]

use kernel_dsl_sim::{Launch, Memory, Options, Program, llvm};
use std::ffi::{CStr, c_char, c_int};
use std::slice;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};

const INVALID_VALUE: c_int = 1;
const CAPTURE_UNSUPPORTED: c_int = 900;
const RELAXED: c_int = 2;
static LAUNCHES: AtomicU32 = AtomicU32::new(0);
static CAPTURES: AtomicU32 = AtomicU32::new(0);
static CAPTURE_MODE: AtomicI32 = AtomicI32::new(0);
static RECORDING: Mutex<Option<Graph>> = Mutex::new(None);

type Graph = Vec<Box<dyn Fn() -> c_int + Send>>;

/// Does the work now, or records it.
fn enqueue(work: impl Fn() -> c_int + Send + 'static) -> c_int {
    let mut recording = RECORDING.lock().unwrap();
    let Some(graph) = &mut *recording else { return work() };
    graph.push(Box::new(work));
    0
}

fn is_capturing() -> bool {
    RECORDING.lock().unwrap().is_some()
}

/// The status of a call that a capture allows only in the relaxed mode, or not at all.
fn outside_capture(relaxable: bool) -> c_int {
    let excused = relaxable && CAPTURE_MODE.load(Ordering::Relaxed) == RELAXED;
    if is_capturing() && !excused { CAPTURE_UNSUPPORTED } else { 0 }
}

fn memory() -> MutexGuard<'static, Memory> {
    static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);
    MEMORY.lock().unwrap()
}

fn code<E: std::fmt::Display>(result: Result<(), E>) -> c_int {
    result.inspect_err(|cause| eprintln!("fake HIP: {cause}")).map_or(INVALID_VALUE, |()| 0)
}

/// Defines functions of the C interface. One without a value succeeds.
macro_rules! exports {
    ($(fn $name:ident($($argument:tt: $ty:ty),*) { $($body:tt)* } $(=> $code:expr;)?)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unsafe_op_in_unsafe_fn)]
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> c_int {
            $($body)*
            [0 $(, $code)?].into_iter().max().unwrap_or(0)
        }
    )*};
}

exports! {
    fn hipInit(_: u32) {}
    fn hipDeviceSynchronize() {} => outside_capture(false);
    fn hipGetDeviceCount(count: &mut c_int) { *count = 1; }
    fn hipGetDevice(ordinal: &mut c_int) { *ordinal = 0; }
    fn hipSetDevice(ordinal: c_int) {} => c_int::from(ordinal != 0);
    fn hipGetDevicePropertiesR0600(properties: &mut [u8; 1472], _: c_int) {
        let name = std::env::var("FAKE_HIP_GPU").unwrap_or("gfx942:sramecc+:xnack-".into());
        properties.fill(b'?');
        properties[1160..][..=name.len()].copy_from_slice(format!("{name}\0").as_bytes());
    }

    fn hipMalloc(address: &mut u64, bytes: u64) {
        let mut memory = memory();
        let garbage = vec![0xa5; bytes.min(1 << 20) as usize];
        let allocated = memory.allocate("hipMalloc", bytes).inspect(|&new| *address = new);
    } => code(allocated.and_then(|address| memory.write(address, &garbage))).max(outside_capture(true));
    fn hipFree(address: u64) { memory().free(address); } => outside_capture(false);
    // Past the garbage, memory is zero already.
    fn hipMemsetAsync(address: u64, byte: c_int, bytes: usize, _: usize) {}
        => enqueue(move || code(memory().write(address, &vec![byte as u8; bytes.min(1 << 20)])));
    fn hipMemcpyAsync(to: *mut u8, from: *const u8, bytes: usize, kind: c_int, _: usize) {} => match kind {
        1 => code(memory().write(to as u64, slice::from_raw_parts(from, bytes))),
        2 => code(memory().read(from as u64, slice::from_raw_parts_mut(to, bytes))),
        _ => INVALID_VALUE,
    };

    fn hipStreamCreate(stream: &mut usize) { *stream = 1; }
    fn hipStreamDestroy(stream: usize) {} => c_int::from(stream != 1);
    fn hipStreamSynchronize(_: usize) {} => outside_capture(false);
    fn hipStreamBeginCapture(_: usize, _: c_int) {
        CAPTURES.fetch_add(1, Ordering::Relaxed);
        *RECORDING.lock().unwrap() = Some(Graph::new());
    }
    fn hipStreamEndCapture(_: usize, graph: &mut *mut Graph) {
        *graph = Box::into_raw(Box::new(RECORDING.lock().unwrap().take().unwrap_or_default()));
    }
    fn hipGraphLaunch(graph: &Graph, _: usize) {} => graph.iter().map(|work| work()).max().unwrap_or(0);
    fn hipStreamGetCaptureInfo(_: usize, status: &mut c_int, id: &mut u64) {
        (*status, *id) = (is_capturing().into(), CAPTURES.load(Ordering::Relaxed).into());
    }
    fn hipThreadExchangeStreamCaptureMode(mode: &mut c_int) { *mode = CAPTURE_MODE.swap(*mode, Ordering::Relaxed); }
    fn hipEventCreate(event: &mut *mut u32) { *event = Box::into_raw(Box::new(0)); }
    fn hipEventDestroy(_: Box<u32>) {}
    fn hipEventRecord(event: &mut u32, _: usize) { *event = LAUNCHES.load(Ordering::Relaxed); }
    fn hipEventSynchronize(_: usize) {}
    fn hipEventElapsedTime(time: &mut f32, start: &u32, stop: &u32) { *time = (stop - start) as f32; }

    fn hipModuleLoadData(module: &mut *mut String, image: *const u8) {
        // The section headers end the file.
        let (start, count) = (image.add(0x28).cast::<u64>().read_unaligned(), *image.add(0x3c));
        let text = llvm::disassemble(slice::from_raw_parts(image, start as usize + 64 * count as usize));
    } => code(text.map(|text| *module = Box::into_raw(Box::new(text)))).max(outside_capture(true));
    fn hipModuleUnload(_: Box<String>) {}
    fn hipModuleGetFunction(function: &mut *mut Program, module: &String, name: *const c_char) {
        let program = Program::parse(module, &CStr::from_ptr(name).to_string_lossy());
    } => code(program.map(|program| *function = Box::into_raw(Box::new(program))));
    fn hipModuleLaunchKernel(
        program: &'static Program, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32,
        dynamic_lds: u32, _: usize, parameters: usize, extra: &[usize; 5]
    ) {
        static IS_IDLE: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FAKE_HIP_IDLE").is_some());
        if *IS_IDLE { return 0 }
        let (0, &[1, kernarg, 2, size, 3]) = (parameters, extra) else { return INVALID_VALUE };
        let kernarg = slice::from_raw_parts(kernarg as *const u8, *(size as *const usize)).to_vec();
        let launch = Launch { grid: [x, y, z], block: [width, height, depth], dynamic_lds, kernarg };
    } => enqueue(move || run(program, &launch));
}

fn run(program: &Program, launch: &Launch) -> c_int {
    LAUNCHES.fetch_add(1, Ordering::Relaxed);
    let outcome = kernel_dsl_sim::run(program, launch, &mut memory(), &Options::default());
    code(outcome.map_err(|cause| cause.to_string()).and_then(|outcome| {
        outcome.findings.first().map_or(Ok(()), |finding| Err(finding.to_string()))
    }))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetErrorString(_: c_int) -> *const c_char {
    c"invalid argument".as_ptr()
}
