//! Runs the pixel shader on batches of a tile's quads, and writes what it gives to the tile.
//!
//! Quads of any primitives are packed into blocks of rows, which the shader and the kernel of `merge.rs` work on in place.

use std::ops::Range;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use super::bins::Bins;
use super::depth::{Exported, Tests};
use super::history::{Stop, Tally};
use super::inputs::{Filling, Inputs};
use super::local::LocalPrimitive;
use super::merge::MergedDword;
use super::span::{Packed, Span, all_pixels, lanes, load, load_pair, pixels, quads_of, whole_quads};
use super::stage::{PixelStage, TestTime};
use super::tile::{QUADS, Tile};
use crate::api::{BLOCK_QUADS, Blocks, Waves, Worker};
use crate::{Launch, Memory, Quad, Result};

/// What a batch is drawn with and into.
pub struct Canvas<'c, 'm> {
    pub bins: &'c Bins,
    pub tests: &'c Tests<'c>,
    pub tile: Tile,
    pub memory: &'c mut Memory<'m>,
    pub tally: Tally,
}

/// One thread's quads that wait for the shader.
pub struct Batch<'d, const N: usize> {
    stage: &'d PixelStage<'d>,
    shader: Waves<'d>,
    kernel: Option<Worker<'d>>,
    blocks: Blocks,
    /// For each block, a primitive and the quad from which on the rows have its constants.
    constants: Vec<Option<(u32, usize)>>,
    quads: usize,
    waiting: Vec<Packed<N>>,
    /// Each primitive that is tested after the shader, with its part of `waiting`.
    primitives: Vec<(LocalPrimitive, Range<usize>)>,
    /// For each 16 quads of the tile, the samples that wait. It is kept only if the kernel reads the targets.
    taken: Vec<[u64; N]>,
}

impl<'d, const N: usize> Batch<'d, N> {
    pub fn new(stage: &'d PixelStage<'d>, deadline: Option<Instant>, memory: &Memory) -> Result<Self> {
        let blocks = Blocks::new(stage.stride);
        let reads_targets = stage.merge.as_ref().is_some_and(|merge| merge.reads_targets);
        Ok(Self {
            stage,
            shader: stage.program.pixel_waves(&Launch { deadline, ..stage.launch }, memory)?,
            kernel: stage.merge.as_ref().map(|merge| merge.kernel.worker()),
            constants: vec![None; blocks.len()],
            blocks,
            quads: 0,
            waiting: Vec::new(),
            primitives: Vec::new(),
            taken: vec![[0; N]; if reads_targets { QUADS / BLOCK_QUADS } else { 0 }],
        })
    }

