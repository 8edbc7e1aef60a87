//! V#s from indexed tables, which a renderer may bind as arrays.

use wavelift::job::Region;
use wavelift::{FaultKind, Resource};

use crate::faults::faults_as_on_the_cpu;
use crate::images::module_with_arrays;
use crate::kernel::{Bytes, INPUT, Kernel, RAW, descriptor};

/// Where the table is in `INPUT`, which ends 8 elements on.
const TABLE: u32 = 4096 - 8 * 16;

/// Word 3 for a buffer that is checked by its index, with one float to an element and a constant 1 as W.
const INDEXED: u32 = 0x1101_63ac;

const SHIFT: &str = "s_lshl_b32 s9, s8, 4";
const LOAD: &str = "buffer_load_dword v4, v1, s[16:19], 0 offen";
const STORE: &str = "buffer_store_dword v0, v1, s[16:19], 0 offen";

/// Serves each lane with the V# at the offset that `offset` makes in s9 of its index, which is in s8. The lanes' indices
/// are the first dwords of `INPUT`.
fn waterfall(offset: &str, access: &str, after: &str) -> Option<Kernel> {
    Kernel::new(&format!(
        "global_load_dword v10, v1, s[4:5]; v_mov_b32 v4, 7; v_mov_b32 v7, 7; s_mov_b32 s30, exec_lo
        next: v_readfirstlane_b32 s8, v10; s_mov_b32 s31, exec_lo; v_cmpx_eq_u32 s8, v10
        {offset}; s_load_dwordx4 s[16:19], s[4:5], s9 offset:{TABLE}; {access}
        s_andn2_b32 exec_lo, s31, exec_lo; s_cbranch_execnz next
        s_mov_b32 exec_lo, s30; {after}"
    ))
}

fn with_table(kernel: &Kernel, elements: &[[u32; 4]], index: impl Fn(u32) -> u32) -> Kernel {
    let mut given = kernel.clone().with_input(&Vec::from_iter((0..32).map(index)));
    given.job.regions[2].bytes[TABLE as usize..][..16 * elements.len()].copy_from_slice(bytemuck::cast_slice(elements));
    given
}

fn lengths(kernel: &Kernel, room: u32) -> Vec<u32> {
    let bindings = module_with_arrays(kernel, room).reflection.bindings;
    let length = |resource| if let Resource::BufferArray { length, .. } = resource { Some(length) } else { None };
    bindings.iter().filter_map(|binding| length(binding.resource)).collect()
}

/// What a lane finds through a raw V#, or 0 outside it.
fn loaded(data: &Bytes, element: [u32; 4], lane: u32) -> u32 {
    if 4 * lane < element[2] { data.dword((element[0] & 0xffff) + 4 * lane) } else { 0 }
}

#[test]
fn each_element_keeps_its_own_start_and_size() {
    let Some(kernel) = waterfall(SHIFT, LOAD, "put v4") else { return };
    let elements = [descriptor(0, 0, 128, RAW), descriptor(260, 0, 40, RAW), [0; 4], descriptor(1040, 0, 256, RAW)];
    let given = with_table(&kernel, &elements, |lane| lane % 8);
    let model =
        |lane: u32, data: &mut Bytes| vec![elements.get(lane as usize % 8).map_or(0, |&it| loaded(data, it, lane))];
    given.check(model);
    given.clone().adjusted(|options| options.profile.robust_buffers = false).check(model);
    assert_eq!([lengths(&given, 64), lengths(&given, 12), lengths(&given, 0)], [vec![5], vec![], vec![]]);
}

#[test]
fn bits_that_the_shift_drops_are_no_part_of_the_index() {
    let Some(kernel) = waterfall(SHIFT, LOAD, "put v4") else { return };
    let elements = [descriptor(0, 0, 128, RAW), descriptor(256, 0, 128, RAW)];
    let given = with_table(&kernel, &elements, |lane| (lane % 2) | (lane << 28));
    given.check(|lane, data| vec![loaded(data, elements[lane as usize % 2], lane)]);
    assert_eq!(lengths(&given, 64), [3]);
}

