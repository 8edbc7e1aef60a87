//! Guest memory: a sorted table of regions that are borrowed from the caller.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::error::{Error, FaultKind, Result};

/// The guest's memory, as regions of the caller's own bytes. Nothing is copied.
#[derive(Default)]
pub struct Memory<'m> {
    /// Sorted, disjoint and not empty.
    regions: Vec<Region<'m>>,
}

pub(crate) struct Region<'m> {
    pub address: u64,
    pub bytes: Bytes<'m>,
}

pub(crate) enum Bytes<'m> {
    ReadOnly(&'m [u8]),
    Writable(&'m mut [u8]),
    Shared { bytes: &'m [AtomicU8], writable: bool },
}

impl Region<'_> {
    #[inline]
    fn len(&self) -> usize {
        match &self.bytes {
            Bytes::ReadOnly(bytes) => bytes.len(),
            Bytes::Writable(bytes) => bytes.len(),
            Bytes::Shared { bytes, .. } => bytes.len(),
        }
    }

    #[inline]
    fn end(&self) -> u64 {
        self.address + self.len() as u64
    }
}

impl<'m> Memory<'m> {
    /// Memory with no regions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Places `bytes` at a guest address.
    ///
    /// # Errors
    /// If they overlap another region, or reach the end of the address space.
    pub fn map(&mut self, address: u64, bytes: &'m mut [u8]) -> Result<()> {
        self.insert(Region { address, bytes: Bytes::Writable(bytes) })
    }

    /// Like [`map`](Self::map), but a store to the region is a fault.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_read_only(&mut self, address: u64, bytes: &'m [u8]) -> Result<()> {
        self.insert(Region { address, bytes: Bytes::ReadOnly(bytes) })
    }

    /// Like [`map`](Self::map), for bytes that other threads may use meanwhile, or that are mapped more than once. Generated
    /// code's atomics are atomic for those threads too, and the interpreter's are not.
    ///
    /// # Errors
    /// As for [`map`](Self::map).
    pub fn map_shared(&mut self, address: u64, bytes: &'m [AtomicU8], writable: bool) -> Result<()> {
        self.insert(Region { address, bytes: Bytes::Shared { bytes, writable } })
    }

    fn insert(&mut self, region: Region<'m>) -> Result<()> {
        let index = self.regions.partition_point(|other| other.end() <= region.address);
        let limit = self.regions.get(index).map_or(u64::MAX, |next| next.address);
        match region.address.checked_add(region.len() as u64) {
            _ if region.len() == 0 => {}
            Some(end) if end <= limit => self.regions.insert(index, region),
            _ => return Err(Error::Overlap { address: region.address }),
        }
        Ok(())
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn regions_mut(&mut self) -> &mut [Region<'m>] {
        &mut self.regions
    }

    /// The region that holds an address, and the offset in it.
    #[inline]
    fn find(&self, address: u64) -> Result<(usize, usize), FaultKind> {
        let index = self.regions.partition_point(|region| region.address <= address).wrapping_sub(1);
        match self.regions.get(index) {
            Some(region) if address < region.end() => Ok((index, (address - region.address) as usize)),
            _ => Err(FaultKind::Access(address)),
        }
    }

    /// Fills `into`, which may span adjacent regions. A fault names the first byte that is missing.
    #[inline]
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), FaultKind> {
        let whole = self.find(address).ok().and_then(|(index, offset)| match &self.regions[index].bytes {
            Bytes::ReadOnly(bytes) => bytes[offset..].get(..into.len()),
            Bytes::Writable(bytes) => bytes[offset..].get(..into.len()),
            Bytes::Shared { .. } => None,
        });
        let Some(whole) = whole else { return self.read_parts(address, into) };
        into.copy_from_slice(whole);
        Ok(())
    }

    fn read_parts(&self, mut address: u64, mut into: &mut [u8]) -> Result<(), FaultKind> {
        while !into.is_empty() {
            let (index, offset) = self.find(address)?;
            let region = &self.regions[index];
            let (part, rest) = into.split_at_mut(into.len().min(region.len() - offset));
            match &region.bytes {
                Bytes::ReadOnly(bytes) => part.copy_from_slice(&bytes[offset..][..part.len()]),
                Bytes::Writable(bytes) => part.copy_from_slice(&bytes[offset..][..part.len()]),
                Bytes::Shared { bytes, .. } => {
                    part.iter_mut().zip(&bytes[offset..]).for_each(|(byte, cell)| *byte = cell.load(Ordering::Relaxed));
                }
            }
            (address, into) = (address + part.len() as u64, rest);
        }
        Ok(())
    }

    /// The counterpart of `read`. Bytes before a fault are written.
    pub(crate) fn write(&mut self, mut address: u64, mut from: &[u8]) -> Result<(), FaultKind> {
        while !from.is_empty() {
            let (index, offset) = self.find(address)?;
            let region = &mut self.regions[index];
            let (part, rest) = from.split_at(from.len().min(region.len() - offset));
            match &mut region.bytes {
                Bytes::Writable(bytes) => bytes[offset..][..part.len()].copy_from_slice(part),
                Bytes::Shared { bytes, writable: true } => {
                    bytes[offset..].iter().zip(part).for_each(|(cell, &byte)| cell.store(byte, Ordering::Relaxed));
                }
                _ => return Err(FaultKind::ReadOnly(address)),
            }
            (address, from) = (address + part.len() as u64, rest);
        }
        Ok(())
    }
}
