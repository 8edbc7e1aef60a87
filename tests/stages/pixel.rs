//! Pixel inputs, interpolation, exports and kills.

use crate::common::{output_of, tools, wavelift};
use crate::scene::{BLANK, Scene, corner};
use crate::{EXPORT_COLOR, INTERPOLATE, attribute_scene};

const BARYCENTRICS: Option<&str> = Some("fragmentShaderBarycentric");

fn bits<const N: usize>(dwords: [u32; N]) -> [f32; N] {
    dwords.map(f32::from_bits)
}

/// The usual triangle with w of 1, 2 and 4, and its perspective-correct weights at a point.
fn slanted(scene: Scene) -> (Scene, impl Fn(f32, f32) -> [f32; 3]) {
    let corners = [[0.0, 0.0, 1.0], [16.0, 0.0, 2.0], [0.0, 16.0, 4.0]];
    let corners = corners.map(|[x, y, w]| corner(x, y, 0.25, w, [x, y, 3.0, 4.0])).to_vec();
    let weights = |x: f32, y: f32| {
        let (i, j) = (x / 16.0, y / 16.0);
        let w = 1.0 / (1.0 - i - j + i / 2.0 + j / 4.0);
        [i / 2.0 * w, j / 4.0 * w, w]
    };
    (Scene { corners, ..scene }, weights)
}

#[test]
fn every_kind_of_barycentrics_interpolates() {
    for bit in [0, 1, 2] {
        let (scene, weights) = slanted(attribute_scene().inputs(1 << bit));
        scene.expect(|x, y| Some([16.0 * weights(x, y)[0], 16.0 * weights(x, y)[1], 3.0, 4.0]));
    }
    // This triangle is inside the viewport: lavapipe's clipper can turn a `noperspective` input to NaN, also from GLSL.
    let corners = [[0.0, 0.0, 1.0], [7.75, 0.0, 2.0], [0.0, 7.75, 4.0]];
    let corners = corners.map(|[x, y, w]| corner(x, y, 0.25, w, [x, y, 3.0, 4.0]));
    for bit in [4, 5, 6] {
        let scene = Scene { corners: corners.to_vec(), ..attribute_scene().inputs(1 << bit) };
        scene.expect(|x, y| (x + y < 7.75).then_some([x, y, 3.0, 4.0]));
    }
}

#[test]
fn one_attribute_is_interpolated_in_several_places() {
    let pixel = "
        v_interp_p1_f32 v8, v0, attr0.x
        v_interp_p2_f32 v8, v1, attr0.x
        v_interp_p1_f32 v9, v2, attr0.x
        v_interp_p2_f32 v9, v3, attr0.x
        v_interp_p1_f32 v10, v4, attr0.y
        v_interp_p2_f32 v10, v5, attr0.y
        exp mrt0 v8, v9, v10, v10 done vm
    ";
    let (scene, weights) = slanted(Scene::new(pixel).inputs(7));
    scene.expect(|x, y| Some([0, 0, 1, 1].map(|axis| 16.0 * weights(x, y)[axis])));
}

#[test]
fn barycentrics_and_the_pull_model_can_be_read() {
    let scene = Scene { lavapipe_lacks: BARYCENTRICS, ..Scene::new("exp mrt0 v0, v3, v4, v6 done vm").inputs(0x2a) };
    let (scene, weights) = slanted(scene);
    scene.expect(|x, y| {
        let [i, j, w] = weights(x, y);
        Some([i, j / w, 1.0 / w, y / 16.0])
    });
}

#[test]
fn inputs_take_their_places_from_addr_and_are_loaded_by_ena() {
    // All sixteen have places: the position is v[16:19], then come facing, ancillary, coverage and fixed point.
    let pixel = "exp mrt0 v16, v17, v18, v19\n exp mrt1 v20, v21, v22, v23 done vm";
    let scene = Scene { colors: vec!["rgba32_float", "rgba32_uint"], ..Scene::new(pixel) };
    let scene =
        scene.set("SPI_PS_INPUT_ADDR", 0xffff).set("SPI_PS_INPUT_ENA", 0xff00).set("SPI_SHADER_COL_FORMAT", 0x99);
    let (scene, weights) = slanted(scene.set("SPI_BARYC_CNTL", 1 << 20));
    for frame in scene.frames() {
        frame.expect("color0", |x, y| [x - 0.5, y - 0.5, 0.25, weights(x, y)[2]]);
        frame.expect("color1", |x, y| bits([(-1f32).to_bits(), 0, 1, x as u32 | (y as u32) << 16]));
    }
}

