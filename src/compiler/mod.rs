//! The way from machine code to a function that a back end only has to read. Every rewrite is a pass in one of four lists:
//! [`analyse`] once for a shader, [`specialize`] once for a key, and then [`fit_to_vulkan`] or [`fit_to_cpu`]. `draw.rs` has
//! what the plan of a draw adds between them.

mod draw;
mod jumps;
mod pipeline;

pub use draw::*;
#[cfg(feature = "job")]
pub use jumps::has_unproven_jumps;
pub use jumps::refuse_unproven_jumps;
pub use pipeline::Observer;
#[cfg(all(test, feature = "job"))]
pub use pipeline::WRONG_PASS;

use std::sync::{Arc, OnceLock};

use crate::analysis::{Aliasing, Analyses};
use crate::cfg::UnprovenJump;
use crate::error::{Error, Result};
use crate::guest::draw_sgprs::ParameterSource;
use crate::guest::source::Source;
use crate::interface::profile::FloatMode;
use crate::interface::stage::{ExecutionModel, Interface, ParameterCopy, Surroundings};
use crate::ir::{Function, Op, OpSet};
use crate::lift::Lifted;
use crate::limits;
use crate::passes::*;
use crate::resources::jumps::JumpPlan;
use crate::resources::{Key, ResourcePlan, VertexAttribute, trace};
use pipeline::{Pass, Pipeline, pass};

/// Each round can uncover the stack pointer of one more level of calls.
const MAX_SAVE_ROUNDS: usize = 8;

const DISTINCT_POINTERS_NOTE: &str = "The embedder has said that different pointers never reach the same bytes.";

/// What is done once for each shader.
pub struct Analysed {
    pub function: Function,
    pub plan: Arc<ResourcePlan>,
    pub guest_instructions: usize,
    pub unproven_jumps: Vec<UnprovenJump>,
    pub jumps: JumpPlan,
    pub notes: Vec<String>,
    /// The pcs that `saves` looks at.
    saves: Vec<u32>,
    distinct_pointers: bool,
    /// What the keys share, once one has asked for it: where loads cannot fault, and where they can.
    early: [OnceLock<Result<Option<Function>>>; 2],
}

impl Analysed {
    /// The same shader, after passes that keep the numbers of its values.
    fn with_function(&self, function: Function) -> Self {
        Self {
            function,
            plan: Arc::clone(&self.plan),
            unproven_jumps: self.unproven_jumps.clone(),
            jumps: self.jumps.clone(),
            notes: self.notes.clone(),
            saves: self.saves.clone(),
            early: Default::default(),
            ..*self
        }
    }

    /// The function after `early_masks`, if the key can start from that.
    fn with_early_masks(&self, key: &Key, loads_fault: bool) -> Result<Option<&Function>> {
        if !self.plan.has_only_buffers(key) {
            return Ok(None);
        }
        let early = self.early[usize::from(loads_fault)].get_or_init(|| shared_by_keys(self, loads_fault));
        early.as_ref().map(Option::as_ref).map_err(Error::clone)
    }
}

/// How a function will reach its resources.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResourcePath {
    /// In guest memory, as on the CPU.
    GuestMemory,
    /// Through Vulkan's bindings, and if asked through its vertex input too.
    Bindings { vertex_attributes: bool, parameters: ParameterSource, buffers: BufferHost },
}

/// A function for one key.
#[derive(Clone)]
pub struct Specialized {
    pub function: Function,
    /// Why it is not narrowed, if it is not.
    pub obstacle: Option<NarrowingObstacle>,
    /// What was assumed, beyond the analysis's notes.
    pub notes: Vec<&'static str>,
    pub vertex_attributes: Vec<VertexAttribute>,
    /// Empty until it has been fitted to Vulkan.
    pub parameter_copies: Vec<ParameterCopy>,
}

impl From<Function> for Specialized {
    fn from(function: Function) -> Self {
        Self {
            function,
            obstacle: None,
            notes: Vec::new(),
            vertex_attributes: Vec::new(),
            parameter_copies: Vec::new(),
        }
    }
}

/// The first list: what depends only on the code and its registers.
#[inline(never)]
pub fn analyse(source: &Source, observer: Observer) -> Result<Analysed> {
    analyse_as_given(source, observer).or_else(|error| jumps::analyse_without_guesses(source, observer).ok_or(error))
}

