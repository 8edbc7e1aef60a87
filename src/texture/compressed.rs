//! One texel of a compressed block. BC1 to BC5 are arithmetic on words, so they become vector code. BC6 and BC7 need
//! tables, and are an op of their own.

use crate::ir::attr::{BlockFormat, Float};
use crate::ir::expand::formats::to_float;
use crate::ir::{Op, Type, Word};
use crate::isa::{Format, FormatLayout, Numeric};

const IEEE: Float = Float::IEEE;

/// Texel `index` of a block, counted in rows: four bytes, or for BC4 to BC6 an f32 for each channel.
pub fn texel_of_block<W: Word>(format: Format, block: [W; 4], index: W) -> [W; 4] {
    let zero = index.b32(0);
    let [first, second] = [[block[0], block[1]], [block[2], block[3]]];
    let with_alpha = |alpha: W| [color(second, index, false).and(0x00ff_ffff).or(alpha.shl(24)), zero, zero, zero];
    let channel = |half| float_channel(half, index, format.numeric == Numeric::Snorm);
    match format.layout {
        FormatLayout::Compressed(1) => [color(first, index, true), zero, zero, zero],
        FormatLayout::Compressed(2) => {
            with_alpha(index.ult(8).select(first[0], first[1]).shr(index.shl(2)).and(15).mul(17))
        }
        FormatLayout::Compressed(3) => with_alpha(byte_channel(first, index)),
        FormatLayout::Compressed(4) => [channel(first), zero, zero, zero],
        FormatLayout::Compressed(5) => [channel(first), channel(second), zero, zero],
        FormatLayout::Compressed(7) => by_table(BlockFormat::Bc7, block, index),
        _ if format.number == Format::BC6_SIGNED => by_table(BlockFormat::Bc6Signed, block, index),
        _ => by_table(BlockFormat::Bc6, block, index),
    }
}

/// The four bytes of a colour between two of 5, 6 and 5 bits. Only BC1 `may_be_clear`.
fn color<W: Word>([ends, selectors]: [W; 2], index: W, may_be_clear: bool) -> W {
    let [first, second] = [ends.and(0xffff), ends.shr(16)];
    let selector = selectors.shr(index.add(index)).and(3);
    // A nibble for each selector says how many sixths of the second end it takes.
    let has_thirds = if may_be_clear { second.ult(first) } else { index.bool(true) };
    let sixths = has_thirds.select(index.b32(0x4260), 0x0360).shr(selector.shl(2)).and(15);
    // With green moved to the high half, each channel has room above it, and one product blends all three.
    let [first, second] = [first, second].map(|end| end.or(end.shl(16)).and(0x07e0_f81f));
    let sums = first.mul(6).add(second.sub(first).mul(sixths));
    // These scale a sum by 255 / (6 × 31), or by 255 / (6 × 63), and round it to nearest with ties upward.
    let of_five_bits = |sum: W| sum.mul(89_848).add(0x8000).shr(16);
    let green = sums.shr(21).mul(44_211).add(0x8000).shr(8).and(0xff00);
    let opaque = of_five_bits(sums.field(11, 8)).or(green).or(of_five_bits(sums.and(0xff)).shl(16)).or(0xff00_0000);
    has_thirds.or(selector.ult(3)).select(opaque, 0)
}

/// A texel's place between the two ends of a channel with selectors of three bits.
struct Ramp<W> {
    /// The steps from the first end to the second, and the weights of those two ends, which add up to that.
    steps: W,
    weights: [W; 2],
    selector: W,
    /// It is no point of the ramp, but the least or the greatest number of the format.
    is_extreme: W,
}

impl<W: Word> Ramp<W> {
    fn new([low, high]: [W; 2], index: W, has_eight_points: W) -> Self {
        // The selectors start at bit 16, and each half of them has 24 bits.
        let half = index.ult(8).select(low.shr(16).or(high.shl(16)), high.shr(8));
        let selector = half.shr(index.and(7).mul(3)).and(7);
        let steps = has_eight_points.select(index.b32(7), 5);
        let second = selector.ult(2).select(selector.eq(0).select(index.b32(0), steps), selector.sub(1));
        Self {
            steps,
            weights: [steps.sub(second), second],
            selector,
            is_extreme: steps.ult(second.add(1)).and(selector.ugt(1)),
        }
    }
}

