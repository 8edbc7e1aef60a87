//! Runs vertex and pixel shaders on the CPU, a batch at a time. Rasterizing is the caller's job.

mod blocks;

#[cfg(feature = "job")]
pub use blocks::Kernel;
pub use blocks::{BLOCK_QUADS, Blocks, Worker};

use std::ops::Range;

use super::{Program, guard};
use crate::error::{Error, Fault, FaultKind, Result};
use crate::guest::group::GroupWord;
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::guest::target::Stage;
use crate::interface::stage::Interface;
use crate::ir::stage::StageInput;

/// How many waves or groups run between two looks at the deadline.
const RUNS_BETWEEN_CHECKS: u32 = 64;

/// One dword for each pixel of a quad: top left, top right, bottom left, bottom right.
pub type Quad = [u32; 4];

/// A vertex to shade.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Vertex {
    /// Its index, without any base that the shader adds itself.
    pub index: u32,
    /// Its instance's index, likewise.
    pub instance: u32,
}

impl Program {
    /// The inputs that it reads and the outputs that it writes, in the order that batches hold them.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Shades vertices on this thread. For each in turn, `outputs` gets one dword for each of the interface's outputs.
    ///
    /// # Errors
    /// If it is not a vertex shader that works on each vertex alone, or `outputs` has the wrong length, and as for [`dispatch`](Self::dispatch).
    pub fn run_vertices(
        &self,
        launch: &Launch,
        vertices: &[Vertex],
        outputs: &mut [u32],
        memory: &mut Memory,
    ) -> Result<()> {
        self.check(Stage::Vertex, launch, memory)?;
        if self.group.is_some() {
            return Err(Error::Usage {
                cause: "this NGG shader works on whole primitives, so it needs `run_draw`".into(),
            });
        }
        let stride = self.interface.outputs.len();
        expect_length("outputs", outputs.len(), vertices.len(), stride)?;
        let lanes = self.filled_lanes();
        guard("batch", || {
            let mut waves = Waves::new(self, launch);
            for (wave, vertices) in vertices.chunks(lanes).enumerate() {
                waves.run_threads(vertices.len() as u32, memory, |input, lane| match input {
                    StageInput::VertexIndex => vertices[lane as usize].index,
                    StageInput::InstanceIndex => vertices[lane as usize].instance,
                    _ => 1,
                })?;
                for (output, row) in waves.rows[self.interface.inputs.len()..].iter().enumerate() {
                    for (lane, &cell) in row[..vertices.len()].iter().enumerate() {
                        outputs[(wave * lanes + lane) * stride + output] = cell;
                    }
                }
            }
            Ok(())
        })
    }

