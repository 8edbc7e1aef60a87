//! A draw's state in Vulkan's terms. What Vulkan or the device cannot express is refused by its register's name.

use ash::vk;

use crate::FixedFunction;
use crate::guest::clipping::{HostVolume, ViewportTransform};
use crate::job::state::{
    BlendFunction, ColorWrite, Comparison, DepthBias, DrawState, Factor, Role, Samples, Source, StencilFace, StencilOp,
    Viewport,
};
use crate::job::{Draw, Job, Rectangle};
use crate::runner::vulkan::bindings::Stages;
use crate::runner::vulkan::{Device, failure};
use crate::{Error, Interface, PrimitiveKind, Result, StageOutput};

pub struct PipelineState {
    pub viewports: Vec<vk::Viewport>,
    pub scissors: Vec<vk::Rect2D>,
    pub rasterization: vk::PipelineRasterizationStateCreateInfo<'static>,
    pub samples: vk::SampleCountFlags,
    pub shades_each_sample: bool,
    pub sample_mask: [u32; 1],
    pub tests: vk::PipelineDepthStencilStateCreateInfo<'static>,
    /// One for each colour target's number, up to the last.
    pub attachments: Vec<vk::PipelineColorBlendAttachmentState>,
    pub logic: Option<vk::LogicOp>,
    pub blend_constant: [f32; 4],
}

/// Fails unless the condition holds. `what` names the register, and what it asks for.
fn require(condition: bool, what: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(cannot_replay(what)) }
}

fn cannot_replay(what: &str) -> Error {
    failure(format!("{what} cannot be replayed on this device"))
}

impl Device {
    /// `modules` are those of the pass that draws.
    pub(super) fn pipeline_state(
        &self,
        (job, draw): (&Job, &Draw),
        state: &DrawState,
        drawn: PrimitiveKind,
        modules: &Stages,
    ) -> Result<PipelineState> {
        let is_pixel = |stage| stage == vk::ShaderStageFlags::FRAGMENT;
        let none = Interface::default();
        let pixel =
            modules.iter().find(|module| is_pixel(module.1)).map_or(&none, |module| &module.0.reflection.interface);
        let exports = |output| modules.iter().any(|module| module.0.reflection.interface.outputs.contains(&output));
        let raster = &state.rasterization;
        if drawn == PrimitiveKind::Points {
            let [least, most] = raster.point_range;
            let is_unclamped = least <= self.limits.point_size_range[0] && most >= self.limits.point_size_range[1];
            require(
                is_unclamped || raster.point_size.is_some(),
                "PA_SU_POINT_MINMAX: a range of sizes narrower than the device's",
            )?;
            require(raster.point_size.is_none_or(|size| size == 1.0), "PA_SU_POINT_SIZE: a size other than 1")?;
        }

        let count = if exports(StageOutput::Viewport) { raster.viewports.len() } else { 1 };
        require(count == 1 || self.features.multi_viewport != 0, "PA_CL_VS_OUT_CNTL: a viewport index")?;
        let moves_depth = exports(StageOutput::Depth) || raster.biases.iter().any(Option::is_some);
        let mut fixed = FixedFunction::default();
        fixed.volume = HostVolume::new(&job.registers);
        let viewports = (0..).zip(&raster.viewports[..count]).map(|(index, own)| {
            check_depth_range(own, fixed.volume, moves_depth)?;
            self.viewport(fixed.viewport(&job.registers, index, [draw.width, draw.height]), own.scissor)
        });
        let (viewports, scissors) = viewports.collect::<Result<_>>()?;

        let samples = &state.samples;
        let shades_each_sample = samples.shades_each(pixel);
        if samples.count() > 1 {
            let is_placed = samples.are_standard() && self.limits.standard_sample_locations != 0;
            require(is_placed, "PA_SC_AA_SAMPLE_LOCS or MSAA_ENABLE: samples at other than the standard places")?;
            let is_implied = Samples::are_told_apart(pixel);
            require(
                shades_each_sample || !is_implied,
                "DB_EQAA: a shader that reads its sample, run once for a pixel,",
            )?;
            require(!shades_each_sample || self.features.sample_rate_shading != 0, "DB_EQAA: shading each sample")?;
            let counts = self.limits.framebuffer_no_attachments_sample_counts.as_raw();
            require(!state.targets.is_empty() || counts & samples.count() != 0, "PA_SC_AA_CONFIG: this many samples")?;
        }

        let (attachments, logic) = self.blending(state, pixel)?;
        Ok(PipelineState {
            viewports,
            scissors,
            rasterization: self.rasterization(state, drawn)?.depth_clamp_enable(fixed.depth_clamp()),
            samples: vk::SampleCountFlags::from_raw(samples.count()),
            shades_each_sample,
            sample_mask: [samples.mask],
            tests: self.tests(state, exports(StageOutput::Stencil))?,
            attachments,
            logic,
            blend_constant: state.blending.constant,
        })
    }

