//! Where a Vulkan module finds an op's image and its sampler, and what the key says of each.

use std::array::from_fn;

use crate::analysis::Uniformity;
use crate::interface::views::DescriptorArray;
use crate::ir::{Function, Sym, Word};
use crate::passes::lower::array_indices::{clamped, is_below, may_vary, proved_index, report_past_cut};
use crate::resources::indexing::index_of;
use crate::resources::key::Key;
use crate::resources::plan::ResourcePlan;
use crate::resources::tables::{ImageLikeness, TableTail};

#[derive(Clone, Copy)]
pub enum Source<'b> {
    /// The descriptor with this index in the plan.
    Traced(u32),
    Array(Element<'b>),
    Heap,
}

#[derive(Clone, Copy)]
pub struct Element<'b> {
    pub array: DescriptorArray,
    /// Within the array, in every lane.
    pub index: Sym<'b>,
    /// Whether the guest's own index is.
    pub is_inside: Sym<'b>,
    /// Whether all lanes of a quad have the same.
    pub is_uniform: bool,
}

impl Source<'_> {
    pub fn is_heap(self) -> bool {
        matches!(self, Self::Heap)
    }

    /// Whether the host can take derivatives through it, which needs one descriptor for the whole quad.
    pub fn is_the_same_in_a_quad(self) -> bool {
        matches!(self, Self::Traced(_) | Self::Array(Element { is_uniform: true, .. }))
    }
}

impl<'b> Element<'b> {
    pub fn new(number: u32, length: u32, index: Sym<'b>, is_uniform: bool) -> Self {
        Self {
            array: DescriptorArray { number, length, varies: may_vary(index), is_one_image: false },
            index: clamped(index, length),
            is_inside: if is_below(index, length) { index.bool(true) } else { index.ult(length) },
            is_uniform,
        }
    }
}

#[derive(Clone, Copy)]
pub struct KnownImage<'b> {
    pub source: Source<'b>,
    /// `None` with the general key, and in a heap.
    pub likeness: Option<ImageLikeness>,
}

#[derive(Clone, Copy)]
pub struct KnownSampler<'b> {
    pub source: Source<'b>,
    pub key: Option<[u32; 4]>,
}

/// The tables that a key makes arrays of.
pub struct Arrays<'p> {
    plan: &'p ResourcePlan,
    key: &'p Key,
    /// `None` if there is no array.
    uniformity: Option<Uniformity>,
    reports_faults: bool,
}

impl<'p> Arrays<'p> {
    pub fn new(function: &Function, plan: &'p ResourcePlan, key: &'p Key, reports_faults: bool) -> Self {
        let has_arrays = plan.tables.iter().any(|table| table.array(key.words()).is_some());
        Self { plan, key, uniformity: has_arrays.then(|| Uniformity::new(function)), reports_faults }
    }

    /// An image that is not traced, given the op's mask and the first word of its T#.
    pub fn image<'b>(&self, mask: Sym<'b>, word: Sym<'b>) -> KnownImage<'b> {
        match self.element(mask, word) {
            Some((element, common)) => KnownImage {
                source: Source::Array(element),
                likeness: Some(ImageLikeness::from_words(from_fn(|index| common[index]))),
            },
            None => KnownImage { source: Source::Heap, likeness: None },
        }
    }

    /// The same for a sampler, given the first word of the T# that it is used with too.
    pub fn sampler<'b>(&self, mask: Sym<'b>, word: Sym<'b>, image: Sym<'b>) -> KnownSampler<'b> {
        let function = word.builder.function();
        let place = |word: Sym| Some(&self.plan.tables[self.plan.table_of(&function, word.value)? as usize].place);
        let index = |word: Sym| place(word).and_then(|it| index_of(&function, function.arg(word.value, 1), it));
        let has_other_index = place(word).is_some_and(|it| it.partner.is_some() && index(word) != index(image));
        drop(function);
        match if has_other_index { None } else { self.element(mask, word) } {
            Some((element, common)) => {
                KnownSampler { source: Source::Array(element), key: Some(from_fn(|index| common[index])) }
            }
            None => KnownSampler { source: Source::Heap, key: None },
        }
    }

    /// Also gives the key's words for what the elements have in common.
    fn element<'b>(&self, mask: Sym<'b>, word: Sym<'b>) -> Option<(Element<'b>, &'p [u32])> {
        let uniformity = self.uniformity.as_ref()?;
        let number = self.plan.table_of(&word.builder.function(), word.value)?;
        let table = &self.plan.tables[number as usize];
        let (extent, common) = table.array(self.key.words())?;
        let index = proved_index(word.arg(1), table, extent)?;
        if let (TableTail::Cut(cut), true) = (extent.tail, self.reports_faults) {
            report_past_cut(mask, [index, word.arg(1)], table, cut);
        }
        let is_uniform = uniformity.is_the_same_in_a_quad(&word.builder.function(), index.value);
        Some((Element::new(self.plan.array_number(number), extent.length, index, is_uniform), common))
    }
}