    /// Takes the spans that one triangle covers in the tile, and shades whenever the batch can take no more.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        primitive: &LocalPrimitive,
        mut spans: &mut [Span<N>],
        canvas: &mut Canvas,
    ) -> Result<()> {
        let test_time = self.stage.test_time;
        if !matches!(test_time, TestTime::Never | TestTime::After) {
            let Canvas { tests, tile, tally, .. } = canvas;
            let spans = spans.iter_mut().map(|span| (span, Exported::default()));
            tests.run(simd, tile, primitive, spans, (test_time != TestTime::AheadAndAfter, &mut tally.stop));
        }
        loop {
            let start = self.waiting.len();
            let packed = self.pack(spans);
            self.fill(simd, primitive, start, canvas.bins);
            spans = &mut spans[packed..];
            if spans.is_empty() {
                return Ok(());
            }
            self.flush(simd, canvas)?;
        }
    }

    /// Gives places in the blocks to the quads that still have a sample, and takes their samples out of the spans. Says
    /// how many spans it has finished.
    #[inline(always)]
    fn pack(&mut self, spans: &mut [Span<N>]) -> usize {
        let room = self.blocks.len() * BLOCK_QUADS;
        let shades_each_sample = N > 1 && self.stage.shades_each_sample;
        for (index, span) in spans.iter_mut().enumerate() {
            // Blending reads the tile once for a whole batch, so no sample may be in it twice.
            let (half, shift) = (span.place / BLOCK_QUADS, 4 * (span.place % BLOCK_QUADS));
            let is_taken = |taken: &[u64; N]| (0..N).any(|sample| taken[sample] >> shift & span.passed[sample] != 0);
            if self.taken.get(half).is_some_and(is_taken) {
                return index;
            }
            // Each turn takes the next run of quads, as far as their block has room.
            while let Some(sample) = span.passed.iter().position(|&mask| mask != 0) {
                if self.quads == room {
                    return index;
                }
                let left = whole_quads(if shades_each_sample { span.passed[sample] } else { pixels(&span.passed) });
                let skipped = left.trailing_zeros() as usize / 4;
                let run = (left >> (4 * skipped)).trailing_ones() as usize / 4;
                let [block, first] = [self.quads / BLOCK_QUADS, self.quads % BLOCK_QUADS];
                let mut part = span.part(skipped, run.min(BLOCK_QUADS - first));
                for other in 0..N {
                    if shades_each_sample && other != sample {
                        part.covered[other] = 0;
                        part.passed[other] = 0;
                    }
                    let moved = part.passed[other] << (4 * skipped);
                    span.passed[other] ^= moved;
                    if let Some(taken) = self.taken.get_mut(half) {
                        taken[other] |= moved << shift;
                    }
                }
                self.quads += part.quads;
                self.waiting.push(Packed {
                    span: part,
                    block,
                    first,
                    sample: if shades_each_sample { sample } else { 0 },
                });
            }
        }
        spans.len()
    }

    /// Fills in the inputs of the spans that wait from `start` on.
    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, primitive: &LocalPrimitive, start: usize, bins: &Bins) {
        let spans = &self.waiting[start..];
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return };
        let whole = &bins.primitives[primitive.index as usize];
        let filling = Filling { primitive, w: whole.planes.w, words: &bins.words[whole.words..] };
        for block in first.block..last.block + 1 {
            // A large triangle fills batch after batch, and most rows then stay as they are.
            let quad = if block == first.block { first.first } else { 0 };
            if self.constants[block].is_none_or(|(index, from)| index != primitive.index || from > quad) {
                self.stage.inputs.fill_constants(simd, filling.words, self.blocks.block(block), quad);
                self.constants[block] = Some((primitive.index, quad));
            }
        }
        self.stage.inputs.fill_varying(simd, &filling, spans, &mut self.blocks);
        if self.stage.tests_after() {
            self.primitives.push((*primitive, start..self.waiting.len()));
        }
    }

    /// Shades, tests and writes the quads that wait.
    #[inline(never)]
    pub fn flush<S: Simd>(&mut self, simd: S, canvas: &mut Canvas) -> Result<()> {
        if self.quads == 0 {
            return Ok(());
        }
        simd.vectorize(
            #[inline(always)]
            || self.shade(simd, canvas),
        )?;
        if !self.quads.is_multiple_of(BLOCK_QUADS) {
            self.constants[self.quads / BLOCK_QUADS] = None;
        }
        self.taken.fill([0; N]);
        self.quads = 0;
        self.waiting.clear();
        self.primitives.clear();
        Ok(())
    }

    #[inline(always)]
    fn shade<S: Simd>(&mut self, simd: S, canvas: &mut Canvas) -> Result<()> {
        let PixelStage { depth_row, reference_row, test_time, .. } = *self.stage;
        let mut live = 0;
        for Packed { span, block, first, .. } in &self.waiting {
            live |= pixels(if test_time == TestTime::Before { &span.passed } else { &span.covered }) << (4 * first);
            let end = first + span.quads;
            if end == BLOCK_QUADS || block * BLOCK_QUADS + end == self.quads {
                Inputs::fill_live(simd, self.blocks.block(*block), std::mem::take(&mut live));
            }
        }
        self.shader.run_quads(&mut self.blocks, self.quads, canvas.memory)?;

        let Canvas { tests, tile, tally, .. } = canvas;
        tally.shaded = true;
        if self.stage.kills {
            self.kill(simd, tally);
        }
        for (primitive, spans) in &self.primitives {
            let spans = self.waiting[spans.clone()].iter_mut().map(|packed| {
                let cells = |row: usize| &self.blocks.quads(packed.block, row)[packed.cells()];
                let exported = Exported { depth: depth_row.map(cells), reference: reference_row.map(cells) };
                (&mut packed.span, exported)
            });
            tests.run(simd, tile, primitive, spans, (true, &mut tally.stop));
        }
        tally.passed = tally.passed || self.waiting.iter().any(|packed| pixels(&packed.span.passed) != 0);
        self.write_colors(simd, canvas)
    }

    /// Takes out the pixels that the shader has killed, and the samples that it has masked.
    #[inline(always)]
    fn kill<S: Simd>(&mut self, simd: S, tally: &mut Tally) {
        let PixelStage { keep_row, sample_mask_row, samples, .. } = *self.stage;
        for waiting in self.waiting.chunk_by_mut(|a, b| a.block == b.block) {
            let block = waiting[0].block;
            let mut kept = [pixels_with(simd, self.blocks.quads(block, keep_row), 0); N];
            if let Some(row) = sample_mask_row {
                for (sample, kept) in kept[..samples].iter_mut().enumerate() {
                    *kept &= pixels_with(simd, self.blocks.quads(block, row), sample);
                }
            }
            for Packed { span, first, .. } in waiting {
                for (mask, kept) in span.passed.iter_mut().zip(kept) {
                    *mask &= kept >> (4 * *first);
                }
                if pixels(&span.passed) == 0 {
                    tally.stop.get_or_insert(Stop::Kill);
                }
            }
        }
    }

    #[inline(always)]
    fn write_colors<S: Simd>(&mut self, simd: S, Canvas { tile, memory, .. }: &mut Canvas) -> Result<()> {
        let (Some(merge), Some(kernel)) = (&self.stage.merge, &mut self.kernel) else { return Ok(()) };
        for sample in 0..self.stage.samples.min(N) {
            let plane_of = |dword: &MergedDword| sample * dword.count + dword.index;
            for dword in merge.dwords.iter().filter(|_| merge.reads_targets) {
                let plane = &tile.colors[dword.target][plane_of(dword)];
                for packed in &self.waiting {
                    let stored = &plane[packed.span.place..][..packed.span.quads];
                    self.blocks.cells(packed.block, dword.row)[packed.cells()].copy_from_slice(stored);
                }
            }
            // Unless they are blended, all samples get the same bits.
            if merge.reads_targets || sample == 0 {
                kernel.run_kernel(&mut self.blocks, self.quads, memory)?;
            }
            for dword in &merge.dwords {
                let plane = &mut tile.colors[dword.target][plane_of(dword)];
                for packed in &self.waiting {
                    let new = &self.blocks.quads(packed.block, dword.row)[packed.cells()];
                    write_span(simd, &mut plane[packed.span.place..], new, packed.span.passed[sample], dword.bits);
                }
            }
        }
        Ok(())
    }
}

