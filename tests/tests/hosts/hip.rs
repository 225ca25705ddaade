//! `Device::hip`, against the real runtime without a GPU and against the stand-in with one.

use crate::matmul::matmul;
use kernel_dsl::prelude::*;
use kernel_dsl::{Error, Tuner};
use kernel_dsl_tests::{fake_rocm, filled, output_of, real_rocm, rerun, root};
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

/// A C++ type that is passed as this Rust type is.
fn counterpart(rust: &str) -> String {
    if let Some(pointee) = rust.strip_prefix("*mut ").or(rust.strip_prefix("*const ")) {
        return counterpart(pointee) + "*";
    }
    let pairs = [
        ("c_int", "int"),
        ("c_uint", "unsigned"),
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
        after("\napi! {", "\n}").split(");").filter_map(|f| f.split_once('(')).collect();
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
