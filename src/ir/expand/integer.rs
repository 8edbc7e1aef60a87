//! Integer ops in terms of primitive integer ops. Nothing here uses a float op, so `soft_float` may use any of it.

use crate::ir::{Op, Word};

pub fn funnel<W: Word>(high: W, low: W, count: W) -> W {
    match count.bits().map(|count| count as u32 % 32) {
        Some(0) => low,
        Some(count) => low.shr(count).or(high.shl(32 - count)),
        None => low.shr(count).or(high.shl(1).shl(count.not())),
    }
}

pub fn pop_count<W: Word>(a: W) -> W {
    let pairs = a.sub(a.shr(1).and(0x5555_5555));
    let nibbles = pairs.and(0x3333_3333).add(pairs.shr(2).and(0x3333_3333));
    nibbles.add(nibbles.shr(4)).and(0x0f0f_0f0f).mul(0x0101_0101).shr(24)
}

pub fn clz<W: Word>(a: W) -> W {
    [1, 2, 4, 8, 16].into_iter().fold(a, |smeared, count: u32| smeared.or(smeared.shr(count))).not().pop_count()
}

pub fn bit_reverse<W: Word>(a: W) -> W {
    let steps: [(u32, u32); 4] = [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f), (8, 0x00ff_00ff)];
    let halves = steps.into_iter().fold(a, |a, (count, mask)| a.shr(count).and(mask).or(a.and(mask).shl(count)));
    halves.shr(16).or(halves.shl(16))
}

/// An integer op or `select` on b64 operands, with `pack`, `lo` and `hi` as its only b64 ops.
pub fn split_b64<W: Word>(op: Op, args: &[W]) -> W {
    let a = args[0];
    let b = args.get(1).copied().unwrap_or(a);
    match op {
        Op::Select => a.select(b.lo(), args[2].lo()).pack(a.select(b.hi(), args[2].hi())),
        Op::And => a.lo().and(b.lo()).pack(a.hi().and(b.hi())),
        Op::Or => a.lo().or(b.lo()).pack(a.hi().or(b.hi())),
        Op::Xor => a.lo().xor(b.lo()).pack(a.hi().xor(b.hi())),
        Op::Not => a.lo().not().pack(a.hi().not()),
        Op::Add => {
            let a_low = a.lo();
            let low = a_low.add(b.lo());
            low.pack(a.hi().add(b.hi()).add(low.ult(a_low).to_b32()))
        }
        Op::Sub => {
            let (a_low, b_low) = (a.lo(), b.lo());
            a_low.sub(b_low).pack(a.hi().sub(b.hi()).sub(a_low.ult(b_low).to_b32()))
        }
        Op::Shl | Op::Shr | Op::Sar => shift(op, a.lo(), a.hi(), b),
        Op::Eq => a.lo().eq(b.lo()).and(a.hi().eq(b.hi())),
        Op::SLt | Op::ULt => {
            let (a_high, b_high) = (a.hi(), b.hi());
            let less = if op == Op::SLt { a_high.slt(b_high) } else { a_high.ult(b_high) };
            less.or(a_high.eq(b_high).and(a.lo().ult(b.lo())))
        }
        _ => unreachable!("{op:?} has no b64 form"),
    }
}

fn shift<W: Word>(op: Op, low: W, high: W, count: W) -> W {
    let far = count.bit(5);
    if op == Op::Shl {
        let carried = match count.bits().map(|count| count as u32 % 32) {
            Some(0) => low.b32(0),
            Some(count) => low.shr(32 - count),
            None => low.shr(1).shr(count.not()),
        };
        let shifted = low.shl(count);
        return far.select(low.b32(0), shifted).pack(far.select(shifted, high.shl(count).or(carried)));
    }
    let (shifted, fill) = if op == Op::Sar { (high.sar(count), high.sar(31)) } else { (high.shr(count), low.b32(0)) };
    far.select(shifted, funnel(high, low, count)).pack(far.select(fill, shifted))
}
