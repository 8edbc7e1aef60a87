//! The chips whose code can be read. Errors name them, so this stands above everything else.

/// The guest chip.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
}