#[test]
fn an_index_may_be_negative_before_a_constant_is_added() {
    let elements = [0, 256, 512, 768].map(|start| descriptor(start, 0, 128, RAW));
    for (scale, origin, step) in [(SHIFT, 16, 1), ("s_mul_i32 s9, s8, 48", 48, 3)] {
        let Some(kernel) = waterfall(&format!("{scale}; s_add_u32 s9, s9, {origin}"), LOAD, "put v4") else { return };
        let given = with_table(&kernel, &elements, |lane| (lane % 2).wrapping_sub(1));
        given.check(|lane, data| vec![loaded(data, elements[lane as usize % 2 * step], lane)]);
        assert_eq!(lengths(&given, 64).len(), 1);
    }
}

#[test]
fn an_element_of_another_type_leaves_the_destination() {
    let Some(kernel) = waterfall(SHIFT, LOAD, "put v4") else { return };
    let elements = [descriptor(0, 0, 128, RAW), descriptor(0, 0, 128, RAW | 2 << 30)];
    let given = with_table(&kernel, &elements, |lane| lane % 3);
    given.check(|lane, data| vec![[data.dword(4 * lane), 7, 0][lane as usize % 3]]);
    assert_eq!(lengths(&given, 64), [3]);
}

#[test]
fn a_null_element_gives_no_constant_of_the_others_format() {
    let load = "buffer_load_format_xyzw v[4:7], v0, s[16:19], 0 idxen";
    let Some(kernel) = waterfall(SHIFT, load, "put v4, v7") else { return };
    let elements = [descriptor(0, 8, 20, INDEXED), [0; 4], descriptor(512, 8, 32, INDEXED)];
    let given = with_table(&kernel, &elements, |lane| lane % 3);
    let one = 1f32.to_bits();
    given.check(|lane, data| match lane % 3 {
        0 => vec![if lane < 20 { data.dword(8 * lane) } else { 0 }, one],
        1 => vec![0, 0],
        _ => vec![data.dword(512 + 8 * lane), one],
    });
    assert_eq!(lengths(&given, 64), [4]);
}

#[test]
fn unlike_buffers_go_by_address() {
    let load = "buffer_load_dword v4, v0, s[16:19], 0 idxen";
    let Some(kernel) = waterfall(SHIFT, load, "put v4") else { return };
    let given = with_table(&kernel, &[descriptor(0, 8, 32, INDEXED), descriptor(0, 12, 32, INDEXED)], |lane| lane % 2);
    given.check(|lane, data| vec![data.dword(lane * (8 + 4 * (lane % 2)))]);
    assert!(lengths(&given, 64).is_empty());
}

#[test]
fn so_does_an_offset_that_may_lie_between_elements() {
    // The offset is scaled only if s6 is 0. Here it is not, and the offset is 4.
    let offset = "s_lshl_b32 s10, s8, 4; s_cmp_eq_u32 s6, 0; s_cselect_b32 s9, s10, s8";
    let Some(kernel) = waterfall(offset, LOAD, "put v4") else { return };
    let given = with_table(&kernel.with_sgprs(6, &[1]), &[descriptor(0, 0, 128, RAW)], |_| 4);
    given.check(|_, _| vec![0]);
    assert!(lengths(&given, 64).is_empty());
}

#[test]
fn written_elements_must_lie_apart_or_start_together() {
    let Some(kernel) = waterfall(SHIFT, STORE, "") else { return };
    for (second, expected) in [(256, vec![3]), (0, vec![3]), (4, vec![])] {
        let starts = [0, second];
        let given = with_table(&kernel, &starts.map(|start| descriptor(start, 0, 128, RAW)), |lane| lane / 16);
        given.check(|lane, data| {
            data.set(starts[lane as usize / 16] + 4 * lane, 4, lane);
            Vec::new()
        });
        assert_eq!(lengths(&given, 64), expected, "the second at {second}");
    }
}

#[test]
fn a_load_sees_what_was_stored_through_an_array() {
    let after = "v_xor_b32 v2, 4, v1; buffer_load_dword v4, v2, s[12:15], 0 offen; put v4";
    let Some(kernel) = waterfall(SHIFT, STORE, after) else { return };
    let kernel = kernel.with_sgprs(12, &descriptor(0, 0, 128, RAW));
    let given = with_table(&kernel, &[descriptor(0, 0, 128, RAW)], |_| 0);
    given.check(|lane, data| {
        data.set(4 * lane, 4, lane);
        vec![lane ^ 1]
    });
    assert_eq!(lengths(&given, 64), [2]);
}

