//! The GFX10 hardware registers that say how a shader is launched, as an emulator has them.
//!
//! Names are AMD's. An address counts dwords, as PM4 packets and PAL's metadata do: shader registers start at
//! 0x2c00 and context registers at 0xa000. This module only stores values; their bit fields are read where they
//! matter.

use std::fmt;

use crate::target::Stage;

macro_rules! register_table {
    ($($variant:ident = $name:literal at $address:literal,)*) => {
        /// A hardware register that wavelift reads.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Register {
            $(#[doc = concat!("`", $name, "`, at ", stringify!($address), ".")] $variant,)*
        }

        impl Register {
            /// Every register.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// AMD's name, such as `COMPUTE_PGM_RSRC1`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The address in dwords, such as 0x2e12.
            pub const fn address(self) -> u32 {
                match self {
                    $(Self::$variant => $address,)*
                }
            }

            /// The register at a dword address, or `None` for one that wavelift does not read.
            pub const fn from_address(address: u32) -> Option<Self> {
                match address {
                    $($address => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

register_table! {
    ComputeDispatchInitiator = "COMPUTE_DISPATCH_INITIATOR" at 0x2e00,
    ComputeNumThreadX = "COMPUTE_NUM_THREAD_X" at 0x2e07,
    ComputeNumThreadY = "COMPUTE_NUM_THREAD_Y" at 0x2e08,
    ComputeNumThreadZ = "COMPUTE_NUM_THREAD_Z" at 0x2e09,
    ComputePgmRsrc1 = "COMPUTE_PGM_RSRC1" at 0x2e12,
    ComputePgmRsrc2 = "COMPUTE_PGM_RSRC2" at 0x2e13,
    ComputePgmRsrc3 = "COMPUTE_PGM_RSRC3" at 0x2e28,
    ComputeTmpringSize = "COMPUTE_TMPRING_SIZE" at 0x2e18,
    VgtShaderStagesEn = "VGT_SHADER_STAGES_EN" at 0xa2d5,
    VgtGsOnchipCntl = "VGT_GS_ONCHIP_CNTL" at 0xa291,
    SpiShaderPgmRsrc1Vs = "SPI_SHADER_PGM_RSRC1_VS" at 0x2c4a,
    SpiShaderPgmRsrc2Vs = "SPI_SHADER_PGM_RSRC2_VS" at 0x2c4b,
    SpiShaderPgmRsrc1Gs = "SPI_SHADER_PGM_RSRC1_GS" at 0x2c8a,
    SpiShaderPgmRsrc2Gs = "SPI_SHADER_PGM_RSRC2_GS" at 0x2c8b,
    SpiVsOutConfig = "SPI_VS_OUT_CONFIG" at 0xa1b1,
    SpiShaderPosFormat = "SPI_SHADER_POS_FORMAT" at 0xa1c3,
    PaClVsOutCntl = "PA_CL_VS_OUT_CNTL" at 0xa207,
    SpiShaderPgmRsrc1Ps = "SPI_SHADER_PGM_RSRC1_PS" at 0x2c0a,
    SpiShaderPgmRsrc2Ps = "SPI_SHADER_PGM_RSRC2_PS" at 0x2c0b,
    SpiPsInputEna = "SPI_PS_INPUT_ENA" at 0xa1b3,
    SpiPsInputAddr = "SPI_PS_INPUT_ADDR" at 0xa1b4,
    SpiPsInControl = "SPI_PS_IN_CONTROL" at 0xa1b6,
    SpiBarycCntl = "SPI_BARYC_CNTL" at 0xa1b8,
    SpiShaderColFormat = "SPI_SHADER_COL_FORMAT" at 0xa1c5,
    SpiShaderZFormat = "SPI_SHADER_Z_FORMAT" at 0xa1c4,
    CbShaderMask = "CB_SHADER_MASK" at 0xa08f,
    DbShaderControl = "DB_SHADER_CONTROL" at 0xa203,
    SpiTmpringSize = "SPI_TMPRING_SIZE" at 0xa1ba,
    TaBcBaseAddr = "TA_BC_BASE_ADDR" at 0xa020,
    TaBcBaseAddrHi = "TA_BC_BASE_ADDR_HI" at 0xa021,
    TaCsBcBaseAddr = "TA_CS_BC_BASE_ADDR" at 0xc380,
    TaCsBcBaseAddrHi = "TA_CS_BC_BASE_ADDR_HI" at 0xc381,
    SpiPsInputCntl0 = "SPI_PS_INPUT_CNTL_0" at 0xa191,
    SpiPsInputCntl1 = "SPI_PS_INPUT_CNTL_1" at 0xa192,
    SpiPsInputCntl2 = "SPI_PS_INPUT_CNTL_2" at 0xa193,
    SpiPsInputCntl3 = "SPI_PS_INPUT_CNTL_3" at 0xa194,
    SpiPsInputCntl4 = "SPI_PS_INPUT_CNTL_4" at 0xa195,
    SpiPsInputCntl5 = "SPI_PS_INPUT_CNTL_5" at 0xa196,
    SpiPsInputCntl6 = "SPI_PS_INPUT_CNTL_6" at 0xa197,
    SpiPsInputCntl7 = "SPI_PS_INPUT_CNTL_7" at 0xa198,
    SpiPsInputCntl8 = "SPI_PS_INPUT_CNTL_8" at 0xa199,
    SpiPsInputCntl9 = "SPI_PS_INPUT_CNTL_9" at 0xa19a,
    SpiPsInputCntl10 = "SPI_PS_INPUT_CNTL_10" at 0xa19b,
    SpiPsInputCntl11 = "SPI_PS_INPUT_CNTL_11" at 0xa19c,
    SpiPsInputCntl12 = "SPI_PS_INPUT_CNTL_12" at 0xa19d,
    SpiPsInputCntl13 = "SPI_PS_INPUT_CNTL_13" at 0xa19e,
    SpiPsInputCntl14 = "SPI_PS_INPUT_CNTL_14" at 0xa19f,
    SpiPsInputCntl15 = "SPI_PS_INPUT_CNTL_15" at 0xa1a0,
    SpiPsInputCntl16 = "SPI_PS_INPUT_CNTL_16" at 0xa1a1,
    SpiPsInputCntl17 = "SPI_PS_INPUT_CNTL_17" at 0xa1a2,
    SpiPsInputCntl18 = "SPI_PS_INPUT_CNTL_18" at 0xa1a3,
    SpiPsInputCntl19 = "SPI_PS_INPUT_CNTL_19" at 0xa1a4,
    SpiPsInputCntl20 = "SPI_PS_INPUT_CNTL_20" at 0xa1a5,
    SpiPsInputCntl21 = "SPI_PS_INPUT_CNTL_21" at 0xa1a6,
    SpiPsInputCntl22 = "SPI_PS_INPUT_CNTL_22" at 0xa1a7,
    SpiPsInputCntl23 = "SPI_PS_INPUT_CNTL_23" at 0xa1a8,
    SpiPsInputCntl24 = "SPI_PS_INPUT_CNTL_24" at 0xa1a9,
    SpiPsInputCntl25 = "SPI_PS_INPUT_CNTL_25" at 0xa1aa,
    SpiPsInputCntl26 = "SPI_PS_INPUT_CNTL_26" at 0xa1ab,
    SpiPsInputCntl27 = "SPI_PS_INPUT_CNTL_27" at 0xa1ac,
    SpiPsInputCntl28 = "SPI_PS_INPUT_CNTL_28" at 0xa1ad,
    SpiPsInputCntl29 = "SPI_PS_INPUT_CNTL_29" at 0xa1ae,
    SpiPsInputCntl30 = "SPI_PS_INPUT_CNTL_30" at 0xa1af,
    SpiPsInputCntl31 = "SPI_PS_INPUT_CNTL_31" at 0xa1b0,
}

impl Register {
    /// The register with AMD's name `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|register| register.name().eq_ignore_ascii_case(name))
    }

    /// Whether it can change what a shader of `stage` means.
    pub fn matters_to(self, stage: Stage) -> bool {
        use Register::*;
        let owner = match self {
            SpiTmpringSize | TaBcBaseAddr | TaBcBaseAddrHi => return stage != Stage::Compute,
            TaCsBcBaseAddr | TaCsBcBaseAddrHi => Stage::Compute,
            VgtShaderStagesEn | VgtGsOnchipCntl | SpiShaderPgmRsrc1Vs | SpiShaderPgmRsrc2Vs | SpiShaderPgmRsrc1Gs
            | SpiShaderPgmRsrc2Gs | SpiVsOutConfig | SpiShaderPosFormat | PaClVsOutCntl => Stage::Vertex,
            _ if self.name().starts_with("COMPUTE_") => Stage::Compute,
            _ => Stage::Pixel,
        };
        stage == owner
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
    /// One bit for each register that was set.
    written: u64,
}

const _: () = assert!(Register::ALL.len() <= u64::BITS as usize);

impl Registers {
    /// No register set.
    pub const fn new() -> Self {
        Self { values: [0; Register::ALL.len()], written: 0 }
    }

    /// The register's value, or 0 if it was never set.
    pub const fn get(&self, register: Register) -> u32 {
        self.values[register as usize]
    }

    /// Whether the register was set, to 0 or to anything else.
    pub const fn is_set(&self, register: Register) -> bool {
        self.written >> register as u32 & 1 != 0
    }

    /// Gives the register a value.
    pub const fn set(&mut self, register: Register, value: u32) -> &mut Self {
        self.values[register as usize] = value;
        self.written |= 1 << register as u32;
        self
    }

    /// The registers that were set, with their values, in the order of [`Register::ALL`].
    pub fn iter(&self) -> impl Iterator<Item = (Register, u32)> {
        Register::ALL.iter().filter(|&&register| self.is_set(register)).map(|&register| (register, self.get(register)))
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
