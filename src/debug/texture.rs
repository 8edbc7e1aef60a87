//! An image in a job's memory as a picture.

use super::Picture;
use crate::ImageDescriptor;
use crate::ir::image::{Action, ImageAccess};
use crate::isa::{Dim, Numeric, t_sharp};
use crate::job::Job;
use crate::texture::run_lane;

/// The colour of a texel that cannot be read, as one that the job lacks.
const MISSING: [u8; 4] = [255, 0, 255, 255];

impl Job {
    /// The first layer of the first level that a T# shows, before the run and as a shader reads it, with at most `side`
    /// texels along each axis. Floats are clamped to 0 to 1 and integers to 255, and texels that the job lacks are
    /// magenta. Gives `None` if the words describe no image in one of the job's regions.
    pub fn texture(&self, words: &[u32; 8], side: u32) -> Option<Picture> {
        let (image, format) = (ImageDescriptor::new(words)?, t_sharp::format(words)?);
        let holds =
            |region: &crate::job::Region| image.address.wrapping_sub(region.address) < region.bytes.len() as u64;
        let region = self.regions.iter().position(holds)?;
        let size = [0, 1].map(|axis| (image.extent[axis] >> image.base_level).max(1));
        let stride = size[0].max(size[1]).div_ceil(side.max(1));
        let [width, height] = size.map(|texels| texels.div_ceil(stride));

        let byte = |component: usize, bits: u32| match (format.numeric, f32::from_bits(bits)) {
            _ if format.is_integer() => bits.min(255) as u8,
            // A load has undone the curve, and the screen expects it.
            (Numeric::Srgb, value) if component < 3 => (value.powf(1.0 / 2.2) * 255.0).round() as u8,
            (_, value) => (value * 255.0).round() as u8,
        };
        let mut memory = self.initial_memory().ok()?;
        let attr = ImageAccess::new(Action::Load, Dim::D2).attr();
        let mut args = [&words[..], &[0; 2]].concat();
        let mut rgba = Vec::new();
        for y in 0..height {
            for x in 0..width {
                args[words.len()..].copy_from_slice(&[x * stride, y * stride]);
                let texel = run_lane(self.target, attr, &args, &mut memory);
                rgba.extend(
                    texel.map_or(MISSING, |texel| std::array::from_fn(|component| byte(component, texel[component]))),
                );
            }
        }
        Some(Picture { region, width, height, rgba })
    }
}
