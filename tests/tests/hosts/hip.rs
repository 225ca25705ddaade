//! `Device::hip`, against the real runtime without a GPU and against the stand-in with one.

use crate::matmul::matmul;
use kernel_dsl::prelude::*;
use kernel_dsl::sim::llvm;
use kernel_dsl::{Error, Inputs, Tuner};
use kernel_dsl_tests::{fake_rocm, filled, output_of, real_rocm, rerun, root};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

/// The runtime is loaded once in a process, so each of these tests needs its own.
fn in_own_process(
    test: &str,
    rocm: impl AsRef<Path>,
    variables: &[(&str, &str)],
    body: impl FnOnce(),
) {
    const MARK: &str = "KERNEL_DSL_TEST_CHILD";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let mut all = vec![(MARK, "1".as_ref()), ("ROCM_PATH", rocm.as_ref().as_os_str())];
    all.extend(variables.iter().map(|&(name, value)| (name, value.as_ref())));
    rerun(&[&format!("hip::{test}")], &all);
}

#[test]
fn no_rocm() {
    in_own_process("no_rocm", tempfile::tempdir().unwrap(), &[], || {
        let error = Device::hip(0).unwrap_err();
        assert!(
            matches!(error, Error::NoRocm(_)) && error.to_string().contains("libamdhip64"),
            "{error}"
        );
    });
}

/// Getting this far shows that the real library has every symbol.
#[test]
fn no_device() {
    in_own_process("no_device", real_rocm(), &[("HIP_VISIBLE_DEVICES", "-1")], || {
        let error = Device::hip(0).unwrap_err();
        assert!(
            matches!(error, Error::NoDevice(_)) && error.to_string().contains("sees no GPU"),
            "{error}"
        );
    });
}

#[test]
fn an_unknown_gpu() {
    in_own_process("an_unknown_gpu", fake_rocm(), &[("FAKE_HIP_GPU", "gfx906:xnack-")], || {
        assert!(Device::hip(0).unwrap_err().to_string().contains("is a gfx906"));
        assert!(Device::hip(1).unwrap_err().to_string().contains("there is no GPU 1"));
    });
}

#[test]
fn a_missing_assembler() {
    in_own_process(
        "a_missing_assembler",
        fake_rocm(),
        &[("PATH", ""), ("KERNEL_DSL_LLVM", "")],
        || {
            let gpu = Device::hip(0).unwrap();
            let [a, b, mut d] = [(); 3].map(|()| filled::<bf16>(&gpu, &[2, 2], |_| 1.0));
            let message = matmul::launch(&gpu, &a, &b, &mut d).unwrap_err().to_string();
            assert!(message.contains("install LLVM"), "{message}");
        },
    );
}

#[test]
#[allow(
    unsafe_code,
    reason = "it hands the device a pointer and a stream, as another library would"
)]
fn streams_foreign_pointers_timing_and_replay() {
    in_own_process("streams_foreign_pointers_timing_and_replay", fake_rocm(), &[], || {
        let gpu = Device::hip(0).unwrap();
        // SAFETY: the null stream always exists.
        let other = unsafe { Device::hip_on_stream(0, std::ptr::null_mut()) }.unwrap();
        let [a, b, owner] = [(); 3].map(|()| filled::<bf16>(&gpu, &[3, 3], |_| 2.0));
        // SAFETY: `owner` outlives the wrapper.
        let mut d = unsafe { gpu.wrap(owner.address() as *mut bf16, [3, 3], [3, 1]) }.unwrap();
        let time = other.time(|| (0..3).try_for_each(|_| matmul::launch(&other, &a, &b, &mut d)));
        assert_eq!((time.unwrap().as_secs_f64() * 1e3).round(), 3.0);
        assert!(
            matmul::launch(&gpu, &owner, &b, &mut d)
                .unwrap_err()
                .to_string()
                .contains("overlaps `a`")
        );

        let mut capture =
            matmul::kernel().capture(&gpu, &[(&a).into(), (&b).into(), (&d).into()]).unwrap();
        drop(d);
        assert_eq!(owner.values().unwrap(), [12.0; 9]);
        assert!(gpu.replay(&capture).unwrap().passed());
        capture.buffers[0].data.fill(0);
        assert!(!gpu.replay(&capture).unwrap().passed());
        capture.asm = capture.asm.replace("s_endpgm", "s_finish");
        assert!(gpu.replay(&capture).unwrap_err().to_string().contains("s_finish"));

        let source = matmul::kernel().source().with("tile(M = 16, N = 16)").unwrap();
        let tuner = Tuner { budget: 3, ..Tuner::default() };
        let mut tuning =
            tuner.run(&source, gpu.target(), &["M=16,N=16,K=64".parse().unwrap()]).unwrap();
        tuning.measure(&gpu, 1).unwrap();
        assert_eq!((tuning.best().measured.unwrap().as_secs_f64() * 1e3).round(), 1.0);
    });
}

