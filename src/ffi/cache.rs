//! The cache of modules.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::arguments::{create, required, text, write_tagged};
use super::error::{WaveliftStatus, call};
use super::module::{WaveliftModule, give_module};
use super::options::{WaveliftSpirvOptions, read_options};
use super::plan::{WaveliftPlan, WaveliftPlanRequest, give_plan, read_request};
use super::resources::WaveliftResolved;
use super::shader::{WaveliftShader, WaveliftSource, read_source};
use crate::{Cache, CacheStatistics, Registers};

/// Modules that have been emitted before. Threads may share one, and processes its folder.
pub struct WaveliftCache(Cache);

/// Makes a cache that keeps about `memory_bytes` of modules in memory. Unless `folder` is null, it also keeps up to
/// `disk_bytes` there. The path is UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_cache_new(
    memory_bytes: u64,
    folder: *const c_char,
    disk_bytes: u64,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftCache>>>>,
) -> WaveliftStatus {
    let open = || {
        let cache = Cache::new(memory_bytes);
        if folder.is_null() {
            return Ok(WaveliftCache(cache));
        }
        // SAFETY: the caller vouches for the string until we return.
        cache.with_folder(unsafe { text(folder, "folder") }?, disk_bytes).map(WaveliftCache)
    };
    call(|| create(out, open))
}

/// What `wavelift_shader_analyse` gives, without analysing a source that the cache's folder has seen. Such a shader is
/// analysed by the first call that has to translate it, so never while its modules and plans are in the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_cache_shader(
    cache: Option<&WaveliftCache>,
    source: *const WaveliftSource,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftShader>>>>,
) -> WaveliftStatus {
    let find = || {
        let mut registers = Registers::new();
        // SAFETY: the caller vouches for the struct and its arrays until we return.
        let source = unsafe { read_source(source, &mut registers) }?;
        required(cache, "cache")?.0.shader(&source).map(WaveliftShader)
    };
    call(|| create(out, find))
}

/// What `wavelift_shader_emit` gives, without emitting it twice. A hit in memory allocates nothing, and gives the same
/// pointer as before. Free the module once for each call; it may outlive the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_cache_module(
    cache: Option<&WaveliftCache>,
    shader: Option<&WaveliftShader>,
    resolved: Option<&WaveliftResolved>,
    options: *const WaveliftSpirvOptions,
    out: Option<&mut MaybeUninit<*const WaveliftModule>>,
) -> WaveliftStatus {
    let find = || {
        // SAFETY: the caller vouches for the options until we return.
        let options = unsafe { read_options(options) }?;
        let shader = &required(shader, "shader")?.0;
        let key = required(resolved, "resolved")?.0.key();
        required(cache, "cache")?.0.module(shader, key, &options)
    };
    call(|| give_module(out, find))
}

/// What `wavelift_plan_new` gives, on the same terms. A plan counts as one module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_cache_plan(
    cache: Option<&WaveliftCache>,
    request: *const WaveliftPlanRequest,
    out: Option<&mut MaybeUninit<*const WaveliftPlan>>,
) -> WaveliftStatus {
    let find = || {
        // SAFETY: the caller vouches for the request until we return.
        let (shaders, assembly, options) = unsafe { read_request(request) }?;
        required(cache, "cache")?.0.plan(&shaders, assembly, &options)
    };
    call(|| give_plan(out, find))
}

/// Where a cache has found the modules that it was asked for.
#[repr(C)]
pub struct WaveliftCacheStatistics {
    /// `sizeof(WaveliftCacheStatistics)`.
    pub size: u32,
    /// In memory.
    pub memory_hits: u64,
    /// On disk.
    pub disk_hits: u64,
    /// Nowhere, so that it had to emit them.
    pub misses: u64,
}

/// The counts since the cache was made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_cache_statistics(
    cache: Option<&WaveliftCache>,
    out: *mut WaveliftCacheStatistics,
) -> WaveliftStatus {
    call(|| {
        let CacheStatistics { memory_hits, disk_hits, misses } = required(cache, "cache")?.0.statistics();
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, WaveliftCacheStatistics { size: 0, memory_hits, disk_hits, misses }) }
    })
}

/// Frees a cache. Its folder stays.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_cache_free(cache: Option<Box<WaveliftCache>>) {
    drop(cache);
}