/// The pixels of a row that have one bit of their dword set.
#[inline(always)]
fn pixels_with<S: Simd>(simd: S, row: &[Quad; BLOCK_QUADS], bit: usize) -> u64 {
    let mut pixels = 0;
    for (pair, &quads) in row.as_chunks().0.iter().enumerate() {
        pixels |= (load(simd, quads) & 1 << bit).simd_eq(1 << bit).to_bitmask() << (8 * pair);
    }
    pixels
}

/// Writes some bits of some pixels. There is at least one more `stored` quad than `new` ones.
#[inline(always)]
fn write_span<S: Simd>(simd: S, stored: &mut [Quad], new: &[Quad], pixels: u64, bits: u32) {
    if pixels == all_pixels(new.len()) && bits == u32::MAX {
        match (stored.first_chunk_mut::<BLOCK_QUADS>(), new.first_chunk()) {
            (Some(stored), Some(new)) => *stored = *new,
            _ => stored[..new.len()].copy_from_slice(new),
        }
        return;
    }
    for (pair, stored) in stored.as_chunks_mut().0[..new.len().div_ceil(2)].iter_mut().enumerate() {
        let old = load(simd, *stored);
        let written = lanes(simd, pixels, pair).select(u32x8::splat(simd, bits), u32x8::splat(simd, 0));
        *stored = quads_of(old ^ (old ^ load_pair(simd, new, pair)) & written);
    }
}
