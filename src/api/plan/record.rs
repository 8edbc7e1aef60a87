//! The commands of one draw.

use super::DrawPlan;
use crate::api::Module;
use crate::api::module::values_of;
use crate::error::{Error, Result};
use crate::geometry::assemble::primitive_count;
use crate::geometry::integer::known;
use crate::geometry::layout::{self, DrawLayout, DrawWord};
use crate::geometry::tessellate::most_primitives;
use crate::guest::assembly::DrawCall;
use crate::guest::group::GroupShape;
use crate::guest::launch::Launch;
use crate::interface::draw::Way;
use crate::interface::stage::ExecutionModel;
use crate::limits;
use crate::resources::{BufferRange, Resolved};

/// What to bind and record for one draw. Reuse it, and recording allocates nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// The size of the [`Resource::Temporary`](crate::Resource::Temporary) buffer, which may be 0. It needs the usages
    /// of a storage and an indirect buffer. Its contents do not matter, and no earlier command may still be using it.
    pub temporary_bytes: u64,
    /// The guest memory to bind for [`Resource::Indices`](crate::Resource::Indices).
    pub indices: BufferRange,
    /// The guest memory to bind for [`Resource::Arguments`](crate::Resource::Arguments).
    pub arguments: BufferRange,
    /// The commands in their order. There are none if nothing is drawn.
    pub steps: Vec<Step>,
}

/// One command, with its pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What to record before it, outside the render pass.
    pub barrier: Option<Barrier>,
    /// Its index in [`DrawPlan::passes`].
    pub pass: usize,
    /// The command.
    pub action: Action,
    pub(crate) words: [u32; DrawWord::COUNT],
}

/// A `vkCmdPipelineBarrier` with one `VkMemoryBarrier`. The fields hold Vulkan's flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Barrier {
    /// `srcStageMask`.
    pub source_stages: u32,
    /// `srcAccessMask`.
    pub source_access: u32,
    /// `dstStageMask`.
    pub destination_stages: u32,
    /// `dstAccessMask`.
    pub destination_access: u32,
}

/// A Vulkan command. An `offset` is into the temporary buffer, groups count along x, and all other arguments are 0 or
/// 1. An indexed draw takes the guest's own indices, from [`DrawCall::index_address`] on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are Vulkan's")]
pub enum Action {
    Dispatch { groups: u32 },
    DispatchIndirect { offset: u64 },
    Draw { vertices: u32, instances: u32 },
    DrawIndirect { offset: u64 },
    DrawIndexed { indices: u32, instances: u32 },
    DrawIndexedIndirect { offset: u64 },
    DrawMeshTasks { groups: u32 },
    DrawMeshTasksIndirect { offset: u64 },
}

impl Action {
    /// Whether it is recorded outside the render pass.
    pub fn is_dispatch(self) -> bool {
        matches!(self, Self::Dispatch { .. } | Self::DispatchIndirect { .. })
    }
}

impl Step {
    /// [`Module::push_constants`] for one of its pass's modules, with the words that belong to the draw.
    pub fn push_constants(
        &self,
        module: &Module,
        launch: &Launch,
        resolved: &Resolved,
    ) -> impl ExactSizeIterator<Item = u32> {
        values_of(module.checked(&module.reflection.push_constants, launch, resolved), launch, resolved, &self.words)
    }

    /// [`Module::overflow`] in the same way. It is the same for all of a draw's steps.
    pub fn overflow(
        &self,
        module: &Module,
        launch: &Launch,
        resolved: &Resolved,
    ) -> impl ExactSizeIterator<Item = u32> {
        values_of(module.checked(&module.reflection.overflow, launch, resolved), launch, resolved, &self.words)
    }
}

/// The most of everything that a draw has. They are exact unless the device finds them.
struct Amounts {
    /// The primitives or patches of one instance.
    primitives: u64,
    hull_groups: u32,
    last_groups: u64,
    rounds: u32,
}

