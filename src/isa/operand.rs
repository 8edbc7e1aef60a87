//! Operands, and the types that opcodes give them.
//!
//! An operand names only its first register: its width comes from its [`OperandType`].

use crate::guest::target::WaveSize;

/// Hardware numbers of the scalar registers past s105.
pub mod sgpr {
    pub const VCC_LO: u8 = 106;
    pub const VCC_HI: u8 = 107;
    pub const TTMP0: u8 = 108;
    pub const M0: u8 = 124;
    /// Reads as zero and ignores writes, at any width.
    pub const NULL: u8 = 125;
    pub const EXEC_LO: u8 = 126;
    pub const EXEC_HI: u8 = 127;
    /// One more than the highest number.
    pub const COUNT: usize = 128;
}

/// A source or a destination.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    None,
    /// A scalar register by hardware number; see [`sgpr`].
    Sgpr(u8),
    Vgpr(u8),
    /// An inline integer, -16 to 64.
    Int(i8),
    Float(InlineFloat),
    /// A constant from the instruction stream.
    Literal(u32),
    Special(Special),
}

impl Operand {
    pub const VCC: Self = Self::Sgpr(sgpr::VCC_LO);
    pub const EXEC: Self = Self::Sgpr(sgpr::EXEC_LO);
    pub const NULL: Self = Self::Sgpr(sgpr::NULL);

    /// The register that holds dword `index` of this operand. Anything else, `null` included, stays as it is.
    pub const fn dword(self, index: u8) -> Self {
        match self {
            Self::Sgpr(first) if first != sgpr::NULL => Self::Sgpr(first + index),
            Self::Vgpr(first) => Self::Vgpr(first + index),
            other => other,
        }
    }

    /// The bits of a constant (or `null`) that is read as `ty`: 64 for 64-bit types and masks, otherwise 32, from
    /// which a 16-bit operation selects a half as it does from a register.
    pub fn constant(self, ty: OperandType) -> Option<u64> {
        let wide = matches!(ty, OperandType::B64 | OperandType::I64 | OperandType::F64 | OperandType::Mask);
        Some(match self {
            Self::NULL => 0,
            Self::Int(value) if wide => i64::from(value) as u64,
            Self::Int(value) => u64::from(i32::from(value) as u32),
            Self::Float(value) if wide => value.f64_bits(),
            Self::Float(value) if matches!(ty, OperandType::F16 | OperandType::F16x2) => value.f16_bits().into(),
            Self::Float(value) => value.f32_bits().into(),
            Self::Literal(value) if ty == OperandType::F64 => u64::from(value) << 32,
            Self::Literal(value) if ty == OperandType::I64 => i64::from(value as i32) as u64,
            Self::Literal(value) => value.into(),
            _ => return None,
        })
    }
}

/// An inline float constant, in the order of the operand codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

impl InlineFloat {
    pub const ALL: [Self; 9] = {
        use InlineFloat::*;
        [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InverseTwoPi]
    };

    pub fn f16_bits(self) -> u16 {
        [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118][self as usize]
    }

    pub fn f32_bits(self) -> u32 {
        (f64::from_bits(self.f64_bits()) as f32).to_bits()
    }

    pub fn f64_bits(self) -> u64 {
        // The hardware's 1/(2π) is one unit below the nearest double.
        let inverse_two_pi = f64::from_bits(0x3fc4_5f30_6dc9_c882);
        [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, inverse_two_pi][self as usize].to_bits()
    }
}

/// A source that is neither a register nor a constant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
    /// The LDS location that M0 describes.
    LdsDirect,
}

/// How an opcode reads or writes an operand. `B` is plain bits or an unsigned integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum OperandType {
    /// The opcode has no such operand.
    None,
    B16,
    I16,
    F16,
    /// Two 16-bit integers of either sign.
    B16x2,
    F16x2,
    B32,
    I32,
    F32,
    B64,
    I64,
    F64,
    B96,
    B128,
    B256,
    B512,
    /// One bit per lane, in one or two SGPRs.
    Mask,
    /// VGPRs whose number depends on the instruction's fields.
    Varies,
}

impl OperandType {
    /// The number of registers; 0 for `None` and `Varies`.
    #[inline]
    pub const fn dwords(self, wave: WaveSize) -> u8 {
        // Kept out of the match, so that the match compiles to a table.
        let second_half = matches!((self, wave), (Self::Mask, WaveSize::Wave64)) as u8;
        second_half
            + match self {
                Self::None | Self::Varies => 0,
                Self::Mask => 1,
                Self::B16 | Self::I16 | Self::F16 | Self::B16x2 | Self::F16x2 | Self::B32 | Self::I32 | Self::F32 => 1,
                Self::B64 | Self::I64 | Self::F64 => 2,
                Self::B96 => 3,
                Self::B128 => 4,
                Self::B256 => 8,
                Self::B512 => 16,
            }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F16x2 | Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether the value fills half a register.
    pub fn is_16_bit(self) -> bool {
        matches!(self, Self::B16 | Self::I16 | Self::F16)
    }
}
