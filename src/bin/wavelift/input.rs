//! Reads the shaders in an input: a job, or a file of machine code.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wavelift::job::{self, Job};
use wavelift::{Key, Launch, Memory, Register, Registers, Resolved, Shader, Source, Stage, Target, WaveSize};

use crate::host::one_of;

const MAX_FILE_BYTES: u64 = 64 << 20;

const TARGETS: &[(&str, Target)] = &[("gfx1013", Target::Gfx1013), ("gfx1030", Target::Gfx1030)];
const STAGES: &[(&str, Stage)] = &[("compute", Stage::Compute), ("vertex", Stage::Vertex), ("pixel", Stage::Pixel)];
const WAVE_SIZES: &[(&str, WaveSize)] = &[("32", WaveSize::Wave32), ("64", WaveSize::Wave64)];

/// What a file of machine code does not say about itself.
#[derive(clap::Args)]
#[command(next_help_heading = "For inputs that do not say")]
pub struct Guest {
    /// The chip that the code is for [default: gfx1030]
    #[arg(long, value_parser = one_of(TARGETS), ignore_case = true)]
    target: Option<Target>,
    /// The stage that it runs in [default: compute]
    #[arg(long, value_parser = one_of(STAGES), ignore_case = true)]
    pub stage: Option<Stage>,
    /// The lanes in its waves [default: 64]
    #[arg(long, value_name = "LANES", value_parser = one_of(WAVE_SIZES))]
    wave_size: Option<WaveSize>,
}

pub enum Input {
    Job(Job),
    Code(Code),
}

/// Machine code that came with no state.
pub struct Code {
    bytes: Vec<u8>,
    target: Target,
    stage: Stage,
    wave: WaveSize,
    registers: Registers,
    assumptions: Vec<String>,
}

/// One shader of an [`Input`].
pub struct InputShader<'i> {
    pub source: Source<'i>,
    /// What the input did not say, and was taken for granted.
    pub assumptions: &'i [String],
    /// The user data and guest memory, if the input has them.
    state: Option<(Launch<'static>, Memory<'i>)>,
}

impl InputShader<'_> {
    /// The key of the input's resources, or the general key if it has none.
    pub fn key(&self, shader: &Shader, alignment: u32) -> Result<Key> {
        let mut resolved = Resolved::default();
        if let Some((launch, memory)) = &self.state {
            shader.resolve(launch, alignment, memory, &mut resolved)?;
        }
        Ok(resolved.key().clone())
    }
}

/// Whether `path` is a job file, or the folder of one.
pub fn is_job(path: &Path) -> bool {
    path.join(job::FILE_NAME).is_file() || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

/// A name for what is made from an input: the file's, or for `job.toml` its folder's.
pub fn name(path: &Path) -> String {
    let path = path.canonicalize().ok().filter(|_| is_job(path)).unwrap_or_else(|| path.to_owned());
    let name = match path.file_name() {
        Some(name) if name == job::FILE_NAME => path.parent().and_then(Path::file_name),
        name if path.is_dir() => name,
        _ => path.file_stem(),
    };
    name.unwrap_or(OsStr::new("shader")).to_string_lossy().into_owned()
}

impl Input {
    pub fn load(path: &Path, guest: &Guest) -> Result<Self> {
        if is_job(path) || path.is_dir() {
            return Ok(Self::Job(Job::load(path)?));
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!bytes.is_empty(), "{}: the file is empty", path.display());
        let is_too_long = bytes.len() as u64 > MAX_FILE_BYTES;
        ensure!(!is_too_long, "{}: over the limit of {} MiB", path.display(), MAX_FILE_BYTES >> 20);
        Ok(Self::Code(Code::new(bytes, guest)))
    }

    pub fn shaders(&self) -> Result<Vec<InputShader<'_>>> {
        match self {
            Self::Job(job) => {
                let shaders = job.shaders().map(|(stage, shader)| {
                    let state = Some((shader.launch(None), job.initial_memory()?));
                    Ok(InputShader { source: job.source(stage, shader), assumptions: &[], state })
                });
                shaders.collect()
            }
            Self::Code(code) => {
                let source = Source::new(&code.bytes, code.target, code.stage, code.wave, &code.registers);
                Ok(vec![InputShader { source, assumptions: &code.assumptions, state: None }])
            }
        }
    }
}

impl Code {
    fn new(bytes: Vec<u8>, guest: &Guest) -> Self {
        let mut assumptions = Vec::new();
        let target = guest.target.unwrap_or_else(|| {
            assumptions.push("The target is gfx1030.".to_owned());
            Target::Gfx1030
        });
        let stage = guest.stage.unwrap_or_else(|| {
            assumptions.push("The stage is compute.".to_owned());
            Stage::Compute
        });
        let wave = guest.wave_size.unwrap_or_else(|| {
            assumptions.push("A wave has 64 lanes.".to_owned());
            WaveSize::Wave64
        });
        let (registers, description) = default_registers(stage);
        assumptions.push(format!("The registers are unknown. They are taken to give {description}."));
        Self { bytes, target, stage, wave, registers, assumptions }
    }
}

/// Registers under which most code is valid, and what they say.
fn default_registers(stage: Stage) -> (Registers, &'static str) {
    use Register::*;
    /// All VGPRs, f32 denormals flushed and the others kept, and DX10 clamping.
    const RSRC1: u32 = 0x3f | 0xc0 << 12 | 1 << 21;
    const USER_SGPRS: u32 = 16 << 1;
    const SCRATCH: u32 = 64 << 12;
    match stage {
        Stage::Vertex => (
            Registers::from_iter([(SpiShaderPgmRsrc1Vs, RSRC1 | 3 << 24), (SpiShaderPgmRsrc2Vs, USER_SGPRS)]),
            "a legacy vertex shader with 16 user SGPRs",
        ),
        Stage::Pixel => (
            Registers::from_iter([
                (SpiShaderPgmRsrc1Ps, RSRC1),
                (SpiShaderPgmRsrc2Ps, USER_SGPRS),
                (SpiPsInputEna, 2),
                (SpiPsInputAddr, 2),
            ]),
            "16 user SGPRs, and perspective barycentrics at the pixel's centre",
        ),
        _ => (
            Registers::from_iter([
                (ComputePgmRsrc1, RSRC1),
                (ComputePgmRsrc2, USER_SGPRS | 7 << 7 | 2 << 11 | 64 << 15),
                (ComputeNumThreadX, 64),
                (ComputeTmpringSize, SCRATCH),
            ]),
            "64 threads, 16 user SGPRs before the workgroup's ids, 32 KiB of LDS and 64 KiB of scratch for each wave",
        ),
    }
}
