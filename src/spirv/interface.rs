//! What a module gets from outside: bindings, run-time words, built-in variables and on-chip memory.
//!
//! Each is declared when first used, so bindings are numbered and push constants ordered by first use.

use std::cell::{Cell, RefCell};

use hashbrown::HashMap;
use rspirv::spirv::{BuiltIn, Capability, Decoration, Op as Spv, Scope, StorageClass};
use smallvec::SmallVec;

use super::demand::ValueNeeds;
use super::sharing::Shared;
use super::value::{Val, ValKind};
use super::writer::{Id, ModuleWriter};
use super::{Binding, Feature, Note, Resource, RuntimeWord, SpirvOptions};
use crate::ir::Word;
use crate::ir::attr::DrawBuffer;

/// A variable that is an array, or a block that holds one.
#[derive(Clone, Copy)]
pub struct Array {
    variable: Id,
    element_pointer: Id,
    in_block: bool,
    /// If the variable is an array of blocks, the type of one.
    block: Id,
    /// Which of those it stands for, and whether that may vary.
    buffer: Option<(Id, bool)>,
}

impl Array {
    fn new(variable: Id, element_pointer: Id, in_block: bool) -> Self {
        Self { variable, element_pointer, in_block, block: 0, buffer: None }
    }

    /// One of an array of buffers.
    pub fn of_buffer(self, index: Val, varies: bool) -> Self {
        let writer = index.writer;
        let varies = varies && !index.is_constant();
        if !index.is_constant() {
            writer.require(Capability::StorageBufferArrayDynamicIndexing, Feature::StorageBufferArrays);
        }
        if varies {
            writer.capability(Capability::ShaderNonUniform);
            writer.require(Capability::StorageBufferArrayNonUniformIndexing, Feature::StorageBufferIndexing);
        }
        Self { buffer: Some((index.uint_id(), varies)), ..self }
    }

    /// The number of elements in a storage buffer.
    pub fn length(self, writer: &ModuleWriter) -> Val<'_> {
        let block = match self.buffer {
            Some(_) => self.chain(writer, writer.pointer_type(StorageClass::StorageBuffer, self.block), &[]),
            None => self.variable,
        };
        writer.op(Spv::ArrayLength, ValKind::Uint, &[block, 0])
    }

    /// A pointer to an element.
    pub fn at(self, index: Val) -> Id {
        let writer = index.writer;
        let index = index.uint_id();
        if self.in_block {
            self.chain(writer, self.element_pointer, &[writer.uint(0).id(), index])
        } else {
            self.chain(writer, self.element_pointer, &[index])
        }
    }

    fn chain(self, writer: &ModuleWriter, ty: Id, indices: &[Id]) -> Id {
        let mut operands: SmallVec<[Id; 4]> = SmallVec::from_slice(&[self.variable]);
        operands.extend(self.buffer.map(|(index, _)| index));
        operands.extend_from_slice(indices);
        let pointer = writer.typed(Spv::AccessChain, ty, &operands);
        if self.buffer.is_some_and(|(_, varies)| varies) {
            writer.decorate(pointer, Decoration::NonUniform, &[]);
        }
        pointer
    }
}

/// What a view of a buffer is an array of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Element {
    /// An unsigned integer of 1, 2 or 8 bytes.
    Integer(u32),
    /// One to four dwords. Three take the room of four.
    Dwords(u32),
}

impl Element {
    pub fn of_bytes(bytes: u32) -> Self {
        if matches!(bytes, 1 | 2 | 8) { Self::Integer(bytes) } else { Self::Dwords(bytes / 4) }
    }

    pub fn stride(self) -> u32 {
        match self {
            Self::Integer(bytes) => bytes,
            Self::Dwords(count) => 4 * count.next_power_of_two(),
        }
    }
}

/// The on-chip arrays of dwords.
#[derive(Clone, Copy)]
pub enum OnChip {
    Lds,
    /// An invocation's copy of LDS, in a stage with no workgroup. See `passes::pixel_lds`.
    OwnLds,
    Scratch,
    Registers,
    /// Makes 64-bit atomics in LDS indivisible.
    Lock,
    /// See `SpirvEmitter::reconvene`.
    LastBusyRound,
    Exports,
}

