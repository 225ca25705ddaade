//! The table of chips. Figures are from AMD's ISA guides and from what LLVM 22 does.

use super::banks::{BANKS_32, BANKS_64, TransposingRead};
use super::{
    BufferFormat, Chip, Coherence, Costs, Counters, Encoding, Hazards, WorkgroupId, matrix,
};
use crate::ir::Element;

const S_NOP: u32 = 0xbf80_0000;
const S_CODE_END: u32 = 0xbf9f_0000;

const ADDS: &[Element] = &[Element::I32, Element::U32, Element::F32, Element::F16, Element::Bf16];
const ADDS_BUT_BF16: &[Element] = ADDS.split_at(4).0;
const ADDS_OF_WORDS: &[Element] = ADDS.split_at(3).0;

const OCP: &[Element] = &[Element::F8E4M3, Element::F8E5M2];

pub(super) static GFX90A: Chip = Chip {
    encoding: Encoding::Gfx9,
    lanes: 64,
    dies: 1,
    vgprs: 256,
    agprs: 256,
    sgprs: 102,
    register_file: 512,
    register_granule: 8,
    even_tuples: true,
    lds_bytes: 64 << 10,
    banks: &BANKS_32,
    transposing_reads: &[],
    direct_to_lds_bytes: 4,
    copy_engines: false,
    matrix: matrix::GFX90A,
    scaled_matrix: &[],
    flushes_16_bit_factors: true,
    scales_conversions: false,
    fp8: &[],
    packs_16_bit_floats: false,
    selects_bytes: true,
    atomic_adds: ADDS_BUT_BF16,
    buffer_atomic_adds: ADDS_BUT_BF16,
    swaps_lanes: false,
    buffer: BufferFormat { size_shift: 0, word3: 0x0002_7000, offset_is_register: false },
    signed_global_offsets: false,
    replays_accesses: false,
    replays_clauses: true,
    counters: Counters {
        are_separate: false,
        stores_count_as_loads: true,
        loads_land_in_order: true,
        most_lds: 14,
    },
    splits_barriers: false,
    favours_oldest_wave: true,
    workgroup_id: WorkgroupId::AfterUserSgprs(2),
    has_memory_order_mode: false,
    has_ieee_mode: true,
    memory_instruction_bytes: 8,
    code_padding: S_NOP,
    preamble: &[],
    coherence: Coherence {
        store: "offen",
        release: &[],
        acquire: &["buffer_wbinvl1_vol"],
        workgroup_acquire: &[],
        returning_atomic: "glc",
        buffer_atomic: "offen",
    },
    hazards: Hazards::WaitStates {
        after_mfma: 3,
        before_accumulation: 0,
        after_f64: [11, 9],
        late_forwarding: false,
    },
    costs: Costs {
        issue: 4,
        transcendental: 16,
        valu_shut_out: 4,
        lds_read_rate: 128,
        lds_write_word: 8,
    },
};

pub(super) static GFX942: Chip = Chip {
    dies: 8,
    matrix: matrix::GFX942,
    flushes_16_bit_factors: false,
    atomic_adds: ADDS,
    fp8: &[Element::F8E4M3Fnuz, Element::F8E5M2Fnuz],
    coherence: Coherence {
        store: "offen sc1",
        release: &[],
        acquire: &["buffer_inv sc1"],
        workgroup_acquire: &[],
        returning_atomic: "sc0",
        buffer_atomic: "offen",
    },
    hazards: Hazards::WaitStates {
        after_mfma: 3,
        before_accumulation: 1,
        after_f64: [11, 9],
        late_forwarding: true,
    },
    ..GFX90A
};

pub(super) static GFX950: Chip = Chip {
    lds_bytes: 160 << 10,
    banks: &BANKS_64,
    transposing_reads: &[
        TransposingRead { element_bytes: 2, bytes: 8, lanes: 16 },
        TransposingRead { element_bytes: 1, bytes: 8, lanes: 16 },
    ],
    direct_to_lds_bytes: 16,
    swaps_lanes: true,
    matrix: matrix::GFX950,
    scaled_matrix: matrix::GFX950_SCALED,
    scales_conversions: true,
    // Those that are out of range are reported to fault in a large buffer (Triton PR 9855).
    buffer_atomic_adds: &[],
    fp8: OCP,
    packs_16_bit_floats: true,
    hazards: Hazards::WaitStates {
        after_mfma: 4,
        before_accumulation: 2,
        after_f64: [19, 17],
        late_forwarding: true,
    },
    costs: Costs {
        issue: 4,
        transcendental: 8,
        valu_shut_out: 8,
        lds_read_rate: 256,
        lds_write_word: 8,
    },
    ..GFX942
};

