//! Def-use lists, built on request. They describe the function as it was then.

use crate::entity::{Entity, Table};
use crate::ir::{Function, Value};

pub struct Uses {
    /// Where each value's users start; one more entry marks the end.
    start: Table<Value, u32>,
    users: Vec<Value>,
}

impl Uses {
    pub fn new(function: &Function) -> Self {
        // This is a counting sort. Each entry first counts a value's uses, then marks the end of its list, and is moved
        // back to the start as the list is filled from behind.
        let mut start = Table::filled(function.value_count() + 1, 0u32);
        for user in function.values() {
            for &arg in function.args(user) {
                start[arg] += 1;
            }
        }
        let mut total = 0;
        for count in start.values_mut() {
            total += *count;
            *count = total;
        }
        let mut users = vec![Value(0); total as usize];
        for user in function.values().rev() {
            for &arg in function.args(user) {
                start[arg] -= 1;
                users[start[arg] as usize] = user;
            }
        }
        Self { start, users }
    }

    /// The phis and instructions that use `value`, in order, once for each use.
    #[inline]
    pub fn of(&self, value: Value) -> &[Value] {
        &self.users[self.start[value] as usize..self.start[Value::new(value.index() + 1)] as usize]
    }
}
