use super::tdm::{self, Descriptor, Padding};
use super::*;

/// An engine with these size limits, innermost first, and no others.
fn limited(max_sizes: &[u64]) -> Engine {
    let slots = max_sizes.iter().map(|&max_size| Slot { max_size, max_stride: u64::MAX });
    Engine { name: "test", intra: slots.collect::<Vec<_>>().leak(), ..Engine::TDM }
}

fn pattern(sizes: &[u64], strides: &[u64]) -> Pattern {
    Pattern::new(sizes, strides).unwrap()
}

#[track_caller]
fn check(input: &Pattern, engine: &Engine, base: u64, sizes: &[u64], strides: &[u64]) {
    let transfer = legalise(input, 2, engine).unwrap();
    assert_eq!((transfer.base, &transfer.pattern), (base, &pattern(sizes, strides)));
    assert!(transfer.addresses().eq(input.addresses()));
}

#[track_caller]
fn refusal(input: &Pattern, bytes: u32, engine: &Engine) -> String {
    legalise(input, bytes, engine).unwrap_err().to_string()
}

#[test]
fn unit_dimensions_move_into_the_base() {
    let input = Pattern::with_offsets(&[1, 0, 1, 0], &[1, 32, 1, 8], &[1024, 32, 1024, 1]).unwrap();
    check(&input, &Engine::AIE_MEMORY, 64 * 32, &[32, 8], &[32, 1]);
}

#[test]
fn linear_dimensions_fold_as_far_as_the_limits_allow() {
    check(&pattern(&[16, 8], &[8, 1]), &limited(&[128; 2]), 0, &[128], &[1]);
    check(&pattern(&[16, 8], &[8, 1]), &limited(&[127; 2]), 0, &[16, 8], &[8, 1]);
    check(&pattern(&[16, 8], &[16, 1]), &limited(&[128; 2]), 0, &[16, 8], &[16, 1]);
    check(&pattern(&[8, 16, 8], &[128, 8, 1]), &limited(&[1023; 3]), 0, &[8, 128], &[128, 1]);
    let at = |offsets| Pattern::with_offsets(offsets, &[4, 8, 16, 8], &[1024, 128, 8, 1]).unwrap();
    check(&at(&[5, 3, 8, 1]), &limited(&[u64::MAX]), 5569, &[4096], &[1]);
    check(&at(&[4, 0, 8, 0]), &limited(&[511; 4]), 32 * 128 + 64, &[32, 128], &[128, 1]);
    let five = pattern(&[8, 8, 16, 8, 512], &[1024, 128, 1024, 256, 1]);
    check(&five, &Engine::AIE_MEMORY, 0, &[64, 16, 8, 512], &[128, 1024, 256, 1]);
}

#[test]
fn oversized_dimensions_split() {
    check(&pattern(&[6, 8], &[3, 1]), &limited(&[4, 3, 3, 3]), 0, &[2, 3, 2, 4], &[9, 3, 4, 1]);
    check(&pattern(&[131072], &[1]), &Engine::TDM, 0, &[4, 32768], &[32768, 1]);
    // The first split tried, by 4, leaves a 3 that fits nowhere.
    check(&pattern(&[12], &[1]), &limited(&[5, 2, 2]), 0, &[2, 2, 3], &[6, 3, 1]);
}

#[test]
fn matmul_operands_fit_a_core_tile() {
    let core = &Engine::AIE_CORE;
    check(&pattern(&[4, 8, 8, 4], &[32, 4, 128, 1]), core, 0, &[32, 8, 4], &[4, 128, 1]);
    check(&pattern(&[8, 8, 8, 4], &[32, 4, 256, 1]), core, 0, &[64, 8, 4], &[4, 256, 1]);
    check(&pattern(&[8, 4, 8, 8], &[32, 8, 256, 1]), core, 0, &[32, 8, 8], &[8, 256, 1]);
}

