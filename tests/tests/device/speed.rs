//! Prints modelled times, and on a GPU the measured ones beside them.

use crate::compile;
use kernel_dsl::Target;
use kernel_dsl_tests::{devices, example};

#[test]
fn measured_beside_modelled() {
    let cases = [
        (example("matmul", "matmul"), "M=4096,N=4096,K=4096"),
        (example("matmul", "matmul"), "M=4097,N=4095,K=4099"),
        (example("linear", "linear_gelu"), "M=4096,N=4096,K=512"),
        (example("attention", "attention"), "H=16,M=4096,N=4096,D=128,E=128"),
    ];
    for device in devices() {
        for (source, size) in &cases {
            let (kernel, problem) = (compile(&device, source, ""), size.parse().unwrap());
            let (modelled, measured) =
                (kernel.model(device.target(), &problem), kernel.measure(&device, &problem));
            let has_model = device.target() != Target::Gfx1250;
            assert_eq!(modelled.is_ok(), has_model, "{:?}", modelled.err());
            assert_eq!(measured.is_ok(), !device.is_simulator(), "{:?}", measured.err());
            let [modelled, measured] = [
                modelled.map(|timing| timing.microseconds),
                measured.map(|time| time.as_secs_f64() * 1e6),
            ]
            .map(|time| time.map_or("-".into(), |time| format!("{time:.1} µs")));
            println!(
                "{device:?}  {:12} {size:32} modelled {modelled:>10}  measured {measured:>10}",
                kernel.name()
            );
        }
    }
}
