//! Calls the C functions as C would. `examples/cpp` covers the header and linking.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use super::batch::*;
use super::bindings::*;
use super::cache::*;
use super::cancel::*;
use super::capture::*;
use super::device::*;
use super::error::*;
use super::log::*;
use super::memory::*;
use super::module::*;
use super::options::*;
use super::profile::*;
use super::program::*;
use super::reflection::*;
use super::regions::*;
use super::resources::*;
use super::shader::*;
use crate::{ColorType, Interpolation, StageInput, StageOutput};

/// Each test passes only null pointers and pointers to its own live data.
macro_rules! c {
    ($call:expr) => {{
        #[allow(unused_unsafe)]
        // SAFETY: as above.
        let result = unsafe { $call };
        result
    }};
}

mod draws;
mod header;
mod hosts;
mod state;

const RAM: u64 = 0x1_0000;
/// v_lshlrev_b32 v1, 2, v0; global_store_dword v1, v0, s[0:1]; s_endpgm
const STORE_IDS: &[u32] = &[0x3402_0082, 0xdc70_8000, 0x0000_0001, 0xbf81_0000];
const COMPUTE: &[WaveliftRegister] = &[
    WaveliftRegister { address: 0x2e13, value: 2 << 1 },
    WaveliftRegister { address: 0x2e07, value: 32 },
    WaveliftRegister { address: 0x1234, value: 7 },
];

fn message() -> String {
    c!(CStr::from_ptr(wavelift_last_error().message)).to_str().unwrap().to_owned()
}

#[track_caller]
fn ok(status: WaveliftStatus) {
    assert_eq!(status, WAVELIFT_OK, "{}", message());
}

#[track_caller]
fn fails(status: WaveliftStatus, want: WaveliftStatus, part: &str) {
    assert_eq!([status, wavelift_last_error().status], [want; 2], "{}", message());
    assert!(message().contains(part), "{}", message());
}

#[track_caller]
fn output<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> WaveliftStatus) -> T {
    let mut out = MaybeUninit::uninit();
    ok(call(Some(&mut out)));
    c!(out.assume_init())
}

/// A zeroed struct that starts with its size.
fn sized<T>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    c!(value.as_mut_ptr().cast::<u32>().write(size_of::<T>() as u32));
    c!(value.assume_init())
}

fn source(stage: WaveliftStage, code: &[u32], registers: &[WaveliftRegister]) -> WaveliftSource {
    let code_bytes = size_of_val(code);
    let register_count = registers.len();
    let code = code.as_ptr().cast();
    let registers = registers.as_ptr();
    WaveliftSource { stage, wave_size: 32, code, code_bytes, registers, register_count, ..sized() }
}

fn analyse(source: &WaveliftSource) -> Box<WaveliftShader> {
    output(|out| c!(wavelift_shader_analyse(source, out))).unwrap()
}

fn compile(source: &WaveliftSource) -> Box<WaveliftProgram> {
    let general = WaveliftResolved::default();
    output(|out| wavelift_shader_compile(Some(&analyse(source)), Some(&general), WAVELIFT_ENGINE_BEST, out)).unwrap()
}

fn launch(user_data: &[u32]) -> WaveliftLaunch {
    WaveliftLaunch { user_data: user_data.as_ptr(), user_data_count: user_data.len() as u32, ..sized() }
}

#[test]
fn structs_of_the_first_header_still_work() {
    let first_source = std::mem::offset_of!(WaveliftSource, distinct_pointers) as u32;
    let program = compile(&WaveliftSource { size: first_source, ..source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE) });
    let mut ram = [9_u32; 32];
    let mut memory = WaveliftMemory::default();
    let user_data = [RAM as u32, 0];
    ok(c!(wavelift_memory_map(Some(&mut memory), RAM, ram.as_mut_ptr().cast(), 128, true)));
    // What lies behind the old struct must not be read.
    let size = std::mem::offset_of!(WaveliftLaunch, threads) as u32;
    let launch = WaveliftLaunch { size, threads: std::ptr::dangling(), ..launch(&user_data) };
    ok(c!(wavelift_program_dispatch(Some(&program), &launch, 1, 1, 1, Some(&memory), 1)));
    assert_eq!(ram[5], 5);
}

