//! Runs many waves of quads in one call, on rows that the caller fills and reads in place.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::api::program::Code;
use crate::error::Result;
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::interp::Interpreter;

use super::Quad;

/// The quads in one row.
pub const BLOCK_QUADS: usize = size_of::<Row>() / size_of::<Quad>();

/// About this many rows are shaded in one call. Fewer pay more for the calls, and more leave the caches.
const CACHED_ROWS: usize = 192;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct AlignedRow(Row);

/// Room for a batch of quads. A *block* has a row for each input and each output of 16 quads, and perhaps more rows.
pub struct Blocks {
    rows: Vec<AlignedRow>,
    stride: usize,
    len: usize,
}

impl Blocks {
    /// Blocks of `stride` rows.
    pub fn new(stride: usize) -> Self {
        let blocks = (CACHED_ROWS / stride).clamp(2, 16);
        Self { rows: vec![AlignedRow::zeroed(); blocks * stride], stride, len: blocks }
    }

    /// How many blocks there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn block(&mut self, index: usize) -> &mut [Row] {
        bytemuck::cast_slice_mut(&mut self.rows[index * self.stride..][..self.stride])
    }

    /// One row of one block.
    #[cfg(feature = "job")]
    #[inline]
    pub fn quads(&self, block: usize, row: usize) -> &[Quad; BLOCK_QUADS] {
        bytemuck::cast_ref(&self.rows[block * self.stride + row].0)
    }

    /// The same, to write.
    #[inline]
    pub fn cells(&mut self, block: usize, row: usize) -> &mut [Quad; BLOCK_QUADS] {
        bytemuck::cast_mut(&mut self.rows[block * self.stride + row].0)
    }
}

/// What runs a function on one thread.
pub enum Worker<'w> {
    Interpreter(Interpreter<'w>),
    #[cfg(target_arch = "x86_64")]
    Native(crate::x86::Worker<'w>),
}

impl<'w> Worker<'w> {
    pub(in crate::api) fn new(code: &'w Code) -> Self {
        match code {
            Code::Interpreted(function, probe) => Self::Interpreter(Interpreter::new(function).with_probe(probe)),
            #[cfg(target_arch = "x86_64")]
            Code::Native(program) => Self::Native(program.worker()),
        }
    }

    /// Runs one group, or one wave of vertices.
    pub(super) fn run_group(
        &mut self,
        launch: &Launch,
        id: [u32; 3],
        memory: &mut Memory,
        rows: &mut [Row],
    ) -> Result<()> {
        match self {
            Self::Interpreter(interpreter) => interpreter.run_group(launch, id, memory, rows),
            #[cfg(target_arch = "x86_64")]
            Self::Native(worker) => worker.run_group(launch, id, memory, rows),
        }
    }

    /// Runs a pixel function's `waves`, which have `lanes` lanes of the blocks each. A lane that does not write one of the
    /// `outputs` gets 0 there. A fault names its wave's number.
    pub(super) fn run_blocks(
        &mut self,
        launch: &Launch,
        (waves, lanes): (Range<u32>, usize),
        blocks: &mut Blocks,
        outputs: Range<usize>,
        memory: &mut Memory,
    ) -> Result<()> {
        match self {
            Self::Interpreter(interpreter) => {
                let mut rows = vec![[0; 64]; blocks.stride];
                for (index, wave) in waves.enumerate() {
                    let block = blocks.block(index * lanes / 64);
                    let first = index * lanes % 64;
                    for (own, shared) in rows.iter_mut().zip(&*block) {
                        own[..lanes].copy_from_slice(&shared[first..][..lanes]);
                    }
                    rows[outputs.clone()].fill([0; 64]);
                    interpreter.run_group(launch, [wave, 0, 0], memory, &mut rows)?;
                    for (own, shared) in rows.iter().zip(block) {
                        shared[first..][..lanes].copy_from_slice(&own[..lanes]);
                    }
                }
                Ok(())
            }
            #[cfg(target_arch = "x86_64")]
            Self::Native(worker) => {
                worker.run_waves(launch, waves, memory, bytemuck::cast_slice_mut(&mut blocks.rows), blocks.stride)
            }
        }
    }

    /// Runs a [`Kernel`] on the first `quads`.
    #[cfg(feature = "job")]
    pub fn run_kernel(&mut self, blocks: &mut Blocks, quads: usize, memory: &mut Memory) -> Result<()> {
        static LAUNCH: std::sync::LazyLock<Launch> = std::sync::LazyLock::new(|| Launch::new(&[], 0));
        self.run_blocks(&LAUNCH, (0..quads.div_ceil(BLOCK_QUADS) as u32, 64), blocks, 0..0, memory)
    }
}

/// A pixel function of our own, with 64 lanes, that reads and writes nothing but rows.
#[cfg(feature = "job")]
pub struct Kernel(Code);

#[cfg(feature = "job")]
impl Kernel {
    pub fn new(function: crate::ir::Function, engine: crate::Engine) -> Result<Self> {
        Code::new(function, engine).map(Self)
    }

    pub fn worker(&self) -> Worker<'_> {
        Worker::new(&self.0)
    }
}
