//! What became of each primitive at a traced pixel, in words.

use wavelift::job::{Fragment, Stop, Trace};

pub struct Fate<'t> {
    pub fragment: &'t Fragment,
    pub text: String,
    /// The instruction that killed the pixel.
    pub pc: Option<u32>,
}

pub fn fates(trace: &Trace) -> Vec<Fate<'_>> {
    let fate = |index: usize| {
        let fragment = &trace.fragments[index];
        let Fragment { primitive, depth, stopped_by, .. } = *fragment;
        let mut invocations = trace.invocations.iter().filter(|invocation| invocation.fragment == Some(index));
        let killer = invocations.find_map(|invocation| Some(&invocation.steps[invocation.killer()?]));
        let killer = killer.filter(|_| stopped_by == Some(Stop::Kill));
        let outcome = match (stopped_by, killer) {
            (_, Some(step)) => format!("not written: killed at pc {:#x}, `{}`", step.pc, step.instruction),
            (Some(stop), None) => format!("not written: stopped by {stop}"),
            (None, None) => "written".to_owned(),
        };
        let text = format!("primitive {primitive}, at depth {depth}, is {outcome}");
        Fate { fragment, text, pc: killer.map(|step| step.pc) }
    };
    (0..trace.fragments.len()).map(fate).collect()
}
