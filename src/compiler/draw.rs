//! The passes that a draw's plan adds around the lists of `mod.rs`, for the shaders before the rasterizer. Each
//! `specialize` for Vulkan, with or without a plan, is followed by `with_draw_state`.
//!
//! ```text
//! analyse → link_group ─┬→ make_plain → specialize → launch_plain  → fit_to_vulkan → as_evaluation
//!                       └─────────────→ specialize → launch_groups → fit_to_vulkan → as_mesh
//! ```

use super::Analysed;
use super::pipeline::{Observer, Pass, Pipeline, pass};
use crate::analysis::{Analyses, NotPlain};
use crate::error::Result;
use crate::geometry::layout::{Components, DrawLayout, Exports, HullSlot, PixelReads};
use crate::guest::assembly::{PrimitiveFlow, PrimitiveKind};
use crate::guest::clipping::HostVolume;
use crate::guest::draw_sgprs::ParameterSource;
use crate::guest::group::GroupShape;
use crate::guest::tessellation::Tessellation;
use crate::interface::fixed::FixedFunction;
use crate::interface::stage::PixelInputs;
use crate::ir::Function;
use crate::passes::*;
use crate::resources::Key;

/// Makes a group of a shader, with the outputs that the pixel shader reads and the rings that the draw has. It may fail
/// on an instruction.
pub fn link_group(
    analysed: &Analysed,
    key: &Key,
    flow: &PrimitiveFlow,
    hull: Option<HullSlot>,
    pixel: Option<&PixelInputs>,
    observer: Observer,
) -> Result<Result<Analysed, UnknownRingUse>> {
    let mut pipeline = Pipeline::new(analysed.function.clone(), observer);
    if pipeline.function.info.group.is_none() {
        pipeline.run(pass!(in_group(flow)))?;
    }
    // What the pixel shader does not read must not keep the shader from being a plain one.
    if let Some(inputs) = pixel {
        pipeline.run(pass!(link(inputs)))?;
    }
    // An access to a ring is recognised only while it still has its `soffset`.
    if let Some(slot) = hull
        && let Err(unknown) = pipeline.run(pass!(rings(analyses, (&analysed.plan, key), slot)))?
    {
        return Ok(Err(unknown));
    }
    pipeline.tidy(pass!(dead_code()))?;
    Ok(Ok(analysed.with_function(pipeline.function)))
}

/// The plain vertex shader that an NGG shader is, if it is one.
pub fn make_plain(
    analysed: &Analysed,
    flow: &PrimitiveFlow,
    reads: PixelReads,
    drops_culling: bool,
    observer: Observer,
) -> Result<Result<(Analysed, PlainFacts), NotPlain>> {
    let mut pipeline = Pipeline::new(analysed.function.clone(), observer);
    let facts = match pipeline.run(pass!(plain(flow, reads, drops_culling)))? {
        Ok(facts) => facts,
        Err(obstacle) => return Ok(Err(obstacle)),
    };
    pipeline.tidy(pass!(simplify(analyses)))?;
    pipeline.tidy(pass!(dead_code()))?;
    Ok(Ok((analysed.with_function(pipeline.function), facts)))
}

/// For any specialized shader: what the state around it asks of a module. What this adds needs no order, and is no obstacle
/// to narrowing.
pub fn with_draw_state(
    function: Function,
    (fixed, dual_source): (&FixedFunction, bool),
    parameters: ParameterSource,
    observer: Observer,
) -> Result<Function> {
    let mut pipeline = Pipeline::new(function, observer);
    if !pipeline.function.info.draw_sgprs.is_empty() && parameters != ParameterSource::Launch {
        pipeline.run(pass!(draw_parameters(parameters)))?;
        pipeline.tidy(pass!(simplify(analyses)))?;
        pipeline.tidy(pass!(dead_code()))?;
    }
    if fixed.volume != HostVolume::VULKAN {
        pipeline.run(pass!(volume(fixed.volume)))??;
    }
    if fixed.has_swaps() {
        pipeline.run(pass!(swaps(fixed, dual_source)))?;
    }
    Ok(pipeline.function)
}

/// For a specialized plain shader.
pub fn launch_plain(function: Function, drawn: PrimitiveKind, observer: Observer) -> Result<Function> {
    let mut pipeline = Pipeline::new(function, observer);
    pipeline.run(pass!(point_size(drawn)))?;
    Ok(pipeline.function)
}

/// Where the outputs of a group go.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    /// A hull group has none.
    Nowhere,
    Memory,
    Mesh,
}

/// For a specialized group. The accesses that this adds come after `lockstep`, which need not order them.
pub fn launch_groups(
    function: Function,
    layout: &DrawLayout,
    shape: GroupShape,
    destination: Destination,
    observer: Observer,
) -> Result<(Function, Option<Exports>)> {
    let mut pipeline = Pipeline::new(function, observer);
    pipeline.run(pass!(prologue(layout, shape)))?;
    if destination != Destination::Nowhere {
        pipeline.run(pass!(point_size(layout.flow.drawn)))?;
    }
    let stored = (destination == Destination::Memory).then(|| pipeline.run(pass!(exports()))).transpose()?;
    pipeline.tidy(pass!(simplify(analyses)))?;
    pipeline.tidy(pass!(dead_code()))?;
    Ok((pipeline.function, stored))
}

/// For a fitted group, since only after `barriers` do all of its threads reach the end together.
pub fn as_mesh(function: Function, shape: GroupShape, drawn: PrimitiveKind, observer: Observer) -> Result<Function> {
    let mut pipeline = Pipeline::new(function, observer);
    pipeline.run(pass!(mesh(shape, drawn)))?;
    Ok(pipeline.function)
}

/// For a fitted domain shader, which is one thread's program by then.
pub fn as_evaluation(
    function: Function,
    layout: &DrawLayout,
    (slot, state): (HullSlot, Tessellation),
    observer: Observer,
) -> Result<Function> {
    let mut pipeline = Pipeline::new(function, observer);
    pipeline.run(pass!(evaluation(layout, state, slot)))?;
    Ok(pipeline.function)
}

/// For a fitted pixel shader, whose inputs have their final locations.
pub fn with_primitive_ids(function: Function, ids: Components, observer: Observer) -> Result<Function> {
    let mut pipeline = Pipeline::new(function, observer);
    pipeline.run(pass!(primitive_id(ids)))?;
    Ok(pipeline.function)
}