fn analyse_as_given(source: &Source, observer: Observer) -> Result<Analysed> {
    let Lifted { function, guest_instructions, unproven_jumps, mut notes, saves, .. } = lift(source)?;
    let mut pipeline = Pipeline::new(function, observer);
    // The start values that we cannot provide become 0, which makes the reference: see `reference`.
    unknowns(&mut pipeline.function);
    pipeline.show("lift")?;
    untangle_sgprs(&mut pipeline)?;
    if source.is_ngg() && pipeline.function.info.group.is_none() {
        // It evaluates the prologue's masks, which have just become bools.
        pipeline.run(pass!(ngg_prologue()))?;
    }
    let mut jumps = JumpPlan::default();
    if !unproven_jumps.is_empty() {
        jumps = pipeline
            .run(Pass("jumps", |function: &mut Function, _: &Analyses| jumps::plan(function, &unproven_jumps)))??;
    }
    // It comes before tracing, which would make a resource of the code.
    let is_proven = |pc| unproven_jumps.binary_search_by_key(&pc, |jump| jump.instruction.pc).is_err();
    pipeline.run(pass!(jump_tables(analyses, source.image().own(), is_proven)))?;
    // Unused descriptors must not be traced, and the plan refers to values by their final numbers.
    pipeline.tidy(pass!(dead_code()))?;
    pipeline.function.compact();
    let plan = Arc::new(pipeline.run(pass!(trace(&source.links.left_loads)))?);
    limits::DESCRIPTORS.check(plan.descriptor_count())?;

    if source.distinct_pointers {
        notes.push(DISTINCT_POINTERS_NOTE.to_owned());
    }
    notes.extend(plan.assumption().into_iter().chain(jumps.assumption()).map(str::to_owned));
    let (function, distinct_pointers) = (pipeline.function, source.distinct_pointers);
    let early = Default::default();
    Ok(Analysed { function, plan, guest_instructions, unproven_jumps, jumps, notes, saves, distinct_pointers, early })
}

/// The start of the second list, for the shaders in which it need not wait for a key.
#[inline(never)]
fn shared_by_keys(analysed: &Analysed, loads_fault: bool) -> Result<Option<Function>> {
    if !can_have_early_masks(&analysed.function, &analysed.plan) {
        return Ok(None);
    }
    let mut unobserved = |_, _: &Function| {};
    let mut pipeline = Pipeline::new(analysed.function.clone(), &mut unobserved);
    pipeline.function.info.loads_fault = loads_fault;
    pipeline.run(pass!(early_masks(analyses)))?;
    Ok(Some(pipeline.function))
}

