//! The ways in which a shader comes by its descriptors.

use crate::kernel::{DATA, INPUT, Kernel, RAW, descriptor};

const STRUCTURED: u32 = RAW & 0x1fff_ffff;
const LOAD: &str = "buffer_load_dword v4, v0, s[20:23], 0 idxen; put v4";

/// Four V#s with strides of 4 to 16 and 8 to 32 records, and then a pointer to them.
fn table() -> Vec<u32> {
    let descriptors = (1..=4).flat_map(|n| descriptor(1024 * n, 4 * n, 8 * n, STRUCTURED));
    descriptors.chain([INPUT as u32, (INPUT >> 32) as u32]).collect()
}

/// Checks that each column was loaded through that entry of the table.
#[track_caller]
fn check(text: &str, s6: u32, entries: &[u32]) {
    let Some(kernel) = Kernel::new(text) else { return };
    kernel.with_input(&table()).with_sgprs(6, &[s6]).check(|lane, data| {
        entries
            .iter()
            .map(|entry| entry + 1)
            .map(|n| if lane < 8 * n { data.dword(1024 * n + 4 * n * lane) } else { 0 })
            .collect()
    });
}

#[test]
fn behind_two_tables_and_an_index() {
    let text = format!(
        "s_load_dwordx2 s[24:25], s[4:5], 64; s_lshl_b32 s26, s6, 4; s_load_dwordx4 s[20:23], s[24:25], s26; {LOAD}"
    );
    check(&text, 2, &[2]);
}

#[test]
fn in_a_constant_buffer() {
    let text = format!(
        "s_mov_b64 s[24:25], s[4:5]; s_movk_i32 s26, 64; s_mov_b32 s27, 0; s_buffer_load_dwordx4 s[20:23], s[24:27], 16; {LOAD}"
    );
    check(&text, 0, &[1]);
}

#[test]
fn in_the_code() {
    let [a, b, c, d] = descriptor(1024, 4, 8, STRUCTURED);
    let text = format!(
        "s_getpc_b64 s[24:25]; s_branch after; .long {a}, {b}, {c}, {d}; after: s_load_dwordx4 s[20:23], s[24:25], 4; {LOAD}"
    );
    check(&text, 0, &[0]);
}

#[test]
fn chosen_by_a_branch_or_a_select() {
    // The lane's value keeps the condition from being known early.
    let choose =
        "s_load_dwordx4 s[20:23], s[4:5], 0; v_add_nc_u32 v2, s6, v0; v_readlane_b32 s30, v2, 3; s_cmp_eq_u32 s30, 3";
    let branch = format!("{choose}; s_cbranch_scc1 join; s_load_dwordx4 s[20:23], s[4:5], 48; join: {LOAD}");
    let select = format!(
        "{choose}; s_load_dwordx4 s[24:27], s[4:5], 48
        s_cselect_b64 s[20:21], s[20:21], s[24:25]; s_cselect_b64 s[22:23], s[22:23], s[26:27]; {LOAD}"
    );
    for text in [branch, select] {
        check(&text, 0, &[0]);
        check(&text, 1, &[3]);
    }
}

#[test]
fn swapped_or_loaded_in_a_loop() {
    let last_of = |start: &str, next: &str| {
        format!(
            "{start}; s_mov_b32 s30, 0; again: {LOAD}; {next}; s_add_u32 s30, s30, 16; s_cmp_le_u32 s30, s6; s_cbranch_scc1 again"
        )
    };
    let swap = "s_mov_b64 s[28:29], s[20:21]; s_mov_b64 s[20:21], s[24:25]; s_mov_b64 s[24:25], s[28:29]
        s_mov_b64 s[28:29], s[22:23]; s_mov_b64 s[22:23], s[26:27]; s_mov_b64 s[26:27], s[28:29]";
    let swapping = last_of("s_load_dwordx8 s[20:27], s[4:5], 16", swap);
    check(&swapping, 16, &[2]);
    check(&swapping, 32, &[1]);
    check(&last_of("s_load_dwordx4 s[20:23], s[4:5], 0", "s_load_dwordx4 s[20:23], s[4:5], s30 offset:16"), 32, &[2]);
}

#[test]
fn a_bad_pointer_on_a_path_not_taken() {
    let text = format!(
        "s_cmp_eq_u32 s6, 0; s_cbranch_scc1 skip
        s_load_dwordx2 s[24:25], s[6:7], 0; s_load_dwordx4 s[20:23], s[24:25], 0; buffer_store_dword v0, v1, s[20:23], 0 offen
        skip: s_load_dwordx4 s[20:23], s[4:5], 16; {LOAD}"
    );
    check(&text, 0, &[1]);
}

#[test]
fn stored_by_the_shader_itself() {
    let [_, high, ..] = descriptor(0, 8, 0, 0);
    let low = DATA as u32 + 2048;
    let store = format!(
        "v_mov_b32 v8, {low}; v_mov_b32 v9, {high}; v_mov_b32 v10, 16; v_mov_b32 v2, 0; global_store_dwordx3 v2, v[8:10], s[4:5]"
    );
    check(&format!("{store}; s_dcache_inv; s_load_dwordx4 s[20:23], s[4:5], 0; {LOAD}"), 0, &[1]);
    check(&format!("{store}; s_load_dwordx4 s[20:23], s[4:5], 0 glc dlc; {LOAD}"), 0, &[1]);
}

#[test]
fn a_hundred_of_them() {
    let text = (0..100).map(|n| {
        format!("s_load_dwordx4 s[20:23], s[4:5], {}; buffer_load_dword v4, v1, s[20:23], 0 offen; put v4;", 16 * n)
    });
    let Some(kernel) = Kernel::new(&text.collect::<String>()) else { return };
    let table: Vec<u32> = (0..100).flat_map(|n| descriptor(100 * n, 0, 4 * n, RAW)).collect();
    kernel
        .with_input(&table)
        .check(|lane, data| (0..100).map(|n| if lane < n { data.dword(100 * n + 4 * lane) } else { 0 }).collect());
}
