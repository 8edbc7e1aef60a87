//! The data formats that buffers and images share, by their GFX10 numbers.
//!
//! AMD's names list the channels from the highest bits down. Everything here lists them from X, the lowest.

use std::fmt;

/// What a channel's bits stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Numeric {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    /// Signed at 16 and 32 bits, and otherwise unsigned.
    Float,
    /// `Unorm`, with the sRGB curve on all but the fourth channel.
    Srgb,
}

/// How an element's bits divide into channels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FormatLayout {
    /// Channels of these widths, back to back. None crosses a dword.
    Plain([u8; 4]),
    /// Depth and an integer stencil value, in channels of these widths. The stencil is the one of 8 bits.
    DepthStencil([u8; 2]),
    /// Three 9-bit mantissas and their exponent.
    SharedExponent,
    /// Three floats with 6 bits of mantissa and 4 of exponent, and a 2-bit `Unorm`.
    Float6e4,
    /// Eight texels in a byte, the first in bit 7 if `reversed` and else in bit 0.
    Bits { reversed: bool },
    /// Two texels in four bytes, which share X and Z. The bytes are X, Y, Z, Y, or Y, X, Y, Z if `y_first`.
    Pairs { y_first: bool },
    /// A block of 4 × 4 texels in BC1 to BC7.
    Compressed(u8),
    /// For each sample of another image's texel, the number of the fragment that holds it.
    Fmask { bytes: u8, samples: u8, fragments: u8 },
}

/// A valid data format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Format {
    pub number: u16,
    pub layout: FormatLayout,
    pub numeric: Numeric,
}

/// Formats with consecutive numbers: the first number, the name, the layout, and for each its channels' meaning and
/// the `VkFormat` whose R, G, B and A are X, Y, Z and W (0 for none).
type FormatRow = (u16, &'static str, FormatLayout, &'static [(Numeric, u32)]);

