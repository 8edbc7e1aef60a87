//! What an indexed table of V#s needs beyond one of T#s: a range for each element, and a look at what those overlap.

use std::array::from_fn;
use std::ops::Range;

use super::GuestMemory;
use super::key::{BufferShape, SURELY_BOUND};
use super::plan::{BufferUses, MOST_WORDS};
use super::resolve::{BufferRange, Footprint, reach};
use crate::isa::v_sharp::{self, ADD_TID_ENABLE, FORMAT, NOT_A_BUFFER, NUM_RECORDS, SWIZZLE_ENABLE};

/// What the buffers of an array have in common. A *gap* is an element through which the shader reaches no memory. Its
/// range is empty, so the code for the others gives zeros there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferLikeness {
    pub shape: BufferShape,
    /// The bits that the distance from a range to its buffer may have.
    pub skew_bits: u32,
    pub has_gaps: bool,
    /// Some gap has type 2 or 3, and so leaves the destination of a vector load as it was.
    pub has_other_types: bool,
    /// An element shares bytes with a range outside the array, and one of the two is written.
    pub overlaps: bool,
}

impl BufferLikeness {
    const SKEW_CLASSES: [u32; 4] = [0, !15, !3, !0];

    pub fn to_words(self) -> [u32; 3] {
        let class = Self::SKEW_CLASSES.iter().position(|&bits| self.skew_bits & !bits == 0).unwrap_or_default();
        let facts = [class as u8, self.has_gaps.into(), self.has_other_types.into(), self.overlaps.into()];
        [self.shape.0[0], self.shape.0[1], u32::from_le_bytes(facts)]
    }

    pub fn from_words(words: &[u32]) -> Self {
        let [class, has_gaps, has_other_types, overlaps] = words[2].to_le_bytes();
        Self {
            shape: BufferShape([words[0], words[1]]),
            skew_bits: Self::SKEW_CLASSES[usize::from(class) % 4],
            has_gaps: has_gaps != 0,
            has_other_types: has_other_types != 0,
            overlaps: overlaps != 0,
        }
    }
}

/// What resolving has read of one table.
#[derive(Debug, Default)]
pub struct TableContents {
    /// The guest's descriptors. Empty unless the table is an array.
    pub elements: Vec<[u32; MOST_WORDS]>,
    /// The guest memory that they were read from.
    pub source: Range<u64>,
    /// For V#s, what to bind for each of them, and for the table itself.
    pub buffers: Vec<Footprint>,
    pub table: BufferRange,
}

impl TableContents {
    /// Keeps the room that it has.
    pub fn copy_from(&mut self, Self { elements, source, buffers, table }: &Self) {
        self.elements.clone_from(elements);
        self.source = source.clone();
        self.buffers.clone_from(buffers);
        self.table = *table;
    }

    pub fn clear(&mut self) {
        self.elements.clear();
        self.buffers.clear();
        self.source = 0..0;
        self.table = BufferRange::default();
    }

    /// Finds the range of each V#, and drops the gaps at the end but for one, which then stands for them all. Gives
    /// nothing if no array can hold them.
    pub fn place_buffers(
        &mut self,
        uses: &BufferUses,
        low_bits: u64,
        memory: &mut impl GuestMemory,
    ) -> Option<BufferLikeness> {
        let v_sharp = |words: &[u32; MOST_WORDS]| -> [u32; 4] { from_fn(|index| words[index]) };
        let is_other_type = |words: &[u32; 4]| uses.vector && NOT_A_BUFFER.is_set(words);
        let last =
            self.elements.iter().map(v_sharp).rposition(|words| {
                !is_gap(&words, uses) || is_other_type(&words) || uses.formatted && words != [0; 4]
            })?;
        self.elements.truncate(last + 2);

        let mut shape: Option<BufferShape> = None;
        let (mut skew_bits, mut has_gaps, mut has_other_types) = (0, false, false);
        for words in self.elements.iter().map(v_sharp) {
            if is_gap(&words, uses) {
                // A format gives constants where it reads nothing, and only those of a null V# are known.
                if uses.formatted && words != [0; 4] {
                    return None;
                }
                has_gaps = true;
                has_other_types |= is_other_type(&words);
                self.buffers.push(Footprint::default());
                continue;
            }
            let footprint = Footprint::new(v_sharp::base_address(&words), reach(&words, uses), low_bits);
            let is_huge = footprint.range.size > SURELY_BOUND.into()
                && memory.read(footprint.range.address + u64::from(SURELY_BOUND), &mut [0]);
            if is_huge || is_scratch(&words, uses) {
                return None;
            }
            let own = BufferShape::new(&words, uses);
            shape = Some(shape.unwrap_or(own).merge(own)?);
            skew_bits |= (v_sharp::base_address(&words) & low_bits) as u32;
            self.buffers.push(footprint);
        }
        let mut shape = shape?;
        if skew_bits % 16 != 0 {
            shape.0[0] |= BufferShape::SKEWED;
        }
        let length = (self.source.end.wrapping_sub(self.source.start)).try_into().ok()?;
        self.table = Footprint::new(self.source.start, length, low_bits).range;
        Some(BufferLikeness { shape, skew_bits, has_gaps, has_other_types, overlaps: false })
    }

    /// Whether an element reaches any of these bytes.
    pub fn meets(&self, bytes: &Range<u64>) -> bool {
        self.buffers.iter().any(|buffer| buffer.meets(bytes))
    }

    /// Whether any two elements either share no byte or start together. Accesses at different offsets then never meet,
    /// whatever their indices are.
    pub fn are_apart_or_equal(&self) -> bool {
        let start = |index: usize| &self.elements[index][..2];
        let mut pairs = (0..self.buffers.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        pairs.all(|(a, b)| start(a) == start(b) || !self.buffers[a].meets(&self.buffers[b].reach))
    }
}

fn is_scratch(words: &[u32; 4], uses: &BufferUses) -> bool {
    uses.vector && !NOT_A_BUFFER.is_set(words) && SWIZZLE_ENABLE.is_set(words) && ADD_TID_ENABLE.is_set(words)
}

fn is_gap(words: &[u32; 4], uses: &BufferUses) -> bool {
    let is_bound = !NOT_A_BUFFER.is_set(words) && (FORMAT.is_set(words) || ADD_TID_ENABLE.is_set(words));
    let has_bytes = NUM_RECORDS.is_set(words) && (uses.scalar || is_bound);
    !has_bytes && !is_scratch(words, uses)
}
