//! Replaces the `buffer_` ops with plain accesses, given what a key says of their descriptors.

pub(super) mod access;
mod addressing;
mod array;
mod binding;
mod ring;

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::ir::attr::{Access, Input, Space};
use crate::ir::buffer::{DESCRIPTOR, is_buffer_op};
use crate::ir::{Function, Op, Sym, Type, Value, Word};
use crate::isa::v_sharp::{BASE_HIGH, FORMAT, NUM_RECORDS, STRIDE};
use crate::resources::key::{BufferShape, DWORDS_ALIGNED, Key, POINTERS_ALIGNED};
use crate::resources::plan::{PointerLoad, ResourcePlan};
use crate::resources::resolve::skew_word;
use crate::resources::strip_traces;
use access::{Results, lower_access};
use addressing::{BufferBase, BufferView, plus};
use binding::Bindings;

pub use binding::BufferHost;
pub use ring::through_ring;

/// Lowers with no knowledge of any descriptor. The interpreter can then run the function, wherever in the pipeline
/// it was taken from before `buffers`.
pub fn general_buffers(function: &mut Function) {
    buffers(function, &ResourcePlan::default(), &Key::default(), None);
}

/// `key` must be one that the plan accepts. With no `host`, every buffer is reached by address.
pub fn buffers(function: &mut Function, plan: &ResourcePlan, key: &Key, host: Option<BufferHost>) {
    let reports_faults = host.is_some_and(|host| host.reports_faults);
    let lowering = BufferLowering { plan, key, bindings: Bindings::new(function, plan, key, host), reports_faults };
    let mut tuples: HashMap<Value, [Value; 4]> = HashMap::new();
    function.rewrite(
        |function, value| match function.op(value) {
            Op::Extract => function.op(function.arg(value, 0)) == Op::BufferLoad,
            Op::Load => lowering.is_traced_load(function, value),
            op => is_buffer_op(op),
        },
        |site| match site.op() {
            Op::Extract => Some(site.builder.sym(tuples[&site.arg(0).value][site.attr() as usize])),
            Op::Load => {
                lowering.traced_load(site);
                None
            }
            _ => {
                let results = lowering.buffer_op(site);
                if site.ty() == Type::Tuple {
                    tuples.insert(site.value, results.map(|result| result.value));
                }
                Some(results[0])
            }
        },
    );
    if host.is_some() && key.is_specific() {
        align_pointers(function, &plan.aligned_raw_pointers(key));
        function.memory.buffers = lowering.bindings.buffers.iter().map(|bound| bound.unwrap_or_default()).collect();
    }
    // `images` needs the traces of images, and strips them in its turn.
    if !plan.has_images {
        strip_traces(function);
    }
}

/// Clears the low bits of pointers that have none, so that later passes can see it.
fn align_pointers(function: &mut Function, pointers: &[(Value, u32)]) {
    if pointers.is_empty() {
        return;
    }
    let alignment_of = |value| pointers.iter().find(|&&(pointer, _)| pointer == value).map(|&(_, alignment)| alignment);
    function.rewrite(
        |_, value| alignment_of(value).is_some(),
        |pointer| {
            let low_bits = u64::from(alignment_of(pointer.value)? - 1);
            let args: SmallVec<[Value; 2]> = pointer.args().iter().map(|arg| arg.value).collect();
            let copy = pointer.builder.push(pointer.op(), pointer.ty(), pointer.attr(), &args);
            Some(copy.and(copy.constant(copy.ty(), copy.ty().ones() - low_bits)))
        },
    );
}

struct BufferLowering<'p> {
    plan: &'p ResourcePlan,
    key: &'p Key,
    bindings: Bindings<'p>,
    reports_faults: bool,
}