#[test]
fn unlinked_attributes_have_defaults_and_flat_ones_the_first_vertex() {
    let defaults = [[0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0], [1.0, 1.0, 1.0, 0.0], [1.0, 1.0, 1.0, 1.0]];
    for (index, default) in (0..).zip(defaults) {
        attribute_scene().set("SPI_PS_INPUT_CNTL_0", 0x20 | index << 8).expect(|_, _| Some(default));
    }
    let mut scene = Scene { colors: vec!["rgba32_uint"], ..attribute_scene() }.set("SPI_PS_INPUT_CNTL_0", 0x401);
    let first = bits([1, 0xffc0_1234, 0x8000_0000, 77]);
    scene.corners[0][3] = first;
    scene.expect(|_, _| Some(first));
}

#[test]
fn moves_give_differences_or_whole_vertices() {
    let pixel = "
        v_interp_mov_f32 v4, p0, attr0.x
        v_interp_mov_f32 v5, p10, attr0.x
        v_interp_mov_f32 v6, p20, attr0.x
        v_interp_mov_f32 v7, p10, attr1.x
    ";
    let mut scene = Scene { lavapipe_lacks: BARYCENTRICS, ..Scene::new(&format!("{pixel}{EXPORT_COLOR}")) };
    (0..3).for_each(|vertex| scene.corners[vertex][2][0] = [2.0, 7.0, -1.0][vertex]);
    scene.set("SPI_PS_INPUT_CNTL_1", 0x420).expect(|_, _| Some([2.0, 5.0, -3.0, 7.0]));
}

#[test]
fn halves_are_interpolated_apart() {
    let pixel = "
        v_interp_p1ll_f16 v2, v0, attr0.x
        v_interp_p2_f16 v4, v1, attr0.x, v2
        v_interp_p1ll_f16 v2, v0, attr0.x high
        v_interp_p2_f16 v5, v1, attr0.x, v2 high
        v_interp_mov_f32 v3, p0, attr0.x
        v_interp_p1lv_f16 v2, -v0, attr0.x, v3 high
        v_interp_p2_f16 v6, v1, attr0.x, v2 high
        v_interp_p1ll_f16 v2, v0, attr1.w high
        v_interp_p2_f16 v7, v1, attr1.w, v2 high
        v_cvt_f32_f16 v4, v4
        v_cvt_f32_f16 v5, v5
        v_cvt_f32_f16 v6, v6
        v_cvt_f32_f16 v7, v7
    ";
    let mut scene = Scene { lavapipe_lacks: BARYCENTRICS, ..Scene::new(&format!("{pixel}{EXPORT_COLOR}")) };
    // The low halves are 0, 16 and 0, and the high ones 2, 4 and 10.
    (0..3).for_each(|vertex| scene.corners[vertex][2][0] = bits([0x4000_0000, 0x4400_4c00, 0x4900_0000])[vertex]);
    let scene = scene.set("SPI_PS_INPUT_CNTL_0", 0x308_0000).set("SPI_PS_INPUT_CNTL_1", 0x338_0020);
    scene.expect(|x, y| Some([x, 2.0 + x / 8.0 + y / 2.0, 2.0 - x / 8.0 + y / 2.0, 1.0]));
}

#[test]
fn eight_targets_in_every_export_format() {
    let pixel = "
        v_mov_b32 v4, 0x80003c00
        v_mov_b32 v5, 0xffff4000
        v_mov_b32 v6, 0.5
        v_mov_b32 v7, 2.0
        v_mov_b32 v8, 0xc4003800
        exp mrt0 v6, v7, v7, v7
        exp mrt1 v6, v7, off, off
        exp mrt2 v6, v7, off, off
        exp mrt3 v4, v4, v8, v8 compr
        exp mrt4 v4, v4, v5, v5 compr
        exp mrt5 v4, v4, v5, v5 compr
        exp mrt6 v4, v4, v5, v5 compr
        exp mrt7 v4, v4, v5, v5 done compr vm
    ";
    let mut scene = Scene::new(pixel).set("SPI_SHADER_COL_FORMAT", 0x8765_4321);
    scene.colors = [&["rgba32_float"; 6][..], &["rgba32_uint"; 2]].concat();
    let blank = f32::from_bits(BLANK);
    let colors = [
        [0.5, blank, blank, blank],
        [0.5, 2.0, blank, blank],
        [0.5, blank, blank, 2.0],
        [1.0, -0.0, 0.5, -4.0],
        [15360.0, 32768.0, 16384.0, 65535.0].map(|value| value / 65535.0),
        [15360.0 / 32767.0, -1.0, 16384.0 / 32767.0, -1.0 / 32767.0],
        bits([0x3c00, 0x8000, 0x4000, 0xffff]),
        bits([0x3c00, 0xffff_8000, 0x4000, 0xffff_ffff]),
    ];
    for frame in scene.frames() {
        colors.iter().enumerate().for_each(|(index, &color)| frame.expect(&format!("color{index}"), |_, _| color));
    }
}

