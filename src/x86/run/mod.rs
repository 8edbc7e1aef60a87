//! Running generated code: on one thread, or with workgroups spread over several.
#![allow(unsafe_code, reason = "this is where generated code is called")]

mod block;
mod callout;
mod code_pages;
mod decoded_blocks;
mod float_mode;
#[cfg(windows)]
mod windows;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::NativeProgram;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::guest::regions::RegionTable;
use crate::guest::residents::{Workgroups, run_workgroups};
use crate::ir::attr::Space;
use block::RunInputs;
pub use block::ThreadMemory;
#[cfg(not(windows))]
pub use code_pages::CodePages as Code;
pub use float_mode::DefaultFloats;
#[cfg(windows)]
pub use windows::UnwindableCode as Code;

/// About how many bytes of code a thread runs through between looks at the deadline and the queue, loops aside.
const CHUNK_CODE_BYTES: usize = 1 << 22;

/// A dispatch is cut into at least this many chunks, so that threads finish together.
const LEAST_CHUNKS: u128 = 128;

/// How many blocks a program keeps for later dispatches.
const MAX_IDLE_BLOCKS: usize = 256;

/// No panic can leave what these locks guard inconsistent.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl NativeProgram {
    /// Runs every workgroup on up to `threads` threads, the caller's among them.
    pub fn dispatch(&self, launch: &Launch, groups: [u32; 3], memory: &mut Memory, threads: usize) -> Result<()> {
        let dispatch = self.start(launch, groups, memory);
        let helpers = (threads as u128).min(dispatch.total).saturating_sub(1);
        if helpers > 0 {
            std::thread::scope(|scope| {
                // If the system has no thread to spare, those that it gave do the work.
                for _ in 0..helpers {
                    let spawned = std::thread::Builder::new().spawn_scoped(scope, || dispatch.work());
                    if spawned.is_err() {
                        break;
                    }
                }
                dispatch.work();
            });
        }
        dispatch.finish()
    }

    /// A dispatch that runs nothing until threads call `work`.
    pub fn start<'d>(&'d self, launch: &Launch<'d>, groups: [u32; 3], memory: &'d mut Memory) -> SharedDispatch<'d> {
        let total = groups.into_iter().map(u128::from).product();
        let most = CHUNK_CODE_BYTES / (self.code.len() * self.slicing.slices as usize);
        SharedDispatch {
            program: self,
            launch: *launch,
            groups,
            total,
            chunk: (total / LEAST_CHUNKS).min(most as u128).max(1) as u32,
            gds: self.gds_in(memory),
            regions: memory.table(),
            abandoned: AtomicBool::new(total == 0),
            progress: Mutex::new(Progress { next: [0; 3], failure: None }),
        }
    }

    /// One thread's buffers, for running single workgroups or waves.
    pub fn worker(&self) -> Worker<'_> {
        Worker { program: self, block: None }
    }

    fn gds_in(&self, memory: &mut Memory) -> usize {
        if self.uses_gds { memory.gds().expose().0 } else { 0 }
    }

    fn keep(&self, block: Option<ThreadMemory>) {
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE_BLOCKS
            && let Some(block) = block
        {
            idle.push(block);
        }
    }

    /// A block that an earlier run left, or a new one. No code runs without one.
    fn block(&self, launch: &Launch) -> Result<ThreadMemory> {
        if !self.slicing.isa.is_supported() {
            return Err(Error::Host {
                action: "run a shader",
                cause: format!("the processor lacks {}", self.slicing.isa.name()),
            });
        }
        let idle = lock(&self.idle).pop();
        let mut block = idle.map_or_else(|| ThreadMemory::new(self), Ok)?;
        block.begin(launch);
        Ok(block)
    }
}

pub fn uses_gds(sites: &[super::layout::AccessSite]) -> bool {
    sites.iter().any(|site| site.shape.access.space == Space::Gds)
}

struct Progress {
    next: [u32; 3],
    failure: Option<Error>,
}

/// Workgroups that any number of threads can pull from.
pub struct SharedDispatch<'d> {
    program: &'d NativeProgram,
    launch: Launch<'d>,
    groups: [u32; 3],
    total: u128,
    chunk: u32,
    /// It keeps the memory borrowed, and so `gds` valid too.
    regions: &'d RegionTable,
    gds: usize,
    /// Nothing more is to start.
    abandoned: AtomicBool,
    progress: Mutex<Progress>,
}

