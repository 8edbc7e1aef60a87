//! Descriptors from indexed tables, and the levels of an image that is written.

use wavelift::Resource;

use super::*;
use crate::kernel::{INPUT, RAW};

const UINT: u32 = 20;
const FLOAT: u32 = 22;

/// Where the table is in `INPUT`, which ends 16 elements on. Each element is a T# and then an S#.
const TABLE: u32 = 4096 - 16 * STRIDE;
const STRIDE: u32 = 48;

const REPEAT: [u32; 4] = [0; 4];
const EDGE: [u32; 4] = [0o222, 0, 0, 0];

/// Two texels in the row of `DATA` with this number.
fn row(number: u32, format: u32) -> [u32; 8] {
    let mut words = Image::plane(format, if format == FOUR_FLOATS { 16 } else { 4 }, [2, 1], 0).descriptor();
    words[0] += number;
    words
}

/// Each lane has its index in v10, and coordinates just past the second texel in v[11:12].
fn with_table(kernel: &Kernel, elements: &[([u32; 8], [u32; 4])], index: impl Fn(u32) -> u32) -> Kernel {
    let mut given = kernel.given([0; 8], [0; 4], &float_data(), |lane| [vec![index(lane)], bits([1.25, 0.5])].concat());
    let words: Vec<u32> = elements.iter().flat_map(|(image, sampler)| [&image[..], sampler].concat()).collect();
    given.job.regions[2].bytes[TABLE as usize..][..4 * words.len()].copy_from_slice(bytemuck::cast_slice(&words));
    given
}

/// What `SAMPLE` gives for an element.
fn sampled(data: &Bytes, (image, sampler): ([u32; 8], [u32; 4]), number: u32) -> Vec<u32> {
    let texel_bytes = if image[1] >> 20 & 0x1ff == FOUR_FLOATS { 16 } else { 4 };
    let x = u32::from(sampler == EDGE);
    vec![if image == [0; 8] { 0 } else { data.dword(256 * number + x * texel_bytes) }]
}

const SAMPLE: &str = "image_sample_lz v4, v[11:12], s[16:23], s[24:27] dmask:1 dim:SQ_RSRC_IMG_2D";

/// Serves each lane with the descriptors that `loads` finds at the offset in s9.
fn waterfall(prologue: &str, loads: &str) -> Option<Kernel> {
    kernel(&format!(
        "{prologue}; s_mov_b32 s30, exec_lo
        next: v_readfirstlane_b32 s8, v10; s_mov_b32 s31, exec_lo; v_cmpx_eq_u32 s8, v10
        s_mul_i32 s9, s8, {STRIDE}; {loads}; {SAMPLE}
        s_andn2_b32 exec_lo, s31, exec_lo; s_cbranch_execnz next
        s_mov_b32 exec_lo, s30; put v4"
    ))
}

fn from_a_pointer(prologue: &str) -> Option<Kernel> {
    let sampler = TABLE + 32;
    let loads = format!(
        "s_load_dwordx8 s[16:23], s[4:5], s9 offset:{TABLE}; s_load_dwordx4 s[24:27], s[4:5], s9 offset:{sampler}"
    );
    waterfall(prologue, &loads)
}

/// The lengths of the arrays of images and of samplers, and whether there is a heap, with room for so many of each.
fn bound(kernel: &Kernel, room: u32) -> (Vec<u32>, bool) {
    let bindings = module_with_arrays(kernel, room).reflection.bindings;
    let lengths = bindings.iter().filter_map(|binding| match binding.resource {
        Resource::ImageArray { length, .. } | Resource::SamplerArray { length, .. } => Some(length),
        _ => None,
    });
    (lengths.collect(), bindings.iter().any(|binding| binding.resource.heap().is_some()))
}

#[test]
fn a_bounded_index_reads_only_its_part_of_a_table() {
    let Some(kernel) = from_a_pointer("v_and_b32 v10, 3, v10") else { return };
    let formats = [FLOAT, FOUR_FLOATS, FLOAT, FLOAT, UINT];
    let elements =
        Vec::from_iter((0..).zip(formats).map(|(at, it)| (row(at, it), [REPEAT, EDGE][at as usize / 2 % 2])));
    let given = with_table(&kernel, &elements, |lane| lane);
    given.check(|lane, data| sampled(data, elements[lane as usize % 4], lane % 4));
    assert_eq!(bound(&given, 4), (vec![4, 4], false));
    // A renderer that has not asked for arrays, or has no room for these, gets the heaps.
    assert_eq!([bound(&given, 0), bound(&given, 3)], [(vec![], true), (vec![], true)]);
}

