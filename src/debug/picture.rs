//! A draw's targets, and their differences from what is expected, as pictures.

use crate::job::state::{RenderTarget, Role};
use crate::job::{Job, Mismatch, Region, Work};

/// Four bytes for each pixel (red, green, blue and alpha), top row first. The rows of a layer follow those of the one
/// before.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Picture {
    /// The index in [`Job::regions`] of the target that it shows.
    pub region: usize,
    /// Its width in pixels.
    pub width: u32,
    /// Its height in pixels.
    pub height: u32,
    /// Its pixels.
    pub rgba: Vec<u8>,
}

impl Job {
    /// The colour targets in `memory`, which is [`regions`](Self::regions) as a run left them. Floats are clamped to
    /// 0 to 1 and integers to 255, and a pixel is the mean of its samples.
    pub fn pictures<'j>(&'j self, memory: &'j [Region]) -> impl Iterator<Item = Picture> + 'j {
        let colors =
            self.targets().unwrap_or_default().into_iter().filter(|target| matches!(target.role, Role::Color(_)));
        colors.filter_map(move |target| self.picture(&target, memory, |bytes, pixel| target.rgba8(bytes, pixel)))
    }

    /// For a mismatch on a target: red where a pixel differs, and elsewhere the target in dim grey.
    pub fn difference(&self, mismatch: &Mismatch, memory: &[Region]) -> Option<Picture> {
        let expectation = self.expectations.get(mismatch.expectation)?;
        let offset = mismatch.address.wrapping_sub(memory.get(expectation.region)?.address) as usize;
        let targets = self.targets().ok()?;
        let own =
            targets.iter().filter(|it| it.region == expectation.region && it.bytes.end <= expectation.bytes.len());
        let target = own.min_by_key(|target| !target.bytes.contains(&offset))?;
        self.picture(target, memory, |bytes, pixel| {
            let [red, green, blue, _] = target.rgba8(bytes, pixel);
            let grey = red / 9 + green / 9 + blue / 9;
            if expectation.differing_sample(target, bytes, pixel).is_none() {
                [grey, grey, grey, 255]
            } else {
                [255, 0, 0, 255]
            }
        })
    }

    /// `paint` is given the bytes of the target's region, and a pixel.
    fn picture(
        &self,
        target: &RenderTarget,
        memory: &[Region],
        paint: impl Fn(&[u8], [u32; 3]) -> [u8; 4],
    ) -> Option<Picture> {
        let Work::Draw(draw) = &self.work else { return None };
        let bytes =
            memory.get(target.region).map(|region| &region.bytes).filter(|bytes| bytes.len() >= target.bytes.end)?;
        let rgba = draw.pixels_in(None).flat_map(|pixel| paint(bytes, pixel)).collect();
        Some(Picture { region: target.region, width: draw.width, height: draw.height.checked_mul(draw.layers)?, rgba })
    }
}
