//! Analysing a shader.

use std::mem::{MaybeUninit, offset_of};

use super::arguments::{array, choice, create, read_grown, required, usage};
use super::error::{WaveliftStatus, call};
use crate::{DrawSgprs, Register, Registers, Result, Shader, Source, Stage, Target, WaveSize};

/// The guest chip.
pub type WaveliftTarget = u32;
/// The PS5's chip.
pub const WAVELIFT_TARGET_GFX1013: WaveliftTarget = 0;
/// Desktop RDNA2.
pub const WAVELIFT_TARGET_GFX1030: WaveliftTarget = 1;

/// A pipeline stage.
pub type WaveliftStage = u32;
/// A compute kernel.
pub const WAVELIFT_STAGE_COMPUTE: WaveliftStage = 0;
/// The last shader before the rasterizer: a vertex, domain, geometry or mesh shader.
pub const WAVELIFT_STAGE_VERTEX: WaveliftStage = 1;
/// A pixel shader.
pub const WAVELIFT_STAGE_PIXEL: WaveliftStage = 2;
/// A hull shader, with the vertex shader that is merged before it.
pub const WAVELIFT_STAGE_HULL: WaveliftStage = 3;

/// The stage for each of those constants.
const STAGES: [Stage; 4] = [Stage::Compute, Stage::Vertex, Stage::Pixel, Stage::Hull];

pub(super) fn stage_constant(stage: Stage) -> WaveliftStage {
    match stage {
        Stage::Compute => WAVELIFT_STAGE_COMPUTE,
        Stage::Vertex => WAVELIFT_STAGE_VERTEX,
        Stage::Hull => WAVELIFT_STAGE_HULL,
        Stage::Pixel => WAVELIFT_STAGE_PIXEL,
    }
}

/// Shader and context registers lie this many dwords from their bases. A lower address is an offset that lacks its base.
const REGISTER_SPAN: u32 = 0x400;

/// A hardware register's value.
#[repr(C)]
pub struct WaveliftRegister {
    /// Its address in dwords, as in PM4 packets: shader registers start at 0x2c00 and context registers at 0xa000.
    pub address: u32,
    /// Its bits.
    pub value: u32,
}

/// Machine code, and the state that decides what it means.
#[repr(C)]
pub struct WaveliftSource {
    /// `sizeof(WaveliftSource)`.
    pub size: u32,
    /// The chip that the code is for.
    pub target: WaveliftTarget,
    /// The stage that it runs in.
    pub stage: WaveliftStage,
    /// 32 or 64.
    pub wave_size: u32,
    /// The bytes around the shader, with any constants and functions that it refers to.
    pub code: *const std::ffi::c_void,
    /// How many there are.
    pub code_bytes: usize,
    /// The offset of the first instruction in `code`.
    pub entry: usize,
    /// The registers, in any order. Those that wavelift does not read are ignored, and a later value replaces an earlier.
    pub registers: *const WaveliftRegister,
    /// How many there are.
    pub register_count: usize,
    /// Not 0 to promise that pointers which the shader takes from different places never reach the same bytes, as with
    /// `restrict`. More kernels on raw pointers are then narrowed.
    pub distinct_pointers: u64,
    /// For a hull or vertex shader of indirect draws, one more than the number of the user SGPR that gets the base vertex,
    /// or 0 for none. Resolving takes nothing from this SGPR and the next two. A module from `wavelift_shader_emit` takes
    /// them from Vulkan's draw, which has to get the guest's bases.
    pub base_vertex_sgpr: u16,
    /// The same for the first instance.
    pub base_instance_sgpr: u16,
    /// The same for the draw's index among those of its command.
    pub draw_index_sgpr: u32,
}

/// A shader that has been decoded, lifted and optimized. Threads may share it.
pub struct WaveliftShader(pub(super) Shader);

/// Does the work that is needed once for each shader. The code is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_shader_analyse(
    source: *const WaveliftSource,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftShader>>>>,
) -> WaveliftStatus {
    let analyse = || {
        let mut registers = Registers::new();
        // SAFETY: the caller vouches for the struct and its arrays until we return.
        Shader::analyse(&unsafe { read_source(source, &mut registers) }?).map(WaveliftShader)
    };
    call(|| create(out, analyse))
}

/// # Safety
/// Unless it is null, `source` points to a source whose arrays stay unchanged for `'s`.
pub(super) unsafe fn read_source<'s>(
    source: *const WaveliftSource,
    registers: &'s mut Registers,
) -> Result<Source<'s>> {
    // SAFETY: the caller vouches for the struct and its arrays for `'s`.
    let (source, code, values) = unsafe {
        let source = read_grown(source, offset_of!(WaveliftSource, distinct_pointers), "source")?;
        let code = array(source.code.cast(), source.code_bytes, "source->code")?;
        let values = array(source.registers, source.register_count, "source->registers")?;
        (source, code, values)
    };
    *registers = read_registers(values)?;
    let target = choice(source.target, "source->target", &[Target::Gfx1013, Target::Gfx1030])?;
    let stage = choice(source.stage, "source->stage", &STAGES)?;
    let wave = match source.wave_size {
        32 => WaveSize::Wave32,
        64 => WaveSize::Wave64,
        other => return Err(usage(format!("`source->wave_size` is {other}, and must be 32 or 64"))),
    };
    let entry = source.entry.try_into().map_err(|_| usage("`source->entry` is past the code".into()))?;
    let sgpr = |given: u32| given.checked_sub(1).map(|number| number.try_into().unwrap_or(u8::MAX));
    let draw_sgprs = DrawSgprs {
        base_vertex: sgpr(source.base_vertex_sgpr.into()),
        base_instance: sgpr(source.base_instance_sgpr.into()),
        draw_index: sgpr(source.draw_index_sgpr),
    };
    Ok(Source {
        draw_sgprs,
        entry,
        distinct_pointers: source.distinct_pointers != 0,
        ..Source::new(code, target, stage, wave, registers)
    })
}

/// Turns the three counts of a guest's dispatch into the workgroups to dispatch on Vulkan. They stay as they are, unless
/// `USE_THREAD_DIMENSIONS` makes them counts of threads.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_shader_workgroups(
    shader: Option<&WaveliftShader>,
    x: Option<&mut u32>,
    y: Option<&mut u32>,
    z: Option<&mut u32>,
) -> WaveliftStatus {
    call(|| {
        let x = required(x, "x")?;
        let y = required(y, "y")?;
        let z = required(z, "z")?;
        [*x, *y, *z] = required(shader, "shader")?.0.workgroups([*x, *y, *z]);
        Ok(())
    })
}

/// Frees a shader. Modules and programs that were made from it stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_shader_free(shader: Option<Box<WaveliftShader>>) {
    drop(shader);
}

/// Those of the caller's registers that wavelift reads.
pub(super) fn read_registers(values: &[WaveliftRegister]) -> Result<Registers> {
    if let Some(WaveliftRegister { address, .. }) = values.iter().find(|it| it.address < REGISTER_SPAN) {
        return Err(usage(format!("no register is at {address:#x}: add the base of its packet, 0x2c00 or 0xa000")));
    }
    let known = |register: &WaveliftRegister| Some((Register::from_address(register.address)?, register.value));
    Ok(values.iter().filter_map(known).collect())
}
