//! The operands of `buffer_load`, `buffer_store` and `buffer_atomic`, and what is known of the buffers that they become.

use std::ops::Range;

use super::Op;
use super::attr::{Access, Space};
use crate::isa::Format;

/// The mask comes first, and then these.
pub const DESCRIPTOR: Range<usize> = 1..5;
pub const INDEX: usize = 5;
pub const OFFSET: usize = 6;
pub const SOFFSET: usize = 7;
/// What is stored, or what the destination of a vector load held before.
pub const DATA: usize = 8;

pub fn is_buffer_op(op: Op) -> bool {
    matches!(op, Op::BufferLoad | Op::BufferStore | Op::BufferAtomic)
}

/// No bound buffer reaches this offset, so a sum of offsets may stop anywhere from here on.
pub const UNREACHED: u32 = 0xffff_0000;

/// What the key says of a function's memory, for a back end to read. The default assumes nothing.
#[derive(Debug, Clone, Default)]
pub struct MemoryFacts {
    /// `Aliasing::overlapping`.
    pub overlapping: Vec<u32>,
    /// `Aliasing::distinct_pointers`.
    pub distinct_pointers: bool,
    /// By the number of their descriptors.
    pub buffers: Vec<BoundBuffer>,
}

/// What is known of the range behind one `Access::binding`.
#[derive(Debug, Clone, Copy)]
pub struct BoundBuffer {
    /// The range's end cuts no part of an access that has this many bytes, and is aligned to them: 4, 8 or 16.
    pub uncut: u32,
    /// No lane that makes an access has an offset near 4 GiB.
    pub stays_low: bool,
    /// The range holds every access that is made.
    pub holds_all: bool,
    /// The range has at most `SMALL_BUFFER` bytes, and this `Input::Resolved` says how many.
    pub small_size: Option<u32>,
    /// The format of its accesses in `Space::Texels`.
    pub format: Option<Format>,
    /// Those need a storage texel buffer, since the shader may change its bytes.
    pub may_change: bool,
    /// It is an array of so many ranges. An address is then a b64, whose high half is an index that is inside the array.
    pub length: Option<u32>,
    /// Some index may differ within a workgroup or a draw.
    pub index_varies: bool,
}

/// The most bytes of a uniform buffer.
pub const SMALL_BUFFER: u32 = 64 << 10;

impl Default for BoundBuffer {
    fn default() -> Self {
        Self {
            uncut: 4,
            stays_low: false,
            holds_all: false,
            small_size: None,
            format: None,
            may_change: false,
            length: None,
            index_varies: false,
        }
    }
}

impl MemoryFacts {
    pub fn is_array(&self, access: Access) -> bool {
        access.space == Space::Buffer && self.buffer(access.binding).length.is_some()
    }

    pub fn buffer(&self, binding: u32) -> BoundBuffer {
        self.buffers.get(binding as usize).copied().unwrap_or_default()
    }
}
