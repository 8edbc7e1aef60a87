//! Reads the shaders in an input: a job, a shader file or standard input.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wavelift::files::{self, Assumption, FileShader};
use wavelift::job::{self, Job, Work};
use wavelift::{FixedFunction, Walk, disassemble};
use wavelift::{Key, Launch, Memory, Module, Profile, Register, Resolved, Shader, Source, SpirvOptions};

use crate::guest::Guest;
use crate::host::VulkanHost;

pub enum Input {
    Job(Box<Job>),
    File(Vec<FileShader>),
}

/// One shader of an [`Input`].
pub struct InputShader<'i> {
    pub source: Source<'i>,
    /// What tells it from the input's other shaders: its kernel's name or its stage.
    pub label: String,
    origin: ShaderOrigin<'i>,
}

#[allow(clippy::large_enum_variant, reason = "there is one for each shader")]
enum ShaderOrigin<'i> {
    Job(&'i Job, Launch<'static>, Memory<'i>),
    File(&'i FileShader),
}

pub fn is_job_folder(path: &Path) -> bool {
    path.join(job::FILE_NAME).is_file()
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// A name for what is made from an input: the file's, or for `job.toml` its folder's.
pub fn name(path: &Path) -> String {
    let is_job_file = |path: &Path| path.file_name().is_some_and(|name| name == job::FILE_NAME);
    let whole = (is_job_file(path) || path.file_name().is_none()).then(|| path.canonicalize().ok()).flatten();
    let path = whole.as_deref().unwrap_or(path);
    let name = match path {
        _ if is_stdin(path) => None,
        _ if is_job_file(path) => path.parent().and_then(Path::file_name),
        _ if path.is_dir() => path.file_name(),
        _ => path.file_stem(),
    };
    name.unwrap_or(OsStr::new("shader")).to_string_lossy().into_owned()
}

impl Input {
    pub fn load(path: &Path, guest: &Guest) -> Result<Self> {
        let load_job = || Ok(Self::Job(Box::new(Job::load(path)?)));
        if path.is_dir() && !is_stdin(path) {
            return load_job();
        }
        let mut bytes = Vec::new();
        let mut read = |file: &mut dyn Read| file.take(files::MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
        if is_stdin(path) { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) }
            .with_context(|| format!("cannot read {}", path.display()))?;

        let has_job_table = bytes.split(|&byte| byte == b'\n').any(|line| {
            ["[compute]", "[vertex]"].iter().any(|table| line.trim_ascii_start().starts_with(table.as_bytes()))
        });
        if has_job_table && path.is_file() && !bytes.contains(&0) {
            return load_job();
        }
        match files::read(&bytes, &path.file_name().unwrap_or_default().to_string_lossy(), &guest.facts()) {
            Ok(shaders) => Ok(Self::File(shaders)),
            // The job's reader can say what is wrong with it.
            Err(_) if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) => load_job(),
            Err(error) => Err(error).with_context(|| path.display().to_string()),
        }
    }

    pub fn shaders(&self, guest: &Guest) -> Result<Vec<InputShader<'_>>> {
        let mut shaders = self.shaders_as_given()?;
        for shader in shaders.iter_mut() {
            guest.amend(&mut shader.source);
        }
        Ok(shaders)
    }

    /// Those of the stage that `guest` names, if it names one, and of the kernel.
    pub fn chosen_shaders(&self, guest: &Guest, kernel: Option<&str>) -> Result<Vec<InputShader<'_>>> {
        let mut shaders = self.shaders(guest)?;
        let labels: Vec<_> = shaders.iter().map(|shader| shader.label.clone()).collect();
        shaders.retain(|shader| {
            guest.stage.is_none_or(|stage| stage == shader.source.stage)
                && kernel.is_none_or(|name| name == shader.label)
        });
        ensure!(!shaders.is_empty(), "it has no such shader, only: {}", labels.join(", "));
        Ok(shaders)
    }

    fn shaders_as_given(&self) -> Result<Vec<InputShader<'_>>> {
        match self {
            Self::Job(job) => {
                let shaders = job.shaders().map(|(stage, shader)| {
                    let origin = ShaderOrigin::Job(job, job.launch(stage, shader, None), job.initial_memory()?);
                    Ok(InputShader { source: job.source(stage, shader), label: stage.name().to_owned(), origin })
                });
                shaders.collect()
            }
            Self::File(shaders) => {
                let shaders = shaders.iter().map(|shader| {
                    let source = shader.source();
                    let label = shader.name.clone().unwrap_or_else(|| source.stage.name().to_owned());
                    InputShader { source, label, origin: ShaderOrigin::File(shader) }
                });
                Ok(shaders.collect())
            }
        }
    }
}

