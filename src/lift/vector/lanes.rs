//! Operations that read other lanes, or depend on a lane's position.

use crate::ir::attr::Input;
use crate::ir::{self, Function, Op, Sym, Word};
use crate::isa::{Dpp, Dpp8, DppControl, Fields, Instruction, Opcode, Operand, OperandType};
use crate::lift::{Lifter, bits};

/// `v_readlane` and `v_readfirstlane`.
pub fn read(lifter: &mut Lifter, instruction: &Instruction) {
    let source = lifter.whole(instruction.src[0]);
    let (op, args) = match instruction.opcode {
        Opcode::v_readlane_b32 => (Op::ReadLane, [source, lifter.read(instruction.src[1], OperandType::B32)]),
        _ => (Op::ReadFirst, [lifter.exec(), source]),
    };
    lifter.write(instruction.dst, Sym::emit(op, ir::Type::B32, 0, &args));
}

/// `v_writelane`.
pub fn write(lifter: &mut Lifter, instruction: &Instruction) {
    let Operand::Vgpr(number) = instruction.dst else { return };
    let [value, lane] = [0, 1].map(|index| lifter.read(instruction.src[index], OperandType::B32));
    if u32::from(number) >= lifter.first_shared_vgpr {
        return lifter.set_vgpr_where(number, lifter.lane_id().eq(lane.and(63)), value);
    }
    let written = Sym::emit(Op::WriteLane, ir::Type::B32, 0, &[lifter.whole_vgpr(number), value, lane]);
    lifter.set_vgpr_where(number, lifter.b.bool(true), written);
}

/// `v_mbcnt`: `addend` plus the ones that half of a mask has below this lane.
pub fn count_below<'b>(lifter: &Lifter<'b>, opcode: Opcode, mask: Sym<'b>, addend: Sym<'b>) -> Sym<'b> {
    let lane = lifter.lane_id();
    let is_full = mask.bits() == Some(u32::MAX.into());
    let below = || bits::low_ones(lane, lane);
    let count = match (opcode == Opcode::v_mbcnt_hi_u32_b32, lifter.is_wave64()) {
        (true, false) => return addend,
        (false, false) if is_full => lane,
        (false, true) if is_full => lane.umin(32),
        (true, true) if is_full && is_low_count(addend) => return lane,
        (true, true) if is_full => lane.umax(32).sub(32),
        (false, false) => mask.and(below()).pop_count(),
        (false, true) => mask.and(lane.ult(32).select(below(), u32::MAX)).pop_count(),
        (true, true) => mask.and(lane.ugt(31).select(below(), 0)).pop_count(),
    };
    if addend.bits() == Some(0) { count } else { count.add(addend) }
}

/// Whether it is what `v_mbcnt_lo` makes of a full mask.
fn is_low_count(value: Sym<'_>) -> bool {
    let is_lane = |x: Sym| x.op() == Op::Input && x.attr() == Input::LaneId.attr(0);
    value.op() == Op::UMin && is_lane(value.arg(0)) && value.arg(1).bits() == Some(32)
}

/// `v_permlane16` and `v_permlanex16`.
pub fn permute(lifter: &mut Lifter, instruction: &Instruction) {
    let [low, high] = [1, 2].map(|index| lifter.read(instruction.src[index], OperandType::B32));
    let lane = lifter.lane_id();
    // The two scalar sources hold four bits for each of the 16 lanes of a row.
    let column = lane.bit(3).select(high, low).shr(lane.shl(2)).and(15);
    let in_source_row = if instruction.opcode == Opcode::v_permlanex16_b32 { lane.xor(16) } else { lane };
    let row = in_source_row.and(48);
    let modifiers = instruction.modifiers;
    let exchange =
        Exchange { route: Route::Lane(row.or(column)), in_range: None, fetch_inactive: modifiers.fetch_inactive() };
    let whole = lifter.whole(instruction.src[0]);
    let active = lifter.read(instruction.src[0], OperandType::B32);
    let (value, valid) = exchange.fetch(lifter, whole, active);
    let fallback = if modifiers.bound_ctrl() { lane.b32(0) } else { lifter.read(instruction.dst, OperandType::B32) };
    lifter.write(instruction.dst, valid.select(value, fallback));
}

