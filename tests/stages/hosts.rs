//! What a pixel module asks of its host, and how soon it stops a killed pixel.

use std::fs;

use rspirv::dr::{Module, Operand};
use rspirv::spirv::{BuiltIn, Decoration, Op};
use serde_json::{Value, json};

use crate::common::{output_of, tools, wavelift};
use crate::scene::Scene;
use crate::{EXPORT_COLOR, INTERPOLATE, attribute_scene};

/// One stage's module and reflection, or the refusal of the draw. `None` if the assembler is missing.
pub fn convert(scene: &Scene, stage: &str, flags: &str) -> Option<Result<(Module, Value), String>> {
    let (job, folder) = (scene.save()?, tempfile::tempdir().unwrap());
    let report = output_of(wavelift("convert", job.path(), flags).args(["--json", "--out"]).arg(folder.path()));
    Some(report.map(|report| {
        let report: Value = serde_json::from_str(&report).unwrap();
        let shader = report["shaders"].as_array().unwrap().iter().find(|shader| shader["stage"] == stage).unwrap();
        let path = std::path::Path::new(shader["output"].as_str().unwrap());
        let reflection = serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        (rspirv::dr::load_bytes(fs::read(path).unwrap()).unwrap(), reflection)
    }))
}

/// Where the first instruction with this opcode stands.
fn position(module: &Module, op: Op) -> Option<usize> {
    module.all_inst_iter().position(|instruction| instruction.class.opcode == op)
}

fn has_built_in(module: &Module, built_in: BuiltIn) -> bool {
    let decoration = [Operand::Decoration(Decoration::BuiltIn), Operand::BuiltIn(built_in)];
    module.annotations.iter().any(|annotation| annotation.operands.ends_with(&decoration))
}

/// Kills the pixels left of x = 3, does `rest`, and exports. The mask of the kept pixels is in s[8:9].
fn killing(rest: &str) -> Scene {
    Scene::new(&format!(
        "s_mov_b64 s[8:9], exec
        s_wqm_b64 exec, exec
        {INTERPOLATE}
        v_cmp_gt_f32 vcc, 3.0, v4
        s_andn2_b64 s[8:9], s[8:9], vcc
        {rest}
        s_mov_b64 exec, s[8:9]
        {EXPORT_COLOR}"
    ))
}

#[test]
fn a_killed_pixel_ends_before_the_rest_of_the_shader() {
    let scene = killing("v_mul_f32 v6, v5, v5");
    scene.expect(|x, y| (x > 3.0).then_some([x, y, y * y, 4.0]));
    let Some(converted) = convert(&scene, "pixel", "") else { return };
    let (module, _) = converted.unwrap();
    assert!(position(&module, Op::Kill).unwrap() < position(&module, Op::FMul).unwrap());
}

#[test]
fn a_killed_pixel_that_its_quad_needs_is_demoted() {
    // The pixel at x = 2.5 is killed, and its neighbour then reads from it.
    let scene = killing("v_mul_f32 v6, v4, v4\n v_mov_b32 v6, v6 quad_perm:[0,0,2,2]");
    scene.expect(|x, y| (x > 3.0).then_some([x, y, ((x / 2.0).floor() * 2.0 + 0.5).powi(2), 4.0]));
    let Some(converted) = convert(&scene, "pixel", "") else { return };
    let (module, reflection) = converted.unwrap();
    assert!(position(&module, Op::DemoteToHelperInvocation).unwrap() < position(&module, Op::FMul).unwrap());
    assert!(reflection["features"].as_array().unwrap().contains(&json!("shaderDemoteToHelperInvocation")));

    let (module, _) = convert(&scene, "pixel", "--set demote=false").unwrap().unwrap();
    assert!(position(&module, Op::Kill).unwrap() > position(&module, Op::FMul).unwrap());
}

