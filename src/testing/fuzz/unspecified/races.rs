//! Finds the accesses of a run whose order the hardware leaves open.
//!
//! In a workgroup a wave finishes each access before its next. So only different waves race, between the same two
//! barriers, or the lanes of one store or atomic. In a draw, nothing says which vertices or pixels share a wave.

use hashbrown::HashMap;

use crate::ir::attr::AtomicOp;

/// A byte, or a texel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MemoryByte {
    Global(u64),
    Lds(u64),
    Gds(u64),
    Scratch { wave: u32, lane: usize, offset: u64 },
    Texel { image: u64, coordinates: [u64; 3] },
}

/// What an access does to a place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ByteChange {
    Sets(u8),
    /// An atomic of this operation and size.
    Updates(AtomicOp, u32),
    Unknown,
}

impl ByteChange {
    /// Whether the order of several such changes makes no difference to memory.
    fn commutes(self) -> bool {
        use AtomicOp::*;
        matches!(self, Self::Sets(_) | Self::Updates(Add | Sub | SMin | UMin | SMax | UMax | And | Or | Xor, _))
    }
}

/// One lane's access to one place.
pub struct Touch {
    pub place: MemoryByte,
    /// How many barriers the wave has passed.
    pub barriers: u32,
    pub step: u32,
    /// The wave, and in a draw the lane too. The accesses of one agent happen in order.
    pub agent: (u32, Option<usize>),
    pub change: Option<ByteChange>,
}

/// What an access reads is open. So is what it leaves behind, unless all the writes that race commute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Race {
    pub commutes: bool,
}

/// By the step and the place.
pub type Races = HashMap<(u32, MemoryByte), Race>;

pub fn find(mut touches: Vec<Touch>) -> Races {
    let mut races = Races::new();
    touches.sort_unstable_by_key(|touch| (touch.place, touch.barriers, touch.step));
    for unordered in touches.chunk_by(|a, b| (a.place, a.barriers) == (b.place, b.barriers)) {
        let writes: Vec<_> = unordered.iter().filter(|touch| touch.change.is_some()).collect();
        let Some(first_write) = writes.first() else { continue };
        let has_one_writer = writes.iter().all(|write| write.agent == first_write.agent);
        let all_commute = commute(writes.iter().copied());
        for step in unordered.chunk_by(|a, b| a.step == b.step) {
            let key = (step[0].step, step[0].place);
            if !has_one_writer || step.iter().any(|touch| touch.agent != first_write.agent) {
                races.insert(key, Race { commutes: all_commute });
            } else if step.len() > 1 && step[0].change.is_some() {
                races.insert(key, Race { commutes: commute(step.iter()) });
            }
        }
    }
    races
}

fn commute<'t>(writes: impl Iterator<Item = &'t Touch>) -> bool {
    let mut changes = writes.filter_map(|write| write.change);
    changes.next().is_none_or(|first| first.commutes() && changes.all(|change| change == first))
}
