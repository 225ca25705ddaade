//! `KERNEL_DSL_CAPTURE`.

use crate::fused::gemm;
use kernel_dsl::prelude::*;
use kernel_dsl::sim::{Capture, Options};
use kernel_dsl::{Inputs, Source};
use kernel_dsl_tests::{example, filled, rerun};

#[test]
fn each_launch_is_saved_with_the_interpreters_result() {
    if std::env::var_os("KERNEL_DSL_TEST_CHILD").is_some() {
        let gpu = Device::simulator(Target::Gfx950);
        let wavy = |shape: &[usize]| filled::<f16>(&gpu, shape, |index| (index as f64).sin());
        let (a, b) = (wavy(&[2, 9, 70]), wavy(&[2, 70, 5]));
        let mut c = wavy(&[200]).view(1, [2, 9, 5], [100, 7, 1]).unwrap();
        return [0.0, 2.0]
            .into_iter()
            .for_each(|beta| gemm::launch(&gpu, 0.5, &a, &b, beta, &mut c).unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    let variables = [
        ("KERNEL_DSL_TEST_CHILD", "1".as_ref()),
        ("KERNEL_DSL_CAPTURE", folder.path().as_os_str()),
    ];
    (0..2).for_each(|_| {
        rerun(&["captures::each_launch_is_saved_with_the_interpreters_result"], &variables)
    });
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 4);
    for name in ["0000", "0003"] {
        let mut capture = Capture::load(folder.path().join(name)).unwrap();
        assert!(capture.run(&Options::default()).unwrap().passed());
        // The tolerance is too tight to hide one lost product.
        capture.buffers[0].data[2..4].fill(0);
        assert!(!capture.run(&Options::default()).unwrap().passed());
    }
}

#[test]
fn indexed_and_narrow_launches_are_saved_whole() {
    let cases = [
        (example("quantised", "mxfp4_weights"), "M=5,N=21,K=97"),
        (example("quantised", "quantise"), "M=7,K=97"),
        (example("serving", "paged_decode"), "B=5,H=1,G=3,N=96,P=40,S=16,D=64,E=64"),
        (example("serving", "experts_down"), "Q=30,S=60,X=3,G=3,M=20,N=40,K=70,top_k=2"),
        (Source::parse(include_str!("kernels/lookup.rs")).unwrap(), "P=9,M=30,R=3,K=71"),
    ];
    for (source, size) in cases {
        let (folder, gpu) = (tempfile::tempdir().unwrap(), Device::simulator(Target::Gfx950));
        let kernel = source.on(gpu.target()).compile().unwrap();
        let inputs =
            Inputs { padding: 3, misalign: true, capture: Some(folder.path().into()), seed: 1 };
        assert!(kernel.check(&gpu, &size.parse().unwrap(), &inputs).unwrap().is_conclusive());
        let mut capture = Capture::load(folder.path()).unwrap();
        assert!(capture.run(&Options::default()).unwrap().passed(), "{}", kernel.name());
        // The made-up tables lead to real data, so the result depends on the first tensor.
        capture.buffers[0].data.fill(0);
        assert!(!capture.run(&Options::default()).unwrap().passed(), "{}", kernel.name());
    }
}
