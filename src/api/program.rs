//! Shaders that run on the CPU, as generated code or in the interpreter.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use super::guard;
use super::link::is_up_to_date;
use super::shader::OwnedSource;
use crate::compiler;
use crate::error::{Error, Result};
use crate::guest::group::GroupShape;
use crate::guest::launch::Launch;
use crate::guest::memory::Memory;
use crate::guest::source::Source;
use crate::guest::target::Stage;
use crate::interface::stage::Interface;
use crate::interp::{Interpreter, Probe};
use crate::ir::Function;
use crate::resources::jumps::JumpPlan;
use crate::resources::{Key, Resolved, ResourcePlan};
#[cfg(target_arch = "x86_64")]
use crate::x86;

/// How a [`Program`] runs. All give the same results, NaN payloads aside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// Generated x86-64 that uses AVX-512 F, BW, DQ, VL and CD.
    Avx512,
    /// Generated x86-64 that uses AVX2, FMA, F16C and BMI2.
    Avx2,
    /// The interpreter, on the optimized shader. It uses one thread, and runs on any processor.
    Interpreter,
    /// The interpreter, on the shader as it was lifted. This is what the others are tested against.
    Reference,
}

impl Engine {
    /// The fastest that this processor can run: the interpreter if it lacks AVX2.
    pub fn best() -> Self {
        [Self::Avx512, Self::Avx2].into_iter().find(|engine| engine.is_supported()).unwrap_or(Self::Interpreter)
    }

    /// Whether this processor can run it.
    pub fn is_supported(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Some(isa) = self.isa() {
            return isa.is_supported();
        }
        matches!(self, Self::Interpreter | Self::Reference)
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Interpreter => "interpreter",
            Self::Reference => "reference",
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn isa(self) -> Option<x86::Isa> {
        match self {
            Self::Avx512 => Some(x86::Isa::Avx512),
            Self::Avx2 => Some(x86::Isa::Avx2),
            Self::Interpreter | Self::Reference => None,
        }
    }
}

/// A shader that is ready to run on the CPU. Any number of threads may run it at once.
pub struct Program {
    pub(super) guest: Arc<OwnedSource>,
    pub(super) code: Code,
    pub(super) interface: Interface,
    engine: Engine,
    /// How it is launched, if it runs in groups.
    pub(super) group: Option<GroupShape>,
    /// How many user SGPRs a launch needs.
    pub(super) user_sgprs: usize,
    /// What the code assumes, unless it is right for any resources.
    pub(super) resources: Option<Resources>,
    /// How to check its links, if it has been linked.
    pub(super) jumps: Option<JumpPlan>,
}

pub(super) struct Resources {
    pub plan: Arc<ResourcePlan>,
    pub key: Key,
}

thread_local! {
    /// Room to check a launch in.
    static RESOLVED: RefCell<Resolved> = RefCell::default();
}

#[allow(clippy::large_enum_variant, reason = "there is one for each program")]
pub(super) enum Code {
    Interpreted(Function, Probe),
    #[cfg(target_arch = "x86_64")]
    Native(x86::NativeProgram),
}

impl Code {
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(super) fn new(function: Function, engine: Engine) -> Result<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(isa) = engine.isa() {
            return Ok(Self::Native(x86::compile(&function, isa)?));
        }
        crate::interp::check_size(&function)?;
        Ok(Self::Interpreted(function, Probe::default()))
    }
}

impl Program {
    pub(super) fn new(
        guest: Arc<OwnedSource>,
        function: Function,
        interface: Interface,
        engine: Engine,
    ) -> Result<Self> {
        let user_sgprs = function.user_sgprs();
        let group = function.info.group;
        let code = Code::new(function, engine)?;
        Ok(Self { guest, code, interface, engine, group, user_sgprs, resources: None, jumps: None })
    }

