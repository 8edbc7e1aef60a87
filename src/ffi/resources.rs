//! Resolving a shader's resources for one dispatch or draw.

use std::ffi::c_void;
use std::mem::{MaybeUninit, offset_of};
use std::time::{Duration, Instant};

use super::arguments::{array, create, read_grown, required, usage};
use super::cancel::WaveliftCancel;
use super::error::{WaveliftStatus, call};
use super::fixed::WaveliftFixedFunction;
use super::memory::{WaveliftRead, reader};
use super::profile::WaveliftProfile;
use super::shader::WaveliftShader;
use crate::{BufferRange, Key, Launch, Resolved, Result};

/// What one dispatch or draw starts a shader with.
#[repr(C)]
pub struct WaveliftLaunch {
    /// `sizeof(WaveliftLaunch)`.
    pub size: u32,
    /// How many user SGPRs there are: at least as many as the shader reads, and at most 32.
    pub user_data_count: u32,
    /// Their values.
    pub user_data: *const u32,
    /// The guest address of the code's first byte.
    pub code_address: u64,
    /// On the CPU, how long the work may take. 0 sets no limit.
    pub timeout_microseconds: u64,
    /// On the CPU, a flag that stops the work. It may be null.
    pub cancel: *const WaveliftCancel,
    /// Null, or the threads along x, y and z of a dispatch whose last workgroups are cut short. A module needs them under
    /// `USE_THREAD_DIMENSIONS`. Under `PARTIAL_TG_EN` they take the place of `NUM_THREAD_PARTIAL`.
    pub threads: *const u32,
    /// For a hull or NGG shader, the address in s[0:1]: `SPI_SHADER_USER_DATA_ADDR`.
    pub user_data_address: u64,
    /// For a hull or NGG shader, the address of its second half, in s[6:7]: `SPI_SHADER_PGM_LO_HS` or `_GS`, in bytes.
    pub second_half_address: u64,
    /// Null, or the least and the greatest index of the draw's vertices, before the shader adds a base. With this and the
    /// next two, resolving gives only the ranges that the work can reach.
    pub vertex_indices: *const [u32; 2],
    /// Null, or the most workgroups that the dispatch has along x, y and z.
    pub workgroups: *const [u32; 3],
    /// The most instances that the draw has, or 0 if that is unknown.
    pub instances: u64,
    /// Null, or the state whose user clip planes and viewport a vertex module may read.
    pub fixed_function: *const WaveliftFixedFunction,
}

/// # Safety
/// Unless it is null, `launch` points to a launch whose flag lives for `'l`.
pub(super) unsafe fn read_launch<'l>(launch: *const WaveliftLaunch) -> Result<Launch<'l>> {
    // SAFETY: the caller vouches for the struct and what it points to.
    let (given, user_data, threads, cancel) = unsafe {
        let given = read_grown(launch, offset_of!(WaveliftLaunch, threads), "launch")?;
        let user_data = array(given.user_data, given.user_data_count as usize, "launch->user_data")?;
        let threads = array(given.threads, if given.threads.is_null() { 0 } else { 3 }, "launch->threads")?;
        let cancel = given.cancel.as_ref();
        (given, user_data, threads, cancel)
    };
    // SAFETY: the caller vouches for both.
    let (vertex_indices, workgroups) = unsafe { (given.vertex_indices.as_ref(), given.workgroups.as_ref()) };
    let mut launch = Launch::new(user_data, given.code_address);
    if user_data.len() > launch.user_data.len() {
        return Err(usage(format!("`launch->user_data_count` is {}, and may be at most 32", user_data.len())));
    }
    launch.user_data_address = given.user_data_address;
    launch.second_half_address = given.second_half_address;
    launch.threads = threads.try_into().ok();
    let instances = given.instances.try_into().ok().filter(|&count| count != 0).unwrap_or(u32::MAX);
    if !given.vertex_indices.is_null() || given.instances != 0 {
        let [least, greatest] = vertex_indices.copied().unwrap_or([0, u32::MAX]);
        launch = launch.with_vertices(least..=greatest, instances);
    }
    if let Some(&workgroups) = workgroups {
        launch = launch.with_workgroups(workgroups);
    }
    // SAFETY: the caller vouches for the state.
    launch.volume_words = unsafe { given.fixed_function.as_ref() }.map(|fixed| fixed.words);
    launch.cancel = cancel.map(|cancel| &cancel.0);
    if given.timeout_microseconds != 0 {
        launch.deadline = Instant::now().checked_add(Duration::from_micros(given.timeout_microseconds));
    }
    Ok(launch)
}

