//! Every image format.

use half::f16;

use super::*;
use crate::formats::{Format, Numeric, formats};

/// Loads the texel at (v10, v11), and with `stores` writes it two rows further down.
fn copier(stores: bool) -> Option<Kernel> {
    let rest = format!("v[10:11], s[16:23] dmask:15 {}", Shape::Plane.dim());
    let store = if stores { format!("v_add_nc_u32 v11, 2, v11; image_store v[4:7], {rest}") } else { String::new() };
    kernel(&format!("image_load v[4:7], {rest}; put v4, v5, v6, v7; {store}"))
}

fn place(lane: u32) -> Vec<u32> {
    vec![lane % 16, lane / 16]
}

#[test]
fn formats_of_plain_channels_are_loaded_and_stored() {
    let Some(kernel) = copier(true) else { return };
    let unorm = |number, widths| Format { number, widths, numeric: Numeric::Unorm };
    let others = [
        unorm(133, &[5, 6, 5]),
        unorm(134, &[5, 5, 5, 1]),
        unorm(135, &[1, 5, 5, 5]),
        unorm(136, &[4; 4]),
        unorm(137, &[4; 2]),
        Format { number: 140, widths: &[32], numeric: Numeric::Float },
    ];
    for format in formats().into_iter().chain(others) {
        let image = Image::plane(format.number, format.bytes(), [16, 4], 0);
        let offset = |lane: u32, rows| image.offset(0, [lane % 16, lane / 16 + rows, 0]);
        let mut data = Bytes::data();
        (0..32).for_each(|lane| format.write(&mut data, offset(lane, 0), &format.channels(lane)));
        // A host may multiply by the reciprocal.
        let tolerance = if matches!(format.numeric, Numeric::Unorm | Numeric::Snorm) { 2e-7 } else { 0.0 };
        println!("format {}", format.number);
        kernel.given(image.descriptor(), [0; 4], &data, place).within(tolerance).check(|lane, data| {
            let (mut texel, decoded) = (vec![0, 0, 0, format.one()], format.decode(lane));
            texel[..decoded.len()].copy_from_slice(&decoded);
            format.write(data, offset(lane, 2), &format.channels(lane));
            texel
        });
    }
}

fn linear(encoded: f32) -> f32 {
    if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }
}

fn field(element: u64, shift: u32, width: u32) -> u32 {
    (element >> shift) as u32 & u32::MAX >> (32 - width)
}

fn unorm(element: u64, shift: u32, width: u32) -> f32 {
    field(element, shift, width) as f32 / (u32::MAX >> (32 - width)) as f32
}

/// The texel in column `x`, from its element.
fn decode(format: u32, element: u64, x: u32) -> Vec<u32> {
    let one = 1f32.to_bits();
    match format {
        128..=130 => {
            let channel = |index: u32| {
                if index < [1, 2, 4][format as usize - 128] { linear(unorm(element, 8 * index, 8)) } else { 0.0 }
            };
            bits([channel(0), channel(1), channel(2), if format == 130 { unorm(element, 24, 8) } else { 1.0 }])
        }
        131 => {
            let channel = |shift| match (field(element, shift, 6) as f32 / 64.0, field(element, shift + 6, 4) as i32) {
                (fraction, 0) => fraction * 2f32.powi(-6),
                (fraction, exponent) => (1.0 + fraction) * 2f32.powi(exponent - 7),
            };
            bits([channel(0), channel(10), channel(20), unorm(element, 30, 2)])
        }
        132 => {
            let channel = |shift| field(element, shift, 9) as f32 * 2f32.powi(field(element, 27, 5) as i32 - 24);
            bits([channel(0), channel(9), channel(18), 1.0])
        }
        138 | 139 => bits([unorm(element, if format == 138 { x % 8 } else { 7 - x % 8 }, 1), 0.0, 0.0, 1.0]),
        141 => vec![unorm(element, 0, 24).to_bits(), field(element, 24, 8), 0, one],
        142 => vec![field(element, 0, 24), field(element, 24, 8), 0, 1],
        143 => vec![field(element, 0, 8), unorm(element, 8, 24).to_bits(), 0, one],
        144 => vec![field(element, 0, 8), field(element, 8, 24), 0, 1],
        145 | 146 => vec![element as u32, field(element, 32, 8), 0, if format == 145 { 1 } else { one }],
        _ => {
            let shifts = if format < 151 { [0, 8 + x % 2 * 16, 16] } else { [8, x % 2 * 16, 24] };
            let channel = |shift| match (format - 147) % 4 {
                0 => unorm(element, shift, 8).to_bits(),
                1 => (f32::from(field(element, shift, 8) as i8) / 127.0).max(-1.0).to_bits(),
                2 => field(element, shift, 8),
                _ => linear(unorm(element, shift, 8)).to_bits(),
            };
            [&shifts.map(channel)[..], &[if (format - 147) % 4 == 2 { 1 } else { one }]].concat()
        }
    }
}

#[test]
fn other_uncompressed_formats_are_loaded() {
    let Some(kernel) = copier(false) else { return };
    for format in (128..=132).chain([138, 139]).chain(141..=154) {
        let (bytes, texels) = match format {
            128 => (1, 1),
            129 => (2, 1),
            138 | 139 => (1, 8),
            145 | 146 => (8, 1),
            147.. => (4, 2),
            _ => (4, 1),
        };
        // Vulkan lets a host decode sRGB to within half a step of the encoding.
        let tolerance = if matches!(format, 128..=130 | 150 | 154) { 2e-3 } else { 0.0 };
        let image = Image::plane(format, bytes, [16, 2], 0);
        println!("format {format}");
        kernel.given(image.descriptor(), [0; 4], &Bytes::data(), place).within(tolerance).check(|lane, data| {
            decode(format, data.get(image.offset(0, [lane % 16 / texels, lane / 16, 0]), bytes), lane)
        });
    }
}