    /// A program for [`Engine::Reference`], made without running the optimizer at all.
    ///
    /// # Errors
    /// As for [`Shader::analyse`](crate::Shader::analyse).
    pub fn reference(source: &Source) -> Result<Self> {
        let mut function = guard("lift", || compiler::reference(source))?;
        let interface = crate::passes::slots(&mut function);
        Self::new(OwnedSource::new(source), function, interface, Engine::Reference)
    }

    /// Any of a source's functions with its `slots`. No launch is checked against what that assumes.
    #[cfg(feature = "job")]
    pub(crate) fn of_function(
        source: &Source,
        function: Function,
        interface: Interface,
        engine: Engine,
    ) -> Result<Self> {
        Self::new(OwnedSource::new(source), function, interface, engine)
    }

    /// The same, for a debugger to follow in the interpreter.
    #[cfg(feature = "job")]
    pub(crate) fn probed(source: &Source, function: Function, interface: Interface, probe: &Probe) -> Result<Self> {
        let mut program = Self::of_function(source, function, interface, Engine::Interpreter)?;
        #[cfg_attr(not(target_arch = "x86_64"), expect(irrefutable_let_patterns))]
        if let Code::Interpreted(_, own) = &mut program.code {
            own.clone_from(probe);
        }
        Ok(program)
    }

    /// How it runs.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Adds its code to `/tmp/perf-PID.map`, where Linux's `perf` looks for the names of generated code. The code for
    /// each guest instruction is a symbol, made of `name`, the pc and the instruction. An interpreted program has none.
    ///
    /// # Errors
    /// If the file cannot be written.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn write_perf_map(&self, name: &str) -> Result<()> {
        #[cfg(target_arch = "x86_64")]
        if let Code::Native(program) = &self.code {
            use std::io::Write;
            let name = name.replace(char::is_control, " ");
            let symbols = program.code_ranges().filter(|(_, range)| !range.is_empty()).map(|(pc, range)| {
                let what = pc.map_or("support".to_owned(), |pc| format!("{pc:#x} {}", self.guest.instruction(pc)));
                format!("{:x} {:x} {name} {what}\n", range.start, range.len())
            });
            let path = std::path::PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
            // One appending write keeps the lines of several threads apart.
            let file = std::fs::File::options().create(true).append(true).open(&path);
            file.and_then(|mut file| file.write_all(String::from_iter(symbols).as_bytes()))
                .map_err(|error| Error::Io { path, cause: error.to_string() })?;
        }
        Ok(())
    }

    /// Runs a grid of workgroups on up to `threads` threads, the caller's among them. Under `USE_THREAD_DIMENSIONS`,
    /// `groups` counts threads, as the guest's dispatch does.
    ///
    /// # Errors
    /// [`Error::Fault`] if the guest faults, runs out of time or is cancelled. Memory keeps what was stored until then,
    /// and the program can run again. [`Error::Usage`], before anything runs, if the launch does not resolve to the
    /// program's key or lacks a user SGPR that the shader reads.
    pub fn dispatch(&self, launch: &Launch, groups: [u32; 3], memory: &mut Memory, threads: usize) -> Result<()> {
        self.check(Stage::Compute, launch, memory)?;
        let (launch, groups) = self.guest.grid.start(launch, groups)?;
        let launch = &launch;
        tracing::debug!(?groups, threads, "dispatch");
        let result = guard("dispatch", || match &self.code {
            Code::Interpreted(function, probe) => {
                Interpreter::new(function).with_probe(probe).dispatch(launch, groups, memory)
            }
            #[cfg(target_arch = "x86_64")]
            Code::Native(program) => program.dispatch(launch, groups, memory, threads.max(1)),
        });
        result.map_err(|error| self.guest.explain(error))
    }

    /// Like [`dispatch`](Self::dispatch), on the caller's own threads. Nothing runs until one calls
    /// [`Dispatch::work`] or [`Dispatch::finish`].
    ///
    /// # Errors
    /// If it is not a compute shader, or the launch does not suit it.
    pub fn start<'d>(&'d self, launch: &Launch<'d>, groups: [u32; 3], memory: &'d mut Memory) -> Result<Dispatch<'d>> {
        self.check(Stage::Compute, launch, memory)?;
        let (launch, groups) = self.guest.grid.start(launch, groups)?;
        let work = match &self.code {
            Code::Interpreted(function, probe) => {
                let run = move || Interpreter::new(function).with_probe(probe).dispatch(&launch, groups, memory);
                Remaining::Whole(Mutex::new(Some(Box::new(run))))
            }
            #[cfg(target_arch = "x86_64")]
            Code::Native(program) => {
                Remaining::Shared(guard("dispatch", move || Ok(program.start(&launch, groups, memory)))?)
            }
        };
        Ok(Dispatch { guest: &self.guest, work, failure: OnceLock::new() })
    }

    /// How many lanes of a vertex or pixel wave are given work.
    pub(super) fn filled_lanes(&self) -> usize {
        match &self.code {
            Code::Interpreted(_, Probe { filled_lanes: Some(lanes), .. }) => *lanes,
            _ => self.guest.wave.lanes() as usize,
        }
    }

    /// Refuses a launch that the code is not right for.
    pub(super) fn check(&self, stage: Stage, launch: &Launch, memory: &Memory) -> Result<()> {
        self.guest.check_stage(stage)?;
        launch.check_user_data(self.user_sgprs)?;
        if let Some(jumps) = &self.jumps {
            let image = self.guest.source().image();
            let check = |room: &mut Resolved| Ok(is_up_to_date(image, jumps, launch, memory, room));
            if !guard("link", || RESOLVED.with_borrow_mut(check))? {
                return Err(Error::Usage {
                    cause: "the launch jumps to other code than the program's key holds".into(),
                });
            }
        }
        let Some(Resources { plan, key }) = &self.resources else { return Ok(()) };
        guard("resolve", || {
            RESOLVED.with_borrow_mut(|resolved| {
                plan.resolve(launch, key.made_for(), memory, resolved);
                if resolved.key() == key {
                    return Ok(());
                }
                Err(Error::Usage { cause: "the launch resolves to another key than the program's".into() })
            })
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("engine", &self.engine).finish_non_exhaustive()
    }
}

/// Workgroups that any number of the caller's threads can take from.
#[must_use = "nothing runs, and no fault is seen, until `finish` is called"]
pub struct Dispatch<'d> {
    guest: &'d OwnedSource,
    work: Remaining<'d>,
    failure: OnceLock<Error>,
}

