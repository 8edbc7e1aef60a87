//! The GFX10 hardware registers that say how a shader is launched, as an emulator has them.
//!
//! Names are AMD's. An address counts dwords, as PM4 packets and PAL's metadata do: shader registers start at
//! 0x2c00 and context registers at 0xa000. Every bit of every register is reserved, or in a field of `fields.rs` or
//! `draw_fields.rs`, and `docs/registers.md` is the manual.

mod draw_fields;
mod field;
pub(crate) mod fields;
#[cfg(test)]
mod reference;
mod table;

use std::fmt;

use super::target::Stage;
use crate::error::{Error, Result};
pub(crate) use field::Field;
use field::Treatment;
pub use table::Register;
pub(crate) use table::RegisterScope;

impl Register {
    /// The register with AMD's name `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|register| register.name().eq_ignore_ascii_case(name))
    }

    /// Whether it can change what a shader of `stage` means.
    pub fn matters_to(self, stage: Stage) -> bool {
        use RegisterScope::*;
        let scope = self.scope();
        match stage {
            Stage::Compute => matches!(scope, Compute),
            Stage::Vertex => matches!(scope, Graphics | Geometry | Vertex | LegacyVertex | Ngg | Group),
            Stage::Hull => matches!(scope, Graphics | Geometry | Hull | Group),
            Stage::Pixel => matches!(scope, Graphics | Pixel | Attribute),
        }
    }

    fn fields(self) -> impl Iterator<Item = Field> {
        self.groups().iter().copied().flatten().copied()
    }

    /// Refuses a value that sets a reserved bit, or a field that is refused whatever the shader does.
    pub(crate) fn check(self, value: u32) -> Result<()> {
        if value & self.reserved() != 0 {
            return Err(Error::Register { register: self.name(), reason: "a reserved bit is set" });
        }
        match self.fields().find(|field| field.treatment == Treatment::Refused && field.is_set(value)) {
            Some(field) => Err(field.refusal(self)),
            None => Ok(()),
        }
    }

    /// A value, without the bits that [`check`](Self::check) refuses.
    #[cfg(feature = "job")]
    pub(crate) fn without_refused(self, value: u32) -> u32 {
        let refused = self.fields().filter(|field| field.treatment == Treatment::Refused);
        refused.fold(value & !self.reserved(), |value, field| value & !field.mask())
    }

    /// The register that lies `distance` dwords behind it, as those of a later target or viewport do.
    pub(crate) fn plus(self, distance: u32) -> Self {
        Self::from_address(self.address() + distance).expect("the table has every register of a row")
    }

    /// `SPI_PS_INPUT_CNTL_n` for pixel shader attribute `n`, or `None` from 32 up.
    pub fn spi_ps_input_cntl(attribute: u32) -> Option<Self> {
        if attribute < 32 { Self::from_address(Self::SpiPsInputCntl0.address() + attribute) } else { None }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The values of the hardware registers. One that was never set reads as 0.
///
/// ```
/// use wavelift::{Register, Registers};
///
/// let mut registers = Registers::new();
/// registers.set(Register::ComputeNumThreadX, 64);
/// assert_eq!(registers.get(Register::ComputeNumThreadX), 64);
/// assert!(!registers.is_set(Register::ComputeNumThreadY));
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Registers {
    values: [u32; Register::ALL.len()],
    /// A bit for each register that was set.
    written: [u64; Register::ALL.len().div_ceil(64)],
}

impl Registers {
    /// No register set.
    pub const fn new() -> Self {
        Self { values: [0; Register::ALL.len()], written: [0; Register::ALL.len().div_ceil(64)] }
    }

    /// The register's value, or 0 if it was never set.
    pub const fn get(&self, register: Register) -> u32 {
        self.values[register as usize]
    }

    /// Whether the register was set, to 0 or to anything else.
    pub const fn is_set(&self, register: Register) -> bool {
        self.written[register as usize / 64] >> (register as usize % 64) & 1 != 0
    }

    /// The register's value, unless it was left out and so says nothing.
    pub(crate) fn given(&self, register: Register) -> Option<u32> {
        self.is_set(register).then(|| self.get(register))
    }

    /// The f32 in a register, or `default` if it was left out.
    pub(crate) fn float_or(&self, register: Register, default: f32) -> f32 {
        self.given(register).map_or(default, f32::from_bits)
    }

    /// The value of a register that has passed [`Register::check`].
    pub(crate) fn checked(&self, register: Register) -> Result<u32> {
        register.check(self.get(register))?;
        Ok(self.get(register))
    }

    /// The address that two registers hold in units of 256 bytes.
    pub(crate) fn base_address(&self, [low, high]: [Register; 2]) -> u64 {
        u64::from(self.get(low)) << 8 | u64::from(fields::base_hi::BASE.of(self.get(high))) << 40
    }

    /// Gives the register a value.
    pub const fn set(&mut self, register: Register, value: u32) -> &mut Self {
        self.values[register as usize] = value;
        self.written[register as usize / 64] |= 1 << (register as usize % 64);
        self
    }

    /// The registers that were set, with their values, in the order of [`Register::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Register, u32)> {
        let words = Register::ALL.chunks(64).zip(self.written).filter(|&(_, written)| written != 0);
        let registers = words.flat_map(|(registers, _)| registers).filter(|&&register| self.is_set(register));
        registers.map(|&register| (register, self.get(register)))
    }
}

impl Default for Registers {
    fn default() -> Self {
        Self::new()
    }
}

impl FromIterator<(Register, u32)> for Registers {
    fn from_iter<I: IntoIterator<Item = (Register, u32)>>(values: I) -> Self {
        let mut registers = Self::new();
        for (register, value) in values {
            registers.set(register, value);
        }
        registers
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (register, value) in self.iter() {
            map.entry(&format_args!("{register}"), &format_args!("{value:#x}"));
        }
        map.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_register_is_found_by_name_and_address() {
        for &register in Register::ALL {
            assert_eq!(Register::from_name(&register.name().to_lowercase()), Some(register));
            assert_eq!(Register::from_address(register.address()), Some(register));
        }
        assert_eq!(Register::from_name("COMPUTE_PGM_RSRC"), None);
        assert_eq!(Register::from_address(0x2e01), None);
    }

    #[test]
    fn each_bit_of_each_register_is_in_one_field_or_reserved() {
        for &register in Register::ALL {
            let mut covered = register.reserved();
            for field in register.fields() {
                assert_eq!(covered & field.mask(), 0, "{register}: {}", field.text);
                covered |= field.mask();
            }
            assert_eq!(covered, u32::MAX, "{register}");
        }
    }

    #[test]
    fn pixel_inputs_are_indexed() {
        for attribute in 0..32 {
            let register = Register::spi_ps_input_cntl(attribute).unwrap();
            assert_eq!(register.name(), format!("SPI_PS_INPUT_CNTL_{attribute}"));
        }
        assert_eq!(Register::spi_ps_input_cntl(32), None);
    }

    #[test]
    fn zero_differs_from_unset() {
        let registers = Registers::from_iter([(Register::SpiPsInputCntl31, 0), (Register::ComputePgmRsrc2, 0x84)]);
        assert!(registers.is_set(Register::SpiPsInputCntl31));
        assert!(!registers.is_set(Register::SpiPsInputCntl30));
        assert_eq!(format!("{registers:?}"), "{COMPUTE_PGM_RSRC2: 0x84, SPI_PS_INPUT_CNTL_31: 0x0}");
    }
}
