//! Constants in uniform buffers, which some hosts read much faster than storage buffers.

use hashbrown::HashMap;
use rspirv::spirv::{Op as Spv, StorageClass};

use super::emitter::{SpirvEmitter, Vals};
use super::interface::ModuleInterface;
use super::memory::low_bits;
use super::value::{Val, ValKind};
use super::{Feature, Resource, RuntimeWord};
use crate::analysis::maximum;
use crate::ir::attr::{Access, Space};
use crate::ir::buffer::SMALL_BUFFER;
use crate::ir::{Function, Op, OpSet, Value, Word};

/// For each binding that becomes a uniform buffer, its size.
pub fn choose_uniforms(function: &Function, interface: &ModuleInterface) -> HashMap<u32, u32> {
    let profile = &interface.options.profile;
    // Only the host can keep an access inside what is really bound, since a uniform buffer tells no length.
    if !(interface.options.uniform_buffers && profile.robust_buffers) {
        return HashMap::new();
    }
    // A buffer that one of its accesses rules out gets a size that no host has.
    let mut sizes: HashMap<u32, u32> = HashMap::new();
    for load in function.find(OpSet::of(&[Op::Load])) {
        let access = Access::from_attr(function.attr(load));
        if access.space != Space::Buffer || function.memory.is_array(access) {
            continue;
        }
        let address = function.arg(load, 1);
        let facts = function.memory.buffer(access.binding);
        let shared = interface.demand.sharing.of_buffer(access.binding);
        let is_constant = access.scalar && !access.coherent && !shared.changes && !shared.is_coherent;
        let is_checked = profile.rdna_buffers || facts.holds_all || facts.small_size.is_some();
        let end = match maximum(function, address).saturating_add(access.bytes) {
            _ if !(is_constant && is_checked && low_bits(function, address).modulus == 16) => u32::MAX,
            end if facts.small_size.is_some() => end.min(SMALL_BUFFER),
            end => end,
        };
        let size = sizes.entry(access.binding).or_default();
        *size = end.max(*size);
    }
    let mut chosen: Vec<_> =
        sizes.into_iter().filter(|&(_, size)| size <= SMALL_BUFFER.min(profile.max_uniform_range & !15)).collect();
    chosen.sort_unstable();
    chosen.truncate(profile.max_uniform_buffers as usize);
    chosen.into_iter().map(|(binding, size)| (binding, size.next_multiple_of(16))).collect()
}

impl<'w> SpirvEmitter<'w> {
    /// One copy of a load from a uniform buffer of `bytes`.
    pub(super) fn load_uniform(&mut self, load: Value, copy: usize, mask: Val<'w>, bytes: u32) -> Vals<'w> {
        let Self { writer, function, interface, .. } = *self;
        let access = Access::from_attr(function.attr(load));
        let facts = function.memory.buffer(access.binding);
        let address = function.arg(load, 1);
        let residue = low_bits(function, address).residue;
        let class = StorageClass::Uniform;
        writer.feature(Feature::RobustBuffers);
        let (variable, _) =
            interface.opaque(Resource::UniformBuffer { descriptor: access.binding, bytes }, false, |binding| {
                let array =
                    writer.aggregate(Spv::TypeArray, &[writer.type_of(ValKind::Quad), writer.uint(bytes / 16).id()]);
                let block = interface.block_type(array, 16, 0);
                (interface.descriptor(binding, class, block), block)
            });
        let read = |kind: ValKind, indices: &[Val]| {
            let chain: Vec<_> =
                [variable, writer.uint(0).id()].into_iter().chain(indices.iter().map(|it| it.uint_id())).collect();
            writer.load(kind, writer.typed(Spv::AccessChain, writer.pointer_type(class, writer.type_of(kind)), &chain))
        };

        // Other hosts round the range up, so there the module compares each dword with its true size.
        let size = facts.small_size.filter(|_| !writer.profile.rdna_buffers && !facts.holds_all);
        let size = size.map(|word| interface.runtime_word(RuntimeWord::Resolved(word)).shr(2));
        let row = if size.is_some() || residue + access.bytes > 16 {
            self.get(address, copy).shr(4)
        } else {
            self.quotient(address, copy, 16)
        };
        // No later row may wrap around to the buffer's start.
        let is_bounded = maximum(function, address) < SMALL_BUFFER;
        let row = if residue + access.bytes > 16 && !is_bounded { row.umin(SMALL_BUFFER / 16) } else { row };
        let is_vector = residue == 0 && access.bytes == 16 && (writer.profile.rdna_buffers || facts.uncut == 16);
        let vector = is_vector.then(|| read(ValKind::Quad, &[row]));
        let is_inside = |dword: u32| size.map_or(writer.bool(true), |size| row.shl(2).add(dword).ult(size));
        let all_inside = is_vector.then(|| is_inside(0));
        let mut dwords = Vals::new();
        for dword in residue / 4..(residue + access.bytes) / 4 {
            let loaded = match vector {
                Some(vector) => vector.component(dword),
                None => read(ValKind::Uint, &[row.add(dword / 4), writer.uint(dword % 4)]),
            };
            dwords.push(mask.and(all_inside.unwrap_or_else(|| is_inside(dword))).select(loaded, 0));
        }
        dwords
    }
}
