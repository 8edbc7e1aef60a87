//! Sorts a draw's primitives into tiles, and draws the tiles on any number of threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use fearless_simd::Simd;

use super::batch::{Batch, Canvas};
use super::bins::{Bins, Entry, Primitive};
use super::coverage::{ScreenTriangle, reach};
use super::depth::{Exported, Tests};
use super::history::Tally;
use super::local::LocalPrimitive;
use super::span::{Span, pixels, with_simd};
use super::stage::PixelStage;
use super::tile::{SharedRegions, Tile};
use super::triangle::{Triangle, VertexLayout};
use crate::api::{fault_outside_shaders, guard};
use crate::job::state::{DrawState, MOST_SAMPLES, Role};
use crate::job::{Job, Rectangle};
use crate::{Error, FaultKind, Memory, PrimitiveKind, Primitives, Result};

/// A thread is started only for this many entries of the bins.
const ENTRIES_PER_THREAD: usize = 8;

/// A thread takes one of so many parts of its share of the tiles that are left.
const RUNS_PER_THREAD: usize = 4;

/// How many triangles of a tile are drawn between two looks at the deadline.
const TRIANGLES_BETWEEN_CHECKS: usize = 64;

/// All that stays the same during a draw.
pub struct Rasterizer<'d> {
    pub job: &'d Job,
    pub state: &'d DrawState,
    pub tests: Tests<'d>,
    pub layout: VertexLayout,
    pub pixel: Option<PixelStage<'d>>,
    pub kind: PrimitiveKind,
    /// The width and the height of the targets, and their layers.
    pub size: [u32; 2],
    pub layers: u32,
    /// It is 1 if a shader writes memory. Further threads read the job's own regions.
    pub threads: usize,
}

/// Where one run of a draw goes, and when it has to stop.
#[derive(Clone, Copy)]
pub struct Destination<'r, 'b> {
    pub regions: &'r SharedRegions<'b>,
    pub deadline: Option<Instant>,
}

impl<'d> Rasterizer<'d> {
    pub fn triangle<'v>(&'v self, primitives: &Primitives<'v>, index: usize) -> Option<Triangle<'v>> {
        Triangle::new(primitives, index, &self.layout, &self.state.rasterization)
    }

    /// The layer that a triangle is drawn to. One that the targets lack counts as the first.
    pub fn layer(&self, triangle: &Triangle) -> u32 {
        Some(triangle.layer()).filter(|&layer| layer < self.layers).unwrap_or(0)
    }

    /// Whether a triangle with these pieces shows its front, unless it is culled.
    pub fn facing(&self, triangle: &Triangle, pieces: &[ScreenTriangle]) -> Option<bool> {
        let state = &self.state.rasterization;
        let is_clockwise = pieces.iter().map(|piece| piece.signed_area).sum::<i64>() > 0;
        let is_front = self.kind.vertices() < 3 || is_clockwise == state.front_is_clockwise;
        let is_culled = state.discards || state.culls[usize::from(!is_front)] || triangle.is_culled_by_distance();
        (!is_culled).then_some(is_front)
    }

    /// Adds what can be seen of a triangle within some pixels to the bins.
    pub fn bin(&self, triangle: &Triangle, scissor: Rectangle, bins: &mut Bins) {
        let pieces = triangle.pieces(reach(&self.state.samples));
        if pieces.iter().all(|piece| piece.bounds.intersection(scissor).is_empty()) {
            return;
        }
        let Some(is_front) = self.facing(triangle, &pieces) else { return };
        let Some(planes) = triangle.planes(self.state.rasterization.biases[usize::from(!is_front)]) else { return };
        let words = bins.words.len();
        if let Some(pixel) = &self.pixel {
            bins.words.extend(pixel.inputs.words(triangle, is_front));
        }
        let primitive = Primitive { planes, is_front, depth_range: triangle.viewport.depth_range, scissor, words };
        bins.add(primitive, &pieces, self.layer(triangle));
    }