#[rustfmt::skip]
static ROWS: &[FormatRow] = {
    use FormatLayout::*;
    use Numeric::*;
    const FIXED: &[(Numeric, u32)] = &[(Unorm, 0), (Snorm, 0), (Uscaled, 0), (Sscaled, 0), (Uint, 0), (Sint, 0)];
    &[
        (1, "8", Plain([8, 0, 0, 0]), &[(Unorm, 9), (Snorm, 10), (Uscaled, 11), (Sscaled, 12), (Uint, 13), (Sint, 14)]),
        (7, "16", Plain([16, 0, 0, 0]),
            &[(Unorm, 70), (Snorm, 71), (Uscaled, 72), (Sscaled, 73), (Uint, 74), (Sint, 75), (Float, 76)]),
        (14, "8_8", Plain([8, 8, 0, 0]),
            &[(Unorm, 16), (Snorm, 17), (Uscaled, 18), (Sscaled, 19), (Uint, 20), (Sint, 21)]),
        (20, "32", Plain([32, 0, 0, 0]), &[(Uint, 98), (Sint, 99), (Float, 100)]),
        (23, "16_16", Plain([16, 16, 0, 0]),
            &[(Unorm, 77), (Snorm, 78), (Uscaled, 79), (Sscaled, 80), (Uint, 81), (Sint, 82), (Float, 83)]),
        (30, "10_11_11", Plain([11, 11, 10, 0]), FIXED),
        (36, "10_11_11", Plain([11, 11, 10, 0]), &[(Float, 122)]),
        (37, "11_11_10", Plain([10, 11, 11, 0]), FIXED),
        (43, "11_11_10", Plain([10, 11, 11, 0]), &[(Float, 0)]),
        (44, "10_10_10_2", Plain([2, 10, 10, 10]), FIXED),
        (50, "2_10_10_10", Plain([10, 10, 10, 2]),
            &[(Unorm, 64), (Snorm, 65), (Uscaled, 66), (Sscaled, 67), (Uint, 68), (Sint, 69)]),
        (56, "8_8_8_8", Plain([8; 4]),
            &[(Unorm, 37), (Snorm, 38), (Uscaled, 39), (Sscaled, 40), (Uint, 41), (Sint, 42)]),
        (62, "32_32", Plain([32, 32, 0, 0]), &[(Uint, 101), (Sint, 102), (Float, 103)]),
        (65, "16_16_16_16", Plain([16; 4]),
            &[(Unorm, 91), (Snorm, 92), (Uscaled, 93), (Sscaled, 94), (Uint, 95), (Sint, 96), (Float, 97)]),
        (72, "32_32_32", Plain([32, 32, 32, 0]), &[(Uint, 104), (Sint, 105), (Float, 106)]),
        (75, "32_32_32_32", Plain([32; 4]), &[(Uint, 107), (Sint, 108), (Float, 109)]),
        (128, "8", Plain([8, 0, 0, 0]), &[(Srgb, 15)]),
        (129, "8_8", Plain([8, 8, 0, 0]), &[(Srgb, 22)]),
        (130, "8_8_8_8", Plain([8; 4]), &[(Srgb, 43)]),
        (131, "6E4", Float6e4, &[(Float, 0)]),
        (132, "5_9_9_9", SharedExponent, &[(Float, 123)]),
        (133, "5_6_5", Plain([5, 6, 5, 0]), &[(Unorm, 5)]),
        (134, "1_5_5_5", Plain([5, 5, 5, 1]), &[(Unorm, 0)]),
        (135, "5_5_5_1", Plain([1, 5, 5, 5]), &[(Unorm, 0)]),
        (136, "4_4_4_4", Plain([4; 4]), &[(Unorm, 0)]),
        (137, "4_4", Plain([4, 4, 0, 0]), &[(Unorm, 0)]),
        (138, "1", Bits { reversed: false }, &[(Unorm, 0)]),
        (139, "1_REVERSED", Bits { reversed: true }, &[(Unorm, 0)]),
        (Format::FLOAT_CLAMP, "32", Plain([32, 0, 0, 0]), &[(Float, 100)]),
        (141, "8_24", DepthStencil([24, 8]), &[(Unorm, 0), (Uint, 0)]),
        (143, "24_8", DepthStencil([8, 24]), &[(Unorm, 0), (Uint, 0)]),
        (145, "X24_8_32", DepthStencil([32, 8]), &[(Uint, 0), (Float, 0)]),
        (147, "GB_GR", Pairs { y_first: false }, &[(Unorm, 0), (Snorm, 0), (Uint, 0), (Srgb, 0)]),
        (151, "BG_RG", Pairs { y_first: true }, &[(Unorm, 0), (Snorm, 0), (Uint, 0), (Srgb, 0)]),
        (156, "FMASK8_S2_F1", Fmask { bytes: 1, samples: 2, fragments: 1 }, &[(Uint, 0)]),
        (157, "FMASK8_S4_F1", Fmask { bytes: 1, samples: 4, fragments: 1 }, &[(Uint, 0)]),
        (158, "FMASK8_S8_F1", Fmask { bytes: 1, samples: 8, fragments: 1 }, &[(Uint, 0)]),
        (159, "FMASK8_S2_F2", Fmask { bytes: 1, samples: 2, fragments: 2 }, &[(Uint, 0)]),
        (160, "FMASK8_S4_F2", Fmask { bytes: 1, samples: 4, fragments: 2 }, &[(Uint, 0)]),
        (161, "FMASK8_S4_F4", Fmask { bytes: 1, samples: 4, fragments: 4 }, &[(Uint, 0)]),
        (162, "FMASK16_S16_F1", Fmask { bytes: 2, samples: 16, fragments: 1 }, &[(Uint, 0)]),
        (163, "FMASK16_S8_F2", Fmask { bytes: 2, samples: 8, fragments: 2 }, &[(Uint, 0)]),
        (164, "FMASK32_S16_F2", Fmask { bytes: 4, samples: 16, fragments: 2 }, &[(Uint, 0)]),
        (165, "FMASK32_S8_F4", Fmask { bytes: 4, samples: 8, fragments: 4 }, &[(Uint, 0)]),
        (166, "FMASK32_S8_F8", Fmask { bytes: 4, samples: 8, fragments: 8 }, &[(Uint, 0)]),
        (167, "FMASK64_S16_F4", Fmask { bytes: 8, samples: 16, fragments: 4 }, &[(Uint, 0)]),
        (168, "FMASK64_S16_F8", Fmask { bytes: 8, samples: 16, fragments: 8 }, &[(Uint, 0)]),
        (169, "BC1", Compressed(1), &[(Unorm, 133), (Srgb, 134)]),
        (171, "BC2", Compressed(2), &[(Unorm, 135), (Srgb, 136)]),
        (173, "BC3", Compressed(3), &[(Unorm, 137), (Srgb, 138)]),
        (175, "BC4", Compressed(4), &[(Unorm, 139), (Snorm, 140)]),
        (177, "BC5", Compressed(5), &[(Unorm, 141), (Snorm, 142)]),
        (179, "BC6", Compressed(6), &[(Float, 143), (Float, 144)]),
        (181, "BC7", Compressed(7), &[(Unorm, 145), (Srgb, 146)]),
    ]
};

