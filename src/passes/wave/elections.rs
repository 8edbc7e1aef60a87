//! Recognises the first lane of a mask where the guest finds it among the mask's bits, with `s_ff1`. Reading that lane
//! becomes `read_first`, which `waterfall` knows, and a mask of that lane alone becomes a comparison. The bits are then
//! often unused.

use crate::ir::attr::Input;
use crate::ir::{Function, Op, OpSet, Sym, Type, Value, Word};

/// A value that is the first lane of `mask`, or `if_empty` if that has none.
#[derive(Clone, Copy)]
struct FirstLane {
    mask: Value,
    if_empty: u32,
}

pub fn elections(function: &mut Function) {
    if !function.may_have(OpSet::of(&[Op::Ballot])) || !function.may_have(OpSet::of(&[Op::Ctz])) {
        return;
    }
    let lanes = function.info.wave.lanes();
    function.rewrite(
        |function, value| elected_by(function, value).is_some(),
        |old| {
            let b = old.builder;
            let FirstLane { mask, if_empty } = elected_by(&b.function(), old.value)?;
            let (mask, if_empty) = (b.sym(mask), b.b32(if_empty % lanes));
            let read_first = |source| Sym::emit(Op::ReadFirst, Type::B32, 0, &[mask, source]);
            // `masks` drops these selects wherever the mask is known to have a lane.
            if old.op() == Op::ReadLane {
                let otherwise = Sym::emit(Op::ReadLane, Type::B32, 0, &[old.arg(0), if_empty]);
                return Some(mask.any().select(read_first(old.arg(0)), otherwise));
            }
            let lane = b.input(Input::LaneId, 0);
            Some(lane.eq(mask.any().select(read_first(lane), if_empty)))
        },
    );
}

/// The lane that a `read_lane` reads, or that a `lane_bit` holds in, if that is the first of a mask.
fn elected_by(function: &Function, value: Value) -> Option<FirstLane> {
    match (function.op(value), function.args(value)) {
        (Op::ReadLane, &[_, lane]) => first_lane(function, lane),
        (Op::LaneBit, &[low, high]) => {
            let bits = match function.matches(low, Op::Lo) {
                _ if function.info.wave.lanes() == 32 => low,
                whole @ Some([bits]) if function.matches(high, Op::Hi) == whole => bits,
                _ => return None,
            };
            let [_, lane] = function.matches(bits, Op::Shl).filter(|&[one, _]| function.bits(one) == Some(1))?;
            first_lane(function, lane)
        }
        _ => None,
    }
}

fn first_lane(function: &Function, value: Value) -> Option<FirstLane> {
    // `s_ff1` gives a constant for no bits.
    if let Some([vote, found, otherwise]) = function.matches(value, Op::Select)
        && let Some([mask]) = function.matches(vote, Op::Any)
        && trailing_zeros(function, found) == Some(mask)
    {
        return Some(FirstLane { mask, if_empty: function.bits(otherwise)? as u32 });
    }
    trailing_zeros(function, value).map(|mask| FirstLane { mask, if_empty: function.info.wave.lanes() })
}

/// The mask whose bits `value` counts the trailing zeros of.
fn trailing_zeros(function: &Function, value: Value) -> Option<Value> {
    let (low, high) = if function.info.wave.lanes() == 32 {
        let [low] = function.matches(value, Op::Ctz)?;
        (low, low)
    } else {
        let [is_low_empty, in_high, in_low] = function.matches(value, Op::Select)?;
        let [low] = function.matches(in_low, Op::Ctz)?;
        let [count, _] = function.matches(in_high, Op::Add).filter(|&[_, half]| function.bits(half) == Some(32))?;
        let [high] = function.matches(count, Op::Ctz)?;
        (function.matches(is_low_empty, Op::Eq) == Some([low, Function::ZERO])).then_some((low, high))?
    };
    function.mask_of_bits(low, high)
}
