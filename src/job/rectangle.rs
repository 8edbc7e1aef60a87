//! A rectangle of pixels.

use std::ops::Range;

/// A rectangle of pixels, the same in every layer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Rectangle {
    /// Its first column.
    pub x: u32,
    /// Its first row.
    pub y: u32,
    /// How many columns it has.
    pub width: u32,
    /// How many rows it has.
    pub height: u32,
}

impl Rectangle {
    /// The rectangle whose top left pixel is at `x` and `y`.
    pub const fn new(x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { x, y, width, height }
    }

    #[inline]
    pub(crate) fn spanning(columns: Range<u32>, rows: Range<u32>) -> Self {
        Self::new(columns.start, rows.start, columns.len() as u32, rows.len() as u32)
    }

    #[inline]
    pub(crate) fn columns(self) -> Range<u32> {
        self.x..self.x.saturating_add(self.width)
    }

    #[inline]
    pub(crate) fn rows(self) -> Range<u32> {
        self.y..self.y.saturating_add(self.height)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0
    }

    pub(crate) fn contains(self, [x, y]: [u32; 2]) -> bool {
        self.columns().contains(&x) && self.rows().contains(&y)
    }

    #[inline]
    pub(crate) fn intersection(self, other: Self) -> Self {
        let common = |a: Range<u32>, b: Range<u32>| a.start.max(b.start)..a.end.min(b.end);
        Self::spanning(common(self.columns(), other.columns()), common(self.rows(), other.rows()))
    }

    /// The least rectangle that holds both. Neither is empty.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Self {
        let both = |a: Range<u32>, b: Range<u32>| a.start.min(b.start)..a.end.max(b.end);
        Self::spanning(both(self.columns(), other.columns()), both(self.rows(), other.rows()))
    }
}
