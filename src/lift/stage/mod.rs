//! Vertex and pixel shaders: their entry state, interpolation, exports and messages. `docs/stages.md` is the manual.
//!
//! A wave of either stage is a workgroup of its own. An output is a write under a mask, and a pixel survives only
//! through a write of `StageOutput::Keep`, so a lane whose mask is false has no effect.

mod export;
mod interpolate;
mod pixel;
mod vertex;

use super::entry::field;
use super::{Lifter, Setup, unsupported};
use crate::error::Result;
use crate::ir::{Function, Op};
use crate::isa::{Fields, Instruction, Meaning};
use crate::source::Source;
use crate::target::Stage;

pub use vertex::is_ngg;

pub fn setup(source: &Source) -> Result<Setup> {
    if source.stage == Stage::Pixel { pixel::setup(source) } else { vertex::setup(source) }
}

pub fn enter(lifter: &mut Lifter, instructions: &[Instruction]) {
    if lifter.source.stage == Stage::Pixel {
        pixel::enter(lifter);
        export::keep_by_default(lifter, instructions);
    } else {
        vertex::enter(lifter);
    }
}

pub fn lift(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    match instruction.fields {
        Fields::Export(export) => export::lift(lifter, instruction, export),
        Fields::Interpolation(attribute) => interpolate::lift(lifter, instruction, attribute),
        _ => message(lifter, instruction),
    }
}

/// Does what needs the whole function.
pub fn finish(function: &mut Function, source: &Source, instructions: &[Instruction]) -> Result<()> {
    if source.stage == Stage::Compute {
        return Ok(());
    }
    // With one wave in the group, a barrier only orders that wave's accesses.
    if instructions.iter().any(|instruction| instruction.meaning() == Meaning::Barrier) {
        function.retain(|function, value| {
            if function.op(value) == Op::Barrier && function.info.lds_bytes != 0 {
                function.redefine(value, Op::WaveSync, 0, &[]);
            }
            function.op(value) != Op::Barrier
        });
    }
    if is_ngg(source) { vertex::check_passthrough(function, instructions) } else { Ok(()) }
}

/// `RSRC2.USER_SGPR` with its sixth bit, which vertex and pixel shaders keep in one place.
fn user_sgprs(rsrc2: u32) -> u8 {
    (field(rsrc2, 1, 5) | field(rsrc2, 27, 1) << 5).min(32) as u8
}

fn message(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    const INTERRUPT: u16 = 1;
    const GS: u16 = 2;
    const GS_DONE: u16 = 3;
    const ORDERED_PS_DONE: u16 = 7;
    const GS_ALLOC_REQ: u16 = 9;
    let reason = match instruction.immediate() & 15 {
        INTERRUPT => {
            lifter.note("The shader's interrupt messages are dropped.");
            return Ok(());
        }
        // The host allocates the space for outputs itself.
        GS_ALLOC_REQ if is_ngg(lifter.source) => return Ok(()),
        GS_ALLOC_REQ => "only an NGG shader can ask for export space, and the registers do not describe one",
        GS | GS_DONE => "geometry shaders are not translated",
        ORDERED_PS_DONE => "primitive-ordered pixel shading is not translated",
        _ => "the message is for the GPU's scheduler or a debugger",
    };
    Err(unsupported(instruction, reason))
}
