//! Stores and atomics in a pixel shader whose quads have helpers.

use crate::common::{output_of, path, tools, wavelift};
use crate::scene::{Scene, corner};

/// A triangle of 21 pixels in 6 quads, of which 3 have a helper. The pixel's centre is in v0 and v1.
fn triangle(pixel: &str) -> Scene {
    let mut scene = Scene::new(pixel).inputs(0x300).set("DB_SHADER_CONTROL", 0x600);
    scene.corners = [[0.0, 0.0], [6.25, 0.0], [0.0, 6.25]].map(|[x, y]| corner(x, y, 0.25, 1.0, [0.0; 4])).to_vec();
    scene
}

const COUNT: &str = "
    v_mov_b32 v2, 0
    v_mov_b32 v3, 1
    global_atomic_add v2, v3, s[2:3]
";

#[test]
fn helpers_in_exec_store_and_count() {
    // Each pixel of row 1 stores a 1 at its column. The sixth is a helper.
    let store = "
        v_cvt_u32_f32 v4, v0
        v_cvt_u32_f32 v5, v1
        v_lshlrev_b32 v4, 2, v4
        v_cmpx_eq_u32 1, v5
        s_cbranch_execz end
        global_store_dword v4, v5, s[2:3] offset:4
        end:
    ";
    for frame in triangle(&format!("s_wqm_b64 exec, exec{COUNT}{store}")).frames() {
        frame.expect_counters(&[24, 1, 1, 1, 1, 1, 1, 0]);
    }
}

#[test]
fn a_helper_gets_the_result_of_its_atomic() {
    // The tickets from 0 to 23 are summed.
    let pixel = "
        s_wqm_b64 exec, exec
        v_mov_b32 v2, 0
        v_mov_b32 v3, 1
        global_atomic_add v3, v2, v3, s[2:3] glc
        s_waitcnt vmcnt(0)
        global_atomic_add v2, v3, s[2:3] offset:4
    ";
    for frame in triangle(pixel).frames() {
        frame.expect_counters(&[24, 23 * 24 / 2]);
    }
}

#[test]
fn a_write_under_the_exact_mask_costs_nothing() {
    let pixel = format!(
        "s_mov_b64 s[6:7], exec
        s_wqm_b64 exec, exec
        v_cmpx_lt_f32 1.0, v0
        s_and_b64 exec, exec, s[6:7]{COUNT}"
    );
    let scene = triangle(&pixel);
    for frame in scene.frames() {
        frame.expect_counters(&[15]);
    }
    let Some(job) = scene.save() else { return };
    let listing = output_of(&mut wavelift("inspect", job.path(), "--show spirv")).unwrap();
    assert_eq!(listing.matches("OpAtomicIAdd").count(), 1, "{listing}");
}

/// Only a live lane leaves this shader's inner loop, and lavapipe runs quads that have none.
#[test]
fn a_quad_of_only_helpers_enters_no_loop() {
    if tools::have_vulkan() {
        let report = output_of(&mut wavelift("run", path("tests/data/quad-of-helpers"), "--backend vulkan")).unwrap();
        assert!(report.contains("3 of 3 expectations met"), "{report}");
    }
}
