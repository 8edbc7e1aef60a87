//! Register fields that change what a draw gives.

use serde_json::json;

use crate::scene::{BLANK, EXPORT, FETCH, Scene};
use crate::{EXPORT_COLOR, attribute_scene};

/// A scene whose vertex shader runs `prologue`, and then exports v[24:27] as a flat colour.
fn showing_vertex_state(prologue: &str) -> Scene {
    let export = EXPORT.replace("v16, v17, v18, v19", "v24, v25, v26, v27");
    let scene =
        Scene { vertex: format!("{prologue}{FETCH}{export}"), colors: vec!["rgba32_uint"], ..attribute_scene() };
    scene.set("SPI_PS_INPUT_CNTL_0", 0x400)
}

/// Gives an NGG shader the start state that `FETCH` wants.
const AS_LEGACY: &str = "\n s_mov_b64 s[0:1], s[8:9]\n v_mov_b32 v0, v5";

#[test]
fn user_vgprs_follow_the_vertex_index() {
    let copy = |first: u32| {
        format!("v_mov_b32 v24, v{}\n v_mov_b32 v25, v{}\n v_mov_b32 v26, v{}", first + 1, first + 2, first + 3)
    };
    let legacy = showing_vertex_state(&copy(0)).set("SPI_SHADER_PGM_RSRC1_VS", 0x32c_000f);
    let ngg = showing_vertex_state(&(copy(5) + AS_LEGACY)).set("VGT_SHADER_STAGES_EN", 0x0200_2010);
    for scene in [legacy, ngg.set("SPI_SHADER_PGM_RSRC2_GS", 0x3_0008)] {
        let scene = scene.set("GE_USER_VGPR1", 11).set("GE_USER_VGPR2", 12).set("GE_USER_VGPR3", 13);
        scene.set("GE_USER_VGPR_EN", 7).expect(|_, _| Some([11, 12, 13, 0].map(f32::from_bits)));
    }
}

#[test]
fn each_stage_takes_mode_from_its_own_registers() {
    // Rounding up, IEEE_MODE, the first exception and FP16_OVFL.
    let expected = |_, _| Some([0x80_1201, 0, 0, 0].map(f32::from_bits));
    let read = |vgpr| format!("s_getreg_b32 s20, hwreg(HW_REG_MODE)\n v_mov_b32 {vgpr}, s20");
    let legacy = showing_vertex_state(&read("v24"));
    legacy.set("SPI_SHADER_PGM_RSRC1_VS", 0x8080_100f).set("SPI_SHADER_PGM_RSRC2_VS", 0x2008).expect(expected);
    let ngg = showing_vertex_state(&(read("v24") + AS_LEGACY)).set("VGT_SHADER_STAGES_EN", 0x0200_2010);
    ngg.set("SPI_SHADER_PGM_RSRC1_GS", 0x8080_100f).set("SPI_SHADER_PGM_RSRC2_GS", 0x88).expect(expected);
    let pixel = Scene { colors: vec!["rgba32_uint"], ..Scene::new(&(read("v4") + EXPORT_COLOR)) };
    pixel.set("SPI_SHADER_PGM_RSRC1_PS", 0x2080_100f).set("SPI_SHADER_PGM_RSRC2_PS", 0x1_0008).expect(expected);
}

#[test]
fn the_shader_mask_drops_components() {
    let blank = f32::from_bits(BLANK);
    attribute_scene().set("CB_SHADER_MASK", 0b0101).expect(|x, _| Some([x, blank, 3.0, blank]));
    attribute_scene().set("CB_SHADER_MASK", 0).expect(|_, _| None);
}

#[test]
fn flat_shading_can_be_off_for_all_attributes() {
    let scene = attribute_scene().set("SPI_PS_INPUT_CNTL_0", 0x400);
    scene.clone().set("SPI_INTERP_CONTROL_0", 0).expect(|x, y| Some([x, y, 3.0, 4.0]));
    scene.set("SPI_INTERP_CONTROL_0", 1).expect(|_, _| Some([0.0, 0.0, 3.0, 4.0]));
}

#[test]
fn a_point_coordinate_is_made_as_its_overrides_say() {
    // 1, 0, and twice the default of (1, 1, 1, 0).
    let scene = attribute_scene().set("SPI_PS_INPUT_CNTL_0", 0x2_0220);
    scene.clone().set("SPI_INTERP_CONTROL_0", 0x2406).expect(|_, _| Some([1.0, 0.0, 1.0, 0.0]));
    scene.set("SPI_INTERP_CONTROL_0", 0).expect(|_, _| Some([1.0, 1.0, 1.0, 0.0]));
}

#[test]
fn a_high_half_can_take_its_default() {
    let mut scene = Scene::new(&format!("v_interp_mov_f32 v4, p0, attr0.x{EXPORT_COLOR}"));
    scene.colors = vec!["rgba32_uint"];
    scene.corners[0][2][0] = f32::from_bits(0x4400_4c00);
    scene.set("SPI_PS_INPUT_CNTL_0", 0x378_0400).expect(|_, _| Some([0x3c00_4c00, 0, 0, 0].map(f32::from_bits)));
}

#[test]
fn the_centre_and_the_centroid_can_change_places() {
    for (inputs, control, interpolation) in
        [(2, 1, "centroid"), (4, 0x10, "center"), (0x20, 0x100, "linear_centroid"), (0x40, 0x1000, "linear_center")]
    {
        let Some([_, pixel]) = attribute_scene().inputs(inputs).set("SPI_BARYC_CNTL", control).reflections() else {
            return;
        };
        assert_eq!(pixel["interface"]["inputs"][1]["interpolated"]["interpolation"], json!(interpolation));
    }
}

#[test]
fn the_upper_left_corner_does_not_move_with_the_sample() {
    let scene = Scene::new("exp mrt0 v2, v3, v2, v3 done vm").inputs(0x302).set("SPI_BARYC_CNTL", 0x12_0000);
    scene.expect(|x, y| Some([x, y, x, y].map(f32::floor)));
}