#[test]
fn an_index_with_no_bound_finds_zeros_in_the_gaps_and_behind_the_last_image() {
    let Some(kernel) = from_a_pointer("") else { return };
    let mut elements = [([0; 8], REPEAT); 16];
    for (number, sampler) in [(1, EDGE), (2, REPEAT), (5, EDGE)] {
        elements[number] = (row(number as u32, FLOAT), sampler);
    }
    let given = with_table(&kernel, &elements, |lane| lane / 2);
    given.check(|lane, data| sampled(data, elements[lane as usize / 2], lane / 2));
    assert_eq!(bound(&given, 64), (vec![6, 6], false));
}

#[test]
fn a_table_in_a_buffer_ends_with_it() {
    let loads = "s_buffer_load_dwordx8 s[16:23], s[12:15], s9; s_buffer_load_dwordx4 s[24:27], s[12:15], s9 offset:32";
    let Some(kernel) = waterfall("", loads) else { return };
    let kernel = kernel.with_sgprs(12, &[INPUT as u32 + TABLE, (INPUT >> 32) as u32, 3 * STRIDE, RAW]);
    let elements = Vec::from_iter((0..8).map(|number| (row(number, FLOAT), EDGE)));
    let given = with_table(&kernel, &elements, |lane| lane % 8);
    given.check(|lane, data| if lane % 8 < 3 { sampled(data, elements[0], lane % 8) } else { Vec::new() });
    assert_eq!(bound(&given, 64), (vec![3, 3], false));
}

#[test]
fn a_table_of_unlike_images_is_left_to_the_heap() {
    let Some(kernel) = from_a_pointer("v_and_b32 v10, 1, v10") else { return };
    let elements = [(row(0, FLOAT), EDGE), (row(1, UINT), REPEAT)];
    let given = with_table(&kernel, &elements, |lane| lane);
    given.check(|lane, data| sampled(data, elements[lane as usize % 2], lane % 2));
    assert_eq!(bound(&given, 64), (vec![], true));
}

#[test]
fn so_is_one_that_the_shader_may_write() {
    // Every lane moves the second image to the third row, through a V# that is traced, and through an address.
    let address = TABLE + STRIDE;
    let stores = [
        format!("buffer_store_dword v5, off, s[12:15], 0 offset:{address}"),
        "global_store_dword v6, v5, s[4:5]".into(),
    ];
    for store in stores {
        let prologue =
            format!("v_mov_b32 v5, {}; v_mov_b32 v6, {address}; {store}; v_and_b32 v10, 1, v10", row(2, FLOAT)[0]);
        let Some(kernel) = from_a_pointer(&prologue) else { return };
        let kernel = kernel.with_sgprs(12, &[INPUT as u32, (INPUT >> 32) as u32, 4096, RAW]);
        let given = with_table(&kernel, &[(row(0, FLOAT), EDGE), (row(1, FLOAT), EDGE)], |lane| lane);
        assert_eq!(bound(&given, 64), (vec![], true));
    }
}

#[test]
fn the_levels_that_a_shader_writes_are_an_array() {
    let text = format!("image_store_mip v0, v[10:12], s[16:23] dmask:1 {}", Shape::Plane.dim());
    let Some(kernel) = kernel(&text) else { return };
    let image = Image::plane(UINT, 4, [64, 8], 3);
    let mut descriptor = image.descriptor();
    // The view starts at level 1.
    descriptor[3] |= 1 << 12;
    let given = kernel.given(descriptor, [0; 4], &Bytes::data(), |lane| vec![lane / 4, 0, lane % 4]);
    given.check(|lane, data| {
        if lane % 4 < 3 {
            data.set(image.offset(1 + lane % 4, [lane / 4, 0, 0]), 4, lane);
        }
        Vec::new()
    });
    assert_eq!([bound(&given, 64), bound(&given, 0)], [(vec![3], false), (vec![], true)]);
}