    /// Draws what the bins hold, and empties them. Gives what became of the quads that this thread drew.
    pub fn flush(&self, bins: &mut Bins, destination: Destination, memory: &mut Memory) -> Result<Tally> {
        bins.sort();
        let tiles = Vec::from_iter(bins.tiles());
        let entries: usize = tiles.iter().map(|tile| tile.len()).sum();
        let threads = self.threads.min(entries / ENTRIES_PER_THREAD).min(tiles.len()).max(1);
        let queue = TileQueue { left: Mutex::new(&tiles), threads, has_failed: AtomicBool::new(false) };
        let work = |memory: &mut Memory| {
            let tiles = &mut queue.share();
            let outcome = guard("draw", || match self.state.samples.count() {
                1 => with_simd!(simd => self.draw_tiles::<_, 1>(simd, bins, tiles, destination, memory)),
                _ => with_simd!(simd => self.draw_tiles::<_, MOST_SAMPLES>(simd, bins, tiles, destination, memory)),
            });
            queue.has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcome
        };
        let outcome = std::thread::scope(|scope| {
            // If the system has no thread to spare, those that it gave do the work.
            let spawn =
                |_| std::thread::Builder::new().spawn_scoped(scope, || work(&mut self.job.initial_memory()?)).ok();
            let helpers: Vec<_> = (1..threads).map_while(spawn).collect();
            let tally = work(memory)?;
            for helper in helpers {
                helper
                    .join()
                    .map_err(|_| Error::Internal { phase: "draw", detail: "a thread has panicked".into() })??;
            }
            Ok(tally)
        });
        bins.clear();
        outcome
    }

    #[inline(always)]
    fn draw_tiles<'b, S: Simd, const N: usize>(
        &self,
        simd: S,
        bins: &'b Bins,
        tiles: &mut dyn Iterator<Item = &'b [Entry]>,
        destination: Destination,
        memory: &mut Memory,
    ) -> Result<Tally> {
        let targets = &self.state.targets;
        let mut batch = self.pixel.as_ref().map(|pixel| Batch::new(pixel, destination.deadline, memory)).transpose()?;
        let tile = Tile::new(targets, self.size);
        let mut canvas = Canvas { bins, tests: &self.tests, tile, memory, tally: Tally::default() };
        let mut spans: Vec<Span<N>> = Vec::new();
        let is_written = |role| match role {
            Role::Color(_) => self.pixel.as_ref().is_some_and(PixelStage::writes_color),
            Role::Depth => self.state.tests.writes_depth,
            Role::Stencil => self.state.tests.writes_stencil(),
        };
        let is_read = |role| is_written(role) || !matches!(role, Role::Color(_));
        for entries in tiles {
            let pixels = entries.iter().map(|&entry| bins.get(entry).pixels).reduce(Rectangle::hull);
            let place = (pixels.unwrap_or_default(), entries[0].layer());
            canvas.tile.copy::<true>(targets, is_read, place, destination.regions);
            for entries in entries.chunks(TRIANGLES_BETWEEN_CHECKS) {
                if destination.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    return Err(fault_outside_shaders(FaultKind::Cancelled, "rasterizing"));
                }
                for &entry in entries {
                    self.draw_triangle(simd, entry, &mut spans, batch.as_mut(), &mut canvas)?;
                }
            }
            if let Some(batch) = &mut batch {
                batch.flush(simd, &mut canvas)?;
            }
            canvas.tile.copy::<false>(targets, is_written, place, destination.regions);
        }
        Ok(canvas.tally)
    }

    #[inline(always)]
    fn draw_triangle<S: Simd, const N: usize>(
        &self,
        simd: S,
        entry: Entry,
        spans: &mut Vec<Span<N>>,
        batch: Option<&mut Batch<N>>,
        canvas: &mut Canvas,
    ) -> Result<()> {
        let binned = canvas.bins.get(entry);
        binned.triangle.cover(simd, binned.pixels, &self.state.samples, spans);
        if spans.is_empty() {
            return Ok(());
        }
        let whole = &canvas.bins.primitives[binned.primitive as usize];
        let primitive = LocalPrimitive::new(binned.primitive, whole, binned.triangle.bounds, entry.square());
        if let Some(batch) = batch {
            return batch.add(simd, &primitive, spans, canvas);
        }
        let Canvas { tile, tally, .. } = canvas;
        let untested = spans.iter_mut().map(|span| (span, Exported::default()));
        self.tests.run(simd, tile, &primitive, untested, (true, &mut tally.stop));
        tally.passed = tally.passed || spans.iter().any(|span| pixels(&span.passed) != 0);
        Ok(())
    }
}

/// The tiles that no thread has taken.
struct TileQueue<'q, 'b> {
    left: Mutex<&'q [&'b [Entry]]>,
    threads: usize,
    has_failed: AtomicBool,
}

impl<'b> TileQueue<'_, 'b> {
    /// The tiles for one thread. It takes them in runs, since threads are slower on tiles that lie side by side.
    /// The runs get shorter, so that all threads end together.
    fn share(&self) -> impl Iterator<Item = &'b [Entry]> {
        let run = || {
            let mut left = self.left.lock().unwrap_or_else(PoisonError::into_inner);
            let count = left.len().div_ceil(RUNS_PER_THREAD * self.threads);
            left.split_off(..count).filter(|run| !run.is_empty())
        };
        std::iter::from_fn(run).flatten().copied().take_while(|_| !self.has_failed.load(Ordering::Relaxed))
    }
}