/// The first source of a DPP instruction, and the lanes that it writes. `whole` is that register in all lanes, and
/// `active` in those of EXEC.
pub fn data_parallel<'b>(
    lifter: &mut Lifter<'b>,
    fields: Fields,
    whole: Sym<'b>,
    active: Sym<'b>,
) -> (Sym<'b>, Sym<'b>) {
    let lane = lifter.lane_id();
    let mut written = lifter.exec();
    let (exchange, reads_zero) = match fields {
        Fields::Dpp(dpp) => {
            for (mask, group) in [(dpp.row_mask, 4), (dpp.bank_mask, 2)] {
                if mask != 0xf {
                    written = written.and(lane.b32(mask.into()).shr(lane.field(group, 2)).bit(0));
                }
            }
            (Exchange::of_dpp16(dpp, lane), dpp.bound_ctrl)
        }
        Fields::Dpp8(dpp) => (Exchange::of_dpp8(dpp, lane), true),
        _ => return (active, written),
    };
    let (value, valid) = exchange.fetch(lifter, whole, active);
    if reads_zero { (valid.select(value, 0), written) } else { (value, written.and(valid)) }
}

/// Which lane each lane reads.
#[derive(Clone, Copy)]
enum Route<'b> {
    /// Two bits for each lane of a quad.
    Quad(u8),
    Lane(Sym<'b>),
}

const QUAD_IDENTITY: u8 = 0b11_10_01_00;

impl<'b> Route<'b> {
    fn follow(self, value: Sym<'b>) -> Sym<'b> {
        match self {
            Self::Quad(QUAD_IDENTITY) => value,
            Self::Quad(pattern) => Sym::emit(Op::QuadShuffle, value.ty(), pattern.into(), &[value]),
            Self::Lane(lane) => value.shuffle(lane),
        }
    }
}

struct Exchange<'b> {
    route: Route<'b>,
    /// Whether the route stays inside the row, unless it always does.
    in_range: Option<Sym<'b>>,
    fetch_inactive: bool,
}

impl<'b> Exchange<'b> {
    fn of_dpp16(dpp: Dpp, lane: Sym<'b>) -> Self {
        let in_row = |column: Sym<'b>| Route::Lane(lane.and(48).or(column.and(15)));
        let flip = |bits: u8| match bits {
            ..4 => Route::Quad(QUAD_IDENTITY ^ (bits * 0b01_01_01_01)),
            _ => Route::Lane(lane.xor(u32::from(bits))),
        };
        let (route, in_range) = match dpp.control {
            DppControl::QuadPermute(pattern) => (Route::Quad(pattern), None),
            DppControl::RowShiftLeft(count) => {
                (Route::Lane(lane.add(u32::from(count))), Some(lane.and(15).ult(16 - u32::from(count))))
            }
            DppControl::RowShiftRight(count) => {
                (Route::Lane(lane.sub(u32::from(count))), Some(lane.and(15).ugt(u32::from(count) - 1)))
            }
            DppControl::RowRotateRight(count) => (in_row(lane.sub(u32::from(count))), None),
            DppControl::RowMirror => (flip(15), None),
            DppControl::RowHalfMirror => (flip(7), None),
            DppControl::RowShare(column) => (in_row(lane.b32(column.into())), None),
            DppControl::RowXorMask(bits) => (flip(bits), None),
        };
        Self { route, in_range, fetch_inactive: dpp.fetch_inactive }
    }

    fn of_dpp8(dpp: Dpp8, lane: Sym<'b>) -> Self {
        let route = Route::Lane(lane.and(56).or(lane.b32(dpp.selects).shr(lane.and(7).mul(3)).and(7)));
        Self { route, in_range: None, fetch_inactive: dpp.fetch_inactive }
    }

    /// The other lane's value, and whether there is one to read.
    fn fetch(&self, lifter: &mut Lifter<'b>, whole: Sym<'b>, active: Sym<'b>) -> (Sym<'b>, Sym<'b>) {
        let exec = lifter.exec();
        let in_range = self.in_range.unwrap_or(whole.bool(true));
        if self.fetch_inactive || exec.value == Function::TRUE {
            return (self.route.follow(whole), in_range);
        }
        (self.route.follow(active), in_range.and(self.route.follow(exec)))
    }
}
