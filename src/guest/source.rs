//! A shader as the hardware is given it.

use super::code::{Code, Links};
use super::draw_sgprs::DrawSgprs;
use super::registers::fields::{dispatch_initiator, ps_in_control, shader_stages_en};
use super::registers::{Field, Register, RegisterScope, Registers};
use super::target::{Stage, Target, WaveSize};
use crate::error::Result;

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
    /// The lanes in each of its waves. A register that also gives them must agree.
    pub wave: WaveSize,
    /// The hardware registers. Those of other stages are ignored.
    pub registers: &'s Registers,
    /// The embedder's word that pointers which the shader takes from different places never reach the same bytes, as
    /// with C's `restrict`. Kernels on raw pointers then need less care for the order of their lanes, and more of them
    /// are narrowed. It is off by default.
    pub distinct_pointers: bool,
    /// For a hull or vertex shader of indirect draws, the user SGPRs that the draw fills. A module from
    /// [`Shader::emit`](crate::Shader::emit) then takes them from Vulkan's draw, which has to get the guest's bases. On the
    /// CPU they are the launch's, as ever.
    pub draw_sgprs: DrawSgprs,
    /// What resolving has found. `code` then ends in their pieces.
    pub(crate) links: &'s Links,
}

impl<'s> Source<'s> {
    /// A shader that starts at the first byte of `code`.
    pub fn new(code: &'s [u8], target: Target, stage: Stage, wave: WaveSize, registers: &'s Registers) -> Self {
        Self {
            code,
            entry: 0,
            target,
            stage,
            wave,
            registers,
            distinct_pointers: false,
            draw_sgprs: DrawSgprs::default(),
            links: Links::NONE,
        }
    }

    pub(crate) fn image(&self) -> Code<'s> {
        Code { bytes: self.code, links: self.links, ignores_traps: false }
    }

    pub(crate) fn is_ngg(&self) -> bool {
        let stages = self.registers.get(Register::VgtShaderStagesEn);
        match self.stage {
            Stage::Vertex => shader_stages_en::PRIMGEN_EN.is_set(stages),
            Stage::Compute | Stage::Hull | Stage::Pixel => false,
        }
    }

    /// Whether a register can change what any code means in its stage, as its other registers set that up.
    pub(crate) fn may_depend_on(&self, register: Register) -> bool {
        let applies = match (register.scope(), self.stage) {
            (RegisterScope::LegacyVertex, _) => !self.is_ngg(),
            // A legacy vertex shader is the same for every topology.
            (RegisterScope::Ngg | RegisterScope::Group, Stage::Vertex) => self.is_ngg(),
            _ => true,
        };
        applies && register.matters_to(self.stage)
    }

    /// `draw_sgprs`, in the stages that a draw gives them to.
    pub(crate) fn own_draw_sgprs(&self) -> DrawSgprs {
        match self.stage {
            Stage::Hull | Stage::Vertex => self.draw_sgprs,
            Stage::Compute | Stage::Pixel => DrawSgprs::default(),
        }
    }

    /// Refuses the registers that no code can be translated under.
    pub(crate) fn check_registers(&self) -> Result<()> {
        for (register, value) in self.registers.iter() {
            let applies = match register.scope() {
                // It is checked when the shader reads its attribute.
                RegisterScope::Attribute => false,
                // It is checked if the shader runs in groups, and that needs it.
                RegisterScope::Group => false,
                _ => self.may_depend_on(register),
            };
            if applies {
                register.check(value)?;
            }
        }
        self.draw_sgprs.check()?;
        self.check_wave_size()
    }

    fn check_wave_size(&self) -> Result<()> {
        let (register, field) = wave32_field(self.stage, self.is_ngg());
        match self.registers.given(register) {
            Some(value) if field.is_set(value) != (self.wave == WaveSize::Wave32) => Err(field.refusal(register)),
            _ => Ok(()),
        }
    }
}

/// The field that is set if a stage runs in waves of 32, and its register.
pub(crate) fn wave32_field(stage: Stage, is_ngg: bool) -> (Register, Field) {
    match stage {
        Stage::Compute => (Register::ComputeDispatchInitiator, dispatch_initiator::CS_W32_EN),
        Stage::Vertex if is_ngg => (Register::VgtShaderStagesEn, shader_stages_en::GS_W32_EN),
        Stage::Vertex => (Register::VgtShaderStagesEn, shader_stages_en::VS_W32_EN),
        Stage::Hull => (Register::VgtShaderStagesEn, shader_stages_en::HS_W32_EN),
        Stage::Pixel => (Register::SpiPsInControl, ps_in_control::PS_W32_EN),
    }
}
