//! The plan: a straight-line program over dword slots, which computes a shader's descriptors.
//!
//! Each slot is written at most once, by a step that comes before all that read it. A read of missing memory gives
//! zeros: if the shader makes that read, it faults on the CPU and reads zeros on Vulkan.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::GuestMemory;
use super::key::HEADER_WORDS;
use super::pending::PlannedLoad;
use super::pointers::RawPointer;
use super::reach::ReachPlan;
use super::tables::DescriptorTable;
use super::texture_uses::TextureUses;
use crate::chip::Target;
use crate::ir::attr::Input;
use crate::ir::{Known, Op, Type, Value, eval};
use crate::isa::v_sharp::{base_address, scalar_size};

/// The index of a dword that the plan works on.
pub type PlanSlot = u32;

/// The low and high halves of a value. The high half of a bool or a b32 is `ZERO`.
pub type SlotPair = [PlanSlot; 2];

/// User SGPR `n` is in slot `n`.
pub const USER_DATA_SLOTS: usize = 32;
pub const CODE_ADDRESS: SlotPair = [32, 33];
/// The first of four slots for `Input::MergedAddress`.
pub const MERGED_ADDRESSES: PlanSlot = 34;
pub const ZERO: PlanSlot = 38;

/// The most words that a descriptor has.
pub const MOST_WORDS: usize = 8;

