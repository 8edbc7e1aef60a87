//! A vertex fetch's part of the key.
//!
//! A fetch is a vector load whose index comes from the vertex's or the instance's. Its V#, its offsets and its choice of
//! index may come from a table. With those in the key, it is as plain as one that the compiler knew all about.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{NodeIndex, Span, Term, spans_of};
use crate::guest::draw_sgprs::DrawParameter;
use crate::ir::attr::Input;
use crate::ir::buffer::DESCRIPTOR;
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Value};
use crate::resources::{Key, ResourcePlan};

/// The key holds the offsets below this. A greater `soffset` is rather a place in a buffer than in a record, and may be
/// new in each draw.
const NEAR: u32 = 1 << 12;
/// Stands for a field of the key that resolving does not know.
const UNKNOWN: u32 = 0xffff;

/// A fetch that has an operand which only resolving can make plain.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Fetch {
    /// The index of its `traced` op.
    pub(super) site: u32,
    /// As in `Accesses`.
    pub(super) operands: [NodeIndex; 4],
    /// Whether its index may have a number beside its terms.
    pub(super) has_first_index: bool,
    pub(super) key_start: usize,
}

impl Fetch {
    pub const KEY_WORDS: usize = 2;

    /// Writes its part of the key, and gives its words of `Resolved::words`: the number that is added to the index, and
    /// the part of `soffset` that the key lacks.
    #[inline]
    pub fn resolve(&self, spans: &[Span], key: &mut [u32]) -> [u32; 3] {
        let [number, index, offset, soffset] = spans_of(self.operands, spans);
        let sum = index.sum.filter(|sum| self.has_first_index || sum.number == 0);
        let terms = sum.and_then(|sum| sum.terms()).filter(|&terms| terms != 0);
        let offset = offset.number().filter(|&offset| offset < NEAR);
        let soffset = soffset.number();
        let keyed_soffset = soffset.map(|soffset| if soffset < NEAR { soffset } else { NEAR | (soffset & 3) });
        let pair = |low: Option<u32>, high: Option<u32>| low.unwrap_or(UNKNOWN) | high.unwrap_or(UNKNOWN) << 16;
        key[self.key_start..][..Self::KEY_WORDS]
            .copy_from_slice(&[pair(terms, number.number()), pair(offset, keyed_soffset)]);
        [sum.map_or(0, |sum| sum.number), soffset.unwrap_or(0) & !3, 0]
    }

    /// Makes its part of the key say nothing.
    pub fn clear(&self, key: &mut [u32]) {
        key[self.key_start..][..Self::KEY_WORDS].fill(u32::MAX);
    }
}

/// What a key says of a fetch. Each `word` is an index into `Resolved::words`.
#[derive(Debug, Clone, Copy)]
pub struct KeyedFetch {
    /// The one of its descriptors that it goes through.
    pub descriptor: Option<u32>,
    /// The set of the terms of its index, and the word that is added to them.
    pub terms: Option<u32>,
    pub first_index_word: Option<u32>,
    pub offset: Option<u32>,
    /// Its `soffset`, and the word that is added to that. The word is a multiple of 4.
    pub soffset: Option<u32>,
    pub soffset_word: Option<u32>,
}

impl ResourcePlan {
    /// What a key says of a `buffer_load`, if that is one of the plan's fetches.
    pub fn keyed_fetch(&self, function: &Function, load: Value, key: &Key) -> Option<KeyedFetch> {
        let traced = Some(function.arg(load, DESCRIPTOR.start)).filter(|&word| function.op(word) == Op::Traced)?;
        let place = self.reach.fetches.binary_search_by_key(&function.attr(traced), |fetch| fetch.site).ok()?;
        let fetch = &self.reach.fetches[place];
        let part = key.words().get(fetch.key_start..)?.first_chunk::<{ Fetch::KEY_WORDS }>()?;
        let [[terms, descriptor], [offset, soffset]] =
            part.map(|word| [word & 0xffff, word >> 16].map(|field| (field != UNKNOWN).then_some(field)));
        // The words of the fetches follow those of the descriptors.
        let first_word = 3 * (self.descriptors.len() + place) as u32;
        Some(KeyedFetch {
            descriptor: descriptor.filter(|descriptor| self.candidates(function, traced).contains(descriptor)),
            terms,
            first_index_word: fetch.has_first_index.then_some(first_word),
            offset,
            soffset: soffset.map(|soffset| soffset % NEAR),
            soffset_word: soffset.filter(|&soffset| soffset >= NEAR).map(|_| first_word + 1),
        })
    }
}

impl Term {
    /// The term that a value is.
    pub fn of(function: &Function, value: Value) -> Option<Self> {
        match (function.stage_input(value), function.draw_parameter(value)) {
            (Some(StageInput::VertexIndex), _) => Some(Self::Vertex),
            (Some(StageInput::InstanceIndex), _) => Some(Self::Instance),
            (_, Some(DrawParameter::BaseVertex)) => Some(Self::BaseVertex),
            (_, Some(DrawParameter::BaseInstance)) => Some(Self::BaseInstance),
            _ => None,
        }
    }
}

/// An index that the code spells as a sum of terms, and of at most one word that is the same in the whole draw.
#[derive(Debug, Clone, Copy, Default)]
pub struct PlainIndex {
    /// The set of its terms.
    pub terms: u32,
    pub user_sgpr: Option<u32>,
    pub resolved_word: Option<u32>,
}

impl PlainIndex {
    /// `mask` has the lanes in which the index is used.
    pub fn of(function: &Function, index: Value, mask: Value) -> Option<Self> {
        const MOST_PARTS: usize = 16;
        let mut this = Self::default();
        let mut parts: SmallVec<[Value; 4]> = SmallVec::from_slice(&[index]);
        for _ in 0..MOST_PARTS {
            let Some(part) = parts.pop() else { return Some(this) };
            if let Some(term) = Term::of(function, part).filter(|term| this.terms & term.bit() == 0) {
                this.terms |= term.bit();
                continue;
            }
            let has_word = this.user_sgpr.or(this.resolved_word).is_some();
            match (function.op(part), function.args(part)) {
                (Op::Add, operands) => parts.extend_from_slice(operands),
                (Op::Select, &[condition, chosen, _]) if condition == mask => parts.push(chosen),
                (Op::Input, _) if !has_word && function.draw_parameter(part).is_none() => {
                    match Input::from_attr(function.attr(part)) {
                        (Input::UserData, sgpr) => this.user_sgpr = Some(sgpr),
                        (Input::Resolved, word) => this.resolved_word = Some(word),
                        _ => return None,
                    }
                }
                _ => return None,
            }
        }
        None
    }
}
