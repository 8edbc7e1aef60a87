//! Gives each vertex fetch the operands that the key has for it, so that the module reads no table to find them.

use crate::guest::draw_sgprs::DrawParameter;
use crate::ir::attr::Input;
use crate::ir::buffer::{DESCRIPTOR, INDEX, OFFSET, SOFFSET};
use crate::ir::stage::StageInput;
use crate::ir::{Builder, Function, Op, Sym, Word};
use crate::resources::reach::Term;
use crate::resources::reach::fetch::PlainIndex;
use crate::resources::{Key, ResourcePlan};

/// A number that is added to an index costs a push constant, so it is taken from resolving only `for_attributes`.
pub fn fetches(function: &mut Function, plan: &ResourcePlan, key: &Key, for_attributes: bool) {
    function.rewrite(
        |function, value| function.op(value) == Op::BufferLoad,
        |site| {
            let b = site.builder;
            let fetch = plan.keyed_fetch(&b.function(), site.value, key)?;
            let set = |user: Sym, operand: usize, value: Sym| {
                if user.arg(operand).bits().is_none() {
                    b.function_mut().args_mut(user.value)[operand] = value.value;
                }
            };
            if let Some(descriptor) = fetch.descriptor {
                set(site.arg(DESCRIPTOR.start), 1, b.b32(descriptor));
            }
            if let Some(offset) = fetch.offset {
                set(site, OFFSET, b.b32(offset));
            }
            if let Some(soffset) = fetch.soffset {
                // The word has no low bits. The `and` lets later passes see that.
                let far = fetch.soffset_word.map(|word| b.input(Input::Resolved, word).and(!3).add(soffset));
                set(site, SOFFSET, far.unwrap_or(b.b32(soffset)));
            }
            let is_plain = PlainIndex::of(&b.function(), site.arg(INDEX).value, site.arg(0).value).is_some();
            if let Some(terms) = fetch.terms
                && !is_plain
                && (for_attributes || fetch.first_index_word.is_none())
            {
                let mut index = fetch.first_index_word.map(|word| b.input(Input::Resolved, word));
                for term in Term::ALL.into_iter().filter(|term| terms & term.bit() != 0) {
                    let value = value_of(b, term);
                    index = Some(index.map_or(value, |index| index.add(value)));
                }
                set(site, INDEX, index?);
            }
            None
        },
    );
}

fn value_of(b: &Builder, term: Term) -> Sym<'_> {
    let sgpr = |parameter| {
        let sgpr = b.function().info.draw_sgprs.of(parameter);
        sgpr.map_or(b.b32(0), |sgpr| b.input(Input::UserData, sgpr))
    };
    match term {
        Term::Vertex => b.stage_input(StageInput::VertexIndex),
        Term::Instance => b.stage_input(StageInput::InstanceIndex),
        Term::BaseVertex => sgpr(DrawParameter::BaseVertex),
        Term::BaseInstance => sgpr(DrawParameter::BaseInstance),
    }
}
