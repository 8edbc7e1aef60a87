//! The SPIR-V back end, for Vulkan 1.2. `docs/spirv.md` describes its output.

mod options;
mod reflection;

pub use options::{SourceText, SpirvOptions};
pub use reflection::{Binding, DeviceRegion, Feature, Note, Reflection, Resource, RuntimeWord};

use crate::error::{Error, Result};
use crate::ir::Function;

/// A SPIR-V module.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Module {
    /// The code, for `vkCreateShaderModule`.
    pub words: Vec<u32>,
    /// What a pipeline needs around it.
    pub reflection: Reflection,
}

/// Translates a verified function.
pub fn emit(_function: Function, _options: &SpirvOptions) -> Result<Module> {
    Err(Error::Internal { phase: "spirv", detail: "the emitter is not written yet".into() })
}
