//! The values that SGPRs may hold, as far as they bear on computed jumps.
//!
//! Only the low half of an address is followed: the jump checks the whole address when it runs. So a set may be too
//! large at no cost but size, and one that is too small gives a fault, never a wrong result.

use std::rc::Rc;

use crate::isa::{Family, Fields, Instruction, Meaning, Opcode, Operand, Test, Type, sgpr};

/// The most values that are listed one by one, and the most that are taken from a longer run.
const MAX_LISTED: u32 = 4096;
/// The most values that an operation on two sets, or a join, may give.
const MAX_COMBINED: usize = 256;
/// The most values that are followed through the lanes of VGPRs.
const MAX_LANES: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
enum Set {
    /// `count` values, wrapping around.
    Run { first: u32, step: u32, count: u32 },
    /// Sorted, with at least two values.
    List(Rc<[u32]>),
}

impl Set {
    const ANY: Self = Self::Run { first: 0, step: 1, count: u32::MAX };

    fn one(first: u32) -> Self {
        Self::Run { first, step: 0, count: 1 }
    }

    fn up_to(last: u32, step: u32) -> Self {
        Self::Run { first: 0, step, count: (last / step).saturating_add(1) }
    }

    fn collect(values: impl Iterator<Item = u32>) -> Self {
        let mut values: Vec<_> = values.collect();
        values.sort_unstable();
        values.dedup();
        match values[..] {
            [] => Self::ANY,
            [only] => Self::one(only),
            _ => Self::List(values.into()),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Run { count, .. } => *count as usize,
            Self::List(values) => values.len(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        (0..self.len()).map(move |index| match self {
            Self::Run { first, step, .. } => first.wrapping_add(step.wrapping_mul(index as u32)),
            Self::List(values) => values[index],
        })
    }

    fn single(&self) -> Option<u32> {
        self.iter().next().filter(|_| self.len() == 1)
    }

    /// Multiplies by `scale`, then adds `offset`.
    fn affine(&self, scale: u32, offset: u32) -> Self {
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
    fn combine(&self, other: &Self, operation: impl Fn(u32, u32) -> u32 + Copy) -> Option<Self> {
        let pairs = self.iter().flat_map(|a| other.iter().map(move |b| operation(a, b)));
        match (self.single(), other.single()) {
            (Some(a), Some(b)) => Some(Self::one(operation(a, b))),
            _ => (self.len().saturating_mul(other.len()) <= MAX_COMBINED).then(|| Self::collect(pairs)),
        }
    }

    fn add(&self, other: &Self) -> Self {
        match (self.single(), other.single()) {
            (Some(offset), _) => other.affine(1, offset),
            (_, Some(offset)) => self.affine(1, offset),
            _ => self.combine(other, u32::wrapping_add).unwrap_or(Self::ANY),
        }
    }

    fn union(&self, other: &Self) -> Option<Self> {
        if self == other {
            return Some(self.clone());
        }
        if self.len().max(other.len()) > MAX_COMBINED {
            return None;
        }
        let union = Self::collect(self.iter().chain(other.iter()));
        (union.len() <= MAX_COMBINED).then(|| if union.len() == self.len() { self.clone() } else { union })
    }
}

/// What a register may hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Value {
    /// Whether the set is of offsets from the code's address.
    in_code: bool,
    set: Set,
}

impl Value {
    const UNKNOWN: Self = Self::number(Set::ANY);

    const fn number(set: Set) -> Self {
        Self { in_code: false, set }
    }

    fn union(&self, other: &Self) -> Self {
        let set = self.set.union(&other.set).filter(|_| self.in_code == other.in_code);
        set.map_or(Self::UNKNOWN, |set| Self { in_code: self.in_code, set })
    }

    fn add(&self, other: &Self) -> Self {
        if self.in_code && other.in_code {
            return Self::UNKNOWN;
        }
        Self { in_code: self.in_code || other.in_code, set: self.set.add(&other.set) }
    }

    /// Whether this is an address in the code, known better than as "somewhere past a base".
    pub fn is_traced(&self) -> bool {
        self.in_code && !matches!(self.set, Set::Run { step: 1 | u32::MAX, count: u32::MAX, .. })
    }

    /// The offset in the code, if there is just one.
    pub fn exact_offset(&self) -> Option<u32> {
        self.set.single().filter(|_| self.in_code)
    }

    /// The dword offsets below `end` that this may point at. An index with no known bound is taken to start at zero.
    pub fn offsets(&self, end: usize) -> impl Iterator<Item = u32> {
        let all = self.set.iter().take(if self.in_code { 4 * MAX_LISTED as usize } else { 0 });
        let listed = matches!(self.set, Set::List(_)) || self.set.len() <= MAX_LISTED as usize;
        let inside = move |offset: &u32| (*offset as usize) < end;
        all.take_while(move |offset| listed || inside(offset)).filter(inside).filter(|offset| offset % 4 == 0)
    }
}

/// Where a value is kept. A lane belongs to the frame that wrote it, since a callee restores the lanes that it uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Sgpr(u8),
    Lane { frame: u32, vgpr: u8, lane: u8 },
}

/// The values known at one point of the program.
#[derive(Debug, Clone, Default)]
pub(super) struct State {
    /// Sorted by location.
    known: Vec<(Location, Value)>,
    /// From the last compare: while SCC has this value, this register is at most this number.
    bound: Option<(bool, u8, u32)>,
}

impl State {
    pub fn len(&self) -> usize {
        self.known.len()
    }

