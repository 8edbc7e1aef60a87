//! How a dispatch's three counts become workgroups, of which the last along each axis may be cut short.

use std::array::from_fn;

use super::launch::Launch;
use super::registers::fields::{dispatch_initiator, num_thread};
use super::registers::{Register, Registers};
use crate::error::{Error, Result};

pub const SIZE_REGISTERS: [Register; 3] =
    [Register::ComputeNumThreadX, Register::ComputeNumThreadY, Register::ComputeNumThreadZ];

#[derive(Debug, Clone, Copy)]
pub struct Grid {
    /// The threads of a full workgroup.
    pub size: [u32; 3],
    cut: Cut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cut {
    Never,
    /// `PARTIAL_TG_EN`: the last workgroups have this size.
    To([u32; 3]),
    /// `USE_THREAD_DIMENSIONS`: the counts are of threads, and the last workgroups get what is left.
    ByThreads,
}

impl Grid {
    pub fn new(registers: &Registers) -> Self {
        let initiator = registers.get(Register::ComputeDispatchInitiator);
        let size = SIZE_REGISTERS.map(|register| num_thread::NUM_THREAD_FULL.of(registers.get(register)).max(1));
        let partial = |axis: usize| num_thread::NUM_THREAD_PARTIAL.of(registers.get(SIZE_REGISTERS[axis]));
        let cut = if dispatch_initiator::USE_THREAD_DIMENSIONS.is_set(initiator) {
            Cut::ByThreads
        } else if dispatch_initiator::PARTIAL_TG_EN.is_set(initiator) {
            // An axis of one thread is often left out.
            Cut::To(from_fn(|axis| if size[axis] == 1 { partial(axis).max(1) } else { partial(axis) }))
        } else {
            Cut::Never
        };
        Self { size, cut }
    }

    /// Refuses a partial workgroup that is empty or larger than a full one.
    pub fn check(&self) -> Result<()> {
        let Cut::To(last) = self.cut else { return Ok(()) };
        if (0..3).all(|axis| (1..=self.size[axis]).contains(&last[axis])) {
            return Ok(());
        }
        Err(Error::Register {
            register: Register::ComputeDispatchInitiator.name(),
            reason: "PARTIAL_TG_EN: each COMPUTE_NUM_THREAD's NUM_THREAD_PARTIAL must be from 1 to its NUM_THREAD_FULL",
        })
    }

    pub fn may_be_cut(&self) -> bool {
        self.cut != Cut::Never
    }

    pub fn counts_threads(&self) -> bool {
        self.cut == Cut::ByThreads
    }

    /// The workgroups of a dispatch with these counts.
    pub fn groups(&self, counts: [u32; 3]) -> [u32; 3] {
        if self.counts_threads() { from_fn(|axis| counts[axis].div_ceil(self.size[axis])) } else { counts }
    }

    /// The size of the last workgroup along each axis, unless only the dispatch's `threads` could tell.
    pub fn last_size(&self, threads: Option<[u32; 3]>) -> Option<[u32; 3]> {
        match (self.cut, threads) {
            (Cut::Never, _) => Some(self.size),
            (_, Some(threads)) => Some(from_fn(|axis| threads[axis].saturating_sub(1) % self.size[axis] + 1)),
            (Cut::To(last), None) => Some(last),
            (Cut::ByThreads, None) => None,
        }
    }

    /// The launch and the workgroups with which the CPU runs a dispatch with these counts.
    pub fn start<'l>(&self, launch: &Launch<'l>, counts: [u32; 3]) -> Result<(Launch<'l>, [u32; 3])> {
        let mut threads = counts;
        if let (Cut::To(_), Some(last)) = (self.cut, self.last_size(launch.threads)) {
            for axis in 0..3 {
                let total =
                    u64::from(counts[axis].saturating_sub(1)) * u64::from(self.size[axis]) + u64::from(last[axis]);
                crate::limits::GRID_THREADS.check(total)?;
                threads[axis] = total as u32;
            }
        }
        Ok((Launch { threads: Some(threads), ..*launch }, self.groups(counts)))
    }
}

/// The registers that, with no `Launch::threads`, give the partial workgroups that these threads do.
#[cfg(feature = "job")]
pub fn with_partial_size(mut registers: Registers, threads: Option<[u32; 3]>) -> Registers {
    let grid = Grid::new(&registers);
    if let (Cut::To(_), Some(last)) = (grid.cut, grid.last_size(threads)) {
        for (axis, register) in SIZE_REGISTERS.into_iter().enumerate() {
            let partial = num_thread::NUM_THREAD_PARTIAL.place(last[axis]);
            registers.set(register, partial | num_thread::NUM_THREAD_FULL.place(grid.size[axis]));
        }
    }
    registers
}