/// How a shader finds its descriptors. Its stored form leaves out what refers to the function, so it can only resolve.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ResourcePlan {
    /// Every slot before the first step: constants, and zeros.
    pub(crate) slots: Vec<u32>,
    /// Each step, with the first of the slots that it writes.
    pub(crate) steps: Vec<(PlanStep, PlanSlot)>,
    pub(crate) descriptors: Vec<TracedDescriptor>,
    /// For each `traced` op's index, the descriptors that it may stand for.
    #[serde(skip)]
    pub(crate) sets: Vec<SmallVec<[u32; 4]>>,
    pub(crate) tables: Vec<DescriptorTable>,
    /// The `traced` ops whose set is empty, by rising index, each with the table that it takes a descriptor from.
    #[serde(skip)]
    pub(crate) table_sets: Vec<(u32, u32)>,
    /// The scalar loads at a constant offset from a `DescriptorKind::Pointer`, sorted.
    #[serde(skip)]
    pub(crate) pointer_loads: Vec<PointerLoad>,
    /// The pointers whose alignment a key may tell, with a bit for each in its two words from `raw_pointers_word` on.
    pub(crate) raw_pointers: Vec<RawPointer>,
    pub(crate) raw_pointers_word: usize,
    pub(crate) reach: ReachPlan,
    /// The other loads that descriptors come through, sorted.
    #[serde(skip)]
    pub(crate) table_loads: Vec<Value>,
    pub(crate) loads: Vec<PlannedLoad>,
    /// For each step, whether the shader may make that read after a write.
    pub(crate) is_late: Vec<bool>,
    /// The descriptors that the shader writes through.
    pub(crate) written: Vec<u32>,
    /// A bit for each slot of the user data and the launch's addresses that it reads.
    pub(crate) inputs: u64,
    /// Where the descriptors' parts of a key end.
    pub(crate) key_words: usize,
    /// Marks the keys of this shader, in this version of the library.
    pub tag: [u32; 2],
    /// Whether the shader has image ops, traced or not.
    pub has_images: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PlanStep {
    /// An arithmetic op, which writes both halves.
    Compute {
        op: Op,
        ty: Type,
        attr: u32,
        args: [Option<(Type, SlotPair)>; 3],
    },
    Load {
        base: SlotPair,
        offset: i32,
        dwords: u8,
    },
    /// `s_buffer_load`, which needs three words of its V#.
    BufferLoad {
        descriptor: [PlanSlot; 3],
        offsets: [PlanSlot; 2],
        dwords: u8,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DescriptorKind {
    /// A V#.
    Buffer,
    /// An address that scalar loads read near, and that no memory holds.
    Pointer,
    /// A T#.
    Image,
    /// An S#.
    Sampler,
}

impl DescriptorKind {
    pub fn words(self) -> usize {
        match self {
            Self::Buffer | Self::Sampler => 4,
            Self::Image => 8,
            Self::Pointer => 2,
        }
    }

    /// How many words of the key describe one.
    pub fn key_words(self) -> usize {
        match self {
            Self::Buffer => 2,
            Self::Pointer => 0,
            Self::Image => 3,
            Self::Sampler => 4,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TracedDescriptor {
    pub kind: DescriptorKind,
    /// The chip that reads it.
    pub target: Target,
    pub words: [PlanSlot; MOST_WORDS],
    /// Where its part of the key starts.
    pub key_start: usize,
    pub uses: BufferUses,
    pub texture_uses: TextureUses,
}

impl TracedDescriptor {
    /// Whether it is an image that may need a storage view of each level.
    pub fn has_level_views(&self) -> bool {
        self.uses.written && self.texture_uses.names_levels()
    }
}

/// What the shader does with a buffer, which decides what its key and its range must say.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct BufferUses {
    pub scalar: bool,
    pub vector: bool,
    /// An access takes its format from the V#.
    pub formatted: bool,
    /// There is a store or an atomic. This is known of images too.
    pub written: bool,
    /// The end of the last access whose index and offsets are constant.
    pub constant_end: u32,
    /// Some access has an index or an offset that varies.
    pub varies: bool,
    /// The end of the last vector access within its record, or `u32::MAX` if an offset varies. Those in the V#'s format
    /// are left out.
    pub record_end: u32,
    /// The same for the start of the last access in the V#'s format.
    pub element_start: u32,
    /// The largest `soffset` of a vector access, or `u32::MAX` if one varies.
    pub soffset: u32,
    /// The size of the widest access that varies, rounded up to a power of two. It may be checked with one compare if
    /// the size of the buffer is a multiple of that.
    pub granule: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PointerLoad {
    pub load: Value,
    pub descriptor: u32,
    pub offset: u32,
}

impl ResourcePlan {
    /// A plan with the slots of the launch, and no step yet.
    pub(crate) fn empty() -> Self {
        Self { slots: vec![0; ZERO as usize + 1], key_words: HEADER_WORDS, ..Self::default() }
    }

    /// The slots of an `input` op with this attribute, if the launch gives it.
    pub(crate) fn input(&mut self, attr: u32) -> Option<SlotPair> {
        let slots = match Input::from_attr(attr) {
            (Input::CodeAddress, _) => CODE_ADDRESS,
            (Input::UserData, index) => [index, ZERO],
            (Input::MergedAddress, index) => [MERGED_ADDRESSES + index, ZERO],
            _ => return None,
        };
        self.inputs |= (1 << slots[0] | 1 << slots[1]) & !(1 << ZERO);
        Some(slots)
    }

    pub(crate) fn constant(&mut self, bits: u32) -> PlanSlot {
        if bits == 0 {
            return ZERO;
        }
        self.slots.push(bits);
        self.slots.len() as PlanSlot - 1
    }

    /// What the embedder has to guarantee for code that is specialized to a key, if any descriptor is read from guest
    /// memory.
    pub fn assumption(&self) -> Option<&'static str> {
        let reads_memory = self.steps.iter().any(|(step, _)| !matches!(step, PlanStep::Compute { .. }));
        reads_memory
            .then_some("Only the shader itself changes the memory that resolving reads, between resolving and its end.")
    }

    pub fn descriptor_count(&self) -> usize {
        self.descriptors.len()
    }

    /// The number of the array that holds a table. Those below stand for the levels of traced images.
    pub(crate) fn array_number(&self, table: u32) -> u32 {
        self.descriptors.len() as u32 + table
    }

    /// The number of the binding and of the range that stand for the buffers of a table of V#s. The next is for the table
    /// itself.
    pub(crate) fn buffer_array(&self, table: u32) -> u32 {
        self.table_range() + 1 + 2 * table
    }

    /// The index in `Resolved::words` of how far into its range a table of V#s starts.
    pub(crate) fn table_skew_word(&self, table: u32) -> u32 {
        3 * ((self.descriptors.len() + self.reach.fetches.len()) as u32 + table)
    }

    pub(crate) fn pointer_load(&self, load: Value) -> Option<PointerLoad> {
        let loads = &self.pointer_loads;
        loads.binary_search_by_key(&load, |entry| entry.load).ok().map(|index| loads[index])
    }

    /// The number of the range that `table_loads` stay in.
    pub(crate) fn table_range(&self) -> u32 {
        self.descriptors.len() as u32
    }

    /// Appends a step that writes `dwords` new slots, and gives the first. A load that starts where the last step's
    /// ends becomes a part of that.
    pub(crate) fn push(&mut self, step: PlanStep, dwords: u8) -> PlanSlot {
        let first = self.slots.len() as PlanSlot;
        self.slots.resize(self.slots.len() + usize::from(dwords), 0);
        if let Some((PlanStep::Load { base, offset, dwords: length }, start)) = self.steps.last_mut()
            && step == (PlanStep::Load { base: *base, offset: offset.saturating_add(4 * i32::from(*length)), dwords })
            && *start + PlanSlot::from(*length) == first
            && let Some(total) = length.checked_add(dwords)
        {
            *length = total;
        } else {
            self.steps.push((step, first));
        }
        first
    }

    /// Runs every step on slots that hold the inputs.
    pub(crate) fn run(&self, slots: &mut [u32], memory: &mut impl GuestMemory) {
        let split = |slots: &mut [u32], first: usize, bits: u64| {
            slots[first..first + 2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
        };
        for &(ref step, first) in &self.steps {
            let first = first as usize;
            match *step {
                // The fields of tables and the pointers to them take little but these ops, so they need no `eval`.
                PlanStep::Compute {
                    op: op @ (Op::And | Op::Shl | Op::Shr | Op::Eq),
                    args: [Some((Type::B32, [a, _])), Some((_, [b, _])), _],
                    ..
                } => {
                    let (a, b) = (slots[a as usize], slots[b as usize]);
                    slots[first] = match op {
                        Op::And => a & b,
                        Op::Shl => a.wrapping_shl(b),
                        Op::Shr => a.wrapping_shr(b),
                        _ => (a == b).into(),
                    };
                }
                PlanStep::Compute { op: Op::Add, ty, args: [Some((_, a)), Some((_, b)), _], .. } => {
                    let sum = join(slots, a).wrapping_add(join(slots, b));
                    split(slots, first, sum & ty.ones());
                }
                PlanStep::Compute { op, ty, attr, ref args } => {
                    let known = |&(ty, halves)| Known::new(ty, join(slots, halves));
                    let args: SmallVec<[Known; 3]> = args.iter().flatten().map(known).collect();
                    split(slots, first, eval::eval(op, ty, attr, &args) & ty.ones());
                }
                PlanStep::Load { .. } | PlanStep::BufferLoad { .. } => {
                    let (address, dwords) = step.source(slots);
                    read(memory, address, &mut slots[first..][..dwords]);
                }
            }
        }
    }
}

impl PlanStep {
    /// The guest memory that it reads.
    #[inline]
    pub fn bytes(&self, slots: &[u32]) -> Range<u64> {
        let (address, dwords) = self.source(slots);
        address..address.saturating_add(4 * dwords as u64)
    }

    /// The address that it reads, and how many dwords.
    #[inline]
    pub fn source(&self, slots: &[u32]) -> (u64, usize) {
        match *self {
            Self::Compute { .. } => (0, 0),
            Self::Load { base, offset, dwords } => {
                (join(slots, base).wrapping_add_signed(offset.into()), dwords.into())
            }
            Self::BufferLoad { descriptor, offsets, dwords } => {
                let [low, high, records] = descriptor.map(|slot| slots[slot as usize]);
                let words = [low, high, records, 0];
                let offset = slots[offsets[0] as usize].saturating_add(slots[offsets[1] as usize]);
                // Only the dwords inside the buffer are read. The slots of the rest stay zero, as the hardware gives.
                let inside = (scalar_size(&words).saturating_sub(offset) / 4).min(dwords.into());
                ((base_address(&words) & !3) + u64::from(offset), inside as usize)
            }
        }
    }
}

#[inline]
pub(super) fn join(slots: &[u32], [low, high]: SlotPair) -> u64 {
    u64::from(slots[high as usize]) << 32 | u64::from(slots[low as usize])
}

#[inline]
pub(super) fn read(memory: &mut impl GuestMemory, address: u64, dwords: &mut [u32]) {
    if !dwords.is_empty() && !memory.read(address, bytemuck::cast_slice_mut(dwords)) {
        // The read failed as a whole. Some of its dwords may be mapped all the same, so each is tried alone.
        for (index, dword) in (0..).zip(dwords) {
            if !memory.read(address.wrapping_add(4 * index), bytemuck::bytes_of_mut(dword)) {
                *dword = 0;
            }
        }
    }
}
