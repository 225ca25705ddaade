//! Kernels of many kinds, against the interpreter. Each file's first line gives a size.

use kernel_dsl::{Inputs, Source};
use kernel_dsl_tests::{devices, root};

#[test]
fn each_agrees_with_the_interpreter() {
    let mut launches = 0;
    for entry in std::fs::read_dir(root().join("tests/programs")).unwrap() {
        let text = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        let problem = text.lines().next().unwrap().trim_start_matches('/').parse().unwrap();
        let source = Source::parse(&text).unwrap();
        // The targets only share the work out among the simulators; a GPU tries all that it can.
        let runs_on = |device: &kernel_dsl::Device| {
            source.targets.contains(&device.target())
                || !device.is_simulator() && !text.contains("f64")
        };
        for device in devices().into_iter().filter(runs_on) {
            let kernel = source.on(device.target()).compile();
            let checked =
                kernel.and_then(|kernel| kernel.check(&device, &problem, &Inputs::default()));
            let agreement = checked.unwrap_or_else(|error| panic!("{device:?}: {error}\n{text}"));
            assert!(agreement.elements > 0 && agreement.unbounded == 0, "{agreement}\n{text}");
            launches += 1;
        }
    }
    assert!(launches > 30);
}
