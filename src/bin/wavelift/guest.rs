//! The flags that say what a shader file does not.

use anyhow::{Context, Result, anyhow, ensure};
use wavelift::files::Facts;
use wavelift::{Register, Source, Stage, Target, WaveSize};

use crate::host::one_of;

const TARGETS: &[(&str, Target)] = &[("gfx1013", Target::Gfx1013), ("gfx1030", Target::Gfx1030)];
const STAGES: &[(&str, Stage)] =
    &[("compute", Stage::Compute), ("hull", Stage::Hull), ("vertex", Stage::Vertex), ("pixel", Stage::Pixel)];
const WAVE_SIZES: &[(&str, WaveSize)] = &[("32", WaveSize::Wave32), ("64", WaveSize::Wave64)];

#[derive(clap::Args)]
#[command(next_help_heading = "For shader files that do not say (each is otherwise inferred from the code)")]
pub struct Guest {
    /// The chip that the code is for
    #[arg(long, value_parser = one_of(TARGETS), ignore_case = true)]
    target: Option<Target>,
    /// The stage that it runs in. Domain, geometry and mesh shaders count as `vertex`
    #[arg(long, value_parser = one_of(STAGES), ignore_case = true)]
    pub stage: Option<Stage>,
    /// The lanes in its waves
    #[arg(long, value_name = "LANES", value_parser = one_of(WAVE_SIZES))]
    wave_size: Option<WaveSize>,
    /// The byte offset of its first instruction
    #[arg(long, value_name = "OFFSET", value_parser = number)]
    entry: Option<u32>,
    /// How many SGPRs hold user data
    #[arg(long, value_name = "N", value_parser = at_most::<32>)]
    user_sgprs: Option<u32>,
    /// The threads in a workgroup, such as 64 or 8x8x1
    #[arg(long, value_name = "XxYxZ", value_parser = workgroup_size)]
    workgroup_size: Option<[u32; 3]>,
    /// The LDS of a workgroup
    #[arg(long, value_name = "N", value_parser = at_most::<65536>)]
    lds_bytes: Option<u32>,
    /// The scratch of a lane
    #[arg(long, value_name = "N", value_parser = at_most::<65536>)]
    scratch_bytes: Option<u32>,
    /// A hardware register, such as SPI_PS_INPUT_ADDR=0x302. It replaces the file's own too
    #[arg(long, value_name = "NAME=VALUE", value_parser = register)]
    register: Vec<(Register, u32)>,
    /// Assume that different pointers never reach the same bytes. It applies to jobs too
    #[arg(long)]
    distinct_pointers: bool,
    /// The user SGPR that an indirect draw gives the base vertex. It and the next two apply to jobs too
    #[arg(long, value_name = "N")]
    base_vertex_sgpr: Option<u8>,
    /// The user SGPR that it gives the first instance
    #[arg(long, value_name = "N")]
    base_instance_sgpr: Option<u8>,
    /// The user SGPR that it gives the draw's index
    #[arg(long, value_name = "N")]
    draw_index_sgpr: Option<u8>,
}

impl Guest {
    /// Adds what the flags say of any input's shader.
    pub fn amend(&self, source: &mut Source) {
        source.distinct_pointers |= self.distinct_pointers;
        let sgprs = &mut source.draw_sgprs;
        sgprs.base_vertex = self.base_vertex_sgpr.or(sgprs.base_vertex);
        sgprs.base_instance = self.base_instance_sgpr.or(sgprs.base_instance);
        sgprs.draw_index = self.draw_index_sgpr.or(sgprs.draw_index);
    }

    pub fn facts(&self) -> Facts {
        let mut facts = Facts::default();
        facts.target = self.target;
        facts.stage = self.stage;
        facts.wave_size = self.wave_size;
        facts.entry = self.entry;
        facts.user_sgprs = self.user_sgprs;
        facts.workgroup_size = self.workgroup_size;
        facts.lds_bytes = self.lds_bytes;
        facts.scratch_bytes = self.scratch_bytes;
        facts.registers = self.register.iter().copied().collect();
        facts
    }
}

/// A number in decimal, or in hex after `0x`.
fn number(text: &str) -> Result<u32> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    Ok(text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16))?)
}

fn at_most<const MOST: u32>(text: &str) -> Result<u32> {
    let number = number(text)?;
    ensure!(number <= MOST, "it must be at most {MOST}");
    Ok(number)
}

fn workgroup_size(text: &str) -> Result<[u32; 3]> {
    let mut size = [1; 3];
    for (axis, threads) in text.split(['x', 'X', ',']).enumerate() {
        *size.get_mut(axis).context("it has more than three parts")? = threads.trim().parse::<u16>()?.into();
    }
    let threads: u64 = size.map(u64::from).iter().product();
    ensure!((1..=1024).contains(&threads), "a workgroup has 1 to 1024 threads");
    Ok(size)
}

fn register(text: &str) -> Result<(Register, u32)> {
    let (name, value) = text.split_once('=').context("it needs the form NAME=VALUE")?;
    let name = name.trim().to_ascii_uppercase();
    let register = Register::from_name(&name).ok_or_else(|| {
        let nearest = Register::ALL.iter().min_by_key(|known| strsim::osa_distance(&name, known.name()));
        anyhow!("unknown register; the nearest is `{}`", nearest.map_or("", |nearest| nearest.name()))
    })?;
    Ok((register, number(value)?))
}
