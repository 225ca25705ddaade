//! `KERNEL_DSL_CAPTURE`.

use crate::fused::gemm;
use kernel_dsl::prelude::*;
use kernel_dsl::sim::{Capture, Options};
use kernel_dsl_tests::{filled, rerun};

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
