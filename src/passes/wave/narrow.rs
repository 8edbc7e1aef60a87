//! Lets lanes decide branches for themselves, and marks the function as narrowed if nothing is left by which one lane can
//! observe another.

use super::hoist::{can_hoist_syncs, hoist_syncs};
use super::votes::{Meetings, Rules, localize_votes};
use crate::analysis::{Analyses, MaskFacts, Set, may_wait};
use crate::error::Result;
use crate::guest::target::Launching;
use crate::ir::attr::Access;
use crate::ir::{Class, Function, Op, OpSet, Value};

/// The instruction that keeps a shader from being narrowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NarrowingObstacle {
    pub pc: u32,
    pub reason: &'static str,
}

/// The CPU gains from local votes even in a function that plainly cannot be narrowed. It needs no sync hoisted, and the phis
/// of a hoisted one would hide the form of its addresses.
#[inline(never)]
pub fn narrow(function: &mut Function, analyses: &Analyses, is_for_cpu: bool) -> Result<Option<NarrowingObstacle>> {
    let has_barriers = can_sync_workgroup(function, analyses);
    if !has_barriers
        && !is_for_cpu
        && let Some(hoisted) = narrowed_by_hoisting(function, analyses)?
    {
        *function = hoisted;
        return Ok(None);
    }
    let meetings = Meetings::new(function, if has_barriers { Rules::Barriers } else { Rules::Wave });
    if meetings.obstacle.is_some() && !is_for_cpu {
        return Ok(meetings.obstacle);
    }
    Ok(narrow_around(function, analyses, meetings))
}

/// The function narrowed, if nothing keeps it from that but syncs which not all threads reach.
fn narrowed_by_hoisting(function: &Function, analyses: &Analyses) -> Result<Option<Function>> {
    if !function.may_have(OpSet::of(&[Op::WaveSync])) || function.info.launching() != Launching::InWorkgroup {
        return Ok(None);
    }
    let meetings = Meetings::new(function, Rules::HoistedBarriers);
    if meetings.obstacle.is_some() || !can_hoist_syncs(function, analyses) {
        return Ok(None);
    }
    let mut attempt = function.clone();
    if narrow_around(&mut attempt, &Analyses::default(), meetings).is_some() {
        return Ok(None);
    }
    hoist_syncs(&mut attempt)?;
    Ok(can_sync_workgroup(&attempt, &Analyses::default()).then_some(attempt))
}

fn narrow_around(function: &mut Function, analyses: &Analyses, meetings: Meetings) -> Option<NarrowingObstacle> {
    let mut obstacle = meetings.obstacle;
    let blame = |function: &Function, value, reason| NarrowingObstacle { pc: function.pc(value), reason };
    let has_votes = function.blocks.keys().any(|block| function.vote(block).is_some());
    // Per-thread code leaves out the lanes that hold no thread, so those must have no effect.
    let needs_threads = match function.info.launching() {
        Launching::Alone => true,
        Launching::InQuads => false,
        Launching::InWorkgroup => !function.info.threads().is_multiple_of(function.info.wave.lanes()),
    };
    if has_votes || needs_threads {
        let mut lanes = MaskFacts::new(function, analyses);
        if needs_threads {
            let launch_mask = lanes.masks.bools().find(|&value| function.is_launch_mask(value));
            let threads = launch_mask.map_or(Set::NONE, |mask| lanes.masks.of(mask));
            let stray = stray_effect(function, &mut lanes, threads);
            obstacle = obstacle.or(stray.map(|it| blame(function, it, "it also runs in lanes that hold no thread")));
        }
        let staying = localize_votes(function, &mut lanes, meetings);
        let reason = "what a lane does depends on whether other lanes take this branch";
        obstacle = obstacle.or(staying.map(|block| blame(function, function.exit(block), reason)));
    }
    // Only the old votes have lost their uses. In a narrowed function that is all of them.
    if has_votes && obstacle.is_none() {
        function.retain(|function, value| function.op(value) != Op::Any);
    } else if has_votes {
        crate::passes::dead_code(function);
    }
    function.info.narrowed = obstacle.is_none();
    obstacle
}

/// Whether a barrier of the whole workgroup can stand for each `wave_sync`. All threads must reach it, and the guest's
/// own barriers too, so that the two kinds never pair up. And no wave may be waiting in a loop for one that it holds up.
fn can_sync_workgroup(function: &Function, analyses: &Analyses) -> bool {
    if !function.may_have(OpSet::of(&[Op::WaveSync])) {
        return false;
    }
    // The pixels of a wave may meet in LDS, and no barrier reaches across them.
    if function.info.launching() == Launching::InQuads && function.info.lds_bytes != 0 {
        return false;
    }
    let convergence = analyses.convergence(function);
    let meetings = function.find(OpSet::of(&[Op::WaveSync, Op::Barrier]));
    meetings.iter().all(|&meeting| convergence.all_reach(function.block(meeting)))
        && (function.info.waves() == 1 || !may_wait(function))
}

/// An effect that others can see, and that lanes outside `threads` may have.
fn stray_effect(function: &Function, lanes: &mut MaskFacts, threads: Set) -> Option<Value> {
    function.values().find(|&value| {
        let op = function.op(value);
        let is_private = op == Op::Store && Access::from_attr(function.attr(value)).space.is_private();
        let mask = function.args(value).first().filter(|_| op.class() == Class::Effect && !is_private);
        mask.is_some_and(|&mask| !lanes.masks.sets.within(lanes.masks.of(mask), threads))
    })
}
