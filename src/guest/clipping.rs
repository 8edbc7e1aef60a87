//! What the registers say becomes of a position: how it is clipped, and where on the targets it lands.
//!
//! A register that is left out asks for what Vulkan does.

use std::array::from_fn;

use super::registers::fields::{
    clip_cntl, render_override, su_sc_mode_cntl, vs_out_cntl, vte_cntl, vtx_cntl, window_offset,
};
use super::registers::{Register, Registers};
use crate::error::{Error, Result};

pub const VIEWPORTS: u32 = 16;
pub const USER_PLANES: u32 = 6;

/// What a position means, and what it is clipped by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClipControl {
    /// The w that is exported is the reciprocal.
    pub has_reciprocal_w: bool,
    /// Whether x and y have been divided by w already, and whether z has.
    pub has_divided_xy: bool,
    pub has_divided_z: bool,
    /// The view volume's z starts at -w, and not at 0.
    pub starts_at_minus_w: bool,
    /// Which sides of the view volume clip.
    pub clips_xy: bool,
    pub clips_near: bool,
    pub clips_far: bool,
    /// A bit for each user plane that clips.
    pub user_planes: u8,
}

impl ClipControl {
    pub const VULKAN: Self = Self {
        has_reciprocal_w: false,
        has_divided_xy: false,
        has_divided_z: false,
        starts_at_minus_w: false,
        clips_xy: true,
        clips_near: true,
        clips_far: true,
        user_planes: 0,
    };

    pub fn new(registers: &Registers) -> Self {
        use clip_cntl::*;
        let control = registers.given(Register::PaClClipCntl).unwrap_or(DX_CLIP_SPACE_DEF.mask());
        let format = registers.given(Register::PaClVteCntl).unwrap_or(vte_cntl::VTX_W0_FMT.mask());
        let clips = !CLIP_DISABLE.is_set(control);
        let clips_near = clips && !ZCLIP_NEAR_DISABLE.is_set(control);
        Self {
            has_reciprocal_w: !vte_cntl::VTX_W0_FMT.is_set(format),
            has_divided_xy: vte_cntl::VTX_XY_FMT.is_set(format),
            has_divided_z: vte_cntl::VTX_Z_FMT.is_set(format),
            starts_at_minus_w: clips_near && !DX_CLIP_SPACE_DEF.is_set(control),
            clips_xy: clips,
            clips_near,
            clips_far: clips && !ZCLIP_FAR_DISABLE.is_set(control),
            user_planes: if clips { UCP_ENA.of(control) as u8 } else { 0 },
        }
    }

    /// The number of each user plane that clips.
    pub fn planes(self) -> impl Iterator<Item = u32> {
        (0..USER_PLANES).filter(move |plane| self.user_planes >> plane & 1 != 0)
    }
}

/// A position is inside a user plane where its dot product with this is not negative.
pub fn user_plane(registers: &Registers, plane: u32) -> [f32; 4] {
    from_fn(|axis| registers.float_or(Register::PaClUcp0X.plus(4 * plane + axis as u32), 0.0))
}

/// How far the window is moved, in pixels.
pub fn window_offset(registers: &Registers) -> [i32; 2] {
    let fields = [window_offset::WINDOW_X_OFFSET, window_offset::WINDOW_Y_OFFSET];
    fields.map(|field| (field.of(registers.get(Register::PaScWindowOffset)) as i16).into())
}

/// A pixel's x, y and depth are the normalized ones times the scale, plus the offset.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ViewportTransform {
    pub scale: [f32; 3],
    pub offset: [f32; 3],
    /// What depth is clamped to. The first is never the greater.
    pub depth_range: [f32; 2],
}

impl ViewportTransform {
    /// `size` is that of the area that is drawn to.
    pub fn new(registers: &Registers, index: u32, size: [u32; 2]) -> Self {
        use Register::*;
        let [half_width, half_height] = size.map(|size| size as f32 / 2.0);
        let whole_area = [half_width, half_width, half_height, half_height, 1.0, 0.0];
        let enabled = registers.given(PaClVteCntl).unwrap_or(vte_cntl::VPORT_ENA.mask());
        // The six registers and their bits take turns: a scale, and then an offset.
        let term = |place: usize| match enabled >> place & 1 {
            0 if place.is_multiple_of(2) => 1.0,
            0 => 0.0,
            _ => registers.float_or(PaClVportXscale.plus(6 * index + place as u32), whole_area[place]),
        };
        let scale: [f32; 3] = from_fn(|axis| term(2 * axis));
        let mut offset: [f32; 3] = from_fn(|axis| term(2 * axis + 1));
        let moves = su_sc_mode_cntl::VTX_WINDOW_OFFSET_ENABLE.is_set(registers.get(PaSuScModeCntl));
        let has_whole_centres = registers.given(PaSuVtxCntl).is_some_and(|value| !vtx_cntl::PIX_CENTER.is_set(value));
        for (offset, by_window) in offset.iter_mut().zip(window_offset(registers)) {
            *offset += if moves { by_window as f32 } else { 0.0 };
            *offset += if has_whole_centres { 0.5 } else { 0.0 };
        }

        let mut depth_range = [0.0, 1.0];
        if !render_override::DISABLE_VIEWPORT_CLAMP.is_set(registers.get(DbRenderOverride)) {
            let least = registers.float_or(PaScVportZmin0.plus(2 * index), 0.0).max(f32::MIN);
            depth_range = [least, registers.float_or(PaScVportZmax0.plus(2 * index), 1.0).max(least)];
        }
        Self { scale, offset, depth_range }
    }