    fn viewport(&self, viewport: crate::Viewport, scissor: Rectangle) -> Result<(vk::Viewport, vk::Rect2D)> {
        if scissor.is_empty() {
            return Ok((vk::Viewport::default().width(1.0).height(1.0), vk::Rect2D::default()));
        }
        let crate::Viewport { x, y, width, height, min_depth, max_depth } = viewport;
        let [low, high] = self.limits.viewport_bounds_range;
        let fits = |axis: usize, start: f32, extent: f32| {
            extent.abs() <= self.limits.max_viewport_dimensions[axis] as f32
                && [start, start + extent].iter().all(|edge| (low..=high).contains(edge))
        };
        require(fits(0, x, width) && fits(1, y, height), "PA_CL_VPORT_XSCALE: a viewport that is this large")?;
        let viewport = vk::Viewport { x, y, width, height, min_depth, max_depth };
        let offset = vk::Offset2D { x: scissor.x as i32, y: scissor.y as i32 };
        Ok((viewport, vk::Rect2D { offset, extent: vk::Extent2D { width: scissor.width, height: scissor.height } }))
    }

    fn rasterization(
        &self,
        state: &DrawState,
        drawn: PrimitiveKind,
    ) -> Result<vk::PipelineRasterizationStateCreateInfo<'static>> {
        let raster = &state.rasterization;
        let width = if drawn == PrimitiveKind::Lines { raster.line_width } else { 1.0 };
        let [thinnest, widest] = self.limits.line_width_range;
        let has_width = width == 1.0 || (self.features.wide_lines != 0 && (thinnest..=widest).contains(&width));
        require(has_width, "PA_SU_LINE_CNTL: this width")?;
        let [culls_front, culls_back] = raster.culls;
        let mut info = vk::PipelineRasterizationStateCreateInfo::default()
            .line_width(width)
            .rasterizer_discard_enable(raster.discards)
            .cull_mode(vk::CullModeFlags::from_raw(u32::from(culls_front) | u32::from(culls_back) << 1));
        if raster.front_is_clockwise {
            info.front_face = vk::FrontFace::CLOCKWISE;
        }