#[test]
fn a_register_offset_without_its_base_is_refused() {
    let source = source(WAVELIFT_STAGE_PIXEL, STORE_IDS, &[WaveliftRegister { address: 0x1b3, value: 2 }]);
    assert_eq!(
        c!(wavelift_shader_analyse(&source, Some(&mut MaybeUninit::uninit()))),
        super::error::WAVELIFT_ERROR_ARGUMENT
    );
}

#[test]
fn a_null_argument_is_an_error() {
    let statuses = c!([
        wavelift_shader_analyse(null(), None),
        wavelift_shader_analyse(null(), Some(&mut MaybeUninit::uninit())),
        wavelift_memory_new(None),
        wavelift_memory_map(None, 0, null(), 4, true),
        wavelift_memory_map(Some(&mut WaveliftMemory::default()), 0, null(), 4, true),
        wavelift_memory_unmap(None, 0),
        wavelift_memory_map_gds(Some(&mut WaveliftMemory::default()), null_mut(), crate::GDS_BYTES),
        wavelift_shader_workgroups(None, None, None, None),
        wavelift_resolved_new(None),
        wavelift_shader_resolve(None, null(), 1, None, null_mut(), None),
        wavelift_shader_resolve(None, &launch(&[]), 1, None, null_mut(), None),
        wavelift_resolved_key(None, None),
        wavelift_resolved_descriptor(None, 0, None),
        wavelift_resolved_buffer(None, 0, None),
        wavelift_profile_named(null(), Some(&mut MaybeUninit::uninit())),
        wavelift_profile_from_vulkan(null_mut(), null_mut(), null_mut(), Some(&mut MaybeUninit::uninit())),
        wavelift_profile_set(None, null(), null()),
        wavelift_shader_emit(None, None, &sized(), Some(&mut MaybeUninit::uninit())),
        wavelift_module_reflection(null(), null_mut()),
        wavelift_module_binding(null(), 0, null_mut()),
        wavelift_module_input(null(), 0, None),
        wavelift_module_output(null(), 0, None),
        wavelift_module_feature(null(), 0, None),
        wavelift_module_runtime_words(null(), null(), None, null_mut(), 1),
        wavelift_module_json(null(), null_mut(), 1, None),
        wavelift_region_table(null(), 1, null_mut(), 1, None),
        wavelift_cache_new(0, null(), 0, None),
        wavelift_cache_module(None, None, None, null(), Some(&mut MaybeUninit::uninit())),
        wavelift_cache_statistics(None, null_mut()),
        wavelift_shader_compile(None, None, 0, Some(&mut MaybeUninit::uninit())),
        wavelift_program_info(None, null_mut()),
        wavelift_program_dispatch(None, null(), 1, 1, 1, None, 1),
        wavelift_program_start(None, &launch(&[]), 1, 1, 1, None, Some(&mut MaybeUninit::uninit())),
        wavelift_dispatch_work(None),
        wavelift_dispatch_finish(None),
        wavelift_cancel_new(None),
        wavelift_cancel_set(None, true),
        wavelift_program_input(None, 0, None),
        wavelift_program_output(None, 0, None),
        wavelift_program_run_vertices(None, null(), 1, null(), null_mut(), None),
        wavelift_program_run_quads(None, null(), 1, null(), null_mut(), None),
    ]);
    assert_eq!(statuses, statuses.map(|_| WAVELIFT_ERROR_ARGUMENT));
    assert_eq!(message(), "`program` is null");
    assert!(!c!(wavelift_memory_read(null_mut(), 0, null_mut(), 4)));
    c!(wavelift_module_free(null()));
}