#[test]
fn a_colour_is_truncated_to_f16_with_host_floats() {
    let pixel = "
        v_add_f32 v4, 0x3f801fff, v0
        v_add_f32 v5, 0xc9000000, v0
        v_add_f32 v6, 0x7f800000, v0
        v_mul_f32 v7, 0x80000000, v0
        v_cvt_pkrtz_f16_f32 v4, v4, v5
        v_cvt_pkrtz_f16_f32 v6, v6, v7
        exp mrt0 v4, v4, v6, v6 done compr vm
    ";
    let scene = Scene::new(pixel).inputs(0x100).set("SPI_SHADER_COL_FORMAT", 4);
    let Some(job) = scene.save().filter(|_| tools::have_vulkan()) else { return };
    let folder = tempfile::tempdir().unwrap();
    output_of(wavelift("run", job.path(), "--backend vulkan --float host --out").arg(folder.path())).unwrap();
    let first_pixel = [1.5, -65504.0, f32::INFINITY, -0.0].map(f32::to_le_bytes);
    assert_eq!(&std::fs::read(folder.path().join("color0.bin")).unwrap()[..16], first_pixel.as_flattened());
}

#[test]
fn exports_skip_the_targets_that_the_shader_mask_leaves_out() {
    let scene = Scene { colors: vec!["rgba32_float"; 2], ..attribute_scene() }.set("CB_SHADER_MASK", 0xf0);
    for frame in scene.frames() {
        frame.expect("color0", |_, _| bits([BLANK; 4]));
        frame.expect("color1", |x, y| [x, y, 3.0, 4.0]);
    }
}

#[test]
fn depth_stencil_and_sample_mask_are_exported() {
    let exports = "
        v_mul_f32 v8, 0x3e000000, v4
        v_cvt_u32_f32 v9, v5
        v_lshlrev_b32 v10, 16, v9
    ";
    for (format, control, export) in [(9, 0x103, "v8, v9, v9, off"), (7, 0x102, "v10, v10, v9, v9 compr")] {
        let scene = Scene::new(&format!("{INTERPOLATE}{exports}exp mrtz {export}{EXPORT_COLOR}"));
        let depth = |x: f32| if format == 9 { x / 8.0 } else { 0.25 };
        let drawn = |x: f32, y: f32| depth(x) < 0.5 && y as u32 % 2 == 1;
        for frame in scene.set("SPI_SHADER_Z_FORMAT", format).set("DB_SHADER_CONTROL", control).frames() {
            frame.expect("color0", |x, y| if drawn(x, y) { [x, y, 3.0, 4.0] } else { bits([BLANK; 4]) });
            frame.expect("depth", |x, y| [if drawn(x, y) { depth(x) } else { 0.5 }]);
        }
    }
}

#[test]
fn the_last_valid_mask_decides() {
    let pixel = "
        exp mrt0 v4, v5, v6, v7 vm
        s_mov_b64 s[6:7], exec
        v_cmpx_lt_f32 2.0, v4
        exp null off, off, off, off vm
        s_mov_b64 exec, s[6:7]
        exp null off, off, off, off done
    ";
    Scene::new(&format!("{INTERPOLATE}{pixel}")).expect(|x, y| (x > 2.0).then_some([x, y, 3.0, 4.0]));
    Scene::new(&format!("{INTERPOLATE}s_mov_b64 exec, 0{EXPORT_COLOR}")).expect(|_, _| None);
}

#[test]
fn a_shader_with_no_export_keeps_its_pixels() {
    Scene::new("").frames().iter().for_each(|frame| frame.expect("depth", |_, _| [0.25]));
}

#[test]
fn only_a_shader_that_kills_has_a_kill() {
    let kills = |scene: Scene| scene.reflections().map(|[_, pixel]| pixel["interface"]["outputs"][0] == "keep");
    assert_ne!(kills(attribute_scene()), Some(true));
    assert_ne!(kills(Scene::new(&format!("s_wqm_b64 exec, exec{INTERPOLATE}{EXPORT_COLOR}"))), Some(true));
    assert_ne!(kills(Scene::new(&format!("{INTERPOLATE}v_cmpx_lt_f32 2.0, v4{EXPORT_COLOR}"))), Some(false));
}

#[test]
fn early_tests_keep_hidden_pixels_from_running_and_write_depth_for_killed_ones() {
    let pixel = "
        v_mov_b32 v2, 0
        v_mov_b32 v3, 1
        global_atomic_add v2, v3, s[2:3]
        s_mov_b64 exec, 0
        exp null off, off, off, off done vm
    ";
    for (control, runs, depth) in [(0x640, 64, None), (0x1650, 32, Some(8.0))] {
        let mut scene = Scene::new(pixel).set("DB_SHADER_CONTROL", control);
        scene.corners = [[0.0, 0.0], [8.0, 0.0], [0.0, 8.0], [8.0, 0.0], [8.0, 8.0], [0.0, 8.0]]
            .map(|[x, y]| corner(x, y, x / 8.0, 1.0, [0.0; 4]))
            .to_vec();
        for frame in scene.frames() {
            frame.expect_counters(&[runs]);
            frame.expect("depth", |x, _| [depth.map_or(0.5, |width| (x / width).min(0.5))]);
        }
    }
}