impl SharedDispatch<'_> {
    /// Runs workgroups until none is left or one has failed.
    pub fn work(&self) {
        let Some(first) = self.claim() else { return };
        let outcome = self.block().and_then(|block| {
            let Self { program, launch, regions, abandoned, .. } = self;
            let task = RunInputs { program, launch, regions, slots: &mut [], first_wave: 0, block_rows: 0, abandoned };
            let bytes = block.bytes();
            let mut share = Share { dispatch: self, task, claimed: Some(first), free: Some(block) };
            let outcome = run_workgroups(&mut share, program.may_wait, bytes);
            program.keep(share.free);
            outcome
        });
        if let Err(error) = outcome {
            lock(&self.progress).failure.get_or_insert(error);
            self.abandoned.store(true, Ordering::Relaxed);
        }
    }

    fn block(&self) -> Result<ThreadMemory> {
        let mut block = self.program.block(&self.launch)?;
        block.attach(self.program, self.regions, self.gds);
        Ok(block)
    }

    /// The first of some groups in a row, and their number.
    fn claim(&self) -> Option<([u32; 3], u32)> {
        let mut progress = lock(&self.progress);
        let [x, y, z] = progress.next;
        let [width, height, depth] = self.groups;
        if z == depth || self.abandoned.load(Ordering::Relaxed) {
            return None;
        }
        let count = self.chunk.min(width - x);
        progress.next = match (x + count < width, y + 1 < height) {
            (true, _) => [x + count, y, z],
            (false, true) => [0, y + 1, z],
            (false, false) => [0, 0, z + 1],
        };
        Some(([x, y, z], count))
    }

    /// Runs whatever is left, and gives the first failure.
    pub fn finish(self) -> Result<()> {
        self.work();
        lock(&self.progress).failure.take().map_or(Ok(()), Err)
    }
}

/// What one thread does of a dispatch.
struct Share<'s> {
    dispatch: &'s SharedDispatch<'s>,
    task: RunInputs<'s>,
    /// Groups that it has claimed and not started.
    claimed: Option<([u32; 3], u32)>,
    /// A block in which no group is paused.
    free: Option<ThreadMemory>,
}

impl Workgroups for Share<'_> {
    type Paused = ThreadMemory;

    fn start(&mut self) -> Result<Option<ThreadMemory>> {
        let SharedDispatch { program, launch, .. } = self.dispatch;
        while let Some((first, count)) = self.claimed.take().or_else(|| self.dispatch.claim()) {
            if launch.should_stop() {
                return Err(Error::Fault(Fault::new(FaultKind::Cancelled, program.first_pc(), first, 0)));
            }
            let block = match &mut self.free {
                Some(block) => block,
                None => self.free.insert(self.dispatch.block()?),
            };
            // SAFETY: the block is this program's, and the dispatch keeps its memory borrowed.
            if let Some(left) = unsafe { block.start(&mut self.task, first, count)? } {
                self.claimed = (left > 0).then(|| ([first[0] + (count - left), first[1], first[2]], left));
                return Ok(self.free.take());
            }
        }
        Ok(None)
    }

    fn resume(&mut self, mut block: ThreadMemory) -> Result<Option<ThreadMemory>> {
        // SAFETY: `start` paused it with this task.
        if !unsafe { block.resume(&self.task)? } {
            return Ok(Some(block));
        }
        let surplus = self.free.replace(block);
        self.dispatch.program.keep(surplus);
        Ok(None)
    }
}

/// Runs the workgroups or waves of one dispatch or draw on one thread.
pub struct Worker<'p> {
    program: &'p NativeProgram,
    block: Option<ThreadMemory>,
}

impl Worker<'_> {
    /// Runs one workgroup, or one vertex or pixel wave with its input and output `slots`.
    pub fn run_group(
        &mut self,
        launch: &Launch,
        group: [u32; 3],
        memory: &mut Memory,
        slots: &mut [Row],
    ) -> Result<()> {
        if let Some(block) = &mut self.block {
            block.begin(launch);
        }
        let block_rows = slots.len();
        self.run(launch, (group, 1), memory, slots, block_rows)
    }

    /// Runs waves of quads, which take the lanes of `slots` in turn. Those are blocks of `block_rows` rows. All calls
    /// need the same launch, and nothing else may write between them to memory that the waves read.
    pub fn run_waves(
        &mut self,
        launch: &Launch,
        waves: Range<u32>,
        memory: &mut Memory,
        slots: &mut [Row],
        block_rows: usize,
    ) -> Result<()> {
        self.run(launch, ([waves.start, 0, 0], waves.len() as u32), memory, slots, block_rows)
    }

    /// Runs `count` groups along x from `first` on.
    fn run(
        &mut self,
        launch: &Launch,
        (first, count): ([u32; 3], u32),
        memory: &mut Memory,
        slots: &mut [Row],
        block_rows: usize,
    ) -> Result<()> {
        let program = self.program;
        let block = match &mut self.block {
            Some(block) => block,
            None => self.block.insert(program.block(launch)?),
        };
        let gds = program.gds_in(memory);
        let regions = memory.table();
        block.attach(program, regions, gds);
        let abandoned = &AtomicBool::new(false);
        let mut task = RunInputs { program, launch, regions, slots, first_wave: first[0], block_rows, abandoned };
        let mut run = || {
            let mut left = count;
            while left > 0 {
                let next = [first[0] + (count - left), first[1], first[2]];
                // SAFETY: the block is this program's, and `memory` stays borrowed until this returns.
                unsafe {
                    let Some(not_started) = block.start(&mut task, next, left)? else { break };
                    while !block.resume(&task)? {}
                    left = not_started;
                }
            }
            Ok(())
        };
        // After an error, the block is of no more use.
        run().inspect_err(|_| self.block = None)
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        self.program.keep(self.block.take());
    }
}
