//! The host memory that a job runs in.

use std::ops::Range;

use memmap2::MmapMut;

use crate::job::Region;
use crate::{Error, Result};

const PAGE: usize = 4096;

/// Room for each region, placed in the host's pages as it is in the guest's. An emulator's memory is like that too,
/// and otherwise every vector access could touch two cache lines.
pub struct Pages {
    map: MmapMut,
    places: Vec<Range<usize>>,
}

impl Pages {
    pub fn new(regions: &[Region]) -> Result<Self> {
        let mut end = 0_usize;
        let mut places = Vec::new();
        for region in regions {
            // It starts at the next offset that has the same place in a page as its guest address.
            let start = end + (region.address as usize).wrapping_sub(end) % PAGE;
            end = start + region.bytes.len();
            places.push(start..end);
        }
        let map = MmapMut::map_anon(end)
            .map_err(|error| Error::Host { action: "allocate the job's memory", cause: error.to_string() })?;
        // Huge pages make streaming about a third faster. A kernel that has none declines.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, places })
    }

    /// Each region's bytes, in order.
    pub fn contents(&mut self) -> Vec<&mut [u8]> {
        let mut rest = &mut self.map[..];
        let mut passed = 0;
        let mut contents = Vec::new();
        for place in &self.places {
            let (own, later) = rest[place.start - passed..].split_at_mut(place.len());
            contents.push(own);
            rest = later;
            passed = place.end;
        }
        contents
    }
}
