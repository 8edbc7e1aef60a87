//! Computes a projection of a value, such as one of its lanes, from the same projection of what it is made of,
//! through phis too. It is the engine of `spills` and `mask_bits`.

use std::hash::Hash;

use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Function, Op, Type, Value};
use crate::passes::insert::Insertions;

/// How to get the projection for a key.
pub enum Projection<K> {
    /// It is this value.
    Found(Value),
    /// It is that of another key.
    Same(K),
    /// It is the op of these values, followed by the projections for these keys.
    Apply(Op, SmallVec<[Value; 2]>, SmallVec<[K; 2]>),
    /// It is a phi in the block, with one key for each predecessor.
    Phi(Block, SmallVec<[K; 2]>),
}

pub struct Projector<K> {
    ty: Type,
    done: HashMap<K, Value>,
    pub insertions: Insertions,
}

impl<K: Copy + Eq + Hash> Projector<K> {
    /// The projections have type `ty`.
    pub fn new(function: &Function, ty: Type) -> Self {
        Self { ty, done: HashMap::new(), insertions: Insertions::new(function) }
    }

    /// How many keys have been projected.
    pub fn work(&self) -> usize {
        self.done.len()
    }

    /// New instructions get `pc`.
    pub fn project(
        &mut self,
        function: &mut Function,
        root: K,
        pc: u32,
        step: impl Fn(&Function, K) -> Projection<K>,
    ) -> Value {
        // A key stays on the stack until the keys that it needs are done. Chains can be too long for recursion.
        let mut stack = vec![root];
        let mut phis = Vec::new();
        while let Some(&key) = stack.last() {
            if self.done.contains_key(&key) {
                stack.pop();
                continue;
            }
            let value = match step(function, key) {
                Projection::Found(value) => value,
                Projection::Same(other) => {
                    let Some(&value) = self.done.get(&other) else {
                        stack.push(other);
                        continue;
                    };
                    value
                }
                Projection::Apply(op, mut args, keys) => {
                    if let Some(&missing) = keys.iter().find(|key| !self.done.contains_key(*key)) {
                        stack.push(missing);
                        continue;
                    }
                    args.extend(keys.iter().map(|key| self.done[key]));
                    self.insertions.add(function, op, self.ty, &args, pc)
                }
                // A phi exists before its operands, which ends every cycle.
                Projection::Phi(block, keys) => {
                    let phi = self.insertions.add_phi(function, block, self.ty, pc);
                    stack.extend(&keys);
                    phis.push((phi, keys));
                    phi
                }
            };
            self.done.insert(key, value);
        }
        for (phi, keys) in phis {
            function.redefine(phi, Op::Phi, 0, &keys.iter().map(|key| self.done[key]).collect::<SmallVec<[_; 4]>>());
        }
        self.done[&root]
    }

    /// Lists what was made, replaces each first value with the second, and tidies up.
    pub fn finish(self, function: &mut Function, replacements: Vec<(Value, Value)>) {
        self.insertions.finish(function);
        for (old, new) in replacements {
            function.replace_all_uses(old, new);
        }
        function.replace_trivial_phis();
        function.resolve_identities();
    }
}