/// A shader's resources in one dispatch or draw, and its specialization key. A new one holds the general key, whose
/// code assumes nothing of them, and is larger and slower.
#[derive(Default)]
pub struct WaveliftResolved(pub(super) Resolved);

/// Makes room for resolving. Keep one for each stage and thread.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_new(
    out: Option<&mut MaybeUninit<Option<Box<WaveliftResolved>>>>,
) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftResolved::default())))
}

/// Says that the renderer can bind arrays of images, of samplers and of buffers. From now on resolving reads the tables
/// of descriptors that a shader indexes, as long as its module would have no more than `most` of each kind, and no more
/// than the profile allows.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_allow_arrays(
    resolved: Option<&mut WaveliftResolved>,
    profile: Option<&WaveliftProfile>,
    most: u32,
) -> WaveliftStatus {
    call(|| {
        required(resolved, "resolved")?.0.allow_arrays(&required(profile, "profile")?.0, most);
        Ok(())
    })
}

/// Lets resolving read the pointers that a kernel loads from its arguments, and say in the key which are aligned.
/// Accesses through those then need no second path. Their four low bits must not change until the shader ends.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_allow_pointers(
    resolved: Option<&mut WaveliftResolved>,
    allowed: bool,
) -> WaveliftStatus {
    call(|| {
        required(resolved, "resolved")?.0.allow_pointers(allowed);
        Ok(())
    })
}

/// Guest addresses.
#[repr(C)]
pub struct WaveliftAddressRange {
    /// The first.
    pub address: u64,
    /// How many there are.
    pub bytes: u64,
}

/// Names the guest memory that the GPU may yet write before the shader runs, in place of what was named before. From now
/// on, a descriptor that is loaded from there, or through a pointer there, is left to run time: a buffer is reached by
/// address, and an image or a sampler through the heaps. All others stay in the key.
///
/// The first resolve that meets a new set of such loads analyses the shader again, which allocates. Code, and the
/// addresses that the shader jumps to, cannot be left to run time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_resolved_leave_to_run_time(
    resolved: Option<&mut WaveliftResolved>,
    ranges: *const WaveliftAddressRange,
    range_count: usize,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the array until we return.
        let ranges = unsafe { array(ranges, range_count, "ranges") }?;
        let ranges = ranges.iter().map(|range| range.address..range.address.saturating_add(range.bytes));
        required(resolved, "resolved")?.0.leave_to_run_time(ranges);
        Ok(())
    })
}

/// Finds a shader's descriptors in guest memory, as is needed for each dispatch or draw. It allocates nothing once
/// `resolved` has held as many before.
///
/// `alignment` is the device's `minStorageBufferOffsetAlignment`. For a table of regions, `read` is
/// `wavelift_memory_read` and `user` the table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_shader_resolve(
    shader: Option<&WaveliftShader>,
    launch: *const WaveliftLaunch,
    alignment: u32,
    read: WaveliftRead,
    user: *mut c_void,
    resolved: Option<&mut WaveliftResolved>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both until we return.
        let (launch, memory) = unsafe { (read_launch(launch)?, reader(read, user)?) };
        required(shader, "shader")?.0.resolve(&launch, alignment, memory, &mut required(resolved, "resolved")?.0)
    })
}

/// `wavelift_shader_resolve` for a program. The key also holds the samplers and the images' levels, so that the program
/// samples in vector code, and not lane by lane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_shader_resolve_for_cpu(
    shader: Option<&WaveliftShader>,
    launch: *const WaveliftLaunch,
    read: WaveliftRead,
    user: *mut c_void,
    resolved: Option<&mut WaveliftResolved>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both until we return.
        let (launch, memory) = unsafe { (read_launch(launch)?, reader(read, user)?) };
        required(shader, "shader")?.0.resolve_for_cpu(&launch, memory, &mut required(resolved, "resolved")?.0)
    })
}

/// Dwords that the library owns.
#[repr(C)]
pub struct WaveliftWords {
    /// The first.
    pub data: *const u32,
    /// How many there are.
    pub count: usize,
}

impl From<&[u32]> for WaveliftWords {
    fn from(words: &[u32]) -> Self {
        Self { data: words.as_ptr(), count: words.len() }
    }
}

/// The specialization key, which holds no address. It is valid until `resolved` changes.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_key(
    resolved: Option<&WaveliftResolved>,
    out: Option<&mut MaybeUninit<WaveliftWords>>,
) -> WaveliftStatus {
    call(|| {
        required(out, "out")?.write(required(resolved, "resolved")?.0.key().words().into());
        Ok(())
    })
}

