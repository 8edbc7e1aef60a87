//! The chips whose code can be read. Errors name them, so this stands above everything else.

use serde::{Deserialize, Serialize};

/// The guest chip.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Target {
    /// The PS5's chip: GFX10.1 with ray instructions.
    Gfx1013,
    /// Desktop RDNA2.
    Gfx1030,
}

impl Target {
    /// LLVM's name for the chip.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx1013 => "gfx1013",
            Self::Gfx1030 => "gfx1030",
        }
    }

    /// The high dwords of the flat addresses that reach LDS and scratch. The system chooses them: the PS5's, or Linux.
    pub(crate) fn apertures(self) -> Apertures {
        match self {
            Self::Gfx1013 => Apertures { shared: 0x8000_0000, private: 0x7000_0000 },
            Self::Gfx1030 => Apertures { shared: 0x1000_0000, private: 0x2000_0000 },
        }
    }

    /// Whether a vector load or store through a V# drops the address bits below its size, or below a dword.
    pub(crate) fn rounds_buffer_addresses(self) -> bool {
        self == Self::Gfx1013
    }

    /// The bytes of LDS that a register's size field gets. It counts 512 bytes, but gfx1030 allocates 1,024 at a time.
    pub(crate) fn allocated_lds(self, size: u32) -> u32 {
        match self {
            Self::Gfx1013 => 512 * size,
            Self::Gfx1030 => 512 * size.next_multiple_of(2),
        }
    }
}

/// See [`Target::apertures`].
#[derive(Clone, Copy)]
pub(crate) struct Apertures {
    pub shared: u32,
    pub private: u32,
}
