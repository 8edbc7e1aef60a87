//! Where in its buffer each access goes, as far as a launch tells.
//!
//! Tracing writes down how the operands of each access follow from the words that resolving knows, and from the ids
//! that the draw's counts bound. Resolving computes a [`Span`] for each of those steps. That gives the bytes of each
//! buffer that can be reached, and the operands of [vertex fetches](fetch).

mod build;
pub mod fetch;
mod span;

pub use build::{Knowledge, ReachDraft};
pub use span::{Span, Term};

use serde::{Deserialize, Serialize};

use super::plan::PlanSlot;
use crate::guest::launch::IdBounds;
use crate::isa::Format;
use crate::isa::v_sharp::{self, bounds};
use fetch::Fetch;
use span::{Rule, Sum};

/// The index of a [`Node`].
type NodeIndex = u16;

/// One step towards an operand. It reads only earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Node {
    Fixed(Span),
    /// A word that the plan computes.
    Known(PlanSlot),
    Vertex,
    Instance,
    /// The workgroup's id along an axis.
    Workgroup(u8),
    Combine(Rule, [NodeIndex; 2]),
    Select([NodeIndex; 3]),
}

impl Node {
    fn operands_mut(&mut self) -> &mut [NodeIndex] {
        match self {
            Self::Combine(_, operands) => operands,
            Self::Select(operands) => operands,
            _ => &mut [],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum AccessKind {
    Scalar,
    Vector,
    /// A vector access whose size is that of the V#'s format.
    Element,
}

/// The accesses through one descriptor whose operands differ only by a constant in the offset.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Accesses {
    descriptor: u32,
    kind: AccessKind,
    /// The number of the descriptor that is chosen, the index, the offset and `soffset`.
    operands: [NodeIndex; 4],
    /// The least constant, and the greatest with its access's size. An element's size is still to be added.
    first: u32,
    end: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReachPlan {
    nodes: Vec<Node>,
    /// Sorted by descriptor.
    accesses: Vec<Accesses>,
    /// For each descriptor and for the end, where its `accesses` start.
    starts: Vec<u32>,
    /// By rising `Fetch::site`.
    pub fetches: Vec<Fetch>,
}

/// The offset of the first byte that may be reached, and that of the byte after the last.
const EVERYTHING: [u32; 2] = [0, u32::MAX];

impl ReachPlan {
    /// Fills `spans` with that of each node.
    #[inline]
    pub fn run(&self, slots: &[u32], ids: &IdBounds, spans: &mut Vec<Span>) {
        spans.resize(self.nodes.len(), Span::ANY);
        let spans = &mut spans[..];
        let vertex = Span::of_term(Term::Vertex, ids.vertices);
        let instance = Span::of_term(Term::Instance, [0, ids.last_instance]);
        // Bounds are lost where a step may wrap. They are found again once the terms have cancelled but for one.
        let recover = |span: Span| match span.sum.filter(|_| span.greatest == u32::MAX) {
            Some(Sum { number, factors: [1, 0, 0, 0] }) => vertex.combine(Rule::Add, Span::exactly(number)),
            Some(Sum { number, factors: [0, 1, 0, 0] }) => instance.combine(Rule::Add, Span::exactly(number)),
            _ => span,
        };
        for (index, node) in self.nodes.iter().enumerate() {
            let of = |operand: NodeIndex| spans[usize::from(operand)];
            spans[index] = match *node {
                Node::Fixed(span) => span,
                Node::Known(slot) => Span::exactly(slots[slot as usize]),
                Node::Vertex => vertex,
                Node::Instance => instance,
                Node::Workgroup(axis) => Span::between(0, ids.last_workgroup[usize::from(axis)]),
                Node::Combine(rule, [a, b]) => recover(of(a).combine(rule, of(b))),
                Node::Select([condition, yes, no]) => of(condition).select(of(yes), of(no)),
            };
        }
    }

    /// The offsets from its base between which the shader may reach the buffer of a descriptor with these words.
    #[inline]
    pub fn reached(&self, descriptor: usize, words: &[u32; 4], spans: &[Span]) -> [u32; 2] {
        let own = match self.starts.get(descriptor..descriptor + 2) {
            Some(&[start, end]) if start < end => &self.accesses[start as usize..end as usize],
            _ => return EVERYTHING,
        };
        let [mut first, mut end] = [u32::MAX, 0];
        for accesses in own {
            let Some([start, after]) = accesses.reached(words, spans) else { continue };
            first = first.min(start);
            end = end.max(after);
        }
        [first.min(end), end]
    }
}

impl Accesses {
    /// `None` if they reach nothing.
    #[inline]
    fn reached(&self, words: &[u32; 4], spans: &[Span]) -> Option<[u32; 2]> {
        let [number, index, offset, soffset] = spans_of(self.operands, spans);
        let size = match self.kind {
            AccessKind::Element => Format::of_buffer(v_sharp::FORMAT.get(words)).map_or(0, Format::bytes),
            AccessKind::Scalar | AccessKind::Vector => 0,
        };
        let mut start = u64::from(offset.least) + u64::from(self.first);
        let mut end = u64::from(offset.greatest) + u64::from(self.end) + u64::from(size);
        if end > u32::MAX.into() {
            return Some(EVERYTHING);
        }

        // A module may make a scalar load before it knows which descriptor is chosen, so those always count.
        if self.kind != AccessKind::Scalar {
            let is_chosen = (number.least..=number.greatest).contains(&self.descriptor);
            let [first_index, last_index] = indices(index, words).filter(|_| is_chosen)?;
            let stride = u64::from(v_sharp::STRIDE.get(words));
            if v_sharp::SWIZZLE_ENABLE.is_set(words) {
                // The dwords of a group of records are interleaved.
                let shift = v_sharp::INDEX_STRIDE.get(words) + 3;
                start = ((first_index >> shift) * stride + (start & !3)) << shift;
                end = ((last_index >> shift) * stride + end.next_multiple_of(4) + 1) << shift;
            } else {
                start += first_index * stride;
                end += last_index * stride;
            }
        }
        // An offset that wraps may land anywhere.
        let start = start + u64::from(soffset.least);
        Some(u32::try_from(end + u64::from(soffset.greatest)).map_or(EVERYTHING, |end| [start as u32, end]))
    }
}

#[inline]
fn spans_of([a, b, c, d]: [NodeIndex; 4], spans: &[Span]) -> [&Span; 4] {
    let of = |operand: NodeIndex| &spans[usize::from(operand)];
    [of(a), of(b), of(c), of(d)]
}

/// The least and the greatest index that pass a V#'s check, if any does.
#[inline]
fn indices(index: &Span, words: &[u32; 4]) -> Option<[u64; 2]> {
    const LAST_LANE: u32 = 63;
    let lane = if v_sharp::ADD_TID_ENABLE.is_set(words) { LAST_LANE } else { 0 };
    let [first, mut last] = index.greatest.checked_add(lane).map_or(EVERYTHING, |last| [index.least, last]);
    let is_checked = match v_sharp::OOB_SELECT.get(words) {
        bounds::INDEX | bounds::INDEX_AND_OFFSET => true,
        bounds::RAW => v_sharp::SWIZZLE_ENABLE.is_set(words) && v_sharp::STRIDE.is_set(words),
        _ => false,
    };
    if is_checked {
        last = last.min(v_sharp::NUM_RECORDS.get(words).checked_sub(1)?);
    }
    (first <= last).then_some([first.into(), last.into()])
}
