//! User SGPRs that an indirect draw fills.

use serde_json::json;

use crate::attribute_scene;
use crate::hosts::convert;
use crate::scene::Scene;

/// Fetches the corner that the base vertex in s4 leads to. The z of `param0` is 1 if the vertex's own index is above 2. Its w is
/// the sum of the instance, the base instance in s5 and 100 times the draw's index in s6.
const VERTEX: &str = "
    s_mov_b32 s8, s0
    s_mov_b32 s9, 64 << 16
    s_mov_b32 s10, 6
    s_mov_b32 s11, 0x1104dfac
    v_add_nc_u32 v4, s4, v0
    buffer_load_format_xyzw v[8:11], v4, s[8:11], 0 idxen
    buffer_load_format_xy v[16:17], v4, s[8:11], 32 idxen
    v_cmp_lt_u32 vcc, 2, v0
    v_cndmask_b32 v18, 0, 1.0, vcc
    s_mul_i32 s12, s6, 100
    s_add_u32 s12, s12, s5
    v_add_nc_u32 v19, s12, v3
    v_cvt_f32_u32 v19, v19
    s_waitcnt vmcnt(0)
    exp pos0 v8, v9, v10, v11 done
    exp param0 v16, v17, v18, v19
";

/// Its triangle is in corners 3 to 5.
fn scene() -> Scene {
    let mut scene = Scene { vertex: VERTEX.into(), ..attribute_scene() };
    scene.corners.splice(0..0, [[[0.0; 4]; 4]; 3]);
    scene.vertices = Some(3);
    scene.more_user_data = vec![3, 20, 7];
    scene.vertex_keys = "draw_sgprs = { base_vertex = 4, base_instance = 5, draw_index = 6 }";
    scene.set("SPI_SHADER_PGM_RSRC1_VS", 0x32c_000f).set("SPI_SHADER_PGM_RSRC2_VS", 7 << 1)
}

#[test]
fn the_bases_come_from_the_arguments_in_every_way() {
    let vulkan_flags = &[
        "vulkan --vertex-attributes",
        "vulkan --indirect",
        "vulkan --indirect --vertex-attributes",
        "vulkan --indirect --best-way mesh",
        "vulkan --indirect --best-way compute",
    ];
    for indices in [vec![], vec![0, 1, 2]] {
        Scene { vulkan_flags, indices, ..scene() }.expect(|x, y| Some([x, y, 0.0, 720.0]));
    }
}

#[test]
fn a_lone_module_takes_them_from_the_host() {
    let Some(converted) = convert(&scene(), "vertex", "--vertex-attributes") else { return };
    let reflection = converted.unwrap().1;
    assert!(reflection["features"].as_array().unwrap().contains(&json!("shaderDrawParameters")));
    let pushed = reflection["push_constants"].as_array().unwrap();
    assert!((4..7).all(|sgpr| !pushed.contains(&json!({ "user_data": sgpr }))), "{pushed:?}");
    let attributes = reflection["vertex_attributes"].as_array().unwrap();
    assert_eq!(Vec::from_iter(attributes.iter().map(|it| &it["first_index_sgpr"])), [&json!(null); 2]);
}

#[test]
fn resolving_takes_nothing_from_them() {
    let mut scene = scene();
    scene.vertex = scene.vertex.replace("s_mov_b32 s10, 6", "s_add_u32 s10, s4, 3");
    Scene { vulkan_flags: &["vulkan --indirect"], ..scene }.expect(|x, y| Some([x, y, 0.0, 720.0]));
}

#[test]
fn two_numbers_cannot_share_an_sgpr() {
    let scene = Scene { vertex_keys: "draw_sgprs = { base_vertex = 4, draw_index = 4 }", ..scene() };
    scene.expect_refusal("different user SGPRs");
}
