//! Follows one thread, vertex or pixel through the guest's instructions, in the interpreter and with no optimization.

mod branches;
mod fate;
mod place;
mod provenance;
mod recording;
mod sample;
mod step;
mod watchers;
mod why;

pub use place::output_name;
pub use sample::{Sample, Texel};
pub use step::{Cause, Change, Reach, Step};
pub use watchers::thread;
pub use why::Slice;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::{Scope, Variant};
use crate::api::guard;
use crate::interp::{Probe, Watcher};
use crate::ir::Function;
use crate::job::{Fragment, Job, Work};
use crate::{Error, Fault, FaultKind, Result, Stage, Vertex, compiler};
use watchers::{Naming, NanSearch, Recorder};

/// What a trace follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A thread of a dispatch.
    Thread {
        /// Its workgroup's id.
        group: [u32; 3],
        /// Its index in the workgroup, with x counting fastest.
        thread: u32,
    },
    /// A vertex of a draw, the first time that it is shaded. In a draw of patches it is an input control point.
    Vertex(Vertex),
    /// The pixel of a draw with this x and y, once for each primitive that covers it. The rows of a layer follow those
    /// of the one before.
    Pixel([u32; 2]),
    /// A thread of a hull shader, or of an NGG shader that runs in groups.
    GroupThread {
        /// Which of the two it is.
        stage: Stage,
        /// How many groups that shader has run before in the draw. A fault counts them in the same way.
        group: u32,
        /// Its index in the group.
        thread: u32,
    },
}

impl Subject {
    /// The shader of the job that runs for it.
    pub fn stage(self, job: &Job) -> Stage {
        match self {
            Self::Thread { .. } => Stage::Compute,
            Self::GroupThread { stage, .. } => stage,
            Self::Vertex(_) if matches!(&job.work, Work::Draw(draw) if draw.hull.is_some()) => Stage::Hull,
            Self::Vertex(_) => Stage::Vertex,
            Self::Pixel(_) => Stage::Pixel,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Thread { group: [x, y, z], thread } => write!(f, "thread {thread} of workgroup {x},{y},{z}"),
            Self::GroupThread { stage, group, thread } => {
                write!(f, "thread {thread} of {} group {group}", stage.name())
            }
            Self::Vertex(Vertex { index, instance }) => write!(f, "vertex {index} of instance {instance}"),
            Self::Pixel([x, y]) => write!(f, "pixel {x},{y}"),
        }
    }
}

/// What to trace, and how far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceOptions {
    /// With none, it is the first thread or pixel that runs or, with `stop_at_nan`, the first to compute a NaN.
    pub subject: Option<Subject>,
    /// Stops after the first instruction whose float result is a NaN.
    pub stop_at_nan: bool,
    /// Leaves out the other workgroups or quads, which is quicker but hides what they store.
    pub alone: bool,
    /// The most instructions to record. The default is 100,000.
    pub max_steps: usize,
    /// How long the job may run. The default is a minute.
    pub timeout: Duration,
}

impl Default for TraceOptions {
    fn default() -> Self {
        Self { subject: None, stop_at_nan: false, alone: false, max_steps: 100_000, timeout: Duration::from_secs(60) }
    }
}

/// What a thread, vertex or pixel did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Trace {
    /// Each time that the shader ran for it, in order.
    pub invocations: Vec<Invocation>,
    /// For a pixel whose trace is finished, each primitive that reached it, and what stopped that.
    pub fragments: Vec<Fragment>,
    /// Why there is no more.
    pub end: TraceEnd,
}

/// Why a [`Trace`] ends.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TraceEnd {
    /// The subject has done all that it does.
    Finished,
    /// The last step gave a NaN.
    Nan,
    /// It has [`TraceOptions::max_steps`] steps.
    TooLong,
    /// The subject or another thread faulted, or time ran out.
    Fault(Fault),
}

/// One run of a shader in one lane.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Invocation {
    /// What the lane holds.
    pub subject: Subject,
    /// The lane's index in its wave, and so its bit in lane masks.
    pub lane: u32,
    /// For a pixel, the triangle's depth there.
    pub depth: Option<f32>,
    /// For a pixel, the triangle's index in [`Trace::fragments`].
    pub fragment: Option<usize>,
    /// The registers that do not start as zero.
    pub entry: Vec<Change>,
    /// The instructions that its wave executed.
    pub steps: Vec<Step>,
}

impl Job {
    /// Runs the job in the interpreter, and records each instruction of one thread, vertex or pixel. The trace has no
    /// invocation if the shader never runs for the subject, or if a NaN was to choose the subject and there is none.
    ///
    /// # Errors
    /// If a shader is refused, or the job cannot have the subject. A fault is no error: it ends the trace.
    pub fn trace(&self, options: &TraceOptions) -> Result<Trace> {
        guard("trace", || {
            let mut options = *options;
            if options.stop_at_nan && options.subject.is_none() {
                match self.first_nan(options.timeout)? {
                    Ok(subject) => options.subject = Some(subject),
                    Err(end) => return Ok(Trace::new(Vec::new(), end)),
                }
            }
            let mut trace = self.follow(options)?;
            self.add_fates(&mut trace, &options)?;
            Ok(trace)
        })
    }

