//! Running vertex and pixel shaders on the CPU.

use std::mem::MaybeUninit;

use super::arguments::{array, array_mut, item, required, usage};
use super::error::{WaveliftStatus, call};
use super::memory::WaveliftMemory;
use super::program::WaveliftProgram;
use super::resources::{WaveliftLaunch, read_launch};
use crate::{Quad, Result, Vertex};

/// The kinds of dword that a vertex or pixel starts with.
pub type WaveliftInput = u8;
/// 1 in a vertex or a covered pixel, and 0 in a helper. It is always the first input.
pub const WAVELIFT_INPUT_LIVE: WaveliftInput = 0;
/// The vertex's index.
pub const WAVELIFT_INPUT_VERTEX_INDEX: WaveliftInput = 1;
/// The instance's index.
pub const WAVELIFT_INPUT_INSTANCE_INDEX: WaveliftInput = 2;
/// The f32 weight of the triangle's second (`component` 0) or third vertex. `variant` is 0 at the centre, 1 at a covered
/// point and 2 at the sample, and 3 more if it is linear on screen.
pub const WAVELIFT_INPUT_BARYCENTRIC: WaveliftInput = 3;
/// Parameter `index` at the triangle's vertex number `variant`.
pub const WAVELIFT_INPUT_PER_VERTEX: WaveliftInput = 4;
/// Parameter `index` at the provoking vertex.
pub const WAVELIFT_INPUT_FLAT: WaveliftInput = 5;
/// Parameter `index`, interpolated as `variant` says for a barycentric. Only SPIR-V modules have these.
pub const WAVELIFT_INPUT_INTERPOLATED: WaveliftInput = 6;
/// Vulkan's `FragCoord`.
pub const WAVELIFT_INPUT_FRAG_COORD: WaveliftInput = 7;
/// 1 on a front face, and otherwise 0.
pub const WAVELIFT_INPUT_FRONT_FACING: WaveliftInput = 8;
/// The index of the sample that is being shaded.
pub const WAVELIFT_INPUT_SAMPLE_INDEX: WaveliftInput = 9;
/// One bit for each covered sample.
pub const WAVELIFT_INPUT_SAMPLE_MASK: WaveliftInput = 10;
/// The layer that is being drawn to.
pub const WAVELIFT_INPUT_LAYER: WaveliftInput = 11;
/// The f32 position within a point.
pub const WAVELIFT_INPUT_POINT_COORD: WaveliftInput = 12;
/// A dword of the vertex attribute at location `index`. Only SPIR-V modules have these.
pub const WAVELIFT_INPUT_ATTRIBUTE: WaveliftInput = 13;
/// The id of the thread's primitive or patch.
pub const WAVELIFT_INPUT_PRIMITIVE_ID: WaveliftInput = 14;
/// The f32 u (`component` 0) or v of a domain shader's vertex.
pub const WAVELIFT_INPUT_TESS_COORD: WaveliftInput = 15;
/// The place of that vertex's patch in its hull group.
pub const WAVELIFT_INPUT_PATCH_IN_GROUP: WaveliftInput = 16;
/// The id of that vertex's patch.
pub const WAVELIFT_INPUT_PATCH_ID: WaveliftInput = 17;

/// The kinds of dword that a vertex or pixel ends with.
pub type WaveliftOutput = u8;
/// 1 if the pixel survives. On the CPU it is a pixel shader's first output.
pub const WAVELIFT_OUTPUT_KEEP: WaveliftOutput = 0;
/// The f32 position in clip space.
pub const WAVELIFT_OUTPUT_POSITION: WaveliftOutput = 1;
/// The f32 size of a point.
pub const WAVELIFT_OUTPUT_POINT_SIZE: WaveliftOutput = 2;
/// The layer to draw to.
pub const WAVELIFT_OUTPUT_LAYER: WaveliftOutput = 3;
/// The viewport's index.
pub const WAVELIFT_OUTPUT_VIEWPORT: WaveliftOutput = 4;
/// The f32 clip distance `index`.
pub const WAVELIFT_OUTPUT_CLIP_DISTANCE: WaveliftOutput = 5;
/// The f32 cull distance `index`.
pub const WAVELIFT_OUTPUT_CULL_DISTANCE: WaveliftOutput = 6;
/// Parameter `index`, for the pixel shader.
pub const WAVELIFT_OUTPUT_PARAMETER: WaveliftOutput = 7;
/// The colour of target `index`. `variant` is 0 for f32, 1 for u32, 2 for i32, and 3 for whatever the target holds.
pub const WAVELIFT_OUTPUT_COLOR: WaveliftOutput = 8;
/// The f32 depth.
pub const WAVELIFT_OUTPUT_DEPTH: WaveliftOutput = 9;
/// The stencil reference.
pub const WAVELIFT_OUTPUT_STENCIL: WaveliftOutput = 10;
/// One bit for each sample to write.
pub const WAVELIFT_OUTPUT_SAMPLE_MASK: WaveliftOutput = 11;
/// Parameter `index`, which belongs to a primitive and not to a vertex.
pub const WAVELIFT_OUTPUT_PRIMITIVE_PARAMETER: WaveliftOutput = 12;
/// A thread's primitive, as `exp prim` takes it.
pub const WAVELIFT_OUTPUT_PRIMITIVE: WaveliftOutput = 13;
/// How many vertices and primitives a group exports, as `MSG_GS_ALLOC_REQ` takes them.
pub const WAVELIFT_OUTPUT_COUNTS: WaveliftOutput = 14;

