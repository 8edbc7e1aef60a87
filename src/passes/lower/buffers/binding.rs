//! Which traced buffers a Vulkan host binds, and what is then known of each binding.

use super::addressing::{BufferBase, BufferView};
use crate::analysis::{Aliasing, MemoryExtent};
use crate::ir::attr::Input;
use crate::ir::buffer::BoundBuffer;
use crate::ir::{Function, Word};
use crate::isa::v_sharp::FORMAT;
use crate::isa::{Format, FormatLayout, Numeric};
use crate::resources::key::{
    BUFFERS_ALIGNED, BufferShape, DWORDS_ALIGNED, Key, OWN_BINDINGS, POINTERS_UNBOUND, record_end,
};
use crate::resources::plan::{BufferUses, DescriptorKind, ResourcePlan, TracedDescriptor};
use crate::resources::resolve::{records_word, size_word, skew_word};

/// What a Vulkan host can bind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferHost {
    pub max_storage_buffers: u32,
    /// Whether a storage buffer may have about 4 GiB.
    pub binds_any_range: bool,
    /// Whether it converts elements of integers, and whether it may convert other numbers, to its own precision.
    pub integer_texels: bool,
    pub float_texels: bool,
    /// Whether it binds a buffer for the record of a fault.
    pub reports_faults: bool,
}

pub struct Bindings<'p> {
    plan: &'p ResourcePlan,
    key: &'p Key,
    /// For each descriptor, its binding. One that has none is reached by address.
    pub buffers: Vec<Option<BoundBuffer>>,
}

impl<'p> Bindings<'p> {
    /// With no host, or the general key, nothing is bound.
    pub fn new(function: &Function, plan: &'p ResourcePlan, key: &'p Key, host: Option<BufferHost>) -> Self {
        let mut this = Self { plan, key, buffers: Vec::new() };
        let Some(host) = host.filter(|_| key.is_specific()) else { return this };
        this.buffers.resize(plan.descriptors.len(), None);
        let mut room = host.max_storage_buffers.saturating_sub(OWN_BINDINGS);
        let has_formats = plan.descriptors.iter().any(|descriptor| descriptor.uses.formatted);
        let writes_anywhere = has_formats && function.values().any(|value| plan.is_untraced_write(function, value));
        let overlapping = plan.overlapping(key);
        let aliasing = Aliasing { overlapping: &overlapping, distinct_pointers: false };
        let may_change = |number: u32| {
            let reaches =
                |&written: &u32| aliasing.may_share(MemoryExtent::Range(number), MemoryExtent::Range(written));
            has_formats && (writes_anywhere || plan.written.iter().any(reaches))
        };
        // Pointers come first, since the V#s that find no room are loaded through them.
        for kind in [DescriptorKind::Pointer, DescriptorKind::Buffer] {
            for (number, descriptor) in (0..).zip(&plan.descriptors).filter(|(_, it)| it.kind == kind) {
                let bound = match key.part(descriptor) {
                    _ if room == 0 => break,
                    Some(&[layout, access]) => {
                        bound_buffer(number, descriptor, BufferShape([layout, access]), host, may_change(number))
                    }
                    _ if key.has(POINTERS_UNBOUND) => None,
                    _ => Some(BoundBuffer { uncut: 16, holds_all: true, ..BoundBuffer::default() }),
                };
                room -= u32::from(bound.is_some());
                this.buffers[number as usize] = bound;
            }
        }
        for (table, extent, likeness) in plan.buffer_arrays(key) {
            let bound = checked_buffer(likeness.shape, &plan.tables[table as usize].buffer_uses);
            this.buffers.resize(plan.buffer_array(table) as usize, None);
            this.buffers.push(Some(BoundBuffer { holds_all: false, length: Some(extent.length), ..bound }));
        }
        this
    }

    pub fn of(&self, descriptor: u32) -> Option<BoundBuffer> {
        self.buffers.get(descriptor as usize).copied().flatten()
    }

