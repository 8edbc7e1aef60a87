//! What becomes of the jumps whose targets do not follow from the code alone.

use super::pipeline::Pipeline;
use super::{Analysed, Observer, analyse_as_given, optimize};
use crate::analysis::Analyses;
use crate::cfg::{UnprovenJump, discover};
use crate::error::Result;
use crate::guest::code::Links;
use crate::guest::source::Source;
use crate::ir::{Function, Op, OpSet};
use crate::passes::general_buffers;
use crate::resources::jumps::{Followed, JumpPlan};

const NOWHERE: &str = "it jumps to an address that follows neither from the code, nor from user data and tables";
const UNFOLLOWED: &str = "it may jump to a place that follows neither from the code, nor from user data and tables, and only \
                          the CPU and a module that reports faults can check that as the shader runs";
const UNRESOLVED: &str = "it may jump outside the code, so it needs a key that has been resolved in the guest's memory";
const MISSING: &str = "it jumps to an address at which guest memory has no code";

/// Whether there are any. Code that does not decode has none.
pub fn has_unproven_jumps(source: &Source) -> bool {
    let flow = discover(source.image(), source.entry, source.target, source.wave, 0);
    flow.is_ok_and(|flow| !flow.unproven_jumps(source.links).is_empty())
}

/// Plans how resolving finds their addresses, and takes those off their traps. Refuses a jump that can go nowhere.
pub(super) fn plan(function: &mut Function, jumps: &[UnprovenJump]) -> Result<JumpPlan> {
    // An address shows best with no V#s and no needless selects, so a copy is taken that far.
    let mut copy = function.clone();
    general_buffers(&mut copy);
    let mut unobserved = |_, _: &Function| {};
    let mut pipeline = Pipeline::new(copy, &mut unobserved);
    optimize(&mut pipeline)?;
    let plan = JumpPlan::new(&pipeline.function, &Analyses::default());

    let is_hopeless = |jump: &&UnprovenJump| !jump.has_targets && !plan.follows(jump.instruction.pc);
    if let Some(jump) = missable(&pipeline.function, jumps).find(is_hopeless) {
        return Err(jump.refusal(NOWHERE));
    }
    for trap in function.find(OpSet::of(&[Op::Trap])) {
        function.redefine(trap, Op::Trap, function.attr(trap), &[]);
    }
    Ok(plan)
}

/// A file may hold other shaders, which look like functions and are refused in this one. They do not matter if resolving
/// finds the real targets.
pub(super) fn analyse_without_guesses(source: &Source, observer: Observer) -> Option<Analysed> {
    let links = Links { rules_out_guesses: true, ..source.links.clone() };
    let source = Source { links: &links, ..*source };
    has_unproven_jumps(&source).then(|| analyse_as_given(&source, observer).ok()).flatten()
}

/// Refuses a function that can still miss the targets of a jump, for a host where that would end the wave in silence.
pub fn refuse_unproven_jumps(function: &Function, analysed: &Analysed, followed: Option<Followed>) -> Result<()> {
    for jump in missable(function, &analysed.unproven_jumps) {
        let pc = jump.instruction.pc;
        let reason = match followed {
            _ if !analysed.jumps.follows(pc) => UNFOLLOWED,
            None => UNRESOLVED,
            Some(Followed { lost_jump }) if jump.lacks_a_link || lost_jump == Some(pc) => MISSING,
            Some(_) => continue,
        };
        return Err(jump.refusal(reason));
    }
    Ok(())
}

/// The jumps that still have a way to their fault. That is gone where optimizing has found the address.
fn missable<'j>(function: &Function, jumps: &'j [UnprovenJump]) -> impl Iterator<Item = &'j UnprovenJump> {
    let traps = if jumps.is_empty() { Vec::new() } else { function.find(OpSet::of(&[Op::Trap])) };
    let index = |trap| jumps.binary_search_by_key(&function.pc(trap), |jump| jump.instruction.pc).ok();
    traps.into_iter().filter_map(index).map(|index| &jumps[index])
}