/// One dword of a vertex's or a pixel's inputs or outputs. Fields that its kind does not use are 0.
#[repr(C)]
pub struct WaveliftSlot {
    /// A `WaveliftInput` or a `WaveliftOutput`.
    pub kind: u8,
    /// The number of its parameter, target or distance.
    pub index: u8,
    /// 0 to 3, for x to w.
    pub component: u8,
    /// As its kind says.
    pub variant: u8,
}

/// The constants above follow the IR's attributes, and a test holds them together.
pub(super) fn slot(attr: u32) -> WaveliftSlot {
    let [kind, index, component, variant] = attr.to_le_bytes();
    WaveliftSlot { kind, index, component, variant }
}

pub(super) fn give_slot(attr: u32, out: Option<&mut MaybeUninit<WaveliftSlot>>) -> Result<()> {
    required(out, "out")?.write(slot(attr));
    Ok(())
}

/// One of a program's inputs, in the order that batches hold them.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_program_input(
    program: Option<&WaveliftProgram>,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftSlot>>,
) -> WaveliftStatus {
    call(|| give_slot(item(&required(program, "program")?.0.interface().inputs, index)?.attr(), out))
}

/// One of a program's outputs, in the order that batches hold them.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_program_output(
    program: Option<&WaveliftProgram>,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftSlot>>,
) -> WaveliftStatus {
    call(|| give_slot(item(&required(program, "program")?.0.interface().outputs, index)?.attr(), out))
}

/// A vertex to shade.
#[repr(C)]
pub struct WaveliftVertex {
    /// Its index, without any base that the shader adds itself.
    pub index: u32,
    /// Its instance's index, likewise.
    pub instance: u32,
}

/// Shades vertices on this thread. For each in turn, `outputs` gets one dword for each of the program's outputs. An
/// NGG shader that works on whole primitives needs `wavelift_program_run_draw`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_run_vertices(
    program: Option<&WaveliftProgram>,
    launch: *const WaveliftLaunch,
    vertex_count: usize,
    vertices: *const WaveliftVertex,
    outputs: *mut u32,
    memory: Option<&WaveliftMemory>,
) -> WaveliftStatus {
    call(|| {
        let program = &required(program, "program")?.0;
        let output_count = product(vertex_count, program.interface().outputs.len())?;
        // SAFETY: the caller vouches for all of these until we return, and both vertex types are two dwords.
        unsafe {
            let vertices = array(vertices.cast::<Vertex>(), vertex_count, "vertices")?;
            let outputs = zeroed(outputs, output_count)?;
            let mut memory = required(memory, "memory")?.borrow();
            program.run_vertices(&read_launch(launch)?, vertices, outputs, &mut memory)
        }
    })
}

/// Shades quads on this thread. For each in turn, `inputs` holds four dwords for each of the program's inputs, and
/// `outputs` gets four for each of its outputs: top left, top right, bottom left, bottom right. Helper pixels need their
/// inputs too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_run_quads(
    program: Option<&WaveliftProgram>,
    launch: *const WaveliftLaunch,
    quad_count: usize,
    inputs: *const u32,
    outputs: *mut u32,
    memory: Option<&WaveliftMemory>,
) -> WaveliftStatus {
    call(|| {
        let program = &required(program, "program")?.0;
        let input_count = product(quad_count, program.interface().inputs.len())?;
        let output_count = product(quad_count, program.interface().outputs.len())?;
        // SAFETY: the caller vouches for all of these until we return.
        unsafe {
            let inputs = array(inputs.cast::<Quad>(), input_count, "inputs")?;
            let outputs = zeroed(outputs.cast(), output_count)?;
            let mut memory = required(memory, "memory")?.borrow();
            program.run_quads(&read_launch(launch)?, inputs, outputs, &mut memory)
        }
    })
}

fn product(count: usize, slots: usize) -> Result<usize> {
    count.checked_mul(slots).ok_or_else(|| usage(format!("a batch cannot have {count} items")))
}

/// # Safety
/// As for `array_mut`.
unsafe fn zeroed<'a, T: bytemuck::Zeroable>(outputs: *mut T, count: usize) -> Result<&'a mut [T]> {
    // SAFETY: the caller vouches for the room, and zeros are a valid `T`.
    unsafe {
        let room = array_mut(outputs, count, "outputs")?;
        room.as_mut_ptr().write_bytes(0, count);
        Ok(std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), count))
    }
}
