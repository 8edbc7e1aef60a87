//! The memory that generated code shares with Rust. Each thread has one block of it:
//!
//! ```text
//! Context | LDS | per wave: exchange buffer | per site: HostWindow | kept values | per slice: scratch, SliceFrame, spills, registers
//! ```
//!
//! `rbx` points at the [`Context`] and `rbp` at the running slice's [`SliceFrame`].

use super::slicing::{Slicing, ThreadAxis};
use crate::guest::group::GroupWord;
use crate::guest::launch::Row;
use crate::ir::attr::{Access, BlockFormat, Space};

/// The offset of a field of [`Context`].
macro_rules! context {
    ($field:ident) => {
        std::mem::offset_of!($crate::x86::layout::Context, $field) as i32
    };
}

/// The offset of a field of [`SliceFrame`].
macro_rules! frame {
    ($field:ident) => {
        std::mem::offset_of!($crate::x86::layout::SliceFrame, $field) as i32
    };
}
pub(super) use {context, frame};

/// The greatest distance between the lanes of an access that is done without gathering.
pub const MAX_PITCH: u32 = 256;

/// An atomic's rows in `Context::staging`. Each is followed by the row of its high halves.
pub const ATOMIC_C: i32 = 0;
pub const ATOMIC_D: i32 = 128;
pub const ATOMIC_OLD: i32 = 256;

/// A wave's exchange buffer has two halves of this size, used in turn: a dword for each lane, then a bit for each.
pub const EXCHANGE_HALF: i32 = 512;
pub const EXCHANGE_BITS: i32 = 256;

/// How many sections of invariant code a program can have.
pub const MOST_SECTIONS: usize = 256;

/// Room for every vector, general and mask register.
pub const SAVED_REGISTER_BYTES: usize = 32 * 64 + 16 * 8 + 8 * 8;

#[repr(C, align(64))]
pub struct Context {
    /// Stands in for memory when an access cannot go there directly. It is first, so that its address is `rbx`.
    pub staging: [u8; 16 * MAX_PITCH as usize],
    pub zeros: Row,
    /// Takes writes to slots that the caller did not give.
    pub sink: Row,
    /// Each lane's distance from a host pointer, once it has been checked.
    pub offsets: [u32; 16],
    pub request: SlowAccess,
    pub user_data: [u32; 32],
    pub code_address: u64,
    pub merged_addresses: [u32; 4],
    pub group_words: [u32; GroupWord::ALL.len()],
    pub group: [u32; 3],
    /// `Input::GridThreads`.
    pub grid_threads: [u32; 3],
    /// Counts the running group, and those that follow it along x.
    pub groups_left: u32,
    /// The slices that have not ended.
    pub live: u32,
    /// Loops count it down, and return to Rust when it is negative.
    pub budget: i32,
    /// Where the slice in `frame` was when it returned to Rust.
    pub pc: u32,
    pub frame: usize,
    pub first_frame: usize,
    /// Looks like a [`SliceFrame`] whose `resume` returns [`Status::TeamDone`].
    pub leave: usize,
    pub clock: u64,
    pub slots: usize,
    pub slot_count: u32,
    /// For waves of quads: the group whose rows are at `slots`, and the bytes from one block of rows to the next.
    pub first_wave: u32,
    pub block_bytes: u32,
    /// MXCSR for each `Float::attr`.
    pub modes: [u32; 8],
    pub host_mode: u32,
    pub guest_mode: u32,
    pub host_stack: usize,
    /// The Rust function that serves `request`, and its second argument.
    pub callout: usize,
    pub environment: usize,
    /// The address of `isa::tiling::TABLE`.
    pub tile_table: usize,
    /// The values of the registers that a routine has borrowed.
    pub borrowed: [u64; 3],
    /// Nonzero for each section of invariant code that has run.
    pub sections_done: [u8; MOST_SECTIONS],
}

/// The operands of the access that left its fast path.
#[repr(C, align(64))]
#[derive(Clone, Copy)]
pub struct SlowAccess {
    pub index: [u32; 16],
    pub high: [u32; 16],
    /// For scratch, the host address of the part's rows.
    pub base: u64,
    pub mask: u32,
    /// The site's index times the size of a [`HostWindow`].
    pub window: u32,
}

#[repr(C, align(64))]
pub struct SliceFrame {
    /// The code that continues this slice.
    pub resume: usize,
    /// The frames that run after a barrier and after a wave op. Both lists are rings.
    pub next: usize,
    pub next_in_team: usize,
    /// The offset from the context of the exchange half to use next.
    pub exchange: u32,
    pub first_thread: u32,
    /// The code that continues a loop after its registers are restored.
    pub interrupted: usize,
    pub ids: Ids,
}

