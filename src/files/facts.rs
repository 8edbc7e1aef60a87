//! What is known of a shader, and what was guessed.

use crate::guest::registers::Registers;
use crate::guest::target::{Stage, Target, WaveSize};

/// What is known of a shader besides its code.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// The chip that it is for.
    pub target: Option<Target>,
    /// The stage that it runs in.
    pub stage: Option<Stage>,
    /// The lanes in its waves.
    pub wave_size: Option<WaveSize>,
    /// The byte offset of its first instruction.
    pub entry: Option<u32>,
    /// How many SGPRs hold user data.
    pub user_sgprs: Option<u32>,
    /// The threads in a workgroup, along x, y and z.
    pub workgroup_size: Option<[u32; 3]>,
    /// The bytes of LDS for each workgroup.
    pub lds_bytes: Option<u32>,
    /// The bytes of scratch for each lane.
    pub scratch_bytes: Option<u32>,
    /// Hardware registers. One that is set outranks the fields above.
    pub registers: Registers,
}

/// Something that neither the file nor the caller said.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assumption {
    /// What was taken, as a sentence.
    pub text: String,
    /// What would settle it: the name of a field of [`Facts`], or in capitals that of a register.
    pub setting: Option<&'static str>,
}
