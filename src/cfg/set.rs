//! Sets of 32-bit numbers. An operation gives a set that holds every true result, and perhaps more.

use std::rc::Rc;

/// The most values that are taken one by one from a set.
pub(super) const MAX_LISTED: usize = 4096;
/// The most values that an operation on two sets, or a join, may give.
const MAX_COMBINED: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum NumberSet {
    /// `count` values, wrapping around. A count of `u32::MAX` stands for a run with no end.
    Run { first: u32, step: u32, count: u32 },
    /// Sorted, with at least two values.
    List(Rc<[u32]>),
}

/// The numbers from `first` up to `last`. It may wrap around, so it serves for signed numbers too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Interval {
    pub first: u32,
    pub last: u32,
}

impl Interval {
    /// One less than its length.
    fn width(self) -> u32 {
        self.last.wrapping_sub(self.first)
    }

    fn contains(self, value: u32) -> bool {
        value.wrapping_sub(self.first) <= self.width()
    }

    /// All other numbers. Where there are none it gives all numbers, which is too many and so safe.
    pub fn complement(self) -> Self {
        Self { first: self.last.wrapping_add(1), last: self.first.wrapping_sub(1) }
    }

    /// Its multiples of `alignment`, which is a power of two.
    fn multiples(self, alignment: u32) -> NumberSet {
        let skipped = self.first.wrapping_neg() % alignment;
        let count = (self.width().saturating_sub(skipped) / alignment).saturating_add(1);
        match count {
            u32::MAX => NumberSet::ANY,
            _ => NumberSet::Run { first: self.first.wrapping_add(skipped), step: alignment, count },
        }
    }
}

impl NumberSet {
    pub const ANY: Self = Self::Run { first: 0, step: 1, count: u32::MAX };

    pub const fn one(first: u32) -> Self {
        Self::Run { first, step: 0, count: 1 }
    }

    /// The multiples of `step` from zero to `last`.
    pub fn up_to(last: u32, step: u32) -> Self {
        Self::Run { first: 0, step, count: (last / step).saturating_add(1) }
    }

    /// The values that have no bit outside `mask`.
    pub fn under_mask(mask: u32) -> Self {
        let run = Self::up_to(mask, 1 << (mask.trailing_zeros() & 31));
        let count = 1u64 << mask.count_ones();
        if count > MAX_COMBINED as u64 || count == run.len() as u64 {
            return run;
        }
        // Subtracting one and masking again steps through those values from the greatest down.
        Self::collect(std::iter::successors(Some(mask), |value| Some(value.checked_sub(1)? & mask)))
    }

