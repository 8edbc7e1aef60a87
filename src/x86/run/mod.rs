//! Running generated code: on one thread, or with workgroups spread over several.
#![allow(unsafe_code, reason = "this is where generated code is called")]

mod block;
mod callout;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::MmapRaw;

use super::Program;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::ir::attr::Space;
use crate::launch::{GDS_BYTES, Launch, Row};
use crate::memory::Memory;
pub use block::Block;
use block::Task;
use callout::Span;

/// About how many bytes of code a thread runs through between looks at the deadline and the queue, loops aside.
const CHUNK_CODE_BYTES: usize = 1 << 22;

/// A dispatch is cut into at least this many chunks, so that threads finish together.
const LEAST_CHUNKS: u128 = 128;

/// No panic can leave what these locks guard inconsistent.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn address_of(gds: Option<&MmapRaw>) -> usize {
    gds.map_or(0, |gds| gds.as_mut_ptr().expose_provenance())
}

impl Program {
    /// Runs every workgroup on up to `threads` threads, the caller's among them.
    pub fn dispatch(&self, launch: &Launch, groups: [u32; 3], memory: &mut Memory, threads: usize) -> Result<()> {
        let dispatch = self.start(launch, groups, memory);
        let helpers = (threads as u128).min(dispatch.total).saturating_sub(1);
        if helpers > 0 {
            std::thread::scope(|scope| {
                // If the system has no thread to spare, those that it gave do the work.
                (0..helpers)
                    .map_while(|_| std::thread::Builder::new().spawn_scoped(scope, || dispatch.work()).ok())
                    .for_each(drop);
                dispatch.work();
            });
        }
        dispatch.finish()
    }

    /// A dispatch that runs nothing until threads call `work`.
    pub fn start<'d>(&'d self, launch: &Launch<'d>, groups: [u32; 3], memory: &'d mut Memory) -> Dispatch<'d> {
        let (gds, failure) = self.new_gds().map_or_else(|error| (None, Some(error)), |gds| (gds, None));
        let total = groups.into_iter().map(u128::from).product();
        let most = CHUNK_CODE_BYTES / (self.code.len() * self.slicing.slices as usize);
        Dispatch {
            program: self,
            launch: *launch,
            groups,
            total,
            chunk: (total / LEAST_CHUNKS).min(most as u128).max(1) as u32,
            regions: Span::all(memory).collect(),
            gds,
            abandoned: AtomicBool::new(failure.is_some() || total == 0),
            progress: Mutex::new(Progress { next: [0; 3], failure }),
            memory: PhantomData,
        }
    }

    /// One thread's buffers, for running single workgroups or waves.
    pub fn worker(&self) -> Worker<'_> {
        Worker { program: self, block: None, gds: None, regions: Vec::new() }
    }

    fn new_gds(&self) -> Result<Option<MmapRaw>> {
        self.uses_gds.then(|| block::allocate(GDS_BYTES)).transpose()
    }

    /// A block that an earlier run left, or a new one. No code runs without one.
    fn block(&self) -> Result<Block> {
        if !self.slicing.isa.is_supported() {
            return Err(Error::Host {
                action: "run a shader",
                cause: format!("the processor lacks {}", self.slicing.isa.name()),
            });
        }
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| Block::new(self), Ok)
    }
}

pub fn uses_gds(sites: &[super::layout::Site]) -> bool {
    sites.iter().any(|site| site.shape.access.space == Space::Gds)
}

struct Progress {
    next: [u32; 3],
    failure: Option<Error>,
}

/// Workgroups that any number of threads can pull from.
pub struct Dispatch<'d> {
    program: &'d Program,
    launch: Launch<'d>,
    groups: [u32; 3],
    total: u128,
    chunk: u32,
    regions: Vec<Span>,
    gds: Option<MmapRaw>,
    /// Nothing more is to start.
    abandoned: AtomicBool,
    progress: Mutex<Progress>,
    /// Keeps `regions` valid.
    memory: PhantomData<&'d mut [u8]>,
}

impl Dispatch<'_> {
    /// Runs workgroups until none is left or one has failed.
    pub fn work(&self) {
        let Some(first) = self.claim() else { return };
        let outcome = self.program.block().and_then(|mut block| {
            block.attach(self.program, &self.regions, address_of(self.gds.as_ref()));
            let outcome =
                std::iter::once(first).chain(std::iter::from_fn(|| self.claim())).try_for_each(|(group, count)| {
                    if self.launch.should_stop() {
                        return Err(Error::Fault(Fault::new(FaultKind::Cancelled, self.program.first_pc(), group, 0)));
                    }
                    let Self { program, launch, abandoned, .. } = self;
                    // SAFETY: the block is this program's, and the dispatch keeps its memory borrowed.
                    unsafe { block.run(Task { program, launch, group, count, slots: &mut [], abandoned }) }
                });
            lock(&self.program.idle).push(block);
            outcome
        });
        if let Err(error) = outcome {
            lock(&self.progress).failure.get_or_insert(error);
            self.abandoned.store(true, Ordering::Relaxed);
        }
    }

    /// The first of some groups in a row, and their number.
    fn claim(&self) -> Option<([u32; 3], u32)> {
        let mut progress = lock(&self.progress);
        let ([x, y, z], [width, height, depth]) = (progress.next, self.groups);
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

/// Runs the workgroups or waves of one dispatch or draw on one thread.
pub struct Worker<'p> {
    program: &'p Program,
    block: Option<Block>,
    gds: Option<MmapRaw>,
    regions: Vec<Span>,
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
        let program = self.program;
        let block = match &mut self.block {
            Some(block) => block,
            None => {
                self.gds = program.new_gds()?;
                self.block.insert(program.block()?)
            }
        };
        self.regions.clear();
        self.regions.extend(Span::all(memory));
        block.attach(program, &self.regions, address_of(self.gds.as_ref()));
        // SAFETY: the block is this program's, and `memory` stays borrowed until this returns.
        unsafe { block.run(Task { program, launch, group, count: 1, slots, abandoned: &AtomicBool::new(false) }) }
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        lock(&self.program.idle).extend(self.block.take());
    }
}