    fn get(&self, location: Location) -> Value {
        let found = self.known.binary_search_by_key(&location, |entry| entry.0);
        found.map_or(Value::UNKNOWN, |index| self.known[index].1.clone())
    }

    fn set(&mut self, location: Location, value: Value) {
        let untracked = match location {
            Location::Sgpr(register) => register >= sgpr::NULL,
            Location::Lane { .. } => !value.in_code && self.known.len() > MAX_LANES,
        };
        if self.bound.is_some_and(|(_, register, _)| location == Location::Sgpr(register)) {
            self.bound = None;
        }
        match (self.known.binary_search_by_key(&location, |entry| entry.0), untracked || value == Value::UNKNOWN) {
            (Ok(index), true) => drop(self.known.remove(index)),
            (Ok(index), false) => self.known[index].1 = value,
            (Err(_), true) => {}
            (Err(index), false) => self.known.insert(index, (location, value)),
        }
    }

    pub fn read(&self, operand: Operand) -> Value {
        match (operand, operand.constant(Type::B32)) {
            (_, Some(constant)) => Value::number(Set::one(constant as u32)),
            (Operand::Sgpr(register), _) => self.get(Location::Sgpr(register)),
            _ => Value::UNKNOWN,
        }
    }

    /// Reads an operand on a path where SCC is `scc`.
    fn read_given(&self, operand: Operand, scc: bool) -> Value {
        let value = self.read(operand);
        match self.bound {
            Some((when, register, most)) if when == scc && operand == Operand::Sgpr(register) && !value.in_code => {
                Value::number(match value.set {
                    Set::Run { step: 1, .. } if value.set.len() > MAX_COMBINED => Set::up_to(most, 1),
                    set if set.len() > MAX_COMBINED || set.iter().all(|number| number > most) => set,
                    set => Set::collect(set.iter().filter(|&number| number <= most)),
                })
            }
            _ => value,
        }
    }

    /// The state on the side of a branch where SCC is `scc`.
    pub fn given(&self, scc: bool) -> Self {
        let mut state = self.clone();
        if let Some((_, register, _)) = self.bound {
            state.set(Location::Sgpr(register), self.read_given(Operand::Sgpr(register), scc));
        }
        state.bound = self.bound;
        state
    }

    /// Takes in another path's state, and returns whether this one changed. `widen` gives up numbers that still grow.
    pub fn join(&mut self, other: &Self, widen: bool) -> bool {
        let mut changed = self.bound.take_if(|bound| Some(*bound) != other.bound).is_some();
        self.known.retain_mut(|(location, value)| {
            let joined = value.union(&other.get(*location));
            if joined != *value {
                changed = true;
                *value = if widen && !joined.in_code { Value::UNKNOWN } else { joined };
            }
            *value != Value::UNKNOWN
        });
        changed
    }

