//! Reading and writing the pixels of a target.

use std::array::from_fn;

use crate::interface::pixel_format::{Channel, PixelFormat};
use crate::ir::expand::formats::Texel;
use crate::ir::{Known, Type, Word};
use crate::isa::{Format, FormatLayout, Numeric};
use crate::job::ColorFormat;

/// Components are numbered red, green, blue and alpha.
pub const ALPHA: usize = 3;

impl PixelFormat {
    /// Channels of these widths, with the components in order.
    pub fn plain(widths: [u8; 4], numeric: Numeric) -> Self {
        let format =
            Format::all().find(|format| (format.layout, format.numeric) == (FormatLayout::Plain(widths), numeric));
        Self { format: format.expect("the callers name formats that exist"), swap: 0 }
    }

    pub fn of_packed(format: ColorFormat) -> Self {
        match format {
            ColorFormat::Rgba8Unorm => Self::plain([8; 4], Numeric::Unorm),
            ColorFormat::Rgba32Float => Self::plain([32; 4], Numeric::Float),
            ColorFormat::Rgba32Uint => Self::plain([32; 4], Numeric::Uint),
        }
    }

    pub fn bytes(self) -> usize {
        self.format.bytes() as usize
    }

    pub fn dwords(self) -> usize {
        self.bytes().div_ceil(4)
    }

    pub fn has_shared_exponent(self) -> bool {
        self.format.layout == FormatLayout::SharedExponent
    }

    /// A bit for each component that it has.
    pub fn components(self) -> u8 {
        self.channels().fold(0, |all, channel| all | 1 << channel.component)
    }

    /// The bits of a pixel that belong to some components.
    pub fn bits_of(self, components: u8) -> [u32; 4] {
        if components == self.components() {
            return [u32::MAX; 4];
        }
        let mut bits = [0; 4];
        for channel in self.channels().filter(|channel| components >> channel.component & 1 != 0) {
            bits[channel.offset as usize / 32] |= u32::MAX >> (32 - channel.width) << (channel.offset % 32);
        }
        bits
    }

    /// One channel as a format of its own. Alpha is linear, wherever it lies.
    fn alone<W: Word>(self, channel: Channel, like: W) -> Texel<W> {
        let is_linear = self.format.numeric == Numeric::Srgb && channel.component == ALPHA;
        let numeric = if is_linear { Numeric::Unorm } else { self.format.numeric };
        Texel::new(Format { layout: FormatLayout::Plain([channel.width as u8, 0, 0, 0]), numeric, ..self.format }, like)
    }

    /// The components of the pixel in these dwords. One that it lacks is 0, or 1 if it is alpha.
    pub fn decode<W: Word>(self, raw: [W; 4]) -> [W; 4] {
        let zero = raw[0].b32(0);
        let whole = Texel::new(self.format, zero);
        let mut components = [zero, zero, zero, whole.one()];
        for (index, channel) in self.channels().enumerate() {
            components[channel.component] = if self.has_shared_exponent() {
                whole.decode_channel(raw, index)
            } else {
                let bits = raw[channel.offset as usize / 32].shr(channel.offset % 32);
                self.alone(channel, zero).decode_channel([bits, zero, zero, zero], 0)
            };
        }
        components
    }

    /// The dwords of the pixel with these components.
    pub fn encode<W: Word>(self, components: [W; 4]) -> [W; 4] {
        let zero = components[0].b32(0);
        let mut raw = [zero; 4];
        if self.has_shared_exponent() {
            for (value, channel) in raw.iter_mut().zip(self.channels()) {
                *value = components[channel.component];
            }
            return Texel::new(self.format, zero).encode(raw);
        }
        for channel in self.channels() {
            let [bits, ..] = self.alone(channel, zero).encode([components[channel.component], zero, zero, zero]);
            let dword = &mut raw[channel.offset as usize / 32];
            *dword = if channel.offset % 32 == 0 { bits } else { dword.or(bits.shl(channel.offset % 32)) };
        }
        raw
    }

    /// The components of a stored pixel, as numbers. Those of sRGB stay on their curve.
    pub fn numbers(self, pixel: &[u8]) -> [f64; 4] {
        let mut bytes = [0; 16];
        bytes[..pixel.len()].copy_from_slice(pixel);
        if matches!(self.format.numeric, Numeric::Unorm | Numeric::Srgb) {
            // Most pictures are of this kind, and this is many times quicker than evaluating ops.
            let mut numbers = [0.0, 0.0, 0.0, 1.0];
            for Channel { component, offset, width } in self.channels() {
                let largest = (1 << width) - 1;
                numbers[component] =
                    f64::from((u128::from_le_bytes(bytes) >> offset) as u32 & largest) / f64::from(largest);
            }
            return numbers;
        }
        let raw = from_fn(|dword| Known::new(Type::B32, u32::from_le_bytes(bytes.as_chunks().0[dword]).into()));
        self.decode(raw).map(|component| match self.format.numeric {
            Numeric::Uint => f64::from(component.bits as u32),
            Numeric::Sint => f64::from(component.bits as i32),
            _ => f32::from_bits(component.bits as u32).into(),
        })
    }
}
