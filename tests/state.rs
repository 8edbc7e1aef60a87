//! What a draw's state does beside its picture: rectangles, histories, refusals, threads and capture. The pictures of
//! `shaders/state` themselves are checked with the rest of the corpus.
#![cfg(feature = "cli")]

mod common;

use common::{load, tools};
use wavelift::job::{CpuOptions, Draw, DrawShape, Job, Rectangle, Region, Stop, Work};
use wavelift::vulkan::Device;
use wavelift::{Engine, FloatMode, Register, Result, SpirvOptions, Stage};

fn options() -> CpuOptions {
    CpuOptions::new(Engine::best())
}

fn run(job: &Job) -> Vec<Region> {
    job.run(&options()).unwrap().regions
}

fn on_vulkan(device: &Device, job: &Job) -> Result<Vec<Region>> {
    Ok(device.run(job, &SpirvOptions::new(device.profile(), FloatMode::Host), 1)?.regions)
}

fn draw(job: &mut Job) -> &mut Draw {
    let Work::Draw(draw) = &mut job.work else { panic!("the job is a dispatch") };
    draw
}

/// A job of `shaders/state`, with some registers changed.
fn edited(name: &str, changes: &[(Register, u32)]) -> Job {
    let mut job = load(&format!("state/{name}"));
    for &(register, value) in changes {
        job.registers.set(register, value);
    }
    job
}

fn picture(job: &Job, regions: &[Region]) -> Vec<[u8; 4]> {
    job.pictures(regions).next().unwrap().rgba.as_chunks().0.to_vec()
}

#[test]
fn a_rectangle_has_its_own_pixels_drawn_and_no_others() {
    let mut job = load("state/stencil-w64");
    let [before, whole] = [&job.regions, &run(&job)].map(|regions| picture(&job, regions));
    draw(&mut job).rectangle = Some(Rectangle::new(3, 5, 8, 100));
    let is_inside = |index: usize| (3..11).contains(&(index % 16)) && index / 16 >= 5;
    let expected = Vec::from_iter((0..256).map(|index| if is_inside(index) { whole[index] } else { before[index] }));
    assert!(expected != before && expected != whole);
    assert_eq!(picture(&job, &run(&job)), expected);
    assert_eq!(job.check(&run(&job)), []);

    let folder = tempfile::tempdir().unwrap();
    job.save(&folder).unwrap();
    assert_eq!(Job::load(&folder).unwrap(), job);
    if tools::have_vulkan() {
        let regions = on_vulkan(&Device::open().unwrap(), &job).unwrap();
        assert_eq!(job.check(&regions), []);
        let drawn = picture(&job, &regions);
        assert!((0..256).all(|index| is_inside(index) || drawn[index] == before[index]));
    }
}

/// What stopped each fragment of every third pixel. A pixel must change if one was not stopped, and only then.
fn stops(job: &Job) -> Vec<Stop> {
    let pictures = [&job.regions, &run(job)].map(|regions| job.pictures(regions).next().map(|picture| picture.rgba));
    let mut stops = Vec::new();
    for index in (0..256).step_by(3) {
        let history = job.pixel_history([index % 16, index / 16, 0], &options()).unwrap();
        assert!(history.is_sorted_by(|a, b| a.primitive < b.primitive));
        if let [Some(before), Some(after)] = &pictures {
            let bytes = 4 * index as usize..4 * index as usize + 4;
            let is_written = history.iter().any(|fragment| fragment.stopped_by.is_none());
            assert_eq!(before[bytes.clone()] != after[bytes], is_written, "pixel {index}: {history:?}");
        }
        stops.extend(history.iter().filter_map(|fragment| fragment.stopped_by));
    }
    stops.sort();
    stops.dedup();
    stops
}

