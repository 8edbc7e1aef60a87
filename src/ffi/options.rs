//! What the embedder chooses about a module.

use std::mem::offset_of;

use super::arguments::{choice, read_grown, required};
use super::fixed::WaveliftFixedFunction;
use super::module::WaveliftModule;
use super::profile::WaveliftProfile;
use crate::spirv::PageLayout;
use crate::{ColorType, FloatMode, Module, Result, SpirvOptions};

/// How closely a module follows the guest's floating point.
pub type WaveliftFloatMode = u32;
/// The host's own instructions. Results differ from the guest's only in their last bits and in denormals.
pub const WAVELIFT_FLOAT_HOST: WaveliftFloatMode = 0;
/// The guest's denormals, rounding, NaN rules and accuracy, with code added where the host differs.
pub const WAVELIFT_FLOAT_EXACT: WaveliftFloatMode = 1;

/// What a colour target holds.
pub type WaveliftColorType = u32;
/// The export's format decides, and 32 bits are floats.
pub const WAVELIFT_COLOR_ANY: WaveliftColorType = 0;
/// Floats, or normalized integers.
pub const WAVELIFT_COLOR_FLOAT: WaveliftColorType = 1;
/// Unsigned integers.
pub const WAVELIFT_COLOR_UINT: WaveliftColorType = 2;
/// Signed integers.
pub const WAVELIFT_COLOR_SINT: WaveliftColorType = 3;
/// Normalized integers of at most 8 bits. With host floats, this spares a module the guest's rounding to f16.
pub const WAVELIFT_COLOR_NORMALIZED_8: WaveliftColorType = 4;

/// How to write a SPIR-V module.
#[repr(C)]
pub struct WaveliftSpirvOptions {
    /// `sizeof(WaveliftSpirvOptions)`.
    pub size: u32,
    /// How closely it follows the guest's floating point.
    pub float_mode: WaveliftFloatMode,
    /// The host that will run it.
    pub profile: *const WaveliftProfile,
    /// The descriptor set of every binding.
    pub descriptor_set: u32,
    /// The number of the first binding. The others follow it.
    pub first_binding: u32,
    /// The byte offset of its push constants: a multiple of 4.
    pub push_constant_offset: u32,
    /// The most bytes of push constants that it may use, such as 128. What does not fit goes in a buffer.
    pub push_constant_bytes: u32,
    /// Unless it is 0, a thread ends once its loops have repeated this often in all.
    pub loop_bound: u32,
    /// Whether `mrt1` is the second source of a dual-source blend into target 0. Any value but 0 says so.
    pub dual_source: u32,
    /// What each colour target holds.
    pub color_types: [WaveliftColorType; 8],
    /// Whether the module lists the descriptors that the heaps lack. Any value but 0 says so. That is a store, so it
    /// may keep a host from testing depth before a pixel shader runs.
    pub report_heap_misses: u32,
    /// Whether a vertex shader's fetches become vertex attributes where they can. Any value but 0 says so. The device
    /// needs `robustBufferAccess` unless every index is inside its buffer.
    pub vertex_attributes: u32,
    /// Whether it carries the guest's disassembly, for a debugger such as RenderDoc. Any value but 0 says so.
    pub with_source: u32,
    /// Unless it is null, a vertex module writes exactly the components that this pixel module reads. One that the shader
    /// does not export gets its `DEFAULT_VAL`.
    pub pixel_module: *const WaveliftModule,
    /// Whether a pixel module may read a parameter at a second location, as it must to read one both flat and
    /// interpolated without barycentrics. Any value but 0 says so. Give it as the vertex module's `pixel_module` then.
    pub copies_parameters: u32,
    /// Whether it may ask for a `WAVELIFT_RESOURCE_UNIFORM_BUFFER`. Here and in the next three, any value but 0 says so.
    pub uniform_buffers: u32,
    /// Whether it may ask for a `WAVELIFT_RESOURCE_TEXEL_BUFFER`.
    pub texel_buffers: u32,
    /// Whether it may ask for a `WAVELIFT_RESOURCE_LDS`.
    pub lds_buffer: u32,
    /// Whether it records its first missed address, trap, unforeseen jump or spent loop bound in a
    /// `WAVELIFT_RESOURCE_FAULTS`. A jump whose targets are not proven is then no longer refused. This and the marks below
    /// are stores, so they may keep a host from testing depth before a pixel shader runs.
    pub report_faults: u32,
    /// Unless it is 0, addresses go through a `WAVELIFT_RESOURCE_PAGE_TABLE`, in place of the region table. It is the
    /// logarithm of a page's size: 8 to 30.
    pub page_bits: u32,
    /// The logarithm of the size of the address space that the page table covers: 32 to 48.
    pub address_bits: u32,
    /// The logarithm of the pages in a leaf, or 0 for a table of one level. Each level has at most 2^28 entries.
    pub leaf_bits: u32,
    /// Whether it marks the entries that it misses, in a `WAVELIFT_RESOURCE_PAGE_MARKS`. Any value but 0 says so.
    pub marks_page_misses: u32,
    /// The same for the pages that it writes by address. What it writes through a binding is not marked.
    pub marks_page_writes: u32,
    /// Unless it is null, the module keeps clear of this one's bindings and push constants, so that both fit one pipeline
    /// layout.
    pub after_module: *const WaveliftModule,
    /// Null, or what the module does in the place of the guest's fixed-function hardware.
    pub fixed_function: *const WaveliftFixedFunction,
}