#[test]
fn an_error_has_a_status_a_message_and_a_pc() {
    let mut out = MaybeUninit::<Option<Box<WaveliftShader>>>::uninit();
    c!(out.as_mut_ptr().write_bytes(0xff, 1));
    let damaged = [0xbf80_0000, u32::MAX];
    let status = c!(wavelift_shader_analyse(&source(WAVELIFT_STAGE_COMPUTE, &damaged, COMPUTE), Some(&mut out)));
    fails(status, WAVELIFT_ERROR_INVALID_SHADER, "unknown opcode");
    assert_eq!(wavelift_last_error().pc, 4);
    assert!(c!(out.assume_init_read()).is_none());

    fails(
        c!(wavelift_shader_analyse(&source(9, STORE_IDS, COMPUTE), Some(&mut out))),
        WAVELIFT_ERROR_ARGUMENT,
        "stage",
    );
    assert_eq!(wavelift_last_error().pc, WAVELIFT_NO_PC);
    fails(call(|| panic!("a bug")), WAVELIFT_ERROR_INTERNAL, "a bug");
    assert_eq!(std::thread::spawn(|| wavelift_last_error().status).join().unwrap(), WAVELIFT_OK);
}

#[test]
fn structs_from_a_later_header_work_while_their_new_fields_are_zero() {
    #[repr(C)]
    struct Later<T>(T, u64);
    let try_with = |size: usize, new_field| {
        let later = Later(WaveliftSource { size: size as u32, ..source(0, STORE_IDS, COMPUTE) }, new_field);
        let mut out = MaybeUninit::uninit();
        let status = c!(wavelift_shader_analyse((&raw const later).cast(), Some(&mut out)));
        drop(c!(out.assume_init()));
        status
    };
    ok(try_with(size_of::<Later<WaveliftSource>>(), 0));
    fails(try_with(size_of::<Later<WaveliftSource>>(), 1), WAVELIFT_ERROR_ARGUMENT, "this version");
    fails(try_with(0, 0), WAVELIFT_ERROR_ARGUMENT, "`source->size` is 0");

    let cache = output(|out| c!(wavelift_cache_new(0, null(), 0, out))).unwrap();
    let mut later = Later(WaveliftCacheStatistics { size: 40, misses: 9, ..sized() }, 9);
    ok(c!(wavelift_cache_statistics(Some(&cache), (&raw mut later).cast())));
    assert_eq!((later.0.size, later.0.misses, later.1), (40, 0, 0));
}

#[test]
fn a_table_reads_across_adjacent_regions_and_not_past_them() {
    let bytes = [1_u8, 2, 3, 4, 5, 6];
    let mut memory = WaveliftMemory::default();
    ok(c!(wavelift_memory_map(Some(&mut memory), 13, bytes[3..].as_ptr().cast(), 3, false)));
    ok(c!(wavelift_memory_map(Some(&mut memory), 10, bytes.as_ptr().cast(), 3, false)));
    for address in [8, 15, u64::MAX - 1] {
        let status = c!(wavelift_memory_map(Some(&mut memory), address, bytes.as_ptr().cast(), 3, false));
        fails(status, WAVELIFT_ERROR_ARGUMENT, "overlaps");
    }
    let read = |memory: &mut WaveliftMemory, address| {
        let mut into = [0_u8; 4];
        c!(wavelift_memory_read((&raw mut *memory).cast(), address, into.as_mut_ptr().cast(), 4)).then_some(into)
    };
    assert_eq!([9, 11, 13].map(|address| read(&mut memory, address)), [None, Some([2, 3, 4, 5]), None]);
    ok(wavelift_memory_unmap(Some(&mut memory), 13));
    assert_eq!(read(&mut memory, 11), None);
    fails(wavelift_memory_unmap(Some(&mut memory), 11), WAVELIFT_ERROR_ARGUMENT, "no region");
}