    /// The depths of the view volume's near and far planes.
    fn depths(&self, control: ClipControl) -> [f32; 2] {
        let near = if control.starts_at_minus_w { -1.0 } else { 0.0 };
        [near, 1.0].map(|z| z * self.scale[2] + self.offset[2])
    }

    /// The part of `depth_range` that Vulkan allows.
    fn host_depth_range(&self) -> [f32; 2] {
        self.depth_range.map(|depth| depth.clamp(0.0, 1.0))
    }

    /// Whether clamping changes no depth inside the view volume. Drivers round the scale, and not the range.
    pub fn never_clamps(&self, control: ClipControl) -> bool {
        const ROUNDING: f32 = 1e-6;
        let [least, most] = self.host_depth_range();
        self.depths(control).iter().all(|depth| (least - ROUNDING..=most + ROUNDING).contains(depth))
    }
}

/// How the guest's positions are brought into Vulkan's view volume, which always clips x and y, and z from 0 to w unless
/// depth is clamped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostVolume {
    pub control: ClipControl,
    /// A module moves and scales x and y: to a viewport that is the whole area if they are not clipped, or to undo a mirror
    /// that Vulkan's viewport cannot have.
    pub maps_xy: bool,
    /// The host clamps depth and does not clip it. A module then maps z to the range that the guest clamps to, and clips it
    /// with distances of its own.
    pub clamps_depth: bool,
}

/// The run-time values of a [`HostVolume`], as f32: the user planes, and then a scale and an offset for x, y and z.
pub type VolumeWords = [u32; FIRST_MAPPING_WORD as usize + 6];
pub const FIRST_MAPPING_WORD: u32 = 4 * USER_PLANES;

impl HostVolume {
    pub const VULKAN: Self = Self { control: ClipControl::VULKAN, maps_xy: false, clamps_depth: false };

    pub fn new(registers: &Registers) -> Self {
        let control = ClipControl::new(registers);
        let first = ViewportTransform::new(registers, 0, [2; 2]);
        let clips_depth = control.clips_near && control.clips_far;
        Self {
            control,
            maps_xy: !control.clips_xy || first.scale[0] < 0.0,
            clamps_depth: !(clips_depth && first.never_clamps(control)),
        }
    }

    /// Like `new`, but it refuses the state that has no translation.
    pub fn checked(registers: &Registers) -> Result<Self> {
        let this = Self::new(registers);
        registers.checked(Register::PaClClipCntl)?;
        if !vs_out_cntl::USE_VTX_VIEWPORT_INDX.is_set(registers.get(Register::PaClVsOutCntl)) {
            return Ok(this);
        }
        // A module has one mapping for all viewports.
        let mapping = |index| this.mapping(&ViewportTransform::new(registers, index, [2; 2]), [2; 2]);
        let mut given = (1..VIEWPORTS).filter(|index| registers.is_set(Register::PaClVportXscale.plus(6 * index)));
        if given.all(|index| mapping(index) == mapping(0)) {
            return Ok(this);
        }
        let reason = "USE_VTX_VIEWPORT_INDX: the viewports differ where they are not clipped, or in being mirrored";
        Err(Error::Register { register: Register::PaClVsOutCntl.name(), reason })
    }

    /// The viewport that the host needs in the place of one of the guest's. Its z goes from the offset to the offset plus
    /// the scale.
    pub fn viewport(self, guest: &ViewportTransform, size: [u32; 2]) -> ViewportTransform {
        let mut host = *guest;
        if !self.control.clips_xy {
            let halves = size.map(|size| size.max(1) as f32 / 2.0);
            host.scale[..2].copy_from_slice(&halves);
            host.offset[..2].copy_from_slice(&halves);
        }
        host.scale[0] = host.scale[0].abs();
        let depths = if self.clamps_depth { guest.host_depth_range() } else { guest.depths(self.control) };
        let [near, far] = depths.map(|depth| depth.clamp(0.0, 1.0));
        (host.scale[2], host.offset[2]) = (far - near, near);
        host
    }

    /// For each axis, the scale and the offset that turn the guest's normalized coordinate into the host's.
    fn mapping(self, guest: &ViewportTransform, size: [u32; 2]) -> [[f32; 2]; 3] {
        let host = self.viewport(guest, size);
        from_fn(|axis| match host.scale[axis] {
            _ if !(if axis == 2 { self.clamps_depth } else { self.maps_xy }) => [1.0, 0.0],
            0.0 => [0.0; 2],
            scale => [guest.scale[axis] / scale, (guest.offset[axis] - host.offset[axis]) / scale],
        })
    }

    pub fn words(self, registers: &Registers, size: [u32; 2]) -> VolumeWords {
        let mut words = [0.0; _];
        let (planes, mapping) = words.split_at_mut(FIRST_MAPPING_WORD as usize);
        for plane in self.control.planes() {
            planes[4 * plane as usize..][..4].copy_from_slice(&user_plane(registers, plane));
        }
        mapping.copy_from_slice(self.mapping(&ViewportTransform::new(registers, 0, size), size).as_flattened());
        words.map(f32::to_bits)
    }
}