#[test]
fn helpers_get_inputs_and_quads_exchange_values() {
    let pixel = "
        s_mov_b64 s[6:7], exec
        v_mov_b32 v8, 1.0
        s_wqm_b64 exec, exec
        v_cndmask_b32 v8, 0, 1.0, s[6:7]
    ";
    let exchange = "
        v_mov_b32_dpp v6, v8 quad_perm:[3,3,3,3] row_mask:0xf bank_mask:0xf
        v_mov_b32_dpp v7, v4 quad_perm:[1,2,3,0] row_mask:0xf bank_mask:0xf
        v_mov_b32_dpp v4, v4 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf
        v_mov_b32_dpp v5, v5 quad_perm:[3,2,1,0] row_mask:0xf bank_mask:0xf
    ";
    let mut scene = Scene::new(&format!("{pixel}{INTERPOLATE}{exchange}{EXPORT_COLOR}"));
    scene.corners =
        [[0.0, 0.0], [6.25, 0.0], [0.0, 6.25]].map(|[x, y]| corner(x, y, 0.25, 1.0, [x, y, 0.0, 0.0])).to_vec();
    let covered = |x: f32, y: f32| x + y < 6.25;
    let other = |axis: f32| (axis as u32 ^ 1) as f32 + 0.5;
    let last = |axis: f32| (axis as u32 | 1) as f32 + 0.5;
    scene.expect(|x, y| covered(x, y).then_some([other(x), other(y), covered(last(x), last(y)).into(), other(x)]));
}

#[test]
fn a_wave_reduction_counts_every_covered_pixel_once() {
    let pixel = "
        v_cvt_u32_f32 v2, v0
        s_or_saveexec_b64 s[6:7], -1
        v_cndmask_b32 v2, 0, v2, s[6:7]
        v_add_nc_u32_dpp v2, v2, v2 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf
        v_add_nc_u32_dpp v2, v2, v2 quad_perm:[2,3,0,1] row_mask:0xf bank_mask:0xf
        v_add_nc_u32_dpp v2, v2, v2 row_half_mirror row_mask:0xf bank_mask:0xf
        v_add_nc_u32_dpp v2, v2, v2 row_mirror row_mask:0xf bank_mask:0xf
        v_permlanex16_b32 v3, v2, 0, 0
        v_add_nc_u32 v2, v2, v3
        v_readlane_b32 s8, v2, 31
        v_readlane_b32 s9, v2, 63
        s_add_u32 s8, s8, s9
        s_bcnt1_i32_b64 s9, s[6:7]
        s_ff1_i32_b64 s10, s[6:7]
        s_lshl_b64 exec, 1, s10
        v_mov_b32 v2, 0
        v_mov_b32 v3, s8
        v_mov_b32 v4, s9
        global_atomic_add v2, v3, s[2:3]
        global_atomic_add v2, v4, s[2:3] offset:4
    ";
    let mut scene = Scene::new(pixel).inputs(0x100).set("DB_SHADER_CONTROL", 0x600);
    scene.corners = [[0.0, 0.0], [6.25, 0.0], [0.0, 6.25]].map(|[x, y]| corner(x, y, 0.25, 1.0, [0.0; 4])).to_vec();
    // Column x has 6 - x pixels.
    scene.frames().iter().for_each(|frame| frame.expect_counters(&[5 + 8 + 9 + 8 + 5, 21]));
}

#[test]
fn an_lds_atomic_with_no_lds_does_nothing() {
    let pixel =
        "v_mov_b32 v0, 8 \n v_mov_b32 v1, 0 \n ds_max_rtn_i64 v[0:1], v0, v[0:1] \n exp mrt0 v0, v1, v0, v1 done vm";
    Scene::new(pixel).expect(|_, _| Some([0.0; 4]));
}

#[test]
fn what_has_no_translation_is_refused_by_name() {
    Scene::new("exp mrt0 v0, v0, v1, v1 done compr vm").expect_refusal("`compr` bit disagrees");
    Scene::new("exp pos0 v0, v0, v1, v1 done").expect_refusal("only a vertex shader");
    Scene::new("v_interp_mov_f32 v0, p0, attr32.x").expect_refusal("attributes 0 to 31");
    Scene::new("s_sendmsg sendmsg(MSG_ORDERED_PS_DONE)").expect_refusal("primitive-ordered");
}