    /// Shades quads on this thread. For each in turn, `inputs` holds a [`Quad`] for each of the interface's inputs,
    /// with helper pixels filled in too, and `outputs` gets one for each of its outputs. The first output is
    /// [`StageOutput::Keep`](crate::StageOutput::Keep), which is never set for a helper.
    ///
    /// # Errors
    /// If it is not a pixel shader or a slice has the wrong length, and as for [`dispatch`](Self::dispatch).
    pub fn run_quads(&self, launch: &Launch, inputs: &[Quad], outputs: &mut [Quad], memory: &mut Memory) -> Result<()> {
        let mut waves = self.pixel_waves(launch, memory)?;
        let (reads, writes) = (self.interface.inputs.len(), self.interface.outputs.len());
        expect_length("inputs", inputs.len(), inputs.len().div_ceil(reads), reads)?;
        expect_length("outputs", outputs.len(), inputs.len() / reads, writes)?;
        guard("batch", || {
            let mut blocks = Blocks::new(reads + writes);
            let quads = blocks.len() * BLOCK_QUADS;
            for (inputs, outputs) in inputs.chunks(quads * reads).zip(outputs.chunks_mut(quads * writes)) {
                for (index, inputs) in inputs.chunks(BLOCK_QUADS * reads).enumerate() {
                    for input in 0..reads {
                        for (cell, quad) in blocks.cells(index, input).iter_mut().zip(inputs.chunks_exact(reads)) {
                            *cell = quad[input];
                        }
                    }
                }
                waves.run_quads(&mut blocks, inputs.len() / reads, memory)?;
                for (index, outputs) in outputs.chunks_mut(BLOCK_QUADS * writes).enumerate() {
                    let block = blocks.block(index);
                    let coverage = block[0];
                    for (keep, covered) in block[reads].iter_mut().zip(coverage) {
                        *keep &= u32::from(covered != 0);
                    }
                    for output in 0..writes {
                        for (&cell, quad) in
                            blocks.cells(index, reads + output).iter().zip(outputs.chunks_exact_mut(writes))
                        {
                            quad[output] = cell;
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// What runs a pixel shader on this thread, once it is known to suit the launch.
    pub(crate) fn pixel_waves<'w>(&'w self, launch: &Launch<'w>, memory: &Memory) -> Result<Waves<'w>> {
        self.check(Stage::Pixel, launch, memory)?;
        Ok(Waves::new(self, launch))
    }
}

/// Runs the waves or groups of one graphics shader, on one thread. A fault names how many ran before as its workgroup.
pub struct Waves<'w> {
    pub program: &'w Program,
    launch: Launch<'w>,
    worker: Worker<'w>,
    /// For each input and then each output, a row for each wave of a group.
    rows: Vec<Row>,
    lanes: usize,
    waves: usize,
    started: u32,
}

impl<'w> Waves<'w> {
    pub fn new(program: &'w Program, launch: &Launch<'w>) -> Self {
        let worker = Worker::new(&program.code);
        let lanes = program.guest.wave.lanes() as usize;
        let waves = program.group.map_or(1, |shape| (shape.threads() as usize).div_ceil(lanes));
        let mut this = Self { program, launch: *launch, worker, rows: Vec::new(), lanes, waves, started: 0 };
        this.set_word(GroupWord::Waves, waves as u32);
        this
    }

    pub fn threads(&self) -> u32 {
        (self.waves * self.lanes) as u32
    }

    pub fn set_word(&mut self, word: GroupWord, value: u32) {
        self.launch.group_words[word as usize] = value;
    }

    /// Runs once, with what `input` gives for each of the first `count` threads, and zeros in the rest.
    pub fn run_threads(
        &mut self,
        count: u32,
        memory: &mut Memory,
        input: impl Fn(StageInput, u32) -> u32,
    ) -> Result<()> {
        let interface = &self.program.interface;
        self.rows.clear();
        self.rows.resize((interface.inputs.len() + interface.outputs.len()) * self.waves, [0; 64]);
        for (rows, &which) in self.rows.chunks_mut(self.waves).zip(&self.program.interface.inputs) {
            let cells = rows.iter_mut().flat_map(|row| &mut row[..self.lanes]);
            for (thread, cell) in (0..count).zip(cells) {
                *cell = input(which, thread);
            }
        }
        let first = self.count(1)?.start;
        let result = self.worker.run_group(&self.launch, [first, 0, 0], memory, &mut self.rows);
        result.map_err(|error| self.program.guest.explain(error))
    }

    /// A thread's value of the output with this index in the interface.
    pub fn output(&self, index: usize, thread: u32) -> u32 {
        let first = (self.program.interface.inputs.len() + index) * self.waves;
        self.rows[first + thread as usize / self.lanes][thread as usize % self.lanes]
    }

    /// Shades the first `quads` of some blocks, whose inputs are filled in.
    pub fn run_quads(&mut self, blocks: &mut Blocks, quads: usize, memory: &mut Memory) -> Result<()> {
        let (reads, writes) = (self.program.interface.inputs.len(), self.program.interface.outputs.len());
        // The lanes behind the last quad have no work.
        if !quads.is_multiple_of(BLOCK_QUADS) {
            for input in 0..reads {
                blocks.cells(quads / BLOCK_QUADS, input)[quads % BLOCK_QUADS..].fill([0; 4]);
            }
        }
        let lanes = self.program.filled_lanes();
        let waves = self.count((4 * quads).div_ceil(lanes) as u32)?;
        let result = self.worker.run_blocks(&self.launch, (waves, lanes), blocks, reads..reads + writes, memory);
        result.map_err(|error| self.program.guest.explain(error))
    }

    /// Numbers the next runs. A short shader never looks at the clock itself, and a draw may run it without end.
    fn count(&mut self, runs: u32) -> Result<Range<u32>> {
        let first = if self.started.checked_add(runs).is_some() { self.started } else { 0 };
        self.started = first + runs;
        if first / RUNS_BETWEEN_CHECKS != self.started / RUNS_BETWEEN_CHECKS && self.launch.should_stop() {
            let fault = Fault::new(FaultKind::Cancelled, self.program.guest.entry, [first, 0, 0], 0);
            return Err(self.program.guest.explain(Error::Fault(fault)));
        }
        Ok(first..self.started)
    }
}

fn expect_length(name: &str, length: usize, count: usize, stride: usize) -> Result<()> {
    if count.checked_mul(stride) == Some(length) {
        return Ok(());
    }
    Err(Error::Usage { cause: format!("`{name}` has {length} elements, but the batch needs {count} × {stride}") })
}
