//! What a result depends on. In each kernel, the instructions that have to be left out write v9, s9 or the like.

use super::*;

/// The mnemonics of the steps that a place depends on, without the two that every kernel starts with.
fn why(text: &str, thread_index: u32, place: Option<&str>) -> Option<String> {
    let trace = kernel(text)?.trace(&following(thread(0, thread_index))).unwrap();
    let invocation = &trace.invocations[0];
    let steps = invocation.why(place, None).unwrap().steps.into_iter().filter(|&index| index >= 2);
    let mnemonic = |index: usize| invocation.steps[index].instruction.split(' ').next().unwrap().replace("_e32", "");
    Some(steps.map(mnemonic).collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn check(text: &str, thread_index: u32, place: Option<&str>, want: &str) {
    if let Some(got) = why(text, thread_index, place) {
        assert_eq!(got, want);
    }
}

#[test]
fn a_store_depends_on_its_data_and_its_address_and_on_nothing_overwritten() {
    let text = "v_mov_b32 v2, 5; v_cvt_f32_u32 v2, v0; v_not_b32 v9, v2; s_mov_b32 s4, 0; s_cmp_eq_u32 s4, 0
        s_cselect_b32 s5, 3, 4; v_mul_f32 v2, s5, v2; global_store_dword v1, v2, s[0:1]; v_sqrt_f32 v2, v9";
    let want = "v_cvt_f32_u32 s_mov_b32 s_cmp_eq_u32 s_cselect_b32 v_mul_f32 global_store_dword";
    for place in [None, Some("0x10000000e"), Some("[0x10000000c]")] {
        check(text, 3, place, want);
    }
    check(text, 3, Some("v2"), "v_cvt_f32_u32 v_not_b32 v_sqrt_f32");
}

#[test]
fn a_condition_matters_to_what_it_lets_run_or_keeps_from_running_and_not_to_what_follows() {
    let skips = ["", "s_cbranch_execz end"];
    for (skip, limit, inside) in [(0, 8, true), (0, 2, false), (1, 99, true), (1, 0, false)] {
        let branch = if skip == 1 { " s_cbranch_execz" } else { "" };
        let text = format!(
            "v_mov_b32 v2, 1; v_cmp_gt_u32 vcc_lo, {limit}, v0; s_and_saveexec_b32 s4, vcc_lo; {}; v_not_b32 v2, v0
             end: s_or_b32 exec_lo, exec_lo, s4; v_bfrev_b32 v3, v0",
            skips[skip]
        );
        let condition = format!("v_cmp_gt_u32 s_and_saveexec_b32{branch}");
        let want = if inside { format!("{condition} v_not_b32") } else { format!("v_mov_b32 {condition}") };
        check(&text, 3, Some("v2"), &want);
        check(&text, 3, Some("v3"), "v_bfrev_b32");
    }
}

#[test]
fn a_scalar_branch_matters_on_both_sides_and_through_a_loop() {
    let text = |value: u32| {
        format!(
            "s_cmp_eq_u32 s2, {value}; s_cbranch_scc1 other; v_not_b32 v2, v0; s_branch end; other: v_bfrev_b32 v2, v0
             end: v_mov_b32 v3, v0"
        )
    };
    check(&text(0), 0, Some("v2"), "s_cmp_eq_u32 s_cbranch_scc1 v_bfrev_b32");
    check(&text(1), 0, Some("v2"), "s_cmp_eq_u32 s_cbranch_scc1 v_not_b32");
    check(&text(0), 0, Some("v3"), "v_mov_b32");
    let turn = "v_not_b32 s_add_u32 s_cmp_lt_u32 s_cbranch_scc1";
    let text =
        "again: v_not_b32 v2, v2; v_bfrev_b32 v9, v9; s_add_u32 s4, s4, 1; s_cmp_lt_u32 s4, 2; s_cbranch_scc1 again";
    check(text, 0, Some("v2"), &format!("{turn} {turn}"));
}

#[test]
fn other_lanes_count_only_where_a_value_comes_from_them() {
    let sides = "v_not_b32 v2, v0; v_cmpx_eq_u32 7, v0; v_bfrev_b32 v2, v0; s_mov_b32 exec_lo, -1; v_mov_b32 v3, v2";
    let seventh = "v_cmpx_eq_u32 v_bfrev_b32 v_mov_b32";
    check(&format!("{sides}; v_readlane_b32 s4, v3, 7"), 0, Some("s4"), &format!("{seventh} v_readlane_b32"));
    let through_lds = "ds_write_b32 v1, v3; v_mov_b32 v4, 28; ds_write_b32 v4, v9 offset:256; ds_read_b32 v5, v4";
    let want = format!("{seventh} ds_write_b32 v_mov_b32 ds_read_b32");
    check(&format!("{sides}; {through_lds}"), 0, Some("v5"), &want);
    let in_quad = format!("{sides}; v_mov_b32_dpp v4, v3 quad_perm:[3,3,3,3]");
    check(&in_quad, 4, Some("v4"), &format!("v_not_b32 {seventh} v_mov_b32_dpp"));
    check(&in_quad, 0, Some("v4"), "v_not_b32 v_cmpx_eq_u32 v_mov_b32 v_mov_b32_dpp");
}

#[test]
fn a_spilled_or_indexed_register_brings_only_its_own_history() {
    let spills = "s_not_b32 s4, s2; s_brev_b32 s9, s2; v_writelane_b32 v2, s4, 5; v_writelane_b32 v2, s9, 6
        v_readlane_b32 s5, v2, 5";
    check(spills, 0, Some("s5"), "s_not_b32 v_writelane_b32 v_readlane_b32");
    let indexed = "v_not_b32 v2, v0; v_bfrev_b32 v3, v0; s_add_u32 m0, s2, 1; v_movrels_b32 v4, v2";
    check(indexed, 0, Some("v4"), "v_bfrev_b32 s_add_u32 v_movrels_b32");
}

#[test]
fn every_instruction_shows_its_result() {
    let text =
        "v_mov_b32 v2, 0; v_cmp_eq_u32 vcc_lo, 3, v0; s_cbranch_vccz end; v_writelane_b32 v2, 9, 1; v_mov_b32 v3, 2
        global_atomic_add v1, v3, s[0:1]; end:";
    let Some(job) = kernel(text) else { return };
    let trace = job.trace(&following(thread(0, 3))).unwrap();
    let invocation = &trace.invocations[0];
    let want = [
        "0xc: v2 = 0",
        "0x10: vcc_lo = 8 (true)",
        "0x14:",
        "0x18: v2[lane 1] = 9",
        "0x20: v3 = 2",
        "0x24: [0x10000000c] = 2",
    ];
    assert_eq!(lines(invocation)[2..8], want);
    assert_eq!(invocation.steps[4].taken, Some(false));
    assert_eq!(invocation.why(Some("v1"), Some(0)).unwrap().steps, [0]);
    assert!(invocation.why(Some("v77"), None).is_err() && invocation.why(None, Some(0x400)).is_err());
}

#[test]
fn the_texels_of_a_sample_give_its_result() {
    let trace = corpus("aco/textured-floor-w32").trace(&following(Subject::Pixel([30, 36]))).unwrap();
    let step = trace.invocations[0].steps.iter().find(|step| step.sample.is_some()).unwrap();
    let sample = step.sample.as_ref().unwrap();
    let level = sample.level_of_detail.unwrap();
    assert_eq!([sample.texels[0].level, sample.texels[7].level], [level as u32, level as u32 + 1]);
    for (channel, result) in step.changes.iter().enumerate() {
        let mean: f64 =
            sample.texels.iter().map(|texel| texel.channels[channel] * f64::from(texel.weight.unwrap())).sum();
        assert!((mean - f64::from(f32::from_bits(result.bits))).abs() < 1e-5, "{sample}");
    }
}