#[test]
fn a_module_describes_itself() {
    let shader = analyse(&source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE));
    let general = WaveliftResolved::default();
    let mut profile = output(|out| c!(wavelift_profile_named(c"AMD".as_ptr(), out))).unwrap();
    let emit = |profile: &WaveliftProfile, out: Option<&mut _>| {
        let options = WaveliftSpirvOptions { profile, first_binding: 5, push_constant_bytes: 4, ..sized() };
        c!(wavelift_shader_emit(Some(&shader), Some(&general), &options, out))
    };
    let module = output(|out| emit(&profile, out));
    let mut reflection: WaveliftReflection = sized();
    ok(c!(wavelift_module_reflection(module, &mut reflection)));
    assert_eq!((reflection.narrowed, reflection.workgroup_size), (true, [32, 1, 1]));
    assert_eq!((reflection.push_constant_words, reflection.overflow_words, reflection.binding_count), (1, 1, 2));

    let mut binding: WaveliftBinding = sized();
    let mut resources = [0, 1].map(|index| {
        ok(c!(wavelift_module_binding(module, index, &mut binding)));
        assert_eq!(binding.binding, 5 + index);
        (binding.resource, binding.written)
    });
    resources.sort_unstable();
    assert_eq!(resources, [(WAVELIFT_RESOURCE_REGION_TABLE, true), (WAVELIFT_RESOURCE_OVERFLOW, false)]);
    fails(c!(wavelift_module_binding(module, 2, &mut binding)), WAVELIFT_ERROR_ARGUMENT, "only 2");
    let feature = |index| output(|out| c!(wavelift_module_feature(module, index, out)));
    let names = (0..reflection.feature_count).map(|index| c!(CStr::from_ptr(feature(index).name.as_ptr()).to_owned()));
    assert!(names.collect::<Vec<_>>().contains(&c"bufferDeviceAddress".to_owned()));

    let mut words = [0; 2];
    let mut fill =
        |room| c!(wavelift_module_runtime_words(module, &launch(&[7, 8]), Some(&general), words.as_mut_ptr(), room));
    fails(fill(1), WAVELIFT_ERROR_ARGUMENT, "at least 2");
    ok(fill(2));
    words.sort_unstable();
    assert_eq!(words, [7, 8]);

    let mut text = vec![1_u8; output(|length| c!(wavelift_module_json(module, null_mut(), 0, length)))];
    output(|length| c!(wavelift_module_json(module, text.as_mut_ptr().cast(), text.len(), length)));
    let json: serde_json::Value = serde_json::from_slice(CStr::from_bytes_with_nul(&text).unwrap().to_bytes()).unwrap();
    assert_eq!(json["stage"], "compute");
    c!(wavelift_module_free(module));

    ok(c!(wavelift_profile_set(Some(&mut profile), c"device_addresses".as_ptr(), c"false".as_ptr())));
    fails(emit(&profile, Some(&mut MaybeUninit::uninit())), WAVELIFT_ERROR_HOST_LACKS, "the host lacks");
    for (field, value) in [(c"wings", c"true"), (c"float64", c"7"), (c"float64", c"")] {
        let status = c!(wavelift_profile_set(Some(&mut profile), field.as_ptr(), value.as_ptr()));
        fails(status, WAVELIFT_ERROR_ARGUMENT, field.to_str().unwrap());
    }
}

#[test]
fn the_callers_threads_run_a_dispatch_and_see_its_fault() {
    static PROGRAM: std::sync::OnceLock<Box<WaveliftProgram>> = std::sync::OnceLock::new();
    let program = &**PROGRAM.get_or_init(|| compile(&source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE)));
    let mut ram = [9_u32; 32];
    let mut run = |writable| {
        let mut memory = WaveliftMemory::default();
        ok(c!(wavelift_memory_map(Some(&mut memory), RAM, ram.as_mut_ptr().cast(), 128, writable)));
        let user_data = [RAM as u32, 0];
        let dispatch =
            output(|out| c!(wavelift_program_start(Some(program), &launch(&user_data), 1, 1, 1, Some(&memory), out)));
        ok(wavelift_dispatch_work(dispatch.as_deref()));
        wavelift_dispatch_finish(dispatch)
    };
    fails(run(false), WAVELIFT_ERROR_FAULT, "`global_store_dword v1, v0, s[0:1]`: store to 0x10000");
    assert_eq!(wavelift_last_error().pc, 4);
    ok(run(true));
    assert!(ram.into_iter().eq(0..32));
}