#[repr(C, align(64))]
pub struct Ids(pub [Row; ThreadAxis::ALL.len()]);

/// The piece of memory that a site used last. All zeros is a window that holds nothing.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct HostWindow {
    /// Its guest address, less `AccessSite::offset`.
    pub start: u64,
    pub host: usize,
    /// `AccessSite::span` bytes fit at every distance from the start that is below this.
    pub span_limit: u64,
    /// The same for one lane's bytes. At most 2^30.
    pub lane_limit: u64,
    /// Generated code keeps here the last base that a load of scattered lanes had inside the window, its host address, and
    /// how many indices are inside from there. That number is 0 if there was no such base.
    pub base: u64,
    pub base_host: usize,
    pub index_count: u32,
}

/// Why generated code returned.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Finished,
    /// The callout has recorded a fault.
    Faulted,
    Exception,
    BadJump,
    OutOfBudget,
    /// Control reached `Context::leave`.
    TeamDone,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum AccessDirection {
    Load,
    Store,
    Atomic,
    /// An image op with this attribute, which Rust does. Its operands after the mask are the rows of staging, and its
    /// result replaces them.
    Image(u32),
    /// A `block_texel`, likewise. It reaches no memory.
    Block(BlockFormat),
}

/// Where an access finds each lane's 32-bit index.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Indices {
    /// Lane 0's is a scalar, or else zero, and `AccessShape::stride` gives the others.
    Linear,
    Vector,
    /// A vector, and another with the high halves of the addresses. There is no base.
    Wide,
}

/// What the out-of-line code of an access depends on. A lane's address is
/// `base + AccessSite::offset + (extend(index) << shift)`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct AccessShape {
    pub direction: AccessDirection,
    pub access: Access,
    pub indices: Indices,
    pub signed: bool,
    pub shift: u32,
    /// The step between indices that the direct path needs, and the pool offset of its multiples (for scratch,
    /// and for a gather of rows, of each lane's place in a row).
    pub stride: u32,
    pub steps: i32,
    /// The distance between lanes at the pointer that `locate` gives, in memory and in staging alike.
    pub pitch: u32,
}

impl AccessShape {
    /// Whether it loads whole vectors from a base and an index for each lane, as from an image or an array.
    pub fn is_gather(&self) -> bool {
        (self.direction, self.access.space, self.indices) == (AccessDirection::Load, Space::Global, Indices::Vector)
            && self.pitch == self.access.bytes.next_power_of_two()
    }

    /// Whether it is a gather that goes straight to registers, and not by way of staging.
    pub fn is_loaded_inline(&self) -> bool {
        // Qwords that may lie side by side are quicker with `Locate`'s guess that they do.
        self.is_gather()
            && (matches!(self.access.bytes, 1 | 2 | 4 | 16) || (self.access.bytes == 8 && self.stride == 0))
    }
}

/// One part of one load, store or atomic.
#[derive(Clone, Copy)]
pub struct AccessSite {
    pub shape: AccessShape,
    pub offset: u64,
    /// How many bytes the code touches at the pointer, or 0 if that is always staging.
    pub span: u32,
    /// The code stores all lanes, so it needs staging unless all are active.
    pub needs_all_lanes: bool,
    /// Its base is invariant, and `InstKind::FixBase` has compared it with the window's.
    pub has_fixed_base: bool,
    pub pc: u32,
    pub part: u32,
}

impl Slicing {
    pub fn lds_offset(&self) -> i32 {
        size_of::<Context>() as i32
    }

    pub fn exchange_offset(&self, wave: u32) -> i32 {
        let pair = 2 * EXCHANGE_HALF as u32;
        ((self.lds_offset() as u32 + self.info.lds_bytes).next_multiple_of(pair) + wave * pair) as i32
    }

    pub fn window_offset(&self, site: usize) -> i32 {
        self.exchange_offset(self.info.waves()) + (site * size_of::<HostWindow>()) as i32
    }

    /// Where the invariant values of a program with this many sites start.
    pub fn kept_offset(&self, sites: usize) -> i32 {
        (self.window_offset(sites) as u32).next_multiple_of(64) as i32
    }

    /// The bytes that each lane has for itself: its scratch, and then its indexed registers.
    pub fn private_bytes(&self) -> u32 {
        self.info.scratch_bytes + self.info.register_bytes
    }

    /// Where a part's scratch starts, from its frame. It has a row of lanes for each dword.
    pub fn scratch_offset(&self, part: u32) -> i32 {
        -(((self.parts - part) * self.isa.lanes() * self.private_bytes()) as i32)
    }

    /// The same for its indexed registers.
    pub fn register_offset(&self, part: u32) -> i32 {
        self.scratch_offset(part) + (self.isa.lanes() * self.info.scratch_bytes) as i32
    }
}
