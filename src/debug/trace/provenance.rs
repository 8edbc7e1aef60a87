//! Keeps, as a wave runs, which step has decided each register in each lane, and each dword that the wave has stored.
//!
//! A step decides a register by writing it, or by *sparing* it: by switching lanes off, or branching, so that an
//! instruction which writes it does not.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::place::Place;
use crate::ir::attr::Space;
use crate::isa::{Instruction, Opcode};

pub const ALL_LANES: u64 = u64::MAX;

/// The most sparing steps that are kept for a register. Only a register that is never written again has more.
const MOST_SPARERS: usize = 32;

/// A step, or the start of the wave, and the lanes that it has decided.
pub type Decider = (Option<usize>, u64);

#[derive(Clone)]
struct History {
    writers: SmallVec<[Decider; 2]>,
    /// Each with its pc. Of the turns of a loop, only the first to spare a lane is kept.
    sparers: Vec<(usize, u32, u64)>,
}

impl Default for History {
    fn default() -> Self {
        Self { writers: smallvec::smallvec![(None, ALL_LANES)], sparers: Vec::new() }
    }
}

/// A write of EXEC that a later one may undo.
struct Narrowing {
    step: usize,
    pc: u32,
    lanes_before: u64,
    writer_before: Option<usize>,
}

#[derive(Default)]
pub struct Provenance {
    registers: HashMap<Place, History>,
    /// The step and the lane that last stored to each dword.
    memory: HashMap<Dword, (usize, u32)>,
    exec_writer: Option<usize>,
    narrowings: Vec<Narrowing>,
}

/// A space, an index of dwords in it, and in scratch the lane that it belongs to.
type Dword = (Space, u64, u32);

fn dwords(space: Space, address: u64, bytes: u32, lane: u32) -> impl Iterator<Item = Dword> {
    let owner = if space == Space::Scratch { lane } else { 0 };
    (address / 4..=address.saturating_add(u64::from(bytes) - 1) / 4).map(move |index| (space, index, owner))
}

impl Provenance {
    pub fn deciders(&self, place: Place) -> SmallVec<[Decider; 2]> {
        match self.registers.get(&place) {
            _ if place == Place::EXEC => smallvec::smallvec![(self.exec_writer, ALL_LANES)],
            None => History::default().writers,
            Some(History { writers, sparers }) => {
                writers.iter().copied().chain(sparers.iter().map(|&(step, _, lanes)| (Some(step), lanes))).collect()
            }
        }
    }

    /// The step that gave EXEC its present value.
    pub fn exec_writer(&self) -> Option<usize> {
        self.exec_writer
    }

    pub fn write(&mut self, place: Place, step: usize, lanes: u64) {
        let History { writers, sparers } = self.registers.entry(place).or_default();
        writers.retain(|(_, held)| {
            *held &= !lanes;
            *held != 0
        });
        sparers.retain_mut(|(_, _, held)| {
            *held &= !lanes;
            *held != 0
        });
        writers.push((Some(step), lanes));
    }

    /// `step` is at `pc`. Gives the lanes for which this is news.
    pub fn spare(&mut self, place: Place, step: usize, pc: u32, lanes: u64) -> u64 {
        let sparers = &mut self.registers.entry(place).or_default().sparers;
        let known = sparers.iter().filter(|sparer| sparer.1 == pc).fold(0, |known, sparer| known | sparer.2);
        let new = lanes & !known;
        if new != 0 {
            if sparers.len() == MOST_SPARERS {
                sparers.remove(0);
            }
            sparers.push((step, pc, new));
        }
        new
    }

    /// An instruction that brings back an earlier EXEC also brings back its writer. Otherwise all that follows an `if`
    /// would seem to depend on its condition.
    pub fn write_exec(&mut self, instruction: &Instruction, step: usize, before: u64, after: u64) {
        if self.may_restore(instruction, before, after) {
            while let Some(undone) = self.narrowings.pop_if(|narrowing| narrowing.lanes_before & !after == 0) {
                if undone.lanes_before == after {
                    self.exec_writer = undone.writer_before;
                    return;
                }
            }
        }
        // An `else` belongs to its `if`, and the turns of a loop to the first.
        let is_else = before & after == 0 && before != after && !instruction.opcode.name().starts_with("v_");
        let is_turn = self.narrowings.iter().any(|narrowing| narrowing.pc == instruction.pc);
        if !is_turn && (!is_else || self.narrowings.is_empty()) {
            let (pc, writer_before) = (instruction.pc, self.exec_writer);
            self.narrowings.push(Narrowing { step, pc, lanes_before: before, writer_before });
        }
        self.exec_writer = Some(step);
    }

    fn may_restore(&self, instruction: &Instruction, before: u64, after: u64) -> bool {
        use Opcode::*;
        // A mask that was made after the last narrowing is a new condition, even if all lanes meet it.
        let was_saved_before = || {
            let made = Place::of(instruction.src[0], 0).and_then(|source| self.deciders(source)[0].0);
            self.narrowings.last().is_some_and(|narrowing| made <= Some(narrowing.step))
        };
        let widens = before & !after == 0;
        match instruction.opcode {
            s_or_b32 | s_or_b64 | s_or_saveexec_b32 | s_or_saveexec_b64 => widens,
            s_mov_b32 | s_mov_b64 => widens && was_saved_before(),
            _ => false,
        }
    }

    pub fn store(&mut self, space: Space, address: u64, bytes: u32, step: usize, lane: u32) {
        self.memory.extend(dwords(space, address, bytes, lane).map(|dword| (dword, (step, lane))));
    }

    /// The steps of this wave that stored what a lane loads, each with the lane that did.
    pub fn storers(&self, space: Space, address: u64, bytes: u32, lane: u32) -> impl Iterator<Item = (usize, u32)> {
        dwords(space, address, bytes, lane).filter_map(|dword| self.memory.get(&dword).copied())
    }
}
