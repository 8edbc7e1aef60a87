//! The steps from an analysed shader to a SPIR-V module. A draw's plan puts its own passes between them.

use super::{Module, Obstacle, Shader};
use crate::compiler::{self, Analysed, Observer, ResourcePath, Specialized};
use crate::error::{Error, Result};
use crate::geometry::layout::{Components, PixelReads};
use crate::guest::assembly::PrimitiveFlow;
use crate::guest::clipping::HostVolume;
use crate::guest::draw_sgprs::ParameterSource;
use crate::interface::feature::Feature;
use crate::interface::profile::FloatMode;
use crate::ir::buffer::UNREACHED;
use crate::isa::Opcode;
use crate::passes::BufferHost;
use crate::resources::Key;
use crate::resources::key::TEXEL_BYTES;
use crate::spirv::{self, Reflection, SpirvOptions};

const DROPPED_CULLING_NOTE: &str =
    "The embedder has said that the shader culls only what the rasterizer would drop, so its culling is left out.";

const VIEWPORT_NOTE: &str = "The viewport is the one that `FixedFunction::viewport` gives for the guest's registers.";

const DEPTH_CLAMP_NOTE: &str = "The pipeline has depthClampEnable.";

const RINGS_NOTE: &str = "The shader's two rings are in temporary memory, and a V# that has records covers its whole ring. \
    With the general key, a swizzled V# is given the group's offset only in `soffset`.";

impl Shader {
    /// Runs all passes between analysing and the SPIR-V back end, for a shader that is one module by itself.
    pub(super) fn for_vulkan(&self, key: &Key, options: &SpirvOptions, observer: Observer) -> Result<Specialized> {
        let specialized = match self.analysis.function.info.group {
            None => self.specialize(&self.analysis, key, (options, ParameterSource::Host), observer)?,
            Some(_) => self.specialize_without_plan(key, options, observer)?,
        };
        self.fit(specialized, options, observer)
    }

    /// An NGG shader can do without a plan if it is a plain vertex shader that needs nothing of the other stages.
    fn specialize_without_plan(&self, key: &Key, options: &SpirvOptions, observer: Observer) -> Result<Specialized> {
        let needs_plan =
            |why: &dyn std::fmt::Display| Error::Usage { cause: format!("the shader needs a `DrawPlan`: {why}") };
        let flow = PrimitiveFlow::new(self.source().registers)?;
        if flow.tessellation.is_some() || self.guest.has_geometry() {
            return Err(needs_plan(&"it is a hull, domain, geometry or mesh shader"));
        }
        match self.specialize_as_plain(
            &self.analysis,
            key,
            (options, ParameterSource::Host),
            (&flow, PixelReads::default()),
            observer,
        )? {
            Ok((specialized, ids)) if ids.is_empty() => Ok(specialized),
            Ok(_) => Err(needs_plan(&"it exports the primitive id")),
            Err(obstacle) => Err(needs_plan(&obstacle)),
        }
    }

    /// `analysis` is the shader's own, or one that a plan has made of that.
    pub(super) fn specialize(
        &self,
        analysis: &Analysed,
        key: &Key,
        (options, parameters): (&SpirvOptions, ParameterSource),
        observer: Observer,
    ) -> Result<Specialized> {
        let reach = ResourcePath::Bindings {
            vertex_attributes: options.vertex_attributes,
            parameters,
            buffers: buffer_host(options),
        };
        let key = self.split_key(key)?;
        let mut specialized = compiler::specialize(analysis, &key.resources, reach, observer)?;
        if !options.report_faults {
            compiler::refuse_unproven_jumps(&specialized.function, analysis, key.followed)?;
        }
        let fixed = options.fixed_function.for_stage(self.guest.stage);
        if fixed.depth_clamp() && !options.profile.has(Feature::DepthClamp) {
            return Err(Error::HostLacks {
                pc: None,
                what: "depthClamp, which the guest's range of depths needs".into(),
            });
        }
        specialized.function =
            compiler::with_draw_state(specialized.function, (&fixed, options.dual_source), parameters, observer)?;
        specialized.notes.extend((fixed.volume != HostVolume::VULKAN).then_some(VIEWPORT_NOTE));
        specialized.notes.extend(fixed.depth_clamp().then_some(DEPTH_CLAMP_NOTE));
        if self.guest.has_rings() {
            specialized.notes.push(RINGS_NOTE);
        }
        Ok(specialized)
    }

    /// Specializes an NGG shader as the plain one that it is, and gives the parameters that hold the primitive id.
    pub(super) fn specialize_as_plain(
        &self,
        analysis: &Analysed,
        key: &Key,
        (options, parameters): (&SpirvOptions, ParameterSource),
        (flow, reads): (&PrimitiveFlow, PixelReads),
        observer: Observer,
    ) -> Result<Result<(Specialized, Components), Obstacle>> {
        let (plain, facts) = match compiler::make_plain(analysis, flow, reads, options.draw.drop_culling, observer)? {
            Ok(made) => made,
            Err(obstacle) => return Ok(Err(self.describe(obstacle.pc, obstacle.reason))),
        };
        let mut specialized = self.specialize(&plain, key, (options, parameters), observer)?;
        // The proof was for a wave that holds all of a primitive's vertices, so they must not observe each other.
        if let Some(obstacle) = specialized.obstacle {
            return Ok(Err(self.describe(obstacle.pc, obstacle.reason)));
        }
        specialized.notes.extend(facts.drops_culling.then_some(DROPPED_CULLING_NOTE));
        Ok(Ok((specialized, facts.primitive_ids)))
    }

    pub(super) fn fit(
        &self,
        specialized: Specialized,
        options: &SpirvOptions,
        observer: Observer,
    ) -> Result<Specialized> {
        let is_choice = |pc| self.guest.opcode(pc) == Some(Opcode::v_cndmask_b32);
        compiler::fit_to_vulkan(specialized, &options.surroundings(), &is_choice, observer)
    }

    pub(super) fn module(&self, fitted: Specialized, key: &Key, options: &SpirvOptions) -> Result<Module> {
        let Specialized { function, obstacle, notes, vertex_attributes, parameter_copies } = fitted;
        let source = options.with_source.then(|| self.source_text()).transpose()?;
        let recorded_shader = options.report_faults.then_some(self.analysis.plan.tag);
        let spirv::EmittedModule { words, reflection } =
            spirv::emit(&function, &SpirvOptions { source, recorded_shader, ..options.clone() })?;
        Ok(Module {
            words,
            stage: self.guest.stage,
            way: None,
            ruled_out: Vec::new(),
            origin: Some(self.origin(key)),
            reflection: Reflection { vertex_attributes, parameter_copies, ..reflection },
            obstacle: obstacle.map(|obstacle| self.describe(obstacle.pc, obstacle.reason)),
            assumptions: self.analysis.notes.iter().cloned().chain(notes.into_iter().map(str::to_owned)).collect(),
        })
    }
}

fn buffer_host(options: &SpirvOptions) -> BufferHost {
    let profile = &options.profile;
    // The host has to check the bounds of a texel buffer, whose elements may be single bytes.
    let has_texels =
        options.texel_buffers && profile.robust_buffers && profile.max_texel_buffer_elements >= TEXEL_BYTES;
    BufferHost {
        max_storage_buffers: profile.max_storage_buffers,
        binds_any_range: profile.max_storage_range >= UNREACHED,
        integer_texels: has_texels,
        float_texels: has_texels && options.float_mode == FloatMode::Host,
        reports_faults: options.report_faults,
    }
}
