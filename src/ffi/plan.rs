//! The plan for a whole draw on Vulkan. Its handle is a counted reference, so a cache can give it out again.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::arguments::{choice, give_text, item, read_tagged, required, write_tagged};
use super::assembly::WaveliftAssembly;
use super::error::{WaveliftStatus, call};
use super::module::WaveliftModule;
use super::options::{WaveliftSpirvOptions, read_options};
use super::profile::WaveliftFeature;
use super::resources::WaveliftResolved;
use super::shader::WaveliftShader;
use crate::{Assembly, DrawPlan, DrawShaders, Key, Result, Shader, SpirvOptions, Topology, Way};

/// How Vulkan runs the last shader before the rasterizer. They are ordered from the best on.
pub type WaveliftWay = u32;
/// As a vertex or a tessellation evaluation shader.
pub const WAVELIFT_WAY_PLAIN: WaveliftWay = 0;
/// As a mesh shader.
pub const WAVELIFT_WAY_MESH: WaveliftWay = 1;
/// In a compute pass, whose exports a generated vertex shader draws. Every host can do that.
pub const WAVELIFT_WAY_COMPUTE: WaveliftWay = 2;

/// What to make a plan of. Each shader comes with resources that hold its key.
#[repr(C)]
pub struct WaveliftPlanRequest {
    /// `sizeof(WaveliftPlanRequest)`.
    pub size: u32,
    /// The first way to try.
    pub best_way: WaveliftWay,
    /// The hull shader of a draw of patches, and otherwise null.
    pub hull: *const WaveliftShader,
    /// Its resources.
    pub hull_resolved: *const WaveliftResolved,
    /// The last shader before the rasterizer.
    pub vertex: *const WaveliftShader,
    /// Its resources.
    pub vertex_resolved: *const WaveliftResolved,
    /// The pixel shader, or null.
    pub pixel: *const WaveliftShader,
    /// Its resources.
    pub pixel_resolved: *const WaveliftResolved,
    /// How the draws make primitives.
    pub assembly: *const WaveliftAssembly,
    /// For all modules. The pixel module has the first half of the push constants and the first bindings. The other
    /// modules of its pass share the rest, and a compute pass has them all.
    pub options: *const WaveliftSpirvOptions,
    /// Not 0 to give your word that an NGG shader culls only what the rasterizer would drop, as generated culling does. It
    /// can then be a plain shader, which draws all of its primitives.
    pub drop_culling: u32,
    /// Not 0 if the draws take their counts from memory.
    pub indirect: u32,
    /// The most layers that the targets have, or 0 for no promise. A mesh shader may reach only a few.
    pub layers: u32,
    /// The temporary memory for a compute pass's exports, or 0 for 64 MiB. A draw that needs more takes several rounds.
    pub round_bytes: u32,
}

/// # Safety
/// Unless it is null, `request` is valid, and so is all that it points to for `'r`.
pub(super) unsafe fn read_request<'r>(
    request: *const WaveliftPlanRequest,
) -> Result<(DrawShaders<'r>, &'r Assembly, SpirvOptions)> {
    let keyed = |shader: *const WaveliftShader, resolved: *const WaveliftResolved, name| {
        // SAFETY: the caller vouches for both.
        let (shader, resolved) = unsafe { (shader.as_ref(), resolved.as_ref()) };
        let with_key = |shader: &'r WaveliftShader| -> Result<(&'r Shader, &'r Key)> {
            Ok((&shader.0, required(resolved, name)?.0.key()))
        };
        shader.map(with_key).transpose()
    };
    // SAFETY: the caller vouches for the struct, its options and its assembly.
    let (given, mut options, assembly) = unsafe {
        let given = read_tagged(request, "request")?;
        let (options, assembly) = (read_options(given.options)?, given.assembly.as_ref());
        (given, options, required(assembly, "request->assembly")?)
    };
    let vertex = keyed(given.vertex, given.vertex_resolved, "request->vertex_resolved")?;
    let pixel = keyed(given.pixel, given.pixel_resolved, "request->pixel_resolved")?;
    let mut shaders = DrawShaders::new(required(vertex, "request->vertex")?, pixel);
    shaders.hull = keyed(given.hull, given.hull_resolved, "request->hull_resolved")?;
    options.draw.best_way = choice(given.best_way, "request->best_way", &[Way::Plain, Way::Mesh, Way::Compute])?;
    options.draw.drop_culling = given.drop_culling != 0;
    options.draw.indirect = given.indirect != 0;
    if given.layers != 0 {
        options.draw.layers = given.layers;
    }
    if given.round_bytes != 0 {
        options.draw.round_bytes = given.round_bytes;
    }
    Ok((shaders, &assembly.0, options))
}

/// All that Vulkan needs to draw with some shaders. Make a pipeline of each pass, and then record each draw with
/// `wavelift_plan_record`. Threads may share it.
pub struct WaveliftPlan {
    _opaque: [u8; 0],
}

/// Gives the caller a reference to a plan, or null if there is none.
pub(super) fn give_plan(
    out: Option<&mut MaybeUninit<*const WaveliftPlan>>,
    make: impl FnOnce() -> Result<Arc<DrawPlan>>,
) -> Result<()> {
    let out = required(out, "out")?.write(std::ptr::null());
    *out = Arc::into_raw(make()?).cast();
    Ok(())
}

