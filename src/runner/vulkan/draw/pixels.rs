//! Moves a target's pixels between guest memory and a buffer that the device copies to or from its image.
//!
//! The image has each component in Vulkan's own place, whatever the guest's swap, so that it blends as it should.

use ash::vk;

use crate::Result;
use crate::isa::{Format, FormatLayout, Numeric};
use crate::job::Draw;
use crate::job::state::{PixelFormat, RenderTarget, Role};
use crate::runner::vulkan::failure;

/// The bytes of one sample in the buffer of a multisampled image.
pub const SAMPLE_BYTES: usize = 16;

/// How the device holds the pixels of a target.
#[derive(Clone, Copy)]
pub struct HostPixel {
    /// For depth and stencil, that of their aspect's bits.
    pub format: vk::Format,
    pub bytes: usize,
    /// The first bit of red, green, blue and alpha.
    offsets: [u32; 4],
}

impl HostPixel {
    pub fn new(guest: PixelFormat) -> Result<Self> {
        let mut widths = [0; 4];
        for channel in guest.channels() {
            widths[channel.component] = channel.width as u8;
        }
        let numeric = guest.format.numeric;
        let packed = |format, offsets| Some(Self { format, bytes: guest.bytes(), offsets });
        let in_order = |widths: [u8; 4]| {
            let format = Format::all().find(|it| (it.layout, it.numeric) == (FormatLayout::Plain(widths), numeric))?;
            let offsets =
                std::array::from_fn(|component| widths[..component].iter().map(|&width| u32::from(width)).sum());
            Some(Self {
                format: vk::Format::from_raw(format.vulkan()? as i32),
                bytes: format.bytes() as usize,
                offsets,
            })
        };
        let widest = widths.into_iter().max().unwrap_or_default();
        let is_even = widths.iter().all(|&width| width == 0 || width == widest);
        let found = match widths {
            [9, 9, 9, 0] => packed(vk::Format::E5B9G9R9_UFLOAT_PACK32, [0, 9, 18, 27]),
            [5, 5, 5, 1] => packed(vk::Format::A1R5G5B5_UNORM_PACK16, [10, 5, 0, 15]),
            [4, 4, 4, 4] => packed(vk::Format::B4G4R4A4_UNORM_PACK16, [4, 8, 12, 0]),
            // A target that lacks some of the first components is drawn to as one that has all.
            _ => in_order(widths).or_else(|| in_order([widest; 4]).filter(|_| is_even)),
        };
        found.ok_or_else(|| {
            failure(format!("Vulkan has no target like CB_COLORn_INFO's {} with this swap", guest.format))
        })
    }

    /// A format of unsigned integers of the same size.
    pub fn bits_format(self) -> vk::Format {
        match self.bytes {
            1 => vk::Format::R8_UINT,
            2 => vk::Format::R16_UINT,
            4 => vk::Format::R32_UINT,
            8 => vk::Format::R32G32_UINT,
            _ => vk::Format::R32G32B32A32_UINT,
        }
    }
}

/// A target's pixels in a buffer: rows, then samples, then layers.
pub struct Packing<'p> {
    pub target: &'p RenderTarget,
    pub host: HostPixel,
    pub draw: &'p Draw,
}

impl Packing<'_> {
    /// The bytes of one sample in the buffer.
    fn pitch(&self) -> usize {
        if self.target.samples > 1 { SAMPLE_BYTES } else { self.host.bytes }
    }

    pub fn size(&self) -> usize {
        self.draw.pixels() * self.target.samples as usize * self.pitch()
    }

    /// The offset in the target's region of each sample, in the order of the buffer.
    fn offsets(&self) -> impl Iterator<Item = usize> {
        let Self { target, draw, .. } = *self;
        let slices = (0..draw.layers).flat_map(move |layer| (0..target.samples).map(move |sample| (layer, sample)));
        let rows = slices.flat_map(move |(layer, sample)| (0..draw.height).map(move |y| target.row(y, layer, sample)));
        rows.flat_map(move |row| (0..draw.width).map(move |x| row.offset(target.column(x))))
    }

    /// For each channel: its mask, and its first bit for the guest and for the host. Empty if none moves.
    fn moves(&self) -> Vec<(u128, u32, u32)> {
        let format = self.target.format;
        let of_channels = format.channels().map(|it| ((1 << it.width) - 1, it.offset, self.host.offsets[it.component]));
        let exponent = format.has_shared_exponent().then_some((31, 27, 27));
        let moves: Vec<_> = of_channels.chain(exponent).collect();
        if moves.iter().all(|(_, guest, host)| guest == host) { Vec::new() } else { moves }
    }

    /// A shader moves the samples of depth, and takes them as floats.
    fn is_scaled(&self) -> bool {
        self.target.role == Role::Depth
            && self.target.samples > 1
            && self.target.format.format.numeric == Numeric::Unorm
    }

    pub fn pack(&self, region: &[u8], buffer: &mut [u8]) {
        let moves = self.moves();
        let bytes = self.target.format.bytes();
        for (offset, host) in self.offsets().zip(buffer.chunks_exact_mut(self.pitch())) {
            let guest = &region[offset..][..bytes];
            if self.is_scaled() {
                write(host, (read(guest) as f32 / f32::from(u16::MAX)).to_bits().into());
            } else if moves.is_empty() {
                host[..bytes].copy_from_slice(guest);
            } else {
                write(host, moves.iter().fold(0, |all, &(mask, from, to)| all | (read(guest) >> from & mask) << to));
            }
        }
    }

    pub fn unpack(&self, buffer: &[u8], region: &mut [u8]) {
        let moves = self.moves();
        let bytes = self.target.format.bytes();
        for (offset, host) in self.offsets().zip(buffer.chunks_exact(self.pitch())) {
            let guest = &mut region[offset..][..bytes];
            if self.is_scaled() {
                write(guest, (f32::from_bits(read(host) as u32) * f32::from(u16::MAX)).round() as u128);
            } else if moves.is_empty() {
                guest.copy_from_slice(&host[..bytes]);
            } else {
                write(guest, moves.iter().fold(0, |all, &(mask, to, from)| all | (read(host) >> from & mask) << to));
            }
        }
    }
}

fn read(pixel: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..pixel.len()].copy_from_slice(pixel);
    u128::from_le_bytes(bytes)
}

fn write(pixel: &mut [u8], bits: u128) {
    let length = pixel.len();
    pixel.copy_from_slice(&bits.to_le_bytes()[..length]);
}
