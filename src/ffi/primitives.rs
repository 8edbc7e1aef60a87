//! Running a draw on the CPU as far as the rasterizer.

use std::ffi::c_void;

use super::arguments::required;
use super::assembly::{WaveliftAssembly, WaveliftDrawCall, WaveliftPrimitiveKind, kind_constant, read_draw_call};
use super::batch::{WaveliftSlot, slot};
use super::error::{WaveliftStatus, call};
use super::memory::WaveliftMemory;
use super::program::WaveliftProgram;
use super::resources::{WaveliftLaunch, read_launch};
use crate::{Error, Fault, FaultKind, Memory, Primitives, StageOutput};

/// Some of a draw's primitives, in the order in which they are to be rasterized. Those that were dropped are left out.
#[repr(C)]
pub struct WaveliftPrimitives {
    /// `sizeof(WaveliftPrimitives)` in the library.
    pub size: u32,
    /// What they are.
    pub kind: WaveliftPrimitiveKind,
    /// How many there are.
    pub count: usize,
    /// Three numbers of vertices for each, of which as many count as its kind has. The first provokes.
    pub corners: *const u32,
    /// What each vertex has.
    pub vertex_outputs: *const WaveliftSlot,
    /// How many dwords that is.
    pub vertex_output_count: usize,
    /// Those dwords, for each vertex in turn.
    pub vertex_values: *const u32,
    /// How many there are in all.
    pub vertex_value_count: usize,
    /// What each primitive has: all are `WAVELIFT_OUTPUT_PRIMITIVE_PARAMETER`.
    pub primitive_outputs: *const WaveliftSlot,
    /// How many dwords that is.
    pub primitive_output_count: usize,
    /// Those dwords, for each primitive in turn.
    pub primitive_values: *const u32,
}

/// Takes primitives, which are valid until it returns. It may call `wavelift_program_run_quads` with the draw's memory.
/// If it returns false, the draw ends with `WAVELIFT_ERROR_CANCELLED`.
pub type WaveliftRasterize =
    Option<unsafe extern "C" fn(user: *mut c_void, primitives: *const WaveliftPrimitives) -> bool>;

/// Runs a draw on this thread, with `program` as the last shader before the rasterizer, and gives `rasterize` its
/// primitives a batch at a time. A draw of patches needs its `hull` shader, which writes the guest's own rings. For any
/// other draw, `hull` and `hull_launch` are null. The shaders must have been analysed with the registers of `assembly`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_run_draw(
    program: Option<&WaveliftProgram>,
    launch: *const WaveliftLaunch,
    hull: Option<&WaveliftProgram>,
    hull_launch: *const WaveliftLaunch,
    assembly: Option<&WaveliftAssembly>,
    draw: *const WaveliftDrawCall,
    memory: Option<&WaveliftMemory>,
    rasterize: WaveliftRasterize,
    user: *mut c_void,
) -> WaveliftStatus {
    call(|| {
        let (program, assembly) = (&required(program, "program")?.0, &required(assembly, "assembly")?.0);
        let rasterize = required(rasterize, "rasterize")?;
        // SAFETY: the caller vouches for the structs and the regions until we return.
        let (launch, hull_launch, draw, mut memory) = unsafe {
            let hull_launch = hull.map(|_| read_launch(hull_launch)).transpose()?;
            (read_launch(launch)?, hull_launch, read_draw_call(draw)?, required(memory, "memory")?.borrow())
        };
        let slots = |outputs: &[StageOutput]| Vec::from_iter(outputs.iter().map(|output| slot(output.attr())));
        let (vertex_outputs, primitive_outputs) = program.interface().exported();
        let (vertex_outputs, primitive_outputs) = (slots(vertex_outputs), slots(primitive_outputs));
        let hand_over = |primitives: &Primitives, _: &mut Memory| {
            let primitives = WaveliftPrimitives {
                size: size_of::<WaveliftPrimitives>() as u32,
                kind: kind_constant(primitives.kind),
                count: primitives.corners.len(),
                corners: primitives.corners.as_flattened().as_ptr(),
                vertex_outputs: vertex_outputs.as_ptr(),
                vertex_output_count: vertex_outputs.len(),
                vertex_values: primitives.vertex_values.as_ptr(),
                vertex_value_count: primitives.vertex_values.len(),
                primitive_outputs: primitive_outputs.as_ptr(),
                primitive_output_count: primitive_outputs.len(),
                primitive_values: primitives.primitive_values.as_ptr(),
            };
            // SAFETY: the caller vouches for the callback, and the arrays outlive its call.
            let goes_on = unsafe { rasterize(user, &primitives) };
            if goes_on {
                return Ok(());
            }
            let fault = Fault::new(FaultKind::Cancelled, 0, [0; 3], 0);
            Err(Error::Fault(Fault { instruction: "(rasterizing)".into(), ..fault }))
        };
        let hull = hull.map(|hull| &hull.0).zip(hull_launch.as_ref());
        program.run_draw(&launch, hull, assembly, &draw, &mut memory, hand_over)
    })
}