impl BufferLowering<'_> {
    /// The descriptors that a first word may belong to, each with its part of the key. The `traced` op's second
    /// operand says which it is. There are none if the word is not traced or the key is general.
    fn candidates(&self, word: Sym<'_>) -> SmallVec<[(u32, &[u32]); 4]> {
        let set = self.plan.candidates(&word.builder.function(), word.value);
        let part = |&descriptor: &u32| Some((descriptor, self.key.part(&self.plan.descriptors[descriptor as usize])?));
        set.iter().filter_map(part).collect()
    }

    fn buffer_op<'b>(&self, site: Sym<'b>) -> Results<'b> {
        let b = site.builder;
        let mask = site.arg(0);
        let words: [Sym; 4] = std::array::from_fn(|index| site.arg(DESCRIPTOR.start + index));
        let mut candidates = self.candidates(words[0]);
        if candidates.is_empty() {
            let by_address = || lower_access(site, mask, buffer_at_address(words, false, None));
            return self.through_array(site).unwrap_or_else(by_address);
        }
        let constant_ends =
            candidates.iter().map(|&(descriptor, _)| self.plan.descriptors[descriptor as usize].uses.constant_end);
        let constant_end = constant_ends.min().unwrap_or_default();
        // By address, the code reads the base and the size from the V#. So candidates with equal keys need only one
        // copy.
        let shares_code = self.bindings.buffers.is_empty()
            && candidates.len() > 1
            && candidates.iter().all(|(_, part)| *part == candidates[0].1);
        if shares_code {
            candidates.truncate(1);
        }
        let lowered = candidates.iter().map(|&(descriptor, part)| {
            let shape = BufferShape([part[0], part[1]]);
            let least_records = if shape.has(BufferShape::COVERS_CONSTANTS) { constant_end.max(1) } else { 1 };
            let at_address =
                buffer_at_address(words, self.key.has(DWORDS_ALIGNED), (!shares_code).then_some(descriptor));
            let mut buffer = BufferView { fields: shape.0.map(|word| b.b32(word)), shape, least_records, ..at_address };
            buffer = self.bindings.bind(descriptor, buffer);
            if shape.has(BufferShape::EMPTY) {
                buffer.records = b.b32(0);
                buffer.least_records = 0;
            }
            if candidates.len() == 1 {
                return lower_access(site, mask, buffer);
            }
            let is_chosen = words[0].arg(1).eq(descriptor);
            let results = lower_access(site, mask.and(is_chosen), buffer);
            // A format can give ones where no memory is read, so the results of the other candidates are cleared before
            // all are merged with `or`.
            results.map(|result| if result.value == Function::ZERO { result } else { is_chosen.select(result, 0) })
        });
        lowered
            .reduce(|all, one| std::array::from_fn(|index| all[index].folded_or(one[index])))
            .unwrap_or([b.b32(0); 4])
    }

    /// Whether it is a scalar load whose range resolving knows, and which does not say so yet.
    fn is_traced_load(&self, function: &Function, load: Value) -> bool {
        self.key.is_specific()
            && Access::from_attr(function.attr(load)).range().is_none()
            && (self.plan.pointer_load(load).is_some() || self.plan.table_loads.binary_search(&load).is_ok())
    }

    /// Gives the load its range or its binding. It changes in place, so that its `extract`s stay.
    fn traced_load(&self, load: Sym) {
        let b = load.builder;
        let access = Access::from_attr(load.attr());
        let (access, address) = match self.plan.pointer_load(load.value) {
            Some(PointerLoad { descriptor, offset, .. }) if self.bindings.of(descriptor).is_some() => {
                let offset = match self.key.has(POINTERS_ALIGNED) {
                    true => b.b32(offset),
                    false => plus(b.input(Input::Resolved, skew_word(descriptor)), b.b32(offset)).and(!3),
                };
                (Access { space: Space::Buffer, binding: descriptor, ..access }, offset)
            }
            Some(PointerLoad { descriptor, .. }) => (access.in_range(Some(descriptor)), load.arg(1)),
            None => (access.in_range(Some(self.plan.table_range())), load.arg(1)),
        };
        let args = [load.arg(0).value, address.value];
        b.function_mut().redefine(load.value, Op::Load, access.attr(), &args);
    }
}

/// The V# that the code has in `words`.
fn buffer_at_address<'b>(words: [Sym<'b>; 4], is_aligned: bool, descriptor: Option<u32>) -> BufferView<'b> {
    let low = if words[0].op() == Op::Traced { words[0].arg(0) } else { words[0] };
    let (low, skew) = if is_aligned { (low, low.b32(0)) } else { (low.and(!3), low.and(3)) };
    let origin = BufferBase::Address(low.pack(words[BASE_HIGH.dword].and(BASE_HIGH.mask())), descriptor);
    BufferView {
        origin,
        skew,
        records: words[NUM_RECORDS.dword],
        fields: [words[STRIDE.dword], words[FORMAT.dword]],
        shape: BufferShape([0; 2]),
        least_records: 0,
        last_record_bytes: None,
        has_texel_view: false,
    }
}
