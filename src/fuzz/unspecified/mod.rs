//! Finds out whether a job has more than one right result, by watching the reference run it. Damaged code often does.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;

use super::back_ends::{MAX_STEPS, run};
use crate::interp::watch::{self, Step};
use crate::ir::attr::{Access, Space};
use crate::ir::image::{ImageAccess, ImageOperands};
use crate::ir::{Block, Class, Op, Type};
use crate::job::{Job, Region, Work};
use crate::{Engine, Result, Stage};

/// Why a back end may give `actual` for `expected`, if it may.
pub fn excuse(job: &Job, expected: &Result<Vec<Region>>, actual: &Result<Vec<Region>>) -> Option<&'static str> {
    let watched = |watcher| watch::run(MAX_STEPS, Some(watcher), || run(job, Engine::Reference, Duration::MAX));
    let log = Rc::new(RefCell::new(Log::default()));
    let writer = Rc::clone(&log);
    _ = watched(Box::new(move |step| writer.borrow_mut().record(&step)));
    let payloads = [0, u64::MAX, 1 << 63, u64::MAX >> 1, 0x5aa5_c33c_9669_0ff0];
    let shows = |payload| watched(Box::new(move |step| replace_nans(step, payload))) != *expected;
    let log = log.take();
    let has_depth = matches!(&job.work, Work::Draw(draw) if draw.depth.is_some());
    if expected.is_err() && log.is_in_pixel && has_depth {
        return Some("faults in a pixel that may be hidden");
    }
    if log.leaves_a_target_undefined() && differ_only_where_untouched(job, expected, actual) {
        return Some("leaves a target undefined");
    }
    log.excuse().or_else(|| payloads.into_iter().any(shows).then_some("shows a NaN's bits"))
}

/// Whether each byte that differs is as it was at the start in one of the results.
fn differ_only_where_untouched(job: &Job, expected: &Result<Vec<Region>>, actual: &Result<Vec<Region>>) -> bool {
    let (Ok(expected), Ok(actual)) = (expected, actual) else { return false };
    let [initial, expected, actual] =
        [&job.regions, expected, actual].map(|regions| regions.iter().flat_map(|region| &region.bytes));
    initial.zip(expected.zip(actual)).all(|(initial, (a, b))| a == b || a == initial || b == initial)
}

/// Gives each NaN that arithmetic made the sign and the payload that start `bits`, quiet if that leaves none.
fn replace_nans(step: Step, bits: u64) {
    use Op::*;
    let (width, exponent) = match (step.function.op(step.value), step.function.ty(step.value)) {
        (FToHalf, _) => (16, 0x7c00),
        (FNeg | FAbs | FFlush | FExponent | FToS | FToU | FToSInRange, _) => return,
        (op, _) if op != HalfToF && (!op.info().name.starts_with('f') || op == Funnel) => return,
        (_, Type::B32) => (32, 0x7f80_0000),
        (_, Type::B64) => (64, 0x7ff0_u64 << 48),
        _ => return,
    };
    let (quiet, magnitude) = (exponent >> 1 & !exponent, u64::MAX >> (65 - width));
    let first = step.layout.cell(step.value, 0, 0);
    for cell in step.cells[first..][..step.layout.width(step.value)].iter_mut() {
        if *cell & magnitude > exponent {
            *cell = bits >> (64 - width) | exponent | quiet;
        }
    }
}

/// One byte of one lane's access.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Touch {
    /// The space, the thread whose scratch it is, and the address.
    place: (u8, u32, u64),
    step: u32,
    wave: u32,
    /// `None` for a scalar access.
    lane: Option<u8>,
    /// How many barriers the wave has passed.
    barriers: u32,
    reads: bool,
    writes: bool,
}

#[derive(Default)]
struct Log {
    touches: Vec<Touch>,
    steps: u32,
    /// By each wave's first thread, its number in this run and its barriers so far.
    waves: HashMap<u32, (u32, u32)>,
    reads_clock: bool,
    stores_nan_texel: bool,
    /// Whether the last step was a pixel shader's.
    is_in_pixel: bool,
    /// The slots of a pixel shader's outputs, and whether each was ever written.
    outputs: HashMap<u32, bool>,
}