#[test]
fn a_killed_pixel_that_still_stores_runs_on() {
    let pixel = format!(
        "{INTERPOLATE}
        v_cmp_le_f32 s[8:9], 3.0, v4
        v_mov_b32 v2, 0
        v_mov_b32 v3, 1
        global_atomic_add v2, v3, s[2:3]
        s_mov_b64 exec, s[8:9]
        {EXPORT_COLOR}"
    );
    for frame in Scene::new(&pixel).frames() {
        frame.expect_counters(&[64]);
    }
}

#[test]
fn reading_the_layer_does_not_shade_each_sample() {
    let reads =
        |field| Scene::new(&format!("v_bfe_u32 v4, v2, {field}\n exp mrt0 v4, v4, v4, v4 done vm")).inputs(0x2002);
    let Some(layer) = convert(&reads("16, 13"), "pixel", "") else { return };
    let (layer, sample) = (layer.unwrap().0, convert(&reads("8, 4"), "pixel", "").unwrap().unwrap().0);
    assert_eq!([BuiltIn::Layer, BuiltIn::SampleId].map(|built_in| has_built_in(&layer, built_in)), [true, false]);
    assert_eq!([BuiltIn::Layer, BuiltIn::SampleId].map(|built_in| has_built_in(&sample, built_in)), [false, true]);
}

#[test]
fn one_parameter_is_read_flat_and_smooth_without_barycentrics() {
    let scene = Scene::new(&format!("{INTERPOLATE} v_interp_mov_f32 v6, p0, attr1.x {EXPORT_COLOR}"));
    let mut scene = scene.set("SPI_PS_INPUT_CNTL_1", 0x400);
    scene.corners.iter_mut().for_each(|corner| corner[2][0] += 5.0);
    // lavapipe has no barycentrics.
    scene.expect(|x, y| Some([x + 5.0, y, 5.0, 4.0]));
    let Some(converted) = convert(&scene, "pixel", "--profile intel") else { return };
    assert_eq!(converted.unwrap().1["parameter_copies"], json!([{ "location": 1, "parameter": 0 }]));
}

#[test]
fn a_linked_vertex_module_writes_what_the_pixel_module_reads() {
    let locations = |scene: &Scene| {
        let (_, reflection) = convert(scene, "vertex", "")?.unwrap();
        let outputs = reflection["interface"]["outputs"].as_array().unwrap().iter();
        let mut locations: Vec<_> = outputs.filter_map(|output| output["parameter"]["parameter"].as_u64()).collect();
        locations.dedup();
        Some(locations)
    };
    // The vertex shader exports parameters 0 and 1.
    let Some(unread) = locations(&attribute_scene()) else { return };
    assert_eq!(unread, [0]);
    assert_eq!(locations(&attribute_scene().set("SPI_PS_INPUT_CNTL_0", 5)).unwrap(), [5]);
}

#[test]
fn only_the_components_that_are_read_are_written() {
    let scene = Scene::new("v_interp_mov_f32 v4, p0, attr0.z\n exp mrt0 v4, v4, v4, v4 done vm");
    let Some(converted) = convert(&scene, "vertex", "") else { return };
    let outputs = converted.unwrap().1["interface"]["outputs"].clone();
    assert_eq!(outputs.as_array().unwrap()[4..], [json!({ "parameter": { "parameter": 0, "component": 2 } })]);
}

#[test]
fn the_stages_of_a_draw_share_no_binding_and_no_push_constant() {
    let pixel = format!("v_mov_b32 v2, 0\n global_load_dwordx4 v[4:7], v2, s[0:1]\n s_waitcnt vmcnt(0){EXPORT_COLOR}");
    let Some(reflections) = Scene::new(&pixel).reflections() else { return };
    let [vertex, pixel] = reflections.map(|reflection| {
        let bindings = reflection["bindings"].as_array().unwrap().iter();
        let first = reflection["push_constant_offset"].as_u64().unwrap();
        let end = first + 4 * reflection["push_constants"].as_array().unwrap().len() as u64;
        (Vec::from_iter(bindings.map(|it| it["binding"].as_u64().unwrap())), first..end)
    });
    assert!(pixel.0.last().unwrap() < vertex.0.first().unwrap(), "{vertex:?} and {pixel:?}");
    assert!(!pixel.1.is_empty() && pixel.1.end <= vertex.1.start && vertex.1.end <= 128, "{vertex:?} and {pixel:?}");
}

