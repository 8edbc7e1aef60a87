//! What a trace holds of each executed instruction.

use std::fmt;

use super::place::Place;
use super::sample::Sample;

/// One executed instruction.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its offset in the code.
    pub pc: u32,
    /// Its text in LLVM's syntax.
    pub instruction: String,
    /// Whether the lane's bit of EXEC was set before it.
    pub active: bool,
    /// The registers that it read, as the lane had them.
    pub operands: Vec<Change>,
    /// The guest addresses that the lane loaded from, images aside.
    pub reads: Vec<u64>,
    /// The registers that it wrote, even with the values that they had, and what the lane stored or exported.
    pub changes: Vec<Change>,
    /// For a conditional branch, whether it was taken.
    pub taken: Option<bool>,
    /// For an image instruction, what the lane reached.
    pub sample: Option<Box<Sample>>,
    /// The earlier steps that it depends on, in any lane of the wave.
    pub causes: Vec<Cause>,
    /// The lane's registers that it would have written, had the step with this index decided otherwise.
    pub(super) spared: Vec<(Place, usize)>,
    /// Whether it writes memory that outlasts the workgroup.
    pub(super) stores: bool,
}

/// A dword's value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Where it is, such as `v3`, `exec_lo`, `[0x1000]`, `lds[0x40]` or `mrt0.r`.
    pub place: String,
    /// The value.
    pub bits: u32,
    /// The number that the bits stand for: as the instruction's type says, or else as seems likely. For a lane mask it
    /// is the lane's own bit, as `true` or `false`.
    pub meaning: Option<String>,
    pub(super) at: Place,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bits {
            ..10 => write!(f, "{} = {}", self.place, self.bits)?,
            _ => write!(f, "{} = {:#x}", self.place, self.bits)?,
        }
        self.meaning.iter().try_for_each(|meaning| write!(f, " ({meaning})"))
    }
}

/// That a step depends on an earlier one. Sets of lanes have a bit for each lane of the wave.
///
/// To explain the step in some lanes, take those among `readers`, widen them as `reach` says, and keep those among
/// `writers`. The earlier step has to be explained in the lanes that are left.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// The earlier step's index, or `None` for what the wave started with.
    pub step: Option<usize>,
    /// The lanes that depend on it.
    pub readers: u64,
    /// Which lanes each of those looks at.
    pub reach: Reach,
    /// The lanes whose values it decided.
    pub writers: u64,
    /// What links the two, or `None` if the earlier step is a branch that led here.
    pub(super) through: Option<Place>,
    /// Whether that is a lane mask, in which the followed lane is off and stays off.
    pub(super) keeps_lane_off: bool,
}

/// The lanes that one lane takes a value from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Only itself.
    Lane,
    /// The four of its quad.
    Quad,
    /// Any.
    Wave,
}

impl Cause {
    /// Each lane depends on the step in that same lane.
    pub(super) fn on(step: usize) -> Self {
        let [readers, writers] = [u64::MAX; 2];
        Self { step: Some(step), readers, reach: Reach::Lane, writers, through: None, keeps_lane_off: false }
    }

    /// The register or memory that links the two steps, as a [`Change`] names it. A branch that led here has none.
    pub fn place(&self) -> Option<String> {
        self.through.map(|place| place.to_string())
    }

    /// The lanes in which the earlier step matters to these lanes of the later one.
    pub(super) fn lanes_behind(&self, lanes: u64) -> u64 {
        const FIRST_OF_EACH_QUAD: u64 = u64::MAX / 15;
        let readers = lanes & self.readers;
        let reached = match self.reach {
            Reach::Lane => readers,
            Reach::Quad => ((readers | readers >> 1 | readers >> 2 | readers >> 3) & FIRST_OF_EACH_QUAD) * 15,
            Reach::Wave if readers == 0 => 0,
            Reach::Wave => u64::MAX,
        };
        reached & self.writers
    }
}
