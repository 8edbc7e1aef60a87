//! Gives a launch the counts of a job's work, so that its ranges are as tight as a renderer's, and a draw's clipping.

use std::ops::RangeInclusive;

use crate::job::{Draw, Job, Work};
use crate::{IndexFormat, Launch};

impl Job {
    pub(super) fn with_work<'l>(&self, launch: Launch<'l>) -> Launch<'l> {
        match &self.work {
            // Counts of threads are bounds of the workgroups too.
            Work::Dispatch(dispatch) => launch.with_workgroups(dispatch.groups),
            Work::Draw(draw) => launch
                .with_vertices(self.vertex_indices(draw).unwrap_or(0..=u32::MAX), draw.instances)
                .with_fixed_function(&self.registers, [draw.width, draw.height]),
        }
    }

    /// From the least to the greatest index that a draw has, if the job holds them all.
    fn vertex_indices(&self, draw: &Draw) -> Option<RangeInclusive<u32>> {
        let Some(region) = draw.indices else { return Some(0..=draw.vertices.checked_sub(1)?) };
        let format = IndexFormat::new(&self.registers).ok()?;
        let size = format.bytes as usize;
        let bytes = self.regions.get(region)?.bytes.get(..size * draw.vertices as usize)?;
        let decode = |index: &[u8]| index.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte));
        let indices = bytes.chunks(size).map(decode).filter(|&index| Some(index) != format.restart);
        Some(indices.clone().min()?..=indices.max()?)
    }
}
