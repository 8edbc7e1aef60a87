//! Which values are needed, how often, and in which lanes.

use super::sharing::Sharing;
use crate::entity::Table;
use crate::guest::target::Launching;
use crate::ir::attr::{Access, Space};
use crate::ir::image::ImageAccess;
use crate::ir::{Class, Function, Op, Type, Value};

#[derive(Clone, Copy)]
struct Need {
    uses: u32,
    mask: Value,
    /// Whether its own operands have been counted.
    counted: bool,
    /// For a tuple, a bit for each dword that is extracted.
    parts: u8,
}

pub struct ValueNeeds {
    needs: Table<Value, Need>,
    /// The loads, stores and atomics that reach global memory.
    pub global_accesses: Vec<Value>,
    pub sharing: Sharing,
    /// Whether a load or a store asks to share an image with other waves.
    pub has_coherent_images: bool,
    pub reconvenes: bool,
    pub has_workgroups: bool,
    /// Whether there is a 64-bit atomic in LDS.
    pub needs_lock: bool,
}

/// The mask of an instruction that does nothing in the other lanes.
#[inline]
pub fn access_mask(function: &Function, value: Value) -> Option<Value> {
    use Op::*;
    let is_access = matches!(function.op(value), Load | Store | Atomic | ImageRead | ImageStore | ImageAtomic);
    is_access.then(|| function.arg(value, 0))
}

/// Whether an op may be computed in only some lanes.
#[inline]
pub fn is_lane_local(op: Op) -> bool {
    op.is_arithmetic() || op == Op::Extract
}

impl ValueNeeds {
    pub fn new(function: &Function) -> Self {
        let needs = function.table(Need { uses: 0, mask: Function::TRUE, counted: false, parts: 0 });
        let mut this = Self {
            needs,
            global_accesses: Vec::new(),
            sharing: Sharing::new(function),
            has_coherent_images: false,
            reconvenes: false,
            has_workgroups: function.info.launching() == Launching::InWorkgroup,
            needs_lock: false,
        };
        let mut work = Vec::with_capacity(64);
        // Effects and exits are needed for their own sake. Every other value is needed only if one of them reaches
        // it.
        for &value in function.blocks.values().iter().flat_map(|block| &block.insts) {
            let op = function.op(value);
            if matches!(op.class(), Class::Effect | Class::Exit) || op == Op::PastArray {
                work.push(value);
                while let Some(user) = work.pop() {
                    this.visit(function, user, &mut work);
                }
            }
        }
        this
    }

    /// Passes a value's need on to its operands. A need only widens, from none to one mask to all lanes, so each
    /// value is put on the work list at most twice.
    #[inline]
    fn visit(&mut self, function: &Function, user: Value, work: &mut Vec<Value>) {
        let Need { mask, counted, .. } = self.needs[user];
        self.needs[user].counted = true;
        let op = function.op(user);
        // An op that looks at other lanes, or has an effect, needs its operands everywhere.
        let own = if is_lane_local(op) { mask } else { Function::TRUE };
        let guard = access_mask(function, user);
        if op == Op::Extract {
            self.needs[function.arg(user, 0)].parts |= 1 << (function.attr(user) % 8);
        } else if guard.is_some() && op.is_image() {
            self.has_coherent_images |= op != Op::ImageAtomic && ImageAccess::from_attr(function.attr(user)).coherent;
        } else if guard.is_some() && !counted {
            let space = Access::from_attr(function.attr(user)).space;
            let is_in_lds = space == Space::Lds && function.info.lds_bytes != 0;
            self.needs_lock |= op == Op::Atomic && is_in_lds && function.ty(user) == Type::B64;
            if space == Space::Global {
                self.global_accesses.push(user);
            }
        }
        self.reconvenes |= op == Op::Reconvene;
        for (index, &arg) in function.args(user).iter().enumerate() {
            // An access reads its address and data only under its mask, and a select its first choice only where the
            // condition holds.
            let mask = match guard {
                Some(guard) if index > 0 => guard,
                None if op == Op::Select && index == 1 && own == Function::TRUE => function.arg(user, 0),
                _ => own,
            };
            let need = &mut self.needs[arg];
            // The first user decides the mask. A second user with another mask widens it to all lanes.
            if need.uses == 0 || (need.mask != mask && need.mask != Function::TRUE) {
                need.mask = if need.uses == 0 { mask } else { Function::TRUE };
                work.push(arg);
            }
            need.uses += u32::from(!counted);
        }
    }

    #[inline]
    pub fn is_live(&self, value: Value) -> bool {
        self.needs[value].counted
    }

    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.needs[value].uses
    }

    /// A bit for each dword of a tuple that is needed.
    #[inline]
    pub fn parts(&self, value: Value) -> u8 {
        self.needs[value].parts
    }

    /// The mask outside which the value may be anything; `true` if all lanes need it.
    #[inline]
    pub fn mask(&self, value: Value) -> Value {
        self.needs[value].mask
    }
}
