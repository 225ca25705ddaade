//! What a launch costs the host, beyond HIP's own call: `cargo bench -p kernel-dsl-tests --bench launch`.
//!
//! The runtime is the stand-in, whose launches return at once.

use criterion::Criterion;
use kernel_dsl::prelude::*;
use kernel_dsl::{Argument, Kernel};
use kernel_dsl_tests::{example, fake_rocm};
use std::process::{Command, ExitCode};

fn compiled(file: &str, name: &str, gpu: &Device) -> Kernel {
    example(file, name).on(gpu.target()).compile().unwrap()
}

fn launches(criterion: &mut Criterion) {
    let gpu = Device::hip(0).unwrap();
    let zeros = |shape: &[usize]| gpu.zeros::<bf16>(shape).unwrap();
    let mut bench = |name: &str, kernel: &Kernel, arguments: &[Argument]| {
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| kernel.launch(&gpu, arguments).unwrap())
        });
    };
    let matmul = compiled("matmul", "matmul", &gpu);
    for (name, [m, n, k]) in [("matmul", [4096; 3]), ("split matmul", [16, 1024, 8192])] {
        let (a, b, d) = (zeros(&[m, k]), zeros(&[n, k]), zeros(&[m, n]));
        bench(name, &matmul, &[(&a).into(), (&b).into(), (&d).into()]);
    }
    let [q, k, v, o] = [(); 4].map(|()| zeros(&[32, 1024, 128]));
    let arguments = [(&q).into(), (&k).into(), (&v).into(), 1.0_f32.into(), (&o).into()];
    bench("attention", &compiled("attention", "attention", &gpu), &arguments);
}

fn main() -> std::io::Result<ExitCode> {
    if std::env::var_os("FAKE_HIP_IDLE").is_some() {
        launches(&mut Criterion::default().configure_from_args());
        return Ok(ExitCode::SUCCESS);
    }
    let (mut again, rocm) = (Command::new(std::env::current_exe()?), fake_rocm());
    again.args(std::env::args_os().skip(1)).env("ROCM_PATH", rocm.path()).env("FAKE_HIP_IDLE", "1");
    Ok(if again.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