    /// Forgets the lanes of a frame that has returned.
    pub fn leave(&mut self, frame: u32) {
        self.known.retain(|(location, _)| !matches!(*location, Location::Lane { frame: owner, .. } if owner == frame));
    }

    /// Moves past an instruction that runs in `frame`.
    pub fn step(&mut self, instruction: &Instruction, frame: u32, code: &[u8]) {
        let (row, [a, b, _]) = (instruction.row(), instruction.src);
        let lane = |state: &Self, vgpr| {
            let lane = state.read(b).set.single()? % instruction.wave.lanes();
            Some(Location::Lane { frame, vgpr, lane: lane as u8 })
        };
        match (instruction.opcode, instruction.dst) {
            (Opcode::v_writelane_b32, Operand::Vgpr(vgpr)) if lane(self, vgpr).is_some() => {
                let value = self.read(a);
                lane(self, vgpr).into_iter().for_each(|location| self.set(location, value.clone()));
            }
            (_, Operand::Vgpr(first)) => self.known.retain(|(location, _)| {
                !matches!(*location, Location::Lane { frame: owner, vgpr, .. }
                    if owner == frame && vgpr.wrapping_sub(first) < instruction.dst_dwords)
            }),
            (Opcode::v_readlane_b32, Operand::Sgpr(register)) => {
                let location = if let Operand::Vgpr(vgpr) = a { lane(self, vgpr) } else { None };
                self.set(Location::Sgpr(register), location.map_or(Value::UNKNOWN, |location| self.get(location)));
            }
            (Opcode::s_movreld_b32 | Opcode::s_movreld_b64 | Opcode::s_movrelsd_2_b32, Operand::Sgpr(first)) => {
                let written = |location| matches!(location, Location::Sgpr(register) if register >= first);
                self.known.retain(|(location, value)| value.in_code || !written(*location));
            }
            (_, Operand::Sgpr(first)) if first != sgpr::NULL => {
                let results: smallvec::SmallVec<[_; 2]> =
                    (0..instruction.dst_dwords).map(|dword| self.result(instruction, dword, code)).collect();
                (first..).zip(results).for_each(|(register, value)| self.set(Location::Sgpr(register), value));
            }
            _ => {}
        }
        if let Operand::Sgpr(first) = instruction.sdst {
            let registers = (first..).take(Type::Mask.dwords(instruction.wave).into());
            registers.for_each(|register| self.set(Location::Sgpr(register), Value::UNKNOWN));
        }
        let keeps_scc = row.name.starts_with("s_mov") || row.name.starts_with("s_cselect");
        if matches!(row.family, Family::Sop1 | Family::Sop2 | Family::Sopc | Family::Sopk) && !keeps_scc {
            self.bound = self.bound_from(instruction);
        }
    }

    /// What an unsigned compare with a constant tells.
    fn bound_from(&self, instruction: &Instruction) -> Option<(bool, u8, u32)> {
        let Meaning::Compare { test, .. } = instruction.meaning() else { return None };
        let [a, b, _] = instruction.src;
        let constant = |operand| Some(self.read(operand)).filter(|value| !value.in_code)?.set.single();
        let (register, limit, mirrored) = match (a, b, constant(a), constant(b)) {
            _ if instruction.row().src[0] != Type::B32 => return None,
            (Operand::Sgpr(register), _, _, Some(limit)) => (register, limit, false),
            (_, Operand::Sgpr(register), Some(limit), _) => (register, limit, true),
            _ => return None,
        };
        let when = matches!(test, Test::Lt | Test::Le) != mirrored;
        match test {
            Test::Lt | Test::Gt => Some((when, register, limit.checked_sub(u32::from(when))?)),
            Test::Le | Test::Ge => Some((when, register, limit.checked_sub(u32::from(!when))?)),
            _ => None,
        }
    }