    fn follow(&self, options: TraceOptions) -> Result<Trace> {
        let mut shaders = self.shaders().filter(|&(stage, _)| match options.subject {
            Some(subject) => stage == subject.stage(self),
            None => match stage {
                Stage::Compute | Stage::Pixel => true,
                Stage::Hull | Stage::Vertex => false,
            },
        });
        let Some((stage, shader)) = shaders.next() else {
            let cause = match (&self.work, options.subject) {
                (Work::Dispatch(_), _) => "the job is a dispatch, so it has only the threads of workgroups to trace",
                (Work::Draw(_), Some(Subject::GroupThread { stage: Stage::Hull, .. })) => "the draw has no hull shader",
                // The rasterizer alone decides what becomes of its pixels.
                (Work::Draw(_), Some(Subject::Pixel(_))) => return Ok(Trace::new(Vec::new(), TraceEnd::Finished)),
                (Work::Draw(_), None) => "the draw has no pixel shader, so name a pixel or a vertex",
                (Work::Draw(_), _) => "the job is a draw, so it has no compute shader to trace",
            };
            return Err(Error::Usage { cause: cause.into() });
        };
        let linked = self.linked(stage, shader)?;
        let source = linked.source();
        let function = compiler::watched(&source)?;
        options.subject.iter().try_for_each(|&subject| self.check_subject(subject, &function))?;
        let recorder = Recorder::new(&function, source.code, options, Naming::new(self));
        let job = match options.subject {
            Some(Subject::Pixel(pixel)) if options.alone => Cow::Owned(self.around(pixel, 2)),
            _ => Cow::Borrowed(self),
        };
        let (recorder, fault) = job.watch(Variant::new(stage, &function), recorder, Scope::whole(options.timeout))?;
        Ok(recorder.finish(fault))
    }

    /// The first subject to compute a NaN, taking the stages in turn, or else how the search ended.
    fn first_nan(&self, timeout: Duration) -> Result<Result<Subject, TraceEnd>> {
        for (stage, shader) in self.shaders() {
            let function = compiler::watched(&self.linked(stage, shader)?.source())?;
            match self.watch(
                Variant::new(stage, &function),
                NanSearch::new(Naming::new(self)),
                Scope::whole(timeout),
            )? {
                (NanSearch { found: Some(subject), .. }, _) => return Ok(Ok(subject)),
                (_, Some(fault)) => return Ok(Err(TraceEnd::Fault(fault))),
                _ => {}
            }
        }
        Ok(Err(TraceEnd::Finished))
    }

    /// Runs the job with `watcher` on one stage. A watcher that stops it causes a [`FaultKind::Cancelled`].
    pub(super) fn watch<W: Watcher + 'static>(
        &self,
        variant: Variant,
        watcher: W,
        scope: Scope,
    ) -> Result<(W, Option<Fault>)> {
        let watcher = Arc::new(Mutex::new(watcher));
        let probe = Probe { watcher: Some(Arc::<Mutex<W>>::clone(&watcher)), ..Probe::default() };
        let fault = match self.interpret(Some(variant), &probe, scope) {
            Ok(_) => None,
            Err(Error::Fault(fault)) => Some(fault),
            Err(error) => return Err(error),
        };
        drop(probe);
        let watcher = Arc::into_inner(watcher).expect("the programs that shared it are gone");
        Ok((watcher.into_inner().unwrap_or_else(PoisonError::into_inner), fault))
    }

    fn check_subject(&self, subject: Subject, function: &Function) -> Result<()> {
        let has = match (subject, &self.work) {
            (Subject::Thread { group, thread }, Work::Dispatch(dispatch)) => {
                let (groups @ [x, y, z], threads) = (dispatch.groups, function.info.threads());
                let is_outside = thread >= threads || (0..3).any(|axis| group[axis] >= groups[axis]);
                is_outside.then(|| format!("{x}×{y}×{z} workgroups of {threads} threads"))
            }
            (Subject::GroupThread { stage, .. }, _) if function.info.group.is_none() => {
                Some(format!("a {} shader that does not run in groups", stage.name()))
            }
            (Subject::GroupThread { thread, .. }, _) => {
                let threads = function.info.threads();
                (thread >= threads).then(|| format!("groups of {threads} threads"))
            }
            (Subject::Vertex(Vertex { index, instance }), Work::Draw(draw)) => {
                let is_outside = draw.indices.is_none() && index >= draw.vertices || instance >= draw.instances;
                is_outside.then(|| format!("{} vertices and {} instances", draw.vertices, draw.instances))
            }
            (Subject::Pixel([x, y]), Work::Draw(draw)) => {
                let layers = if draw.layers == 1 { String::new() } else { format!(" in {} layers", draw.layers) };
                let is_outside = x >= draw.width || y >= draw.height.saturating_mul(draw.layers);
                is_outside.then(|| format!("{}×{} pixels{layers}", draw.width, draw.height))
            }
            _ => None,
        };
        has.map_or(Ok(()), |has| Err(Error::Usage { cause: format!("there is no {subject}: the job has {has}") }))
    }
}

impl TraceEnd {
    /// How a run ended, given the end that its watcher chose, if it chose one.
    fn of(chosen: Option<Self>, fault: Option<Fault>) -> Self {
        match (chosen, fault) {
            (Some(end), Some(Fault { kind: FaultKind::Cancelled, .. })) => end,
            (_, fault) => fault.map_or(Self::Finished, Self::Fault),
        }
    }
}
