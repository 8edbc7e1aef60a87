//! The fixed-function state that a module stands in for, against the rasterizer of the CPU, which has it itself.

use wavelift::job::{CpuOptions, Job};
use wavelift::vulkan::Device;
use wavelift::{Engine, FixedFunction, FloatMode, Register, Registers, Resolved, Shader, SpirvOptions, Stage};

use crate::common::tools;
use crate::hosts::convert;
use crate::scene::Scene;
use crate::{EXPORT_COLOR, INTERPOLATE, attribute_scene};

const FROM_ZERO: u32 = 1 << 19;
const CLIP_DISABLE: u32 = 1 << 16;
const ZCLIP_NEAR_DISABLE: u32 = 1 << 26;

fn clipped_by(control: u32) -> Scene {
    let vulkan_flags = &["vulkan", "vulkan --best-way mesh", "vulkan --best-way compute"];
    Scene { vulkan_flags, ..attribute_scene() }.set("PA_CL_CLIP_CNTL", control)
}

fn with_floats(scene: Scene, registers: &[(&'static str, f32)]) -> Scene {
    registers.iter().fold(scene, |scene, &(name, value)| scene.set(name, value.to_bits()))
}

/// Gives the corners a w of 2, and a z / w that follows from their x in pixels.
fn with_slope(mut scene: Scene, z: fn(f32) -> f32) -> Scene {
    for [position, _, [x, ..], _] in &mut scene.corners {
        *position = [position[0], position[1], z(*x), 1.0].map(|axis| 2.0 * axis);
    }
    scene
}

/// `depth` is that of each column that is drawn. The others keep 0.5.
#[track_caller]
fn expect_depths(scene: &Scene, depth: impl Fn(f32) -> Option<f32>) {
    for frame in scene.frames() {
        frame.expect("depth", |x, _| [depth(x).unwrap_or(0.5)]);
    }
}

#[test]
fn depth_may_go_from_minus_one_to_one() {
    let scene = with_slope(clipped_by(0), |x| (x - 4.0) / 2.0);
    let halved = with_floats(scene.clone(), &[("PA_CL_VPORT_ZSCALE", 0.125), ("PA_CL_VPORT_ZOFFSET", 0.25)]);
    expect_depths(&halved, |x| (2.0..6.0).contains(&x).then_some(x / 16.0));
    // Here the near half of the volume lies below the range of depths, and is clamped.
    let clamped = with_floats(scene, &[("PA_CL_VPORT_ZSCALE", 0.25), ("PA_CL_VPORT_ZOFFSET", 0.0)]);
    expect_depths(&clamped, |x| (2.0..6.0).contains(&x).then_some((x - 4.0).max(0.0) / 8.0));
}

#[test]
fn one_plane_of_depth_may_be_off() {
    let scene = with_slope(clipped_by(FROM_ZERO | ZCLIP_NEAR_DISABLE), |x| (x - 2.0) / 4.0);
    let scene = with_floats(scene, &[("PA_CL_VPORT_ZSCALE", 0.25), ("PA_SC_VPORT_ZMIN_0", 0.0625)]);
    expect_depths(&scene, |x| (x < 6.0).then_some(((x - 2.0) / 16.0).max(0.0625)));
}

#[test]
fn user_planes_clip_beside_the_shaders_distances() {
    let planes = [("PA_CL_UCP_0_X", 1.0), ("PA_CL_UCP_0_W", 0.25), ("PA_CL_UCP_3_Y", -1.0), ("PA_CL_UCP_3_Z", 2.0)];
    let mut scene = with_floats(clipped_by(FROM_ZERO | 0b1001), &planes).set("PA_CL_VS_OUT_CNTL", 1 << 22 | 1);
    scene.corners.iter_mut().for_each(|corner| corner[1][0] = corner[2][1] - 1.0);
    // The plane that is not enabled would clip everything.
    let scene = with_floats(scene, &[("PA_CL_UCP_1_W", -1.0)]);
    scene.expect(|x, y| (x > 3.0 && (1.0..6.0).contains(&y)).then_some([x, y, 3.0, 4.0]));

    let crowded = scene.set("PA_CL_CLIP_CNTL", FROM_ZERO | 0x3f).set("PA_CL_VS_OUT_CNTL", 1 << 22 | 7);
    if let Some(converted) = convert(&crowded, "vertex", "") {
        assert!(converted.unwrap_err().contains("9 clip and cull distances"));
    }
}

#[test]
fn without_clipping_a_triangle_leaves_its_viewport() {
    let viewport = [("PA_CL_VPORT_XSCALE", 1.0), ("PA_CL_VPORT_XOFFSET", 3.0), ("PA_CL_UCP_0_W", -1.0)];
    let scene = with_slope(with_floats(clipped_by(CLIP_DISABLE | 1), &viewport), |_| -3.0);
    // The corners land at x = 2 and at x = 6.
    scene.expect(|x, y| (x > 2.0 && 4.0 * (x - 2.0) + y < 16.0).then_some([4.0 * (x - 2.0), y, 3.0, 4.0]));
}

#[test]
fn positions_may_be_pixels_with_the_reciprocal_of_w() {
    const DIVIDED: u32 = 0x300;
    let mut scene = clipped_by(CLIP_DISABLE).set("PA_CL_VTE_CNTL", DIVIDED);
    for [position, _, [x, y, ..], _] in &mut scene.corners {
        *position = [*x + 2.0, *y, 0.125, 0.25];
    }
    for frame in scene.frames() {
        frame.expect("depth", |x, _| [if x > 2.0 { 0.125 } else { 0.5 }]);
    }
}

#[test]
fn a_viewport_may_mirror_x() {
    let viewport = [("PA_CL_VPORT_XSCALE", -4.0), ("PA_CL_VPORT_XOFFSET", 4.0)];
    with_floats(clipped_by(FROM_ZERO), &viewport).expect(|x, y| Some([8.0 - x, y, 3.0, 4.0]));
}

#[test]
fn a_launch_has_to_bring_the_values() {
    let Some(folder) = clipped_by(FROM_ZERO | 1).save() else { return };
    let job = Job::load(folder.path()).unwrap();
    let (_, guest) = job.shaders().next().unwrap();
    let (shader, launch) = (Shader::analyse(&job.source(Stage::Vertex, guest)).unwrap(), guest.launch(None));
    let (mut resolved, mut options) = (Resolved::default(), SpirvOptions::default());
    shader.resolve(&launch, 16, &job.initial_memory().unwrap(), &mut resolved).unwrap();
    options.fixed_function = FixedFunction::new(&job.registers).unwrap();
    let module = shader.emit(resolved.key(), &options).unwrap();
    assert!(module.check(&launch, &resolved).unwrap_err().to_string().contains("fixed-function"));
    module.check(&launch.with_fixed_function(&job.registers, [8, 8]), &resolved).unwrap();
}

/// `CB_COLORn_INFO` for a `FORMAT`, a `NUMBER_TYPE` and a `COMP_SWAP`.
fn color_info(format: u32, number_type: u32, swap: u32) -> u32 {
    format << 2 | number_type << 8 | swap << 11
}

#[test]
fn a_swap_sends_each_component_to_its_channel() {
    let (Some(folder), true) = (attribute_scene().save(), tools::have_vulkan()) else { return };
    let (job, device) = (Job::load(folder.path()).unwrap(), Device::open().unwrap());
    let target = job.regions.iter().position(|region| region.name == "color0").unwrap();
    let unswapped = job.run(&CpuOptions::new(Engine::best())).unwrap().regions.swap_remove(target).bytes;
    // The formats have 32 bits in four channels, in two and in one.
    let cases = [
        (14, 1, [2, 1, 0, 3]),
        (14, 2, [3, 2, 1, 0]),
        (14, 3, [3, 0, 1, 2]),
        (11, 1, [0, 3, 2, 3]),
        (4, 3, [3, 1, 2, 3]),
    ];
    for (format, swap, components) in cases {
        let mut options = SpirvOptions::new(device.profile(), FloatMode::Host);
        let registers = Registers::from_iter([(Register::CbColor0Info, color_info(format, 7, swap))]);
        options.fixed_function = FixedFunction::new(&registers).unwrap();
        assert_eq!(options.fixed_function.components(0), components);
        let swapped = device.run(&job, &options, 1).unwrap().regions.swap_remove(target).bytes;
        let [swapped, unswapped] =
            [&swapped, &unswapped].map(|bytes| bytemuck::pod_collect_to_vec::<_, [f32; 4]>(bytes));
        for (got, own) in swapped.iter().zip(unswapped) {
            let wanted = components.map(|component| own[usize::from(component)]);
            assert!(got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 1e-4), "{got:?}, not {wanted:?}");
        }
    }
}

#[test]
fn the_number_type_decides_the_type_of_a_colour() {
    let Some(folder) = attribute_scene().save() else { return };
    for (number_type, name) in [(4, "uint"), (5, "sint"), (7, "float")] {
        let registers =
            "--register SPI_SHADER_COL_FORMAT=9 --register SPI_PS_INPUT_ADDR=2 --register SPI_PS_INPUT_ENA=2";
        let flags = format!("--stage pixel {registers} --register CB_COLOR0_INFO={}", color_info(4, number_type, 1));
        let out = folder.path().join(name);
        let mut command = crate::common::wavelift("convert", folder.path().join("pixel.bin"), &flags);
        crate::common::output_of(command.arg("--out").arg(&out)).unwrap();
        let reflection: serde_json::Value =
            serde_json::from_slice(&std::fs::read(out.join("pixel.json")).unwrap()).unwrap();
        assert_eq!(reflection["interface"]["outputs"][0]["color"]["ty"], name);
    }
}

#[test]
fn what_is_never_exported_has_its_default() {
    let vulkan_flags = clipped_by(0).vulkan_flags;
    let scene = Scene { vulkan_flags, ..Scene::new(&format!("{INTERPOLATE}{EXPORT_COLOR}")) };
    scene.clone().set("SPI_PS_INPUT_CNTL_0", 5 | 1 << 8).expect(|_, _| Some([0.0, 0.0, 0.0, 1.0]));
    let mut partial = scene.set("SPI_PS_INPUT_CNTL_0", 2 << 8);
    partial.vertex = partial.vertex.replace("param0 v16, v17, v18, v19", "param0 v16, off, off, off");
    partial.expect(|x, _| Some([x, 1.0, 1.0, 0.0]));
}