    /// One dword of a scalar result.
    fn result(&self, instruction: &Instruction, dword: u8, code: &[u8]) -> Value {
        use Opcode::*;
        let [first, second, _] = instruction.src.map(|operand| match operand {
            Operand::Sgpr(_) => operand.dword(dword),
            _ if dword == 0 => operand,
            _ => Operand::None,
        });
        if let (Meaning::Load(_), Fields::Smem(smem)) = (instruction.meaning(), instruction.fields) {
            let base = self.read(instruction.src[0]);
            let offset = Value::number(Set::one((smem.offset as u32).wrapping_add(4 * u32::from(dword))));
            let (address, words) = (base.add(&offset).add(&self.read(smem.soffset)), code.as_chunks().0);
            let entries = address.offsets(4 * words.len()).map(|offset| u32::from_le_bytes(words[offset as usize / 4]));
            return Value::number(Set::collect(entries));
        }
        let (a, b) = (self.read(first), self.read(second));
        let scaled = |value: &Value, scale: u32| Value::number(value.set.affine(scale, 0));
        match instruction.opcode {
            s_mov_b32 | s_mov_b64 | s_movk_i32 => a,
            s_cmov_b32 | s_cmov_b64 | s_cmovk_i32 => {
                self.read_given(first, true).union(&self.read_given(instruction.dst.dword(dword), false))
            }
            s_cselect_b32 | s_cselect_b64 => self.read_given(first, true).union(&self.read_given(second, false)),
            _ if dword != 0 => Value::UNKNOWN,
            s_getpc_b64 | s_swappc_b64 | s_call_b64 => Value { in_code: true, set: Set::one(instruction.next_pc()) },
            s_add_u32 | s_add_i32 | s_addk_i32 => a.add(&b),
            s_sub_u32 | s_sub_i32 if a.in_code || !b.in_code => {
                Value { in_code: a.in_code != b.in_code, set: a.set.add(&scaled(&b, u32::MAX).set) }
            }
            _ if a.in_code => Value::UNKNOWN,
            s_lshl1_add_u32 => scaled(&a, 2).add(&b),
            s_lshl2_add_u32 => scaled(&a, 4).add(&b),
            s_lshl3_add_u32 => scaled(&a, 8).add(&b),
            s_lshl4_add_u32 => scaled(&a, 16).add(&b),
            _ if b.in_code => Value::UNKNOWN,
            opcode => Value::number(index_arithmetic(opcode, &a.set, &b.set).unwrap_or(Set::ANY)),
        }
    }
}

/// The operations that bound and scale an index.
fn index_arithmetic(opcode: Opcode, a: &Set, b: &Set) -> Option<Set> {
    use Opcode::*;
    // For operations that commute: the operand that is a constant, and the other.
    let constant = || b.single().map(|constant| (constant, a)).or(a.single().map(|constant| (constant, b)));
    let field_mask = |control: u32| 1u32.checked_shl(control >> 16 & 0x7f).unwrap_or(0).wrapping_sub(1);
    match opcode {
        s_mul_i32 | s_mulk_i32 => constant().map(|(scale, other)| other.affine(scale, 0)),
        s_lshl_b32 | s_lshl_b64 => match b.single() {
            Some(shift) if opcode == s_lshl_b64 && shift & 32 != 0 => Some(Set::one(0)),
            shift => Some(a.affine(1 << (shift? & 31), 0)),
        },
        s_lshr_b32 => a.combine(b, u32::wrapping_shr).or_else(|| Some(Set::up_to(u32::MAX >> (b.single()? & 31), 1))),
        s_and_b32 | s_and_b64 => a
            .combine(b, |a, b| a & b)
            .or_else(|| constant().map(|(mask, _)| Set::up_to(mask, 1 << (mask.trailing_zeros() & 31)))),
        s_bfe_u32 => a
            .combine(b, |value, control| value.wrapping_shr(control) & field_mask(control))
            .or_else(|| Some(Set::up_to(field_mask(b.single()?), 1))),
        s_min_u32 => a.combine(b, u32::min).or_else(|| constant().map(|(most, _)| Set::up_to(most, 1))),
        s_or_b32 => a.combine(b, |a, b| a | b),
        s_xor_b32 => a.combine(b, |a, b| a ^ b),
        s_ashr_i32 => a.combine(b, |value, shift| (value as i32).wrapping_shr(shift) as u32),
        s_sext_i32_i8 => a.combine(&Set::one(0), |value, _| value as i8 as u32),
        s_sext_i32_i16 => a.combine(&Set::one(0), |value, _| value as i16 as u32),
        _ => None,
    }
}
