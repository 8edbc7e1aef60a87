//! The x86-64 back end. `docs/x86.md` says how it works, and why it is sound.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::ir::Function;
use crate::launch::{Launch, Row};
use crate::memory::Memory;

/// The vector instructions that generated code may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// AVX-512 F, BW, DQ, VL and CD: 16 lanes at a time.
    Avx512,
    /// AVX2 with FMA, F16C and BMI2: 8 lanes at a time.
    Avx2,
}

impl Isa {
    /// The best that this processor has.
    pub fn detect() -> Option<Self> {
        [Self::Avx512, Self::Avx2].into_iter().find(|isa| isa.is_supported())
    }

    /// Whether this processor has it.
    pub fn is_supported(self) -> bool {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt")
            && (self == Self::Avx2 || has!("avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512cd"))
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
        }
    }
}

fn unfinished<T>() -> Result<T> {
    Err(Error::Internal { phase: "x86", detail: "the back end is not finished".into() })
}

/// Compiles a verified function. Any `isa` compiles anywhere; running it without support is an error.
pub fn compile(_function: Function, _isa: Isa) -> Result<Program> {
    unfinished()
}

/// The LIR that `compile` would allocate and encode.
pub fn lir_text(_function: Function, _isa: Isa) -> Result<String> {
    unfinished()
}

/// Runnable machine code.
pub struct Program(());

impl Program {
    /// Runs every workgroup on up to `threads` threads, the caller's among them.
    pub fn dispatch(&self, _launch: &Launch, _groups: [u32; 3], _memory: &mut Memory, _threads: usize) -> Result<()> {
        unfinished()
    }

    /// A dispatch that runs nothing until threads call `work`.
    pub fn start<'d>(&'d self, _launch: &Launch<'d>, _groups: [u32; 3], _memory: &'d mut Memory) -> Dispatch<'d> {
        Dispatch(self)
    }

    /// One thread's buffers, for running single workgroups or waves.
    pub fn worker(&self) -> Worker<'_> {
        Worker(self)
    }

    /// The machine code in Intel's syntax, with guest pcs and no host addresses.
    pub fn assembly(&self) -> String {
        String::new()
    }

    /// Each guest pc with the host addresses of a run of its code, in address order.
    pub fn code_ranges(&self) -> impl Iterator<Item = (u32, Range<usize>)> + '_ {
        std::iter::empty()
    }
}

/// Workgroups that any number of threads can pull from.
pub struct Dispatch<'d>(&'d Program);

impl Dispatch<'_> {
    /// Runs workgroups until none is left or one has failed.
    pub fn work(&self) {}

    /// Runs whatever is left, and gives the first failure.
    pub fn finish(self) -> Result<()> {
        unfinished()
    }
}

/// Runs the workgroups or waves of one dispatch or draw on one thread.
pub struct Worker<'p>(&'p Program);

impl Worker<'_> {
    /// Runs one workgroup, or one vertex or pixel wave with its input and output `slots`.
    pub fn run_group(&mut self, _: &Launch, _group: [u32; 3], _: &mut Memory, _slots: &mut [Row]) -> Result<()> {
        unfinished()
    }
}
