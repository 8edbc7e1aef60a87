//! Whole draws through the C functions, against the same draws through the Rust interface.

use std::slice::from_raw_parts;

use super::*;
use crate::ffi::assembly::*;
use crate::ffi::plan::*;
use crate::ffi::primitives::*;
use crate::ffi::recording::*;
use crate::job::{Draw, Job, Work};
use crate::runner::CpuOptions;
use crate::{Engine, Memory, Primitives, Program, Stage};

/// A job of `shaders/` as a C program holds it.
struct Guest {
    job: Job,
    registers: Vec<WaveliftRegister>,
    memory: WaveliftMemory,
    /// What `memory` points to.
    _bytes: Vec<Vec<u8>>,
}

impl Guest {
    fn load(name: &str) -> Self {
        Self::in_suite("stages", name)
    }

    fn in_suite(suite: &str, name: &str) -> Self {
        let job = Job::load(format!("{}/shaders/{suite}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let named = |(register, value): (crate::Register, u32)| WaveliftRegister { address: register.address(), value };
        let mut bytes: Vec<_> = job.regions.iter().map(|region| region.bytes.clone()).collect();
        let mut memory = WaveliftMemory::default();
        for (region, bytes) in job.regions.iter().zip(&mut bytes) {
            ok(c!(wavelift_memory_map(
                Some(&mut memory),
                region.address,
                bytes.as_mut_ptr().cast(),
                bytes.len(),
                true
            )));
        }
        Self { registers: job.registers.iter().map(named).collect(), job, memory, _bytes: bytes }
    }

    fn draw(&self) -> &Draw {
        let Work::Draw(draw) = &self.job.work else { unreachable!() };
        draw
    }

    fn shader(&self, stage: Stage) -> Option<(WaveliftSource, WaveliftLaunch)> {
        let (_, shader) = self.job.shaders().find(|shader| shader.0 == stage)?;
        let source = WaveliftSource {
            target: u32::from(self.job.target == crate::Target::Gfx1030),
            wave_size: shader.wave_size.lanes(),
            code: shader.code.as_ptr().cast(),
            code_bytes: shader.code.len(),
            ..source(stage_constant(stage), &[], &self.registers)
        };
        let crate::Launch { user_data_address, code_address, .. } = self.job.launch(stage, shader, None);
        Some((source, WaveliftLaunch { user_data_address, code_address, ..launch(&shader.user_data) }))
    }

    fn assembly(&self) -> (Box<WaveliftAssembly>, WaveliftDrawCall) {
        let &Draw { vertices, instances, indices, .. } = self.draw();
        let (registers, count) = (self.registers.as_ptr(), self.registers.len());
        let assembly = output(|out| c!(wavelift_assembly_new(registers, count, indices.is_some(), out))).unwrap();
        let index_address = indices.map_or(0, |region| self.job.regions[region].address);
        (assembly, WaveliftDrawCall { vertices, instances, index_address, ..sized() })
    }

    /// Captures the job's draw, to the targets that `draw` describes.
    fn capture(&self, mut draw: WaveliftDraw) -> Job {
        let folder = tempfile::tempdir().unwrap();
        let path = std::ffi::CString::new(folder.path().to_str().unwrap()).unwrap();
        (draw.vertices, draw.instances) = (self.draw().vertices, self.draw().instances);
        (draw.indexed, draw.index_address) = (self.draw().indices.is_some().into(), self.assembly().1.index_address);
        let [hull, vertex, pixel] = [Stage::Hull, Stage::Vertex, Stage::Pixel].map(|stage| self.shader(stage));
        let pointers = |shader: &Option<(WaveliftSource, WaveliftLaunch)>| match shader {
            Some((source, launch)) => (&raw const *source, &raw const *launch),
            None => (null(), null()),
        };
        (draw.hull, draw.hull_launch) = pointers(&hull);
        (draw.vertex, draw.vertex_launch) = pointers(&vertex);
        (draw.pixel, draw.pixel_launch) = pointers(&pixel);
        let user = (&raw const self.memory).cast_mut().cast();
        ok(c!(wavelift_capture_draw(&draw, Some(wavelift_memory_read), user, path.as_ptr())));
        Job::load(&folder).unwrap()
    }

    fn run(&self, rasterize: WaveliftRasterize, user: *mut c_void) -> WaveliftStatus {
        let compiled = |stage| self.shader(stage).map(|(source, launch)| (compile(&source), launch));
        let (program, launch) = compiled(Stage::Vertex).unwrap();
        let (hull, hull_launch) = compiled(Stage::Hull).unzip();
        let hull_launch = hull_launch.as_ref().map_or(null(), std::ptr::from_ref);
        let (assembly, call) = self.assembly();
        let (program, hull, memory) = (Some(&*program), hull.as_deref(), Some(&self.memory));
        c!(wavelift_program_run_draw(
            program,
            &launch,
            hull,
            hull_launch,
            Some(&assembly),
            &call,
            memory,
            rasterize,
            user
        ))
    }
}

/// Adds each primitive's own dwords, and then those of its corners, to a `Vec<u32>`.
unsafe extern "C" fn collect(user: *mut c_void, primitives: *const WaveliftPrimitives) -> bool {
    let (words, batch) = c!((&mut *user.cast::<Vec<u32>>(), &*primitives));
    let vertices = c!(from_raw_parts(batch.vertex_values, batch.vertex_value_count));
    let (own, stride) = (batch.primitive_output_count, batch.vertex_output_count);
    for (index, corners) in c!(from_raw_parts(batch.corners, 3 * batch.count)).chunks(3).enumerate() {
        words.extend(c!(from_raw_parts(batch.primitive_values.add(index * own), own)));
        words.extend(corners.iter().flat_map(|&corner| &vertices[corner as usize * stride..][..stride]));
    }
    c!((*batch.vertex_outputs).kind) == WAVELIFT_OUTPUT_POSITION
}

/// What `collect` should find, by the reference interpreter.
fn expected_words(job: &Job, draw: &Draw) -> Vec<u32> {
    let started =
        |stage, shader| (Program::reference(&job.source(stage, shader)).unwrap(), job.launch(stage, shader, None));
    let hull = draw.hull.as_ref().map(|hull| started(Stage::Hull, hull));
    let (program, launch) = started(Stage::Vertex, &draw.vertex);
    let (assembly, call) = job.assembly(draw).unwrap();
    let mut regions = job.regions.clone();
    let mut memory = job.memory(regions.iter_mut().map(|region| &mut region.bytes[..])).unwrap();
    let mut words = Vec::new();
    let collect = |batch: &Primitives, _: &mut Memory| {
        for (index, corners) in batch.corners.iter().enumerate() {
            words.extend(batch.primitive(index));
            words.extend(corners.iter().flat_map(|&corner| batch.vertex(corner)));
        }
        Ok(())
    };
    let hull = hull.as_ref().map(|(hull, launch)| (hull, launch));
    program.run_draw(&launch, hull, &assembly, &call, &mut memory, collect).unwrap();
    words
}

#[test]
fn a_draw_gives_its_vertices_and_primitives() {
    for name in ["strips-w32", "mesh-primitives-w64", "tess-isolines-w32"] {
        let (guest, mut words) = (Guest::load(name), Vec::<u32>::new());
        ok(guest.run(Some(collect), (&raw mut words).cast()));
        assert!(words.len() > 100 && words == expected_words(&guest.job, guest.draw()), "{name}");
    }
}

#[test]
fn a_rasterizer_can_end_its_draw() {
    unsafe extern "C" fn refuse(_: *mut c_void, _: *const WaveliftPrimitives) -> bool {
        false
    }
    let guest = Guest::load("line-strips-w32");
    fails(guest.run(Some(refuse), null_mut()), WAVELIFT_ERROR_CANCELLED, "rasterizing");
    fails(guest.run(None, null_mut()), WAVELIFT_ERROR_ARGUMENT, "`rasterize` is null");
    let mut info: WaveliftAssemblyInfo = sized();
    ok(c!(wavelift_assembly_info(Some(&guest.assembly().0), &mut info)));
    assert_eq!(info.drawn, WAVELIFT_PRIMITIVE_LINES);
}

#[test]
fn a_draw_with_patches_indices_or_layers_is_captured() {
    for name in ["tess-isolines-w32", "strips-w32", "gs-slices-w64"] {
        let guest = Guest::load(name);
        let &Draw { width, height, layers, .. } = guest.draw();
        let colors = &WAVELIFT_COLOR_FORMAT_RGBA8_UNORM;
        let captured = guest.capture(WaveliftDraw { width, height, layers, colors, color_count: 1, ..sized() });
        let Work::Draw(replayed) = &captured.work else { unreachable!() };
        assert_eq!(replayed.layers, layers);
        assert!(expected_words(&captured, replayed) == expected_words(&guest.job, guest.draw()), "{name}");
        captured.run(&CpuOptions::new(Engine::best())).unwrap();
    }
}

#[test]
fn a_capture_can_draw_to_the_guests_own_targets() {
    // The second has no pixel shader.
    for name in ["msaa-w64", "stencil-only-w64"] {
        let guest = Guest::in_suite("state", name);
        let captured = guest.capture(WaveliftDraw { guest_targets: 1, ..sized() });
        let [got, want] = [&captured, &guest.job].map(|job| job.run(&CpuOptions::new(Engine::best())).unwrap().regions);
        for expectation in &guest.job.expectations {
            assert!(got.contains(&want[expectation.region]), "{name}: {}", want[expectation.region].name);
        }
    }
}

/// Calls a function that fills a struct which starts with its size.
fn described<T>(call: impl FnOnce(*mut T) -> WaveliftStatus) -> T {
    let mut value = sized();
    ok(call(&raw mut value));
    value
}

#[test]
fn a_plan_lists_its_passes_and_each_draws_commands() {
    let guest = Guest::load("tess-triangles-w32");
    let [hull, vertex, pixel] = [Stage::Hull, Stage::Vertex, Stage::Pixel].map(|stage| {
        let (source, launch) = guest.shader(stage).unwrap();
        let (shader, mut resolved) = (analyse(&source), WaveliftResolved::default());
        let user = (&raw const guest.memory).cast_mut().cast();
        ok(c!(wavelift_shader_resolve(
            Some(&shader),
            &launch,
            16,
            Some(wavelift_memory_read),
            user,
            Some(&mut resolved)
        )));
        (shader, launch, resolved)
    });
    let profile = WaveliftProfile(crate::Profile::default());
    let options = WaveliftSpirvOptions { profile: &profile, push_constant_bytes: 128, ..sized() };
    let (assembly, call) = guest.assembly();
    let mut request = WaveliftPlanRequest { assembly: &*assembly, options: &options, ..sized() };
    (request.vertex, request.vertex_resolved) = (&*vertex.0, &vertex.2);
    (request.pixel, request.pixel_resolved) = (&*pixel.0, &pixel.2);
    fails(c!(wavelift_plan_new(&request, Some(&mut MaybeUninit::uninit()))), WAVELIFT_ERROR_ARGUMENT, "hull shader");
    (request.hull, request.hull_resolved) = (&*hull.0, &hull.2);
    let cache = output(|out| c!(wavelift_cache_new(1 << 24, null(), 0, out))).unwrap();
    let [plan, again] = [0; 2].map(|_| output(|out| c!(wavelift_cache_plan(Some(&cache), &request, out))));
    assert_eq!(plan, again);
    c!(wavelift_plan_free(again));

    // The hull shader is a compute pass, and the host tessellates patches of one control point.
    let info = described(|out| c!(wavelift_plan_info(plan, out)));
    assert_eq!((info.way, info.pass_count), (WAVELIFT_WAY_PLAIN, 2));
    let passes = [0, 1].map(|pass| described(|out| c!(wavelift_plan_pass(plan, pass, out))));
    assert_eq!((passes[1].vulkan_topology, passes[1].patch_control_points), (10, 1));
    let modules_of = |pass: u32| {
        let indices = 0..passes[pass as usize].module_count;
        Vec::from_iter(indices.map(|index| described(|out| c!(wavelift_plan_module(plan, pass, index, out)))))
    };
    let stages = [0, 1].map(|pass| Vec::from_iter(modules_of(pass).iter().map(|own| own.vulkan_stage)));
    assert_eq!(stages, [vec![0x20], vec![1, 2, 4, 0x10]]);

    let mut recording = WaveliftRecording::default();
    ok(c!(wavelift_plan_record(plan, &call, 16, Some(&mut recording))));
    let info = described(|out| c!(wavelift_recording_info(Some(&recording), out)));
    assert!(info.step_count == 2 && info.temporary_bytes > 0);
    let steps = [0, 1].map(|index| described(|out| c!(wavelift_recording_step(Some(&recording), index, out))));
    let commands = steps.each_ref().map(|step| (step.pass, step.command, step.source_stages != 0));
    assert_eq!(commands, [(0, WAVELIFT_COMMAND_DISPATCH, false), (1, WAVELIFT_COMMAND_DRAW, true)]);

    // The hull shader is told the draw's count of vertices.
    let (module, mut words) = (modules_of(0)[0].module, [0; 64]);
    let mut fetch = |launch, resolved| {
        c!(wavelift_recording_runtime_words(
            Some(&recording),
            0,
            module,
            launch,
            Some(resolved),
            words.as_mut_ptr(),
            64
        ))
    };
    fails(fetch(&raw const hull.1, &pixel.2), WAVELIFT_ERROR_ARGUMENT, "another shader");
    ok(fetch(&raw const hull.1, &hull.2));
    assert!(words.contains(&call.vertices));
    c!(wavelift_plan_free(plan));
}