/// The second list: what depends on the key too.
#[inline(never)]
pub fn specialize(analysed: &Analysed, key: &Key, reach: ResourcePath, observer: Observer) -> Result<Specialized> {
    let plan = &analysed.plan;
    if !plan.accepts(key) {
        return Err(Error::ForeignKey);
    }
    let overlapping = plan.overlapping(key);
    let aliasing = Aliasing { overlapping: &overlapping, distinct_pointers: analysed.distinct_pointers };
    let loads_fault = reach == ResourcePath::GuestMemory;
    let early = analysed.with_early_masks(key, loads_fault)?;
    let mut pipeline = Pipeline::new(early.unwrap_or(&analysed.function).roomy_copy(), observer);
    pipeline.function.info.loads_fault = loads_fault;
    if early.is_some() {
        pipeline.show("early_masks")?;
    }

    // A fetch can be recognised only while it is still one `buffer_load`.
    let mut vertex_attributes = Vec::new();
    if let ResourcePath::Bindings { vertex_attributes: wants_attributes, parameters, .. } = reach {
        if !plan.reach.fetches.is_empty() {
            pipeline.run(pass!(fetches(plan, key, wants_attributes)))?;
        }
        if wants_attributes {
            vertex_attributes = pipeline.run(pass!(attributes(plan, key, parameters)))?;
        }
    }
    // Lowering comes before optimizing, so that the key's constants fold into the bounds checks.
    let host = match reach {
        ResourcePath::GuestMemory => None,
        ResourcePath::Bindings { buffers, .. } => Some(buffers),
    };
    pipeline.run(pass!(buffers(plan, key, host)))?;
    pipeline.function.memory.overlapping = aliasing.overlapping.to_vec();
    pipeline.function.memory.distinct_pointers = aliasing.distinct_pointers;
    if early.is_some() {
        optimize_after_early_masks(&mut pipeline)?;
    } else {
        // `masks` has to follow, to find that the mask whose first lane is elected has one.
        pipeline.run(pass!(elections()))?;
        optimize(&mut pipeline)?;
    }
    // A waterfall shows once the masks are resolved, and `masks` then finds that the flattened loop never repeats.
    pipeline.run(pass!(flags()))?;
    if pipeline.run(pass!(waterfall(analyses, aliasing)))? {
        optimize(&mut pipeline)?;
    }
    let mut notes = Vec::new();
    if host.is_some() && plan.buffer_arrays(key).next().is_some() {
        // Only now does it show whether each offset in a table is that of an element.
        if !pipeline.run(pass!(array_indices(plan, key)))? {
            return specialize(analysed, &plan.without_buffer_arrays(key), reach, observer);
        }
        pipeline.tidy(pass!(simplify(analyses)))?;
        notes.push(ARRAY_NOTE);
    }
    // Images wait until a constant offset or level is an immediate. They make much code, and no new masks.
    if plan.has_images {
        notes.extend(pipeline.run(pass!(images(plan, key, host)))??);
        notes.sort_unstable();
        notes.dedup();
        pipeline.tidy(pass!(simplify(analyses)))?;
        pipeline.tidy(pass!(dead_code()))?;
        // A texel may now be known to be the same in all lanes.
        if pipeline.function.may_have(OpSet::of(&[Op::ReadFirst, Op::ReadLane])) {
            optimize(&mut pipeline)?;
        }
    }
    // A save's slot is known once scratch addresses are constants. Removing it uncovers spilled SGPRs.
    for _ in 0..MAX_SAVE_ROUNDS {
        if analysed.saves.is_empty() || !pipeline.run(pass!(saves(analyses, &analysed.saves)))? {
            break;
        }
        pipeline.tidy(pass!(simplify(analyses)))?;
        untangle_sgprs(&mut pipeline)?;
        optimize(&mut pipeline)?;
    }
    // The order of accesses is settled once none will go away. Each fence spares `lockstep` a sync.
    pipeline.run(pass!(fences(analyses)))?;
    pipeline.run(pass!(lockstep(analyses, aliasing)))?;
    // A module that reports faults must not make a load that the wave would not. The unused loads are gone by now.
    pipeline.function.info.loads_fault |= host.is_some_and(|host| host.reports_faults);
    // This is last, since the passes before it may rely on what is true only of a whole wave.
    // Vulkan's list has its own ways with a function that is not narrowed.
    let obstacle = pipeline.run(pass!(narrow(analyses, reach == ResourcePath::GuestMemory)))??;
    Ok(Specialized { obstacle, notes, vertex_attributes, ..pipeline.function.into() })
}

