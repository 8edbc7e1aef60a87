//! The flags that describe where a shader will run.

pub mod pages;

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavelift::{ColorType, DrawOptions, Engine, FloatMode, Profile, SpirvOptions, Way};

use pages::PageChoices;

#[derive(Clone, Copy, ValueEnum)]
pub enum Isa {
    Avx512,
    Avx2,
}

impl From<Isa> for Engine {
    fn from(isa: Isa) -> Self {
        match isa {
            Isa::Avx512 => Self::Avx512,
            Isa::Avx2 => Self::Avx2,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Float {
    /// The guest's denormals, NaN rules and accuracy
    Exact,
    /// The host's own denormals and transcendentals
    Host,
}

impl From<Float> for FloatMode {
    fn from(float: Float) -> Self {
        match float {
            Float::Exact => Self::Exact,
            Float::Host => Self::Host,
        }
    }
}

/// The Vulkan device that SPIR-V is written for.
#[derive(clap::Args)]
#[command(next_help_heading = "The Vulkan host")]
pub struct VulkanHost {
    /// What the device offers
    #[arg(long, default_value = "desktop", value_parser = one_of(Profile::NAMED), ignore_case = true)]
    profile: Profile,
    /// The lanes in its subgroups [default: the profile's, which is 32 for desktop]
    #[arg(long, value_name = "N", value_parser = one_of(SUBGROUP_SIZES))]
    subgroup_size: Option<u32>,
    /// How closely floats follow the guest
    #[arg(long, value_enum, default_value = "host", ignore_case = true)]
    float: Float,
    /// What the colour targets hold, from the first on, unless a job says [default: floats, if 32 bits wide]
    #[arg(long, value_name = "TYPES", value_parser = one_of(COLOR_TYPES), value_delimiter = ',', ignore_case = true)]
    color_types: Vec<ColorType>,
    /// End a thread once its loops have repeated N times, so that a bad shader cannot hang the GPU
    #[arg(long, value_name = "N")]
    loop_bound: Option<u32>,
    /// Record the first missed address, trap, unforeseen jump or spent loop bound in a buffer
    #[arg(long)]
    report_faults: bool,
    /// Turn a vertex shader's fetches into vertex attributes, where a job gives their descriptors
    #[arg(long)]
    vertex_attributes: bool,
    #[command(flatten)]
    changes: ProfileChanges,
    #[command(flatten)]
    pages: PageChoices,
    #[command(flatten)]
    draw: DrawChoices,
}

/// How Vulkan is to run a draw.
#[derive(clap::Args)]
pub struct DrawChoices {
    /// On Vulkan, the first way to try for a draw's last shader before the rasterizer
    #[arg(long, value_name = "WAY", default_value = "plain", value_parser = one_of(WAYS), ignore_case = true)]
    best_way: Way,
    /// On Vulkan, assume that an NGG shader culls only what the rasterizer would drop, and leave its culling out
    #[arg(long)]
    drop_culling: bool,
    /// On Vulkan, take a draw's counts from memory
    #[arg(long)]
    indirect: bool,
    /// On Vulkan, draw in several rounds if a compute pass would export more than this
    #[arg(long, value_name = "N", default_value_t = DrawOptions::default().round_bytes)]
    round_bytes: u32,
}

impl DrawChoices {
    pub fn options(&self) -> DrawOptions {
        let mut options = DrawOptions::default();
        options.best_way = self.best_way;
        options.drop_culling = self.drop_culling;
        options.indirect = self.indirect;
        options.round_bytes = self.round_bytes;
        options
    }
}

#[derive(clap::Args)]
pub struct ProfileChanges {
    /// Change a field of the Vulkan device's profile, such as float64=false
    #[arg(long, value_name = "FIELD=VALUE", value_parser = change)]
    set: Vec<(String, String)>,
}

fn change(text: &str) -> Result<(String, String)> {
    let (field, value) = text.split_once('=').context("it needs the form FIELD=VALUE")?;
    Profile::default().set(field, value)?;
    Ok((field.to_owned(), value.to_owned()))
}

impl ProfileChanges {
    pub fn apply(&self, mut profile: Profile) -> Result<Profile> {
        self.set.iter().try_for_each(|(field, value)| profile.set(field, value))?;
        Ok(profile)
    }
}

const COLOR_TYPES: &[(&str, ColorType)] = &[
    ("float", ColorType::Float),
    ("uint", ColorType::Uint),
    ("sint", ColorType::Sint),
    ("normalized8", ColorType::Normalized8),
];
const WAYS: &[(&str, Way)] = &[("plain", Way::Plain), ("mesh", Way::Mesh), ("compute", Way::Compute)];
const SUBGROUP_SIZES: &[(&str, u32)] = &[("4", 4), ("8", 8), ("16", 16), ("32", 32), ("64", 64), ("128", 128)];

impl VulkanHost {
    /// The greatest `minStorageBufferOffsetAlignment` that Vulkan allows, so that a module suits any device.
    pub const BUFFER_ALIGNMENT: u32 = 256;
    /// The most images, and the most samplers, in a module that has arrays of them.
    pub const MOST_IN_ARRAYS: u32 = 16384;

    pub fn options(&self) -> Result<SpirvOptions> {
        let profile = self.subgroup_size.map_or(self.profile, |lanes| self.profile.with_subgroup_size(lanes));
        let mut options = SpirvOptions::new(self.changes.apply(profile)?, self.float.into());
        options.vertex_attributes = self.vertex_attributes;
        options.loop_bound = self.loop_bound;
        options.report_faults = self.report_faults;
        options.page_table = Some(self.pages.layout(&options.profile));
        options.draw = self.draw.options();
        allow_every_buffer(&mut options);
        for (ty, given) in options.color_types.iter_mut().zip(&self.color_types) {
            *ty = *given;
        }
        Ok(options)
    }
}

/// Lets a module use the kinds of buffer that the library leaves to an embedder who asks for them.
pub fn allow_every_buffer(options: &mut SpirvOptions) {
    options.uniform_buffers = true;
    options.texel_buffers = true;
    options.lds_buffer = true;
}

/// Parses a name from a table.
pub fn one_of<T: Clone + Send + Sync + 'static>(table: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(table.iter().map(|&(name, _)| name)).try_map(|given| {
        let row = table.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        row.map(|(_, value)| value.clone()).ok_or("not one of the possible values")
    })
}
