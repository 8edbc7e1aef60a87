//! Finds out whether a result that is not the reference's is right all the same. Damaged code often has several.

mod races;
mod reach;
mod tests;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;

use super::back_ends::{MAX_STEPS, is_stopped, run};
use crate::guest::target::Launching;
use crate::interp::watch::{self, WatchedStep};
use crate::ir::Op;
use crate::job::{Job, Region, Work};
use crate::{Engine, Result};
use races::{MemoryByte, Races};
use reach::{Cause, Mark, Reach, Tracker, made_float};

/// What a run leaves in memory.
type Outcome = Result<Vec<Region>>;

/// A run of this many steps is taken to be endless.
const ENDLESS_STEPS: u32 = 100 * MAX_STEPS;

/// Why a back end may give `actual` for `expected`, if it may.
pub fn excuse(job: &Job, expected: &Outcome, actual: &Outcome) -> Option<&'static str> {
    if expected.is_err() && is_stopped(actual) && loops_past_its_faults(job) {
        return Some("both faults and loops");
    }
    let pixels = watched(job, Pixels::default(), Pixels::record).0;
    let has_depth = matches!(&job.work, Work::Draw(draw) if draw.depth.is_some());
    if expected.is_err() && pixels.ran_last && has_depth {
        return Some("faults in a pixel that may be hidden");
    }

    let reach = reach(job);
    let mut causes = Vec::new();
    if let (Ok(expected), Ok(actual)) = (expected, actual) {
        for (index, initial) in job.regions.iter().enumerate() {
            let is_target = is_target(job, index);
            let whole = mark_of_images(&reach, initial).max(reach.targets.filter(|_| is_target)).max(reach.everything);
            for (offset, &before) in initial.bytes.iter().enumerate() {
                let results = [expected, actual].map(|regions| regions[index].bytes[offset]);
                let is_untouched = is_target && pixels.leave_a_target_undefined() && results.contains(&before);
                if results[0] != results[1] && !is_untouched {
                    let byte = reach.memory.get(&MemoryByte::Global(initial.address + offset as u64));
                    causes.push(whole.max(byte.copied().flatten())?);
                }
            }
        }
    } else if is_stopped(actual) {
        causes.push(reach.everything?);
    } else {
        causes.push(reach.everything.max(reach.faults)?);
    }

    // Most NaNs are marked in vain, since few instructions can tell one from another.
    if causes.contains(&Cause::NanBits) && !shows_nan_bits(job, expected) {
        return None;
    }
    Some(match causes.into_iter().max() {
        None => "leaves a target undefined",
        Some(Cause::NanBits | Cause::NanTexel) => "shows a NaN's bits",
        Some(Cause::NeverWritten) => "reads what was never written",
        Some(Cause::Clock) => "reads a clock",
        Some(Cause::Race) if reach.everything.is_some() => "has a race that steers it",
        Some(Cause::Race) => "has a race",
    })
}

/// Runs the reference, and lets `watcher` see each step with `state`.
fn watched<T: Default + 'static>(job: &Job, state: T, watcher: impl Fn(&mut T, WatchedStep) + 'static) -> (T, Outcome) {
    let state = Rc::new(RefCell::new(state));
    let shared = Rc::clone(&state);
    let watcher = Box::new(move |step: WatchedStep| watcher(&mut shared.borrow_mut(), step));
    let outcome = watch::run(MAX_STEPS, Some(watcher), || run(job, Engine::Reference, Duration::MAX));
    (state.take(), outcome)
}

/// Lanes that run apart may reach an endless loop before the one that faults has its turn. There must be such a loop.
fn loops_past_its_faults(job: &Job) -> bool {
    let run = || watch::run(ENDLESS_STEPS, None, || run(job, Engine::Reference, Duration::MAX));
    is_stopped(&watch::past_faults(run))
}

/// A race is known only when both of its accesses have run, so the next run marks it. A store under a marked mask might
/// happen and race too, so this goes on until no new race turns up.
fn reach(job: &Job) -> Reach {
    let mut known = Races::new();
    loop {
        let tracker = watched(job, Tracker::new(known), |tracker, step| tracker.follow(&step)).0;
        known = races::find(tracker.touches);
        if known == tracker.races {
            return tracker.reach;
        }
    }
}

fn is_target(job: &Job, region: usize) -> bool {
    let Work::Draw(draw) = &job.work else { return false };
    draw.depth == Some(region) || draw.colors.iter().any(|color| color.region == region)
}

fn mark_of_images(reach: &Reach, region: &Region) -> Mark {
    let is_inside = |address: u64| address.wrapping_sub(region.address) < region.bytes.len() as u64;
    reach.images.iter().filter(|&(&address, _)| is_inside(address)).map(|(_, &cause)| cause).max()
}

fn shows_nan_bits(job: &Job, expected: &Outcome) -> bool {
    let payloads = [0, u64::MAX, 1 << 63, u64::MAX >> 1, 0x5aa5_c33c_9669_0ff0];
    payloads.into_iter().any(|payload| watched(job, payload, |bits, step| replace_nans(step, *bits)).1 != *expected)
}

/// Gives each NaN that arithmetic made the sign and the payload that start `bits`, and makes it quiet.
fn replace_nans(step: WatchedStep, bits: u64) {
    let Some(float) = made_float(&step) else { return };
    let quiet = float.exponent >> 1 & !float.exponent;
    let first = step.layout.cell(step.value, 0, 0);
    for cell in &mut step.cells[first..][..step.layout.width(step.value)] {
        if float.is_nan(*cell) {
            *cell = bits >> (64 - float.width) | float.exponent | quiet;
        }
    }
}

/// What the pixel shader did in a run.
#[derive(Default)]
struct Pixels {
    /// Whether the run's last step was its.
    ran_last: bool,
    /// The slots of its outputs, and whether each was ever written.
    outputs: HashMap<u32, bool>,
}

impl Pixels {
    fn record(&mut self, WatchedStep { function, value, .. }: WatchedStep) {
        self.ran_last = function.info.launching() == Launching::InQuads;
        if self.ran_last && self.outputs.is_empty() {
            let outputs = function.values().filter(|&value| function.op(value) == Op::WriteSlot);
            self.outputs.extend(outputs.map(|output| (function.attr(output), false)));
        }
        if self.ran_last && function.op(value) == Op::WriteSlot {
            self.outputs.insert(function.attr(value), true);
        }
    }

    /// An export that never runs leaves its target either zero or untouched.
    fn leave_a_target_undefined(&self) -> bool {
        self.outputs.values().any(|&is_written| !is_written)
    }
}
