//! The blocks of BC6 and BC7 that a thread has decoded, since a block is decoded whole for any one of its texels.

use crate::ir::attr::BlockFormat;
use crate::texture::decode_block;

/// How many blocks are kept. That is enough for the footprints of a tile's row of pixels, in a few images.
const KEPT: usize = 256;

/// They are known by their bits, so none is ever out of date.
#[derive(Default)]
pub struct DecodedBlocks(Vec<Option<DecodedBlock>>);

#[derive(Clone, Copy)]
struct DecodedBlock {
    of: (BlockFormat, [u32; 4]),
    texels: [[u32; 3]; 16],
}

impl DecodedBlocks {
    #[inline]
    pub fn texels(&mut self, format: BlockFormat, block: [u32; 4]) -> &[[u32; 3]; 16] {
        self.0.resize(KEPT, None);
        let hash = xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&block));
        let kept = &mut self.0[hash as usize % KEPT];
        kept.take_if(|other| other.of != (format, block));
        &kept.get_or_insert_with(|| DecodedBlock { of: (format, block), texels: decode_block(format, block) }).texels
    }
}
