//! The texels behind one lane of an image op, for a debugger.
//!
//! The filter itself says which they are, by fetching them. Their weights are found by running it again for each, on
//! an image that is 1 there and 0 elsewhere.

use super::{ImageWork, Surface, TexelPosition, Texels, refusal, sample, texel_of_element};
use crate::chip::Target;
use crate::ir::expand::formats::Texel;
use crate::ir::image::{Action, ImageAccess, ImageOperands};
use crate::ir::{Known, Type, Word};
use crate::isa::{Format, Numeric, s_sharp, t_sharp};

pub struct Footprint {
    pub image: [u32; 8],
    pub sampler: Option<[u32; 4]>,
    pub coordinates: Vec<f32>,
    pub level_of_detail: Option<f32>,
    pub texels: Vec<TouchedTexel>,
    pub border_weight: f32,
}

pub struct TouchedTexel {
    pub level: u32,
    pub position: [u32; 3],
    pub address: u64,
    pub channels: Vec<f64>,
    pub weight: Option<f32>,
}

/// Fills the bytes from a guest address, if there are any there.
type Read<'r> = &'r dyn Fn(u64, &mut [u8]) -> bool;

/// A level of the image, and a texel's x, y, slice and sample in it.
type Spot = (u32, [u32; 4]);

fn word(bits: u32) -> Known {
    Known::new(Type::B32, bits.into())
}

fn float(word: Known) -> f32 {
    f32::from_bits(word.bits as u32)
}

fn spot(level: Known, position: TexelPosition<Known>) -> Spot {
    (level.bits as u32, [position.x, position.y, position.slice, position.sample].map(|word| word.bits as u32))
}

/// Takes what [`run_lane`](super::run_lane) does.
pub fn footprint(target: Target, attr: u32, args: &[u32], read: Read) -> Footprint {
    let access = ImageAccess::from_attr(attr);
    let args = std::iter::once(word(0).bool(true)).chain(args.iter().copied().map(word));
    let work = ImageWork::new(access, ImageOperands::parse(access, word(0), args), None, None);
    let image = work.image.words.map(|word| word.bits as u32);
    let sampler = access.has_sampler().then(|| work.sampler.words.map(|word| word.bits as u32));
    let coordinates = work.operands.coordinates[..access.coordinates()].iter().filter(|_| sampler.is_some());
    let coordinates = coordinates.copied().map(float).collect();
    let mut footprint =
        Footprint { image, sampler, coordinates, level_of_detail: None, texels: Vec::new(), border_weight: 0.0 };
    let Some(format) = t_sharp::format(&image).filter(|&format| refusal(&image, format, target).is_none()) else {
        return footprint;
    };

    let work = work.addressed_as(t_sharp::image_type(&image));
    let format = if access.has_sampler() { work.sampler.degamma(format) } else { format };
    let spots = if access.has_sampler() {
        footprint.level_of_detail = Some(float(work.query_lod()[1]));
        if access.action == Action::QueryLod { Vec::new() } else { weighted_spots(&work, format) }
    } else {
        let (level, position, inside) = work.image.locate(work.access, &work.operands);
        Vec::from_iter((inside.bits != 0).then(|| (spot(level, position), None)))
    };
    if takes_mean(&work) {
        footprint.border_weight = 1.0 - spots.iter().filter_map(|spot| spot.1).sum::<f32>();
    }
    let surface = Surface::new(work.image, format, target);
    for ((level, place), weight) in spots {
        let [x, y, slice, sample] = place.map(word);
        let offset = surface.offset(&surface.level(word(level)), TexelPosition { x, y, slice, sample });
        let address = surface.base.add(offset.pack(0)).bits;
        let mut element = [0u32; 4];
        let is_mapped = read(address, &mut bytemuck::bytes_of_mut(&mut element)[..format.bytes() as usize]);
        let channels =
            if is_mapped { channels(format, texel_of_element(format, element.map(word), x, y)) } else { Vec::new() };
        footprint.texels.push(TouchedTexel {
            level,
            position: [place[0], place[1], place[2]],
            address,
            channels,
            weight,
        });
    }
    footprint
}

/// The numbers that a texel's bits stand for.
fn channels(format: Format, raw: [Known; 4]) -> Vec<f64> {
    let texel = Texel::new(format, word(0));
    let number = |channel| match (texel.decode_channel(raw, channel), format.numeric) {
        (value, Numeric::Sint) => f64::from(value.bits as i32),
        (value, _) if format.is_integer() => value.bits as f64,
        (value, _) => float(value).into(),
    };
    (0..4).filter(|&channel| texel.has(channel).bits != 0).map(number).collect()
}

fn takes_mean(work: &ImageWork<Known>) -> bool {
    work.access.action == Action::Sample && work.sampler.field(s_sharp::REDUCTION).bits == 0
}

/// The texels that a sample or a gather takes, in the order of their levels.
fn weighted_spots(work: &ImageWork<Known>, format: Format) -> Vec<(Spot, Option<f32>)> {
    // Neither a comparison nor a swizzle changes the weights, but each would hide them.
    let mut operands = work.operands;
    let mut image = operands.image.map(|word| word.bits as u32);
    image[t_sharp::DST_SEL.dword] = image[t_sharp::DST_SEL.dword] & !t_sharp::DST_SEL.mask() | t_sharp::NO_SWIZZLE;
    operands.image = image.map(word);
    let plain = ImageWork::new(ImageAccess { compare: false, ..work.access }, operands, None, None);
    let texel = Texel::new(format, word(0));
    let filter = |lit: Option<Spot>| {
        let mut image = Indicator { lit, fetched: Vec::new() };
        (float(sample(&plain, &texel, &mut image)[0]), image.fetched)
    };
    let (border, mut spots) = filter(None);
    spots.sort_by_key(|&(level, _)| level);
    let is_mean = takes_mean(work);
    let weighted = spots.into_iter().map(|spot| (spot, is_mean.then(|| filter(Some(spot)).0 - border)));
    weighted.filter(|&(_, weight)| weight != Some(0.0)).collect()
}

/// An image that is 1.0 in at most one texel, and 0 elsewhere.
struct Indicator {
    lit: Option<Spot>,
    fetched: Vec<Spot>,
}

impl Texels<Known> for Indicator {
    type Level = Known;

    fn level(&mut self, index: Known) -> Known {
        index
    }

    fn fetch(&mut self, mask: Known, level: &Known, position: TexelPosition<Known>) -> [Known; 4] {
        let spot = spot(*level, position);
        if mask.bits != 0 && !self.fetched.contains(&spot) {
            self.fetched.push(spot);
        }
        [word(f32::from(self.lit == Some(spot)).to_bits()); 4]
    }

    fn border(&mut self, _: Known, _: Known) -> [Known; 4] {
        [word(0); 4]
    }
}