#[derive(Default)]
pub struct Declared {
    pub bindings: Vec<Binding>,
    /// First those in push constants, then those in the overflow buffer.
    pub words: Vec<RuntimeWord>,
    pub shared_bytes: u32,
    binding_indices: HashMap<Resource, usize>,
    word_indices: HashMap<RuntimeWord, u32>,
    /// For each of the bindings that is a buffer, its variables.
    views: Vec<SmallVec<[(Element, Array); 2]>>,
    /// The block types of those.
    block_types: Vec<(Element, Id)>,
    /// Images, samplers and heaps: each one's variable, and the type of one descriptor.
    opaque: HashMap<Resource, (Id, Id)>,
    built_ins: Vec<(BuiltIn, Id)>,
    on_chip: [Option<Array>; 7],
}

pub struct ModuleInterface<'w> {
    pub writer: &'w ModuleWriter,
    pub options: &'w SpirvOptions,
    pub demand: &'w ValueNeeds,
    declared: RefCell<Declared>,
    push_constants: Cell<Option<Array>>,
    clock: Cell<Option<Id>>,
    /// See `count_turns_after_misses`.
    pub turns_after_miss: Cell<Option<Id>>,
}

impl<'w> ModuleInterface<'w> {
    pub fn new(writer: &'w ModuleWriter, options: &'w SpirvOptions, demand: &'w ValueNeeds) -> Self {
        Self {
            writer,
            options,
            demand,
            declared: RefCell::default(),
            push_constants: Cell::new(None),
            clock: Cell::new(None),
            turns_after_miss: Cell::new(None),
        }
    }

    /// Lists a resource in the reflection if it is new, and gives its binding number.
    pub fn bind(&self, resource: Resource, written: bool) -> u32 {
        let Declared { bindings, binding_indices, views, .. } = &mut *self.declared.borrow_mut();
        let index = *binding_indices.entry(resource).or_insert(bindings.len());
        if index == bindings.len() {
            let binding = self.options.first_binding.wrapping_add(index as u32);
            bindings.push(Binding { binding, resource, written });
            views.push(SmallVec::new());
        }
        bindings[index].written |= written;
        bindings[index].binding
    }

    /// Declares a variable of type `pointee` at a binding number.
    pub fn descriptor(&self, binding: u32, class: StorageClass, pointee: Id) -> Id {
        let variable = self.writer.global(class, pointee);
        self.writer.decorate(variable, Decoration::DescriptorSet, &[self.options.descriptor_set]);
        self.writer.decorate(variable, Decoration::Binding, &[binding]);
        variable
    }

    /// The variable of an image, a sampler or a heap, and the type of one descriptor. `declare` is given its binding
    /// number if it is new.
    pub fn opaque(&self, resource: Resource, written: bool, declare: impl FnOnce(u32) -> (Id, Id)) -> (Id, Id) {
        let binding = self.bind(resource, written);
        let known = self.declared.borrow().opaque.get(&resource).copied();
        if let Some(known) = known {
            return known;
        }
        let declared = declare(binding);
        self.declared.borrow_mut().opaque.insert(resource, declared);
        declared
    }

    /// Decorates a guest's storage image.
    pub fn decorate_writable(&self, variable: Id) {
        // Even a resource that is only read may overlap one that is written.
        self.writer.decorate(variable, Decoration::Aliased, &[]);
        if self.demand.has_coherent_images || self.demand.sharing.images_are_coherent {
            self.writer.decorate(variable, Decoration::Coherent, &[]);
        }
    }

    /// The unsigned type of 1, 2, 4 or 8 bytes, or four dwords.
    pub fn element_type(&self, bytes: u32) -> Id {
        let writer = self.writer;
        let (capability, feature) = match bytes {
            1 => (Capability::StorageBuffer8BitAccess, Feature::Storage8),
            2 => (Capability::StorageBuffer16BitAccess, Feature::Storage16),
            4 => return writer.type_of(ValKind::Uint),
            8 => return writer.type_of(ValKind::Long),
            _ => return writer.type_of(ValKind::Quad),
        };
        writer.require(capability, feature);
        writer.intern(Spv::TypeInt, &[8 * bytes, 0])
    }