#[test]
fn lanes_may_interpolate_after_others_have_reused_the_weights() {
    let pixel = "v_interp_p1_f32 v4, v0, attr0.x
        v_interp_p2_f32 v4, v1, attr0.x
        s_mov_b64 s[8:9], exec
        v_cmpx_gt_f32 3.0, v4
        s_cbranch_execz other
        v_mov_b32 v0, 9.0
        v_mov_b32 v1, 8.0
        other:
        s_andn2_b64 exec, s[8:9], exec
        v_interp_p1_f32 v2, v0, attr0.y
        v_interp_p2_f32 v2, v1, attr0.y
        v_mov_b32 v0, v2
        v_mov_b32 v1, 7.0
        s_mov_b64 exec, s[8:9]
        exp mrt0 v0, v1, v4, v4 done vm";
    Scene::new(pixel).expect(|x, y| Some(if x < 3.0 { [9.0, 8.0, x, x] } else { [y, 7.0, x, x] }));
}

#[test]
fn a_leftover_weight_needs_no_barycentrics_but_a_chosen_one_does() {
    let exports = |middle| Scene::new(&format!("{INTERPOLATE} {middle}\n exp mrt0 v0, v5, v6, v7 done vm"));
    let unset = exports("s_mov_b64 s[8:9], exec\n v_cmpx_gt_f32 3.0, v4\n v_mov_b32 v0, 1.0\n s_mov_b64 exec, s[8:9]");
    let Some(converted) = convert(&unset, "pixel", "--profile intel") else { return };
    assert!(converted.unwrap().1["assumptions"].to_string().contains("no barycentrics"));
    // A host that has them gives the guest's value.
    assert!(has_built_in(&convert(&unset, "pixel", "").unwrap().unwrap().0, BuiltIn::BaryCoordKHR));

    let chosen = exports("v_cmp_gt_f32 vcc, 3.0, v4\n v_cndmask_b32 v0, v0, v5, vcc");
    let refusal = convert(&chosen, "pixel", "--profile intel").unwrap().unwrap_err();
    assert!(refusal.contains("fragmentShaderBarycentric"), "{refusal}");
}

#[test]
fn only_a_target_of_bytes_is_spared_the_rounding_to_f16() {
    let pixel = format!("{INTERPOLATE} v_cvt_pkrtz_f16_f32 v4, v4, v5\n exp mrt0 v4, v4, v4, v4 done compr vm");
    let length = |format| {
        let scene = Scene { colors: vec![format], ..Scene::new(&pixel).set("SPI_SHADER_COL_FORMAT", 4) };
        Some(convert(&scene, "pixel", "")?.unwrap().0.all_inst_iter().count())
    };
    if tools::have_program("llvm-mc-22") {
        assert!(length("rgba8_unorm").unwrap() < length("rgba32_float").unwrap());
    }
}

#[test]
fn what_moltenvk_lacks_is_refused_by_name() {
    let per_vertex = Scene::new("v_interp_mov_f32 v4, p10, attr0.x\n exp mrt0 v4, v4, v4, v4 done vm");
    let Some(refusal) = convert(&per_vertex, "pixel", "--profile moltenvk --set barycentrics=true") else { return };
    assert!(refusal.unwrap_err().contains("a value for each vertex"));
    let culls = attribute_scene().set("PA_CL_VS_OUT_CNTL", 0x40_0100);
    assert!(convert(&culls, "vertex", "--profile moltenvk").unwrap().unwrap_err().contains("shaderCullDistance"));
    let last_location = attribute_scene().set("SPI_PS_INPUT_CNTL_0", 31);
    let refusal = convert(&last_location, "pixel", "--profile moltenvk").unwrap().unwrap_err();
    assert!(refusal.contains("128 components of pixel inputs: it has 124"), "{refusal}");
}

