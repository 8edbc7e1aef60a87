//! Faults that modules record on Vulkan.

use super::arguments::required;
use super::error::{WaveliftStatus, call};
use super::resources::WaveliftResolved;
use super::shader::WaveliftShader;
use crate::spirv::FaultRecord;

/// What went wrong in guest code on Vulkan.
pub type WaveliftFaultKind = u32;
/// Nothing so far.
pub const WAVELIFT_FAULT_NONE: WaveliftFaultKind = 0;
/// An access to an address that the region table or the page table lacks.
pub const WAVELIFT_FAULT_ACCESS: WaveliftFaultKind = 1;
/// An instruction that raises an exception.
pub const WAVELIFT_FAULT_TRAP: WaveliftFaultKind = 2;
/// A computed jump whose target was not found when the shader was compiled.
pub const WAVELIFT_FAULT_JUMP: WaveliftFaultKind = 3;
/// A thread's loops have repeated as often as `loop_bound` allows.
pub const WAVELIFT_FAULT_LOOP_BOUND: WaveliftFaultKind = 4;
/// A descriptor's index is past the end of its table's memory. Without `wavelift_resolved_allow_arrays` the result is exact.
pub const WAVELIFT_FAULT_PAST_ARRAY: WaveliftFaultKind = 5;

/// The contents of the `WAVELIFT_RESOURCE_FAULTS` buffer. Start it as zeros, and clear it again to get the next fault.
#[repr(C)]
pub struct WaveliftFaultRecord {
    /// The first fault.
    pub kind: WaveliftFaultKind,
    /// The instruction's offset in the code.
    pub pc: u32,
    /// The guest address of an access.
    pub address: u64,
    /// The low 64 bits of the hash of the shader that faulted. One buffer can so serve all modules.
    pub shader: u64,
    /// The workgroup's id, in a compute or a mesh module.
    pub group: [u32; 3],
    /// The thread's index in that workgroup.
    pub thread: u32,
    /// Modules leave it alone.
    pub unused: [u32; 2],
}

const _: () = assert!(size_of::<WaveliftFaultRecord>() == FaultRecord::BYTES);

/// Fails with `WAVELIFT_ERROR_FAULT`, and the message that the CPU would give, if the record holds a fault of this shader.
/// `resolved` has the key of the module that ran.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_shader_check_fault(
    shader: Option<&WaveliftShader>,
    resolved: Option<&WaveliftResolved>,
    record: Option<&WaveliftFaultRecord>,
) -> WaveliftStatus {
    call(|| {
        let (checked, key) = (&required(shader, "shader")?.0, required(resolved, "resolved")?.0.key());
        let &WaveliftFaultRecord { kind, pc, address, shader, group: [x, y, z], thread, .. } =
            required(record, "record")?;
        let words =
            [kind, pc, address as u32, (address >> 32) as u32, shader as u32, (shader >> 32) as u32, x, y, z, thread];
        checked.check_fault(key, &words)
    })
}
