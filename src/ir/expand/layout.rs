//! The bit fields of the float formats, and the tests that need only integer ops.

use crate::ir::{IntoWord, Type, Word};

/// A float format. An f16 lies in the low half of a b32 whose high half is zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FloatLayout {
    pub fraction_bits: u32,
    pub exponent_bits: u32,
}

/// A literal that may not fit a `u32`. It takes the type of the word beside it.
#[derive(Debug, Clone, Copy)]
pub struct Bits(pub u64);

impl<W: Word> IntoWord<W> for Bits {
    #[inline]
    fn beside(self, other: W) -> W {
        other.constant(other.ty(), self.0)
    }
}

impl FloatLayout {
    pub const F16: Self = Self { fraction_bits: 10, exponent_bits: 5 };
    pub const F32: Self = Self { fraction_bits: 23, exponent_bits: 8 };
    pub const F64: Self = Self { fraction_bits: 52, exponent_bits: 11 };

    /// The format that float ops read a value of this type as.
    #[inline]
    pub fn of(ty: Type) -> Self {
        if ty == Type::B64 { Self::F64 } else { Self::F32 }
    }

    /// The exponent field of infinities and NaNs.
    pub const fn top_exponent(self) -> u32 {
        (1 << self.exponent_bits) - 1
    }

    pub const fn bias(self) -> u32 {
        self.top_exponent() / 2
    }

    pub const fn sign(self) -> u64 {
        1 << (self.fraction_bits + self.exponent_bits)
    }

    pub const fn smallest_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    pub const fn infinity(self) -> u64 {
        self.sign() - self.smallest_normal()
    }

    /// The bit that makes a NaN quiet.
    pub const fn quiet(self) -> u64 {
        self.smallest_normal() / 2
    }

    /// The NaN that the guest's invalid operations give.
    pub const fn nan(self) -> u64 {
        self.sign() | self.infinity() | self.quiet()
    }

    /// The bits of the normal number 2^`exponent`.
    pub const fn power(self, exponent: i32) -> u64 {
        (self.bias().wrapping_add_signed(exponent) as u64) << self.fraction_bits
    }

    pub fn magnitude<W: Word>(self, a: W) -> W {
        a.and(Bits(self.sign() - 1))
    }

    /// The exponent field, as a b32.
    pub fn exponent<W: Word>(self, a: W) -> W {
        top_dword(a).field(self.fraction_bits % 32, self.exponent_bits)
    }

    pub fn is_negative<W: Word>(self, a: W) -> W {
        if self == Self::F16 { a.bit(15) } else { top_dword(a).slt(0) }
    }

    /// Whether it is zero or denormal.
    pub fn is_tiny<W: Word>(self, a: W) -> W {
        top_dword(a).and(self.top_exponent() << (self.fraction_bits % 32)).eq(0)
    }

    pub fn is_infinite<W: Word>(self, a: W) -> W {
        self.magnitude(a).eq(Bits(self.infinity()))
    }

    pub fn is_nan<W: Word>(self, a: W) -> W {
        self.magnitude(a).sgt(Bits(self.infinity()))
    }

    pub fn is_signaling<W: Word>(self, a: W) -> W {
        self.magnitude(a.xor(Bits(self.quiet()))).sgt(Bits(self.infinity() | self.quiet()))
    }

    /// A denormal becomes a zero of its sign.
    pub fn flush<W: Word>(self, a: W) -> W {
        self.is_tiny(a).select(a.and(Bits(self.sign())), a)
    }
}

/// The dword that holds a float's sign and exponent.
pub fn top_dword<W: Word>(a: W) -> W {
    if a.ty() == Type::B64 { a.hi() } else { a }
}