#[test]
fn a_pixels_history_says_what_stopped_each_primitive() {
    use Stop::*;
    assert_eq!(stops(&load("state/stencil-w64")), [Coverage, Kill, Stencil, Depth]);
    // This plane keeps the right half of the viewport.
    let plane = [(Register::PaClClipCntl, 1 << 19 | 1), (Register::PaClUcp0X, 1f32.to_bits())];
    assert_eq!(stops(&edited("viewport-w32", &plane)), [Culling, Clipping, Scissor, Coverage, Depth]);
    let masked = edited("depth-bounds-w32", &[(Register::CbTargetMask, 0)]);
    assert_eq!(stops(&masked), [Coverage, DepthBounds, WriteMask]);
    assert!(masked.pixel_history([16, 0, 0], &options()).unwrap_err().to_string().contains("no pixel (16, 0)"));
}

#[test]
fn what_cannot_be_replayed_is_refused_by_name() {
    use Register::*;
    let original = load("state/msaa-w64").registers;
    for (register, bits, name) in [
        (CbColor0Info, 1 << 28, "CB_COLOR0_INFO: DCC_ENABLE"),
        (CbColor0Info, 7 << 8, "CB_COLOR0_INFO: FORMAT"),
        (CbColor0Attrib, 2 << 15, "CB_COLOR0_ATTRIB: NUM_FRAGMENTS"),
        (CbColor0Attrib3, 4 << 14, "CB_COLOR0_ATTRIB3: COLOR_SW_MODE"),
        (CbColor0View, 1 << 26, "CB_COLOR0_VIEW: MIP_LEVEL"),
        (CbColor0Base, 1 << 20, "no region holds all of `target0`"),
        (CbColor0Attrib2, 8, "`target0` has only 16×8×1 pixels"),
        (CbColorControl, 2 << 4, "CB_COLOR_CONTROL: MODE"),
        (CbBlend0Control, 0x18, "CB_BLEND0_CONTROL: COLOR_SRCBLEND"),
        (DbZInfo, 1 << 29, "DB_Z_INFO: TILE_SURFACE_ENABLE"),
        (DbZWriteBase, 1, "DB_Z_WRITE_BASE"),
        (DbRenderControl, 1, "DB_RENDER_CONTROL: DEPTH_CLEAR_ENABLE"),
        (DbStencilControl, 12, "DB_STENCIL_CONTROL"),
        (DbEqaa, 1 << 4, "DB_EQAA: PS_ITER_SAMPLES"),
        (PaScAaMaskX0y1X1y1, 1, "PA_SC_AA_MASK_X0Y1_X1Y1"),
        (PaScAaSampleLocsPixelX1y00, 1, "PA_SC_AA_SAMPLE_LOCS_PIXEL_X1Y0_0"),
        (PaScCliprectRule, 1, "PA_SC_CLIPRECT_RULE"),
    ] {
        let job = edited("msaa-w64", &[(register, original.get(register) ^ bits)]);
        let error = job.run(&options()).expect_err(name).to_string();
        assert!(error.contains(name), "{error}");
    }
    if tools::have_vulkan() {
        let steps_of_two = edited("stencil-only-w64", &[(DbStencilrefmask, 0x02ff_ff00)]);
        assert_ne!(run(&steps_of_two), run(&load("state/stencil-only-w64")));
        let error = on_vulkan(&Device::open().unwrap(), &steps_of_two).unwrap_err().to_string();
        assert!(error.contains("DB_STENCILREFMASK"), "{error}");
    }
}