/// # Safety
/// `plan` is null, or came from `give_plan` and is not freed during `'p`.
pub(super) unsafe fn borrow_plan<'p>(plan: *const WaveliftPlan) -> Result<&'p DrawPlan> {
    // SAFETY: such a pointer is to a live `DrawPlan`.
    required(unsafe { plan.cast::<DrawPlan>().as_ref() }, "plan")
}

/// Translates shaders for all draws that have one assembly, and whose resources resolve to the same keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_new(
    request: *const WaveliftPlanRequest,
    out: Option<&mut MaybeUninit<*const WaveliftPlan>>,
) -> WaveliftStatus {
    let make = || {
        // SAFETY: the caller vouches for the request until we return.
        let (shaders, assembly, options) = unsafe { read_request(request) }?;
        DrawPlan::new(&shaders, assembly, &options).map(Arc::new)
    };
    call(|| give_plan(out, make))
}

/// What a plan is.
#[repr(C)]
pub struct WaveliftPlanInfo {
    /// `sizeof(WaveliftPlanInfo)`.
    pub size: u32,
    /// How the last shader before the rasterizer runs. `wavelift_plan_json` says what ruled out a better way.
    pub way: WaveliftWay,
    /// For `wavelift_plan_pass`. The last pass draws, and any before it are compute passes.
    pub pass_count: u32,
}

/// Describes a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_info(plan: *const WaveliftPlan, out: *mut WaveliftPlanInfo) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the plan.
        let plan = unsafe { borrow_plan(plan) }?;
        let way = match plan.way {
            Way::Plain => WAVELIFT_WAY_PLAIN,
            Way::Mesh => WAVELIFT_WAY_MESH,
            Way::Compute => WAVELIFT_WAY_COMPUTE,
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, WaveliftPlanInfo { size: 0, way, pass_count: plan.passes.len() as u32 }) }
    })
}

/// One pipeline. Its modules share one descriptor set, and their bindings and push constants do not collide.
#[repr(C)]
pub struct WaveliftPass {
    /// `sizeof(WaveliftPass)`.
    pub size: u32,
    /// For `wavelift_plan_module`.
    pub module_count: u32,
    /// For `wavelift_plan_feature`.
    pub feature_count: u32,
    /// Its `VkPrimitiveTopology`, if it has a vertex shader.
    pub vulkan_topology: u32,
    /// Its `patchControlPoints`, or 0 if it has no tessellation.
    pub patch_control_points: u32,
    /// Its `primitiveRestartEnable`.
    pub restarts: bool,
}

/// One of a plan's passes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_pass(
    plan: *const WaveliftPlan,
    index: u32,
    out: *mut WaveliftPass,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the plan.
        let pass = item(&unsafe { borrow_plan(plan) }?.passes, index)?;
        let described = WaveliftPass {
            size: 0,
            module_count: pass.modules.len() as u32,
            feature_count: pass.features.len() as u32,
            vulkan_topology: pass.topology.map_or(0, Topology::vulkan_topology),
            patch_control_points: if let Some(Topology::PatchList(points)) = pass.topology { points.into() } else { 0 },
            restarts: pass.restarts,
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// One stage of a pass.
#[repr(C)]
pub struct WaveliftPassModule {
    /// `sizeof(WaveliftPassModule)`.
    pub size: u32,
    /// The `VkShaderStageFlagBits` of the stage that it runs in.
    pub vulkan_stage: u32,
    /// Its code and its reflection, valid as long as the plan. Do not free it. It takes the launch and the resources of the
    /// shader whose `stage` its reflection has. A generated one has that of the vertex shader.
    pub module: *const WaveliftModule,
    /// The byte offset of its push constants.
    pub push_constant_offset: u32,
    /// Whether wavelift has written it, and it holds no guest code.
    pub is_generated: bool,
}

/// One of the modules of a plan's pass, in the order of the pipeline.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_module(
    plan: *const WaveliftPlan,
    pass: u32,
    index: u32,
    out: *mut WaveliftPassModule,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the plan.
        let own = item(&item(&unsafe { borrow_plan(plan) }?.passes, pass)?.modules, index)?;
        let described = WaveliftPassModule {
            size: 0,
            vulkan_stage: own.host_stage.vulkan_stage(),
            module: (&raw const own.module).cast(),
            push_constant_offset: own.module.reflection.push_constant_offset,
            is_generated: own.is_generated,
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// One of the features that a pass's state needs, beside those of its modules.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_feature(
    plan: *const WaveliftPlan,
    pass: u32,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftFeature>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the plan.
        let feature = item(&item(&unsafe { borrow_plan(plan) }?.passes, pass)?.features, index)?;
        required(out, "out")?.write((*feature).into());
        Ok(())
    })
}

/// Like `wavelift_module_json`, for a plan: its way, what ruled out each better one, and its passes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_json(
    plan: *const WaveliftPlan,
    text: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    // SAFETY: the caller vouches for the plan and the room until we return.
    call(|| unsafe { give_text(borrow_plan(plan)?.to_json(), text, capacity, length) })
}

/// Gives up one reference to a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_plan_free(plan: *const WaveliftPlan) {
    if !plan.is_null() {
        // SAFETY: it came from `Arc::into_raw` in `give_plan`, and the caller gives up that reference.
        drop(unsafe { Arc::from_raw(plan.cast::<DrawPlan>()) });
    }
}