#[test]
fn a_timeout_or_a_flag_stops_a_loop() {
    let program = compile(&source(WAVELIFT_STAGE_COMPUTE, &[0xbf82_ffff], COMPUTE));
    let cancel = output(|out| wavelift_cancel_new(out)).unwrap();
    ok(wavelift_cancel_set(Some(&cancel), true));
    for launch in
        [WaveliftLaunch { timeout_microseconds: 1, ..sized() }, WaveliftLaunch { cancel: &*cancel, ..sized() }]
    {
        let status =
            c!(wavelift_program_dispatch(Some(&program), &launch, 1, 1, 1, Some(&WaveliftMemory::default()), 1));
        fails(status, WAVELIFT_ERROR_CANCELLED, "s_branch");
    }
}

fn output_index(program: &WaveliftProgram, kind: WaveliftOutput) -> (usize, usize) {
    let mut info: WaveliftProgramInfo = sized();
    ok(c!(wavelift_program_info(Some(program), &mut info)));
    let is_wanted = |index| output(|out| wavelift_program_output(Some(program), index, out)).kind == kind;
    ((0..info.output_count).position(is_wanted).unwrap(), info.output_count as usize)
}

#[test]
fn batches_of_vertices_and_quads_run() {
    let memory = WaveliftMemory::default();
    let launch = launch(&[]);
    // exp pos0 v0, v0, v0, v0 done; s_endpgm
    let program = compile(&source(WAVELIFT_STAGE_VERTEX, &[0xf800_08cf, 0, 0xbf81_0000], &[]));
    let (position, stride) = output_index(&program, WAVELIFT_OUTPUT_POSITION);
    let vertices = [5, 6].map(|index| WaveliftVertex { index, instance: 0 });
    let mut outputs = vec![0; 2 * stride];
    ok(c!(wavelift_program_run_vertices(
        Some(&program),
        &launch,
        2,
        vertices.as_ptr(),
        outputs.as_mut_ptr(),
        Some(&memory)
    )));
    assert_eq!([outputs[position], outputs[stride + position]], [5, 6]);

    // exp mrt0 v0, off, off, off done vm; s_endpgm, with the pixel's x in v0
    let registers = [(0xa1b3, 1 << 8), (0xa1b4, 1 << 8), (0xa1c5, 1), (0xa08f, 1)];
    let registers = registers.map(|(address, value)| WaveliftRegister { address, value });
    let program = compile(&source(WAVELIFT_STAGE_PIXEL, &[0xf800_1801, 0, 0xbf81_0000], &registers));
    assert_eq!(output(|out| wavelift_program_input(Some(&program), 1, out)).kind, WAVELIFT_INPUT_FRAG_COORD);
    let (color, stride) = output_index(&program, WAVELIFT_OUTPUT_COLOR);
    let xs = [0.5_f32, 1.5, 0.5, 1.5].map(f32::to_bits);
    let inputs = [[1, 1, 1, 0], xs];
    let mut outputs = vec![[0_u32; 4]; stride];
    ok(c!(wavelift_program_run_quads(
        Some(&program),
        &launch,
        1,
        inputs.as_ptr().cast(),
        outputs.as_mut_ptr().cast(),
        Some(&memory)
    )));
    assert_eq!((outputs[0], &outputs[color][..3]), ([1, 1, 1, 0], &xs[..3]));
}