/// # Safety
/// Unless it is null, `options` is valid, and so are its profile, its modules and its state.
pub(super) unsafe fn read_options(options: *const WaveliftSpirvOptions) -> Result<SpirvOptions> {
    // SAFETY: the caller vouches for all three.
    let (given, profile, pixel_module) = unsafe {
        let given = read_grown(options, offset_of!(WaveliftSpirvOptions, pixel_module), "options")?;
        let pixel_module = given.pixel_module.cast::<Module>().as_ref();
        let profile = required(given.profile.as_ref(), "options->profile")?;
        (given, profile, pixel_module)
    };
    let float_mode = choice(given.float_mode, "options->float_mode", &[FloatMode::Host, FloatMode::Exact])?;
    let mut color_types = [ColorType::Any; 8];
    for (ty, given) in color_types.iter_mut().zip(given.color_types) {
        *ty = choice(
            given,
            "options->color_types",
            &[ColorType::Any, ColorType::Float, ColorType::Uint, ColorType::Sint, ColorType::Normalized8],
        )?;
    }
    let mut options = SpirvOptions {
        descriptor_set: given.descriptor_set,
        first_binding: given.first_binding,
        push_constant_offset: given.push_constant_offset,
        push_constant_bytes: given.push_constant_bytes,
        loop_bound: (given.loop_bound != 0).then_some(given.loop_bound),
        dual_source: given.dual_source != 0,
        color_types,
        report_heap_misses: given.report_heap_misses != 0,
        vertex_attributes: given.vertex_attributes != 0,
        uniform_buffers: given.uniform_buffers != 0,
        texel_buffers: given.texel_buffers != 0,
        lds_buffer: given.lds_buffer != 0,
        report_faults: given.report_faults != 0,
        page_table: (given.page_bits != 0).then(|| PageLayout {
            leaf_bits: given.leaf_bits,
            marks_misses: given.marks_page_misses != 0,
            marks_writes: given.marks_page_writes != 0,
            ..PageLayout::new(given.page_bits, given.address_bits)
        }),
        with_source: given.with_source != 0,
        copies_parameters: given.copies_parameters != 0,
        ..SpirvOptions::new(profile.0, float_mode)
    };
    if let Some(pixel) = pixel_module {
        options.link_to(&pixel.reflection);
    }
    // SAFETY: the caller vouches for the module.
    if let Some(other) = unsafe { given.after_module.cast::<Module>().as_ref() } {
        options.place_after(&other.reflection);
    }
    // SAFETY: the caller vouches for the state.
    if let Some(fixed) = unsafe { given.fixed_function.as_ref() } {
        options.fixed_function = fixed.state;
    }
    Ok(options)
}
