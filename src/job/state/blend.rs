//! How a pixel's colours reach their targets: write masks, blending and logic operations.

use super::{ALPHA, COLOR_STRIDE, PixelFormat, RenderTarget, Role};
use crate::guest::registers::Field;
use crate::guest::registers::fields::{blend_control, color_attrib, color_control, color_info, target_mask};
use crate::isa::Numeric;
use crate::{Error, Interface, Register, Registers, Result, StageOutput};

/// The `ROP3` that writes the source as it is.
const COPY: u32 = 0xcc;

pub struct Blending {
    /// One for each colour target, in their order.
    pub writes: Vec<ColorWrite>,
    pub constant: [f32; 4],
}

#[derive(Clone, Copy)]
pub struct ColorWrite {
    /// The number of the target, and of the shader's output.
    pub index: u8,
    pub format: PixelFormat,
    /// A bit for each component that may be written.
    pub mask: u8,
    /// For red, green and blue, and for alpha.
    pub equations: Option<[Equation; 2]>,
    /// The truth table of a logic operation, whose index is 2 for the source's bit plus 1 for the target's.
    pub logic: Option<u8>,
}

#[derive(Clone, Copy)]
pub struct Equation {
    pub function: BlendFunction,
    /// What the shader's colour and the target's are multiplied by.
    pub factors: [Factor; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlendFunction {
    Add,
    Subtract,
    /// The target's term less the shader's.
    ReverseSubtract,
    /// This and the next ignore the factors.
    Min,
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Factor {
    pub source: Source,
    /// Every component takes the source's alpha.
    pub is_alpha: bool,
    /// It is 1 less the source.
    pub is_inverse: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Zero,
    Shader,
    /// The shader's second colour.
    Second,
    Target,
    Constant,
    /// The least of the shader's alpha and 1 less the target's. For alpha itself it is 1.
    Saturate,
}

/// A bit for each component of a colour target that the registers let be written.
pub(super) fn write_mask(registers: &Registers, index: u8) -> u8 {
    if registers.given(Register::CbColorControl).is_some_and(|control| !color_control::MODE.is_set(control)) {
        return 0;
    }
    let all =
        registers.given(Register::CbTargetMask).unwrap_or(!0) & registers.given(Register::CbShaderMask).unwrap_or(!0);
    target_mask::TARGET_ENABLE.nibble(index).of(all) as u8
}

impl Blending {
    pub(super) fn new(registers: &Registers, targets: &[RenderTarget]) -> Result<Self> {
        let control = registers.checked(Register::CbColorControl)?;
        if color_control::MODE.of(control) > 1 {
            return Err(color_control::MODE.refusal(Register::CbColorControl));
        }
        let mut writes = Vec::new();
        for target in targets {
            if let Role::Color(index) = target.role {
                writes.push(ColorWrite::new(registers, index, target.format)?);
            }
        }
        let constant = [0, 1, 2, 3].map(|component| registers.float_or(Register::CbBlendRed.plus(component), 0.0));
        let mut this = Self { writes, constant };
        if this.is_dual_source() {
            // The shader's second output is no colour of the second target.
            for write in &mut this.writes[1..] {
                write.mask = 0;
            }
        }
        Ok(this)
    }

    pub fn is_dual_source(&self) -> bool {
        let mut factors = self.writes.iter().flat_map(|write| write.equations).flatten().flat_map(|it| it.factors);
        factors.any(|factor| factor.source == Source::Second)
    }
}

impl ColorWrite {
    fn new(registers: &Registers, index: u8, format: PixelFormat) -> Result<Self> {
        use blend_control::*;
        let register = Register::CbBlend0Control.plus(index.into());
        let control = registers.get(register);
        let own = |first: Register| registers.get(first.plus(COLOR_STRIDE * u32::from(index)));
        let numeric = format.format.numeric;
        let mask = write_mask(registers, index) & format.components();
        if format.has_shared_exponent() && mask != 0 && mask != format.components() {
            let reason = "TARGET_ENABLE: the components of a target with a shared exponent are written together";
            return Err(Error::Register { register: Register::CbTargetMask.name(), reason });
        }

        let is_opaque =
            format.components() >> ALPHA == 0 || color_attrib::FORCE_DST_ALPHA_1.is_set(own(Register::CbColor0Attrib));
        let equation = |[function, source, target]: [Field; 3], is_alpha: bool| {
            let factor = |field: Field| {
                let factor =
                    Factor::new(field.of(control)).filter(|factor| factor.source != Source::Second || index == 0);
                Ok(factor.ok_or(field.refusal(register))?.simplified(is_alpha, is_opaque))
            };
            let function = BlendFunction::new(function.of(control)).ok_or(function.refusal(register))?;
            Ok::<_, Error>(Equation { function, factors: [factor(source)?, factor(target)?] })
        };
        let is_bypassed = format.format.is_integer() || color_info::BLEND_BYPASS.is_set(own(Register::CbColor0Info));
        let mut equations = None;
        if ENABLE.is_set(control) && !is_bypassed {
            let of_color = [COLOR_COMB_FCN, COLOR_SRCBLEND, COLOR_DESTBLEND];
            let of_alpha = if SEPARATE_ALPHA_BLEND.is_set(control) {
                [ALPHA_COMB_FCN, ALPHA_SRCBLEND, ALPHA_DESTBLEND]
            } else {
                of_color
            };
            equations = Some([equation(of_color, false)?, equation(of_alpha, true)?]);
        }

        let rop = registers.given(Register::CbColorControl).map_or(COPY, |control| color_control::ROP3.of(control));
        let has_logic =
            rop != COPY && !DISABLE_ROP3.is_set(control) && !matches!(numeric, Numeric::Float | Numeric::Srgb);
        if has_logic && (rop >> 4 != rop & 15 || equations.is_some()) {
            return Err(color_control::ROP3.refusal(Register::CbColorControl));
        }
        Ok(Self { index, format, mask, equations, logic: has_logic.then_some(rop as u8 & 15) })
    }

    /// A bit for each component that a pixel shader writes. One that it does not export keeps its value.
    pub fn written_by(&self, pixel: &Interface) -> u8 {
        let exported = pixel.outputs.iter().filter_map(|output| match *output {
            StageOutput::Color { target, component, .. } if target == self.index => Some(1 << component),
            _ => None,
        });
        exported.fold(0, |all, bit| all | bit) & self.mask
    }

    /// Whether what is written depends on what the target holds.
    pub fn reads_target(&self) -> bool {
        self.equations.is_some() || self.logic.is_some()
    }
}

impl BlendFunction {
    fn new(number: u32) -> Option<Self> {
        [Self::Add, Self::Subtract, Self::Min, Self::Max, Self::ReverseSubtract].get(number as usize).copied()
    }
}

impl Factor {
    const fn constant(is_one: bool) -> Self {
        Self { source: Source::Zero, is_alpha: false, is_inverse: is_one }
    }

    /// The hardware numbers most factors in pairs: a source, and then its inverse.
    fn new(number: u32) -> Option<Self> {
        let (source, is_alpha, first) = match number {
            0 | 1 => (Source::Zero, false, 0),
            2 | 3 => (Source::Shader, false, 2),
            4 | 5 => (Source::Shader, true, 4),
            6 | 7 => (Source::Target, true, 6),
            8 | 9 => (Source::Target, false, 8),
            10 => (Source::Saturate, false, 10),
            13 | 14 => (Source::Constant, false, 13),
            15 | 16 => (Source::Second, false, 15),
            17 | 18 => (Source::Second, true, 17),
            19 | 20 => (Source::Constant, true, 19),
            _ => return None,
        };
        Some(Self { source, is_alpha, is_inverse: number != first })
    }

    /// The same factor in the equation of colour or of alpha, with a target's alpha of 1 folded in if it `is_opaque`.
    fn simplified(self, in_alpha: bool, is_opaque: bool) -> Self {
        match self.source {
            Source::Saturate if in_alpha => Self::constant(true),
            Source::Saturate if is_opaque => Self::constant(false),
            Source::Target if is_opaque && (self.is_alpha || in_alpha) => Self::constant(!self.is_inverse),
            _ => self,
        }
    }
}