#[test]
fn comgr_assembles_when_llvm_is_missing() {
    let rocm = fake_rocm();
    let path = rocm.path().to_str().unwrap();
    if std::env::var_os("KERNEL_DSL_TEST_CHILD").is_none() {
        let comgr = "lib/libamd_comgr.so.2";
        symlink(real_rocm().join(comgr), rocm.path().join(comgr)).unwrap();
        // The stand-in needs to read the code object back.
        symlink(llvm::tool("llvm-objdump").unwrap(), rocm.path().join("llvm-objdump")).unwrap();
    }
    // The real library finds its own dependencies beside itself.
    let libraries = root().join("target/tools/rocm/lib");
    let variables =
        [("PATH", path), ("KERNEL_DSL_LLVM", ""), ("LD_LIBRARY_PATH", libraries.to_str().unwrap())];
    in_own_process("comgr_assembles_when_llvm_is_missing", &rocm, &variables, || {
        assert!(llvm::tool("llvm-mc").is_err());
        let size = "M=40,N=40,K=70".parse().unwrap();
        matmul::kernel().check(&Device::hip(0).unwrap(), &size, &Inputs::default()).unwrap();
        let newer = matmul::kernel().source().on(Target::Gfx950).compile().unwrap();
        let message = newer.code_object(Target::Gfx950).unwrap_err().to_string();
        assert!(
            message.contains("does not know gfx950") && message.contains("install LLVM"),
            "{message}"
        );
    });
}

#[test]
fn a_stale_library_does_not_hide_a_good_one() {
    let rocm = fake_rocm();
    let lib = rocm.path().join("lib");
    std::fs::rename(lib.join("libamdhip64.so"), lib.join("libamdhip64.so.6")).unwrap();
    for stale in ["libamdhip64.so", "libamdhip64.so.7"] {
        symlink(root().join("target/tools/rocm/lib/libnuma.so.1"), lib.join(stale)).unwrap();
    }
    in_own_process("a_stale_library_does_not_hide_a_good_one", &rocm, &[], || {
        Device::hip(0).unwrap();
    });
}

/// `ROCM_PATH` names the real runtime, which has no GPU.
#[test]
fn the_runtime_in_the_process_wins() {
    let bundled = fake_rocm();
    let library = bundled.path().join("lib/libamdhip64.so");
    let variables = [("LD_PRELOAD", library.to_str().unwrap())];
    in_own_process(
        "the_runtime_in_the_process_wins",
        root().join("target/tools/rocm"),
        &variables,
        || {
            assert_eq!(Device::hip(0).unwrap().target(), Target::Gfx942);
        },
    );
}

#[test]
#[allow(unsafe_code, reason = "it calls HIP, as an engine that records graphs would")]
fn a_graph_records_a_first_split_launch_and_outlasts_a_larger_one() {
    let test = "a_graph_records_a_first_split_launch_and_outlasts_a_larger_one";
    in_own_process(test, fake_rocm(), &[], || {
        let gpu = Device::hip(0).unwrap();
        let source = matmul::kernel().source().with("tile(M = 16, N = 16, K = 32), split_k = 3");
        let kernel = source.unwrap().compile().unwrap();
        let operands = |rows| {
            [[rows, 96], [16, 96], [rows, 16]].map(|shape| filled::<bf16>(&gpu, &shape, |_| 1.0))
        };
        let launch = |[a, b, d]: &[Buffer<bf16>; 3]| {
            kernel.launch(&gpu, &[a.into(), b.into(), d.into()]).unwrap()
        };
        let (small, large, mut graph) = (operands(16), operands(200), 0);
        let library = Path::new(&std::env::var_os("ROCM_PATH").unwrap()).join("lib/libamdhip64.so");
        // SAFETY: each of these functions of the stand-in takes two words.
        let hip = |name: &str, x: usize, y: usize| unsafe {
            let library = libloading::Library::new(&library).unwrap();
            let function = library.get::<extern "C" fn(usize, usize) -> i32>(name.as_bytes());
            assert_eq!(function.unwrap()(x, y), 0, "{name}");
        };
        hip("hipStreamBeginCapture", 1, 0);
        launch(&small);
        hip("hipStreamEndCapture", 1, &raw mut graph as usize);
        assert_eq!(small[2].values().unwrap(), [1.0; 256]);
        launch(&large);
        assert_eq!(large[2].values().unwrap(), [96.0; 3200]);
        hip("hipGraphLaunch", graph, 1);
        assert_eq!(small[2].values().unwrap(), [96.0; 256]);
    });
}

