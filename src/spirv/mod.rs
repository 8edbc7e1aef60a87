//! The SPIR-V back end, for Vulkan 1.2. `docs/spirv.md` describes its output.
//!
//! `writer`, `value` and `control` know only SPIR-V. `structure` and `demand` know only the IR.
//! `flow` walks the function and `emitter` hands its instructions to the rest.

mod array;
mod atomic;
mod barrier;
mod control;
mod demand;
mod descriptor_type;
mod emitter;
mod exact_float;
mod faults;
mod float;
mod float_context;
mod flow;
mod global;
mod guards;
mod half;
mod heap;
mod host_float;
mod host_limits;
mod image;
mod integer;
mod interface;
mod lanes;
mod lds;
mod memory;
mod options;
mod page_table;
mod reduce;
mod reflection;
mod sharing;
mod stage;
mod structure;
#[cfg(all(test, feature = "vulkan"))]
mod tests;
mod texel_buffers;
mod uniforms;
mod value;
mod views;
mod widened;
mod writer;

pub use crate::interface::feature::Feature;
pub use faults::FaultRecord;
pub use heap::HeapEntry;
pub use options::{SourceText, SpirvOptions};
pub use page_table::PageLayout;
pub use reflection::{Binding, DeviceRegion, Note, Reflection, Resource, RuntimeWord};

use crate::error::{Error, Result};
use crate::ir::{Dominators, Function};
use demand::ValueNeeds;
use emitter::SpirvEmitter;
use float::Floats;
use flow::ConstructWriter;
use interface::{Declared, ModuleInterface};
use structure::Structure;
use writer::ModuleWriter;

/// A SPIR-V module.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmittedModule {
    /// The code, for `vkCreateShaderModule`.
    pub words: Vec<u32>,
    /// What a pipeline needs around it.
    pub reflection: Reflection,
}

/// Translates a function that `compiler::fit_to_vulkan` has made.
#[inline(never)]
pub fn emit(function: &Function, options: &SpirvOptions) -> Result<EmittedModule> {
    let _span = tracing::debug_span!("spirv").entered();
    let profile = options.profile;
    let info = function.info;
    if !options.push_constant_offset.is_multiple_of(4) {
        let what = format!("push constants at offset {}, which is no multiple of 4", options.push_constant_offset);
        return Err(Error::HostLacks { pc: None, what });
    }
    let dominators = Dominators::new(function);
    let structure = Structure::new(function, &dominators, profile.quirks)?;
    let demand = ValueNeeds::new(function);
    let writer =
        ModuleWriter::new(profile, Floats::new(function, &profile, options.float_mode), function.value_count());
    let interface = ModuleInterface::new(&writer, options, &demand);
    let stage = stage::Variables::new(&writer, function, options)?;
    let mut emitter = SpirvEmitter::new(function, &structure, &demand, &interface, &stage)?;
    emitter.prepare_workgroup();
    emitter.push_first_group()?;
    writer.check_features(|| None)?;
    ConstructWriter::write(&mut emitter)?;

    let Declared { bindings, words: mut push_constants, shared_bytes, .. } = interface.finish();
    if bindings.iter().any(|binding| binding.resource.is_report()) {
        stage::allow_stores(&writer, stage.model);
    }
    let overflow = push_constants.split_off(push_constants.len().min(interface.push_capacity() as usize));
    writer.declare_float_modes();
    image::allow_quad_derivatives(&writer, function);
    writer.check_features(|| None)?;
    let (words, features, notes) = writer.finish(stage.model, options.source.as_ref());
    let has_pages = bindings.iter().any(|binding| binding.resource == Resource::PageTable);
    let reflection = Reflection {
        narrowed: info.narrowed && !info.partial_wave,
        float_mode: options.float_mode,
        workgroup_size: emitter.lanes.workgroup_size,
        subgroup_size: emitter.lanes.subgroup,
        shared_bytes,
        features,
        descriptor_set: options.descriptor_set,
        bindings,
        page_layout: options.page_table.filter(|_| has_pages),
        push_constant_offset: options.push_constant_offset,
        push_constants,
        overflow,
        vertex_attributes: Vec::new(),
        parameter_copies: Vec::new(),
        notes,
        interface: stage.interface.clone(),
    };
    host_limits::check(&reflection, &profile)?;
    Ok(EmittedModule { words, reflection })
}
