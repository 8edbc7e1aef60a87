//! Vertex and pixel shaders in assembly, against values worked out from the hardware's and Vulkan's rules.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod fetch;
mod fixed;
mod geometry;
mod helpers;
mod hosts;
mod indirect;
mod pixel;
mod pixel_lds;
mod plan;
mod raster;
mod registers;
mod scene;
mod vertex;

/// Interpolates attribute 0 into v[4:7], with the barycentrics in v0 and v1.
const INTERPOLATE: &str = "
    v_interp_p1_f32 v4, v0, attr0.x
    v_interp_p2_f32 v4, v1, attr0.x
    v_interp_p1_f32 v5, v0, attr0.y
    v_interp_p2_f32 v5, v1, attr0.y
    v_interp_p1_f32 v6, v0, attr0.z
    v_interp_p2_f32 v6, v1, attr0.z
    v_interp_p1_f32 v7, v0, attr0.w
    v_interp_p2_f32 v7, v1, attr0.w
";

const EXPORT_COLOR: &str = "\nexp mrt0 v4, v5, v6, v7 done vm\n";

/// A scene that draws attribute 0.
fn attribute_scene() -> scene::Scene {
    scene::Scene::new(&format!("{INTERPOLATE}{EXPORT_COLOR}"))
}
