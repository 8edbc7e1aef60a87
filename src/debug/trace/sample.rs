//! What an image instruction reached: its descriptors in words, its level and its texels.

use std::fmt;

use crate::interp::Executed;
use crate::isa::{Format, s_sharp};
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
    /// The texels that were read, or the one that was written.
    pub texels: Vec<Texel>,
    /// The border colour's share in a weighted mean.
    pub border_weight: f32,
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
        let Footprint { image, sampler, coordinates, level_of_detail, texels, border_weight } =
            texture::footprint(function.info.target, function.attr(value), &args, &read);
        let sample = sample.get_or_insert_with(|| {
            Box::new(Self { image, sampler, coordinates, level_of_detail, texels: Vec::new(), border_weight })
        });
        for TouchedTexel { level, position, address, channels, weight } in texels {
            sample.texels.push(Texel { level, position, address, channels, weight });
        }
    }

    /// The T# in a line of words.
    pub fn image_text(&self) -> String {
        ImageDescriptor::new(&self.image).map_or("no image, so it reads as zeros".to_owned(), |image| image.to_string())
    }

    /// Where it sampled, or that an instruction with no sampler missed the image.
    pub fn place_text(&self) -> Option<String> {
        let Some(detail) = self.level_of_detail else {
            return self.texels.is_empty().then(|| "no texel of the image".to_owned());
        };
        let coordinates: Vec<_> = self.coordinates.iter().map(|coordinate| format!("{coordinate:?}")).collect();
        let mut text = format!("{}, level of detail {}", coordinates.join(", "), brief(detail.into()));
        if self.border_weight > 0.0005 {
            text += &format!(", border × {:.3}", self.border_weight);
        }
        Some(text)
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

/// One line of words.
impl fmt::Display for ImageDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { extent: [width, height, depth], base_level, base_layer, .. } = *self;
        let kind = ["1D", "2D", "3D", "cube", "1D array", "2D array", "cube"][self.view_type as usize % 7];
        let format = Format::new(self.format).map(|format| format.to_string()).unwrap_or_default();
        let swizzle: String = self.swizzle.iter().map(|&source| char::from(b" 01xyzw"[source as usize])).collect();
        let parts = [
            (
                true,
                format!(
                    "{kind} {width}x{height}{} {format} at {:#x}",
                    if depth > 1 { format!("x{depth}") } else { String::new() },
                    self.address
                ),
            ),
            (true, if self.tiling == 0 { "linear".to_owned() } else { format!("tiling {}", self.tiling) }),
            (true, format!("levels {base_level} to {}", base_level + self.levels - 1)),
            (self.layers > 1 || base_layer > 0, format!("layers {base_layer} to {}", base_layer + self.layers - 1)),
            (self.samples > 1, format!("{} samples", self.samples)),
            (true, format!("swizzle {swizzle}")),
            (self.min_lod > 0.0, format!("least lod {}", self.min_lod)),
            (self.compression.is_some(), "compressed".to_owned()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().filter(|part| part.0).map(|part| part.1)).join(", "))
    }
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
        self.place_text().iter().try_for_each(|text| writeln!(f, "at {text}"))?;
        for level in self.texels.chunk_by(|a, b| a.level == b.level) {
            for pair in level.chunks(2) {
                let texels: Vec<_> = pair.iter().map(|texel| format!("{:42}", texel.to_string())).collect();
                writeln!(f, "level {} texel {}", pair[0].level, texels.join(" ").trim_end())?;
            }
        }
        Ok(())
    }
}
