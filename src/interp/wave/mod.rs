//! One wave's values, and the ops that do not touch memory.

mod access;
mod image;

use smallvec::SmallVec;

use crate::error::{Fault, FaultKind};
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::interp::cells::CellLayout;
use crate::interp::probe::{Executed, Next, Probe};
use crate::ir::attr::{Axis, Float, Input, TrapCause};
use crate::ir::reduction::Reduction;
use crate::ir::{Block, Function, Known, Op, Type, Value, Word};

/// How many instructions a wave runs before the others get a turn and the deadline is checked.
pub const TURN: u64 = 1 << 12;

/// What the waves of a workgroup share.
pub struct Shared<'s, 'm> {
    pub function: &'s Function,
    pub layout: &'s CellLayout,
    pub launch: &'s Launch<'s>,
    pub group: [u32; 3],
    pub memory: &'s mut Memory<'m>,
    pub lds: &'s mut [u8],
    pub slots: &'s mut [Row],
    /// Counts instructions.
    pub clock: &'s mut u64,
    pub probe: &'s Probe,
}

#[derive(Clone, Copy, PartialEq)]
enum WaveState {
    Runnable,
    AtBarrier,
    Ended,
}

pub struct Wave {
    /// The index in the workgroup of its first lane.
    pub first_thread: u32,
    pub cells: Vec<u64>,
    /// Each lane's scratch and indexed registers in turn.
    pub private: Vec<u8>,
    state: WaveState,
    block: Block,
    next: usize,
    phi_cells: Vec<u64>,
}

impl Wave {
    pub fn new(function: &Function, layout: &CellLayout, first_thread: u32) -> Self {
        let mut cells = vec![0; layout.cells];
        for (value, bits) in function.constants() {
            cells[layout.cell(value, 0, 0)] = bits;
        }
        let private = vec![0; (function.info.scratch_bytes + function.info.register_bytes) as usize * layout.lanes];
        Self { first_thread, cells, private, state: WaveState::Ended, block: Block(0), next: 0, phi_cells: Vec::new() }
    }

    pub fn restart(&mut self) {
        self.state = WaveState::Runnable;
        self.block = Block(0);
        self.next = 0;
        self.private.fill(0);
    }

    pub fn has_ended(&self) -> bool {
        self.state == WaveState::Ended
    }

    pub fn is_runnable(&self) -> bool {
        self.state == WaveState::Runnable
    }

    /// The `reconvene` that it waits at.
    fn reconvene(&self, function: &Function) -> Option<Value> {
        let last = (self.state == WaveState::AtBarrier).then(|| function.blocks[self.block].insts[self.next - 1]);
        last.filter(|&last| function.op(last) == Op::Reconvene)
    }

    /// Whether it waits at a `reconvene` whose operand holds in one of its lanes.
    pub fn is_busy(&self, function: &Function, layout: &CellLayout) -> bool {
        let Some(reconvene) = self.reconvene(function) else { return false };
        (0..layout.lanes).any(|lane| self.cells[layout.cell(function.arg(reconvene, 0), 0, lane)] != 0)
    }

    /// Gives the `reconvene` that it waits at its result. Returns whether it waits at one.
    pub fn answer_reconvene(&mut self, function: &Function, layout: &CellLayout, answer: bool) -> bool {
        let Some(reconvene) = self.reconvene(function) else { return false };
        for lane in 0..layout.width(reconvene) {
            self.cells[layout.cell(reconvene, 0, lane)] = answer.into();
        }
        true
    }

    pub fn pass_barrier(&mut self) {
        if self.state == WaveState::AtBarrier {
            self.state = WaveState::Runnable;
        }
    }

    /// Runs until a barrier, the end, or the end of its turn.
    pub fn run(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        let function = shared.function;
        while self.state == WaveState::Runnable {
            let value = function.blocks[self.block].insts[self.next];
            self.next += 1;
            *shared.clock += 1;
            let turn_is_over = shared.clock.is_multiple_of(TURN);
            let outcome = if turn_is_over && shared.launch.should_stop() {
                Err((FaultKind::Cancelled, 0))
            } else {
                self.step(shared, value).and_then(|()| self.show(shared, value))
            };
            #[cfg(test)]
            let outcome = {
                let step = crate::interp::watch::WatchedStep {
                    function,
                    layout: shared.layout,
                    value,
                    first_thread: self.first_thread,
                    cells: &mut self.cells,
                };
                if crate::interp::watch::allows(step) { outcome } else { Err((FaultKind::Cancelled, 0)) }
            };
            outcome.map_err(|(kind, lane)| {
                Fault::new(kind, function.pc(value), shared.group, self.first_thread + lane as u32)
            })?;
            if turn_is_over {
                break;
            }
        }
        Ok(())
    }