/// Bit fields, from the lowest up.
fn block(fields: impl IntoIterator<Item = (u32, u32)>) -> u128 {
    let fields: Vec<_> = fields.into_iter().collect();
    fields.iter().rev().fold(0, |bits, &(value, width)| bits << width | u128::from(value))
}

/// A block, and its texels by index. Worked from the Khronos Data Format Specification.
fn compressed(format: u32) -> (u128, Vec<[f32; 4]>) {
    let indices = |width: u32| (0..16).map(move |texel| (texel % (1 << width), width));
    // From red to blue, at half brightness: above that, the sRGB curve magnifies a decoder's rounding.
    let colours = block([(0x8000, 16), (0x0010, 16)].into_iter().chain(indices(2)));
    let colour = |texel: usize, alpha| {
        let blue = [0.0, 1.0, 1.0 / 3.0, 2.0 / 3.0][texel % 4];
        [(1.0 - blue) * 132.0 / 255.0, 0.0, blue * 132.0 / 255.0, alpha]
    };
    let ramp_block = |first, last| block([(first, 8), (last, 8)].into_iter().chain(indices(3)));
    let ramp =
        |texel: usize, first: f32, last: f32| first + (last - first) * [0, 7, 1, 2, 3, 4, 5, 6][texel % 8] as f32 / 7.0;
    let weight = |texel: usize| [0, 4, 9, 13, 17, 21, 26, 30, 34, 38, 43, 47, 51, 55, 60, 64][texel];
    let wide_indices = || [(0, 3)].into_iter().chain(indices(4).skip(1));
    let all = |texel: &dyn Fn(usize) -> [f32; 4]| (0..16).map(texel).collect();
    match format {
        169 | 170 => (colours, all(&|texel| colour(texel, 1.0))),
        171 | 172 => (block(indices(4)) | colours << 64, all(&|texel| colour(texel, texel as f32 / 15.0))),
        173 | 174 => (ramp_block(238, 0) | colours << 64, all(&|texel| colour(texel, ramp(texel, 238.0 / 255.0, 0.0)))),
        175 => (ramp_block(238, 0), all(&|texel| [ramp(texel, 238.0 / 255.0, 0.0), 0.0, 0.0, 1.0])),
        176 => (ramp_block(70, 186), all(&|texel| [ramp(texel, 70.0, -70.0) / 127.0, 0.0, 0.0, 1.0])),
        177 | 178 => {
            let scale = if format == 177 { 255.0 } else { 127.0 };
            let texel = |texel| [ramp(texel, 126.0, 0.0) / scale, ramp(texel, 84.0, 14.0) / scale, 0.0, 1.0];
            (ramp_block(126, 0) | ramp_block(84, 14) << 64, all(&texel))
        }
        179 | 180 => {
            // One region, with 10-bit end points from 0.
            let (ends, is_signed) = ([100, 200, 240], format == 180);
            let header = [(3, 5), (0, 30)].into_iter().chain(ends.map(|end| (end, 10)));
            let channel = |texel, end: u32| {
                let value = (((end << 6) + 32) * weight(texel) + 32) >> 6;
                f16::from_bits(((value * 31) >> if is_signed { 5 } else { 6 }) as u16).to_f32()
            };
            let texel = |texel| [channel(texel, ends[0]), channel(texel, ends[1]), channel(texel, ends[2]), 1.0];
            (block(header.chain(wide_indices())), all(&texel))
        }
        _ => {
            // Mode 6, from 0 to 7 bits and a shared low bit of 1.
            let ends = [127, 64, 10, 100];
            let header = [(64, 7)].into_iter().chain(ends.map(|end| (end << 7, 14))).chain([(2, 2)]);
            let texel = |texel| ends.map(|end| (((2 * end + 1) * weight(texel) + 32) >> 6) as f32 / 255.0);
            (block(header.chain(wide_indices())), all(&texel))
        }
    }
}

#[test]
fn compressed_formats_are_loaded() {
    let Some(kernel) = copier(false) else { return };
    for format in 169..=182 {
        let (bytes, (block, texels)) =
            (if matches!(format, 169 | 170 | 175 | 176) { 8 } else { 16 }, compressed(format));
        // It is the second block of the second row.
        let mut data = Bytes::data();
        data.0[256 + bytes..][..bytes].copy_from_slice(&block.to_le_bytes()[..bytes]);
        let image = Image::plane(format, bytes as u32, [8, 8], 0);
        // Decoders may round an interpolated value either way, by a step of 8 bits.
        let tolerance = if matches!(format, 179 | 180) { 0.0 } else { 5e-3 };
        println!("format {format}");
        let given = kernel.given(image.descriptor(), [0; 4], &data, |lane| vec![4 + lane % 4, 4 + lane / 4 % 4]);
        given.within(tolerance).check(|lane, _| {
            let [r, g, b, a] = texels[lane as usize % 16];
            bits(if matches!(format, 170 | 172 | 174 | 182) {
                [linear(r), linear(g), linear(b), a]
            } else {
                [r, g, b, a]
            })
        });
    }
}
