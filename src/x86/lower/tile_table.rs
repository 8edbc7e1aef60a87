//! Lookups in the table of tiling modes.

use regalloc2::RegClass;

use super::Lowering;
use super::invariants::Section;
use super::term::Term;
use crate::ir::{Type, Word};
use crate::isa::tiling::{Entry, ROW_LIMIT};
use crate::x86::codes;
use crate::x86::lir::{Arg, Base, InstKind, Mem, Size};

impl Lowering<'_> {
    /// `Op::TileTable`. The row and each digit are masked here, and the table has room for whatever then remains.
    pub fn tile_table(&mut self, entry: Entry, row: Term, index: Term) -> Term {
        let row = self.compute(&[row], |w| w[0].and(ROW_LIMIT - 1));
        let mut sum = self.b32(0);
        for place in 0..entry.digits {
            let digit = self.compute(&[index], |w| w[0].shr(3 * place));
            let word = self.one_of_eight(row, entry.word + 8 * place, digit);
            sum = self.compute(&[sum, word], |w| w[0].xor(w[1]));
        }
        sum
    }

    /// Word `row + first + digit % 8` of the table.
    fn one_of_eight(&mut self, row: Term, first: u32, digit: Term) -> Term {
        let masked = self.compute(&[digit], |w| w[0].and(7));
        if !self.is_uniform(row) {
            // The lanes have T#s of their own.
            let words = self.compute(&[row, masked], |w| w[0].add(w[1]));
            let table = Mem::new(Base::Register(self.scalar(self.tile_table)), 0).plus(4 * first);
            let args = [Arg::Mem(table), self.register(words)];
            let gathered = self.define(InstKind::Gather, RegClass::Vector, Size::Full, &args);
            return self.vector_term(Type::B32, gathered);
        }
        if self.is_uniform(masked) {
            let eight = self.eight_words(row, first);
            let word = self.indexed(eight, masked, 2);
            return self.load_uniform(word, 4);
        }
        // AVX2's permutation reads only three bits of each index, but AVX-512's reads four.
        let picks = self.register(if self.is_avx512() { masked } else { digit });
        let eight = match self.terms[row].section {
            Some(section) => self.kept_words(section, row, first),
            None => self.eight_words(row, first),
        };
        let picked = self.lanes(codes::PERMUTE, &[picks, Arg::Mem(eight)]);
        self.vector_term(Type::B32, picked)
    }

    /// Where the words from `row + first` on are, for a uniform row.
    fn eight_words(&mut self, row: Term, first: u32) -> Mem {
        let start = self.compute(&[self.tile_table, row], |w| w[0].add(w[1].shl(2).pack(0)));
        Mem::new(Base::Register(self.scalar(start)), 0).plus(4 * first)
    }

    /// A copy of them, which needs no pointer.
    fn kept_words(&mut self, section: Section, row: Term, first: u32) -> Mem {
        if let Some(&copy) = self.tile_words.get(&(row, first)) {
            return copy;
        }
        let copy = self.reserve(4 * self.width());
        self.in_section(Some(section), |this| {
            let from = this.eight_words(row, first);
            let (all, words) = (this.constant(Type::Bool, 1), this.load_dwords(from));
            this.store_dwords(copy, all, words);
        });
        self.tile_words.insert((row, first), copy);
        copy
    }
}
