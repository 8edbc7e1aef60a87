//! The watchers that make a trace from the `watch` ops of a shader.

use std::sync::Arc;

use super::recording::Recording;
use super::{Subject, Trace, TraceEnd, TraceOptions};
use crate::guest::target::Launching;
use crate::interp::{Executed, Next, Watcher};
use crate::ir::attr::Watched;
use crate::ir::{Class, Function, Op};
use crate::job::{Job, Work};
use crate::{Fault, Interface, Stage, Vertex};

/// Tells what the lanes of a job's waves hold.
#[derive(Clone, Copy)]
pub struct Naming {
    /// The rows in one layer of the targets, and the layers.
    height: u32,
    layers: u32,
}

impl Naming {
    pub fn new(job: &Job) -> Self {
        match &job.work {
            Work::Draw(draw) => Self { height: draw.height, layers: draw.layers },
            Work::Dispatch(_) => Self { height: 0, layers: 1 },
        }
    }

    /// What a lane holds, from its wave's [`Watched::Start`].
    fn subject(self, start: &Executed, lane: u32) -> Subject {
        match start.function.info.launching() {
            Launching::InWorkgroup => thread(start, lane),
            Launching::Alone => vertex(start, lane),
            Launching::InQuads => {
                let [x, y] = [1, 2].map(|index| f32::from_bits(start.arg(index, lane) as u32) as u32);
                // A layer that the targets lack counts as the first.
                let layer = Some(start.arg(4, lane) as u32).filter(|&layer| layer < self.layers).unwrap_or(0);
                Subject::Pixel([x, y + layer * self.height])
            }
        }
    }
}

/// The thread in a lane of a workgroup, or of a hull or NGG group.
pub fn thread(executed: &Executed, lane: u32) -> Subject {
    let (group, thread) = (executed.group, executed.thread(lane));
    match executed.function.info.stage {
        Stage::Compute | Stage::Pixel => Subject::Thread { group, thread },
        stage @ (Stage::Hull | Stage::Vertex) => Subject::GroupThread { stage, group: group[0], thread },
    }
}

fn vertex(start: &Executed, lane: u32) -> Subject {
    Subject::Vertex(Vertex { index: start.arg(1, lane) as u32, instance: start.arg(2, lane) as u32 })
}

/// The vertex that a thread of a hull or NGG group has in the first half, if it has one.
fn vertex_in_group(start: &Executed, lane: u32) -> Option<Subject> {
    let has_vertex = start.function.info.group.is_some() && u64::from(start.thread(lane)) < start.arg(3, lane);
    has_vertex.then(|| vertex(start, lane))
}

fn watched(executed: &Executed) -> Option<(Watched, u8)> {
    let Executed { function, value, .. } = *executed;
    (function.op(value) == Op::Watch).then(|| Watched::from_attr(function.attr(value)))
}

/// Finds the first thread, vertex or pixel that computes a NaN.
pub struct NanSearch {
    naming: Naming,
    /// What each thread of the running workgroup holds. A helper holds nothing.
    subjects: Vec<Option<Subject>>,
    pub found: Option<Subject>,
}

impl NanSearch {
    pub fn new(naming: Naming) -> Self {
        Self { naming, subjects: Vec::new(), found: None }
    }
}

impl Watcher for NanSearch {
    fn after(&mut self, executed: &Executed) -> Next {
        let (info, thread) = (executed.function.info, |lane| executed.thread(lane) as usize);
        match watched(executed) {
            Some((Watched::Start, _)) => {
                self.subjects.resize((info.waves() * info.wave.lanes()) as usize, None);
                self.subjects[thread(0)..thread(info.wave.lanes())].fill(None);
                for lane in executed.lanes() {
                    self.subjects[thread(lane)] = Some(self.naming.subject(executed, lane));
                }
            }
            Some((Watched::Nan, _)) => self.found = executed.lanes().find_map(|lane| self.subjects[thread(lane)]),
            _ => {}
        }
        if self.found.is_some() { Next::Stop } else { Next::Continue }
    }
}

