//! The guest's fixed-function state, where Vulkan has none like it and a module has to stand in.

use super::pixel_format::{COLOR_STRIDE, PixelFormat};
use crate::error::Result;
use crate::guest::clipping::{HostVolume, VIEWPORTS, ViewportTransform};
use crate::guest::registers::fields::color_info;
use crate::guest::registers::{Register, Registers};
use crate::guest::target::Stage;
use crate::ir::stage::ColorType;

/// Each channel takes the component of its own number.
const UNSWAPPED: u8 = 0b11_10_01_00;

/// What a module does in the place of fixed-function hardware. The default is nothing.
///
/// It holds no value that changes from draw to draw. Those come from
/// [`Launch::with_fixed_function`](crate::Launch::with_fixed_function).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FixedFunction {
    /// For each target, two bits for each channel: the component that goes there.
    swaps: [u8; 8],
    pub(crate) color_types: [ColorType; 8],
    pub(crate) volume: HostVolume,
}

/// A `VkViewport`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the names are Vulkan's")]
pub struct Viewport {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
    pub min_depth: f32,
    pub max_depth: f32,
}

impl Default for FixedFunction {
    fn default() -> Self {
        Self { swaps: [UNSWAPPED; 8], color_types: [ColorType::Any; 8], volume: HostVolume::VULKAN }
    }
}

impl FixedFunction {
    /// Reads `CB_COLORn_INFO`, `PA_CL_CLIP_CNTL`, `PA_CL_VTE_CNTL` and the viewports. A register that is left out asks for
    /// nothing, so leave out or change what your renderer does itself.
    ///
    /// # Errors
    /// [`Error::Register`](crate::Error::Register) for a field that has no translation.
    pub fn new(registers: &Registers) -> Result<Self> {
        let mut this = Self { volume: HostVolume::checked(registers)?, ..Self::default() };
        for target in 0..8 {
            let register = Register::CbColor0Info.plus(COLOR_STRIDE * target as u32);
            let info = registers.get(register);
            let is_masked = registers.given(Register::CbTargetMask).is_some_and(|mask| mask >> (4 * target) & 15 == 0);
            if is_masked || !color_info::FORMAT.is_set(info) {
                continue;
            }
            let format = PixelFormat::of_register(register, info)?;
            this.color_types[target] = format.color_type();
            // The channels that the format lacks keep their own components, since blending may read alpha.
            for (index, channel) in format.channels().enumerate() {
                this.swaps[target] =
                    this.swaps[target] & !(3 << (2 * index)) | (channel.component as u8) << (2 * index);
            }
        }
        Ok(this)
    }

    /// For each channel of a colour target, from its lowest bits up, the guest's component that a module writes there: 0
    /// for red, to 3 for alpha. Order the write mask and the blend constants in the same way.
    pub fn components(&self, target: usize) -> [u8; 4] {
        let swap = self.swaps.get(target).copied().unwrap_or(UNSWAPPED);
        [0, 2, 4, 6].map(|shift| swap >> shift & 3)
    }

    /// The pipeline's `depthClampEnable`.
    pub fn depth_clamp(&self) -> bool {
        self.volume.clamps_depth
    }

    /// The viewport to set in the place of the guest's with this index, which is below 16. `size` is the width and the
    /// height of the area that is drawn to.
    pub fn viewport(&self, registers: &Registers, index: u32, size: [u32; 2]) -> Viewport {
        let guest = ViewportTransform::new(registers, index % VIEWPORTS, size);
        let ViewportTransform { scale, offset, .. } = self.volume.viewport(&guest, size);
        Viewport {
            x: offset[0] - scale[0],
            y: offset[1] - scale[1],
            width: 2.0 * scale[0],
            height: 2.0 * scale[1],
            min_depth: offset[2],
            max_depth: (offset[2] + scale[2]).clamp(0.0, 1.0),
        }
    }

    /// The part of it that a shader of one stage has to do.
    pub(crate) fn for_stage(self, stage: Stage) -> Self {
        match stage {
            Stage::Vertex => Self { volume: self.volume, ..Self::default() },
            Stage::Pixel => Self { volume: HostVolume::VULKAN, ..self },
            Stage::Compute | Stage::Hull => Self::default(),
        }
    }

    pub(crate) fn has_swaps(&self) -> bool {
        self.swaps != [UNSWAPPED; 8]
    }
}