#[test]
fn offsets_may_be_computed_in_all_lanes_and_taken_from_the_first() {
    let text = |sampler_index: &str| {
        format!(
            "v_and_b32 v10, 7, v10; v_mul_lo_u32 v13, {STRIDE}, v10; v_add_nc_u32 v13, {TABLE}, v13
            v_mul_lo_u32 v14, {STRIDE}, v10; v_add_nc_u32 v14, {TABLE} + 32, v14
            v_readfirstlane_b32 s8, v13; {sampler_index}; v_readfirstlane_b32 s9, v14
            s_mov_b32 exec_lo, -1
            s_load_dwordx8 s[16:23], s[4:5], s8; s_load_dwordx4 s[24:27], s[4:5], s9; {SAMPLE}; put v4"
        )
    };
    let elements = [(row(0, FLOAT), REPEAT), (row(1, FLOAT), REPEAT), ([0; 8], EDGE)];
    let Some(kernel) = kernel(&text("")) else { return };
    let given = with_table(&kernel, &elements, |lane| lane + 1);
    given.check(|_, data| sampled(data, elements[1], 1));
    assert_eq!(bound(&given, 64), (vec![2, 2], false));

    // With another mask the S# is another lane's, and lies behind the last image.
    let Some(kernel) = super::kernel(&text("s_mov_b32 exec_lo, 2")) else { return };
    with_table(&kernel, &elements, |lane| lane + 1).check(|_, data| sampled(data, (elements[1].0, EDGE), 1));
}

#[test]
fn a_write_to_a_table_is_seen_beside_a_table_of_buffers_that_is_too_long_to_check() {
    let text = format!(
        "buffer_store_dword v0, off, s[12:15], 0
        v_readfirstlane_b32 s8, v10; s_and_b32 s9, s8, 1; s_mul_i32 s9, s9, {STRIDE}
        s_load_dwordx8 s[16:23], s[4:5], s9 offset:{TABLE}; s_load_dwordx4 s[24:27], s[4:5], s9 offset:{TABLE} + 32
        {SAMPLE}
        s_and_b32 s9, s8, 255; s_lshl_b32 s9, s9, 4; s_load_dwordx4 s[28:31], s[2:3], s9 offset:4096
        buffer_store_dword v4, off, s[28:31], 0"
    );
    let Some(kernel) = kernel(&text) else { return };
    for (stored, expected) in [(TABLE, (vec![], true)), (TABLE - 4, (vec![2, 2], false))] {
        let kernel = kernel.clone().with_sgprs(12, &[INPUT as u32 + stored, (INPUT >> 32) as u32, 4, RAW]);
        let mut given = with_table(&kernel, &[(row(0, FLOAT), EDGE), (row(1, FLOAT), EDGE)], |_| 0);
        let buffers = [crate::kernel::descriptor(16384, 0, 4, RAW); 256];
        given.job.regions[1].bytes[4096..][..4096].copy_from_slice(bytemuck::cast_slice(&buffers));
        assert_eq!(bound(&given, 1024), expected);
    }
}

#[test]
fn an_element_behind_a_gap_in_guest_memory_is_found() {
    const FAR: u32 = 32;
    let (near, far) = ((row(0, FLOAT), REPEAT), (row(1, FLOAT), EDGE));
    // With a bound it is in the array. With none the module reports it, and the runner turns to the heaps.
    for (prologue, lengths) in [("v_and_b32 v10, 63, v10", vec![33, 33]), ("", vec![1, 1])] {
        let Some(kernel) = from_a_pointer(prologue) else { return };
        let mut given = with_table(&kernel, &[near], |lane| lane % 2 * FAR);
        let words = [&far.0[..], &far.1].concat();
        let address = INPUT + u64::from(TABLE + FAR * STRIDE);
        given.job.regions.push(wavelift::job::Region::new("far", address, bytemuck::cast_slice(&words).to_vec()));
        if prologue.is_empty() {
            given = given.adjusted(|options| options.report_faults = true);
        }
        given.check(|lane, data| sampled(data, [near, far][lane as usize % 2], lane % 2));
        assert_eq!(bound(&given, 64), (lengths, false));
    }
}
