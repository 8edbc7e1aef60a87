//! The DS instructions that move data between lanes and touch no memory. Each half of a wave64 works alone, and an
//! inactive lane supplies zero.

use super::displace;
use crate::ir::{Function, Op, Sym, Type, Word};
use crate::isa::{Instruction, Operand};
use crate::lift::Lifter;

/// A VGPR, with zero in the inactive lanes.
fn source<'b>(lifter: &mut Lifter<'b>, register: Operand) -> Sym<'b> {
    let exec = lifter.exec();
    let value = lifter.dword(register);
    if exec.value == Function::TRUE { value } else { exec.select(value, 0) }
}

/// `value` in the lane of this half that the low five bits of `lane` name.
fn from_lane<'b>(lifter: &Lifter<'b>, value: Sym<'b>, lane: Sym<'b>) -> Sym<'b> {
    value.shuffle(if lifter.is_wave64() { lane.and(31).or(lifter.lane_id().and(32)) } else { lane })
}

/// `ds_swizzle_b32`.
pub fn swizzle(lifter: &mut Lifter, instruction: &Instruction, pattern: u32) {
    let value = source(lifter, instruction.src[0]);
    let lane = lifter.lane_id();
    let [low, middle, high] = [0, 5, 10].map(|offset| pattern >> offset & 31);
    let result = match pattern {
        // The pattern for an FFT reverses the bits of the lane's number.
        0xe000.. => from_lane(lifter, value, lane.bit_reverse().shr(27).shr(low.count_ones()).or(lane.and(low))),
        // A rotation, in either direction, which keeps the bits of `low`.
        0xc000.. => {
            let rotation = if high & 1 == 0 { middle } else { 32 - middle };
            from_lane(lifter, value, lane.and(low).or(lane.add(rotation).and(!low)))
        }
        // Any permutation within each quad.
        0x8000.. => Sym::emit(Op::QuadShuffle, Type::B32, pattern & 0xff, &[value]),
        _ => value.shuffle(lane.and(low | 32).or(middle).xor(high)),
    };
    lifter.write(instruction.dst, result);
}

/// `ds_bpermute_b32`.
pub fn gather(lifter: &mut Lifter, instruction: &Instruction, offset: i32) {
    let lane = displace(lifter.dword(instruction.src[0]), offset).shr(2);
    let value = source(lifter, instruction.src[1]);
    lifter.write(instruction.dst, from_lane(lifter, value, lane));
}

/// `ds_permute_b32`. A lane finds those that send to it by comparing their targets with its id, one bit at a time,
/// and the highest of them wins.
pub fn scatter<'b>(lifter: &mut Lifter<'b>, instruction: &Instruction, offset: i32) {
    let target = displace(lifter.dword(instruction.src[0]), offset);
    let exec = lifter.exec();
    let lane = lifter.lane_id();
    let is_wave64 = lifter.is_wave64();
    let in_this_half =
        |mask: Sym<'b>| if is_wave64 { lane.bit(5).select(mask.ballot(1), mask.ballot(0)) } else { mask.ballot(0) };
    let senders = (0..5).fold(in_this_half(exec), |senders, bit| {
        senders.and(in_this_half(target.bit(2 + bit)).xor(lane.signed_field(bit, 1)).not())
    });
    let value = lifter.dword(instruction.src[1]);
    let sent = from_lane(lifter, value, senders.clz().xor(31));
    lifter.write(instruction.dst, senders.ne(0).select(sent, 0));
}