    pub fn collect(values: impl Iterator<Item = u32>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable();
        values.dedup();
        match values[..] {
            [] => Self::ANY,
            [only] => Self::one(only),
            _ => Self::List(values.into()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Run { count, .. } => *count as usize,
            Self::List(values) => values.len(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        (0..self.len()).map(move |index| match self {
            Self::Run { first, step, .. } => first.wrapping_add(step.wrapping_mul(index as u32)),
            Self::List(values) => values[index],
        })
    }

    pub fn single(&self) -> Option<u32> {
        self.iter().next().filter(|_| self.len() == 1)
    }

    /// Whether the values are few enough to be tested, and all pass.
    pub fn all(&self, test: impl Fn(u32) -> bool) -> bool {
        self.len() <= MAX_LISTED && self.iter().all(test)
    }

    /// Multiplies by `scale`, then adds `offset`.
    pub fn affine(&self, scale: u32, offset: u32) -> Self {
        let apply = |value: u32| value.wrapping_mul(scale).wrapping_add(offset);
        match *self {
            Self::Run { first, step, count } if scale != 0 => {
                Self::Run { first: apply(first), step: step.wrapping_mul(scale), count }
            }
            Self::Run { .. } => Self::one(offset),
            Self::List(_) => Self::collect(self.iter().map(apply)),
        }
    }

    /// Applies `operation` to all pairs, if they are few.
    pub fn combine(&self, other: &Self, operation: impl Fn(u32, u32) -> u32 + Copy) -> Option<Self> {
        let pairs = self.iter().flat_map(|a| other.iter().map(move |b| operation(a, b)));
        match (self.single(), other.single()) {
            (Some(a), Some(b)) => Some(Self::one(operation(a, b))),
            _ => (self.len().saturating_mul(other.len()) <= MAX_COMBINED).then(|| Self::collect(pairs)),
        }
    }

    pub fn add(&self, other: &Self) -> Self {
        match (self.single(), other.single()) {
            (Some(offset), _) => other.affine(1, offset),
            (_, Some(offset)) => self.affine(1, offset),
            _ => self.combine(other, u32::wrapping_add).unwrap_or(Self::ANY),
        }
    }

    pub fn union(&self, other: &Self) -> Option<Self> {
        if self == other {
            return Some(self.clone());
        }
        if self.len().max(other.len()) > MAX_COMBINED {
            return None;
        }
        let union = Self::collect(self.iter().chain(other.iter()));
        (union.len() <= MAX_COMBINED).then(|| if union.len() == self.len() { self.clone() } else { union })
    }

    /// The values that lie in `interval`, as a passed compare leaves them.
    pub fn within(&self, interval: Interval) -> Self {
        let (first, step, count) = match *self {
            Self::Run { first, step, count } if count as usize > MAX_COMBINED => (first, step, count),
            _ if self.iter().all(|value| interval.contains(value)) => return self.clone(),
            // No wave takes this path, so any answer is right.
            _ if !self.iter().any(|value| interval.contains(value)) => return self.clone(),
            _ => return Self::collect(self.iter().filter(|&value| interval.contains(value))),
        };
        // A run of neighbours is an interval too. Intervals meet in one piece unless each holds the other's start.
        let own = Interval { first, last: first.wrapping_add(count - 1) };
        let from = |start: u32| {
            let width = own.last.wrapping_sub(start).min(interval.last.wrapping_sub(start));
            Interval { first: start, last: start.wrapping_add(width) }.multiples(1)
        };
        if step == 1 && count != u32::MAX {
            match (own.contains(interval.first), interval.contains(own.first)) {
                (true, false) => return from(interval.first),
                (false, true) => return from(own.first),
                _ => {}
            }
        }
        // Of any other run, all that is kept is its alignment: the low bits that are zero in every value.
        let alignment = 1 << (first | step).trailing_zeros().min(31);
        let aligned = interval.multiples(alignment);
        if aligned.len() < self.len() { aligned } else { self.clone() }
    }

    /// The result of a minimum or a maximum, which puts `limit`, an end of `interval`, for each value outside it.
    pub fn clamped(&self, interval: Interval, limit: u32) -> Self {
        self.within(interval).union(&Self::one(limit)).unwrap_or_else(|| interval.multiples(1))
    }
}

#[cfg(test)]
#[test]
fn a_bound_loses_no_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut near_an_edge = || [0, 1 << 31][rng.usize(..2)] + rng.u32(..1200).wrapping_sub(600) % (1 << 31);
    let holds = |set: &NumberSet, value: u32| match *set {
        NumberSet::Run { first, step: step @ 1.., count } => {
            let distance = value.wrapping_sub(first);
            count == u32::MAX || distance.is_multiple_of(step) && distance / step < count
        }
        _ => set.iter().any(|member| member == value),
    };
    for round in 0..2000 {
        let set =
            NumberSet::Run { first: near_an_edge(), step: [1, 1, 4, 6][round % 4], count: 1 + near_an_edge() % 700 };
        let interval = Interval { first: near_an_edge(), last: near_an_edge() };
        let within = set.within(interval);
        let clamped = set.clamped(interval, interval.last);
        for value in set.iter().filter(|&value| interval.contains(value)) {
            assert!(holds(&within, value) && holds(&clamped, value), "{value} of {set:?} in {interval:?}");
        }
        assert!(holds(&clamped, interval.last));
    }
}
