//! The tests of depth and stencil.

use super::{RenderTarget, Role};
use crate::guest::registers::fields::depth_control::*;
use crate::guest::registers::fields::{depth_view, stencil_control, stencil_ref_mask, write_base};
use crate::{Register, Registers, Result};

/// Only what the draw has a target for.
pub struct DepthStencil {
    pub depth: Option<Comparison>,
    pub writes_depth: bool,
    /// The least and the greatest stored depth that pass.
    pub bounds: Option<[f32; 2]>,
    /// For the front and for the back.
    pub stencil: Option<[StencilFace; 2]>,
}

/// Passes if the new value is less than (bit 0), equal to (bit 1) or greater than (bit 2) the stored one. Vulkan
/// numbers its comparisons alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Comparison(pub u8);

impl Comparison {
    #[cfg(feature = "vulkan")]
    pub const NEVER: Self = Self(0);
    pub const LESS: Self = Self(1);
    pub const NOT_EQUAL: Self = Self(5);
    pub const ALWAYS: Self = Self(7);

    pub fn passes(self, new: u8, stored: u8) -> bool {
        self.0 >> (new.cmp(&stored) as i8 + 1) & 1 != 0
    }
}

#[derive(Debug, Clone, Copy)]
pub struct StencilFace {
    pub comparison: Comparison,
    pub reference: u8,
    pub compare_mask: u8,
    pub write_mask: u8,
    /// What happens where the stencil test fails, where the depth test does, and where both pass.
    pub on_fail: StencilOp,
    pub on_depth_fail: StencilOp,
    pub on_pass: StencilOp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StencilOp {
    Keep,
    Write(u8),
    WriteReference,
    Invert,
    /// Adds a signed amount.
    Add {
        amount: i16,
        wraps: bool,
    },
}

/// `DB_DEPTH_CONTROL`, or what stands for it where it is left out.
pub(super) fn depth_control(registers: &Registers) -> u32 {
    let less_and_written = Z_ENABLE.mask() | Z_WRITE_ENABLE.mask() | ZFUNC.place(Comparison::LESS.0.into());
    registers.given(Register::DbDepthControl).unwrap_or(less_and_written)
}

impl DepthStencil {
    pub(super) fn new(registers: &Registers, targets: &[RenderTarget]) -> Result<Self> {
        use Register::*;
        for register in [DbDepthControl, DbRenderControl, DbRenderOverride] {
            registers.checked(register)?;
        }
        let control = depth_control(registers);
        let view = registers.get(DbDepthView);
        let has = |role| targets.iter().any(|target| target.role == role);
        let depth = (has(Role::Depth) && Z_ENABLE.is_set(control)).then(|| Comparison(ZFUNC.of(control) as u8));
        let writes_depth = depth.is_some() && Z_WRITE_ENABLE.is_set(control) && !depth_view::Z_READ_ONLY.is_set(view);
        let bounds = (has(Role::Depth) && DEPTH_BOUNDS_ENABLE.is_set(control))
            .then(|| [registers.float_or(DbDepthBoundsMin, 0.0), registers.float_or(DbDepthBoundsMax, 1.0)]);
        let mut stencil = None;
        if has(Role::Stencil) {
            stencil = Some([
                StencilFace::new(registers, false)?,
                StencilFace::new(registers, BACKFACE_ENABLE.is_set(control))?,
            ]);
        }
        let this = Self { depth, writes_depth, bounds, stencil };

        for (is_written, read, written) in [
            (writes_depth, DbZReadBase, DbZWriteBase),
            (writes_depth, DbZReadBaseHi, DbZWriteBaseHi),
            (this.writes_stencil(), DbStencilReadBase, DbStencilWriteBase),
            (this.writes_stencil(), DbStencilReadBaseHi, DbStencilWriteBaseHi),
        ] {
            if is_written && registers.given(written).is_some_and(|address| address != registers.get(read)) {
                return Err(write_base::BASE.refusal(written));
            }
        }
        Ok(this)
    }

    pub fn writes_stencil(&self) -> bool {
        self.stencil.iter().flatten().any(|face| face.operations() != [StencilOp::Keep; 3])
    }
}

impl StencilFace {
    fn new(registers: &Registers, is_back: bool) -> Result<Self> {
        use stencil_ref_mask::*;
        let values = registers.get(if is_back { Register::DbStencilrefmaskBf } else { Register::DbStencilrefmask });
        let function = if is_back { STENCILFUNC_BF } else { STENCILFUNC };
        let is_read_only = depth_view::STENCIL_READ_ONLY.is_set(registers.get(Register::DbDepthView));
        let write_mask = if is_read_only { 0 } else { STENCILWRITEMASK.of(values) as u8 };
        let operand = STENCILOPVAL.of(values) as u8;
        let operation = |index: u8| {
            let field = stencil_control::STENCIL_OPS.nibble(3 * u8::from(is_back) + index);
            Ok(match field.of(registers.get(Register::DbStencilControl)) {
                _ if write_mask == 0 => StencilOp::Keep,
                0 => StencilOp::Keep,
                1 => StencilOp::Write(0),
                2 => StencilOp::Write(u8::MAX),
                3 => StencilOp::WriteReference,
                4 => StencilOp::Write(operand),
                7 => StencilOp::Invert,
                number @ (5 | 8) => StencilOp::Add { amount: operand.into(), wraps: number == 8 },
                number @ (6 | 9) => StencilOp::Add { amount: -i16::from(operand), wraps: number == 9 },
                _ => return Err(field.refusal(Register::DbStencilControl)),
            })
        };
        Ok(Self {
            comparison: Comparison(function.of(depth_control(registers)) as u8),
            reference: STENCILTESTVAL.of(values) as u8,
            compare_mask: STENCILMASK.of(values) as u8,
            write_mask,
            on_fail: operation(0)?,
            on_pass: operation(1)?,
            on_depth_fail: operation(2)?,
        })
    }

    pub fn operations(&self) -> [StencilOp; 3] {
        [self.on_fail, self.on_depth_fail, self.on_pass]
    }

    /// The value that an operation leaves.
    pub fn apply(&self, operation: StencilOp, stored: u8, reference: u8) -> u8 {
        let new = match operation {
            StencilOp::Keep => stored,
            StencilOp::Write(value) => value,
            StencilOp::WriteReference => reference,
            StencilOp::Invert => !stored,
            StencilOp::Add { amount, wraps: true } => (i16::from(stored) + amount) as u8,
            StencilOp::Add { amount, wraps: false } => (i16::from(stored) + amount).clamp(0, 255) as u8,
        };
        new & self.write_mask | stored & !self.write_mask
    }
}
