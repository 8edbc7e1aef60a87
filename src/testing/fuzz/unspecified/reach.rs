//! Follows each value that the hardware leaves open through a run of the reference, to the bytes that it can reach.
//!
//! Every cell of every wave, and every byte of memory, has a mark. An op's result is marked if an operand is.

use hashbrown::HashMap;

use super::races::{ByteChange, MemoryByte, Race, Races, Touch};
use crate::Stage;
use crate::guest::target::Launching;
use crate::interp::watch::WatchedStep;
use crate::ir::attr::{Access, Space};
use crate::ir::image::{ImageAccess, ImageOperands};
use crate::ir::{Block, Class, Op, Type, Value};
use crate::isa::t_sharp;

/// Why a value is open. Where several meet, the greatest stands for all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    NanBits,
    NanTexel,
    NeverWritten,
    Clock,
    Race,
}

pub type Mark = Option<Cause>;

/// The parts of a run's result that are open.
#[derive(Default)]
pub struct Reach {
    /// A branch, a store's address or a vertex is open, and with it all of the result.
    pub everything: Mark,
    /// Whether an access faults.
    pub faults: Mark,
    /// The colour and depth targets.
    pub targets: Mark,
    /// Each place that was written.
    pub memory: HashMap<MemoryByte, Mark>,
    /// The images that have an open texel, by their addresses.
    pub images: HashMap<u64, Cause>,
}

#[derive(Default)]
struct WaveMarks {
    /// Unique in the run.
    number: u32,
    barriers: u32,
    /// The block of its last step.
    block: Option<Block>,
    marks: Vec<Mark>,
}

#[derive(Default)]
pub struct Tracker {
    /// What an earlier run of the same job found.
    pub races: Races,
    pub reach: Reach,
    pub touches: Vec<Touch>,
    steps: u32,
    /// By their first threads.
    waves: HashMap<u32, WaveMarks>,
}

impl Tracker {
    pub fn new(races: Races) -> Self {
        Self { races, ..Self::default() }
    }

    pub fn follow(&mut self, step: &WatchedStep) {
        let WatchedStep { function, layout, value, first_thread, .. } = *step;
        let (op, block) = (function.op(value), function.block(value));
        self.steps += 1;
        let mut wave = self.waves.remove(&first_thread).unwrap_or_default();
        if value == function.blocks[Block(0)].insts[0] {
            wave = WaveMarks { number: self.steps, marks: vec![None; step.cells.len()], ..WaveMarks::default() };
        }
        if let Some(from) = wave.block.filter(|_| value == function.blocks[block].insts[0]) {
            wave.take_edge(step, from, block);
        }
        wave.block = Some(block);
        wave.barriers += u32::from(op == Op::Barrier);

        for lane in 0..layout.width(value) {
            let mark = match op {
                Op::Load | Op::Store | Op::Atomic => self.access(step, &wave, lane),
                _ if op.is_image() => self.image_access(step, &wave, lane),
                _ => wave.result(step, lane),
            };
            match (op, function.info.stage) {
                (Op::WriteSlot, Stage::Pixel) => raise(&mut self.reach.targets, mark),
                (Op::WriteSlot | Op::Branch | Op::Switch, _) => raise(&mut self.reach.everything, mark),
                // A tuple has one mark, in the cell of its first dword.
                _ => wave.marks[layout.cell(value, 0, lane)] = mark,
            }
        }
        self.waves.insert(first_thread, wave);
    }