impl Amounts {
    fn new(layout: &DrawLayout, call: &DrawCall) -> Result<Self> {
        let primitives = primitive_count(layout.flow.topology, known(call.vertices)).bits;
        let instances = u64::from(call.instances);
        let mut this = Self { primitives, hull_groups: 0, last_groups: 0, rounds: 0 };
        let Some(first) = layout.first_groups() else { return Ok(this) };
        limits::GROUPED_INSTANCES.check(instances)?;
        let groups = primitives.div_ceil(first.primitives.into()) * instances * u64::from(first.repeats);
        limits::DRAW_GROUPS.check(groups)?;
        this.last_groups = groups;
        if let Some(state) = layout.flow.tessellation {
            limits::HULL_GROUPS.check(groups)?;
            this.hull_groups = groups as u32;
            // Each hull group may leave one NGG group partly filled.
            let tessellated = primitives * instances * u64::from(most_primitives(state));
            let groups_of =
                |last: GroupShape| (tessellated / u64::from(last.primitives) + groups) * u64::from(last.repeats);
            this.last_groups = layout.last.map_or(0, groups_of);
        }
        let rounds = this.last_groups.div_ceil(layout.groups_per_round.into());
        limits::DRAW_ROUNDS.check(rounds)?;
        this.rounds = rounds as u32;
        Ok(this)
    }
}

/// The range to bind for `size` bytes at an address, and how far into it they start.
fn aligned_range(address: u64, size: u64, alignment: u32) -> (BufferRange, u32) {
    let skew = address % u64::from(alignment.max(4));
    (BufferRange { address: address - skew, size: (skew + size).next_multiple_of(4), unreached: 0 }, skew as u32)
}

impl DrawPlan {
    /// Fills `recording` for one draw. `alignment` is the device's `minStorageBufferOffsetAlignment`.
    ///
    /// # Errors
    /// If the draw is past a limit, it needs more temporary memory than the host can bind, or `alignment` is no power of
    /// two. If the indices or the arguments are not aligned to their size.
    pub fn record(&self, call: &DrawCall, alignment: u32, recording: &mut Recording) -> Result<()> {
        let layout = &self.layout;
        let index_bytes = layout.indices.map_or(0, |format| u64::from(format.bytes));
        let is_aligned =
            call.index_address.is_multiple_of(index_bytes.max(1)) && call.arguments_address.is_multiple_of(4);
        recording.steps.clear();
        if !alignment.is_power_of_two() || !is_aligned {
            return Err(Error::Usage {
                cause: "the alignment, the indices' address or the arguments' address is odd".into(),
            });
        }
        let amounts = Amounts::new(layout, call)?;
        let (indices, index_skew) =
            aligned_range(call.index_address, index_bytes * u64::from(call.vertices), alignment);
        let (arguments, arguments_skew) =
            aligned_range(call.arguments_address, layout.argument_bytes().into(), alignment);

        let mut end = u64::from(layout::HULL_SLOTS);
        let mut reserve = |bytes: u64| {
            let start = end;
            end = (end + bytes).next_multiple_of(64);
            start as u32
        };
        reserve(u64::from(amounts.hull_groups) * u64::from(layout.hull.map_or(0, |slot| slot.bytes())));
        let mut words = [0; DrawWord::COUNT];
        let list_bytes =
            if layout.has_list() { 4 * amounts.primitives * u64::from(layout.flow.assembled_vertices) } else { 0 };
        let export_bytes = layout.exports.as_ref().map_or(0, |exports| u64::from(exports.bytes()));
        for (word, value) in [
            (DrawWord::Vertices, call.vertices),
            (DrawWord::Instances, call.instances),
            (DrawWord::IndexSkew, index_skew),
            (DrawWord::ArgumentsSkew, arguments_skew),
            (DrawWord::Rounds, amounts.rounds),
            (DrawWord::ListOffset, reserve(list_bytes)),
            (DrawWord::RoundsOffset, reserve(u64::from(amounts.rounds * layout::ROUND_BYTES))),
            (DrawWord::ExportsOffset, reserve(export_bytes * amounts.last_groups.min(layout.groups_per_round.into()))),
        ] {
            words[word as usize] = value;
        }
        recording.temporary_bytes = if self.passes.len() > 1 { end } else { 0 };
        if recording.temporary_bytes > self.max_temporary_bytes.into() {
            let what = format!("{end} bytes of temporary memory in one buffer: it has {}", self.max_temporary_bytes);
            return Err(Error::HostLacks { pc: None, what });
        }
        (recording.indices, recording.arguments) = (indices, arguments);
        if amounts.primitives > 0 && call.instances > 0 {
            self.list_steps(call, &amounts, words, &mut recording.steps);
        }
        Ok(())
    }