    /// The same buffer, reached through its binding if it has one.
    pub fn bind<'b>(&self, descriptor: u32, buffer: BufferView<'b>) -> BufferView<'b> {
        let Some(bound) = self.of(descriptor) else { return buffer };
        let b = buffer.skew.builder;
        let shape = buffer.shape;
        // The skew has only these bits already. The `and` lets later passes see that.
        let possible = match shape.has(BufferShape::SKEWED) {
            true if self.key.has(DWORDS_ALIGNED) => !3,
            true => !0,
            false if self.key.has(BUFFERS_ALIGNED) => 0,
            false => !15,
        };
        let skew = match possible & self.key.greatest_skew() {
            0 => b.b32(0),
            bits => b.input(Input::Resolved, skew_word(descriptor)).and(bits),
        };
        let uses = &self.plan.descriptors[descriptor as usize].uses;
        BufferView {
            origin: BufferBase::Binding(descriptor, None),
            skew,
            records: b.input(Input::Resolved, records_word(descriptor)),
            last_record_bytes: bound.stays_low.then(|| record_end(&shape.words(), uses).next_multiple_of(4)),
            has_texel_view: bound.format.is_some(),
            ..buffer
        }
    }
}

fn bound_buffer(
    number: u32,
    descriptor: &TracedDescriptor,
    shape: BufferShape,
    host: BufferHost,
    may_change: bool,
) -> Option<BoundBuffer> {
    if shape.has(BufferShape::UNBOUND) || shape.has(BufferShape::HUGE) && !host.binds_any_range {
        return None;
    }
    let format = Format::of_buffer(FORMAT.get(&shape.words()));
    Some(BoundBuffer {
        small_size: shape.has(BufferShape::SMALL).then(|| size_word(number)),
        format: format.filter(|&format| shape.has(BufferShape::FITS_TEXELS) && converts(host, format, may_change)),
        may_change,
        ..checked_buffer(shape, &descriptor.uses)
    })
}

/// What a buffer's shape says of the end of its range.
fn checked_buffer(shape: BufferShape, uses: &BufferUses) -> BoundBuffer {
    // Where the range is not what bounds a buffer, each access that is made lies wholly inside or wholly outside.
    let is_bounded = shape.has(BufferShape::BOUNDED_BY_RANGE);
    let covers_constants = shape.has(BufferShape::COVERS_CONSTANTS);
    let uncut = match is_bounded {
        true if shape.has(BufferShape::SKEWED) || !covers_constants => 4,
        true if uses.granule > 4 => shape.granule().max(4),
        _ => 16,
    };
    BoundBuffer {
        uncut,
        stays_low: shape.has(BufferShape::ENDS_WITH_RECORD),
        holds_all: !uses.vector && (!is_bounded || covers_constants && !uses.varies),
        ..BoundBuffer::default()
    }
}

/// Whether every device has a texel buffer of this format, and it saves the shader some work.
fn converts(host: BufferHost, format: Format, is_written: bool) -> bool {
    use Numeric::{Float, Sint, Snorm, Uint, Unorm};
    let FormatLayout::Plain(widths) = format.layout else { return false };
    let is_required = match (widths, format.numeric) {
        ([8, 8, 8, 8], Unorm | Snorm | Uint | Sint) | ([16, 16, 16, 16], Uint | Sint) => true,
        // The host would round a stored float, where the guest truncates it. The rest are required only for reading.
        ([16, ..], Float) | ([11, 11, 10, 0], Float) | ([10, 10, 10, 2], Unorm | Uint) => !is_written,
        ([8, ..], Unorm | Snorm) | ([8, 8, 0, 0] | [16, 16, 0, 0], Uint | Sint) => !is_written,
        _ => false,
    };
    is_required
        && format.vulkan().is_some()
        && if format.is_integer() { host.integer_texels } else { host.float_texels }
}
