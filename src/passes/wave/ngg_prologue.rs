//! Folds the prologue of an NGG shader, which rebuilds EXEC from the wave's vertex count.
//!
//! The lanes with a vertex are the first n, for some n from 1 to the wave size. So whatever is computed from the count,
//! the lane's index and constants alone can be tried for every n. A mask that always equals those lanes becomes
//! `live`, and a value that never changes becomes an immediate, however the compiler chose to spell them.

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::entity::Table;
use crate::ir::attr::Input;
use crate::ir::stage::StageInput;
use crate::ir::{Block, Function, Known, Op, Type, Value, Word};

/// The most values that are tried. A prologue has a few dozen.
const MAX_VALUES: usize = 256;
/// The most ops in a lane-dependent expression, written out as a tree.
const MAX_TREE: u8 = 24;

/// What a value is computed from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Other,
    Immediate,
    /// It is uniform, and `Folder::uniform` has it for each count.
    Count,
    /// It depends on the lane. `counted` says that it depends on a `Count` value too.
    Lanes {
        tree: u8,
        counted: bool,
    },
}

struct Folder<'f> {
    function: &'f mut Function,
    origins: Table<Value, Origin>,
    uniform: HashMap<Value, [u64; 64]>,
    lanes: u32,
    tried: usize,
}

pub fn ngg_prologue(function: &mut Function) {
    let entry = &function.blocks[Block(0)].insts;
    let Some(&live) = entry.iter().find(|&&value| function.stage_input(value) == Some(StageInput::Live)) else {
        return;
    };
    let (origins, lanes) = (function.table(Origin::Other), function.info.wave.lanes());
    let mut folder = Folder { function, origins, uniform: HashMap::new(), lanes, tried: 0 };
    let mut decided = false;
    for block in folder.function.blocks.keys() {
        for index in 0..folder.function.blocks[block].insts.len() {
            let value = folder.function.blocks[block].insts[index];
            folder.function.resolve_args(value);
            if folder.tried < MAX_VALUES {
                folder.visit(value, live);
            }
        }
        let function = &mut *folder.function;
        if let Some([condition]) = function.matches(function.exit(block), Op::Branch)
            && let Some(holds) = function.bits(condition)
        {
            function.make_jump(block, function.blocks[block].succs[usize::from(holds == 0)]);
            decided = true;
        }
    }
    if decided {
        function.reorder_blocks();
    }
    function.resolve_identities();
}

impl Folder<'_> {
    fn origin(&self, value: Value) -> Origin {
        if self.function.op(value) == Op::Const { Origin::Immediate } else { self.origins[value] }
    }

    fn visit(&mut self, value: Value, live: Value) {
        let (op, ty) = (self.function.op(value), self.function.ty(value));
        let is_lane_id = op == Op::Input && Input::from_attr(self.function.attr(value)).0 == Input::LaneId;
        let is_vote = matches!(op, Op::Ballot | Op::Any);
        let (mut tree, mut counted, mut varies) = (1, false, value == live || is_lane_id || op == Op::LaneBit);
        if !(varies || is_vote || op.is_arithmetic()) {
            return;
        }
        for &arg in self.function.args(value) {
            match self.origin(arg) {
                Origin::Other => return,
                Origin::Immediate => {}
                Origin::Count => counted = true,
                Origin::Lanes { tree: below, counted: also } => {
                    (tree, counted, varies) = (tree + below, counted || also, true);
                }
            }
        }
        if is_vote || !varies {
            self.tried += 1;
            let mut results = [0; 64];
            (1..=self.lanes).for_each(|count| results[count as usize - 1] = self.compute(value, count, 0));
            if results[..self.lanes as usize].iter().all(|&result| result == results[0]) {
                let immediate = self.function.constant(ty, results[0]);
                return self.function.replace_all_uses(value, immediate);
            }
            self.uniform.insert(value, results);
            self.origins[value] = Origin::Count;
        } else if tree <= MAX_TREE {
            if counted && ty == Type::Bool {
                self.tried += 1;
                if (1..=self.lanes).all(|count| self.mask(value, count) == first_lanes(count)) {
                    return self.function.replace_all_uses(value, live);
                }
            }
            self.origins[value] = Origin::Lanes { tree, counted };
        }
    }

    /// A bool in every lane.
    fn mask(&self, value: Value, count: u32) -> u64 {
        let bits = match (self.function.op(value), self.function.args(value)) {
            (Op::StageInput, _) => first_lanes(count),
            (Op::LaneBit, &[low, high]) => self.get(low, count, 0) | self.get(high, count, 0) << 32,
            (Op::And, &[a, b]) => self.mask(a, count) & self.mask(b, count),
            (Op::Or, &[a, b]) => self.mask(a, count) | self.mask(b, count),
            (Op::Not, &[a]) => !self.mask(a, count),
            (Op::Select, &[condition, a, b]) => {
                let condition = self.mask(condition, count);
                self.mask(a, count) & condition | self.mask(b, count) & !condition
            }
            _ if !matches!(self.origin(value), Origin::Lanes { .. } | Origin::Other) => {
                self.get(value, count, 0).wrapping_neg()
            }
            _ => (0..self.lanes).map(|lane| self.compute(value, count, lane) << lane).sum(),
        };
        bits & first_lanes(self.lanes)
    }

    fn get(&self, value: Value, count: u32, lane: u32) -> u64 {
        match self.origin(value) {
            Origin::Immediate => self.function.bits(value).unwrap_or_default(),
            Origin::Count => self.uniform[&value][count as usize - 1],
            _ => self.compute(value, count, lane),
        }
    }

    fn compute(&self, value: Value, count: u32, lane: u32) -> u64 {
        let function = &*self.function;
        let (op, attr, args) = (function.op(value), function.attr(value), function.args(value));
        match op {
            Op::Input => lane.into(),
            Op::StageInput | Op::LaneBit => self.mask(value, count) >> lane & 1,
            Op::Any => (self.mask(args[0], count) != 0).into(),
            Op::Ballot => self.mask(args[0], count) >> (32 * (attr & 1)) & 0xffff_ffff,
            _ => {
                let known = |&arg: &Value| Known::new(function.ty(arg), self.get(arg, count, lane));
                Known::emit(op, function.ty(value), attr, &args.iter().map(known).collect::<SmallVec<[_; 3]>>()).bits
            }
        }
    }
}

fn first_lanes(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}
