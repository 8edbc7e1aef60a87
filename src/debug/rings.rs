//! A device keeps the rings of tessellation in temporary memory, so it leaves the guest's own as they were.

use std::time::Duration;

use hashbrown::HashSet;

use super::{Scope, Variant};
use crate::interp::{Executed, Next, Watcher};
use crate::ir::Op;
use crate::ir::attr::{Access, Space};
use crate::job::{Draw, Job, Region, Work};
use crate::{Result, Stage, compiler};

/// The guest address of each byte that is stored.
#[derive(Default)]
struct StoredBytes(HashSet<u64>);

impl Watcher for StoredBytes {
    fn after(&mut self, executed: &Executed) -> Next {
        let Executed { function, value, .. } = *executed;
        let access = Access::from_attr(function.attr(value));
        if function.op(value) == Op::Store && access.space == Space::Global {
            for start in executed.lanes().map(|lane| executed.arg(1, lane)) {
                self.0.extend((0..access.bytes.into()).map(|offset| start.wrapping_add(offset)));
            }
        }
        Next::Continue
    }
}

impl Job {
    /// A device's `result`, with the `reference`'s byte wherever the hull shader stores one and the device has not.
    pub(super) fn with_rings(
        &self,
        mut result: Vec<Region>,
        reference: &[Region],
        timeout: Duration,
    ) -> Result<Vec<Region>> {
        let Work::Draw(Draw { hull: Some(hull), .. }) = &self.work else { return Ok(result) };
        let stage = Stage::Hull;
        let function = compiler::reference(&self.linked(stage, hull)?.source())?;
        let (StoredBytes(stored), _) =
            self.watch(Variant::new(stage, &function), StoredBytes::default(), Scope::whole(timeout))?;
        for ((region, initial), wanted) in result.iter_mut().zip(&self.regions).zip(reference) {
            for (offset, byte) in region.bytes.iter_mut().enumerate() {
                let is_unwritten = *byte == initial.bytes[offset] && *byte != wanted.bytes[offset];
                if is_unwritten && stored.contains(&(initial.address + offset as u64)) {
                    *byte = wanted.bytes[offset];
                }
            }
        }
        Ok(result)
    }
}
