//! What a compiled function is started with on the CPU.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use super::clipping::{HostVolume, VolumeWords};
use super::group::GroupWord;
use super::registers::{Register, Registers};
use super::target::Stage;
use crate::error::{Error, Result};

/// The size of the global data share (GDS).
pub const GDS_BYTES: usize = 64 << 10;

/// One dword for each lane of a wave. A wave32 uses the first half.
pub type Row = [u32; 64];

/// The values that stay the same for a whole dispatch or draw. LDS and scratch start with any contents but another
/// process's.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'l> {
    /// The user SGPRs.
    pub user_data: [u32; 32],
    /// The guest address of the code's first byte.
    pub code_address: u64,
    /// For a hull or NGG shader, the address in `s[0:1]`: `SPI_SHADER_USER_DATA_ADDR`.
    pub user_data_address: u64,
    /// For a hull or NGG shader, the address of its second half, in `s[6:7]`: `SPI_SHADER_PGM_LO_HS` or `_GS`, in bytes.
    pub second_half_address: u64,
    /// For a dispatch whose last workgroups are cut short, its threads along each axis. A SPIR-V module needs them
    /// under `USE_THREAD_DIMENSIONS`. Under `PARTIAL_TG_EN` they take the place of `NUM_THREAD_PARTIAL`, so that one
    /// shader serves every count.
    pub threads: Option<[u32; 3]>,
    /// Work that is still running then stops with `FaultKind::Cancelled`.
    pub deadline: Option<Instant>,
    /// Once this is set, work that is running stops with `FaultKind::Cancelled`.
    pub cancel: Option<&'l AtomicBool>,
    pub(crate) ids: IdBounds,
    pub(crate) volume_words: Option<VolumeWords>,
    /// How many user SGPRs `new` was given.
    pub(crate) given: usize,
    /// What the running hull or NGG group is given, by `GroupWord`.
    pub(crate) group_words: [u32; GroupWord::ALL.len()],
}

/// The ids that the counts of a draw or a dispatch allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IdBounds {
    /// The least and the greatest index of a vertex.
    pub vertices: [u32; 2],
    pub last_instance: u32,
    pub last_workgroup: [u32; 3],
}

impl Default for IdBounds {
    fn default() -> Self {
        Self { vertices: [0, u32::MAX], last_instance: u32::MAX, last_workgroup: [u32::MAX; 3] }
    }
}

impl Launch<'_> {
    /// A launch with no time limit. The hardware has 32 user SGPRs, and more are ignored. Using it with a shader that
    /// reads one that is left out is an error.
    pub fn new(user_data: &[u32], code_address: u64) -> Self {
        let given = user_data.len().min(32);
        let user_data = std::array::from_fn(|index| user_data.get(index).copied().unwrap_or(0));
        Self {
            user_data,
            code_address,
            user_data_address: 0,
            second_half_address: 0,
            threads: None,
            deadline: None,
            cancel: None,
            ids: IdBounds::default(),
            volume_words: None,
            given,
            group_words: Default::default(),
        }
    }

    /// The same launch, with the two addresses that the registers give a hull or NGG shader.
    #[must_use]
    pub fn with_addresses(self, stage: Stage, registers: &Registers) -> Self {
        let Some(([low, high], second_half)) = address_registers(stage) else { return self };
        let user_data_address = u64::from(registers.get(high)) << 32 | u64::from(registers.get(low));
        Self { user_data_address, second_half_address: registers.base_address(second_half), ..self }
    }

    /// The same launch, with the promise that each vertex's index is among `indices`, and that the draw has at most so
    /// many `instances`. Resolving then gives only the [ranges](crate::BufferRange) that these reach.
    ///
    /// The indices are those that the shader starts with, before it adds a base: from 0 up, or those of the index buffer.
    /// For what you do not know, give `0..=u32::MAX` or `u32::MAX`.
    #[must_use]
    pub fn with_vertices(mut self, indices: RangeInclusive<u32>, instances: u32) -> Self {
        let (least, greatest) = indices.into_inner();
        self.ids.vertices = [least.min(greatest), greatest];
        self.ids.last_instance = instances.saturating_sub(1);
        self
    }

    /// The same for a dispatch that has at most so many workgroups along each axis.
    #[must_use]
    pub fn with_workgroups(mut self, workgroups: [u32; 3]) -> Self {
        self.ids.last_workgroup = workgroups.map(|count| count.saturating_sub(1));
        self
    }

    /// The same launch, with the user clip planes and the viewport that a vertex module for these registers'
    /// [`FixedFunction`](crate::FixedFunction) may read. `size` is the width and the height of the area that is drawn to.
    #[must_use]
    pub fn with_fixed_function(self, registers: &Registers, size: [u32; 2]) -> Self {
        Self { volume_words: Some(HostVolume::new(registers).words(registers, size)), ..self }
    }

    /// The opposite of [`with_addresses`](Self::with_addresses), for each address that is not 0.
    #[cfg(feature = "job")]
    pub(crate) fn store_addresses(&self, stage: Stage, registers: &mut Registers) -> Result<()> {
        let Some((user_data, second_half)) = address_registers(stage) else { return Ok(()) };
        if !self.second_half_address.is_multiple_of(256) {
            return Err(Error::Usage { cause: "the address of a second half must be a multiple of 256".into() });
        }
        for ([low, high], value) in [(user_data, self.user_data_address), (second_half, self.second_half_address >> 8)]
        {
            if value != 0 {
                registers.set(low, value as u32).set(high, (value >> 32) as u32);
            }
        }
        Ok(())
    }

    /// s0, s1, s6 and s7 of a hull or NGG shader.
    #[inline]
    pub(crate) fn merged_addresses(&self) -> [u32; 4] {
        let (table, code) = (self.user_data_address, self.second_half_address);
        [table as u32, (table >> 32) as u32, code as u32, (code >> 32) as u32]
    }

    /// Refuses it for a shader that reads the first `needed` user SGPRs, if it has fewer.
    #[inline]
    pub(crate) fn check_user_data(&self, needed: usize) -> Result<()> {
        // The caller may have filled in the rest since.
        if needed <= self.given || self.user_data[self.given..].iter().any(|&word| word != 0) {
            return Ok(());
        }
        Err(Error::Usage { cause: format!("the shader reads {needed} user SGPRs, but the launch has {}", self.given) })
    }

    /// Reads the clock, so call it once in many thousand instructions.
    pub(crate) fn should_stop(&self) -> bool {
        self.cancel.is_some_and(|flag| flag.load(std::sync::atomic::Ordering::Relaxed))
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// The low and high registers of the address in `s[0:1]`, and of that in `s[6:7]`, if the stage can have them.
fn address_registers(stage: Stage) -> Option<([Register; 2], [Register; 2])> {
    use Register::*;
    match stage {
        Stage::Hull => {
            Some(([SpiShaderUserDataAddrLoHs, SpiShaderUserDataAddrHiHs], [SpiShaderPgmLoHs, SpiShaderPgmHiHs]))
        }
        Stage::Vertex => {
            Some(([SpiShaderUserDataAddrLoGs, SpiShaderUserDataAddrHiGs], [SpiShaderPgmLoGs, SpiShaderPgmHiGs]))
        }
        Stage::Compute | Stage::Pixel => None,
    }
}
