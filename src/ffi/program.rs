//! Running compute shaders on the CPU.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use super::arguments::{choice, create, required, write_tagged};
use super::error::{WaveliftStatus, call};
use super::memory::{Gds, WaveliftMemory};
use super::resources::{WaveliftLaunch, WaveliftResolved, read_launch};
use super::shader::WaveliftShader;
use crate::{Dispatch, Engine, Memory, Program};

/// How a program runs. All give the same results, NaN payloads aside.
pub type WaveliftEngine = u32;
/// The fastest of the others that this processor can run.
pub const WAVELIFT_ENGINE_BEST: WaveliftEngine = 0;
/// Generated x86-64 that uses AVX-512.
pub const WAVELIFT_ENGINE_AVX512: WaveliftEngine = 1;
/// Generated x86-64 that uses AVX2.
pub const WAVELIFT_ENGINE_AVX2: WaveliftEngine = 2;
/// The interpreter, which uses one thread and runs on any processor.
pub const WAVELIFT_ENGINE_INTERPRETER: WaveliftEngine = 3;

/// A shader that is ready to run on the CPU. Threads may share it.
pub struct WaveliftProgram(pub(super) Program);

/// Compiles a shader for the CPU, for the key that `resolved` holds.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_shader_compile(
    shader: Option<&WaveliftShader>,
    resolved: Option<&WaveliftResolved>,
    engine: WaveliftEngine,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftProgram>>>>,
) -> WaveliftStatus {
    let compile = || {
        let engine = choice(engine, "engine", &[Engine::best(), Engine::Avx512, Engine::Avx2, Engine::Interpreter])?;
        required(shader, "shader")?.0.compile(required(resolved, "resolved")?.0.key(), engine).map(WaveliftProgram)
    };
    call(|| create(out, compile))
}

/// What a program is.
#[repr(C)]
pub struct WaveliftProgramInfo {
    /// `sizeof(WaveliftProgramInfo)`.
    pub size: u32,
    /// How it runs. This is never `WAVELIFT_ENGINE_BEST`.
    pub engine: WaveliftEngine,
    /// For `wavelift_program_input`.
    pub input_count: u32,
    /// For `wavelift_program_output`.
    pub output_count: u32,
}

/// Describes a program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_info(
    program: Option<&WaveliftProgram>,
    out: *mut WaveliftProgramInfo,
) -> WaveliftStatus {
    call(|| {
        let program = &required(program, "program")?.0;
        let engine = match program.engine() {
            Engine::Avx512 => WAVELIFT_ENGINE_AVX512,
            Engine::Avx2 => WAVELIFT_ENGINE_AVX2,
            Engine::Interpreter | Engine::Reference => WAVELIFT_ENGINE_INTERPRETER,
        };
        let interface = program.interface();
        let input_count = interface.inputs.len() as u32;
        let output_count = interface.outputs.len() as u32;
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, WaveliftProgramInfo { size: 0, engine, input_count, output_count }) }
    })
}

/// Runs a grid of workgroups on up to `threads` threads, the caller's among them. After a fault, memory keeps what was
/// stored until then, and the program can run again. A launch that does not resolve to the program's key is refused.
/// Under `USE_THREAD_DIMENSIONS` the three counts are of threads, as in the guest's dispatch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_dispatch(
    program: Option<&WaveliftProgram>,
    launch: *const WaveliftLaunch,
    groups_x: u32,
    groups_y: u32,
    groups_z: u32,
    memory: Option<&WaveliftMemory>,
    threads: u32,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the launch and the regions until we return.
        let (launch, mut memory) = unsafe { (read_launch(launch)?, required(memory, "memory")?.borrow()) };
        required(program, "program")?.0.dispatch(&launch, [groups_x, groups_y, groups_z], &mut memory, threads as usize)
    })
}

/// The bits to give a pixel program for a parameter's component that the shader before it never exports: its attribute's
/// `DEFAULT_VAL`.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_program_default(
    program: Option<&WaveliftProgram>,
    parameter: u8,
    component: u8,
    out: Option<&mut MaybeUninit<u32>>,
) -> WaveliftStatus {
    call(|| {
        required(out, "out")?.write(required(program, "program")?.0.interface().default_of(parameter, component));
        Ok(())
    })
}

/// Frees a program.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_program_free(program: Option<Box<WaveliftProgram>>) {
    drop(program);
}

/// Workgroups that any number of the caller's threads can take from.
pub struct WaveliftDispatch {
    dispatch: Dispatch<'static>,
    /// What `dispatch` borrows, so it is dropped after it.
    memory: OwnedMemory,
    gds: Option<Arc<Gds>>,
}

/// A box that may be moved while its contents are borrowed.
struct OwnedMemory(NonNull<Memory<'static>>);

impl Drop for OwnedMemory {
    fn drop(&mut self) {
        // SAFETY: it came from `Box::leak`, and the dispatch that borrowed it is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Like `wavelift_program_dispatch`, on the caller's own threads. The program, the regions and the launch's flag must
/// stay valid until `wavelift_dispatch_finish`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_program_start(
    program: Option<&'static WaveliftProgram>,
    launch: *const WaveliftLaunch,
    groups_x: u32,
    groups_y: u32,
    groups_z: u32,
    memory: Option<&WaveliftMemory>,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftDispatch>>>>,
) -> WaveliftStatus {
    let start = || {
        // SAFETY: the caller vouches for the flag and the regions until the dispatch is finished.
        let (launch, borrowed) = unsafe { (read_launch(launch)?, required(memory, "memory")?.borrow()) };
        let gds = memory.and_then(WaveliftMemory::hold_gds);
        let mut memory = OwnedMemory(Box::leak(Box::new(borrowed)).into());
        // SAFETY: this is the only reference, and the dispatch that holds it ends before `memory` does.
        let borrowed = unsafe { memory.0.as_mut() };
        let dispatch = required(program, "program")?.0.start(&launch, [groups_x, groups_y, groups_z], borrowed)?;
        Ok(WaveliftDispatch { dispatch, memory, gds })
    };
    call(|| create(out, start))
}

/// Runs workgroups on this thread until none is left or one has failed. `wavelift_dispatch_finish` reports a fault.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_dispatch_work(dispatch: Option<&WaveliftDispatch>) -> WaveliftStatus {
    call(|| {
        required(dispatch, "dispatch")?.dispatch.work();
        Ok(())
    })
}

/// Runs whatever is left, and frees the dispatch. Every `wavelift_dispatch_work` must have returned.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_dispatch_finish(dispatch: Option<Box<WaveliftDispatch>>) -> WaveliftStatus {
    call(|| {
        let WaveliftDispatch { dispatch, memory, gds } = *required(dispatch, "dispatch")?;
        let result = dispatch.finish();
        drop((memory, gds));
        result
    })
}