#[test]
fn a_descriptor_that_is_read_after_such_a_store_is_bound_unless_the_store_may_change_it() {
    const LATER: u32 = 1024;
    let after =
        format!("s_load_dwordx4 s[12:15], s[4:5], {LATER}; buffer_load_dword v4, v1, s[12:15], 0 offen; put v4");
    let store = "v_mov_b32 v2, 64; buffer_store_dword v2, off, s[16:19], 0";
    let Some(kernel) = waterfall(SHIFT, store, &after) else { return };
    let its_size = [INPUT as u32 + LATER + 8, (INPUT >> 32) as u32, 4, RAW];
    let mut given = with_table(&kernel, &[its_size], |_| 0);
    let later = descriptor(256, 0, 128, RAW);
    given.job.regions[2].bytes[LATER as usize..][..16].copy_from_slice(bytemuck::cast_slice(&later));
    assert_eq!(lengths(&given, 64), [2]);

    given.job.regions[2].bytes[TABLE as usize..][..16].copy_from_slice(bytemuck::cast_slice(&descriptor(0, 0, 4, RAW)));
    given.check(|lane, data| {
        data.set(0, 4, 64u32);
        vec![loaded(data, later, lane)]
    });
    assert_eq!(lengths(&given, 64), [2, 1]);
}

/// Puts a V# for `DATA` at an index past the end of `INPUT`, in a region of its own.
fn with_far_element(mut kernel: Kernel, index: u32, element: [u32; 4]) -> Kernel {
    let address = INPUT + u64::from(TABLE + 16 * index);
    kernel.job.regions.push(Region::new("far", address, bytemuck::cast_slice(&element).to_vec()));
    kernel
}

#[test]
fn a_bounded_index_finds_an_element_behind_a_gap_in_guest_memory() {
    let Some(kernel) = waterfall(&format!("s_and_b32 s8, s8, 31; {SHIFT}"), LOAD, "put v4") else { return };
    let elements = [descriptor(0, 0, 128, RAW), descriptor(256, 0, 128, RAW)];
    let given = with_far_element(with_table(&kernel, &elements[..1], |lane| lane % 2 * 24), 24, elements[1]);
    given.check(|lane, data| vec![loaded(data, elements[lane as usize % 2], lane)]);
    assert_eq!(lengths(&given, 64), [26]);
}

#[test]
fn any_other_index_there_is_reported_and_the_runner_then_goes_by_address() {
    let Some(kernel) = waterfall(SHIFT, &format!("{LOAD}; {STORE}"), "put v4") else { return };
    let kernel = kernel.adjusted(|options| options.report_faults = true);
    let starts = [0, 256];
    let [near, far] = starts.map(|start| descriptor(start, 0, 128, RAW));
    let given = with_far_element(with_table(&kernel, &[near], |lane| lane % 2 * 5000), 5000, far);
    assert_eq!(lengths(&given, 64), [2]);
    given.check(|lane, data| {
        let offset = starts[lane as usize % 2] + 4 * lane;
        let old = data.dword(offset);
        data.set(offset, 4, lane);
        vec![old]
    });
    // In the gap itself, it is the load of the V# that faults.
    let in_the_gap = with_table(&kernel, &[near], |lane| if lane == 0 { 8 } else { 0 });
    faults_as_on_the_cpu(&in_the_gap, FaultKind::Access(INPUT + 4096));
}

#[test]
fn an_offset_may_wrap_into_a_table_in_a_buffer() {
    let text = format!(
        "global_load_dword v10, v1, s[4:5]; v_readfirstlane_b32 s8, v10; s_mul_i32 s9, s8, 48
        s_buffer_load_dwordx4 s[16:19], s[12:15], s9; {LOAD}; put v4"
    );
    let Some(kernel) = Kernel::new(&text) else { return };
    let kernel = kernel.with_sgprs(12, &[INPUT as u32 + TABLE, (INPUT >> 32) as u32, 96, RAW]);
    let elements = [0, 256, 512, 768].map(|start| descriptor(start, 0, 128, RAW));
    // The first index only has bits that scaling drops. The second lands between the table's own elements.
    let flagged = with_table(&kernel, &elements, |_| 1 << 28 | 1);
    flagged.check(|lane, data| vec![loaded(data, elements[3], lane)]);
    assert_eq!(lengths(&flagged, 64), [3]);
    let between = with_table(&kernel, &elements, |_| 0x0aaa_aaab).adjusted(|options| options.report_faults = true);
    between.check(|lane, data| vec![loaded(data, elements[1], lane)]);
}
