//! Scalar arithmetic, shifts and bit fields.

use super::logic::occupied_quads;
use crate::error::Result;
use crate::ir::{self, Op, Sym, Word};
use crate::isa::{Instruction, Opcode, Operand};
use crate::lift::{Lifter, bits, unsupported};

pub fn lift<'b>(lifter: &mut Lifter<'b>, instruction: &Instruction) -> Result<()> {
    use Opcode::*;
    let opcode = instruction.opcode;
    let row = instruction.row();
    let dst = instruction.dst;
    let a = lifter.read(instruction.src[0], row.src[0]);
    let b = if instruction.src[1] == Operand::None { a } else { lifter.read(instruction.src[1], row.src[1]) };
    let with_scc = |result: Sym<'b>, scc: Sym<'b>| (result, Some(scc));
    let non_zero = |result: Sym<'b>| (result, Some(result.ne(0)));
    let one = || a.constant(if row.dst.dwords(instruction.wave) == 2 { ir::Type::B64 } else { ir::Type::B32 }, 1);
    let (result, scc) = match opcode {
        s_add_u32 => with_scc(a.add(b), a.carry(b)),
        s_sub_u32 => with_scc(a.sub(b), a.ult(b)),
        s_add_i32 | s_addk_i32 => {
            let sum = a.add(b);
            with_scc(sum, bits::add_overflows(a, b, sum))
        }
        s_sub_i32 => {
            let difference = a.sub(b);
            with_scc(difference, bits::sub_overflows(a, b, difference))
        }
        s_addc_u32 | s_subb_u32 => {
            let carry = lifter.scc();
            let (result, carry) =
                lifter.with_carry(if opcode == s_addc_u32 { Op::Add } else { Op::Sub }, dst, a, b, carry);
            with_scc(result, carry)
        }
        s_lshl1_add_u32 => shift_add(a, 1, b),
        s_lshl2_add_u32 => shift_add(a, 2, b),
        s_lshl3_add_u32 => shift_add(a, 3, b),
        s_lshl4_add_u32 => shift_add(a, 4, b),
        s_min_i32 => with_scc(a.smin(b), a.slt(b)),
        s_min_u32 => with_scc(a.umin(b), a.ult(b)),
        s_max_i32 => with_scc(a.smax(b), a.sgt(b)),
        s_max_u32 => with_scc(a.umax(b), a.ugt(b)),
        s_abs_i32 => non_zero(absolute(a)),
        s_absdiff_i32 => non_zero(absolute(a.sub(b))),
        s_mul_i32 | s_mulk_i32 => (a.mul(b), None),
        s_mul_hi_u32 => (a.mul_hi_u(b), None),
        s_mul_hi_i32 => (a.mul_hi_s(b), None),

        s_lshl_b32 | s_lshl_b64 => non_zero(a.shl(b)),
        s_lshr_b32 | s_lshr_b64 => non_zero(a.shr(b)),
        s_ashr_i32 | s_ashr_i64 => non_zero(a.sar(b)),
        s_bfm_b32 | s_bfm_b64 => (bits::low_ones(one(), a).shl(b), None),
        s_bfe_u32 | s_bfe_i32 | s_bfe_u64 | s_bfe_i64 => {
            non_zero(bits::extract(a, b, b.field(16, 7), row.dst.is_signed()))
        }
        s_sext_i32_i8 => (a.signed_field(0, 8), None),
        s_sext_i32_i16 => (a.signed_field(0, 16), None),
        s_pack_ll_b32_b16 => (bits::join_halves(a, b), None),
        s_pack_lh_b32_b16 => (a.and(0xffff).or(b.and(0xffff_0000)), None),
        s_pack_hh_b32_b16 => (a.shr(16).or(b.and(0xffff_0000)), None),
        s_bitset0_b32 | s_bitset0_b64 => (lifter.read(dst, row.dst).and(one().shl(a).not()), None),
        s_bitset1_b32 | s_bitset1_b64 => (lifter.read(dst, row.dst).or(one().shl(a)), None),
        s_bitcmp0_b32 | s_bitcmp0_b64 => with_scc(a, a.shr(b).and(1).eq(0)),
        s_bitcmp1_b32 | s_bitcmp1_b64 => with_scc(a, a.shr(b).and(1).ne(0)),

        s_brev_b32 => (a.bit_reverse(), None),
        s_brev_b64 => (a.hi().bit_reverse().pack(a.lo().bit_reverse()), None),
        s_bcnt0_i32_b32 | s_bcnt0_i32_b64 => non_zero(count_ones(a.not())),
        s_bcnt1_i32_b32 | s_bcnt1_i32_b64 => non_zero(count_ones(a)),
        s_ff0_i32_b32 | s_ff0_i32_b64 => (bits::first_one(a.not()), None),
        s_ff1_i32_b32 | s_ff1_i32_b64 => (bits::first_one(a), None),
        s_flbit_i32_b32 | s_flbit_i32_b64 => (bits::leading_zeros(a), None),
        s_flbit_i32 | s_flbit_i32_i64 => (bits::leading_signs(a), None),
        s_quadmask_b32 => non_zero(quad_mask(a)),
        s_quadmask_b64 => non_zero(quad_mask(a.lo()).or(quad_mask(a.hi()).shl(8)).pack(0)),
        s_bitreplicate_b64_b32 => (double_bits(a.and(0xffff)).pack(double_bits(a.shr(16))), None),
        _ => return Err(unsupported(instruction, "it is not a scalar ALU operation")),
    };
    lifter.write(dst, result);
    if let Some(scc) = scc {
        lifter.set_scc(scc);
    }
    Ok(())
}

/// SCC also counts the bits that are shifted out.
fn shift_add<'b>(a: Sym<'b>, count: u32, b: Sym<'b>) -> (Sym<'b>, Option<Sym<'b>>) {
    let sum = a.shl(count).add(b);
    (sum, Some(sum.ult(b).or(a.ugt(u32::MAX >> count))))
}

fn absolute(a: Sym<'_>) -> Sym<'_> {
    a.smax(a.b32(0).sub(a))
}

fn count_ones(a: Sym<'_>) -> Sym<'_> {
    if a.ty() == ir::Type::B64 { a.lo().pop_count().add(a.hi().pop_count()) } else { a.pop_count() }
}

/// One bit for each nibble.
fn quad_mask(a: Sym<'_>) -> Sym<'_> {
    let steps: [(u32, u32); 3] = [(3, 0x0303_0303), (6, 0x000f_000f), (12, 0xff)];
    steps.into_iter().fold(occupied_quads(a), |bits, (count, mask)| bits.or(bits.shr(count)).and(mask))
}

/// Each of 16 bits twice.
fn double_bits(a: Sym<'_>) -> Sym<'_> {
    let steps: [(u32, u32); 4] = [(8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
    steps.into_iter().fold(a, |bits, (count, mask)| bits.or(bits.shl(count)).and(mask)).mul(3)
}
