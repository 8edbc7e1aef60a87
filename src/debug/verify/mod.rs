//! Finds the first pass or back end whose result differs from that of the unoptimized IR.

mod large;
mod parts;
mod verifier;
mod vulkan_forms;

pub use parts::Part;

use std::fmt;
use std::time::Duration;

use super::{Scope, Writer};
use crate::api::guard;
use crate::job::{Job, Mismatch};
use crate::runner::Run;
use crate::{Error, Result, Stage};
use verifier::Verifier;

type Runner<'v> = &'v dyn Fn(&Job) -> Result<Run>;

/// What to verify, beyond the passes and the CPU's engines.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct VerifyOptions<'v> {
    /// Runs the job on a Vulkan device, as `vulkan::Device::run` does.
    pub device: Option<Runner<'v>>,
    /// How long each run on the CPU may take. The default is a minute.
    pub timeout: Duration,
}

impl Default for VerifyOptions<'_> {
    fn default() -> Self {
        Self { device: None, timeout: Duration::from_secs(60) }
    }
}

/// One comparison with the unoptimized IR.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// A pass's name, or `avx512`, `avx2` or `vulkan`.
    pub name: &'static str,
    /// For a pass, its shader and its place among that shader's passes, from 1.
    pub pass: Option<(Stage, usize)>,
    /// The part of a large job that it was made on, or `None` for the whole.
    pub part: Option<Part>,
    /// What came of it.
    pub verdict: Verdict,
}

impl fmt::Display for Check {
    /// Says what was checked.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pass {
            Some((stage, number)) => write!(f, "{} pass {number}, `{}`", stage.name(), self.name),
            None => write!(f, "back end `{}`", self.name),
        }
    }
}

/// The outcome of a [`Check`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It leaves the same memory.
    Agrees,
    /// It does so but for the regions with these names, whose contents depend on the order of threads or on a clock.
    AgreesApartFrom(Vec<String>),
    /// It cannot run here, for this reason.
    Skipped(String),
    /// On the whole of a large job, a back end differs from x86-64 that is made with no optimization, or fails. The checks
    /// that follow tell which is wrong.
    Suspect(String),
    /// It leaves other memory.
    Differs(Box<Difference>),
    /// It fails, where the unoptimized IR does not.
    Fails(Error),
}

impl Verdict {
    /// Whether it shows a fault in the translation.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Differs(_) | Self::Fails(_))
    }

    fn of_error(error: Error) -> Self {
        match error {
            Error::HostLacks { .. } | Error::Limit { .. } => Self::Skipped(error.to_string()),
            _ => Self::Fails(error),
        }
    }
}

/// Where a run's memory differs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The first region that differs, with the unoptimized IR's bytes as those wanted.
    pub mismatch: Mismatch,
    /// The last instruction to write its first differing byte. A Vulkan device cannot be watched, so for a back end
    /// this is the guest's rightful writer, if there is one.
    pub writer: Option<Writer>,
}

impl Job {
    /// Compares the memory that the IR leaves after each pass, and then that of each back end, with that of the
    /// unoptimized IR. `report` is told of each check as it ends. The first failure ends the work, and is returned.
    ///
    /// A job that is too large to interpret so often is run whole on the back ends first, beside x86-64 that is made
    /// with no optimization. The passes are then checked on the [`Part`]s where those differ, and on a sample.
    ///
    /// # Errors
    /// If the unoptimized shaders are refused, fault or run out of time.
    pub fn verify(&self, options: &VerifyOptions, mut report: impl FnMut(&Check)) -> Result<Option<Check>> {
        guard("verify", || {
            if parts::is_large(self) {
                return large::verify(self, options, &mut report);
            }
            let verifier = Verifier::of(self, Scope::whole(options.timeout))?;
            Ok(verifier.check_all(options, None, &mut report))
        })
    }
}
