//! A shader as the hardware is given it.

use crate::registers::Registers;
use crate::target::{Stage, Target, WaveSize};

/// Machine code, and the state that decides what it means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source<'s> {
    /// The bytes around the shader, with any constants and functions that it refers to.
    pub code: &'s [u8],
    /// The offset of the first instruction in `code`.
    pub entry: u32,
    /// The chip that the code is for.
    pub target: Target,
    /// The stage that it runs in.
    pub stage: Stage,
    /// The lanes in each of its waves.
    pub wave: WaveSize,
    /// The hardware registers. Those of other stages are ignored.
    pub registers: &'s Registers,
}

impl<'s> Source<'s> {
    /// A shader that starts at the first byte of `code`.
    pub fn new(code: &'s [u8], target: Target, stage: Stage, wave: WaveSize, registers: &'s Registers) -> Self {
        Self { code, entry: 0, target, stage, wave, registers }
    }
}
