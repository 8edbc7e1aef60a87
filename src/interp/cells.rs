//! Where a wave keeps each value. A wave's state is an array of 64-bit *cells*, laid out alike in all waves.

use crate::analysis::Uniformity;
use crate::entity::Table;
use crate::ir::{Function, Type, Value};

/// The most dwords that a tuple has.
const TUPLE_DWORDS: usize = 5;

/// Where each value is in a wave's cells: one cell if it is uniform, and otherwise one for each lane.
pub struct CellLayout {
    /// The first cell, and 0 or 1 as the step from lane to lane.
    places: Table<Value, (u32, u32)>,
    pub cells: usize,
    pub lanes: usize,
}

impl CellLayout {
    /// For running `lanes` lanes together.
    pub fn new(function: &Function, lanes: usize) -> Self {
        let uniformity = Uniformity::new(function);
        let mut places = function.table((0, 0));
        let mut cells = 0;
        for value in function.constants().map(|(value, _)| value).chain(function.values()) {
            let varies = !uniformity.is_uniform(value);
            places[value] = (cells as u32, varies.into());
            let parts = if function.ty(value) == Type::Tuple { TUPLE_DWORDS } else { 1 };
            cells += parts * if varies { lanes } else { 1 };
        }
        Self { places, cells, lanes }
    }

    /// The cell of dword `part` of a value, in a lane.
    #[inline]
    pub fn cell(&self, value: Value, part: usize, lane: usize) -> usize {
        let (first, step) = self.places[value];
        first as usize + part * self.width(value) + lane * step as usize
    }

    /// How many lanes have to compute the value.
    #[inline]
    pub fn width(&self, value: Value) -> usize {
        if self.places[value].1 == 0 { 1 } else { self.lanes }
    }
}
