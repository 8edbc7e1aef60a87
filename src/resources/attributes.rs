//! Turns a vertex shader's fetches into Vulkan vertex attributes.
//!
//! An attribute delivers an element's raw bits, in an integer format that every device has. The bounds check and the
//! conversion stay in the shader, so the results are those of the fetch.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::buffer::{DESCRIPTOR, INDEX, OFFSET, Results, SOFFSET, components, element_format};
use super::key::{DWORDS_ALIGNED, Key, Shape};
use super::plan::{Plan, base_address};
use super::resolve::{Resolved, records_word};
use crate::ir::attr::{BufferAccess, BufferKind, Input};
use crate::ir::stage::{Interface, StageInput};
use crate::ir::{Function, Op, Sym, Type, Value, Word};
use crate::isa::v_sharp::{self, bounds};
use crate::target::Stage;

/// What every Vulkan device allows.
const MOST_ATTRIBUTES: usize = 16;
const LARGEST_STRIDE: u32 = 2048;

/// A vertex attribute. Give each a vertex binding of its own, with an attribute offset of 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VertexAttribute {
    /// Its location.
    pub location: u32,
    /// Its `VkFormat`: `R8_UINT`, `R16_UINT`, or `R32_UINT` to `R32G32B32A32_UINT`.
    pub vulkan_format: u32,
    /// The binding's stride.
    pub stride: u32,
    /// Whether the binding's input rate is the instance.
    pub per_instance: bool,
    /// The index of its V# among the [resolved descriptors](Resolved::descriptor).
    pub descriptor: u32,
    /// Its offset in a record.
    pub offset: u32,
    /// The user SGPR that the shader adds to the index, if there is one.
    pub first_index_sgpr: Option<u32>,
}

impl VertexAttribute {
    /// The guest address to bind for one draw. `user_data` is that of its [`Launch`](crate::Launch).
    pub fn address(&self, user_data: &[u32], resolved: &Resolved) -> u64 {
        let base =
            resolved.descriptor(self.descriptor).and_then(|words| words.first_chunk::<4>()).map_or(0, base_address);
        let first =
            self.first_index_sgpr.and_then(|sgpr| user_data.get(sgpr as usize)).map_or(0, |&first| first as i32);
        (base + u64::from(self.offset)).wrapping_add_signed(i64::from(first) * i64::from(self.stride))
    }
}

/// Leaves the fetches that no attribute can do as they are.
pub fn fetch_attributes(function: &mut Function, plan: &Plan, key: &Key) -> Vec<VertexAttribute> {
    let mut fetcher = Fetcher { plan, key, attributes: Vec::new() };
    // An attribute is read before the shader starts, so it would miss the shader's own stores.
    if function.info.stage != Stage::Vertex || !key.has(DWORDS_ALIGNED) || Interface::of(function).writes_memory {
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

struct Fetcher<'p> {
    plan: &'p Plan,
    key: &'p Key,
    attributes: Vec<VertexAttribute>,
}

impl Fetcher<'_> {
    fn fetch<'b>(&mut self, site: Sym<'b>) -> Option<Results<'b>> {
        let (b, access, mask) = (site.builder, BufferAccess::from_attr(site.attr()), site.arg(0));
        let &[descriptor] = self.plan.candidates(&b.function(), site.arg(DESCRIPTOR.start).value) else { return None };
        let part = self.key.part(&self.plan.descriptors[descriptor as usize])?;
        let words = [0, part[0], 0, part[1]];
        let (per_instance, first_index_sgpr) = index_source(&b.function(), site.arg(INDEX).value, mask.value)?;
        let (in_record, soffset) = (site.arg(OFFSET).bits()? as u32, site.arg(SOFFSET).bits()? as u32);
        let (offset, stride) = (in_record.checked_add(soffset)?, v_sharp::STRIDE.get(&words));
        let texel = element_format(access, b.b32(v_sharp::FORMAT.get(&words)));
        let bytes = if access.converts() { texel.bytes().bits()? as u32 } else { access.bytes };
        let vulkan_format =
            [(1, 13), (2, 74), (4, 98), (8, 101), (12, 104), (16, 107)].iter().find(|row| row.0 == bytes)?.1;
        let is_checked_by_index = match v_sharp::OOB_SELECT.get(&words) {
            bounds::INDEX_AND_OFFSET => in_record.saturating_add(bytes) <= stride,
            rule => rule == bounds::INDEX,
        };
        let is_plain = [v_sharp::SWIZZLE_ENABLE, v_sharp::ADD_TID_ENABLE].iter().all(|field| field.get(&words) == 0)
            && v_sharp::FORMAT.get(&words) != 0
            && !Shape([part[0], part[1]]).has(Shape::EMPTY);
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
        });

        let is_read = mask.and(site.arg(INDEX).ult(b.input(Input::Resolved, records_word(descriptor))));
        let raw = [0, 1, 2, 3].map(|component| {
            let input = StageInput::Attribute { location: location as u8, component };
            let dword = || is_read.select(b.push(Op::StageInput, Type::B32, input.attr(), &[]), 0);
            if 4 * u32::from(component) < bytes { dword() } else { b.b32(0) }
        });
        Some(if access.converts() { components(raw, &texel, b.b32(v_sharp::DST_SEL.get(&words)), access) } else { raw })
    }
}

/// Whether an index is the instance's and not the vertex's, and the user SGPR that is added to it.
fn index_source(function: &Function, index: Value, mask: Value) -> Option<(bool, Option<u32>)> {
    let under_mask = |value| match function.matches(value, Op::Select) {
        Some([condition, chosen, _]) if condition == mask => chosen,
        _ => value,
    };
    let rate = |value| match function.stage_input(under_mask(value))? {
        StageInput::VertexIndex => Some(false),
        input => (input == StageInput::InstanceIndex).then_some(true),
    };
    let sgpr = |value| match (function.op(value) == Op::Input).then(|| Input::from_attr(function.attr(value)))? {
        (Input::UserData, number) => Some(number),
        _ => None,
    };
    let Some([a, b]) = function.matches(under_mask(index), Op::Add) else { return Some((rate(index)?, None)) };
    [(a, b), (b, a)].into_iter().find_map(|(index, first)| Some((rate(index)?, Some(sgpr(first)?))))
}
