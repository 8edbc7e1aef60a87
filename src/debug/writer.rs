//! Finds the guest instruction that wrote a byte of a job's result.

use std::fmt;
use std::time::Duration;

use super::trace::{Subject, TraceOptions, output_name, thread};
use super::{Scope, Variant, one_thread};
use crate::guest::target::Launching;
use crate::interp::{Executed, Next, Watcher};
use crate::ir::attr::{Access, Space};
use crate::ir::{Class, Op};
use crate::isa::decode;
use crate::job::{Job, Mismatch, Region, Work};
use crate::runner::Run;
use crate::{Engine, Error, Fault, FaultKind, Result, Stage, StageOutput, compiler};

/// The instruction that wrote something.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Writer {
    /// The shader that it is in.
    pub stage: Stage,
    /// Its offset in the code.
    pub pc: u32,
    /// Its text in LLVM's syntax.
    pub instruction: String,
    /// Who executed it, where that is known.
    pub subject: Option<Subject>,
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pc {:#x} of the {} shader, `{}`", self.pc, self.stage.name(), self.instruction)?;
        self.subject.iter().try_for_each(|subject| write!(f, ", in {subject}"))
    }
}

struct LastWrite {
    address: u64,
    byte: Option<u8>,
    found: Option<(u32, Option<Subject>)>,
}

impl Watcher for LastWrite {
    fn after(&mut self, executed: &Executed) -> Next {
        let Executed { function, value, .. } = *executed;
        let (op, access) = (function.op(value), Access::from_attr(function.attr(value)));
        let mut byte = [0];
        let byte = executed.memory.read(self.address, &mut byte).ok().map(|()| byte[0]);
        let changed = self.byte != byte;
        self.byte = byte;
        if matches!(op, Op::Store | Op::Atomic) && access.space == Space::Global {
            let size = u64::from(access.bytes);
            let start = |lane| executed.arg(1, lane) & if op == Op::Atomic { !(size - 1) } else { !0 };
            if let Some(lane) = executed.lanes().rfind(|&lane| self.address.wrapping_sub(start(lane)) < size) {
                let has_threads = function.info.launching() == Launching::InWorkgroup;
                self.found = Some((function.pc(value), has_threads.then(|| thread(executed, lane))));
            }
        } else if changed && op.class() == Class::Effect && op != Op::WriteSlot {
            // An image op has no address among its operands.
            self.found = Some((function.pc(value), None));
        }
        Next::Continue
    }
}

impl Job {
    /// The last instruction to write the first byte of a mismatch: in `variant`, or else in the unoptimized shaders.
    pub(super) fn writer(&self, mismatch: &Mismatch, variant: Option<Variant>, scope: Scope) -> Option<Writer> {
        if let Some(pixel) = mismatch.pixel {
            return self.exporter(mismatch.expectation, pixel, scope.timeout);
        }
        variant.and_then(|variant| self.last_write(mismatch.address, variant, scope)).or_else(|| {
            let last_write = |(stage, shader)| {
                let function = &compiler::reference(&self.linked(stage, shader).ok()?.source()).ok()?;
                self.last_write(mismatch.address, Variant::new(stage, function), scope)
            };
            self.shaders().filter_map(last_write).last()
        })
    }

    fn last_write(&self, address: u64, variant: Variant, scope: Scope) -> Option<Writer> {
        let stage = variant.stage;
        let linked = self.linked(stage, self.shaders().find(|shader| shader.0 == stage)?.1).ok()?;
        let source = linked.source();
        let mut byte = [0];
        self.initial_memory().ok()?.read(address, &mut byte).ok()?;
        let watcher = LastWrite { address, byte: Some(byte[0]), found: None };
        let (pc, subject) = self.watch(variant, watcher, scope).ok()?.0.found?;
        let instruction = decode(source.code, pc, source.target, source.wave).ok()?.to_string();
        Some(Writer { stage, pc, instruction, subject })
    }

    /// The last export of a pixel to the target that `region` holds.
    fn exporter(&self, region: usize, pixel: [u32; 2], timeout: Duration) -> Option<Writer> {
        let Work::Draw(draw) = &self.work else { return None };
        let place = match draw.colors.iter().position(|color| color.region == region) {
            Some(target) => format!("mrt{target}."),
            None => output_name(StageOutput::Depth),
        };
        let subject = Some(Subject::Pixel(pixel));
        let trace = self.trace(&TraceOptions { subject, timeout, ..TraceOptions::default() }).ok()?;
        let mut steps = trace.invocations.into_iter().flat_map(|invocation| invocation.steps);
        let step = steps.rfind(|step| step.changes.iter().any(|change| change.place.starts_with(&place)))?;
        Some(Writer { stage: Stage::Pixel, pc: step.pc, instruction: step.instruction, subject })
    }

    /// The store of generated code that writes a byte of a dispatch which the guest itself never writes.
    pub(super) fn stray_writer(&self, mismatch: &Mismatch, engine: Engine, timeout: Duration) -> Option<Writer> {
        let fault = self.first_access(mismatch, |job| job.run(&one_thread(engine, timeout)))?;
        let subject = Some(Subject::Thread { group: fault.group, thread: fault.thread });
        let is_store = !fault.instruction.contains("load");
        is_store.then_some(Writer { stage: Stage::Compute, pc: fault.pc, instruction: fault.instruction, subject })
    }

    /// Generated code cannot be watched, but it names the access that finds a byte missing. So `run` is given the
    /// dispatch without the first byte of a mismatch.
    pub(super) fn first_access(&self, mismatch: &Mismatch, run: impl Fn(&Job) -> Result<Run>) -> Option<Fault> {
        let mut job = matches!(self.work, Work::Dispatch(_)).then(|| self.clone())?;
        let region = &mut job.regions[mismatch.expectation];
        let rest = region.bytes.split_off((mismatch.address - region.address) as usize + 1);
        region.bytes.pop();
        job.regions.push(Region::new("rest", mismatch.address + 1, rest));
        match run(&job) {
            // An access of several bytes may give its own address.
            Err(Error::Fault(fault)) if matches!(fault.kind, FaultKind::Access(at) if mismatch.address.wrapping_sub(at) < 64) => {
                Some(fault)
            }
            _ => None,
        }
    }
}
