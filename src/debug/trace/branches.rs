//! Keeps, as a wave runs, which branch has led to the running instruction.
//!
//! What a branch governs is judged by where the code lies: a branch forward governs up to its target, or else the part
//! that the code before its target jumps over, and a branch backward governs its loop.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::place::Place;
use crate::isa::{Instruction, Transfer, decode};

/// The code that a jump passes over, or that a loop does not repeat.
#[derive(Default)]
struct Stretch {
    results: Vec<Place>,
    /// How its last instruction ends.
    exit: Option<Transfer>,
}

#[derive(Default)]
pub struct Branches {
    /// Each branch that still governs, with what it governs. The innermost is last.
    open: Vec<(usize, Range<u32>)>,
    /// Where each call under way returns to, and how many branches were open at it.
    calls: Vec<(u32, usize)>,
    stretches: HashMap<Range<u32>, Stretch>,
}

impl Branches {
    /// The step of the innermost branch that governs the running instruction.
    pub fn governor(&self) -> Option<usize> {
        self.open.last().map(|&(step, _)| step)
    }

    /// Goes from `instruction`, which is `step`, to `next`. Gives the registers that the way not taken would have
    /// written, and the step of the branch that decided so.
    pub fn advance(
        &mut self,
        code: &[u8],
        instruction: &Instruction,
        step: usize,
        next: u32,
    ) -> Option<(usize, &[Place])> {
        let after = instruction.next_pc();
        let mut decider = Some(step);
        let mut passed_over = None;
        let mut governed = None;
        match instruction.transfer() {
            Transfer::Branch { target, .. } if target < after => {
                if next == target {
                    governed = Some(target..after);
                } else {
                    passed_over = Some(target..after);
                }
            }
            Transfer::Branch { target, .. } if next == after => governed = Some(after..target),
            Transfer::Branch { target, .. } => {
                passed_over = Some(after..target);
                governed = match self.stretch(code, instruction, after..target).exit {
                    Some(Transfer::Jump(end)) => Some(target..end),
                    Some(Transfer::End | Transfer::IndirectJump) => Some(target..u32::MAX),
                    _ => None,
                };
            }
            Transfer::Jump(target) if target > after => {
                decider = self.governor();
                passed_over = Some(after..target);
            }
            Transfer::Call(_) | Transfer::IndirectCall => self.calls.push((after, self.open.len())),
            // Where the case of a switch ends is not known, so it is taken to govern all that lies behind.
            Transfer::IndirectJump if self.calls.last().is_none_or(|call| call.0 != next) => {
                governed = Some(next..u32::MAX)
            }
            _ => {}
        }

        if let Some((_, open)) = self.calls.pop_if(|call| call.0 == next) {
            self.open.truncate(open);
        }
        // The branches around a call still govern the function, wherever that lies.
        let outer = self.calls.last().map_or(0, |call| call.1);
        let has_ended = |range: &Range<u32>| !range.contains(&next) || Some(range) == governed.as_ref();
        while self.open.len() > outer && self.open.last().is_some_and(|(_, range)| has_ended(range)) {
            self.open.pop();
        }
        self.open.extend(governed.filter(|range| range.contains(&next)).map(|range| (step, range)));
        Some((decider?, &self.stretch(code, instruction, passed_over?).results))
    }

    fn stretch(&mut self, code: &[u8], branch: &Instruction, range: Range<u32>) -> &Stretch {
        self.stretches.entry(range.clone()).or_insert_with(|| {
            let mut seen = HashSet::new();
            let mut stretch = Stretch::default();
            let mut pc = range.start;
            while pc < range.end
                && let Ok(instruction) = decode(code, pc, branch.target, branch.wave)
            {
                stretch.results.extend(Place::results_of(&instruction).filter(|&place| seen.insert(place)));
                stretch.exit = Some(instruction.transfer());
                pc = instruction.next_pc();
            }
            // What comes before an end is of no consequence to the code behind it.
            if stretch.exit == Some(Transfer::End) {
                stretch.results.clear();
            }
            stretch
        })
    }
}