    /// Follows one lane's load, store or atomic, and gives its result's mark.
    fn access(&mut self, step: &WatchedStep, wave: &WaveMarks, lane: usize) -> Mark {
        let WatchedStep { function, value, .. } = *step;
        let (op, args, access) = (function.op(value), function.args(value), Access::from_attr(function.attr(value)));
        let [mask, address] = [0, 1].map(|arg| wave.mark(step, args[arg], lane));
        let is_active = bits(step, args[0], lane) != 0;
        if !is_active && mask.is_none() {
            return None;
        }
        if access.space == Space::Global {
            raise(&mut self.reach.faults, mask.max(address));
        }
        if op != Op::Load {
            raise(&mut self.reach.everything, address);
        }

        let alignment = if op == Op::Atomic { access.bytes } else { 1 };
        let start = bits(step, args[1], lane) & !u64::from(alignment - 1);
        let mut result = mask.max(address);
        let mut places = Vec::new();
        for byte in 0..access.bytes as usize {
            let offset = start.wrapping_add(byte as u64);
            let place = match access.space {
                Space::Lds if offset < function.info.lds_bytes.into() => MemoryByte::Lds(offset),
                Space::Scratch if offset < function.info.scratch_bytes.into() => {
                    MemoryByte::Scratch { wave: wave.number, lane, offset }
                }
                Space::Lds | Space::Scratch => continue,
                Space::Gds => MemoryByte::Gds(offset),
                _ => MemoryByte::Global(offset),
            };
            raise(&mut result, self.held(place));
            places.push((byte, place));
        }

        // An atomic's carries spread whatever is open in its operands or in memory over all of its bytes.
        let held = places.iter().filter_map(|&(_, place)| self.held(place)).max();
        let operands = wave.operands(step, lane);
        for (byte, place) in places {
            let written = match op {
                Op::Load => None,
                Op::Atomic => Some((ByteChange::Updates(access.atomic, access.bytes), operands.max(held))),
                _ => {
                    let data = args[2 + byte / 4];
                    let mark = mask.max(wave.mark(step, data, lane));
                    let value = bits(step, data, lane).to_le_bytes()[byte % 4];
                    Some((if mark.is_some() { ByteChange::Unknown } else { ByteChange::Sets(value) }, mark))
                }
            };
            raise(&mut result, self.touch(step, wave, lane, place, written));
        }
        result
    }

    /// The same for an image. A texel stands for its bytes, and an open one marks the whole image.
    fn image_access(&mut self, step: &WatchedStep, wave: &WaveMarks, lane: usize) -> Mark {
        let WatchedStep { function, value, .. } = *step;
        let (op, args, access) =
            (function.op(value), function.args(value), ImageAccess::from_attr(function.attr(value)));
        let texel = ImageOperands::parse(access, 0, args.iter().map(|&arg| bits(step, arg, lane)));
        let marks = ImageOperands::parse(access, None, args.iter().map(|&arg| wave.mark(step, arg, lane)));
        if texel.mask == 0 && marks.mask.is_none() {
            return None;
        }
        let words = texel.image.map(|word| word as u32);
        let image =
            u64::from(t_sharp::ADDRESS_LOW.get(&words)) << 8 | u64::from(t_sharp::ADDRESS_HIGH.get(&words)) << 40;
        let descriptor = marks.image.into_iter().max().flatten();
        let operands = wave.operands(step, lane);
        raise(&mut self.reach.faults, descriptor.max(marks.mask));
        let mut result = operands.max(self.reach.images.get(&image).copied());

        let has_nan = texel.data.iter().any(|&bits| f32::from_bits(bits as u32).is_nan());
        let written = match op {
            Op::ImageStore => Some((ByteChange::Unknown, operands.max(has_nan.then_some(Cause::NanTexel)))),
            Op::ImageAtomic => Some((ByteChange::Updates(access.atomic, 4 << u32::from(access.wide)), result)),
            _ => None,
        };
        let [x, y, z, _] = texel.coordinates;
        let place = MemoryByte::Texel { image, coordinates: [x, y, z] };
        raise(&mut result, self.touch(step, wave, lane, place, written));
        if written.is_some() {
            raise(&mut self.reach.everything, descriptor);
            if let Some(cause) = self.held(place) {
                self.reach.images.insert(image, cause);
            }
        }
        result
    }

    fn held(&self, place: MemoryByte) -> Mark {
        let starts_undefined = matches!(place, MemoryByte::Lds(_) | MemoryByte::Scratch { .. });
        self.reach.memory.get(&place).copied().unwrap_or(starts_undefined.then_some(Cause::NeverWritten))
    }