#[test]
fn slot_constants_follow_the_attributes() {
    let parameter = 7;
    let component = 2;
    let interpolation = Interpolation::LinearCentroid;
    for (attr, want) in [
        (StageInput::Live.attr(), [WAVELIFT_INPUT_LIVE, 0, 0, 0]),
        (StageInput::VertexIndex.attr(), [WAVELIFT_INPUT_VERTEX_INDEX, 0, 0, 0]),
        (StageInput::InstanceIndex.attr(), [WAVELIFT_INPUT_INSTANCE_INDEX, 0, 0, 0]),
        (StageInput::Barycentric { interpolation, component: 1 }.attr(), [WAVELIFT_INPUT_BARYCENTRIC, 0, 1, 4]),
        (StageInput::PerVertex { parameter, component, vertex: 1 }.attr(), [WAVELIFT_INPUT_PER_VERTEX, 7, 2, 1]),
        (StageInput::Flat { parameter, component }.attr(), [WAVELIFT_INPUT_FLAT, 7, 2, 0]),
        (
            StageInput::Interpolated { parameter, component, interpolation }.attr(),
            [WAVELIFT_INPUT_INTERPOLATED, 7, 2, 4],
        ),
        (StageInput::FragCoord(2).attr(), [WAVELIFT_INPUT_FRAG_COORD, 0, 2, 0]),
        (StageInput::FrontFacing.attr(), [WAVELIFT_INPUT_FRONT_FACING, 0, 0, 0]),
        (StageInput::SampleIndex.attr(), [WAVELIFT_INPUT_SAMPLE_INDEX, 0, 0, 0]),
        (StageInput::SampleMask.attr(), [WAVELIFT_INPUT_SAMPLE_MASK, 0, 0, 0]),
        (StageInput::Layer.attr(), [WAVELIFT_INPUT_LAYER, 0, 0, 0]),
        (StageInput::PointCoord(1).attr(), [WAVELIFT_INPUT_POINT_COORD, 0, 1, 0]),
        (StageInput::PrimitiveId.attr(), [WAVELIFT_INPUT_PRIMITIVE_ID, 0, 0, 0]),
        (StageInput::TessCoord(1).attr(), [WAVELIFT_INPUT_TESS_COORD, 0, 1, 0]),
        (StageInput::PatchInGroup.attr(), [WAVELIFT_INPUT_PATCH_IN_GROUP, 0, 0, 0]),
        (StageInput::PatchId.attr(), [WAVELIFT_INPUT_PATCH_ID, 0, 0, 0]),
        (StageOutput::Keep.attr(), [WAVELIFT_OUTPUT_KEEP, 0, 0, 0]),
        (StageOutput::Position(2).attr(), [WAVELIFT_OUTPUT_POSITION, 0, 2, 0]),
        (StageOutput::PointSize.attr(), [WAVELIFT_OUTPUT_POINT_SIZE, 0, 0, 0]),
        (StageOutput::Layer.attr(), [WAVELIFT_OUTPUT_LAYER, 0, 0, 0]),
        (StageOutput::Viewport.attr(), [WAVELIFT_OUTPUT_VIEWPORT, 0, 0, 0]),
        (StageOutput::ClipDistance(7).attr(), [WAVELIFT_OUTPUT_CLIP_DISTANCE, 7, 0, 0]),
        (StageOutput::CullDistance(7).attr(), [WAVELIFT_OUTPUT_CULL_DISTANCE, 7, 0, 0]),
        (StageOutput::Parameter { parameter, component }.attr(), [WAVELIFT_OUTPUT_PARAMETER, 7, 2, 0]),
        (StageOutput::Color { target: 7, component, ty: ColorType::Sint }.attr(), [WAVELIFT_OUTPUT_COLOR, 7, 2, 2]),
        (StageOutput::Depth.attr(), [WAVELIFT_OUTPUT_DEPTH, 0, 0, 0]),
        (StageOutput::Stencil.attr(), [WAVELIFT_OUTPUT_STENCIL, 0, 0, 0]),
        (StageOutput::SampleMask.attr(), [WAVELIFT_OUTPUT_SAMPLE_MASK, 0, 0, 0]),
        (
            StageOutput::PrimitiveParameter { parameter, component }.attr(),
            [WAVELIFT_OUTPUT_PRIMITIVE_PARAMETER, 7, 2, 0],
        ),
        (StageOutput::Primitive.attr(), [WAVELIFT_OUTPUT_PRIMITIVE, 0, 0, 0]),
        (StageOutput::Counts.attr(), [WAVELIFT_OUTPUT_COUNTS, 0, 0, 0]),
    ] {
        assert_eq!(attr.to_le_bytes(), want);
    }
}

