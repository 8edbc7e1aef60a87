//! The commands of one draw that has a plan.

use std::mem::MaybeUninit;

use super::arguments::{create, item, required, write_tagged};
use super::assembly::{WaveliftDrawCall, read_draw_call};
use super::error::{WaveliftStatus, call};
use super::module::{WaveliftModule, give_runtime_words};
use super::plan::{WaveliftPlan, borrow_plan};
use super::resources::{WaveliftBufferRange, WaveliftLaunch, WaveliftResolved};
use crate::{Action, BufferRange, Recording};

/// What to bind and record for one draw.
#[derive(Default)]
pub struct WaveliftRecording(Recording);

/// Makes room for recording. Keep one for each thread.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_recording_new(
    out: Option<&mut MaybeUninit<Option<Box<WaveliftRecording>>>>,
) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftRecording::default())))
}

/// Fills `recording` for one draw. It allocates nothing once that has held as many steps before. `alignment` is the
/// device's `minStorageBufferOffsetAlignment`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_record(
    plan: *const WaveliftPlan,
    draw: *const WaveliftDrawCall,
    alignment: u32,
    recording: Option<&mut WaveliftRecording>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both until we return.
        let (plan, draw) = unsafe { (borrow_plan(plan)?, read_draw_call(draw)?) };
        plan.record(&draw, alignment, &mut required(recording, "recording")?.0)
    })
}

/// The memory of a draw.
#[repr(C)]
pub struct WaveliftRecordingInfo {
    /// `sizeof(WaveliftRecordingInfo)`.
    pub size: u32,
    /// For `wavelift_recording_step`. There are none if nothing is drawn.
    pub step_count: u32,
    /// The size of the `WAVELIFT_RESOURCE_TEMPORARY` buffer, which may be 0. It needs the usages of a storage and an
    /// indirect buffer. Its contents do not matter, and no earlier command may still be using it.
    pub temporary_bytes: u64,
    /// The guest memory to bind for `WAVELIFT_RESOURCE_INDICES`.
    pub indices: WaveliftBufferRange,
    /// The guest memory to bind for `WAVELIFT_RESOURCE_ARGUMENTS`.
    pub arguments: WaveliftBufferRange,
}

