//! Runs the pixel shader on batches of a tile's quads, and writes what it gives to the tile.
//!
//! Quads of any primitives are packed into blocks of rows, which the shader and the kernel of `merge.rs` work on in place.

use std::ops::Range;
use std::time::Instant;

use wide::u32x4;

use super::bins::Bins;
use super::coverage::{CoveredQuad, FIRST_PIXEL};
use super::depth::{Exported, Tests};
use super::history::{Stop, Tally};
use super::inputs::{Inputs, Span};
use super::local::LocalPrimitive;
use super::merge::Merge;
use super::tile::{QUADS, Tile, lanes};
use crate::api::{BLOCK_QUADS, Blocks, Waves, Worker};
use crate::job::state::{DrawState, MOST_SAMPLES};
use crate::{Interface, Launch, Memory, PrimitiveKind, Program, Quad, Result, StageOutput};

/// When depth and stencil are tested.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TestTime {
    Never,
    Before,
    After,
    /// After the shader, but a quad that is hidden already is not shaded, since nothing can tell.
    AheadAndAfter,
}

/// A draw's pixel shader, and all that is worked out for it once.
pub struct PixelStage<'d> {
    program: &'d Program,
    /// It has no deadline, since each run has its own.
    launch: Launch<'static>,
    pub inputs: Inputs<'d>,
    merge: Option<Merge>,
    test_time: TestTime,
    samples: usize,
    shades_each_sample: bool,
    /// The rows of the outputs, and how many a block has in all.
    outputs: Range<usize>,
    stride: usize,
    depth_row: Option<usize>,
    reference_row: Option<usize>,
    sample_mask_row: Option<usize>,
    /// It exports a colour, and none is written.
    pub is_masked: bool,
}

impl<'d> PixelStage<'d> {
    pub fn new(
        (program, launch): (&'d Program, Launch<'static>),
        vertex: &Interface,
        kind: PrimitiveKind,
        state: &'d DrawState,
        tests: &Tests,
    ) -> Result<Self> {
        let interface = program.interface();
        let outputs = interface.inputs.len()..interface.inputs.len() + interface.outputs.len();
        let row = |output| Some(outputs.start + interface.outputs.binary_search(&output).ok()?);
        let [depth_row, reference_row] = [StageOutput::Depth, StageOutput::Stencil].map(row);
        let merge = Merge::new(&state.blending, interface, program.engine())?;
        let spare_row = outputs.end + merge.as_ref().map_or(0, |merge| merge.dwords.len());
        let is_unobserved = !interface.writes_memory && depth_row.is_none() && reference_row.is_none();
        let has_color = interface.outputs.iter().any(|output| matches!(output, StageOutput::Color { .. }));
        Ok(Self {
            program,
            launch,
            inputs: Inputs::new(interface, vertex, kind, &state.samples, spare_row),
            test_time: match () {
                () if !tests.are_on() => TestTime::Never,
                () if interface.pixel.early_tests => TestTime::Before,
                () if is_unobserved && tests.can_run_ahead() => TestTime::AheadAndAfter,
                () => TestTime::After,
            },
            samples: state.samples.count() as usize,
            shades_each_sample: state.samples.shades_each(interface),
            stride: spare_row + 1,
            depth_row,
            reference_row,
            sample_mask_row: row(StageOutput::SampleMask),
            is_masked: has_color && merge.is_none(),
            outputs,
            merge,
        })
    }

    pub fn writes_color(&self) -> bool {
        self.merge.is_some()
    }
}

/// What a batch is drawn with and into.
pub struct Canvas<'c, 'm> {
    pub bins: &'c Bins,
    pub tests: &'c Tests<'c>,
    pub tile: Tile,
    pub memory: &'c mut Memory<'m>,
    pub tally: Tally,
}

/// One thread's quads that wait for the shader.
pub struct Batch<'d> {
    stage: &'d PixelStage<'d>,
    shader: Waves<'d>,
    kernel: Option<Worker<'d>>,
    blocks: Blocks,
    /// For each block, the primitive whose constants fill all of it.
    constants_of: Vec<Option<u32>>,
    quads: Vec<CoveredQuad>,
    /// Each primitive, and where its quads end.
    runs: Vec<(LocalPrimitive, usize)>,
    /// For each quad of the tile, the samples that wait. It is kept only if the kernel reads the targets.
    waiting: Vec<u32>,
}

