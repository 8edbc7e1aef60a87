//! Sets of lanes, as reduced ordered decision diagrams (Bryant, 1986) over facts about one lane. Equal sets are one
//! `Set`. Higher variables are nearer the root, so that narrowing a mask by a new condition takes one step.
//!
//! Diagrams can grow exponentially, so an operation gives up (`None`) past a fixed amount of work or depth.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(u32);

impl Set {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(1);
}

#[derive(Clone, Copy)]
struct DiagramNode {
    /// 0 for the two leaves.
    variable: u32,
    unset: Set,
    set: Set,
    height: u32,
}

/// The most variables on a path through a diagram. An unrolled loop with an early exit adds one for each turn.
const MAX_HEIGHT: u32 = 256;
/// How many nodes one operation may visit.
const MAX_STEPS: u32 = 600;
/// Those past so many come out of a reserve for the whole function, or deep nests would take the most at every step.
const FREE_STEPS: u32 = 16;
const LEAST_RESERVE: usize = 200_000;

#[inline]
fn mix(a: u32, b: u32, c: u32) -> u64 {
    (u64::from(a) << 42 ^ u64::from(b) << 21 ^ u64::from(c)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(22)
}

pub struct LaneSets {
    nodes: Vec<DiagramNode>,
    unique: HashTable<Set>,
    /// Results of `choose`, by a hash of its operands.
    cache: Vec<[Set; 4]>,
    steps: u32,
    reserve: usize,
    /// For each node, the last substitution that reached it, and what that made of it.
    replaced: Vec<(u32, Set)>,
    substitutions: u32,
}

impl LaneSets {
    /// For a function with about that many masks.
    pub fn new(masks: usize) -> Self {
        let leaf = |leaf| DiagramNode { variable: 0, unset: leaf, set: leaf, height: 0 };
        let mut nodes = Vec::with_capacity(2 + 4 * masks);
        nodes.extend([leaf(Set::NONE), leaf(Set::ALL)]);
        let cache = vec![[Set::NONE; 4]; (8 * masks).next_power_of_two().min(1 << 12)];
        Self {
            nodes,
            unique: HashTable::with_capacity(4 * masks),
            cache,
            steps: 0,
            reserve: LEAST_RESERVE + 4 * masks,
            replaced: Vec::new(),
            substitutions: 0,
        }
    }

    /// The lanes in which a variable, from 1 up, holds.
    pub fn variable(&mut self, variable: u32) -> Set {
        self.node(variable, Set::NONE, Set::ALL).unwrap_or(Set::ALL)
    }

    /// The one diagram that is `set` where the variable holds, and `unset` where it does not.
    fn node(&mut self, variable: u32, unset: Set, set: Set) -> Option<Set> {
        if unset == set {
            return Some(set);
        }
        let Self { nodes, unique, .. } = self;
        let hash = |node: &Set| {
            let node = &nodes[node.0 as usize];
            mix(node.variable, node.unset.0, node.set.0)
        };
        let is_wanted = |node: &Set| {
            let node = &nodes[node.0 as usize];
            (node.variable, node.unset, node.set) == (variable, unset, set)
        };
        let place = match unique.entry(mix(variable, unset.0, set.0), is_wanted, hash) {
            Entry::Occupied(known) => return Some(*known.get()),
            Entry::Vacant(place) => place,
        };
        let height = 1 + nodes[unset.0 as usize].height.max(nodes[set.0 as usize].height);
        if height > MAX_HEIGHT {
            return None;
        }
        let new = Set(nodes.len() as u32);
        place.insert(new);
        nodes.push(DiagramNode { variable, unset, set, height });
        Some(new)
    }

    #[inline]
    fn get(&self, set: Set) -> DiagramNode {
        self.nodes[set.0 as usize]
    }

    /// `a` within `condition` and `b` outside it.
    #[inline]
    pub fn select(&mut self, condition: Set, a: Set, b: Set) -> Option<Set> {
        self.steps = 0;
        self.choose(condition, a, b)
    }

    #[inline]
    fn choose(&mut self, condition: Set, a: Set, b: Set) -> Option<Set> {
        let a = if a == condition { Set::ALL } else { a };
        let b = if b == condition { Set::NONE } else { b };
        match (condition, a, b) {
            (Set::NONE, ..) => Some(b),
            (_, Set::ALL, Set::NONE) => Some(condition),
            _ if condition == Set::ALL || a == b => Some(a),
            _ => self.split(condition, a, b),
        }
    }

    /// Does `choose` for each value of the highest variable in the three sets.
    fn split(&mut self, condition: Set, a: Set, b: Set) -> Option<Set> {
        let slot = mix(condition.0, a.0, b.0) as usize & (self.cache.len() - 1);
        let [x, y, z, result] = self.cache[slot];
        if (x, y, z) == (condition, a, b) {
            return Some(result);
        }
        self.step()?;
        let top = self.get(condition).variable.max(self.get(a).variable).max(self.get(b).variable);
        let halves = |whole: Set| {
            let node = self.get(whole);
            if node.variable == top { (node.unset, node.set) } else { (whole, whole) }
        };
        let (c, x, y) = (halves(condition), halves(a), halves(b));
        let (unset, set) = (self.choose(c.0, x.0, y.0)?, self.choose(c.1, x.1, y.1)?);
        let result = self.node(top, unset, set)?;
        self.cache[slot] = [condition, a, b, result];
        Some(result)
    }

    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        if self.steps > FREE_STEPS {
            self.reserve = self.reserve.checked_sub(1)?;
        }
        (self.steps <= MAX_STEPS).then_some(())
    }

    #[inline]
    pub fn and(&mut self, a: Set, b: Set) -> Option<Set> {
        self.select(a.min(b), a.max(b), Set::NONE)
    }

    #[inline]
    pub fn or(&mut self, a: Set, b: Set) -> Option<Set> {
        self.select(a.min(b), Set::ALL, a.max(b))
    }

    /// `a` without `b`.
    #[inline]
    pub fn minus(&mut self, a: Set, b: Set) -> Option<Set> {
        self.select(b, Set::NONE, a)
    }

    pub fn xor(&mut self, a: Set, b: Set) -> Option<Set> {
        let opposite = self.minus(Set::ALL, b)?;
        self.select(a, opposite, b)
    }

    /// Whether `inner` is surely within `outer`.
    #[inline]
    pub fn within(&mut self, inner: Set, outer: Set) -> bool {
        inner == outer || self.minus(inner, outer) == Some(Set::NONE)
    }

    /// Whether the lanes of `among` are surely all inside `set` or all outside it.
    #[inline]
    pub fn decide(&mut self, set: Set, among: Set) -> Option<bool> {
        match self.and(set, among)? {
            Set::NONE => Some(false),
            inside => (inside == among).then_some(true),
        }
    }

    /// Whether two sets surely have the same lanes of `among`.
    pub fn agree(&mut self, a: Set, b: Set, among: Set) -> bool {
        a == b || self.and(a, among).is_some_and(|inside| self.and(b, among) == Some(inside))
    }

    /// Replaces each variable from `first` up with the set that `replacement` gives. Where it gives none, the result
    /// has the lanes that are in `set` for either value of the variable.
    pub fn substitute(&mut self, set: Set, first: u32, replacement: &impl Fn(u32) -> Option<Set>) -> Option<Set> {
        if self.get(set).variable < first {
            return Some(set);
        }
        self.steps = 0;
        self.substitutions += 1;
        self.replaced.resize(self.nodes.len(), (0, Set::NONE));
        self.replace(set, first, replacement)
    }

    fn replace(&mut self, whole: Set, first: u32, replacement: &impl Fn(u32) -> Option<Set>) -> Option<Set> {
        let node = self.get(whole);
        if node.variable < first {
            return Some(whole);
        }
        let (last, result) = self.replaced[whole.0 as usize];
        if last == self.substitutions {
            return Some(result);
        }
        self.step()?;
        let (unset, set) = (self.replace(node.unset, first, replacement)?, self.replace(node.set, first, replacement)?);
        let result = match replacement(node.variable) {
            Some(condition) => self.choose(condition, set, unset),
            None => self.choose(set, Set::ALL, unset),
        }?;
        self.replaced[whole.0 as usize] = (self.substitutions, result);
        Some(result)
    }
}