#[test]
#[allow(unsafe_code, reason = "it hands the simulator pointers, as another library would")]
fn the_simulator_wraps_its_own_memory_and_the_hosts() {
    let gpu = Device::simulator(Target::Gfx942);
    let (owner, mut host) = (filled::<bf16>(&gpu, &[3, 3], |_| 2.0), [bf16::ONE; 18]);
    let (simulated, first) = (owner.address() as *mut bf16, host.as_mut_ptr());
    // SAFETY: `owner` and `host` outlive the wrappers, and the one that is too long is refused.
    unsafe {
        let a = gpu.wrap(simulated, [3, 3], [3, 1]).unwrap();
        let b = gpu.wrap(first, [3, 3], [6, 1]).unwrap();
        let mut d = gpu.wrap(first.add(3), [3, 3], [6, 1]).unwrap();
        matmul::launch(&gpu, &a, &b, &mut d).unwrap();
        assert_eq!(d.values().unwrap(), [6.0; 9]);
        assert!(gpu.wrap(simulated, [10], [1]).unwrap_err().to_string().contains("past the end"));
    }
    assert_eq!(host.map(f32::from)[..], [1.0, 1.0, 1.0, 6.0, 6.0, 6.0].repeat(3));
    assert_eq!(owner.values().unwrap(), [2.0; 9]);
}

/// A C++ type that is passed as this Rust type is.
fn counterpart(rust: &str) -> String {
    if let Some(pointee) = rust.strip_prefix("*mut ").or(rust.strip_prefix("*const ")) {
        return counterpart(pointee) + "*";
    }
    let pairs = [
        ("c_int", "int"),
        ("c_uint", "unsigned"),
        ("c_ulonglong", "unsigned long long"),
        ("c_char", "char"),
        ("c_void", "void"),
        ("usize", "size_t"),
        ("f32", "float"),
        ("Handle", "void*"),
        ("Properties", "hipDeviceProp_tR0600"),
    ];
    pairs
        .iter()
        .find(|pair| pair.0 == rust)
        .unwrap_or_else(|| panic!("unknown type {rust}"))
        .1
        .into()
}

#[test]
fn signatures_and_layouts_match_the_headers() {
    let api = std::fs::read_to_string(root().join("kernel-dsl/src/device/hip/api.rs")).unwrap();
    let after =
        |start: &str, end: &str| api.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let mut checks = String::from(
        "#include <hip/hip_runtime_api.h>
        #include <cstddef>
        #include <type_traits>
        template <class T> struct Plain { using Is = std::conditional_t<std::is_enum_v<T>, int, std::remove_const_t<T>>; };
        template <class T> struct Plain<T *> { using Is = typename Plain<T>::Is *; };
        template <> struct Plain<hipStream_t> { using Is = void *; };
        template <> struct Plain<hipEvent_t> { using Is = void *; };
        template <> struct Plain<hipModule_t> { using Is = void *; };
        template <> struct Plain<hipFunction_t> { using Is = void *; };
        template <class... Ours> struct Takes {
            template <class... Theirs> static constexpr bool as(hipError_t (*)(Theirs...)) {
                return std::is_same_v<void(Ours...), void(typename Plain<Theirs>::Is...)>;
            }
        };
        static_assert(sizeof(hipError_t) == 4 && sizeof(hipMemcpyKind) == 4 && alignof(hipDeviceProp_tR0600) <= 8);\n",
    );
    let functions: Vec<_> =
        after("\n    {\n", "\n    }").split(");").filter_map(|f| f.split_once('(')).collect();
    assert!(functions.len() > 20);
    for (name, parameters) in functions {
        let types = parameters.split(',').filter_map(|parameter| parameter.split_once(':'));
        let types: Vec<String> = types.map(|(_, ty)| counterpart(ty.trim())).collect();
        checks += &format!("static_assert(Takes<{}>::as({}));\n", types.join(", "), name.trim());
    }
    let constants = [
        ("NO_DEVICE", "hipErrorNoDevice"),
        ("HOST_TO_DEVICE", "hipMemcpyHostToDevice"),
        ("DEVICE_TO_HOST", "hipMemcpyDeviceToHost"),
        ("NOT_CAPTURING", "hipStreamCaptureStatusNone"),
        ("CAPTURE_RELAXED", "hipStreamCaptureModeRelaxed"),
        ("SIZE", "sizeof(hipDeviceProp_tR0600)"),
        ("ARCH_NAME", "offsetof(hipDeviceProp_tR0600, gcnArchName)"),
        ("PARAM_BUFFER_POINTER", "(size_t)HIP_LAUNCH_PARAM_BUFFER_POINTER"),
        ("PARAM_BUFFER_SIZE", "(size_t)HIP_LAUNCH_PARAM_BUFFER_SIZE"),
        ("PARAM_END", "(size_t)HIP_LAUNCH_PARAM_END"),
    ];
    for (ours, theirs) in constants {
        let value = after(&format!("const {ours}:"), ";").split_once('=').unwrap().1;
        // Casts of pointers are not constant expressions, but the compiler folds them.
        checks += &format!(
            "static_assert(__builtin_constant_p({theirs}) ? {theirs} == {value} : false);\n"
        );
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.cpp"), checks).unwrap();
    let flags = [
        "-std=c++17",
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        "-D__HIP_DISABLE_CPP_FUNCTIONS__",
        "check.cpp",
        "-I",
    ];
    output_of(
        Command::new("clang-22").args(flags).arg(real_rocm().join("include")).current_dir(&folder),
    );
}