impl InputShader<'_> {
    /// Names it in a message.
    pub fn title(&self) -> String {
        match self.origin {
            ShaderOrigin::File(FileShader { name: Some(name), .. }) => format!("shader `{}`", name.escape_debug()),
            _ => format!("{} shader", self.label),
        }
    }

    /// Its source, unless it is of a kind that must not be translated, or the state around it is refused.
    pub fn translatable(&self) -> Result<&Source<'_>> {
        FixedFunction::new(self.source.registers)?;
        match self.origin {
            ShaderOrigin::File(FileShader { refusal: Some(refusal), .. }) => Err(refusal.clone().into()),
            _ => Ok(&self.source),
        }
    }

    /// The resources that the input gives it, if it is a job: on a Vulkan host with this profile, or else on the CPU.
    pub fn resolve(&self, shader: &Shader, profile: Option<&Profile>) -> Result<Option<Resolved>> {
        let ShaderOrigin::Job(_, launch, memory) = &self.origin else { return Ok(None) };
        let mut resolved = Resolved::default();
        match profile {
            Some(profile) => {
                resolved.allow_pointers(true);
                resolved.allow_arrays(profile, VulkanHost::MOST_IN_ARRAYS);
                shader.resolve(launch, VulkanHost::BUFFER_ALIGNMENT, memory, &mut resolved)?;
            }
            None => shader.resolve_for_cpu(launch, memory, &mut resolved)?,
        }
        Ok(Some(resolved))
    }

    /// The key of the input's resources, or the general key if it has none.
    pub fn key(&self, shader: &Shader, profile: Option<&Profile>) -> Result<Key> {
        Ok(self.resolve(shader, profile)?.map(|resolved| resolved.key().clone()).unwrap_or_default())
    }

    /// Each instruction that control flow reaches, with its pc.
    pub fn lines(&self) -> Result<Vec<(u32, String)>> {
        let Source { code, entry, target, wave, .. } = self.source;
        Ok(disassemble(code, Walk::From(entry), target, wave)?.lines().collect())
    }

    /// `options`, with a draw's targets and its fixed-function state, and perhaps with its source.
    pub fn options(&self, options: &SpirvOptions, with_source: bool) -> SpirvOptions {
        let mut options = options.clone();
        // `translatable` reports the state that is refused.
        options.fixed_function = FixedFunction::new(self.source.registers).unwrap_or_default();
        if let ShaderOrigin::Job(job, ..) = &self.origin
            && matches!(job.work, Work::Draw(_))
        {
            job.describe_targets(&mut options);
            options.copies_parameters = true;
        }
        if let (ShaderOrigin::Job(job, ..), Some(layout)) = (&self.origin, &mut options.page_table) {
            crate::host::pages::cover(layout, job);
        }
        options.with_source = with_source;
        options
    }

    /// The guesses that a user must hear of, since a wrong one gives a module that looks right and is not.
    pub fn guesses(&self) -> Vec<String> {
        use Register::*;
        let primitives = [VgtPrimitiveType, VgtGsOutPrimType, VgtGsMaxVertOut, VgtLsHsConfig, VgtTfParam];
        self.guesses_of(&[&["wave_size", "workgroup_size", "entry"], &primitives.map(Register::name)[..]].concat())
    }

    /// What was guessed for these settings, each with the flag that overrides it.
    pub fn guesses_of(&self, settings: &[&str]) -> Vec<String> {
        let ShaderOrigin::File(shader) = self.origin else { return Vec::new() };
        let is_wanted = |guess: &&Assumption| guess.setting.is_some_and(|setting| settings.contains(&setting));
        shader.assumptions.iter().filter(is_wanted).map(with_flag).collect()
    }

    /// Puts what the input did not say first among the module's assumptions, each with the flag that overrides it.
    pub fn add_assumptions(&self, module: &mut Module) {
        let ShaderOrigin::File(shader) = self.origin else { return };
        let general = "The descriptors are unknown, so resources have their most general types. (A job gives them.)";
        module.assumptions.splice(0..0, shader.assumptions.iter().map(with_flag).chain([general.to_owned()]));
    }
}

/// The assumption's text, and the flag that overrides it.
fn with_flag(Assumption { text, setting, .. }: &Assumption) -> String {
    match setting {
        Some(register) if register.starts_with(char::is_uppercase) => format!("{text} (--register {register}=VALUE)"),
        Some(field) => format!("{text} (--{})", field.replace('_', "-")),
        None => text.clone(),
    }
}