/// The index in `ROWS` of each number that has a format.
static ROW_OF: [u8; 256] = {
    let mut table = [u8::MAX; 256];
    let mut row = 0;
    while row < ROWS.len() {
        let mut member = 0;
        while member < ROWS[row].3.len() {
            table[ROWS[row].0 as usize + member] = row as u8;
            member += 1;
        }
        row += 1;
    }
    table
};

impl Format {
    /// The highest number that a buffer can use.
    pub const LAST_OF_BUFFERS: u32 = 77;
    /// A 32-bit float whose comparand is clamped, as for `Unorm` depth.
    pub const FLOAT_CLAMP: u16 = 140;
    pub const BC6_SIGNED: u16 = 180;

    /// `None` for 0, which marks an unbound resource, and for reserved numbers.
    #[inline]
    pub fn new(number: u32) -> Option<Self> {
        let &(first, _, layout, members) = ROWS.get(usize::from(*ROW_OF.get(number as usize)?))?;
        Some(Self { number: number as u16, layout, numeric: members[number as usize - usize::from(first)].0 })
    }

    /// Like `new`, for the numbers that a buffer can use.
    #[inline]
    pub fn of_buffer(number: u32) -> Option<Self> {
        Self::new(number).filter(|_| number <= Self::LAST_OF_BUFFERS)
    }

    /// The format with these channels, which the table must have.
    pub fn with(layout: FormatLayout, numeric: Numeric) -> Self {
        Self::all().find(|format| (format.layout, format.numeric) == (layout, numeric)).expect("the table has it")
    }

    /// The format of unsigned integers, in channels as wide as they can be, whose elements have that many bytes.
    pub fn of_bits(bytes: u32) -> Self {
        let widths = std::array::from_fn(|channel| (8 * bytes).saturating_sub(32 * channel as u32).min(32) as u8);
        Self::with(FormatLayout::Plain(widths), Numeric::Uint)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..ROW_OF.len() as u32).filter_map(Self::new)
    }

    fn row(self) -> &'static FormatRow {
        &ROWS[usize::from(ROW_OF[usize::from(self.number)])]
    }

    /// The size of an element: a texel, or a block of them.
    pub fn bytes(self) -> u32 {
        match self.layout {
            FormatLayout::Plain(widths) => widths.iter().map(|&width| u32::from(width)).sum::<u32>() / 8,
            FormatLayout::DepthStencil([32, _]) | FormatLayout::Compressed(1 | 4) => 8,
            FormatLayout::DepthStencil(_)
            | FormatLayout::SharedExponent
            | FormatLayout::Float6e4
            | FormatLayout::Pairs { .. } => 4,
            FormatLayout::Bits { .. } => 1,
            FormatLayout::Fmask { bytes, .. } => bytes.into(),
            FormatLayout::Compressed(_) => 16,
        }
    }

    /// The base-2 logarithms of an element's width and height in texels.
    pub fn block_shifts(self) -> [u32; 2] {
        match self.layout {
            FormatLayout::Bits { .. } => [3, 0],
            FormatLayout::Pairs { .. } => [1, 0],
            FormatLayout::Compressed(_) => [2, 2],
            _ => [0, 0],
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.numeric, Numeric::Uint | Numeric::Sint)
    }

    /// Whether a sampler compares its texels. On any other format a comparison gives 0.
    pub fn is_comparable(self) -> bool {
        u32::from(self.number) > Self::LAST_OF_BUFFERS
            || matches!(
                (self.layout, self.numeric),
                (FormatLayout::Plain([16, 0, 0, 0]), Numeric::Unorm)
                    | (FormatLayout::Plain([32, 0, 0, 0]), Numeric::Float)
            )
    }

    /// The `VkFormat` with the same bits, whose R, G, B and A are X, Y, Z and W.
    pub fn vulkan(self) -> Option<u32> {
        let &(first, _, _, members) = self.row();
        Some(members[usize::from(self.number - first)].1).filter(|&format| format != 0)
    }

    /// The format with the same layout and another meaning, if there is one.
    pub fn with_numeric(self, numeric: Numeric) -> Option<Self> {
        Self::all().find(|other| (other.layout, other.numeric) == (self.layout, numeric))
    }
}

/// AMD's name, such as `8_8_UNORM`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NUMERICS: [&str; 8] = ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "FLOAT", "SRGB"];
        let numeric = match self.number {
            Self::FLOAT_CLAMP => "FLOAT_CLAMP",
            Self::BC6_SIGNED => "SFLOAT",
            _ if self.layout == FormatLayout::Compressed(6) => "UFLOAT",
            _ => NUMERICS[self.numeric as usize],
        };
        write!(f, "{}_{numeric}", self.row().1)
    }
}
