//! A chain of selects that chooses among invariants by a small number, such as a level's place in its image. It becomes a
//! table in the thread's memory, and one permutation for each vector of that.

use iced_x86::Code;
use smallvec::SmallVec;

use super::invariants::Section;
use super::term::Term;
use super::{Lowering, Parts};
use crate::analysis::Uses;
use crate::ir::{Function, Op, Type, Value, Word};
use crate::x86::codes;
use crate::x86::lir::{Arg, InstKind, Mem, Size};

const MOST_ENTRIES: usize = 16;

/// A shorter chain takes no longer than a permutation.
const LEAST_LINKS: usize = 3;

/// `select(index == key, chosen, otherwise)`
struct Link {
    index: Value,
    key: u64,
    chosen: Value,
    otherwise: Value,
}

impl Link {
    fn of(function: &Function, value: Value) -> Option<Self> {
        let [condition, chosen, otherwise] = function.matches(value, Op::Select)?;
        let [index, key] = function.matches(condition, Op::Eq)?;
        let key = function.bits(key)?;
        let is_b32 = [value, index].iter().all(|&value| function.ty(value) == Type::B32);
        is_b32.then_some(Self { index, key, chosen, otherwise })
    }
}

impl Lowering<'_> {
    /// The select as a lookup, if it is the last of such a chain. `tidy` then drops the selects before it.
    pub fn look_up(&mut self, select: Value) -> Option<Parts> {
        let function = self.function;
        let index = Link::of(function, select)?.index;
        let link = |value| Link::of(function, value).filter(|link| link.index == index);
        let chain = std::iter::successors(link(select), |outer| link(outer.otherwise));
        let chain: SmallVec<[Link; MOST_ENTRIES]> = chain.take(MOST_ENTRIES).collect();
        if chain.len() < LEAST_LINKS || self.uniformity.is_uniform(index) {
            return None;
        }
        let indices = self.parts(index);
        let greatest = indices[..self.slicing.parts as usize].iter().map(|&term| self.terms[term].bounds.max).max()?;
        let users = self.uses.get_or_insert_with(|| Uses::new(function)).of(select);
        let goes_on = users.iter().any(|&user| link(user).is_some_and(|outer| outer.otherwise == select));
        if greatest >= MOST_ENTRIES as u64 || goes_on {
            return None;
        }

        // The first link with its key decides an entry. Each has to be one invariant for all parts.
        let mut entries = SmallVec::<[Term; MOST_ENTRIES]>::new();
        for key in 0..=greatest {
            let link = chain.iter().find(|link| link.key == key);
            let entry = link.map_or(chain[chain.len() - 1].otherwise, |link| link.chosen);
            if !self.uniformity.is_uniform(entry) {
                return None;
            }
            entries.push(self.parts(entry)[0]);
        }
        let table = self.keep_table(self.section_of(&entries)?, &entries);
        Some(self.each_part(|this, part| this.entry_of(table, entries.len() as u32, indices[part])))
    }

    fn keep_table(&mut self, section: Section, entries: &[Term]) -> Mem {
        let table = self.reserve(4 * MOST_ENTRIES as u32);
        self.in_section(Some(section), |this| {
            for (index, &entry) in (0..).zip(entries) {
                let entry = Arg::Use(this.scalar(entry), Size::Dword);
                this.push(InstKind::Plain(Code::Mov_rm32_r32), &[Arg::Mem(table.plus(4 * index)), entry]);
            }
        });
        table
    }

    fn entry_of(&mut self, table: Mem, entries: u32, index: Term) -> Term {
        let (picks, width) = (self.register(index), self.width());
        let mut in_vector = |first: u32| {
            let picked = self.lanes(codes::PERMUTE, &[picks, Arg::Mem(table.plus(4 * first))]);
            self.vector_term(Type::B32, picked)
        };
        let low = in_vector(0);
        if entries <= width {
            return low;
        }
        let high = in_vector(width);
        self.compute(&[index, low, high], |w| w[0].slt(width).select(w[1], w[2]))
    }
}