impl<'d> Batch<'d> {
    pub fn new(stage: &'d PixelStage<'d>, deadline: Option<Instant>, memory: &Memory) -> Result<Self> {
        let blocks = Blocks::new(stage.stride);
        Ok(Self {
            stage,
            shader: stage.program.pixel_waves(&Launch { deadline, ..stage.launch }, memory)?,
            kernel: stage.merge.as_ref().map(|merge| merge.kernel.worker()),
            constants_of: vec![None; blocks.len()],
            blocks,
            quads: Vec::new(),
            runs: Vec::new(),
            waiting: if stage.merge.as_ref().is_some_and(|merge| merge.reads_targets) {
                vec![0; QUADS]
            } else {
                Vec::new()
            },
        })
    }

    /// Takes the quads that one triangle covers in the tile, and shades whenever the batch is full.
    pub fn add(&mut self, primitive: &LocalPrimitive, quads: &mut Vec<CoveredQuad>, canvas: &mut Canvas) -> Result<()> {
        let Canvas { tests, tile, tally, .. } = canvas;
        match self.stage.test_time {
            TestTime::Before => quads.retain_mut(|quad| {
                quad.mask = tests.run::<true>(tile, primitive, *quad, Exported::default(), &mut tally.stop);
                quad.mask != 0
            }),
            TestTime::AheadAndAfter => {
                quads.retain(|&quad| {
                    tests.run::<false>(tile, primitive, quad, Exported::default(), &mut tally.stop) != 0
                });
            }
            TestTime::Never | TestTime::After => {}
        }
        if self.stage.shades_each_sample {
            *quads = quads.iter().flat_map(|&quad| each_sample(quad)).collect();
        }
        // Blending reads the tile once for a whole batch, so no sample may be in it twice.
        if !self.waiting.is_empty() && quads.iter().any(|quad| self.waiting[usize::from(quad.place)] & quad.mask != 0) {
            self.flush(canvas)?;
        }

        let mut rest = &quads[..];
        while !rest.is_empty() {
            let room = self.blocks.len() * BLOCK_QUADS - self.quads.len();
            let (taken, later) = rest.split_at(rest.len().min(room));
            self.append(primitive, taken, canvas.bins);
            if taken.len() == room {
                self.flush(canvas)?;
            }
            rest = later;
        }
        Ok(())
    }

    /// Fills in the inputs of quads for which there is room.
    fn append(&mut self, primitive: &LocalPrimitive, quads: &[CoveredQuad], bins: &Bins) {
        let whole = &bins.primitives[primitive.index as usize];
        let mut position = self.quads.len();
        self.quads.extend_from_slice(quads);
        self.runs.push((*primitive, self.quads.len()));
        while position < self.quads.len() {
            let [index, first] = [position / BLOCK_QUADS, position % BLOCK_QUADS];
            let end = self.quads.len().min((index + 1) * BLOCK_QUADS);
            let quads = &self.quads[position..end];
            let span = Span { primitive, w: whole.planes.w, words: &bins.words[whole.words..], quads, first };
            let block = self.blocks.block(index);
            // A large triangle fills batch after batch, and most rows then stay as they are.
            if self.constants_of[index] != Some(primitive.index) {
                self.stage.inputs.fill_constants(&span, block);
                self.constants_of[index] = (quads.len() == BLOCK_QUADS).then_some(primitive.index);
            }
            self.stage.inputs.fill_varying(&span, block);
            position = end;
        }
        if !self.waiting.is_empty() {
            for quad in quads {
                self.waiting[usize::from(quad.place)] |= quad.mask;
            }
        }
    }

    /// Shades, tests and writes the quads that wait.
    pub fn flush(&mut self, canvas: &mut Canvas) -> Result<()> {
        let count = self.quads.len();
        if count == 0 {
            return Ok(());
        }
        if !count.is_multiple_of(BLOCK_QUADS) {
            self.constants_of[count / BLOCK_QUADS] = None;
        }
        self.shader.run_quads(&mut self.blocks, count, canvas.memory)?;
        canvas.tally.shaded = true;
        self.kill(&mut canvas.tally);
        if matches!(self.stage.test_time, TestTime::After | TestTime::AheadAndAfter) {
            self.test(canvas);
        }
        canvas.tally.passed = canvas.tally.passed || self.quads.iter().any(|quad| quad.mask != 0);
        self.write_colors(canvas)?;
        if !self.waiting.is_empty() {
            for quad in &self.quads {
                self.waiting[usize::from(quad.place)] = 0;
            }
        }
        self.quads.clear();
        self.runs.clear();
        Ok(())
    }