    /// Records an access, and marks what it has `written`. Returns the mark of a race, if it is in one.
    fn touch(
        &mut self,
        step: &WatchedStep,
        wave: &WaveMarks,
        lane: usize,
        place: MemoryByte,
        written: Option<(ByteChange, Mark)>,
    ) -> Mark {
        let is_lane_of_a_draw =
            step.function.info.launching() != Launching::InWorkgroup && step.layout.width(step.value) > 1;
        let agent = (wave.number, is_lane_of_a_draw.then_some(lane));
        let change = written.map(|(change, _)| change);
        self.touches.push(Touch { place, barriers: wave.barriers, step: self.steps, agent, change });
        let race = self.races.get(&(self.steps, place));
        if let Some((_, mark)) = written {
            let is_contested = matches!(race, Some(Race { commutes: false }));
            self.reach.memory.insert(place, mark.max(is_contested.then_some(Cause::Race)));
        }
        race.map(|_| Cause::Race)
    }
}

impl WaveMarks {
    fn mark(&self, step: &WatchedStep, value: Value, lane: usize) -> Mark {
        self.marks[step.layout.cell(value, 0, lane)]
    }

    fn operands(&self, step: &WatchedStep, lane: usize) -> Mark {
        step.function.args(step.value).iter().filter_map(|&arg| self.mark(step, arg, lane)).max()
    }

    /// Copies the marks of all phi operands at once.
    fn take_edge(&mut self, step: &WatchedStep, from: Block, to: Block) {
        let WatchedStep { function, layout, .. } = *step;
        let edge = function.edge_index(from, to);
        let mut copies = Vec::new();
        for &phi in &function.blocks[to].phis {
            for lane in 0..layout.width(phi) {
                copies.push((layout.cell(phi, 0, lane), self.mark(step, function.arg(phi, edge), lane)));
            }
        }
        for (cell, mark) in copies {
            self.marks[cell] = mark;
        }
    }

    /// The mark of an op that does not touch memory.
    fn result(&self, step: &WatchedStep, lane: usize) -> Mark {
        let WatchedStep { function, layout, value, .. } = *step;
        let (op, args) = (function.op(value), function.args(value));
        let is_surely = |arg: Value, known: u64| self.mark(step, arg, lane).is_none() && bits(step, arg, lane) == known;
        let in_any_lane = |&arg: &Value| (0..layout.width(arg)).filter_map(|lane| self.mark(step, arg, lane)).max();
        match op {
            Op::Clock => Some(Cause::Clock),
            // Each write to a VGPR is a select, which must not keep the mark of what it overwrites.
            Op::Select if is_surely(args[0], 1) => self.mark(step, args[1], lane),
            Op::Select if is_surely(args[0], 0) => self.mark(step, args[2], lane),
            Op::And if args.iter().any(|&arg| is_surely(arg, 0)) => None,
            Op::WriteSlot if is_surely(args[0], 0) => None,
            _ if matches!(op.class(), Class::Quad | Class::Wave) => args.iter().filter_map(in_any_lane).max(),
            _ => {
                let is_nan = made_float(step).is_some_and(|float| float.is_nan(bits(step, value, lane)));
                self.operands(step, lane).max(is_nan.then_some(Cause::NanBits))
            }
        }
    }
}

fn bits(step: &WatchedStep, value: Value, lane: usize) -> u64 {
    step.cells[step.layout.cell(value, 0, lane)]
}

fn raise(mark: &mut Mark, other: Mark) {
    *mark = other.max(*mark);
}

/// The layout of a float.
#[derive(Clone, Copy)]
pub struct Float {
    pub width: u32,
    /// The bits of the exponent.
    pub exponent: u64,
}

impl Float {
    pub fn is_nan(self, bits: u64) -> bool {
        bits & u64::MAX >> (65 - self.width) > self.exponent
    }
}

/// The kind of float that a step gave, if it is arithmetic that may choose a NaN's sign and payload.
pub fn made_float(step: &WatchedStep) -> Option<Float> {
    use Op::*;
    match (step.function.op(step.value), step.function.ty(step.value)) {
        (FToHalf, _) => Some(Float { width: 16, exponent: 0x7c00 }),
        (FNeg | FAbs | FFlush | FExponent | FToS | FToU | FToSInRange | Funnel, _) => None,
        (op, _) if op != HalfToF && !op.info().name.starts_with('f') => None,
        (_, Type::B32) => Some(Float { width: 32, exponent: 0x7f80_0000 }),
        (_, Type::B64) => Some(Float { width: 64, exponent: 0x7ff0 << 48 }),
        _ => None,
    }
}