#[test]
fn any_values_in_the_registers_of_a_draw_give_the_same_on_every_engine_or_an_error() {
    let mut rng = fastrand::Rng::with_seed(18);
    let state = &Register::ALL[Register::CbTargetMask as usize..];
    let mut drawn = 0;
    for name in ["msaa-each-sample-w64", "narrow-formats-w32", "viewport-index-w32", "depth-only-w32"] {
        let original = load(&format!("state/{name}"));
        let given = Vec::from_iter(state.iter().filter(|&&register| original.registers.is_set(register)));
        for _ in 0..25 {
            let mut job = original.clone();
            for register in [*given[rng.usize(..given.len())], state[rng.usize(..state.len())]] {
                let flipped = job.registers.get(register) ^ 1 << rng.u32(..32);
                job.registers.set(register, [flipped, flipped, rng.u32(..), u32::MAX][rng.usize(..4)]);
            }
            let [fast, interpreted] = [Engine::best(), Engine::Interpreter]
                .map(|engine| job.run(&CpuOptions::new(engine)).map(|run| run.regions));
            assert!(!matches!(fast, Err(wavelift::Error::Internal { .. })), "{fast:?} for {:?}", job.registers);
            assert!(fast == interpreted, "{:?}", job.registers);
            drawn += usize::from(fast.is_ok());
        }
    }
    assert!(drawn > 30, "only {drawn} were not refused");
}

#[test]
fn threads_change_no_pixel() {
    let mut job = load("aco/lit-cubes-w32");
    let own = draw(&mut job);
    (own.width, own.height) = (300, 200);
    for region in [own.colors[0].region, own.depth.unwrap()] {
        let region = &mut job.regions[region];
        (region.address, region.bytes) = (region.address << 12, region.bytes[..4].repeat(300 * 200));
    }
    let [one, three] = [1, 3].map(|threads| {
        let mut options = options();
        options.threads = threads;
        job.run(&options).unwrap().regions
    });
    assert!(one == three && one != job.regions);
}

fn captured(job: &Job) -> Job {
    let Work::Draw(draw) = &job.work else { panic!("the job is a dispatch") };
    let started = |stage, shader| (job.source(stage, shader), job.launch(stage, shader, None));
    let vertex = started(Stage::Vertex, &draw.vertex);
    let pixel = draw.pixel_shader().map(|pixel| started(Stage::Pixel, pixel));
    let shape = DrawShape::with_guest_targets(draw.vertices, &job.registers);
    let folder = tempfile::tempdir().unwrap();
    let pixel = pixel.as_ref().map(|(source, launch)| (source, launch));
    Job::capture_stages(None, (&vertex.0, &vertex.1), pixel, &shape, &job.initial_memory().unwrap(), &folder).unwrap();
    Job::load(&folder).unwrap()
}

/// Runs a capture, and compares its targets with those of the job that it was made from.
fn assert_replays(capture: &Job, job: &Job) {
    let (got, want) = (run(capture), run(job));
    for expectation in &job.expectations {
        assert!(got.contains(&want[expectation.region]), "{}", want[expectation.region].name);
    }
}

#[test]
fn a_capture_keeps_the_guests_targets_and_state() {
    for name in ["msaa-w64", "tiled-targets-w64", "blending-w32", "stencil-only-w64"] {
        let job = load(&format!("state/{name}"));
        assert_replays(&captured(&job), &job);
    }
}

#[test]
fn a_capture_whose_state_is_refused_has_the_memory_to_run_once_that_is_mended() {
    let job = load("state/stencil-w64");
    let plain = job.registers.get(Register::DbZInfo);
    let mut capture = captured(&edited("stencil-w64", &[(Register::DbZInfo, plain | 1 << 29)]));
    assert!(capture.run(&options()).unwrap_err().to_string().contains("TILE_SURFACE_ENABLE"));
    capture.registers.set(Register::DbZInfo, plain);
    assert_replays(&capture, &job);
}

#[test]
fn early_tests_leave_the_coverage_that_a_shader_reads() {
    let [late, early] = [0x10, 0x1010].map(|control| {
        let masks = [Register::PaScAaMaskX0y0X1y0, Register::PaScAaMaskX0y1X1y1].map(|register| (register, 0xb000b));
        let job = edited("msaa-centroid-w64", &[(Register::DbShaderControl, control), masks[0], masks[1]]);
        run(&job).swap_remove(job.expectations[0].region)
    });
    assert!(late == early);
}