    /// A block around an array that starts at `offset`.
    pub fn block_type(&self, array: Id, stride: u32, offset: u32) -> Id {
        let block = self.writer.aggregate(Spv::TypeStruct, &[array]);
        self.writer.decorate(array, Decoration::ArrayStride, &[stride]);
        self.writer.decorate(block, Decoration::Block, &[]);
        self.writer.decorate_member(block, 0, Decoration::Offset, &[offset]);
        block
    }

    /// A storage buffer as an array of `element_type(bytes)`.
    pub fn storage(&self, resource: Resource, bytes: u32, written: bool) -> Array {
        self.view(resource, Element::of_bytes(bytes), written)
    }

    /// A storage buffer as an array of such elements. All its views are variables at one binding.
    pub fn view(&self, resource: Resource, element: Element, written: bool) -> Array {
        let writer = self.writer;
        let binding = self.bind(resource, written);
        let index = binding.wrapping_sub(self.options.first_binding) as usize;
        if let Some(&(_, view)) = self.declared.borrow().views[index].iter().find(|(other, _)| *other == element) {
            return view;
        }
        let ty = match element {
            Element::Integer(bytes) => self.element_type(bytes),
            Element::Dwords(count) => writer.type_of(ValKind::dwords(count as usize)),
        };
        let class = StorageClass::StorageBuffer;
        let block = self.storage_block_type(element, ty);
        let pointee = match resource {
            Resource::BufferArray { length, .. } => writer.intern(Spv::TypeArray, &[block, writer.uint(length).id()]),
            _ => block,
        };
        let variable = self.descriptor(binding, class, pointee);
        let view = Array { block, ..Array::new(variable, writer.pointer_type(class, ty), true) };
        self.declared.borrow_mut().views[index].push((element, view));
        view
    }

    /// The block type that all storage buffers with such elements share.
    fn storage_block_type(&self, element: Element, ty: Id) -> Id {
        let known = self.declared.borrow().block_types.iter().find(|(other, _)| *other == element).copied();
        if let Some((_, block)) = known {
            return block;
        }
        let block = self.block_type(self.writer.aggregate(Spv::TypeRuntimeArray, &[ty]), element.stride(), 0);
        self.declared.borrow_mut().block_types.push((element, block));
        block
    }

    /// Says of a buffer's views what may change it, which is known only once it has all of them.
    fn decorate_views(&self, resource: Resource, views: &[(Element, Array)]) {
        let shared = match resource {
            Resource::Buffer(descriptor) => self.demand.sharing.of_buffer(descriptor),
            // Two of its elements may be the same buffer.
            Resource::BufferArray { array, .. } => {
                let shared = self.demand.sharing.of_buffer(array);
                Shared { is_aliased: shared.changes, ..shared }
            }
            Resource::Temporary => self.demand.sharing.of_buffer(DrawBuffer::Temporary.access(4).binding),
            Resource::Gds => self.demand.sharing.of_gds(),
            _ if resource.is_report() => Shared { changes: true, ..Shared::default() },
            Resource::Lds { .. } => Shared { changes: true, is_coherent: true, ..Shared::default() },
            _ => Shared::default(),
        };
        for (_, view) in views {
            self.decorate_shared(view.variable, shared, views.len() == 1);
        }
    }

    /// Decorates a variable for a buffer, which may be the only one at its binding.
    pub fn decorate_shared(&self, variable: Id, shared: Shared, is_alone: bool) {
        let is_only_way = is_alone && !shared.is_aliased;
        let decorations = [
            (Decoration::NonWritable, !shared.changes),
            (Decoration::Restrict, is_only_way),
            (Decoration::Aliased, shared.changes && !is_only_way),
            (Decoration::Coherent, shared.is_coherent),
        ];
        for (decoration, _) in decorations.into_iter().filter(|&(_, applies)| applies) {
            self.writer.decorate(variable, decoration, &[]);
        }
    }

