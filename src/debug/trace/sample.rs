//! What an image instruction reached: its descriptors in words, its level and its texels.

use std::fmt;

use crate::interp::Executed;
use crate::isa::{s_sharp, t_sharp};
use crate::texture::{self, Footprint, TouchedTexel};
use crate::{ImageDescriptor, SamplerDescriptor};

/// What one lane of an image instruction reached.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// The T#, which [`ImageDescriptor`] decodes.
    pub image: [u32; 8],
    /// The S#, if the instruction has one. [`SamplerDescriptor`] decodes it.
    pub sampler: Option<[u32; 4]>,
    /// With a sampler, the coordinates.
    pub coordinates: Vec<f32>,
    /// With a sampler, the level of detail before any clamp, counted from the view's first level.
    pub level_of_detail: Option<f32>,
    /// The texels that were read, or the one that was written. What their weights leave of 1 is the border's.
    pub texels: Vec<Texel>,
}

impl Eq for Sample {}

/// A texel of a [`Sample`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Texel {
    /// Its level in the image.
    pub level: u32,
    /// Its x, its y, and its layer, face or depth in the view.
    pub position: [u32; 3],
    /// The guest address of the element that holds it.
    pub address: u64,
    /// The channels that its format has, before the T#'s swizzle. A write has been done by then.
    pub channels: Vec<f64>,
    /// Its share in the result, if the instruction takes a weighted mean.
    pub weight: Option<f32>,
}

impl Sample {
    /// Adds what an image op did in a lane. An instruction may be several ops.
    pub(super) fn record(sample: &mut Option<Box<Self>>, executed: &Executed, lane: u32) {
        let Executed { function, value, memory, .. } = *executed;
        let args: Vec<u32> = (1..function.args(value).len()).map(|index| executed.arg(index, lane) as u32).collect();
        let read = |address, into: &mut [u8]| memory.read(address, into).is_ok();
        let Footprint { image, sampler, coordinates, level_of_detail, texels } =
            texture::footprint(function.info.target, function.attr(value), &args, &read);
        let sample = sample
            .get_or_insert_with(|| Box::new(Self { image, sampler, coordinates, level_of_detail, texels: Vec::new() }));
        for TouchedTexel { level, position, address, channels, weight } in texels {
            sample.texels.push(Texel { level, position, address, channels, weight });
        }
    }

    /// The T# in a line of words.
    pub fn image_text(&self) -> String {
        image_text(&self.image)
    }

    /// The S# in a line of words.
    pub fn sampler_text(&self) -> Option<String> {
        const WRAPS: [&str; 8] = [
            "repeat",
            "mirror",
            "clamp",
            "mirror once",
            "half border",
            "mirror once to half border",
            "border",
            "mirror once to border",
        ];
        const COMPARES: [&str; 8] = ["never", "<", "==", "<=", ">", "!=", ">=", "always"];
        let words = self.sampler.as_ref()?;
        let decoded = SamplerDescriptor::new(words)?;
        let filter = |filter: u32| ["nearest", "linear"][filter as usize];
        let mip = ["none", "nearest", "linear", "linear"][s_sharp::MIP_FILTER.get(words) as usize];
        let wraps = s_sharp::CLAMP.map(|field| field.get(words) as usize);
        let mut parts = vec![
            format!("mag {}, min {}, mip {mip}", filter(decoded.mag_filter), filter(decoded.min_filter)),
            format!("wrap {}", wraps.map(|wrap| WRAPS[wrap]).join("/")),
            format!("lod {} to {}", decoded.min_lod, decoded.max_lod),
        ];
        let border =
            ["transparent black", "opaque black", "white", "from the table"][s_sharp::BORDER.get(words) as usize];
        let reduction = s_sharp::REDUCTION.get(words) as usize;
        let unusual = [
            (decoded.mip_lod_bias != 0.0, format!("bias {}", decoded.mip_lod_bias)),
            (decoded.max_anisotropy > 1.0, format!("anisotropy {}", decoded.max_anisotropy)),
            (wraps.iter().any(|&wrap| wrap >= 4), format!("border {border}")),
            (decoded.compare_op != 0, format!("compare {}", COMPARES[decoded.compare_op as usize])),
            (reduction != 0, ["", "minimum", "maximum", "reduction 3"][reduction].to_owned()),
            (s_sharp::UNNORMALIZED.is_set(words), "unnormalized".to_owned()),
            (s_sharp::FORCE_DEGAMMA.is_set(words), "forces sRGB".to_owned()),
            (s_sharp::SKIP_DEGAMMA.is_set(words), "skips sRGB".to_owned()),
        ];
        parts.extend(unusual.into_iter().filter(|part| part.0).map(|part| part.1));
        Some(parts.join(", "))
    }
}

