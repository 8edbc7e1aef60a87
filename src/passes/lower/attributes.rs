//! Turns a vertex shader's fetches into Vulkan vertex attributes.
//!
//! An attribute delivers an element's raw bits, in an integer format that every device has. The bounds check and the
//! conversion stay in the shader, so the results are those of the fetch.

use hashbrown::HashMap;

use super::buffers::access::{Results, components, element_format};
use crate::guest::draw_sgprs::{DrawParameter, DrawSgprs, ParameterSource};
use crate::guest::target::Launching;
use crate::interface::stage::Interface;
use crate::ir::attr::{BufferAccess, BufferKind, Input};
use crate::ir::buffer::{DESCRIPTOR, INDEX, OFFSET, SOFFSET};
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Sym, Type, Value, Word};
use crate::isa::v_sharp::{self, bounds};
use crate::resources::VertexAttribute;
use crate::resources::key::{BufferShape, DWORDS_ALIGNED, Key};
use crate::resources::plan::ResourcePlan;
use crate::resources::reach::Term;
use crate::resources::reach::fetch::PlainIndex;
use crate::resources::resolve::records_word;

/// What every Vulkan device allows.
const MOST_ATTRIBUTES: usize = 16;
const LARGEST_STRIDE: u32 = 2048;
/// For each size of an element, the `VkFormat` of unsigned integers that delivers its bits.
const RAW_FORMATS: [(u32, u32); 6] = [(1, 13), (2, 74), (4, 98), (8, 101), (12, 104), (16, 107)];

/// Leaves the fetches that no attribute can do as they are.
pub fn attributes(
    function: &mut Function,
    plan: &ResourcePlan,
    key: &Key,
    parameters: ParameterSource,
) -> Vec<VertexAttribute> {
    let mut fetcher = AttributeFetcher { plan, key, parameters, attributes: Vec::new() };
    // An attribute is read before the shader starts, so it would miss the shader's own stores.
    if function.info.launching() != Launching::Alone
        || !key.has(DWORDS_ALIGNED)
        || Interface::of(function).writes_memory
    {
        return fetcher.attributes;
    }
    let mut tuples: HashMap<Value, [Value; 4]> = HashMap::new();
    function.rewrite(
        |function, value| matches!(function.op(value), Op::BufferLoad | Op::Extract),
        |site| {
            if site.op() == Op::Extract {
                return tuples.get(&site.arg(0).value).map(|parts| site.builder.sym(parts[site.attr() as usize]));
            }
            let results = fetcher.fetch(site)?;
            tuples.insert(site.value, results.map(|result| result.value));
            Some(results[0])
        },
    );
    fetcher.attributes
}

struct AttributeFetcher<'p> {
    plan: &'p ResourcePlan,
    key: &'p Key,
    parameters: ParameterSource,
    attributes: Vec<VertexAttribute>,
}

impl AttributeFetcher<'_> {
    /// Whether an index is the instance's and not the vertex's, and the user SGPR that the binding has to be moved by.
    fn rate(&self, index: PlainIndex, sgprs: DrawSgprs) -> Option<(bool, Option<u32>)> {
        let per_instance = index.terms & Term::Instance.bit() != 0;
        let (id, base, parameter) = match per_instance {
            true => (Term::Instance, Term::BaseInstance, DrawParameter::BaseInstance),
            false => (Term::Vertex, Term::BaseVertex, DrawParameter::BaseVertex),
        };
        let adds_base = index.terms == id.bit() | base.bit();
        let host_adds_base = self.parameters.has_host_bases() && !sgprs.is_empty();
        let sgpr = match (adds_base, host_adds_base) {
            (true, true) => index.user_sgpr,
            (false, false) if index.terms == id.bit() => index.user_sgpr,
            (true, false) if index.user_sgpr.or(index.resolved_word).is_none() => sgprs.of(parameter),
            _ => return None,
        };
        Some((per_instance, sgpr))
    }

    fn fetch<'b>(&mut self, site: Sym<'b>) -> Option<Results<'b>> {
        let b = site.builder;
        let access = BufferAccess::from_attr(site.attr());
        let mask = site.arg(0);
        let keyed = self.plan.keyed_fetch(&b.function(), site.value, self.key);
        let descriptor = match *self.plan.candidates(&b.function(), site.arg(DESCRIPTOR.start).value) {
            [only] => only,
            _ => keyed?.descriptor?,
        };
        let part = self.key.part(&self.plan.descriptors[descriptor as usize])?;
        let shape = BufferShape([part[0], part[1]]);
        let words = shape.words();
        let index = PlainIndex::of(&b.function(), site.arg(INDEX).value, mask.value)?;
        let (per_instance, first_index_sgpr) = self.rate(index, b.function().info.draw_sgprs)?;
        let in_record = site.arg(OFFSET).bits()? as u32;
        let (soffset, offset_word) = match site.arg(SOFFSET).bits() {
            Some(soffset) => (soffset as u32, None),
            None => (keyed?.soffset?, keyed?.soffset_word),
        };
        let offset = in_record.checked_add(soffset)?;
        let stride = v_sharp::STRIDE.get(&words);
        let texel = element_format(access, b.b32(v_sharp::FORMAT.get(&words)));
        let bytes = if access.converts() { texel.bytes().bits()? as u32 } else { access.bytes };
        let &(_, vulkan_format) = RAW_FORMATS.iter().find(|&&(size, _)| size == bytes)?;
        // The shader will only compare the index, so the rule of the V# must not be able to fail on the offset.
        let is_checked_by_index = match v_sharp::OOB_SELECT.get(&words) {
            bounds::INDEX_AND_OFFSET => in_record.saturating_add(bytes) <= stride,
            rule => rule == bounds::INDEX,
        };
        let is_plain = [v_sharp::SWIZZLE_ENABLE, v_sharp::ADD_TID_ENABLE, v_sharp::NOT_A_BUFFER]
            .iter()
            .all(|field| !field.is_set(&words))
            && v_sharp::FORMAT.is_set(&words)
            && !shape.has(BufferShape::EMPTY);
        let fits = (1..=LARGEST_STRIDE).contains(&stride) && (offset | stride).is_multiple_of(bytes.min(4));
        let location = self.attributes.len();
        if access.kind == BufferKind::Scalar
            || !(is_checked_by_index && is_plain && fits)
            || location == MOST_ATTRIBUTES
        {
            return None;
        }
        let location = location as u32;
        self.attributes.push(VertexAttribute {
            location,
            vulkan_format,
            stride,
            per_instance,
            descriptor,
            offset,
            first_index_sgpr,
            first_index_word: index.resolved_word,
            offset_word,
        });

        // A lane whose index is out of bounds gets zeros, whatever the host has fetched for it.
        let is_read = mask.and(site.arg(INDEX).ult(b.input(Input::Resolved, records_word(descriptor))));
        let raw = [0, 1, 2, 3].map(|component| {
            let input = StageInput::Attribute { location: location as u8, component };
            let dword = || is_read.select(b.push(Op::StageInput, Type::B32, input.attr(), &[]), 0);
            if 4 * u32::from(component) < bytes { dword() } else { b.b32(0) }
        });
        if access.signed {
            return Some([raw[0].signed_field(0, 8 * bytes), raw[1], raw[2], raw[3]]);
        }
        Some(if access.converts() { components(raw, &texel, b.b32(v_sharp::DST_SEL.get(&words)), access) } else { raw })
    }
}