/// Describes the draw that was recorded last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_recording_info(
    recording: Option<&WaveliftRecording>,
    out: *mut WaveliftRecordingInfo,
) -> WaveliftStatus {
    call(|| {
        let recording = &required(recording, "recording")?.0;
        let range = |range: BufferRange| WaveliftBufferRange { address: range.address, bytes: range.size };
        let described = WaveliftRecordingInfo {
            size: 0,
            step_count: recording.steps.len() as u32,
            temporary_bytes: recording.temporary_bytes,
            indices: range(recording.indices),
            arguments: range(recording.arguments),
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// A Vulkan command. Groups count along x, an indirect one reads the temporary buffer, and all other arguments are 0 or 1.
/// An indexed draw takes the guest's own indices. The dispatches are recorded outside the render pass.
pub type WaveliftCommand = u32;
/// `vkCmdDispatch`.
pub const WAVELIFT_COMMAND_DISPATCH: WaveliftCommand = 0;
/// `vkCmdDispatchIndirect`.
pub const WAVELIFT_COMMAND_DISPATCH_INDIRECT: WaveliftCommand = 1;
/// `vkCmdDraw`.
pub const WAVELIFT_COMMAND_DRAW: WaveliftCommand = 2;
/// `vkCmdDrawIndirect`.
pub const WAVELIFT_COMMAND_DRAW_INDIRECT: WaveliftCommand = 3;
/// `vkCmdDrawIndexed`.
pub const WAVELIFT_COMMAND_DRAW_INDEXED: WaveliftCommand = 4;
/// `vkCmdDrawIndexedIndirect`.
pub const WAVELIFT_COMMAND_DRAW_INDEXED_INDIRECT: WaveliftCommand = 5;
/// `vkCmdDrawMeshTasksEXT`.
pub const WAVELIFT_COMMAND_DRAW_MESH_TASKS: WaveliftCommand = 6;
/// `vkCmdDrawMeshTasksIndirectEXT`.
pub const WAVELIFT_COMMAND_DRAW_MESH_TASKS_INDIRECT: WaveliftCommand = 7;

/// One command, with its pipeline.
#[repr(C)]
#[derive(Default)]
pub struct WaveliftStep {
    /// `sizeof(WaveliftStep)`.
    pub size: u32,
    /// The index of its pass.
    pub pass: u32,
    /// Unless this is 0, first record a `vkCmdPipelineBarrier` outside the render pass, with this `srcStageMask` and one
    /// `VkMemoryBarrier`.
    pub source_stages: u32,
    /// Its `srcAccessMask`.
    pub source_access: u32,
    /// Its `dstStageMask`.
    pub destination_stages: u32,
    /// Its `dstAccessMask`.
    pub destination_access: u32,
    /// The command.
    pub command: WaveliftCommand,
    /// Its groups, vertices or indices.
    pub count: u32,
    /// Its instances.
    pub instances: u32,
    /// For an indirect one, the offset into the temporary buffer.
    pub offset: u64,
}

/// One of a draw's commands, in their order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_recording_step(
    recording: Option<&WaveliftRecording>,
    index: u32,
    out: *mut WaveliftStep,
) -> WaveliftStatus {
    call(|| {
        let step = item(&required(recording, "recording")?.0.steps, index)?;
        let direct = |command, count, instances| WaveliftStep { command, count, instances, ..Default::default() };
        let indirect = |command, offset| WaveliftStep { command, offset, ..Default::default() };
        let mut described = match step.action {
            Action::Dispatch { groups } => direct(WAVELIFT_COMMAND_DISPATCH, groups, 1),
            Action::Draw { vertices, instances } => direct(WAVELIFT_COMMAND_DRAW, vertices, instances),
            Action::DrawIndexed { indices, instances } => direct(WAVELIFT_COMMAND_DRAW_INDEXED, indices, instances),
            Action::DrawMeshTasks { groups } => direct(WAVELIFT_COMMAND_DRAW_MESH_TASKS, groups, 1),
            Action::DispatchIndirect { offset } => indirect(WAVELIFT_COMMAND_DISPATCH_INDIRECT, offset),
            Action::DrawIndirect { offset } => indirect(WAVELIFT_COMMAND_DRAW_INDIRECT, offset),
            Action::DrawIndexedIndirect { offset } => indirect(WAVELIFT_COMMAND_DRAW_INDEXED_INDIRECT, offset),
            Action::DrawMeshTasksIndirect { offset } => indirect(WAVELIFT_COMMAND_DRAW_MESH_TASKS_INDIRECT, offset),
        };
        described.pass = step.pass as u32;
        if let Some(barrier) = step.barrier {
            described.source_stages = barrier.source_stages;
            described.source_access = barrier.source_access;
            described.destination_stages = barrier.destination_stages;
            described.destination_access = barrier.destination_access;
        }
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// `wavelift_module_runtime_words` for one of the modules of a step's pass, with the words that belong to the draw. The
/// overflow words are the same for all of a draw's steps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_recording_runtime_words(
    recording: Option<&WaveliftRecording>,
    step: u32,
    module: *const WaveliftModule,
    launch: *const WaveliftLaunch,
    resolved: Option<&WaveliftResolved>,
    words: *mut u32,
    capacity: usize,
) -> WaveliftStatus {
    call(|| {
        let step = item(&required(recording, "recording")?.0.steps, step)?;
        // SAFETY: the caller vouches for all three until we return.
        unsafe { give_runtime_words(module, launch, resolved, &step.words, words, capacity) }
    })
}

/// Frees it.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_recording_free(recording: Option<Box<WaveliftRecording>>) {
    drop(recording);
}
