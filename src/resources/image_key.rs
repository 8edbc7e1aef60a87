//! Images and samplers in the key.
//!
//! The CPU's key holds all of a descriptor but its address and sizes, so that the sampler can be expanded. Vulkan's
//! holds far less: an image's format, kind and swizzle, and a sampler only if no `VkSampler` is like it. Either key
//! gives right code on either host.

use std::array::from_fn;

use super::texture_uses::TextureUses;
use crate::isa::t_sharp;
use crate::texture::{IMAGE_KEY, SAMPLER_KEY, refusal};

/// The words of a T# that its part of the key has.
const KEYED_WORDS: [usize; 3] = [1, 3, 5];
/// In the last of those: no op can use the image on the CPU.
pub const REFUSED: u32 = 1 << 31;

#[inline]
pub fn image_key(words: &[u32; 8], for_cpu: bool) -> [u32; 3] {
    let Some(format) = t_sharp::format(words) else { return [0; 3] };
    if !for_cpu {
        let swizzles = t_sharp::DST_SEL.mask() | t_sharp::BORDER_SWIZZLE.mask();
        return [words[1] & t_sharp::FORMAT.mask(), words[3] & (t_sharp::TYPE.mask() | swizzles), 0];
    }
    let mut key = KEYED_WORDS.map(|index| words[index] & IMAGE_KEY[index]);
    key[2] |= if refusal(words, format).is_some() { REFUSED } else { 0 };
    key
}

#[inline]
pub fn sampler_key(words: &[u32], uses: &TextureUses, for_cpu: bool) -> [u32; 4] {
    let key = from_fn(|index| words[index] & SAMPLER_KEY[index]);
    if for_cpu || uses.needs_sampler_key(&key) { key } else { [0; 4] }
}