    /// Shows the watcher, if there is one, an instruction that has run.
    #[inline]
    fn show(&mut self, shared: &Shared, value: Value) -> Result<(), (FaultKind, usize)> {
        let Shared { function, layout, group, probe, .. } = *shared;
        let Some(watcher) = probe.watcher.as_ref().filter(|_| !function.op(value).is_pure()) else { return Ok(()) };
        let wave = self.first_thread / function.info.wave.lanes();
        let executed = Executed { function, value, group, wave, memory: shared.memory, layout, cells: &self.cells };
        match watcher.lock().map_or(Next::Stop, |mut watcher| watcher.after(&executed)) {
            Next::Continue => {}
            Next::EndWave => self.state = WaveState::Ended,
            Next::Stop => return Err((FaultKind::Cancelled, 0)),
        }
        Ok(())
    }

    fn step(&mut self, shared: &mut Shared, value: Value) -> Result<(), (FaultKind, usize)> {
        let function = shared.function;
        let layout = shared.layout;
        let args = function.args(value);
        let first = |arg: Value| self.cells[layout.cell(arg, 0, 0)];
        match function.op(value) {
            Op::Jump => self.go(shared, 0),
            Op::Branch => self.go(shared, usize::from(first(args[0]) == 0)),
            Op::Switch => {
                let case = args[1..].iter().position(|&case| first(case) == first(args[0]));
                self.go(shared, case.map_or(0, |case| case + 1));
            }
            Op::Return => self.state = WaveState::Ended,
            Op::Trap => {
                return Err(match TrapCause::from_bits(function.attr(value)) {
                    TrapCause::Exception => (FaultKind::Trap, 0),
                    TrapCause::Jump => (FaultKind::Jump, 0),
                });
            }
            Op::Barrier | Op::Reconvene => self.state = WaveState::AtBarrier,
            // If only part of a wave runs together, the parts have to wait for each other here. The function is then
            // narrowed, which means that a barrier of the workgroup can stand for the sync.
            Op::WaveSync if layout.lanes < function.info.wave.lanes() as usize => self.state = WaveState::AtBarrier,
            Op::WaveSync | Op::Watch => {}
            Op::BlockTexel => self.block_texel(shared, value),
            op if op.is_image() || matches!(op, Op::Load | Op::Store | Op::Atomic | Op::WriteSlot) => {
                let access = if op.is_image() { Self::image } else { Self::access };
                let is_backwards = shared.probe.backwards && matches!(op, Op::Atomic | Op::ImageAtomic);
                // The width is a power of two, so flipping all bits of the lane's number reverses the order.
                let mirror = if is_backwards { layout.width(value) - 1 } else { 0 };
                for lane in (0..layout.width(value)).map(|lane| lane ^ mirror) {
                    let outcome = access(self, shared, value, lane);
                    #[cfg(test)]
                    let outcome = if crate::interp::watch::ignores_faults() { Ok(()) } else { outcome };
                    outcome.map_err(|kind| (kind, lane))?;
                }
            }
            _ => {
                for lane in 0..layout.width(value) {
                    self.cells[layout.cell(value, 0, lane)] = self.compute(shared, value, lane);
                }
            }
        }
        Ok(())
    }

    /// Takes an edge, copying all phi operands at once.
    fn go(&mut self, shared: &Shared, successor: usize) {
        let Shared { function, layout, .. } = shared;
        let target = function.blocks[self.block].succs[successor];
        let edge = function.edge_index(self.block, target);
        let lanes =
            || function.blocks[target].phis.iter().flat_map(|&phi| (0..layout.width(phi)).map(move |lane| (phi, lane)));
        self.phi_cells.extend(lanes().map(|(phi, lane)| self.cells[layout.cell(function.arg(phi, edge), 0, lane)]));
        for ((phi, lane), bits) in lanes().zip(self.phi_cells.drain(..)) {
            self.cells[layout.cell(phi, 0, lane)] = bits;
        }
        self.block = target;
        self.next = 0;
    }

