//! Guest memory whose contents resolving cannot know, and the loads of a plan that read it.
//!
//! A shader is analysed again with those loads left to run time, as it is with code that it jumps to. So all that was
//! derived from them is dropped with them, and the other descriptors stay traced.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::plan::{PlanSlot, ResourcePlan};
use super::resolve::Resolved;

/// A set of guest addresses.
#[derive(Debug, Clone, Default)]
pub struct AddressSet {
    /// Sorted, disjoint and not empty.
    ranges: Vec<Range<u64>>,
}

impl AddressSet {
    pub fn assign(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        self.ranges.clear();
        self.ranges.extend(ranges.into_iter().filter(|range| !range.is_empty()));
        self.ranges.sort_unstable_by_key(|range| range.start);
        self.ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
    }

    /// Allocates nothing once it has held as many ranges before.
    pub fn copy_from(&mut self, other: &Self) {
        self.ranges.clone_from(&other.ranges);
    }

    #[inline]
    pub fn meets(&self, bytes: &Range<u64>) -> bool {
        let next = self.ranges.get(self.ranges.partition_point(|range| range.end <= bytes.start));
        next.is_some_and(|range| range.start.max(bytes.start) < bytes.end)
    }
}

/// One of the shader's loads, which a step of the plan makes too. A step may stand for several that follow each other.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PlannedLoad {
    pub pc: u32,
    pub step: u32,
    /// Where its first dword goes.
    pub slot: PlanSlot,
    pub bytes: u32,
    /// Whether the shader may make it after a write.
    pub is_late: bool,
}

impl Resolved {
    /// Names the guest memory that the GPU may yet write before the shader runs, in place of what was named before.
    /// From now on, a descriptor that is loaded from there, or through a pointer there, is left to run time: a buffer is
    /// reached by address, and an image or a sampler through the heaps. All others stay in the key.
    ///
    /// The first resolve that meets a new set of such loads analyses the shader again, which allocates. Code, and the
    /// addresses that the shader jumps to, cannot be left to run time.
    pub fn leave_to_run_time(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        self.pending.assign(ranges);
    }

    /// Whether a plan's `unknown_loads` can be any.
    #[inline]
    pub(crate) fn may_have_unknown_loads(&self) -> bool {
        !self.pending.ranges.is_empty() || self.key.is_untraced()
    }
}

impl ResourcePlan {
    /// The pcs of the loads whose results this resolve has taken for known, and must not: those that read pending memory,
    /// and if `with_own_writes`, those that may read what the shader itself has written.
    pub fn unknown_loads<'r>(
        &'r self,
        resolved: &'r Resolved,
        with_own_writes: bool,
    ) -> impl Iterator<Item = u32> + 'r {
        let looks_at_writes = with_own_writes && resolved.key.is_untraced();
        let is_unknown = move |load: &&PlannedLoad| {
            let (step, first_slot) = &self.steps[load.step as usize];
            let all = step.bytes(&resolved.slots);
            let start = all.start.saturating_add(4 * u64::from(load.slot - first_slot));
            let bytes = start..start.saturating_add(load.bytes.into()).min(all.end);
            let is_written = |&written: &u32| resolved.found[written as usize].footprint.meets(&bytes);
            resolved.pending.meets(&bytes) || looks_at_writes && load.is_late && self.written.iter().any(is_written)
        };
        self.loads.iter().filter(is_unknown).map(|load| load.pc)
    }

    /// Makes a key say that the buffers and pointers which may reach pending memory are not bound. For the runner that is
    /// memory which the guest lacks, and only an access by address can fault there.
    #[cfg(feature = "vulkan")]
    pub fn unbind_pending(&self, resolved: &mut Resolved) {
        use super::key::{BufferShape, POINTERS_UNBOUND};
        use super::plan::DescriptorKind;
        use super::resolve::Footprint;

        let Resolved { key, found, arrays, pending, .. } = resolved;
        if !key.is_specific() {
            return;
        }
        let is_pending = |Footprint { range, reach }: &Footprint| {
            let start = reach.start.max(range.address.saturating_add(range.unreached));
            pending.meets(&(start..reach.end.min(range.address.saturating_add(range.size))))
        };
        for (descriptor, _) in self.descriptors.iter().zip(found).filter(|(_, found)| is_pending(&found.footprint)) {
            match descriptor.kind {
                DescriptorKind::Buffer => key.words[descriptor.key_start] |= BufferShape::UNBOUND,
                DescriptorKind::Pointer => key.words[0] |= POINTERS_UNBOUND,
                DescriptorKind::Image | DescriptorKind::Sampler => {}
            }
        }
        if arrays.iter().take(self.tables.len()).any(|table| table.buffers.iter().any(is_pending)) {
            self.drop_buffer_arrays(&mut key.words);
        }
    }
}
