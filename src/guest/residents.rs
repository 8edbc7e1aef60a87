//! Lets the workgroups of a dispatch wait for each other on one thread, as those that a GPU holds at once can.

use std::collections::VecDeque;

use crate::error::Result;

/// More workgroups than the guest's chips hold at once.
const MAX_RESIDENTS: usize = 4096;

/// The most memory that one thread spends on them.
const MAX_RESIDENT_BYTES: usize = 1 << 30;

/// A thread's share of a dispatch.
pub trait Workgroups {
    /// A workgroup that has used up its turn.
    type Paused;

    /// Runs new workgroups until one pauses, or none is left.
    fn start(&mut self) -> Result<Option<Self::Paused>>;

    /// Gives a workgroup another turn. Gives it back unless it has ended.
    fn resume(&mut self, group: Self::Paused) -> Result<Option<Self::Paused>>;
}

/// Runs all workgroups to their ends. If they `may_wait` for each other, a round in which none ends doubles the number
/// that run at once, since they may be waiting for one that has not started.
pub fn run_workgroups<W: Workgroups>(groups: &mut W, may_wait: bool, bytes_each: usize) -> Result<()> {
    let most = if may_wait { (MAX_RESIDENT_BYTES / bytes_each.max(1)).clamp(2, MAX_RESIDENTS) } else { 1 };
    let mut paused = VecDeque::new();
    let mut room = 1;
    loop {
        while paused.len() < room
            && let Some(group) = groups.start()?
        {
            paused.push_back(group);
        }
        let residents = paused.len();
        if residents == 0 {
            return Ok(());
        }
        for _ in 0..residents {
            if let Some(group) = paused.pop_front() {
                paused.extend(groups.resume(group)?);
            }
        }
        room = if paused.len() == residents { most.min(2 * residents) } else { paused.len().max(1) };
    }
}
