//! How a workgroup is cut into slices. A slice is the lanes that one pass over the code runs: one to eight *parts*,
//! each one vector register wide. More parts share the scalar work and hide latency, but need more registers.

use super::Isa;
use crate::analysis::{Loops, Uniformity};
use crate::guest::target::Launching;
use crate::ir::attr::{Access, Input, Space};
use crate::ir::image::ImageAccess;
use crate::ir::{Block, Class, Function, Info, Op, Type, Value};

pub const MAX_PARTS: usize = 8;

/// Past this many instructions in all parts together, compile time matters more than another part.
const MAX_UNROLLED: usize = 2400;

/// A loop of so many instructions is more than the processor looks ahead through, with two parts.
const LONG_TURN: usize = 48;

/// In a kernel of more instructions, taking turns costs less than the spills of eight parts.
const SHORT_KERNEL: usize = 64;

/// A number that each thread has.
#[derive(Clone, Copy)]
pub enum ThreadAxis {
    X,
    Y,
    Z,
    Lane,
    Wave,
    Thread,
}

impl ThreadAxis {
    pub const ALL: [Self; 6] = [Self::X, Self::Y, Self::Z, Self::Lane, Self::Wave, Self::Thread];
}

#[derive(Clone, Copy)]
pub struct Slicing {
    pub isa: Isa,
    pub info: Info,
    pub parts: u32,
    /// The slices of a workgroup.
    pub slices: u32,
    /// How many consecutive slices take turns at each wave op: those of a wave, or 1.
    pub team: u32,
}

impl Slicing {
    /// `parts` overrides the choice, as far as the function allows.
    pub fn new(function: &Function, uniformity: &Uniformity, loops: &Loops, isa: Isa, parts: Option<u32>) -> Self {
        let info = function.info;
        // Whether lanes exchange values, whether they wait for each other, and whether they can tell which wave is
        // theirs.
        let mut exchanges = false;
        let mut syncs = false;
        let mut syncs_in_loop = false;
        let mut sees_wave = !info.narrowed;
        let mut size = 0;
        for value in function.values() {
            let (op, attr) = (function.op(value), function.attr(value));
            // The parts share what is uniform.
            size += usize::from(!uniformity.is_uniform(value));
            exchanges |= op.class() == Class::Wave || op == Op::Clock;
            syncs |= op == Op::WaveSync;
            syncs_in_loop |= op == Op::WaveSync && loops.innermost(function.block(value)).is_some();
            sees_wave |= match op {
                Op::Input => matches!(Input::from_attr(attr).0, Input::WaveIndex | Input::LaneId),
                Op::LaneBit | Op::WriteLane | Op::ReadSlot | Op::WriteSlot => true,
                // It may be waiting for another wave, which must then be in another slice.
                Op::Load | Op::Atomic if loops.innermost(function.block(value)).is_some() => {
                    let access = Access::from_attr(attr);
                    op == Op::Atomic || access.coherent || matches!(access.space, Space::Lds | Space::Gds)
                }
                _ if op.is_image() && loops.innermost(function.block(value)).is_some() => {
                    op == Op::ImageAtomic || ImageAccess::from_attr(attr).coherent
                }
                _ => false,
            };
        }
        // Slices that take turns must make up whole waves. Otherwise, lanes that hold no thread need not run.
        let runs_whole_waves = !info.narrowed || exchanges || (syncs && info.waves() > 1);
        let threads = if runs_whole_waves { info.waves() * info.wave.lanes() } else { info.threads() };
        // One slice may run two waves of 32 lanes if nothing shows where one ends.
        let joins_waves = !sees_wave && !exchanges && info.waves().is_multiple_of(2);
        let widest = if joins_waves { 64 } else { info.wave.lanes() }.min(threads.next_power_of_two());
        let wanted = parts.unwrap_or_else(|| {
            let load = Load::new(function, uniformity, loops, size);
            // Eight parts pay only in short code, by making one slice of a wave that would otherwise take turns.
            let has_halves = (exchanges || syncs) && info.wave.lanes() > 4 * isa.lanes();
            let is_short = size <= SHORT_KERNEL && load.longest_turn == 0;
            // With fewer parts, what a loop carries would go through memory at each of its syncs.
            let mostly_waits = syncs_in_loop && load.longest_turn < LONG_TURN && 8 * size <= MAX_UNROLLED;
            if has_halves && (mostly_waits || (is_short && load.allows(8, isa))) {
                return 8;
            }
            [4, 2].into_iter().find(|&parts| load.allows(parts, isa)).unwrap_or(1) as u32
        });
        let parts = wanted.min(widest / isa.lanes()).max(1);
        let lanes = parts * isa.lanes();
        let slices = threads.div_ceil(lanes);
        let team = if exchanges || syncs { (info.wave.lanes() / lanes).clamp(1, slices) } else { 1 };
        Self { isa, info, parts, slices, team }
    }