/// Makes `resolved` hold a key that `wavelift_resolved_key` once gave, and no resources. That is enough to emit its module
/// before any draw needs it. With the key of another shader, or of another version of this library, emitting fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_resolved_set_key(
    resolved: Option<&mut WaveliftResolved>,
    words: *const u32,
    count: usize,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the words until we return.
        let key = Key::from_words(unsafe { array(words, count, "words") }?);
        required(resolved, "resolved")?.0.hold_key(key);
        Ok(())
    })
}

/// Makes `resolved` a copy of `other`, such as for a worker thread that emits while the next draw is resolved. It allocates
/// nothing once `resolved` has held as much before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_resolved_copy(
    resolved: *mut WaveliftResolved,
    other: *const WaveliftResolved,
) -> WaveliftStatus {
    call(|| {
        if resolved.is_null() || !std::ptr::eq(resolved, other) {
            // SAFETY: the caller vouches for both, and they are not the same.
            let (resolved, other) = unsafe { (resolved.as_mut(), other.as_ref()) };
            required(resolved, "resolved")?.0.clone_from(&required(other, "other")?.0);
        }
        Ok(())
    })
}

/// The guest's own words for a binding's `descriptor`. They are valid until `resolved` changes.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_descriptor(
    resolved: Option<&WaveliftResolved>,
    descriptor: u32,
    out: Option<&mut MaybeUninit<WaveliftWords>>,
) -> WaveliftStatus {
    call(|| {
        let words = required(resolved, "resolved")?.0.descriptor(descriptor);
        required(out, "out")?.write(words.ok_or_else(|| usage(format!("there is no descriptor {descriptor}")))?.into());
        Ok(())
    })
}

/// One element of an array of images or samplers.
#[repr(C)]
pub struct WaveliftArrayElement {
    /// A T#, or an S# and four zeros.
    pub words: [u32; 8],
}

/// The guest's descriptor for an element of the array that a binding's `descriptor` names. Every element has one.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_array_element(
    resolved: Option<&WaveliftResolved>,
    array: u32,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftArrayElement>>,
) -> WaveliftStatus {
    call(|| {
        let words = required(resolved, "resolved")?.0.array_element(array, index);
        let words = words.ok_or_else(|| usage(format!("array {array} has no element {index}")))?;
        required(out, "out")?.write(WaveliftArrayElement { words });
        Ok(())
    })
}

/// The guest memory to bind as a storage buffer.
#[repr(C)]
pub struct WaveliftBufferRange {
    /// The guest address of its first byte, a multiple of the alignment that resolving was given.
    pub address: u64,
    /// A multiple of 4, and about 4 GiB if neither the descriptor nor the code sets a bound. Bind less only where guest
    /// memory ends.
    pub bytes: u64,
}

/// What to bind for a `WAVELIFT_RESOURCE_BUFFER` with this `descriptor`.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_buffer(
    resolved: Option<&WaveliftResolved>,
    descriptor: u32,
    out: Option<&mut MaybeUninit<WaveliftBufferRange>>,
) -> WaveliftStatus {
    call(|| {
        let range = range_of(resolved, descriptor)?;
        required(out, "out")?.write(WaveliftBufferRange { address: range.address, bytes: range.size });
        Ok(())
    })
}

/// How many bytes at the start of that range the shader does not reach, so that they need not be up to date. It is a
/// multiple of 16.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_unreached(
    resolved: Option<&WaveliftResolved>,
    descriptor: u32,
    out: Option<&mut MaybeUninit<u64>>,
) -> WaveliftStatus {
    call(|| {
        required(out, "out")?.write(range_of(resolved, descriptor)?.unreached);
        Ok(())
    })
}

/// What to bind for an element of the `WAVELIFT_RESOURCE_BUFFER_ARRAY` that a binding's `descriptor` names. Every element
/// has a range, which may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_array_buffer(
    resolved: Option<&WaveliftResolved>,
    array: u32,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftBufferRange>>,
) -> WaveliftStatus {
    call(|| {
        let range = required(resolved, "resolved")?.0.array_buffer(array, index);
        let range = range.ok_or_else(|| usage(format!("array {array} has no buffer {index}")))?;
        required(out, "out")?.write(WaveliftBufferRange { address: range.address, bytes: range.size });
        Ok(())
    })
}

fn range_of(resolved: Option<&WaveliftResolved>, descriptor: u32) -> Result<BufferRange> {
    required(resolved, "resolved")?
        .0
        .buffer(descriptor)
        .ok_or_else(|| usage(format!("there is no buffer {descriptor}")))
}

/// Frees it.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_resolved_free(resolved: Option<Box<WaveliftResolved>>) {
    drop(resolved);
}