#[test]
fn derivatives_that_only_some_quads_take_are_not_left_undefined() {
    // The T# is one row of `corners`, and the S# is zeros. Only the quads left of x = 4 take the derivatives.
    let body = "s_mov_b64 s[16:17], 16; s_mov_b32 s17, 0x01600000; s_mov_b32 s18, 0x80000000; s_mov_b32 s19, 0x90000fac
        s_mov_b64 s[20:21], 0; s_mov_b64 s[22:23], 0; s_mov_b64 s[24:25], 0; s_mov_b64 s[26:27], 0
        v_mov_b32_dpp v8, v4 quad_perm:[0,0,2,2]
        v_sub_f32_dpp v6, v4, v8 quad_perm:[1,1,3,3]
        image_sample v7, v[4:5], s[16:23], s[24:27] dmask:1 dim:SQ_RSRC_IMG_2D"
        .replace("; ", "\n");
    let scene = |branch: &str| {
        Scene::new(&format!(
            "s_mov_b64 s[8:9], exec
            s_wqm_b64 exec, exec
            {INTERPOLATE}
            {branch}
            {body}
            join: s_mov_b64 exec, s[8:9]
            {EXPORT_COLOR}"
        ))
    };
    let parted = scene("v_cmpx_gt_f32 4.0, v4\ns_cbranch_execz join");
    parted.expect(|x, y| Some(if x < 4.0 { [x, y, 1.0, -1.0] } else { [x, y, 3.0, 4.0] }));
    let together = scene("");
    let cases = [(&together, "amd", true, false), (&parted, "amd", true, true), (&parted, "moltenvk", false, false)];
    for (scene, profile, is_the_hosts, needs_quad_control) in cases {
        let Some(converted) = convert(scene, "pixel", &format!("--profile {profile}")) else { return };
        let (module, reflection) = converted.unwrap();
        assert_eq!(position(&module, Op::ImageSampleImplicitLod).is_some(), is_the_hosts);
        assert!(is_the_hosts || position(&module, Op::DPdxFine).is_none());
        assert_eq!(
            reflection["features"].as_array().unwrap().contains(&json!("shaderQuadControl")),
            needs_quad_control
        );
    }
}

#[test]
fn a_waterfall_on_a_flat_index_is_one_sample() {
    // Each T# is read from `counters`, and the sample overwrites its own coordinates and index.
    let scene = Scene::new(&format!(
        "s_wqm_b64 exec, exec
        {INTERPOLATE}
        v_interp_mov_f32 v6, p0, attr1.x
        s_mov_b64 s[8:9], exec
        next: v_readfirstlane_b32 s12, v6
        s_mov_b64 s[10:11], exec
        v_cmpx_eq_u32 s12, v6
        s_lshl_b32 s12, s12, 5
        s_load_dwordx8 s[16:23], s[2:3], s12
        s_load_dwordx4 s[24:27], s[2:3]
        image_sample v[4:7], v[4:5], s[16:23], s[24:27] dmask:15 dim:SQ_RSRC_IMG_2D
        s_andn2_b64 exec, s[10:11], exec
        s_cbranch_execnz next
        s_mov_b64 exec, s[8:9]
        {EXPORT_COLOR}"
    ));
    let scene = scene.set("SPI_PS_INPUT_CNTL_1", 0x401);
    scene.expect(|_, _| Some([0.0; 4]));
    let Some([_, pixel]) = scene.reflections() else { return };
    assert_eq!(pixel["narrowed"], true);
}
