//! How a debugger follows and steers the interpreter.

use std::sync::{Arc, Mutex};

use super::cells::CellLayout;
use crate::guest::memory::Memory;
use crate::ir::{Function, Value};

/// What a debugger asks of the interpreter. The default is nothing.
#[derive(Clone, Default)]
pub struct Probe {
    pub watcher: Option<Arc<Mutex<dyn Watcher>>>,
    /// Takes workgroups, waves and the lanes of an atomic from the last to the first, with other clock values. The
    /// hardware promises no order, so a result that this changes is not fixed by the guest.
    pub backwards: bool,
    /// Puts only this many vertices or pixels in each wave, as Vulkan may.
    pub filled_lanes: Option<usize>,
    /// Runs only these workgroups of a dispatch.
    pub groups: Option<Arc<[[u32; 3]]>>,
}

pub trait Watcher: Send {
    /// Is called after each instruction that is not pure, exits included.
    fn after(&mut self, executed: &Executed) -> Next;
}

/// What the interpreter does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "job"), allow(dead_code, reason = "only jobs are debugged"))]
pub enum Next {
    Continue,
    EndWave,
    /// Ends all work with `FaultKind::Cancelled`.
    Stop,
}

/// An instruction that a wave has just executed.
#[cfg_attr(not(feature = "job"), allow(dead_code, reason = "only jobs are debugged"))]
pub struct Executed<'e, 'm> {
    pub function: &'e Function,
    pub value: Value,
    pub group: [u32; 3],
    pub wave: u32,
    pub memory: &'e Memory<'m>,
    pub(super) layout: &'e CellLayout,
    pub(super) cells: &'e [u64],
}

#[cfg(feature = "job")]
impl Executed<'_, '_> {
    /// One of its operands, in a lane.
    pub fn arg(&self, index: usize, lane: u32) -> u64 {
        self.cells[self.layout.cell(self.function.arg(self.value, index), 0, lane as usize)]
    }

    /// Its result, in a lane.
    pub fn result(&self, lane: u32) -> u64 {
        self.cells[self.layout.cell(self.value, 0, lane as usize)]
    }

    /// The lanes of its mask, which is its first operand.
    pub fn lanes(&self) -> impl DoubleEndedIterator<Item = u32> {
        (0..self.function.info.wave.lanes()).filter(|&lane| self.arg(0, lane) != 0)
    }

    /// A lane's index in the workgroup.
    pub fn thread(&self, lane: u32) -> u32 {
        self.wave * self.function.info.wave.lanes() + lane
    }
}
