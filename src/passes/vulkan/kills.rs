//! Finds out that a pixel shader keeps every covered pixel. It then needs no kill, which would cost early depth tests.

use crate::analysis::{Analyses, always_keeps};
use crate::ir::Function;
use crate::ir::stage::StageOutput;

pub fn kills(function: &mut Function, analyses: &Analyses) {
    if always_keeps(function, &analyses.dominators(function)) {
        function.retain(|function, value| function.stage_output(value) != Some(StageOutput::Keep));
        function.info.keeps_every_pixel = true;
    }
}
