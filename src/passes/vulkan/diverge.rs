//! Lets invocations branch apart in a shader that is not narrowed, so that only the code around an obstacle runs as a whole
//! wave.
//!
//! A ballot, a vote or a reduction does not keep a branch whole either, if the lanes that skip it have no part in it. It
//! then gives the same among the invocations that are left.

use crate::analysis::{Analyses, MaskFacts};
use crate::ir::{Function, Op};
use crate::passes::wave::votes::{Meetings, Rules, localize_votes};

pub fn diverge(function: &mut Function, analyses: &Analyses) {
    if function.blocks.keys().all(|block| function.vote(block).is_none()) {
        return;
    }
    let mut meetings = Meetings::new(function, Rules::Subgroup);
    // Where no op stood in its way, `narrow` has tried each vote already.
    if meetings.obstacle.is_none() {
        return;
    }
    let mut facts = MaskFacts::new(function, analyses);
    // With an empty mask `read_first` reads lane 0, which then has to be there.
    for &read in meetings.masked.iter().filter(|&&value| function.op(value) == Op::ReadFirst) {
        let mask = facts.masks.of(function.arg(read, 0));
        meetings.together[function.block(read)] |=
            !facts.occupancy.holds_lane(&mut facts.masks, mask, function.block(read));
    }
    localize_votes(function, &mut facts, meetings);
    crate::passes::dead_code(function);
}
