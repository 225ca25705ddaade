//! Addresses that depend on data are run, checked and timed, on a gather that clang compiled.

use kernel_dsl::sim::formats::Dtype;
use kernel_dsl::sim::timing::{self, Buffer, Chip};
use kernel_dsl::sim::{Arch, Capture, Error, FindingKind, Options};
use kernel_dsl_tests::foreign::{CKernel, bytes};

const GROUPS: u32 = 4;
const TRIPS: u32 = 8;
/// One for each lane of each trip.
const LOOKUPS: u32 = GROUPS * TRIPS * 64;
/// Rows of 16 bytes: enough for each lookup to have 128 bytes of its own.
const ROWS: u32 = 8 * LOOKUPS;

fn gather(target: Arch, row_of: impl Fn(u32) -> i32) -> Capture {
    let pages = Vec::from_iter((0..GROUPS * TRIPS).rev());
    let rows = Vec::from_iter((0..LOOKUPS).map(|lookup| row_of(lookup) as u32));
    let mut bins = [0; 64];
    for &row in rows.iter().filter(|&&row| row < ROWS) {
        bins[row as usize % 64] += 16 * row + 6;
    }
    let kernel = CKernel {
        file: "gather.c",
        defines: &[],
        grid: [GROUPS, 1],
        block: 64,
        inputs: &[&bytes(&pages), &bytes(&rows), &bytes(&Vec::from_iter(0..4 * ROWS))],
        expected: (Dtype::I32, &bytes(&bins)),
        scalars: &[TRIPS],
    };
    kernel.capture(target)
}

#[test]
fn masked_lanes_touch_nothing_and_a_stray_one_is_reported() {
    for target in Arch::ALL {
        let masked = |lookup| if lookup % 3 == 0 { i32::MIN } else { (lookup * 77 % ROWS) as i32 };
        let verdict = gather(target, masked).run(&Options::default()).unwrap();
        assert!(verdict.passed() && verdict.findings.is_empty(), "{target}: {verdict:?}");

        let stray = gather(target, |lookup| if lookup == 100 { ROWS as i32 } else { 0 });
        let findings = stray.run(&Options::default()).unwrap().findings;
        assert!(matches!(&findings[..], [only] if only.kind == FindingKind::OutOfBounds));
    }
}

#[test]
fn the_model_follows_the_indices() {
    for chip in Chip::ALL {
        let model = |row_of: fn(u32) -> i32, unknown: Option<usize>| {
            let capture = gather(chip.arch, row_of);
            let sizes = Vec::from_iter(capture.buffers.iter().map(|each| each.data.len() as u64));
            let mut buffers = Buffer::of(&capture, &sizes);
            unknown.inspect(|&index| buffers[index].is_unknown = true);
            timing::model(&capture.program().unwrap(), &capture.launch, &buffers, &chip)
        };
        let rows: [fn(u32) -> i32; 3] = [|_| -1, |at| at as i32, |at| 8 * at as i32];
        let [masked, packed, scattered] = rows.map(|row_of| model(row_of, None).unwrap());
        let lookups = f64::from(LOOKUPS);
        assert_eq!(masked.traffic.hbm, 4.0 * lookups, "{}", chip.name);
        assert!((20.0..21.0).contains(&(packed.traffic.hbm / lookups)), "{}", chip.name);
        assert!(scattered.traffic.hbm > 3.0 * packed.traffic.hbm, "{}", chip.name);
        assert!(masked.cycles < packed.cycles && packed.cycles < scattered.cycles);
        for table in [0, 1] {
            assert!(matches!(model(rows[1], Some(table)), Err(Error::UnknownContents(_))));
        }
    }
}
