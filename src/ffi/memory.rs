//! Guest memory, as a table of the caller's pointers. They become slices only for the length of one call, and those are
//! of atomics, since the caller's other threads and mappings may reach the same bytes.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use super::arguments::{check_array, create, required, usage};
use super::error::{WaveliftStatus, call};
use crate::guest::regions::{HostSpan, RegionTable};
use crate::{GDS_BYTES, GuestMemory, Memory, Result};

/// A table of the caller's memory at guest addresses. Threads may share it while none changes it.
#[derive(Default)]
pub struct WaveliftMemory {
    /// A dispatch that has been started shares it, so a change then makes a copy.
    regions: Arc<RegionTable>,
    /// The caller's global data share, or else the table's own.
    gds: Option<*const Gds>,
    own_gds: OnceLock<Arc<Gds>>,
}

pub(super) type Gds = [AtomicU8; GDS_BYTES];

/// # Safety
/// The span is one of a table's, whose bytes stay valid for `'m`.
unsafe fn bytes_of<'m>(span: &HostSpan) -> &'m [AtomicU8] {
    // SAFETY: mapping checked the pointer and the size, and the caller vouches for the rest.
    unsafe { slice::from_raw_parts(std::ptr::with_exposed_provenance(span.host), (span.end - span.start) as usize) }
}

/// Makes a table with no regions.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_memory_new(out: Option<&mut MaybeUninit<Option<Box<WaveliftMemory>>>>) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftMemory::default())))
}

/// Places the caller's bytes at a guest address. Nothing is copied, so they must stay valid while calls use the table.
/// A store to a region that is not `writable` is a fault. Guest addresses may not overlap, but the same bytes may be at
/// several, and other threads may use them meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_memory_map(
    memory: Option<&mut WaveliftMemory>,
    address: u64,
    bytes: *const c_void,
    size: usize,
    writable: bool,
) -> WaveliftStatus {
    call(|| {
        let regions = &mut required(memory, "memory")?.regions;
        let bytes = bytes.cast::<AtomicU8>();
        check_array(bytes, size, "bytes")?;
        Arc::make_mut(regions).insert(address, bytes.expose_provenance(), size, writable)?;
        Ok(())
    })
}

/// Makes the caller's bytes the global data share (GDS), whose contents last from one dispatch or draw to the next. They
/// must be 65,536, and stay valid while calls use the table. Without this call, the table has a GDS of its own that
/// starts as zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_memory_map_gds(
    memory: Option<&mut WaveliftMemory>,
    bytes: *mut c_void,
    size: usize,
) -> WaveliftStatus {
    call(|| {
        let memory = required(memory, "memory")?;
        check_array(bytes.cast::<Gds>(), 1, "bytes")?;
        if size != GDS_BYTES {
            return Err(usage(format!("`size` is {size}, and must be {GDS_BYTES}")));
        }
        memory.gds = Some(bytes.cast());
        Ok(())
    })
}

/// Removes the region that starts at `address`.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_memory_unmap(memory: Option<&mut WaveliftMemory>, address: u64) -> WaveliftStatus {
    call(|| {
        let regions = &mut required(memory, "memory")?.regions;
        if !Arc::make_mut(regions).remove(address) {
            return Err(usage(format!("no region starts at {address:#x}")));
        }
        Ok(())
    })
}

/// A `WaveliftRead` whose `user` is a `WaveliftMemory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_memory_read(
    memory: *mut c_void,
    mut address: u64,
    into: *mut c_void,
    size: usize,
) -> bool {
    // SAFETY: the caller vouches that it is null or a table.
    let Some(WaveliftMemory { regions, .. }) = (unsafe { memory.cast_const().cast::<WaveliftMemory>().as_ref() })
    else {
        return false;
    };
    let mut done = 0;
    let spans = regions.spans();
    for span in &spans[spans.partition_point(|span| span.end <= address)..] {
        if done == size || span.start > address || into.is_null() {
            break;
        }
        // SAFETY: the caller vouches for the table's bytes until we return.
        let bytes = &unsafe { bytes_of(span) }[(address - span.start) as usize..];
        let length = (size - done).min(bytes.len());
        for (index, byte) in bytes[..length].iter().enumerate() {
            // SAFETY: it is inside what the caller vouched for.
            unsafe { into.cast::<u8>().add(done + index).write(byte.load(Ordering::Relaxed)) };
        }
        address += length as u64;
        done += length;
    }
    done == size
}

/// Frees a table, and leaves the bytes alone.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_memory_free(memory: Option<Box<WaveliftMemory>>) {
    drop(memory);
}

impl WaveliftMemory {
    /// Keeps the table's own GDS valid, if `borrow` has used it.
    pub(super) fn hold_gds(&self) -> Option<Arc<Gds>> {
        self.own_gds.get().cloned()
    }

    /// # Safety
    /// The regions and the GDS stay valid for `'m`.
    pub(super) unsafe fn borrow<'m>(&self) -> Memory<'m> {
        // SAFETY: the view is given only this table's spans, and the caller vouches for those.
        let mut memory = Memory::of_table(Arc::clone(&self.regions), |span| unsafe { bytes_of(span) });
        let own = || Arc::as_ptr(self.own_gds.get_or_init(|| Arc::new([const { AtomicU8::new(0) }; GDS_BYTES])));
        // SAFETY: mapping checked the pointer, and the caller vouches for the rest.
        memory.map_shared_gds(unsafe { &*self.gds.unwrap_or_else(own) });
        memory
    }
}

/// Copies `size` bytes from a guest address, or returns false if any is missing. That is no error, since the shader may
/// never follow the pointer: the bytes count as zeros.
pub type WaveliftRead =
    Option<unsafe extern "C" fn(user: *mut c_void, address: u64, into: *mut c_void, size: usize) -> bool>;

/// # Safety
/// `read` may be called with `user` for as long as the result lives.
pub(super) unsafe fn reader(read: WaveliftRead, user: *mut c_void) -> Result<impl GuestMemory> {
    let read = required(read, "read")?;
    // SAFETY: `into` has room for its length, and the caller vouches for the rest.
    Ok(move |address, into: &mut [u8]| unsafe { read(user, address, into.as_mut_ptr().cast(), into.len()) })
}
