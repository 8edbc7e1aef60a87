//! Fixed-function state that modules stand in for.

use std::mem::MaybeUninit;

use super::arguments::{array, create, required, usage};
use super::error::{WaveliftStatus, call};
use super::shader::{WaveliftRegister, read_registers};
use crate::guest::clipping::{VIEWPORTS, VolumeWords};
use crate::{FixedFunction, Registers, Viewport};

/// What modules do in the place of fixed-function hardware, and the values that they need for it in one draw. Give it to
/// both the options and the launch. A new one asks for nothing.
#[derive(Default)]
pub struct WaveliftFixedFunction {
    pub(super) state: FixedFunction,
    pub(super) words: VolumeWords,
    registers: Registers,
    size: [u32; 2],
}

/// Makes room for the state. Keep one for each thread that draws.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_fixed_function_new(
    out: Option<&mut MaybeUninit<Option<Box<WaveliftFixedFunction>>>>,
) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftFixedFunction::default())))
}

/// Reads `CB_COLORn_INFO`, `PA_CL_CLIP_CNTL`, `PA_CL_VTE_CNTL`, the user clip planes and the viewports, for an area of
/// `width` by `height` pixels. A register that is left out asks for nothing, so leave out or change what your renderer does
/// itself. It allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_fixed_function_set(
    fixed: Option<&mut WaveliftFixedFunction>,
    registers: *const WaveliftRegister,
    register_count: usize,
    width: u32,
    height: u32,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the array until we return.
        let registers = read_registers(unsafe { array(registers, register_count, "registers") }?)?;
        let (state, size) = (FixedFunction::new(&registers)?, [width, height]);
        let words = state.volume.words(&registers, size);
        *required(fixed, "fixed")? = WaveliftFixedFunction { state, words, registers, size };
        Ok(())
    })
}

/// A viewport, and the state that goes with it.
#[repr(C)]
pub struct WaveliftViewport {
    /// The fields of a `VkViewport`, in its order: x, y, width, height, `minDepth` and `maxDepth`.
    pub viewport: [f32; 6],
    /// The pipeline's `depthClampEnable`. It is the same for all viewports.
    pub depth_clamp: bool,
}

/// What to set in the place of the guest's viewport with this index, which is below 16.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_fixed_function_viewport(
    fixed: Option<&WaveliftFixedFunction>,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftViewport>>,
) -> WaveliftStatus {
    call(|| {
        let WaveliftFixedFunction { state, registers, size, .. } = required(fixed, "fixed")?;
        if index >= VIEWPORTS {
            return Err(usage(format!("there is no viewport {index}")));
        }
        let Viewport { x, y, width, height, min_depth, max_depth } = state.viewport(registers, index, *size);
        let viewport = [x, y, width, height, min_depth, max_depth];
        required(out, "out")?.write(WaveliftViewport { viewport, depth_clamp: state.depth_clamp() });
        Ok(())
    })
}

/// The order of a colour target's components.
#[repr(C)]
pub struct WaveliftComponents {
    /// For each channel, from its lowest bits up, the guest's component that a module writes there: 0 for red, to 3 for
    /// alpha. Order the write mask and the blend constants in the same way.
    pub of_channel: [u8; 4],
}

/// Where the components of a colour target go.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_fixed_function_components(
    fixed: Option<&WaveliftFixedFunction>,
    target: u32,
    out: Option<&mut MaybeUninit<WaveliftComponents>>,
) -> WaveliftStatus {
    call(|| {
        let of_channel = required(fixed, "fixed")?.state.components(target as usize);
        required(out, "out")?.write(WaveliftComponents { of_channel });
        Ok(())
    })
}

/// Frees it.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_fixed_function_free(fixed: Option<Box<WaveliftFixedFunction>>) {
    drop(fixed);
}