#[test]
fn refusals_name_the_dimension_and_the_limit() {
    let core = &Engine::AIE_CORE;
    for (message, expected) in [
        (
            refusal(&pattern(&[11], &[1]), 4, &limited(&[7; 3])),
            "0 has size 11, over test's limit of 7",
        ),
        // The unbounded size belongs to the third slot, which a 2-D pattern does not reach.
        (
            refusal(&pattern(&[257, 4], &[8, 1]), 4, core),
            "0 has size 257, over aie-core's limit of 255",
        ),
        (
            refusal(&pattern(&[2, 4], &[8193, 1]), 4, core),
            "0 has stride 8193, over aie-core's limit of 8192",
        ),
        (
            refusal(&pattern(&[2; 4], &[99, 27, 9, 1]), 4, core),
            "0 (size 2) is left over: aie-core's limit is 3",
        ),
        (refusal(&pattern(&[2, 2, 2], &[8, 0, 1]), 4, core), "1 has stride 0"),
        (refusal(&pattern(&[4, 4], &[1, 4]), 2, core), "1 has a contiguous run of 2 bytes"),
        (refusal(&pattern(&[4], &[1]).clipped(|_| true), 4, core), "0 needs edge clipping"),
        (refusal(&pattern(&[131072], &[1]).clipped(|_| true), 4, &Engine::TDM), "limit of 65535"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(Pattern::new(&[1 << 40, 1 << 40], &[1, 1]), Err(Error::Overflow));
    assert_eq!(Pattern::new(&[4, 0], &[1, 1]), Err(Error::Empty { dim: 1 }));
}

#[test]
fn the_address_sequence_never_changes() {
    let mut seed = 1u64;
    let mut below = |n: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % n
    };
    let engines = [&Engine::ALL[..], &[limited(&[4, 3, 5, 2]), limited(&[7, 7])]].concat();
    let (mut accepted, mut looped, mut refused) = (0, 0, 0);
    for _ in 0..4000 {
        let (mut offsets, mut sizes, mut strides) = (vec![], vec![], vec![]);
        let mut linear = 1;
        for _ in 0..=below(6) {
            let size = [1, 1, 2, 2, 3, 4, 6, 8, 11, 260, 1028][below(11) as usize];
            let stride =
                [linear, linear, linear, linear * 2, 4 * below(3000), 0][below(6) as usize];
            if sizes.iter().product::<u64>() * size <= 4200 {
                offsets.insert(0, 4 * below(3));
                sizes.insert(0, size);
                strides.insert(0, stride);
                linear = size * stride;
            }
        }
        let clip = below(24) as usize;
        let input =
            Pattern::with_offsets(&offsets, &sizes, &strides).unwrap().clipped(|d| d == clip);
        let (engine, bytes) = (&engines[below(6) as usize], 1 << below(4));
        let Ok(transfer) = legalise_with_loops(&input, bytes, engine) else {
            assert!(legalise(&input, bytes, engine).is_err());
            refused += 1;
            continue;
        };
        assert!(transfer.addresses().eq(input.addresses()), "{input} became {transfer}");
        let (dims, word) = (transfer.pattern.dims(), engine.word_bytes.unwrap_or(bytes) as u64);
        assert!(dims.len() <= engine.slots().count());
        for (index, (dim, slot)) in dims.iter().rev().zip(engine.slots()).enumerate() {
            let stride_bytes = dim.stride * bytes as u64;
            assert!(dim.size <= slot.max_size && stride_bytes / word <= slot.max_stride);
            assert!(index == 0 || stride_bytes.is_multiple_of(word), "{transfer}");
            assert!(index > 0 || !engine.contiguous || dim.stride == 1, "{transfer}");
        }
        let clipped = |p: &Pattern| p.dims().iter().find(|d| d.clipped).map(|d| (d.size, d.stride));
        assert_eq!(clipped(&transfer.pattern), clipped(&input));
        assert_eq!(legalise(&input, bytes, engine).is_ok(), transfer.loops.dims().is_empty());
        *(if transfer.loops.dims().is_empty() { &mut accepted } else { &mut looped }) += 1;
    }
    assert!(accepted > 1000 && looped > 100 && refused > 100, "{accepted} {looped} {refused}");
}

/// The words that Triton 3.9 builds for the same tiles.
#[test]
fn tdm_descriptors_match_triton() {
    let encode = |tile: &[u64], extents: &[u64], strides: &[u64], bytes, pad| {
        let mut descriptor = Descriptor::for_tile(tile, bytes, pad).unwrap();
        let values = extents.iter().rev().zip(tdm::TENSOR_DIM);
        for (&value, field) in values.chain(strides.iter().rev().zip(tdm::STRIDE)) {
            descriptor.set(field, value).unwrap();
        }
        descriptor
    };
    let pad = Some(Padding { interval: 128, amount: 16 });
    let mut load = encode(&[128, 64], &[1000, 70000], &[70016], 2, pad);
    load.set(tdm::LDS_ADDRESS, 0x400).unwrap();
    load.set(tdm::GLOBAL_ADDRESS, 0x7f12_3456_7800).unwrap();
    assert_eq!(
        load.groups(),
        [
            vec![1, 0x400, 0x34567800, 0x80007f12],
            vec![0x07110000, 0x11700000, 0x03e80001, 0x00400000, 0x80, 0x11180, 0, 0]
        ]
    );
    let store = encode(&[128, 72], &[1000, 64], &[70016], 2, pad);
    assert_eq!(
        store.groups()[1],
        [0x07110000, 0x400000, 0x03e80000, 0x480000, 0x80, 0x11180, 0, 0]
    );
    let extents = [0x50055, 0x40044, 0x30033, 0x20022, 0x10011];
    let strides = [0x4400004444, 0x3300003333, 0x2200002222, 0x1100001111];
    assert_eq!(
        encode(&[2, 8, 4, 2, 16], &extents, &strides, 4, None).groups()[1..],
        [
            vec![0x20000, 0x110000, 0x220001, 0x100002, 0x40002, 0x1111, 0x22220011, 0x220000],
            vec![0x30033, 0x40044, 0x3333, 0x80033],
            vec![0x4444, 0x550044, 0x20005, 0]
        ]
    );
    assert!(load.set(tdm::TENSOR_DIM[0], 1 << 32).is_err());
    assert!(Descriptor::for_tile(&[8, 8], 2, Some(Padding { interval: 96, amount: 16 })).is_err());
}
