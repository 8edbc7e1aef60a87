//! A named run of bits in a register, and what wavelift does about it.

use super::Register;
use crate::error::Error;

/// What wavelift does about a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// The translation does what the hardware does.
    Honoured,
    /// It cannot change the results of a shader that we accept.
    NoEffect,
    /// Any value but 0 is an error.
    Refused,
    /// It is an error where the shader depends on it. The lifter raises that, with `Field::refusal`.
    RefusedIf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub offset: u32,
    pub width: u32,
    pub treatment: Treatment,
    /// AMD's name, a colon, and what the field does or why it is refused.
    pub text: &'static str,
}

impl Field {
    /// Its bits, in their place.
    pub const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.offset
    }

    /// Its value in a register's value.
    pub const fn of(self, register: u32) -> u32 {
        (register & self.mask()) >> self.offset
    }

    /// The bits of a register in which only this field is set, to as much of `value` as fits.
    pub const fn place(self, value: u32) -> u32 {
        value << self.offset & self.mask()
    }

    /// Whether its value in a register's value is not 0.
    pub const fn is_set(self, register: u32) -> bool {
        register & self.mask() != 0
    }

    /// The four bits for one export or target, of a field that has four for each.
    pub const fn nibble(self, index: u8) -> Self {
        Self { offset: self.offset + 4 * index as u32, width: 4, ..self }
    }

    /// The error that names it and its register.
    pub fn refusal(self, register: Register) -> Error {
        Error::Register { register: register.name(), reason: self.text }
    }
}

/// Declares a module of constants for each group of fields, with a list of them all in `FIELDS`.
macro_rules! fields {
    ($(
        $(#[$about:meta])*
        $group:ident { $($name:ident [$high:literal $(: $low:literal)?] $treatment:ident $text:literal;)* }
    )*) => {$(
        $(#[$about])*
        pub mod $group {
            use crate::guest::registers::field::{Field, Treatment};

            $(pub const $name: Field = {
                let bits = [$($low,)? $high];
                Field {
                    offset: bits[0],
                    width: bits[bits.len() - 1] - bits[0] + 1,
                    treatment: Treatment::$treatment,
                    text: concat!(stringify!($name), ": ", $text),
                }
            };)*

            pub const FIELDS: &[Field] = &[$($name),*];
        }
    )*};
}

pub(super) use fields;
