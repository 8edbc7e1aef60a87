//! Adds to the trace of a pixel what the rasterizer did with each primitive there.

use super::{Invocation, Subject, Trace, TraceEnd, TraceOptions};
use crate::debug::one_thread;
use crate::job::{Job, Work};
use crate::{Engine, Result};

/// The shader and the rasterizer compute a depth in their own ways, which agree to within this.
const DEPTH_SLACK: f32 = 1e-4;

impl Trace {
    pub(super) fn new(invocations: Vec<Invocation>, end: TraceEnd) -> Self {
        Self { invocations, fragments: Vec::new(), end }
    }

    /// Whether what an invocation exported for its pixel passed every test.
    pub fn is_written(&self, invocation: &Invocation) -> bool {
        invocation.fragment.and_then(|index| self.fragments.get(index)).is_some_and(|it| it.stopped_by.is_none())
    }
}

impl Job {
    pub(super) fn add_fates(&self, trace: &mut Trace, options: &TraceOptions) -> Result<()> {
        let subject = options.subject.or(trace.invocations.first().map(|first| first.subject));
        let (Some(Subject::Pixel([x, y])), Work::Draw(draw), TraceEnd::Finished) = (subject, &self.work, &trace.end)
        else {
            return Ok(());
        };
        let (y, layer) = (y % draw.height.max(1), y / draw.height.max(1));
        trace.fragments = self.pixel_history([x, y, layer], &one_thread(Engine::Reference, options.timeout))?;

        // Both lists are in the order of the draw. But a whole draw may shade a pixel that alone would be hidden
        // already, and a shader may run for each sample, so they are matched by depth.
        let shaded: Vec<usize> = (0..trace.fragments.len()).filter(|&index| trace.fragments[index].shaded).collect();
        let is_one_to_one = shaded.len() == trace.invocations.len();
        let mut last = 0;
        for (number, invocation) in trace.invocations.iter_mut().enumerate() {
            let depth = invocation.depth.unwrap_or_default();
            let distance = |index: usize| ((trace.fragments[index].depth - depth).abs() / DEPTH_SLACK) as u32;
            let nearest =
                || (last..trace.fragments.len()).min_by_key(|&index| (distance(index), !trace.fragments[index].shaded));
            invocation.fragment = if is_one_to_one { Some(shaded[number]) } else { nearest() };
            last = invocation.fragment.unwrap_or(last);
        }
        Ok(())
    }
}