    /// One of the on-chip arrays, which has `dwords` if it is new.
    pub fn on_chip(&self, which: OnChip, dwords: u32) -> Array {
        let writer = self.writer;
        let Declared { on_chip, shared_bytes, .. } = &mut *self.declared.borrow_mut();
        *on_chip[which as usize].get_or_insert_with(|| {
            let class = if matches!(which, OnChip::OwnLds | OnChip::Scratch | OnChip::Registers) {
                StorageClass::Private
            } else {
                StorageClass::Workgroup
            };
            if class == StorageClass::Workgroup {
                *shared_bytes += 4 * dwords;
            }
            let element = writer.type_of(ValKind::Uint);
            let variable = writer.global(class, writer.aggregate(Spv::TypeArray, &[element, writer.uint(dwords).id()]));
            Array::new(variable, writer.pointer_type(class, element), false)
        })
    }

    /// The input variable for a built-in of type `pointee`.
    pub fn built_in_variable(&self, built_in: BuiltIn, pointee: Id) -> Id {
        let built_ins = &mut self.declared.borrow_mut().built_ins;
        if let Some(&(_, variable)) = built_ins.iter().find(|(other, _)| *other == built_in) {
            return variable;
        }
        let variable = self.writer.global(StorageClass::Input, pointee);
        self.writer.decorate(variable, Decoration::BuiltIn, &[built_in as u32]);
        built_ins.push((built_in, variable));
        variable
    }

    pub fn built_in(&self, built_in: BuiltIn, kind: ValKind) -> Val<'w> {
        self.writer.load(kind, self.built_in_variable(built_in, self.writer.type_of(kind)))
    }

    /// How many run-time words fit in push constants.
    pub fn push_capacity(&self) -> u32 {
        self.options.push_constant_bytes / 4
    }

    pub fn runtime_word(&self, word: RuntimeWord) -> Val<'w> {
        let writer = self.writer;
        let index = {
            let Declared { words, word_indices, .. } = &mut *self.declared.borrow_mut();
            let index = *word_indices.entry(word).or_insert(words.len() as u32);
            if index as usize == words.len() {
                words.push(word);
            }
            index
        };
        let pointer = if let Some(index) = index.checked_sub(self.push_capacity()) {
            self.storage(Resource::Overflow, 4, false).at(writer.uint(index))
        } else {
            let array = self.push_constants.get().unwrap_or_else(|| {
                let element_pointer = writer.pointer_type(StorageClass::PushConstant, writer.type_of(ValKind::Uint));
                Array::new(writer.fresh(), element_pointer, true)
            });
            self.push_constants.set(Some(array));
            array.at(writer.uint(index))
        };
        writer.load(ValKind::Uint, pointer)
    }

    /// A b64 that never runs backwards; with `whole_subgroup`, the same in every lane.
    pub fn clock(&self, whole_subgroup: bool) -> Val<'w> {
        let writer = self.writer;
        if !writer.profile.clock {
            writer.note(Note::Clock);
            let counter = self.clock.get().unwrap_or_else(|| writer.local(ValKind::Pair));
            self.clock.set(Some(counter));
            let time = writer.load(ValKind::Pair, counter).add(1).cast(ValKind::Pair);
            writer.store(counter, time);
            return time;
        }
        writer.capability(Capability::ShaderClockKHR);
        writer.extension("SPV_KHR_shader_clock");
        writer.feature(Feature::Clock);
        let subgroup = writer.uint(Scope::Subgroup as u32).id();
        let time = writer.op(Spv::ReadClockKHR, ValKind::Pair, &[subgroup]);
        if !whole_subgroup {
            return time;
        }
        writer.capability(Capability::GroupNonUniformBallot);
        writer.op(Spv::GroupNonUniformBroadcastFirst, ValKind::Pair, &[subgroup, time.id()])
    }

    /// Decorates the buffers, and declares the push constants, whose number is known only now.
    pub fn finish(&self) -> Declared {
        let writer = self.writer;
        let declared = self.declared.take();
        for (binding, views) in declared.bindings.iter().zip(&declared.views) {
            self.decorate_views(binding.resource, views);
        }
        if let Some(Array { variable, .. }) = self.push_constants.get() {
            let count = writer.uint(self.push_capacity().min(declared.words.len() as u32));
            let array = writer.aggregate(Spv::TypeArray, &[writer.type_of(ValKind::Uint), count.id()]);
            let block = self.block_type(array, 4, self.options.push_constant_offset);
            writer.define_global(variable, StorageClass::PushConstant, block);
        }
        declared
    }
}