impl Log {
    fn record(&mut self, step: &Step) {
        let Step { function, layout, value, first_thread, .. } = *step;
        self.steps += 1;
        if value == function.blocks[Block(0)].insts[0] {
            self.waves.insert(first_thread, (self.steps, 0));
        }
        let (op, (wave, barriers)) = (function.op(value), self.waves.entry(first_thread).or_default());
        *barriers += u32::from(op == Op::Barrier);
        self.reads_clock |= op == Op::Clock;
        self.is_in_pixel = function.info.stage == Stage::Pixel;
        if self.is_in_pixel && self.outputs.is_empty() {
            let outputs = function.values().filter(|&value| function.op(value) == Op::WriteSlot);
            self.outputs.extend(outputs.map(|output| (function.attr(output), false)));
        }
        if self.is_in_pixel && op == Op::WriteSlot {
            self.outputs.insert(function.attr(value), true);
        }
        if !matches!(op, Op::Load | Op::Store | Op::Atomic) && !op.is_image() {
            return;
        }
        let width = layout.width(value);
        let get = |arg, lane| step.cells[layout.cell(function.arg(value, arg), 0, lane)];
        for lane in (0..width).filter(|&lane| get(0, lane) != 0) {
            let touch = |place| Touch {
                place,
                step: self.steps,
                wave: *wave,
                lane: (width > 1).then_some(lane as u8),
                barriers: *barriers,
                reads: !matches!(op, Op::Store | Op::ImageStore),
                writes: op.class() == Class::Effect,
            };
            if op.is_image() {
                let args = (0..function.args(value).len()).map(|arg| get(arg, lane));
                let texel = ImageOperands::parse(ImageAccess::from_attr(function.attr(value)), 0, args);
                let [x, y, z, _] = texel.coordinates;
                self.stores_nan_texel |=
                    op == Op::ImageStore && texel.data.iter().any(|&bits| f32::from_bits(bits as u32).is_nan());
                // A texel stands for its bytes, under the address of its image.
                self.touches.push(touch((Space::Global as u8, texel.image[0] as u32, x ^ y << 20 ^ z << 40)));
                continue;
            }
            let access = Access::from_attr(function.attr(value));
            let (owner, size) = match access.space {
                Space::Scratch => (first_thread + lane as u32, function.info.scratch_bytes.into()),
                Space::Lds => (0, function.info.lds_bytes.into()),
                _ => (0, u64::MAX),
            };
            let start = get(1, lane) & if op == Op::Atomic { !u64::from(access.bytes - 1) } else { !0 };
            for address in (start..start.saturating_add(access.bytes.into())).take_while(|&address| address < size) {
                self.touches.push(touch((access.space as u8, owner, address)));
            }
        }
    }

    /// An export that never runs leaves its target either zero or untouched.
    fn leaves_a_target_undefined(&self) -> bool {
        self.outputs.values().any(|&is_written| !is_written)
    }

    fn excuse(mut self) -> Option<&'static str> {
        self.touches.sort_unstable();
        let of_byte = |touches: &[Touch]| {
            let is_in = |space: Space| touches[0].place.0 == space as u8;
            let races = |write: &Touch, other: &Touch| match write.wave == other.wave {
                // It may be a descriptor, which is read before the shader starts.
                _ if is_in(Space::Global) && other.lane.is_none() && !other.writes && write.lane.is_some() => true,
                false => write.barriers == other.barriers,
                true if is_in(Space::Global) => write.lane != other.lane && write.barriers == other.barriers,
                true => write.lane != other.lane && write.step == other.step,
            };
            let mut writes = touches.iter().filter(|touch| touch.writes);
            if writes.any(|write| touches.iter().any(|other| races(write, other))) {
                return Some("has a race");
            }
            (touches[0].reads && (is_in(Space::Lds) || is_in(Space::Scratch))).then_some("reads what was never written")
        };
        let plain =
            self.reads_clock.then_some("reads a clock").or(self.stores_nan_texel.then_some("shows a NaN's bits"));
        plain.or_else(|| self.touches.chunk_by(|a, b| a.place == b.place).find_map(of_byte))
    }
}
