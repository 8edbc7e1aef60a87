//! Removes the values that no effect, exit or possible fault depends on.

use crate::ir::{Function, Value};

pub fn dead_code(function: &mut Function) {
    let mut live = function.table(false);
    // One backward sweep sees every use before its definition, except across back edges.
    let mut late: Vec<Value> = Vec::new();
    for block in function.blocks.keys().rev() {
        let data = &function.blocks[block];
        for &value in data.insts.iter().rev() {
            if live[value] || function.must_run(value) {
                live[value] = true;
                for &arg in function.args(value) {
                    live[arg] = true;
                }
            }
        }
        late.extend(data.phis.iter().filter(|&&phi| live[phi]));
        while let Some(value) = late.pop() {
            for &arg in function.args(value) {
                // The sweep has passed this block and the later ones, so it would not follow what comes alive there.
                if !live[arg] && function.block(arg) >= block {
                    late.push(arg);
                }
                live[arg] = true;
            }
        }
    }
    function.retain(|_, value| live[value]);
}
