//! Guest memory, as a table of the caller's pointers. They become slices only for the length of one call, and those are
//! of atomics, since the caller's other threads and mappings may reach the same bytes.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::slice;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use super::arguments::{check_array, create, required, usage};
use super::error::{WaveliftStatus, call};
use crate::{Error, GDS_BYTES, GuestMemory, Memory, Result};

/// A table of the caller's memory at guest addresses. Threads may share it while none changes it.
#[derive(Default)]
pub struct WaveliftMemory {
    /// Sorted, disjoint and not empty.
    regions: Vec<MappedRegion>,
    /// The caller's global data share, or else the table's own.
    gds: Option<*const Gds>,
    own_gds: OnceLock<Arc<Gds>>,
}

pub(super) type Gds = [AtomicU8; GDS_BYTES];

struct MappedRegion {
    address: u64,
    bytes: *const AtomicU8,
    size: usize,
    writable: bool,
}

impl MappedRegion {
    fn end(&self) -> u64 {
        self.address + self.size as u64
    }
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
        let index = regions.partition_point(|region| region.end() <= address);
        let limit = regions.get(index).map_or(u64::MAX, |next| next.address);
        match address.checked_add(size as u64) {
            _ if size == 0 => {}
            Some(end) if end <= limit => regions.insert(index, MappedRegion { address, bytes, size, writable }),
            _ => return Err(Error::Overlap { address }),
        }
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
        let index = regions.binary_search_by_key(&address, |region| region.address);
        regions.remove(index.map_err(|_| usage(format!("no region starts at {address:#x}")))?);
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
    for region in &regions[regions.partition_point(|region| region.end() <= address)..] {
        if done == size || region.address > address || into.is_null() {
            break;
        }
        let offset = (address - region.address) as usize;
        let length = (size - done).min(region.size - offset);
        for index in 0..length {
            // SAFETY: both bytes are inside what the caller vouched for.
            unsafe {
                into.cast::<u8>().add(done + index).write((*region.bytes.add(offset + index)).load(Ordering::Relaxed))
            };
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
    pub(super) unsafe fn borrow<'m>(&self) -> Result<Memory<'m>> {
        let mut memory = Memory::new();
        let own = || Arc::as_ptr(self.own_gds.get_or_init(|| Arc::new([const { AtomicU8::new(0) }; GDS_BYTES])));
        // SAFETY: mapping checked the pointer, and the caller vouches for the rest.
        memory.map_shared_gds(unsafe { &*self.gds.unwrap_or_else(own) });
        for &MappedRegion { address, bytes, size, writable } in &self.regions {
            // SAFETY: mapping checked the pointer and the size, and the caller vouches for the rest.
            memory.map_shared(address, unsafe { slice::from_raw_parts(bytes, size) }, writable)?;
        }
        Ok(memory)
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
