//! The rows through which a vertex or pixel shader gets its inputs and gives its outputs.

use super::term::{Home, Term};
use super::{Lowering, Parts};
use crate::guest::launch::Row;
use crate::guest::target::Launching;
use crate::ir::{Function, Op, OpSet, Type, Word};
use crate::x86::layout::context;
use crate::x86::lir::{Base, Mem};
use crate::x86::slicing::ThreadAxis;

/// What a wave of quads does with one row.
#[derive(Clone, Copy, Default)]
pub struct RowUse {
    is_read: bool,
    writes: u32,
    /// Some write is not on every way through the function.
    may_be_skipped: bool,
}

impl RowUse {
    /// For each row up to the last that is used.
    pub fn all(function: &Function) -> Vec<Self> {
        let returns = function.blocks.keys().filter(|&block| function.op(function.exit(block)) == Op::Return);
        let returns: Vec<_> = returns.collect();
        let mut rows = Vec::new();
        for value in function.find(OpSet::of(&[Op::ReadSlot, Op::WriteSlot])) {
            let index = function.attr(value) as usize;
            rows.resize(rows.len().max(index + 1), Self::default());
            if function.op(value) == Op::ReadSlot {
                rows[index].is_read = true;
            } else {
                rows[index].writes += 1;
                rows[index].may_be_skipped |= returns != [function.block(value)];
            }
        }
        rows
    }

    /// Whether its one write can give the other lanes their zeros too.
    fn is_written_whole(self) -> bool {
        !self.is_read && self.writes == 1 && !self.may_be_skipped
    }
}

impl Lowering<'_> {
    pub fn runs_quads(&self) -> bool {
        self.slicing.info.launching() == Launching::InQuads
    }

    /// Finds this slice's lanes among the blocks of rows, and clears its outputs. Waves of quads follow one another
    /// through the blocks, and two waves of 32 lanes share each. Rust has made sure that every block has every row.
    pub fn enter_block_of_rows(&mut self) {
        self.row_uses = RowUse::all(self.function);
        self.lir.block_rows = self.row_uses.len();
        let slots = self.input_term(Type::B64, Home::Context(context!(slots)));
        let fields = [context!(group), context!(first_wave), context!(block_bytes)];
        let [group, first_wave, block_bytes] = fields.map(|field| self.input_term(Type::B32, Home::Context(field)));
        let lanes = self.slicing.info.wave.lanes();
        let first_lane = self.first_lanes()[0];
        let start = self.compute(&[slots, group, first_wave, block_bytes, first_lane], |w| {
            let lane = w[1].sub(w[2]).shl(lanes.ilog2()).add(w[4]);
            w[0].add(lane.shr(6).mul(w[3]).add(lane.and(63).shl(2)).pack(0))
        });
        self.first_row = Base::Register(self.scalar(start));

        let (all, zero) = (self.constant(Type::Bool, 1), self.b32(0));
        for (index, row) in (0..).zip(self.row_uses.clone()) {
            if row.writes > 0 && !row.is_read && !row.is_written_whole() {
                for part in 0..self.slicing.parts {
                    self.store_dwords(self.part_of_row(index, part as usize), all, zero);
                }
            }
        }
    }

    pub fn read_slot(&mut self, index: u32) -> Parts {
        if !self.runs_quads() {
            let row = self.slot(index, context!(zeros));
            return self.each_part(|this, part| this.load_dwords(row.plus(4 * part as u32 * this.width())));
        }
        self.each_part(|this, part| {
            let row = this.part_of_row(index, part);
            if this.row_uses[index as usize].writes > 0 {
                return this.load_dwords(row);
            }
            // A row that never changes is read at each use, and takes no register in between.
            let term = this.term(Type::B32);
            this.terms[term].home = Some(Home::Row(row.offset));
            term
        })
    }

    pub fn write_slot(&mut self, index: u32, masks: Parts, data: Parts) -> Parts {
        if !self.runs_quads() {
            let row = self.slot(index, context!(sink));
            return self.each_part(|this, part| {
                this.store_dwords(row.plus(4 * part as u32 * this.width()), masks[part], data[part]);
                data[part]
            });
        }
        self.each_part(|this, part| {
            this.write_row(index, this.part_of_row(index, part), masks[part], data[part]);
            data[part]
        })
    }

    fn write_row(&mut self, index: u32, to: Mem, mask: Term, data: Term) {
        let whole = if self.row_uses[index as usize].is_written_whole() {
            self.masked(mask, data)
        } else if self.is_avx512() || self.bits(mask).is_some() {
            return self.store_dwords(to, mask, data);
        } else {
            // AVX2's masked store is slow on AMD's processors, and no other thread has these rows.
            let old = self.load_dwords(to);
            self.select(mask, data, old)
        };
        let all = self.constant(Type::Bool, 1);
        self.store_dwords(to, all, whole);
    }

    fn part_of_row(&self, index: u32, part: usize) -> Mem {
        Mem::new(self.first_row, 0).plus(index * size_of::<Row>() as u32 + 4 * part as u32 * self.width())
    }

    /// This slice's lanes of a slot, or the context's `substitute` row if the caller gave too few.
    fn slot(&mut self, index: u32, substitute: i32) -> Mem {
        let slots = self.input_term(Type::B64, Home::Context(context!(slots)));
        let count = self.input_term(Type::B32, Home::Context(context!(slot_count)));
        let substitute = self.pointer_term(Mem::new(Base::Context, substitute));
        // A slot has a row for each wave.
        let first_row = index * self.slicing.info.waves();
        let wave = self.ids(ThreadAxis::Wave)[0];
        let row = self.compute(&[count, slots, substitute, wave], |w| {
            let row = w[3].add(first_row);
            row.ult(w[0]).select(w[1].add(row.mul(size_of::<Row>() as u32).pack(0)), w[2])
        });
        let row = self.scalar(row);
        let first = self.first_lanes()[0];
        self.indexed(Mem::new(Base::Register(row), 0), first, 2)
    }
}
