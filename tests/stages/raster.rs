//! Coverage, clipping, depth and pictures.

use std::fs;

use crate::attribute_scene;
use crate::common::{output_of, tools, wavelift};
use crate::scene::{EXPORT, FETCH, SIZE, Scene, corner};

#[test]
fn a_centre_on_an_edge_belongs_to_top_and_left_edges() {
    // A square with its sides and its diagonal through pixel centres, as one triangle of each winding.
    let triangle = |id: f32, points: [[f32; 2]; 3]| points.map(|[x, y]| corner(x, y, 0.25, 1.0, [id; 4]));
    let upper = triangle(1.0, [[1.5, 1.5], [5.5, 1.5], [5.5, 5.5]]);
    let lower = triangle(2.0, [[1.5, 1.5], [1.5, 5.5], [5.5, 5.5]]);
    let scene = Scene { corners: [lower, upper].concat(), ..attribute_scene() };
    let inside = |axis| (1.5..5.5).contains(&axis);
    scene.expect(|x, y| (inside(x) && inside(y)).then_some([if x >= y { 1.0 } else { 2.0 }; 4]));
}

#[test]
fn a_floor_that_passes_behind_the_eye_is_clipped_and_keeps_its_perspective() {
    // The plane y = 1, where clip w is the distance ahead. Depth is 0 at a distance of 1.5 and stays below 0.5.
    let point = |x: f32, ahead: f32| [[x, 1.0, 0.25 * (ahead - 1.5), ahead], [0.0; 4], [x, ahead, 3.0, 4.0], [0.0; 4]];
    let corners = vec![point(-64.0, -4.0), point(64.0, -4.0), point(0.0, 60.0)];
    Scene { corners, ..attribute_scene() }.expect(|x, y| {
        let (x, ahead) = (x / 4.0 - 1.0, 1.0 / (y / 4.0 - 1.0));
        (ahead >= 1.5).then_some([x * ahead, ahead, 3.0, 4.0])
    });
}

#[test]
fn depth_is_clipped_tested_and_written() {
    let mut scene = attribute_scene();
    scene.corners.iter_mut().for_each(|corner| corner[0][2] = (corner[2][0] - 2.0) / 8.0);
    let drawn = |x: f32| (2.0..6.0).contains(&x);
    scene.expect(|x, y| drawn(x).then_some([x, y, 3.0, 4.0]));
    for frame in scene.frames() {
        frame.expect("depth", |x, _| [if drawn(x) { (x - 2.0) / 8.0 } else { 0.5 }]);
    }
}

#[test]
fn triangles_with_no_area_or_a_huge_one_are_harmless() {
    let mut scene = attribute_scene();
    let flat = [[0.0, 0.0], [4.0, 4.0], [8.0, 8.0]].map(|[x, y]| corner(x, y, 0.1, 1.0, [9.0; 4]));
    let huge = [[-1e6, -1e6], [3e6, -1e6], [-1e6, 3e6]].map(|[x, y]| corner(x, y, 0.2, 1.0, [7.0; 4]));
    scene.corners = [flat, [[[0.0; 4]; 4]; 3], huge].concat();
    scene.expect(|_, _| Some([7.0; 4]));
}

#[test]
fn a_fault_in_either_stage_names_its_instruction_on_vulkan_as_on_the_cpu() {
    if !tools::have_vulkan() {
        return;
    }
    // The counters end 64 bytes after s[2:3].
    let load = "v_mov_b32 v3, 64\n global_load_dword v4, v3, s[2:3]\n s_waitcnt vmcnt(0)";
    let in_pixel = Scene::new(&format!("{load}\n exp mrt0 v4, v4, v4, v4 done vm"));
    let in_vertex = Scene { vertex: format!("{FETCH}{load}\n v_add_f32 v8, v8, v4{EXPORT}"), ..attribute_scene() };
    for scene in [in_pixel, in_vertex] {
        let Some(job) = scene.save() else { return };
        let [on_cpu, on_vulkan] = ["interp", "vulkan"].map(|backend| {
            let error = output_of(wavelift("run", job.path(), "--backend").arg(backend)).unwrap_err();
            // Only the CPU knows the lane.
            error.split(" (workgroup").next().unwrap().to_owned()
        });
        assert!(on_cpu.contains("`global_load_dword v4") && on_cpu.contains("0x8040"), "{on_cpu}");
        assert_eq!(on_vulkan, on_cpu);
    }
}

#[test]
fn an_endless_draw_times_out() {
    let Some(job) = Scene { vertex: "exp pos0 v1, v1, v1, v1 done".into(), ..attribute_scene() }.save() else { return };
    let file = job.path().join("job.toml");
    let text = fs::read_to_string(&file).unwrap().replace("vertices = 3", "vertices = 3000000\ninstances = 1000000");
    fs::write(&file, text).unwrap();
    let error = output_of(&mut wavelift("run", file, "--timeout 0.05")).unwrap_err();
    assert!(error.contains("timed out"), "{error}");
}

#[test]
fn targets_and_their_differences_become_pictures() {
    let mut scene = attribute_scene();
    scene.corners.iter_mut().for_each(|corner| corner[2] = [1.0, 0.2, -3.0, 7.0]);
    let Some(job) = scene.save() else { return };
    let mut expected = vec![[1f32, 0.2, -3.0, 7.0]; SIZE * SIZE];
    (expected[2 * SIZE + 5][1], expected[7 * SIZE][0]) = (0.5, 0.5);
    let expected: Vec<u8> = expected.iter().flatten().flat_map(|value| value.to_le_bytes()).collect();
    fs::write(job.path().join("expected"), expected).unwrap();
    let file = job.path().join("job.toml");
    let expectation = "[[expect]]\nmemory = 'color0'\nfile = 'expected'\ntype = 'f32'\n";
    fs::write(&file, fs::read_to_string(&file).unwrap() + expectation).unwrap();

    let out = job.path().join("out");
    let error = output_of(wavelift("run", file, "--backend interp --out").arg(&out)).unwrap_err();
    assert!(error.contains("2 of 64 pixels differ") && error.contains("the first is (5, 2)"), "{error}");
    let read = |name: &str| {
        let mut reader =
            png::Decoder::new(std::io::Cursor::new(fs::read(out.join(name)).unwrap())).read_info().unwrap();
        let mut pixels = vec![[0u8; 4]; SIZE * SIZE];
        assert_eq!(reader.next_frame(pixels.as_flattened_mut()).unwrap().width, SIZE as u32);
        pixels
    };
    assert_eq!(read("color0.png"), [[255, 51, 0, 255]; SIZE * SIZE]);
    let difference = read("color0.diff.png");
    let red: Vec<_> = (0..SIZE * SIZE).filter(|&index| difference[index] == [255, 0, 0, 255]).collect();
    assert_eq!(red, [2 * SIZE + 5, 7 * SIZE]);
}