/// The third list: what Vulkan's stages need. `is_choice` says whether the instruction at a pc is a `v_cndmask`.
#[inline(never)]
pub fn fit_to_vulkan(
    specialized: Specialized,
    around: &Surroundings,
    is_choice: &dyn Fn(u32) -> bool,
    observer: Observer,
) -> Result<Specialized> {
    let Specialized { function, obstacle, mut notes, mut vertex_attributes, mut parameter_copies } = specialized;
    let model = ExecutionModel::of(&function.info);
    let mut pipeline = Pipeline::new(function, observer);
    let mut is_one_lane_each = false;
    match model {
        ExecutionModel::Compute | ExecutionModel::Mesh => {
            fit_arithmetic(&mut pipeline, around)?;
            is_one_lane_each = fit_workgroup(&mut pipeline, around)?;
        }
        ExecutionModel::Vertex
        | ExecutionModel::TessellationControl
        | ExecutionModel::TessellationEvaluation
        | ExecutionModel::Fragment => {
            // The host fills its subgroups as it likes. So this comes first, and the rest see at most a quad.
            let is_whole_wave = !pipeline.function.info.narrowed;
            if is_whole_wave {
                pipeline.run(pass!(partial_wave(analyses)))?;
            }
            // Both leave constants behind, which hide the patterns that the next passes look for.
            if pipeline.run(pass!(live(analyses)))? || is_whole_wave {
                pipeline.tidy(pass!(constants()))?;
                pipeline.tidy(pass!(simplify(analyses)))?;
            }
            if model == ExecutionModel::Fragment {
                // It wants addresses without their masks, and may make quad ops that the next passes must see.
                pipeline.run(pass!(pixel_lds()))?;
                pipeline.run(pass!(kills(analyses)))?;
                pipeline.run(pass!(built_ins()))?;
                if around.float_mode == FloatMode::Host {
                    pipeline.run(pass!(derivatives()))?;
                }
                pipeline.run(pass!(colors(around)))?;
                pipeline.run(pass!(weights(analyses)))?;
                // It looks only at what is still needed, which the passes above have lessened.
                parameter_copies = pipeline.run(pass!(interpolation(around.copies_parameters)))?;
                if !around.profile.barycentrics {
                    // Only what the host's interpolator has not replaced can be left over.
                    pipeline.tidy(pass!(dead_code()))?;
                    if pipeline.run(pass!(leftovers(is_choice)))? {
                        notes.push(LEFTOVERS_NOTE);
                    }
                }
                // It makes quad ops, which `live` and `derivatives` must not see.
                pipeline.run(pass!(helper_writes(analyses)))?;
            }
            if let (ExecutionModel::Vertex, Some(inputs)) = (model, &around.pixel_inputs) {
                pipeline.run(pass!(link(inputs)))?;
            }
            // It hides the arithmetic that the passes above look for.
            fit_arithmetic(&mut pipeline, around)?;
            pipeline.run(pass!(outputs(analyses)))?;
            pipeline.tidy(pass!(dead_code()))?;
            if model == ExecutionModel::Fragment && is_whole_wave {
                // `live` would fold its test.
                pipeline.run(pass!(empty_quads(analyses)))?;
            }
        }
    }
    // The passes above take a branch's condition to be uniform, and those below need one thread's program.
    if pipeline.function.info.narrowed || is_one_lane_each {
        pipeline.run(pass!(branch_facts(analyses)))?;
        if model == ExecutionModel::Fragment && !pipeline.function.info.keeps_every_pixel {
            pipeline.run(pass!(discards(analyses, around.profile.demote)))?;
        }
    }
    // The selects on EXEC between a direction and its sample are gone by now.
    pipeline.run(pass!(cubes()))?;
    // This comes so late since it needs to know every place where quads part.
    if model == ExecutionModel::Fragment && !around.profile.has_quad_derivatives() {
        pipeline.run(pass!(gradients(analyses, around.profile.demote)))?;
    }
    if !vertex_attributes.is_empty() {
        pipeline.run(pass!(unread_attributes(&mut vertex_attributes)))?;
    }
    let function = pipeline.function;
    // A workgroup of one thread is narrowed in spite of any obstacle.
    let obstacle = obstacle.filter(|_| !function.info.narrowed || function.info.partial_wave);
    Ok(Specialized { function, obstacle, notes, vertex_attributes, parameter_copies })
}

/// The part of the third list for workgroups. Says whether each lane of a wave will be one invocation of a subgroup.
fn fit_workgroup(pipeline: &mut Pipeline, around: &Surroundings) -> Result<bool> {
    let (info, profile) = (pipeline.function.info, &around.profile);
    let is_one_lane_each = profile.subgroup_for(info.wave.lanes()) == info.wave.lanes();
    if !info.narrowed && info.threads() == 1 {
        pipeline.run(pass!(partial_wave(analyses)))?;
        pipeline.tidy(pass!(constants()))?;
        pipeline.tidy(pass!(simplify(analyses)))?;
    } else if !info.narrowed {
        // A shuffle needs the whole wave, and a reduction only the lanes of its mask.
        let may_flush = around.float_mode == FloatMode::Host;
        let reducible = Reducible { values: profile.subgroup_arithmetic, counts: is_one_lane_each, may_flush };
        if pipeline.run(pass!(reductions(reducible)))? {
            pipeline.tidy(pass!(simplify(analyses)))?;
            pipeline.tidy(pass!(dead_code()))?;
        }
        pipeline.run(pass!(diverge(analyses)))?;
    }
    // Only now is it known whether threads or whole waves can part.
    pipeline.run(pass!(barriers(analyses)))??;
    Ok(is_one_lane_each)
}

