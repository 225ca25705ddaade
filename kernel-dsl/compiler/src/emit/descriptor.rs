//! The kernel descriptor and the code object's metadata.

use super::Summary;
use crate::abi::Source;
use crate::target::WorkgroupId;
use std::fmt::Write;

/// The preamble that some chips need uses SGPRs up to this one.
const PREAMBLE_SGPRS: u32 = 66;

pub(super) fn write(text: &mut String, summary: &Summary) {
    let (chip, Summary { abi, usage, report, .. }) = (summary.target.chip(), summary);
    let accum_offset = usage.vgprs.max(1).next_multiple_of(4);
    let vgprs = if usage.agprs > 0 { accum_offset + usage.agprs } else { usage.vgprs.max(1) };
    let user_sgprs = match chip.workgroup_id {
        WorkgroupId::AfterUserSgprs(count) => count,
        WorkgroupId::Named(_) => 2,
    };
    let sgprs =
        usage.sgprs.max(if chip.preamble.is_empty() { user_sgprs + 1 } else { PREAMBLE_SGPRS });
    let directives = [
        ("group_segment_fixed_size", Some(report.lds_bytes)),
        ("kernarg_size", Some(abi.kernarg_bytes)),
        // The pointer to the arguments implies two.
        ("user_sgpr_count", (user_sgprs > 2).then_some(user_sgprs)),
        ("user_sgpr_kernarg_segment_ptr", Some(1)),
        ("system_sgpr_workgroup_id_x", Some(1)),
        ("next_free_vgpr", Some(vgprs)),
        ("next_free_sgpr", Some(sgprs)),
        ("accum_offset", (chip.agprs > 0).then_some(accum_offset)),
        ("wavefront_size32", (chip.lanes == 32).then_some(1)),
        // Counted waits rely on loads returning in order.
        ("memory_ordered", chip.has_memory_order_mode.then_some(1)),
        ("float_denorm_mode_32", Some(3)),
        ("float_denorm_mode_16_64", Some(3)),
        // So that `min` and `max` ignore signalling NaNs too.
        ("ieee_mode", chip.has_ieee_mode.then_some(0)),
    ];
    let symbol = &abi.symbol;
    _ = writeln!(
        text,
        "\n\t.section .rodata,\"a\",@progbits\n\t.p2align 6\n\t.amdhsa_kernel {symbol}"
    );
    for (name, value) in directives.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        _ = writeln!(text, "\t\t.amdhsa_{name} {value}");
    }
    _ = writeln!(text, "\t.end_amdhsa_kernel\n\n\t.amdgpu_metadata\n---\namdhsa.version: [1, 2]");
    _ = writeln!(text, "amdhsa.target: amdgcn-amd-amdhsa--{}\namdhsa.kernels:", summary.target);
    // Tagged, because YAML reads names such as `N` and `y` as booleans.
    _ = writeln!(text, "  - .name: !str {symbol}\n    .symbol: !str {symbol}.kd");
    let fields = [
        ("kernarg_segment_size", Some(abi.kernarg_bytes)),
        ("kernarg_segment_align", Some(8)),
        ("group_segment_fixed_size", Some(report.lds_bytes)),
        ("private_segment_fixed_size", Some(0)),
        ("wavefront_size", Some(chip.lanes)),
        ("max_flat_workgroup_size", Some(abi.block)),
        ("sgpr_count", Some(sgprs + 6)),
        ("vgpr_count", Some(vgprs)),
        ("agpr_count", (chip.agprs > 0).then_some(usage.agprs)),
    ];
    for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        _ = writeln!(text, "    .{name}: {value}");
    }
    text.push_str("    .args:\n");
    for argument in &abi.arguments {
        let (name, offset, bytes) =
            (super::symbol(&argument.name), argument.offset, argument.bytes);
        let kind = match argument.source {
            Source::Pointer(_) | Source::Workspace { .. } => {
                "global_buffer\n        .address_space: global"
            }
            _ => "by_value",
        };
        _ = writeln!(
            text,
            "      - .name: !str {name}\n        .offset: {offset}\n        .size: {bytes}\n        .value_kind: {kind}"
        );
    }
    text.push_str("...\n\t.end_amdgpu_metadata\n");
}