    /// Takes out the pixels that the shader has killed, and the samples that it has masked.
    fn kill(&mut self, tally: &mut Tally) {
        // A bit of each lane, for the four lanes together.
        let pixels_with = |cell: Quad, bit: usize| (u32x4::new(cell) << (31 - bit as u32)).to_bitmask();
        for (index, quads) in self.quads.chunks_mut(BLOCK_QUADS).enumerate() {
            // The first output is `Keep`.
            for (quad, &keep) in quads.iter_mut().zip(self.blocks.cells(index, self.stage.outputs.start).iter()) {
                quad.mask &= pixels_with(keep, 0) * FIRST_PIXEL;
            }
            if let Some(row) = self.stage.sample_mask_row {
                for (quad, &masks) in quads.iter_mut().zip(self.blocks.cells(index, row).iter()) {
                    quad.mask &=
                        (0..self.stage.samples).fold(0, |all, sample| all | pixels_with(masks, sample) << (4 * sample));
                }
            }
        }
        if tally.stop.is_none() && self.quads.iter().any(|quad| quad.mask == 0) {
            tally.stop = Some(Stop::Kill);
        }
    }

    fn test(&mut self, canvas: &mut Canvas) {
        let Canvas { tests, tile, tally, .. } = canvas;
        let PixelStage { depth_row, reference_row, .. } = *self.stage;
        let mut start = 0;
        for &(ref primitive, end) in &self.runs {
            for (position, quad) in (start..).zip(&mut self.quads[start..end]).filter(|(_, quad)| quad.mask != 0) {
                let mut cell = |row| self.blocks.cells(position / BLOCK_QUADS, row)[position % BLOCK_QUADS];
                let exported = Exported { depth: depth_row.map(&mut cell), reference: reference_row.map(cell) };
                quad.mask = tests.run::<true>(tile, primitive, *quad, exported, &mut tally.stop);
            }
            start = end;
        }
    }

    fn write_colors(&mut self, Canvas { tile, memory, .. }: &mut Canvas) -> Result<()> {
        let (Some(merge), Some(kernel)) = (&self.stage.merge, &mut self.kernel) else { return Ok(()) };
        for sample in 0..self.stage.samples {
            if merge.reads_targets {
                for dword in &merge.dwords {
                    let plane = &tile.colors[dword.target][sample * dword.count + dword.index];
                    for (index, quads) in self.quads.chunks(BLOCK_QUADS).enumerate() {
                        for (cell, quad) in self.blocks.cells(index, dword.row).iter_mut().zip(quads) {
                            *cell = plane[usize::from(quad.place) % QUADS];
                        }
                    }
                }
            }
            // Unless they are blended, all samples get the same bits.
            if merge.reads_targets || sample == 0 {
                kernel.run_kernel(&mut self.blocks, self.quads.len(), memory)?;
            }
            for dword in &merge.dwords {
                let plane = &mut tile.colors[dword.target][sample * dword.count + dword.index];
                let bits = u32x4::splat(dword.bits);
                for (index, quads) in self.quads.chunks(BLOCK_QUADS).enumerate() {
                    for (&new, quad) in self.blocks.cells(index, dword.row).iter().zip(quads) {
                        let stored = &mut plane[usize::from(quad.place) % QUADS];
                        let old = u32x4::new(*stored);
                        *stored = (old ^ (old ^ u32x4::new(new)) & bits & lanes(quad.mask >> (4 * sample))).to_array();
                    }
                }
            }
        }
        Ok(())
    }
}

/// One quad for each sample that some pixel of this one has.
fn each_sample(quad: CoveredQuad) -> impl Iterator<Item = CoveredQuad> {
    let alone = move |sample: u8| CoveredQuad { sample, mask: quad.mask & 15 << (4 * sample), ..quad };
    (0..MOST_SAMPLES as u8).map(alone).filter(|quad| quad.mask != 0)
}