    fn compute(&self, shared: &Shared, value: Value, lane: usize) -> u64 {
        let Shared { function, layout, .. } = shared;
        let (op, attr, args) = (function.op(value), function.attr(value), function.args(value));
        let lanes = layout.lanes;
        let wave_lanes = function.info.wave.lanes() as usize;
        let id = (self.first_thread as usize + lane) & (wave_lanes - 1);
        let get = |arg: usize, lane: usize| self.cells[layout.cell(args[arg], 0, lane % lanes)];
        match op {
            Op::Extract => self.cells[layout.cell(args[0], attr as usize, lane)],
            Op::Input => self.input(shared, attr, lane as u32),
            Op::LaneBit => get(id / 32, lane) >> (id % 32) & 1,
            Op::WriteLane => get(usize::from(get(2, lane) as usize % wave_lanes == id), lane),
            Op::ReadSlot => shared.slots.get(self.slot_row(function, attr)).map_or(0, |row| row[id].into()),
            Op::QuadShuffle => get(0, lane & !3 | (attr as usize >> (lane % 4 * 2)) & 3),
            Op::Derivative => {
                let step = if Axis::from_bits(attr) == Axis::X { 1 } else { 2 };
                let [to, from] = [lane | step, lane & !step].map(|lane| Known::new(Type::B32, get(0, lane)));
                to.fsub(from, Float::IEEE).bits
            }
            Op::QuadAny => (0..4).any(|other| get(0, lane & !3 | other) != 0).into(),
            Op::Any | Op::AnyLocal => (0..lanes).any(|lane| get(0, lane) != 0).into(),
            Op::Ballot => (0..lanes).map(|lane| get(0, lane) << lane).sum::<u64>() >> (32 * (attr & 1)) & 0xffff_ffff,
            Op::ReadLane | Op::Shuffle => get(0, get(1, lane) as usize),
            Op::ReadFirst => get(1, (0..lanes).find(|&lane| get(0, lane) != 0).unwrap_or(0)),
            Op::Reduce => {
                let reduction = Reduction::from_attr(attr);
                let reach = reduction.reach.lanes(lane as u32, lanes as u32);
                let taking_part = (0..lanes).filter(|&other| reach >> other & 1 != 0 && get(0, other) != 0);
                let neutral = Known::new(Type::B32, reduction.combine.neutral().into());
                taking_part.fold(neutral, |all, other| reduction.step(all, Known::new(Type::B32, get(1, other)))).bits
            }
            Op::Clock => *shared.clock,
            _ => {
                let known = |&arg: &Value| Known { ty: function.ty(arg), bits: self.cells[layout.cell(arg, 0, lane)] };
                Known::emit(op, function.ty(value), attr, &args.iter().map(known).collect::<SmallVec<[_; 3]>>()).bits
            }
        }
    }

    /// Which of the caller's rows is this wave's part of a slot.
    fn slot_row(&self, function: &Function, slot: u32) -> usize {
        let info = &function.info;
        slot as usize * info.waves() as usize + (self.first_thread / info.wave.lanes()) as usize
    }

    fn input(&self, shared: &Shared, attr: u32, lane: u32) -> u64 {
        let info = &shared.function.info;
        let (input, index) = Input::from_attr(attr);
        let index = index as usize;
        let [x, y, _] = info.group_size;
        let thread = self.first_thread + lane;
        u64::from(match input {
            Input::CodeAddress => return shared.launch.code_address,
            Input::UserData => shared.launch.user_data[index % 32],
            Input::MergedAddress => shared.launch.merged_addresses()[index % 4],
            Input::GroupWord => shared.launch.group_words[index % shared.launch.group_words.len()],
            Input::GroupId => shared.group[index % 3],
            Input::GridThreads => shared.launch.threads.map_or(u32::MAX, |threads| threads[index % 3]),
            Input::WaveIndex => thread / info.wave.lanes(),
            Input::LaneId => thread % info.wave.lanes(),
            Input::LocalId => [thread % x, thread / x % y, thread / (x * y)][index % 3],
            Input::HasThread => (thread < info.threads()).into(),
            // Only code for Vulkan has these.
            Input::Resolved | Input::DrawWord | Input::DrawParameter | Input::VolumeWord => 0,
        })
    }
}