pub(super) static GFX1100: Chip = Chip {
    encoding: Encoding::Gfx11,
    lanes: 32,
    agprs: 0,
    sgprs: 104,
    register_file: 1536,
    register_granule: 24,
    even_tuples: false,
    direct_to_lds_bytes: 0,
    matrix: matrix::GFX1100,
    flushes_16_bit_factors: false,
    selects_bytes: false,
    atomic_adds: ADDS_OF_WORDS,
    buffer_atomic_adds: ADDS_OF_WORDS,
    buffer: BufferFormat { word3: 0x3102_7000, ..GFX90A.buffer },
    replays_clauses: false,
    counters: Counters {
        are_separate: false,
        stores_count_as_loads: false,
        loads_land_in_order: false,
        most_lds: 62,
    },
    favours_oldest_wave: false,
    // A wave32 starts rightly only with 16 user and system SGPRs (LLVM's `FeatureUserSGPRInit16Bug`).
    workgroup_id: WorkgroupId::AfterUserSgprs(15),
    has_memory_order_mode: true,
    code_padding: S_CODE_END,
    coherence: Coherence {
        store: "offen",
        release: &[],
        acquire: &["buffer_gl1_inv", "buffer_gl0_inv"],
        workgroup_acquire: &["buffer_gl0_inv"],
        returning_atomic: "glc",
        buffer_atomic: "offen",
    },
    hazards: Hazards::ValuGaps {
        overlapping_wmma: false,
        transcendental_waits: true,
        sgpr_waits: false,
    },
    costs: Costs {
        issue: 1,
        transcendental: 4,
        valu_shut_out: 1,
        lds_read_rate: 128,
        lds_write_word: 0,
    },
    ..GFX90A
};

pub(super) static GFX1201: Chip = Chip {
    encoding: Encoding::Gfx12,
    buffer: BufferFormat { offset_is_register: true, ..GFX1100.buffer },
    counters: Counters { are_separate: true, ..GFX1100.counters },
    splits_barriers: true,
    workgroup_id: WorkgroupId::Named("ttmp9"),
    has_ieee_mode: false,
    memory_instruction_bytes: 12,
    matrix: matrix::GFX1201,
    atomic_adds: ADDS,
    buffer_atomic_adds: ADDS,
    fp8: OCP,
    coherence: Coherence {
        store: "offen",
        release: &[],
        acquire: &["global_inv scope:SCOPE_DEV"],
        workgroup_acquire: &["global_inv scope:SCOPE_SE"],
        returning_atomic: "th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
        buffer_atomic: "offen scope:SCOPE_DEV",
    },
    hazards: Hazards::ValuGaps {
        overlapping_wmma: false,
        transcendental_waits: false,
        sgpr_waits: true,
    },
    ..GFX1100
};

pub(super) static GFX1250: Chip = Chip {
    dies: 8,
    vgprs: 1024,
    register_file: 1024,
    register_granule: 16,
    even_tuples: true,
    lds_bytes: 320 << 10,
    // No source gives the bank count. A layout that suits 64 banks suits 32 too.
    banks: &BANKS_64,
    transposing_reads: &[TransposingRead { element_bytes: 2, bytes: 16, lanes: 8 }],
    copy_engines: true,
    matrix: matrix::GFX1250,
    scaled_matrix: matrix::GFX1250_SCALED,
    packs_16_bit_floats: true,
    buffer: BufferFormat { size_shift: 7, word3: 0, offset_is_register: true },
    signed_global_offsets: true,
    replays_accesses: true,
    // Replay mode, then the workaround of llvm/llvm-project PRs 208467 and 210874.
    preamble: &[
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1",
        "s_mov_b64 s[64:65], 0",
        "v_nop",
        "global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE",
        "s_wait_xcnt 0",
    ],
    coherence: Coherence {
        release: &["global_wb scope:SCOPE_DEV"],
        // Later loads may overtake the invalidation (llvm/llvm-project PR 175865).
        acquire: &["global_inv scope:SCOPE_DEV", "s_wait_loadcnt 0"],
        workgroup_acquire: &[],
        ..GFX1201.coherence
    },
    hazards: Hazards::ValuGaps {
        overlapping_wmma: true,
        transcendental_waits: false,
        sgpr_waits: false,
    },
    costs: Costs {
        issue: 1,
        transcendental: 2,
        valu_shut_out: 1,
        lds_read_rate: 256,
        lds_write_word: 0,
    },
    ..GFX1201
};