/// Chooses the lanes to record, and ends the run when they are done.
pub struct Recorder {
    options: TraceOptions,
    naming: Naming,
    code: Arc<[u8]>,
    interface: Interface,
    /// Whether other waves can be left out unnoticed.
    is_independent: bool,
    recordings: Vec<Recording>,
    /// The wave that is being followed, and the first of its recordings.
    following: Option<(([u32; 3], u32), usize)>,
    steps: usize,
    end: Option<TraceEnd>,
}

impl Recorder {
    pub fn new(function: &Function, code: &[u8], options: TraceOptions, naming: Naming) -> Self {
        let stores = |op: Op| op.class() == Class::Effect && !matches!(op, Op::Watch | Op::Output | Op::WaveSync);
        Self {
            options,
            naming,
            code: code.into(),
            interface: Interface::of(function),
            is_independent: !function.values().any(|value| stores(function.op(value))),
            recordings: Vec::new(),
            following: None,
            steps: 0,
            end: None,
        }
    }

    fn start(&mut self, start: &Executed) -> Next {
        let first = self.recordings.len();
        for lane in start.lanes() {
            let held = self.naming.subject(start, lane);
            let subject = *self.options.subject.get_or_insert(held);
            // The primitives of a group share no thread, so several threads may have one vertex.
            if subject == held || self.recordings.is_empty() && vertex_in_group(start, lane) == Some(subject) {
                let depth = (matches!(subject, Subject::Pixel(_))).then(|| f32::from_bits(start.arg(3, lane) as u32));
                self.recordings.push(Recording::new(subject, lane, depth, Arc::clone(&self.code)));
                self.following = Some(((start.group, start.wave), first));
            }
        }
        let is_needed = match self.options.subject {
            Some(Subject::Thread { group, .. }) => group == start.group,
            Some(Subject::GroupThread { group, .. }) => group == start.group[0],
            // A later wave of its group may have the vertex.
            _ if start.function.info.group.is_some() => true,
            _ => self.recordings.len() > first,
        };
        if !is_needed && (self.options.alone || self.is_independent) { Next::EndWave } else { Next::Continue }
    }

    fn stop(&mut self, end: TraceEnd) -> Next {
        self.end = Some(end);
        Next::Stop
    }

    pub fn finish(self, fault: Option<Fault>) -> Trace {
        let invocations = self.recordings.into_iter().map(Recording::finish).collect();
        Trace::new(invocations, TraceEnd::of(self.end, fault))
    }
}

impl Watcher for Recorder {
    fn after(&mut self, executed: &Executed) -> Next {
        let what = watched(executed).map(|(what, _)| what);
        if what == Some(Watched::Start) {
            return self.start(executed);
        }
        let Some((_, first)) = self.following.filter(|&(wave, _)| wave == (executed.group, executed.wave)) else {
            return Next::Continue;
        };
        let recordings = &mut self.recordings[first..];
        match what {
            Some(Watched::Step) if self.steps >= self.options.max_steps => return self.stop(TraceEnd::TooLong),
            Some(Watched::Step) => self.steps += recordings.len(),
            Some(Watched::Nan) if self.options.stop_at_nan => {
                if let Some(index) = recordings.iter().position(|recording| executed.arg(0, recording.lane) != 0) {
                    // Later triangles in the wave have not happened yet, as the user sees it.
                    self.recordings.truncate(first + index + 1);
                    return self.stop(TraceEnd::Nan);
                }
            }
            None if executed.function.op(executed.value) == Op::Return => {
                self.following = None;
                let may_recur = executed.function.info.launching() == Launching::InQuads;
                return if may_recur { Next::Continue } else { self.stop(TraceEnd::Finished) };
            }
            _ => {}
        }
        for recording in self.recordings[first..].iter_mut() {
            recording.record(executed, &self.interface);
        }
        Next::Continue
    }
}
