//! A shader's inputs, and each lane's ids.

use super::term::{Home, Linear};
use super::{Lowering, Parts};
use crate::guest::group::GroupWord;
use crate::guest::launch::Row;
use crate::ir::attr::Input;
use crate::ir::{Type, Word};
use crate::x86::layout::{context, frame};
use crate::x86::lir::{Base, Mem};
use crate::x86::slicing::ThreadAxis;

/// Where a lane's id is in the frame.
fn id_offset(axis: ThreadAxis, lane: usize) -> i32 {
    frame!(ids) + (axis as usize * size_of::<Row>() + 4 * lane) as i32
}

impl Lowering<'_> {
    pub fn input(&mut self, attr: u32) -> Parts {
        let (input, index) = Input::from_attr(attr);
        let offset = match input {
            Input::UserData => context!(user_data) + index as i32 % 32 * 4,
            Input::CodeAddress => context!(code_address),
            Input::MergedAddress => context!(merged_addresses) + index as i32 % 4 * 4,
            Input::GroupWord => context!(group_words) + GroupWord::from_index(index) as i32 * 4,
            Input::GroupId => context!(group) + index as i32 % 3 * 4,
            Input::GridThreads => context!(grid_threads) + index as i32 % 3 * 4,
            Input::Resolved | Input::DrawWord | Input::DrawParameter | Input::VolumeWord => {
                return Parts::all(self.b32(0));
            }
            Input::WaveIndex => return Parts::all(self.ids(ThreadAxis::Wave)[0]),
            Input::LaneId => return self.lane_ids(),
            Input::LocalId => return self.ids(ThreadAxis::ALL[index as usize % 3]),
            Input::HasThread => {
                let threads = self.ids(ThreadAxis::Thread);
                let count = self.slicing.info.threads();
                return self.each_part(|this, part| this.compute(&[threads[part]], |w| w[0].ult(count)));
            }
        };
        Parts::all(match input {
            Input::GroupWord | Input::GroupId => self.input_term(input.ty(), Home::Context(offset)),
            _ => self.invariant_input(input.ty(), offset),
        })
    }

    /// Each lane's id on an axis. All slices run the same code, so a part is a constant or a linear term only if that
    /// fits every slice. Otherwise it is loaded from the frame.
    pub fn ids(&mut self, axis: ThreadAxis) -> Parts {
        let slicing = self.slicing;
        let width = self.width() as usize;
        let ids: Vec<u32> = (0..slicing.slices * slicing.lanes()).map(|thread| slicing.id(axis, thread)).collect();
        let slices = || ids.chunks(slicing.lanes() as usize);
        let bound = |this: &mut Self, term, lanes: std::ops::Range<usize>| {
            let ids = || slices().flat_map(|slice| &slice[lanes.clone()]).map(|&id| u64::from(id));
            this.bound(term, ids().fold(0, |ones, id| ones | id), ids().max().unwrap_or(0));
            term
        };
        let base = |this: &mut Self, lane: usize| {
            if slices().all(|slice| slice[lane] == ids[lane]) {
                return this.b32(ids[lane]);
            }
            let term = this.input_term(Type::B32, Home::Frame(id_offset(axis, lane)));
            bound(this, term, lane..lane + 1)
        };
        let first_base = base(self, 0);
        self.each_part(|this, part| {
            let first = part * width;
            let lanes = part * width..(part + 1) * width;
            let steps = |stride: &u32| {
                slices()
                    .all(|slice| (0..).zip(&slice[lanes.clone()]).all(|(lane, &id)| id == slice[first] + stride * lane))
            };
            let term = if let Some(stride) = [0, 1].into_iter().find(steps) {
                let distance = |slice: &[u32]| slice[first].wrapping_sub(slice[0]);
                let shared = slices().all(|slice| distance(slice) == distance(&ids));
                let (base, offset) = if shared { (first_base, distance(&ids)) } else { (base(this, first), 0) };
                this.linear_term(Type::B32, Linear { base: Some(base), offset: offset.into(), stride: stride.into() })
            } else {
                this.load_dwords(Mem::new(Base::Frame, id_offset(axis, first)))
            };
            bound(this, term, lanes)
        })
    }

    /// The first lane of each part in its wave.
    pub fn first_lanes(&mut self) -> Parts {
        let last = self.slicing.info.wave.lanes().saturating_sub(self.slicing.lanes());
        let first = if last == 0 {
            self.b32(0)
        } else {
            self.input_term(Type::B32, Home::Frame(id_offset(ThreadAxis::Lane, 0)))
        };
        self.bound(first, last.into(), last.into());
        self.each_part(|this, part| {
            let distance = part as u32 * this.width();
            this.compute(&[first], |w| w[0].add(distance))
        })
    }

    pub fn lane_ids(&mut self) -> Parts {
        let firsts = self.first_lanes();
        self.each_part(|this, part| {
            let first = this.terms[firsts[part]];
            let term = this.linear_term(Type::B32, Linear { stride: 1, ..first.linear.unwrap_or(Linear::ZERO) });
            let within = u64::from(this.width() - 1);
            this.bound(term, first.bounds.possible | within, first.bounds.max + within);
            term
        })
    }
}
