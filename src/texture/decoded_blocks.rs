//! BC6 and BC7, whose blocks `bcdec_rs` decodes whole.

use crate::ir::attr::BlockFormat;

/// How many blocks are kept. That is enough for the footprints of a tile's row of pixels, in a few images.
const KEPT: usize = 256;

/// A block's texels in rows: four bytes for BC7, and an f32 for each channel for BC6.
pub fn decode_block(format: BlockFormat, block: [u32; 4]) -> [[u32; 3]; 16] {
    let block = bytemuck::bytes_of(&block);
    if format == BlockFormat::Bc7 {
        let mut texels = [0u32; 16];
        bcdec_rs::bc7(block, bytemuck::bytes_of_mut(&mut texels), 16);
        return texels.map(|texel| [texel, 0, 0]);
    }
    let mut texels = [[0.0; 3]; 16];
    bcdec_rs::bc6h_float(block, texels.as_flattened_mut(), 12, format == BlockFormat::Bc6Signed);
    bytemuck::cast(texels)
}

/// The blocks that one thread has decoded last. They are known by their bits, so none is ever out of date.
#[derive(Default)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only generated code keeps blocks"))]
pub struct DecodedBlocks(Vec<Option<DecodedBlock>>);

#[derive(Clone, Copy)]
struct DecodedBlock {
    of: (BlockFormat, [u32; 4]),
    texels: [[u32; 3]; 16],
}

#[cfg(target_arch = "x86_64")]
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
