//! Finds the steps of a trace that one result depends on.

use super::Invocation;
use super::place::Place;
use super::step::{Change, Step};
use crate::ir::attr::Space;
use crate::{Error, Result, StageOutput};

/// What [`Invocation::why`] finds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// Those of [`Invocation::entry`] that matter.
    pub entry: Vec<Change>,
    /// The indices of the steps that matter, in order.
    pub steps: Vec<usize>,
}

impl Invocation {
    /// The steps that a result depends on: through registers in any lane of the wave, through what the wave has stored,
    /// and through the conditions that let an instruction run or kept one from it.
    ///
    /// `place` is named as in a [`Change`], or is the start of such names, as `mrt0` and `vcc` are, or is an address that
    /// was stored to. With a `pc`, it is taken just after the last time that the instruction there ran. With no place,
    /// the result is that instruction's, and with neither it is all that the lane exported and stored.
    ///
    /// # Errors
    /// If the instruction never ran, or nothing gave the place a value.
    pub fn why(&self, place: Option<&str>, pc: Option<u32>) -> Result<Slice> {
        let usage = |cause: String| Error::Usage { cause };
        let steps = match pc {
            Some(pc) => {
                let last = self.steps.iter().rposition(|step| step.pc == pc);
                &self.steps
                    [..=last.ok_or_else(|| usage(format!("{} ran no instruction at pc {pc:#x}", self.subject)))?]
            }
            None => &self.steps[..],
        };
        let mut entry: Vec<Place> = Vec::new();
        let ends = match (place, pc) {
            (Some(name), _) => {
                let (ends, written) = last_writers(steps, |place| is_named(place, name));
                let unwritten = self.entry.iter().filter(|change| !written.contains(&change.at));
                entry.extend(unwritten.map(|change| change.at).filter(|&place| is_named(place, name)));
                if ends.is_empty() && entry.is_empty() {
                    return Err(usage(format!("{} wrote nothing to `{}`", self.subject, name.escape_debug())));
                }
                ends
            }
            (None, Some(_)) => vec![steps.len() - 1],
            (None, None) => {
                let (mut ends, _) = last_writers(steps, |place| matches!(place, Place::Output(_)));
                ends.extend((0..steps.len()).filter(|&index| steps[index].stores));
                ends
            }
        };

        // Causes come before their effects, so one sweep backward finds the lanes in which each step matters.
        let mut lanes = vec![0; steps.len()];
        for end in ends {
            lanes[end] = 1 << self.lane;
        }
        for (index, step) in steps.iter().enumerate().rev() {
            for cause in &step.causes {
                let behind = cause.lanes_behind(lanes[index]);
                match cause.step {
                    Some(earlier) => lanes[earlier] |= behind,
                    None => entry.extend(cause.through.filter(|place| behind != 0 && !entry.contains(place))),
                }
            }
        }
        Ok(Slice {
            entry: self.entry.iter().filter(|change| entry.contains(&change.at)).cloned().collect(),
            steps: (0..steps.len()).filter(|&index| lanes[index] != 0).collect(),
        })
    }

    /// If the shader killed the pixel, the index of the step that switched its lane off.
    pub fn killer(&self) -> Option<usize> {
        let keeps = |step: &Step| {
            step.changes.iter().find(|change| change.at == Place::Output(StageOutput::Keep)).map(|change| change.bits)
        };
        if self.steps.iter().any(|step| keeps(step) == Some(1)) {
            return None;
        }
        let mut index = self.steps.iter().rposition(|step| keeps(step).is_some())?;
        // The lane's bit is followed back for as long as it was already off. A wave in which no pixel is left may have
        // branched to an end that clears EXEC outright.
        loop {
            let Step { causes, operands, taken, .. } = &self.steps[index];
            let is_constant = operands.is_empty() && causes.iter().all(|cause| cause.through.is_none());
            let mut causes = causes.iter();
            let cause = match taken {
                Some(_) => causes.find(|cause| cause.through.is_some()),
                None => causes.find(|cause| cause.keeps_lane_off || is_constant),
            };
            match cause.and_then(|cause| cause.step) {
                Some(earlier) => index = earlier,
                None => return Some(index),
            }
        }
    }
}

/// The last step to write each of the chosen places, and those that have spared it since. Also gives the places that
/// were written.
fn last_writers(steps: &[Step], is_chosen: impl Fn(Place) -> bool) -> (Vec<usize>, hashbrown::HashSet<Place>) {
    let mut ends = Vec::new();
    let mut written = hashbrown::HashSet::new();
    for (index, step) in steps.iter().enumerate().rev() {
        let spared = step.spared.iter().filter(|(place, _)| !written.contains(place) && is_chosen(*place));
        ends.extend(spared.map(|&(_, decider)| decider));
        for change in step.changes.iter().filter(|change| is_chosen(change.at)) {
            if written.insert(change.at) {
                ends.push(index);
            }
        }
    }
    (ends, written)
}

fn is_named(place: Place, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let address =
        name.trim_matches(['[', ']']).strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    match (place, address) {
        (Place::Memory(Space::Global, start), Some(address)) => address.wrapping_sub(start) < 4,
        (Place::Output(StageOutput::Color { .. }), _) if name == "color" || name == "colour" => true,
        (Place::VgprLane(..), _) => false,
        _ => place
            .to_string()
            .strip_prefix(&name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '_', '['])),
    }
}