/// Puts arithmetic in the forms that the host has instructions for.
fn fit_arithmetic(pipeline: &mut Pipeline, around: &Surroundings) -> Result<()> {
    if around.profile.rdna_functions && around.float_mode == FloatMode::Host {
        pipeline.run(pass!(angles()))?;
    }
    if around.profile.has_halves() && pipeline.run(pass!(half_pairs(&around.profile, around.float_mode)))? {
        // The two halves of a pair have asked for the same operands.
        pipeline.tidy(pass!(simplify(analyses)))?;
        pipeline.tidy(pass!(dead_code()))?;
    }
    Ok(())
}

/// The fourth list: what the CPU needs. Also gives the order of the rows that its caller fills and reads.
pub fn fit_to_cpu(function: Function, observer: Observer) -> Result<(Function, Interface)> {
    let mut pipeline = Pipeline::new(function, observer);
    let interface = pipeline.run(pass!(slots()))?;
    // This is last, since it only orders instructions.
    pipeline.run(pass!(sink()))?;
    Ok((pipeline.function, interface))
}

/// Finds the values behind SGPRs. Spills go first, since masks are spilled too, and `simplify` last, since it reorders
/// operands and the two halves of a mask would no longer look alike.
fn untangle_sgprs(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.tidy(pass!(spills()))?;
    pipeline.tidy(pass!(mask_bits(analyses)))?;
    pipeline.tidy(pass!(simplify(analyses)))
}

/// `constants` decides branches, and `simplify` cuts them off, so that `masks` has fewer conditions to reason about.
/// `halves` then sees which high halves are really read.
fn optimize(pipeline: &mut Pipeline) -> Result<()> {
    pipeline.tidy(pass!(constants()))?;
    pipeline.tidy(pass!(simplify(analyses)))?;
    pipeline.tidy(pass!(masks(analyses)))?;
    pipeline.tidy(pass!(halves()))?;
    pipeline.tidy(pass!(simplify(analyses)))?;
    pipeline.tidy(pass!(dead_code()))
}

/// Folds what lowering has added. There are masks to resolve again only if that cuts off a branch.
fn optimize_after_early_masks(pipeline: &mut Pipeline) -> Result<()> {
    let graph = pipeline.function.edition().graph;
    pipeline.tidy(pass!(constants()))?;
    pipeline.tidy(pass!(simplify(analyses)))?;
    if pipeline.function.edition().graph != graph {
        return optimize(pipeline);
    }
    pipeline.tidy(pass!(dead_code()))
}

/// Lifts a shader that observes no start value which we cannot provide. An NGG shader that only passes its primitives
/// through is a plain vertex shader, and any other runs in groups.
fn lift(source: &Source) -> Result<Lifted> {
    let checked = |lifted: Lifted| {
        let is_passthrough = source.is_ngg() && lifted.function.info.group.is_none();
        refuse_observed(&lifted.function, &lifted.unknowns, is_passthrough)?;
        Ok(lifted)
    };
    if source.is_ngg()
        && crate::lift::may_be_plain(source)
        && let Ok(plain) = crate::lift::lift(source).and_then(checked)
    {
        return Ok(plain);
    }
    crate::lift::lift_in_groups(source).and_then(checked)
}

/// The shader with no optimization, for the interpreter: the reference for everything else.
pub fn reference(source: &Source) -> Result<Function> {
    make_runnable(lift(source)?.function)
}

/// The reference, with `watch` ops for a debugger.
#[cfg(feature = "job")]
pub fn watched(source: &Source) -> Result<Function> {
    // A debugger observes every register, so only the plain function shows whether the shader is refused.
    let in_groups = lift(source)?.function.info.group.is_some();
    make_runnable(crate::lift::lift_watched(source, in_groups)?.function)
}

fn make_runnable(mut function: Function) -> Result<Function> {
    unknowns(&mut function);
    general_buffers(&mut function);
    limits::VALUES.check(function.value_count())?;
    Ok(function)
}