        let [front, back] = raster.biases;
        require(front == back || culls_front || culls_back, "PA_SU_POLY_OFFSET: a bias for each face")?;
        let bias = if culls_front { back } else { front };
        let Some((DepthBias { slope, units, unit_shift, is_float, limit }, depth)) =
            bias.zip(state.target(Role::Depth))
        else {
            return Ok(info);
        };
        // Vulkan's unit follows from the format of the target.
        let has_floats = depth.format.bytes() == 4;
        require(is_float == has_floats || units == 0.0, "PA_SU_POLY_OFFSET_DB_FMT_CNTL: another format's unit")?;
        require(limit == 0.0 || self.features.depth_bias_clamp != 0, "PA_SU_POLY_OFFSET_CLAMP: a limit")?;
        let units = units * 2f32.powi(i32::from(unit_shift) + if has_floats { 23 } else { 16 });
        Ok(info
            .depth_bias_enable(true)
            .depth_bias_slope_factor(slope)
            .depth_bias_constant_factor(units)
            .depth_bias_clamp(limit))
    }

    fn tests(
        &self,
        state: &DrawState,
        exports_reference: bool,
    ) -> Result<vk::PipelineDepthStencilStateCreateInfo<'static>> {
        let tests = &state.tests;
        let mut info = vk::PipelineDepthStencilStateCreateInfo::default().depth_write_enable(tests.writes_depth);
        if let Some(comparison) = tests.depth {
            info = info.depth_test_enable(true).depth_compare_op(compare_op(comparison));
        }
        if let Some([least, most]) = tests.bounds {
            let is_normal = [least, most].iter().all(|bound| (0.0..=1.0).contains(bound));
            require(self.features.depth_bounds != 0 && is_normal, "DB_DEPTH_CONTROL: the test of these depth bounds")?;
            info = info.depth_bounds_test_enable(true).min_depth_bounds(least).max_depth_bounds(most);
        }
        if let Some([front, back]) = &tests.stencil {
            let face = |face| stencil_face(face, exports_reference);
            info = info.stencil_test_enable(true).front(face(front)?).back(face(back)?);
        }
        Ok(info)
    }

    fn blending(
        &self,
        state: &DrawState,
        pixel: &Interface,
    ) -> Result<(Vec<vk::PipelineColorBlendAttachmentState>, Option<vk::LogicOp>)> {
        let writes = &state.blending.writes;
        let count = writes.last().map_or(0, |write| usize::from(write.index) + 1);
        let mut attachments = vec![vk::PipelineColorBlendAttachmentState::default(); count];
        for write in writes {
            attachments[usize::from(write.index)] = attachment(write, write.written_by(pixel));
        }
        require(count <= 1 || self.features.independent_blend != 0, "CB_BLEND0_CONTROL: state for each target")?;

        // Vulkan has one logic operation for all targets, and none blends beside it.
        let Some(table) = writes.iter().find_map(|write| write.logic) else { return Ok((attachments, None)) };
        let is_shared = writes.iter().all(|write| write.logic.is_some() || write.mask == 0);
        require(is_shared && self.features.logic_op != 0, "CB_COLOR_CONTROL: this logic operation")?;
        // Vulkan's numbers are the same truth tables, read from the other end.
        Ok((attachments, Some(vk::LogicOp::from_raw((table.reverse_bits() >> 4).into()))))
    }
}

fn compare_op(comparison: Comparison) -> vk::CompareOp {
    vk::CompareOp::from_raw(comparison.0.into())
}

/// Vulkan has one value for both the test and the operations, and adds only 1.
fn stencil_face(face: &StencilFace, is_exported: bool) -> Result<vk::StencilOpState> {
    use vk::StencilOp as Op;
    let unlike =
        || cannot_replay("DB_STENCILREFMASK: an operation whose value is neither the reference nor a step of 1");
    let written = face.operations().into_iter().find_map(|operation| match operation {
        StencilOp::Write(value) if value & face.write_mask != 0 => Some(value),
        _ => None,
    });
    let is_compared = face.comparison != Comparison::ALWAYS && face.comparison != Comparison::NEVER;
    let compared_bits = if is_compared { face.compare_mask } else { 0 };
    let reference = written.map_or(face.reference, |value| face.reference & compared_bits | value & !compared_bits);
    let writes = |value: u8| (value ^ reference) & face.write_mask == 0;
    let operation = |operation| match operation {
        StencilOp::Keep | StencilOp::Add { amount: 0, .. } => Ok(Op::KEEP),
        StencilOp::Write(value) if value & face.write_mask == 0 => Ok(Op::ZERO),
        StencilOp::Write(value) if writes(value) && !is_exported => Ok(Op::REPLACE),
        StencilOp::WriteReference if writes(face.reference) => Ok(Op::REPLACE),
        StencilOp::Invert => Ok(Op::INVERT),
        StencilOp::Add { amount: 1, wraps } => Ok(if wraps { Op::INCREMENT_AND_WRAP } else { Op::INCREMENT_AND_CLAMP }),
        StencilOp::Add { amount: -1, wraps } => {
            Ok(if wraps { Op::DECREMENT_AND_WRAP } else { Op::DECREMENT_AND_CLAMP })
        }
        _ => Err(unlike()),
    };
    Ok(vk::StencilOpState {
        fail_op: operation(face.on_fail)?,
        pass_op: operation(face.on_pass)?,
        depth_fail_op: operation(face.on_depth_fail)?,
        compare_op: compare_op(face.comparison),
        compare_mask: face.compare_mask.into(),
        write_mask: face.write_mask.into(),
        reference: reference.into(),
    })
}

