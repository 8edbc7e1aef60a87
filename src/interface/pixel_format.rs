//! How a target stores a pixel: a format of images, and the component that each of its channels holds.

use crate::error::Result;
use crate::guest::registers::Register;
use crate::guest::registers::fields::color_info::{COMP_SWAP, FORMAT, NUMBER_TYPE};
use crate::ir::stage::ColorType;
use crate::isa::{Format, FormatLayout, Numeric};

/// The distance between the `CB_COLORn_BASE`, `_VIEW`, `_INFO` or `_ATTRIB` of two targets.
pub const COLOR_STRIDE: u32 = 15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PixelFormat {
    pub format: Format,
    /// `COMP_SWAP`.
    pub swap: u8,
}

/// The bits of a pixel that hold one component.
#[derive(Debug, Clone, Copy)]
pub struct Channel {
    pub component: usize,
    #[cfg_attr(not(feature = "job"), expect(dead_code, reason = "only jobs read and write pixels"))]
    pub offset: u32,
    pub width: u32,
}

/// For each number of channels and each `COMP_SWAP`, the component in each channel.
const SWAPS: [[&[usize]; 4]; 4] = [
    [&[0], &[1], &[2], &[3]],
    [&[0, 1], &[0, 3], &[1, 0], &[3, 0]],
    [&[0, 1, 2], &[0, 1, 3], &[2, 1, 0], &[3, 1, 0]],
    [&[0, 1, 2, 3], &[2, 1, 0, 3], &[3, 2, 1, 0], &[3, 0, 1, 2]],
];

impl PixelFormat {
    /// From the value of a `CB_COLORn_INFO`.
    pub fn of_register(register: Register, info: u32) -> Result<Self> {
        use Numeric::*;
        // For each `FORMAT`, the number of an image format with the same layout.
        const LAYOUTS: [u32; 25] =
            [0, 1, 7, 14, 20, 23, 30, 37, 44, 50, 56, 62, 65, 0, 75, 0, 133, 134, 135, 136, 0, 0, 0, 0, 132];
        let numeric = [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Srgb, Float][NUMBER_TYPE.of(info) as usize];
        let layout = LAYOUTS.get(FORMAT.of(info) as usize).and_then(|&number| Format::new(number));
        let format = layout.and_then(|layout| layout.with_numeric(numeric)).ok_or(FORMAT.refusal(register))?;
        Ok(Self { format, swap: COMP_SWAP.of(info) as u8 })
    }

    /// From the lowest bits up.
    pub fn channels(self) -> impl Iterator<Item = Channel> {
        let widths = if let FormatLayout::Plain(widths) = self.format.layout { widths } else { [9, 9, 9, 0] };
        let widths = widths.map(u32::from);
        let count = widths.iter().filter(|&&width| width != 0).count();
        let components = SWAPS[count - 1][usize::from(self.swap)].iter().enumerate();
        components.map(move |(index, &component)| Channel {
            component,
            offset: widths[..index].iter().sum(),
            width: widths[index],
        })
    }

    /// What a module has to write to it.
    pub fn color_type(self) -> ColorType {
        match self.format.numeric {
            Numeric::Uint => ColorType::Uint,
            Numeric::Sint => ColorType::Sint,
            Numeric::Unorm if self.channels().all(|channel| channel.width <= 8) => ColorType::Normalized8,
            _ => ColorType::Float,
        }
    }
}
