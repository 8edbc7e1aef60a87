//! The registers inside a wave that `s_getreg` and `s_setreg` reach.

/// A bit field of a hardware register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HardwareRegister {
    pub id: u8,
    pub offset: u8,
    /// 1 to 32; the field may run past bit 31.
    pub width: u8,
}

impl HardwareRegister {
    // The ids of the registers that are modelled.
    pub const MODE: u8 = 1;
    pub const STATUS: u8 = 2;
    pub const TRAPSTS: u8 = 3;
    pub const GPR_ALLOC: u8 = 5;
    pub const LDS_ALLOC: u8 = 6;
    pub const SH_MEM_BASES: u8 = 15;
    pub const FLAT_SCRATCH_LO: u8 = 20;
    pub const FLAT_SCRATCH_HI: u8 = 21;
    pub const SHADER_CYCLES: u8 = 29;

    /// The field's bits, in place.
    pub const fn mask(self) -> u32 {
        u32::MAX >> (32 - self.width) << self.offset
    }
}

/// The fields of the MODE register. Those for f64 govern f16 too.
pub mod mode {
    use super::HardwareRegister;

    const fn field(offset: u8, width: u8) -> HardwareRegister {
        HardwareRegister { id: HardwareRegister::MODE, offset, width }
    }

    /// `ROUND` and `DENORM` together, as `RSRC1` gives them.
    pub const FLOAT_MODE: HardwareRegister = field(0, 8);
    /// What `s_round_mode` writes.
    pub const ROUND: HardwareRegister = field(0, 4);
    pub const ROUND_F32: HardwareRegister = field(0, 2);
    pub const ROUND_F64: HardwareRegister = field(2, 2);
    /// What `s_denorm_mode` writes. Each of its bits keeps denormals when it is set, and otherwise flushes them.
    pub const DENORM: HardwareRegister = field(4, 4);
    pub const DENORM_INPUT_F32: HardwareRegister = field(4, 1);
    pub const DENORM_OUTPUT_F32: HardwareRegister = field(5, 1);
    pub const DENORM_INPUT_F64: HardwareRegister = field(6, 1);
    pub const DENORM_OUTPUT_F64: HardwareRegister = field(7, 1);
    /// `clamp` makes 0 of a NaN.
    pub const DX10_CLAMP: HardwareRegister = field(8, 1);
    pub const IEEE: HardwareRegister = field(9, 1);
    pub const DEBUG: HardwareRegister = field(11, 1);
    /// A bit for each exception that calls the trap handler.
    pub const EXCEPTIONS: HardwareRegister = field(12, 9);
    /// The last of `EXCEPTIONS`.
    pub const MEMORY_VIOLATION: HardwareRegister = field(20, 1);
    /// An f16 result that overflows is the largest finite number.
    pub const FP16_OVERFLOW: HardwareRegister = field(23, 1);
}

/// The first bit of each field of the STATUS register that is modelled.
pub mod status {
    pub const SCC: u32 = 0;
    pub const PRIORITY: u32 = 1;
    pub const TRAP_ENABLED: u32 = 6;
    pub const EXECZ: u32 = 9;
    pub const VCCZ: u32 = 10;
    /// The workgroup has other waves.
    pub const IN_WORKGROUP: u32 = 11;
    pub const VALID: u32 = 16;
}
