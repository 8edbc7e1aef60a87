//! Lets a test count and see the instructions that the interpreter runs on its thread.

use std::cell::{Cell, RefCell};

use super::cells::CellLayout;
use crate::ir::{Function, Value};

/// An instruction that a wave has just run.
pub struct WatchedStep<'s> {
    pub function: &'s Function,
    pub layout: &'s CellLayout,
    pub value: Value,
    pub first_thread: u32,
    pub cells: &'s mut [u64],
}

pub type StepWatcher = Box<dyn FnMut(WatchedStep)>;

thread_local! {
    static STEPS_LEFT: Cell<Option<u32>> = const { Cell::new(None) };
    static WATCHER: RefCell<Option<StepWatcher>> = const { RefCell::new(None) };
    static IGNORES_FAULTS: Cell<bool> = const { Cell::new(false) };
}

/// During `work`, the interpreter shows each step to `watcher`, and is cancelled after `steps`.
pub fn run<T>(steps: u32, watcher: Option<StepWatcher>, work: impl FnOnce() -> T) -> T {
    STEPS_LEFT.set(Some(steps));
    WATCHER.set(watcher);
    let result = work();
    STEPS_LEFT.set(None);
    WATCHER.set(None);
    result
}

/// During `work`, a wave goes on after an access that faults.
pub fn past_faults<T>(work: impl FnOnce() -> T) -> T {
    IGNORES_FAULTS.set(true);
    let result = work();
    IGNORES_FAULTS.set(false);
    result
}

pub(super) fn ignores_faults() -> bool {
    IGNORES_FAULTS.get()
}

/// Returns whether the wave may go on.
pub(super) fn allows(step: WatchedStep) -> bool {
    let Some(left) = STEPS_LEFT.get() else { return true };
    STEPS_LEFT.set(Some(left.saturating_sub(1)));
    WATCHER.with_borrow_mut(|watcher| {
        if let Some(watcher) = watcher {
            watcher(step);
        }
    });
    left != 0
}
