//! The sound inputs that damaged ones are made from.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::compiler::analyse;
use crate::job::{FILE_NAME, Job};
use crate::{Key, Module, Shader, Source, SpirvOptions};

/// Longer code is chosen less often, so that each job gets about the same time.
const USUAL_CODE_BYTES: usize = 400;

pub struct Sample {
    pub folder: PathBuf,
    pub text: Vec<u8>,
    pub job: Job,
    ir: OnceCell<String>,
    module: OnceCell<Option<Module>>,
}

impl Sample {
    fn source(&self) -> Source<'_> {
        let (stage, shader) = self.job.shaders().last().expect("a shader");
        self.job.source(stage, shader)
    }

    /// The text of a shader's IR. It is empty if the shader is refused.
    pub fn ir(&self) -> &str {
        let text = || analyse(&self.source(), &mut |_, _| {}).map(|analysis| format!("{:#}", analysis.function));
        self.ir.get_or_init(|| text().unwrap_or_default())
    }

    /// A shader's module, unless it is refused.
    pub fn module(&self) -> Option<&Module> {
        let module = || Shader::analyse(&self.source())?.emit(&Key::default(), &SpirvOptions::default());
        self.module.get_or_init(|| module().ok()).as_ref()
    }
}

pub struct Samples(Vec<Sample>);

impl Samples {
    /// Every job in `shaders/`.
    pub fn load() -> Self {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut folders: Vec<_> =
            inside(Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders")).flat_map(inside).collect();
        folders.sort();
        let sample = |folder: PathBuf| {
            let text = fs::read(folder.join(FILE_NAME)).ok()?;
            Some(Sample {
                job: Job::load(&folder).unwrap(),
                folder,
                text,
                ir: OnceCell::new(),
                module: OnceCell::new(),
            })
        };
        Self(folders.into_iter().filter_map(sample).collect())
    }

    pub fn any(&self, rng: &mut Rng) -> &Sample {
        loop {
            let sample = &self.0[rng.usize(..self.0.len())];
            let bytes: usize = sample.job.shaders().map(|(_, shader)| shader.code.len()).sum();
            if rng.usize(..bytes) < USUAL_CODE_BYTES {
                return sample;
            }
        }
    }
}