    fn list_steps(&self, call: &DrawCall, amounts: &Amounts, words: [u32; DrawWord::COUNT], steps: &mut Vec<Step>) {
        let layout = &self.layout;
        let barrier = self.barrier();
        // A pass waits for the one before, whose results it reads or whose memory it takes over.
        let mut push = |pass: usize, action: Action, first_group: u32| {
            let mut words = words;
            words[DrawWord::FirstGroup as usize] = first_group;
            let waits = steps.last().is_some_and(|last| last.pass != pass);
            steps.push(Step { barrier: waits.then_some(barrier), pass, action, words });
        };
        let hull = match layout.has_setup() {
            true => Action::DispatchIndirect { offset: layout::HULL_COMMAND.into() },
            false => Action::Dispatch { groups: amounts.hull_groups },
        };
        let alone = Action::Dispatch { groups: 1 };
        let first_passes = [(layout.has_setup(), alone), (layout.hull.is_some(), hull), (layout.has_counting(), alone)];
        for (pass, (_, action)) in first_passes.into_iter().filter(|&(exists, _)| exists).enumerate() {
            push(pass, action, 0);
        }

        let last = self.passes.len() - 1;
        if self.way == Way::Plain {
            return push(last, self.plain_action(call, amounts), 0);
        }
        let is_counted_by_device = layout.has_setup() || layout.has_counting();
        for round in 0..amounts.rounds {
            let first_group = round * layout.groups_per_round;
            let groups = (amounts.last_groups - u64::from(first_group)).min(layout.groups_per_round.into()) as u32;
            let offset = u64::from(words[DrawWord::RoundsOffset as usize] + round * layout::ROUND_BYTES);
            match (self.way, is_counted_by_device) {
                (Way::Mesh, true) => push(last, Action::DrawMeshTasksIndirect { offset }, first_group),
                (Way::Mesh, false) => {
                    for done in (0..groups).step_by(self.mesh_batch as usize) {
                        let groups = self.mesh_batch.min(groups - done);
                        push(last, Action::DrawMeshTasks { groups }, first_group + done);
                    }
                }
                (_, true) => {
                    push(last - 1, Action::DispatchIndirect { offset }, first_group);
                    push(last, Action::DrawIndirect { offset: offset + u64::from(layout::ROUND_DRAW) }, first_group);
                }
                (_, false) => {
                    push(last - 1, Action::Dispatch { groups }, first_group);
                    push(last, Action::Draw { vertices: groups * layout.pulled_vertices(), instances: 1 }, first_group);
                }
            }
        }
    }

    fn plain_action(&self, call: &DrawCall, amounts: &Amounts) -> Action {
        let layout = &self.layout;
        let offset = layout::PLAIN_COMMAND.into();
        let is_indexed = layout.indices.is_some() && layout.hull.is_none();
        match (layout.has_setup(), is_indexed, layout.hull) {
            (true, true, _) => Action::DrawIndexedIndirect { offset },
            (true, false, _) => Action::DrawIndirect { offset },
            (false, true, _) => Action::DrawIndexed { indices: call.vertices, instances: call.instances },
            (false, false, None) => Action::Draw { vertices: call.vertices, instances: call.instances },
            (false, false, Some(slot)) => {
                let patches = amounts.hull_groups * slot.shape.primitives;
                Action::Draw { vertices: patches * u32::from(layout.host_points), instances: 1 }
            }
        }
    }

    /// A barrier between all stages that use the temporary memory.
    fn barrier(&self) -> Barrier {
        const DRAW_INDIRECT: u32 = 0x2;
        const INDIRECT_COMMAND_READ: u32 = 0x1;
        const SHADER_READ: u32 = 0x20;
        const SHADER_WRITE: u32 = 0x40;
        let stage_flag = |stage| match stage {
            ExecutionModel::Vertex => 0x8,
            ExecutionModel::TessellationControl => 0x10,
            ExecutionModel::TessellationEvaluation => 0x20,
            ExecutionModel::Compute => 0x800,
            ExecutionModel::Mesh => 0x10_0000,
            ExecutionModel::Fragment => 0,
        };
        let modules = self.passes.iter().flat_map(|pass| &pass.modules);
        let stages = modules.fold(DRAW_INDIRECT, |stages, module| stages | stage_flag(module.host_stage));
        Barrier {
            source_stages: stages,
            source_access: SHADER_WRITE,
            destination_stages: stages,
            destination_access: INDIRECT_COMMAND_READ | SHADER_READ | SHADER_WRITE,
        }
    }
}