#[test]
fn log_lines_go_to_the_callback_until_it_is_removed() {
    unsafe extern "C" fn record(user: *mut c_void, level: WaveliftLogLevel, line: *const c_char) {
        let (lines, line) = c!((&*user.cast::<Mutex<Vec<(u32, String)>>>(), CStr::from_ptr(line)));
        lines.lock().unwrap().push((level, line.to_string_lossy().into_owned()));
    }
    let lines = Mutex::new(Vec::<(u32, String)>::new());
    let log_some = || {
        tracing::warn!(count = 3, "a test's line");
        tracing::info!("a test's detail");
    };
    ok(c!(wavelift_set_log(WAVELIFT_LOG_WARNING, Some(record), (&raw const lines).cast_mut().cast())));
    log_some();
    ok(c!(wavelift_set_log(WAVELIFT_LOG_TRACE, None, null_mut())));
    log_some();
    let ours: Vec<_> =
        lines.into_inner().unwrap().into_iter().filter(|(_, line)| line.starts_with("a test's")).collect();
    assert_eq!(ours, [(WAVELIFT_LOG_WARNING, "a test's line count=3".to_owned())]);
}

#[test]
fn a_dispatch_and_a_draw_are_captured() {
    let ram = [7u8; 128];
    let folder = tempfile::tempdir().unwrap();
    let path = std::ffi::CString::new(folder.path().to_str().unwrap()).unwrap();
    let mut memory = WaveliftMemory::default();
    ok(c!(wavelift_memory_map(Some(&mut memory), RAM, ram.as_ptr().cast(), ram.len(), false)));
    let (read, user): (WaveliftRead, _) = (Some(wavelift_memory_read), (&raw mut memory).cast());
    let compute = source(WAVELIFT_STAGE_COMPUTE, STORE_IDS, COMPUTE);
    let launch = launch(&[RAM as u32, 0]);
    ok(c!(wavelift_capture_dispatch(&compute, &launch, 1, 1, 1, read, user, path.as_ptr())));
    let job = crate::job::Job::load(&folder).unwrap();
    let run = job.run(&crate::runner::CpuOptions::new(crate::Engine::best())).unwrap();
    assert_eq!((&job.regions[0].bytes[..], run.regions[0].bytes[124]), (&ram[..], 31));

    let [vertex, pixel] =
        [WAVELIFT_STAGE_VERTEX, WAVELIFT_STAGE_PIXEL].map(|stage| source(stage, &STORE_IDS[3..], &[]));
    let mut draw = WaveliftDraw { vertices: 3, instances: 1, width: 4, height: 2, depth: 1, ..sized() };
    draw.vertex = &vertex;
    draw.pixel = &pixel;
    draw.vertex_launch = &launch;
    draw.pixel_launch = &launch;
    draw.colors = &WAVELIFT_COLOR_FORMAT_RGBA32_UINT;
    draw.color_count = 1;
    ok(c!(wavelift_capture_draw(&draw, read, user, path.as_ptr())));
    let job = crate::job::Job::load(&folder).unwrap();
    assert_eq!(job.regions.iter().map(|region| region.bytes.len()).collect::<Vec<_>>(), [128, 32]);
    draw.pixel = &vertex;
    fails(c!(wavelift_capture_draw(&draw, read, user, path.as_ptr())), WAVELIFT_ERROR_ARGUMENT, "not a pixel one");
    fails(c!(wavelift_capture_draw(&draw, read, user, null())), WAVELIFT_ERROR_ARGUMENT, "`folder` is null");
}