    pub fn lanes(&self) -> u32 {
        self.parts * self.isa.lanes()
    }

    pub fn id(&self, axis: ThreadAxis, thread: u32) -> u32 {
        let [x, y, _] = self.info.group_size;
        match axis {
            ThreadAxis::X => thread % x,
            ThreadAxis::Y => thread / x % y,
            ThreadAxis::Z => thread / (x * y),
            ThreadAxis::Lane => thread % self.info.wave.lanes(),
            ThreadAxis::Wave => thread / self.info.wave.lanes(),
            ThreadAxis::Thread => thread,
        }
    }
}

/// What one part of a function asks of the processor. It counts only what varies, since parts share the rest.
struct Load {
    instructions: usize,
    /// How many vectors and lane masks are live at once.
    vectors: usize,
    masks: usize,
    /// The most of them that an innermost loop passes from one turn to the next.
    carried: usize,
    /// The instructions of the longest innermost loop, or 0 if there is no loop.
    longest_turn: usize,
    runs_quads: bool,
}

impl Load {
    fn new(function: &Function, uniformity: &Uniformity, loops: &Loops, instructions: usize) -> Self {
        let varies = |value: &Value| !uniformity.is_uniform(*value);
        let headers: Vec<_> = function.blocks.keys().filter_map(|block| Some((block, loops.last(block)?))).collect();
        let (mut carried, mut longest_turn) = (0, 0);
        for (index, &(header, last)) in headers.iter().enumerate() {
            if headers.get(index + 1).is_none_or(|&(next, _)| next > last) {
                let turn = (header.0..=last.0).flat_map(|block| function.values_in(Block(block)));
                longest_turn = turn.filter(varies).count().max(longest_turn).max(1);
                carried = function.blocks[header].phis.iter().copied().filter(varies).count().max(carried);
            }
        }
        let (vectors, masks) = pressure(function, uniformity, loops);
        let runs_quads = function.info.launching() == Launching::InQuads;
        Self { instructions, vectors, masks, carried, longest_turn, runs_quads }
    }

    /// A spilled operand costs little, so more values may be live than there are registers. But what a loop carries has to
    /// fit, or each turn would wait for memory.
    fn allows(&self, parts: usize, isa: Isa) -> bool {
        // The processor overlaps the turns of a short loop by itself. In a long loop, and in a pixel's chain from
        // coordinates to colours, only another part gives it work while it waits.
        let waits = self.longest_turn >= LONG_TURN || (self.runs_quads && parts == 2);
        let has_room = match isa {
            Isa::Avx512 => self.vectors * parts <= 60 && self.masks * parts <= 10,
            Isa::Avx2 => (self.vectors + self.masks) * parts <= if waits { 160 } else { 80 },
        };
        let most = if waits { 2 * MAX_UNROLLED } else { MAX_UNROLLED };
        has_room && self.carried * parts <= isa.vector_registers() && self.instructions * parts <= most
    }
}

/// Estimates how many vectors and lane masks are live at once, in the loops if there are any.
fn pressure(function: &Function, uniformity: &Uniformity, loops: &Loops) -> (usize, usize) {
    let mut position = function.table(0);
    let mut count = 0;
    for value in function.values() {
        position[value] = count;
        count += 1;
    }
    // A value lives to its last use, or to the end of the use's innermost loop if it comes from outside that.
    let mut end = position.clone();
    for user in function.values() {
        for (edge, &arg) in function.args(user).iter().enumerate() {
            let is_phi = function.op(user) == Op::Phi;
            let user = if is_phi { function.exit(function.blocks[function.block(user)].preds[edge]) } else { user };
            let around = loops.innermost(function.block(user)).filter(|&header| function.block(arg) < header);
            let last = around.and_then(|header| loops.last(header)).map_or(user, |last| function.exit(last));
            end[arg] = end[arg].max(position[last]);
        }
    }
    // Count the vectors (class 0) and the masks (class 1) that are alive at each instruction.
    let in_loop = |value: Value| loops.innermost(function.block(value)).is_some();
    let has_loops = function.values().any(in_loop);
    let mut dying = vec![[0; 2]; count];
    let (mut live, mut most) = ([0; 2], [0; 2]);
    for value in function.values() {
        let ty = function.ty(value);
        if !uniformity.is_uniform(value) && ty.bits() > 0 {
            let class = usize::from(ty == Type::Bool);
            live[class] += 1;
            dying[end[value]][class] += 1;
        }
        for class in 0..2 {
            live[class] -= dying[position[value]][class];
            if in_loop(value) == has_loops {
                most[class] = most[class].max(live[class]);
            }
        }
    }
    (most[0], most[1])
}
