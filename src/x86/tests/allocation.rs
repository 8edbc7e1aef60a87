//! More values than there are registers.

use std::fmt::Write;

use fastrand::Rng;

use super::{World, agree};

/// Each turn of the loop shuffles values of every class among its phis, which makes cycles of moves.
#[test]
fn phis_that_trade_places_agree() {
    let mut rng = Rng::with_seed(6);
    for count in [2, 5, 12, 20, 40] {
        let mut entry = "entry:\n%u = input.b32 [user_data]\n%x = read_slot.b32\n".to_owned();
        let mut phis = String::new();
        let mut end = "%sum0 = add.b32 %x, 0\n".to_owned();
        for (name, ty, op, source) in [("s", "b32", "add", "%u"), ("v", "b32", "add", "%x"), ("m", "bool", "ult", "%x")]
        {
            let mut next: Vec<usize> = (0..count).collect();
            rng.shuffle(&mut next);
            for (index, next) in next.into_iter().enumerate() {
                writeln!(entry, "%first{name}{index} = {op}.{ty} {source}, {}", rng.u32(..)).unwrap();
                writeln!(phis, "%{name}{index} = phi.{ty} entry: %first{name}{index}, loop: %{name}{next}").unwrap();
            }
        }
        for index in 0..count {
            writeln!(end, "%pick{index} = select.b32 %m{index}, %s{index}, %v{index}").unwrap();
            writeln!(end, "%scaled{index} = mul.b32 %sum{index}, 31").unwrap();
            writeln!(end, "%sum{} = add.b32 %scaled{index}, %pick{index}", index + 1).unwrap();
        }
        for pause in ["", "barrier"] {
            let text = format!(
                "shader wave=64 x=64\n{entry}jump loop
                loop:\n{phis}%i = phi.b32 entry: 0, loop: %next\n{pause}
                %next = add.b32 %i, 1\n%more = ult.bool %next, 4\nbranch %more, loop, end
                end:\n{end}write_slot true, %sum{count}\nreturn"
            );
            let slots = vec![std::array::from_fn(|_| rng.u32(..))];
            agree(&text, World { user_data: vec![7], slots, regions: Vec::new() }).unwrap();
        }
    }
}
