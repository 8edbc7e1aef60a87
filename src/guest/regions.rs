//! Where each region of guest memory lies in the host's. A dispatch takes the table as it is, whatever its length.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, Result};

/// A region of guest memory, or LDS or GDS.
#[derive(Clone, Copy)]
pub struct HostSpan {
    pub start: u64,
    pub end: u64,
    /// The host address of its first byte, whose provenance is exposed.
    pub host: usize,
    pub writable: bool,
}

/// Regions that are sorted, disjoint and not empty.
#[derive(Clone, Default)]
pub struct RegionTable {
    spans: Vec<HostSpan>,
    stamp: u64,
}

impl RegionTable {
    #[inline]
    pub fn spans(&self) -> &[HostSpan] {
        &self.spans
    }

    /// Two tables of a process that have the same stamp have the same regions.
    #[cfg(target_arch = "x86_64")]
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    fn renew_stamp(&mut self) {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        self.stamp = NEXT.fetch_add(1, Ordering::Relaxed);
    }

    /// Adds `size` bytes at a guest address, and gives their index unless they are none.
    pub fn insert(&mut self, address: u64, host: usize, size: usize, writable: bool) -> Result<Option<usize>> {
        if size == 0 {
            return Ok(None);
        }
        let index = self.spans.partition_point(|other| other.end <= address);
        let limit = self.spans.get(index).map_or(u64::MAX, |next| next.start);
        let end = address.checked_add(size as u64).filter(|&end| end <= limit).ok_or(Error::Overlap { address })?;
        self.spans.insert(index, HostSpan { start: address, end, host, writable });
        self.renew_stamp();
        Ok(Some(index))
    }

    /// Removes the region that starts at an address, and says whether there was one.
    #[cfg(feature = "ffi-core")]
    pub fn remove(&mut self, address: u64) -> bool {
        let Ok(index) = self.spans.binary_search_by_key(&address, |span| span.start) else { return false };
        self.spans.remove(index);
        self.renew_stamp();
        true
    }
}