fn attachment(write: &ColorWrite, mask: u8) -> vk::PipelineColorBlendAttachmentState {
    let state = vk::PipelineColorBlendAttachmentState::default()
        .color_write_mask(vk::ColorComponentFlags::from_raw(mask.into()));
    let Some([color, alpha]) = write.equations.filter(|_| mask != 0) else { return state };
    state
        .blend_enable(true)
        .color_blend_op(blend_op(color.function))
        .src_color_blend_factor(blend_factor(color.factors[0]))
        .dst_color_blend_factor(blend_factor(color.factors[1]))
        .alpha_blend_op(blend_op(alpha.function))
        .src_alpha_blend_factor(blend_factor(alpha.factors[0]))
        .dst_alpha_blend_factor(blend_factor(alpha.factors[1]))
}

fn blend_op(function: BlendFunction) -> vk::BlendOp {
    match function {
        BlendFunction::Add => vk::BlendOp::ADD,
        BlendFunction::Subtract => vk::BlendOp::SUBTRACT,
        BlendFunction::ReverseSubtract => vk::BlendOp::REVERSE_SUBTRACT,
        BlendFunction::Min => vk::BlendOp::MIN,
        BlendFunction::Max => vk::BlendOp::MAX,
    }
}

fn blend_factor(factor: Factor) -> vk::BlendFactor {
    use vk::BlendFactor as Vulkan;
    let [of_color, of_alpha] = match factor.source {
        Source::Zero => [Vulkan::ZERO; 2],
        Source::Shader => [Vulkan::SRC_COLOR, Vulkan::SRC_ALPHA],
        Source::Second => [Vulkan::SRC1_COLOR, Vulkan::SRC1_ALPHA],
        Source::Target => [Vulkan::DST_COLOR, Vulkan::DST_ALPHA],
        Source::Constant => [Vulkan::CONSTANT_COLOR, Vulkan::CONSTANT_ALPHA],
        Source::Saturate => [Vulkan::SRC_ALPHA_SATURATE; 2],
    };
    // Each factor's inverse has the next number.
    Vulkan::from_raw(if factor.is_alpha { of_alpha } else { of_color }.as_raw() + i32::from(factor.is_inverse))
}

/// Refuses a range of depths that the device cannot keep to. `moves_depth` says that a pixel's may leave the view volume.
fn check_depth_range(viewport: &Viewport, volume: HostVolume, moves_depth: bool) -> Result<()> {
    let Viewport { scale, offset, depth_range: depth_range @ [least, most], scissor, .. } = *viewport;
    // Vulkan clamps depth only where it does not clip it. Otherwise the range must be one that nothing can leave.
    let is_kept = if volume.clamps_depth {
        0.0 <= least && most <= 1.0
    } else {
        let never_clamps = ViewportTransform { scale, offset, depth_range }.never_clamps(volume.control);
        never_clamps && (!moves_depth || (least <= 0.0 && most >= 1.0))
    };
    require(is_kept || scissor.is_empty(), "PA_SC_VPORT_ZMIN or ZMAX: this range of depths")
}
