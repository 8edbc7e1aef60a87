//! Guest memory: a sorted table of regions that are borrowed from the caller.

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
}

impl Region<'_> {
    pub fn data(&self) -> &[u8] {
        match &self.bytes {
            Bytes::ReadOnly(bytes) => bytes,
            Bytes::Writable(bytes) => bytes,
        }
    }

    fn end(&self) -> u64 {
        self.address + self.data().len() as u64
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

    fn insert(&mut self, region: Region<'m>) -> Result<()> {
        let index = self.regions.partition_point(|other| other.end() <= region.address);
        let limit = self.regions.get(index).map_or(u64::MAX, |next| next.address);
        match region.address.checked_add(region.data().len() as u64) {
            _ if region.data().is_empty() => {}
            Some(end) if end <= limit => self.regions.insert(index, region),
            _ => return Err(Error::Overlap { address: region.address }),
        }
        Ok(())
    }

    pub(crate) fn regions(&self) -> &[Region<'m>] {
        &self.regions
    }

    pub(crate) fn regions_mut(&mut self) -> &mut [Region<'m>] {
        &mut self.regions
    }

    /// The region that holds an address, and the offset in it.
    fn find(&self, address: u64) -> Result<(usize, usize), FaultKind> {
        let index = self.regions.partition_point(|region| region.end() <= address);
        match self.regions.get(index) {
            Some(region) if region.address <= address => Ok((index, (address - region.address) as usize)),
            _ => Err(FaultKind::Access(address)),
        }
    }

    /// Fills `into`, which may span adjacent regions. A fault names the first byte that is missing.
    pub(crate) fn read(&self, mut address: u64, mut into: &mut [u8]) -> Result<(), FaultKind> {
        while !into.is_empty() {
            let (index, offset) = self.find(address)?;
            let source = &self.regions[index].data()[offset..];
            let (part, rest) = into.split_at_mut(into.len().min(source.len()));
            part.copy_from_slice(&source[..part.len()]);
            (address, into) = (address + part.len() as u64, rest);
        }
        Ok(())
    }

    /// The counterpart of `read`. Bytes before a fault are written.
    pub(crate) fn write(&mut self, mut address: u64, mut from: &[u8]) -> Result<(), FaultKind> {
        while !from.is_empty() {
            let (index, offset) = self.find(address)?;
            let Bytes::Writable(bytes) = &mut self.regions[index].bytes else {
                return Err(FaultKind::ReadOnly(address));
            };
            let (part, rest) = from.split_at(from.len().min(bytes.len() - offset));
            bytes[offset..][..part.len()].copy_from_slice(part);
            (address, from) = (address + part.len() as u64, rest);
        }
        Ok(())
    }
}