type WholeRun<'d> = Box<dyn FnOnce() -> Result<()> + Send + 'd>;

#[allow(clippy::large_enum_variant, reason = "a box would make every dispatch allocate")]
enum Remaining<'d> {
    /// The first thread to come takes all of it.
    Whole(Mutex<Option<WholeRun<'d>>>),
    #[cfg(target_arch = "x86_64")]
    Shared(x86::SharedDispatch<'d>),
}

impl Dispatch<'_> {
    /// Runs workgroups on this thread until none is left or one has failed.
    pub fn work(&self) {
        let result = guard("dispatch", || match &self.work {
            Remaining::Whole(task) => task.lock().ok().and_then(|mut task| task.take()).map_or(Ok(()), |run| run()),
            #[cfg(target_arch = "x86_64")]
            Remaining::Shared(dispatch) => {
                dispatch.work();
                Ok(())
            }
        });
        if let Err(error) = result {
            self.failure.get_or_init(|| error);
        }
    }

    /// Runs whatever is left.
    ///
    /// # Errors
    /// As for [`Program::dispatch`].
    pub fn finish(self) -> Result<()> {
        self.work();
        let result = match (self.failure.into_inner(), self.work) {
            (Some(error), _) => Err(error),
            (None, Remaining::Whole(_)) => Ok(()),
            #[cfg(target_arch = "x86_64")]
            (None, Remaining::Shared(dispatch)) => guard("dispatch", || dispatch.finish()),
        };
        result.map_err(|error| self.guest.explain(error))
    }
}

impl fmt::Debug for Dispatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatch").finish_non_exhaustive()
    }
}
