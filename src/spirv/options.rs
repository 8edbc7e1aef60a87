//! What the embedder chooses about a module.

use super::{PageLayout, Reflection};
use crate::error::{Error, Result};
use crate::interface::draw::DrawOptions;
use crate::interface::fixed::FixedFunction;
use crate::interface::profile::{FloatMode, Profile};
use crate::interface::stage::{PixelInputs, Surroundings};
use crate::ir::stage::ColorType;

/// How to write a SPIR-V module.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SpirvOptions {
    /// The host that will run it.
    pub profile: Profile,
    /// How closely it follows the guest's floating point.
    pub float_mode: FloatMode,
    /// The descriptor set of every binding.
    pub descriptor_set: u32,
    /// The number of the first binding. The others follow it.
    pub first_binding: u32,
    /// The byte offset of its push constants: a multiple of 4.
    pub push_constant_offset: u32,
    /// The most bytes of push constants that it may use. What does not fit goes in a buffer.
    pub push_constant_bytes: u32,
    /// Ends a thread once its loops have repeated this often in all, so that a bad shader cannot hang the GPU.
    pub loop_bound: Option<u32>,
    /// Whether the module lists the descriptors that the heaps lack in a [`HeapMisses`](crate::Resource::HeapMisses)
    /// buffer. That is a store, so it may keep a host from testing depth before a pixel shader runs.
    pub report_heap_misses: bool,
    /// What each colour target holds. With [`ColorType::Any`] `fixed_function` decides, or else the export's format, and
    /// then 32 bits are floats.
    pub color_types: [ColorType; 8],
    /// What the module does in the place of the guest's fixed-function hardware.
    pub fixed_function: FixedFunction,
    /// Whether `mrt1` is the second source of a dual-source blend into target 0.
    pub dual_source: bool,
    /// Whether a vertex shader's fetches become [vertex attributes](crate::Reflection::vertex_attributes) where they
    /// can. The device needs `robustBufferAccess` unless every index is inside its buffer.
    pub vertex_attributes: bool,
    /// Whether constants may be bound as a [`UniformBuffer`](crate::Resource::UniformBuffer).
    pub uniform_buffers: bool,
    /// Whether a buffer's elements may be converted by a [`TexelBuffer`](crate::Resource::TexelBuffer).
    pub texel_buffers: bool,
    /// Whether LDS that does not fit in workgroup memory may be an [`Lds`](crate::Resource::Lds) buffer.
    pub lds_buffer: bool,
    /// If it is given, addresses go through a [`PageTable`](crate::Resource::PageTable), in place of the region table.
    pub page_table: Option<PageLayout>,
    /// Whether the module records its first missed address, trap, unforeseen jump or spent loop bound in a
    /// [`Faults`](crate::Resource::Faults) buffer. A jump whose targets are not proven is then no longer refused. The
    /// record is a store, so it may keep a host from testing depth before a pixel shader runs.
    pub report_faults: bool,
    /// Whether it carries the guest's disassembly in `OpSource`, with an `OpLine` for each guest instruction, so that
    /// a debugger such as RenderDoc steps through guest code.
    pub with_source: bool,
    /// Whether a pixel module may ask for [copies of parameters](crate::Reflection::parameter_copies). Set it only if
    /// you [link](Self::link_to) the vertex module to it. Without it, a parameter that is read both flat and
    /// interpolated needs barycentrics.
    pub copies_parameters: bool,
    /// What a [`DrawPlan`](crate::DrawPlan) takes beside these.
    pub draw: DrawOptions,
    pub(crate) pixel_inputs: Option<PixelInputs>,
    /// The disassembly for `with_source`, which the back end cannot make itself.
    pub(crate) source: Option<SourceText>,
    /// What names the shader in a record of a fault, if the module makes one. Generated modules make none.
    pub(crate) recorded_shader: Option<[u32; 2]>,
}

/// A listing of guest code, which a module carries in `OpSource` and points into with `OpLine`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceText {
    /// A file name for it.
    pub name: String,
    /// Each instruction's pc and its line of text, by rising pc.
    pub lines: Vec<(u32, String)>,
}

impl SpirvOptions {
    /// Set 0, bindings from 0 and the first 128 bytes of push constants, with no loop bound and no source.
    pub fn new(profile: Profile, float_mode: FloatMode) -> Self {
        Self {
            profile,
            float_mode,
            descriptor_set: 0,
            first_binding: 0,
            push_constant_offset: 0,
            push_constant_bytes: 128,
            loop_bound: None,
            report_heap_misses: false,
            color_types: [ColorType::Any; 8],
            fixed_function: FixedFunction::default(),
            dual_source: false,
            vertex_attributes: false,
            uniform_buffers: false,
            texel_buffers: false,
            lds_buffer: false,
            page_table: None,
            report_faults: false,
            recorded_shader: None,
            with_source: false,
            copies_parameters: false,
            draw: DrawOptions::default(),
            pixel_inputs: None,
            source: None,
        }
    }

    /// Makes a vertex module write exactly the components that this pixel module reads. One that the vertex shader does
    /// not export gets its attribute's `DEFAULT_VAL`.
    pub fn link_to(&mut self, pixel: &Reflection) {
        self.pixel_inputs = Some(PixelInputs::new(&pixel.interface, &pixel.parameter_copies));
    }

    /// Keeps a module clear of the bindings and the push constants of another, so that both fit one pipeline layout. Its
    /// push constants still end where they did.
    pub fn place_after(&mut self, other: &Reflection) {
        if let Some(last) = other.bindings.last().filter(|_| other.descriptor_set == self.descriptor_set) {
            self.first_binding = self.first_binding.max(last.binding.saturating_add(1));
        }
        if !other.push_constants.is_empty() {
            let end = other.push_constant_offset.saturating_add(4 * other.push_constants.len() as u32);
            let skipped = end.saturating_sub(self.push_constant_offset);
            self.push_constant_offset += skipped;
            self.push_constant_bytes = self.push_constant_bytes.saturating_sub(skipped);
        }
    }

    pub(crate) fn surroundings(&self) -> Surroundings {
        let Self { profile, float_mode, dual_source, copies_parameters, pixel_inputs, .. } = *self;
        let color_types = std::array::from_fn(|target| match self.color_types[target] {
            ColorType::Any => self.fixed_function.color_types[target],
            given => given,
        });
        Surroundings { profile, float_mode, color_types, dual_source, copies_parameters, pixel_inputs }
    }

    pub(crate) fn check(&self) -> Result<()> {
        /// Far above any device's limit, and low enough that nothing added to it overflows.
        const MOST: u32 = 1 << 30;
        let is_size = |lanes: u32| lanes.is_power_of_two() && (4..=128).contains(&lanes);
        let (least, most) = self.profile.subgroup_size_range.unwrap_or((4, 128));
        let cause = if !(is_size(self.profile.subgroup_size) && is_size(least) && is_size(most) && least <= most) {
            "a profile's subgroup sizes must be powers of two from 4 to 128, with the least first"
        } else if !self.push_constant_offset.is_multiple_of(4) {
            "the offset of the push constants must be a multiple of 4"
        } else if self.first_binding.max(self.push_constant_offset) > MOST {
            "the first binding and the offset of the push constants must be at most 2^30"
        } else if let Some(flaw) = self.page_table.and_then(|layout| layout.flaw()) {
            flaw
        } else {
            return Ok(());
        };
        Err(Error::Usage { cause: cause.into() })
    }
}

impl Default for SpirvOptions {
    fn default() -> Self {
        Self::new(Profile::default(), FloatMode::Host)
    }
}
