//! The tables through which a module reaches guest memory by address.

use std::mem::MaybeUninit;

use super::arguments::{array, array_mut, fill, required};
use super::error::{WaveliftStatus, call};
use crate::DeviceRegion;

/// Guest memory that a module reaches by device address.
#[repr(C)]
pub struct WaveliftDeviceRegion {
    /// The guest address of its first byte.
    pub guest_address: u64,
    /// The device address of its first byte, equal to the guest address modulo 8. The buffer must hold the whole of
    /// each aligned dword that the region touches.
    pub device_address: u64,
    /// Its size.
    pub bytes: u32,
    /// Stores are dropped unless this is set.
    pub writable: bool,
}

/// The contents of the `WAVELIFT_RESOURCE_REGION_TABLE` buffer, for regions that do not overlap. `length` gets the
/// dwords that it takes. They are copied unless `capacity` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_region_table(
    regions: *const WaveliftDeviceRegion,
    region_count: usize,
    words: *mut u32,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for both arrays until we return.
        let (regions, room) =
            unsafe { (array(regions, region_count, "regions")?, array_mut(words, capacity, "words")?) };
        let convert = |region: &WaveliftDeviceRegion| {
            DeviceRegion::new(region.guest_address, region.device_address, region.bytes, region.writable)
        };
        let table = DeviceRegion::table(&regions.iter().map(convert).collect::<Vec<_>>());
        required(length, "length")?.write(table.len());
        if capacity == 0 { Ok(()) } else { fill(room, table) }
    })
}