/// The alpha of BC3.
fn byte_channel<W: Word>(half: [W; 2], index: W) -> W {
    let [first, second] = [0, 8].map(|offset| half[0].field(offset, 8));
    let has_eight_points = second.ult(first);
    let ramp = Ramp::new(half, index, has_eight_points);
    let sum = first.mul(ramp.weights[0]).add(second.mul(ramp.weights[1])).add(1);
    // The product and the shift divide by 7 or by 5.
    let between = sum.mul(has_eight_points.select(index.b32(9363), 13108)).shr(16);
    ramp.is_extreme.select(ramp.selector.eq(7).select(index.b32(0xff), 0), between)
}

/// A channel of BC4 or BC5.
fn float_channel<W: Word>(half: [W; 2], index: W, is_signed: bool) -> W {
    let end = |offset| match is_signed {
        true => to_float(half[0].signed_field(offset, 8).smax(-127_i32 as u32)).fdiv(127.0, IEEE),
        false => to_float(half[0].field(offset, 8)).fdiv(255.0, IEEE),
    };
    let [first, second] = [0, 8].map(end);
    let ramp = Ramp::new(half, index, second.flt(first, IEEE));
    let [of_first, of_second] = ramp.weights.map(to_float);
    let between = first.fmul(of_first, IEEE).fadd(second.fmul(of_second, IEEE), IEEE).fdiv(to_float(ramp.steps), IEEE);
    let extreme = ramp.selector.eq(7).select(index.b32(1f32.to_bits()), if is_signed { -1.0 } else { 0.0 });
    let inner = ramp.is_extreme.select(extreme, between);
    ramp.selector.ult(2).select(ramp.selector.eq(0).select(first, second), inner)
}

fn by_table<W: Word>(format: BlockFormat, block: [W; 4], index: W) -> [W; 4] {
    let operands = [block[0], block[1], block[2], block[3], index];
    let [x, y, z] = match operands.map(|word| word.bits().map(|bits| bits as u32)) {
        [Some(a), Some(b), Some(c), Some(d), Some(texel)] => {
            decode_block(format, [a, b, c, d])[texel as usize].map(|dword| index.b32(dword))
        }
        _ => {
            let texel = W::emit(Op::BlockTexel, Type::Tuple, format as u32, &operands);
            [0, 1, 2].map(|dword| W::emit(Op::Extract, Type::B32, dword, &[texel]))
        }
    };
    [x, y, z, index.b32(0)]
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Known;

    /// What `bcdec_rs` makes of a block: four dwords for each texel.
    fn decoded_by_the_crate(format: Format, block: &[u8]) -> [[u32; 4]; 16] {
        let bytes = |decode: fn(&[u8], &mut [u8], usize)| {
            let mut texels = [0u32; 16];
            decode(block, bytemuck::bytes_of_mut(&mut texels), 16);
            texels.map(|texel| [texel, 0, 0, 0])
        };
        let floats = |decode: fn(&[u8], &mut [f32], usize, bool), channels: usize| {
            let mut texels = [0f32; 32];
            decode(block, &mut texels, 4 * channels, format.numeric == Numeric::Snorm);
            let channel = |index: usize, channel: usize| {
                if channel < channels { texels[index * channels + channel].to_bits() } else { 0 }
            };
            std::array::from_fn(|index| std::array::from_fn(|number| channel(index, number)))
        };
        match format.layout {
            FormatLayout::Compressed(1) => bytes(bcdec_rs::bc1),
            FormatLayout::Compressed(2) => bytes(bcdec_rs::bc2),
            FormatLayout::Compressed(3) => bytes(bcdec_rs::bc3),
            FormatLayout::Compressed(4) => floats(bcdec_rs::bc4_float, 1),
            _ => floats(bcdec_rs::bc5_float, 2),
        }
    }

    #[test]
    fn every_texel_is_what_another_decoder_gives() {
        let mut rng = fastrand::Rng::with_seed(5);
        let word = |bits: u32| Known::new(Type::B32, bits.into());
        for format in Format::all().filter(|format| matches!(format.layout, FormatLayout::Compressed(1..=5))) {
            for _ in 0..400 {
                let block: [u8; 16] = std::array::from_fn(|_| [rng.u8(..), rng.u8(..), 0, 0x80, 0xff][rng.usize(..5)]);
                let words = bytemuck::pod_read_unaligned::<[u32; 4]>(&block).map(word);
                for (index, expected) in (0..).zip(decoded_by_the_crate(format, &block)) {
                    let got = texel_of_block(format, words, word(index)).map(|dword| dword.bits as u32);
                    assert_eq!(got, expected, "{format}, texel {index} of {block:x?}");
                }
            }
        }
    }
}