pub fn image_text(words: &[u32; 8]) -> String {
    let (Some(image), Some(format)) = (ImageDescriptor::new(words), t_sharp::format(words)) else {
        return "no image, so it reads as zeros".to_owned();
    };
    let ImageDescriptor { extent: [width, height, depth], base_level, base_layer, .. } = image;
    let kind = ["1D", "2D", "3D", "cube", "1D array", "2D array", "2D MSAA", "2D MSAA array"]
        [t_sharp::image_type(words) as usize];
    let swizzle: String = image.swizzle.iter().map(|&source| char::from(b" 01xyzw"[source as usize])).collect();
    let parts = [
        (
            true,
            format!(
                "{kind} {width}x{height}{} {format} at {:#x}",
                if depth > 1 { format!("x{depth}") } else { String::new() },
                image.address
            ),
        ),
        (true, if image.tiling == 0 { "linear".to_owned() } else { format!("tiling {}", image.tiling) }),
        (true, format!("levels {base_level} to {}", base_level + image.levels - 1)),
        (image.layers > 1 || base_layer > 0, format!("layers {base_layer} to {}", base_layer + image.layers - 1)),
        (image.samples > 1, format!("{} samples", image.samples)),
        (true, format!("swizzle {swizzle}")),
        (image.min_lod > 0.0, format!("least lod {}", image.min_lod)),
        (image.compression.is_some(), "compressed".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().filter(|part| part.0).map(|part| part.1)).join(", ")
}

/// A number with no more digits than a reader wants.
fn brief(number: f64) -> String {
    match number.abs() {
        size if number.fract() == 0.0 && size < 1e10 => format!("{number}"),
        0.001..1e6 => format!("{number:.3}"),
        _ => format!("{number:.2e}"),
    }
}

impl fmt::Display for Texel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            [x, y, 0] => write!(f, "({x},{y})")?,
            [x, y, slice] => write!(f, "({x},{y},{slice})")?,
        }
        self.channels.iter().try_for_each(|&channel| write!(f, " {}", brief(channel)))?;
        self.weight.iter().try_for_each(|weight| write!(f, " × {weight:.3}"))
    }
}

/// Several lines: the descriptors, where it sampled, and the texels two by two.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "T# {}", self.image_text())?;
        self.sampler_text().iter().try_for_each(|text| writeln!(f, "S# {text}"))?;
        if let Some(detail) = self.level_of_detail {
            let coordinates: Vec<_> = self.coordinates.iter().map(|coordinate| format!("{coordinate:?}")).collect();
            write!(f, "at {}, level of detail {}", coordinates.join(", "), brief(detail.into()))?;
            let border = self.texels.iter().try_fold(1.0, |rest, texel| Some(rest - texel.weight?));
            border
                .filter(|&weight| weight > 0.0005)
                .iter()
                .try_for_each(|weight| write!(f, ", border × {weight:.3}"))?;
            writeln!(f)?;
        } else if self.texels.is_empty() {
            writeln!(f, "outside the image")?;
        }
        for level in self.texels.chunk_by(|a, b| a.level == b.level) {
            for pair in level.chunks(2) {
                let texels: Vec<_> = pair.iter().map(|texel| format!("{:42}", texel.to_string())).collect();
                writeln!(f, "level {} texel {}", pair[0].level, texels.join(" ").trim_end())?;
            }
        }
        Ok(())
    }
}
