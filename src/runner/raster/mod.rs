//! Runs a draw on the CPU: a small rasterizer around the public API's batches of vertices and quads.
//!
//! Pixels reach the targets in the order of their triangles. Shaders see the targets as they were before the draw.

mod coverage;
mod targets;
mod triangle;

use std::time::Instant;

use super::cpu::Compile;
use super::{CpuOptions, Run};
use crate::job::{Draw, Job};
use crate::{Error, Fault, FaultKind, Launch, Memory, Program, Quad, Result, Stage, StageOutput, Vertex};
use targets::RenderTargets;
pub(crate) use targets::unorm8;
use triangle::Triangle;

/// The triangles, and the quads, in one batch.
const BATCH: usize = 512;

impl Job {
    pub(super) fn run_draw(&self, draw: &Draw, options: &CpuOptions, compile: Compile) -> Result<Run> {
        let start = Instant::now();
        let vertex = compile(Stage::Vertex, &draw.vertex)?;
        let pixel = compile(Stage::Pixel, &draw.pixel)?;
        self.run_repeatedly(start.elapsed(), options, |mut regions, deadline| {
            self.draw(draw, [&vertex, &pixel], &mut regions, deadline)
        })
    }

    fn draw(
        &self,
        draw: &Draw,
        [vertex, pixel]: [&Program; 2],
        regions: &mut [&mut [u8]],
        deadline: Option<Instant>,
    ) -> Result<()> {
        let targets = RenderTargets::new(draw, pixel.interface(), regions)?;
        let mut memory = self.memory(regions.iter_mut().map(|bytes| &mut **bytes))?;
        let mut pixels =
            PixelStage { program: pixel, launch: draw.pixel.launch(deadline), targets, queue: Queue::default() };
        let launch = draw.vertex.launch(deadline);
        let outputs = &vertex.interface().outputs;

        let count = draw.vertices - draw.vertices % 3;
        let instances = if count == 0 { 0 } else { draw.instances };
        let mut vertices = (0..instances).flat_map(|instance| (0..count).map(move |index| Vertex { index, instance }));
        let mut shaded = Vec::new();
        loop {
            let batch: Vec<Vertex> = vertices.by_ref().take(3 * BATCH).collect();
            if batch.is_empty() {
                break;
            }
            check_deadline(deadline, draw.vertex.entry)?;
            shaded.resize(batch.len() * outputs.len(), 0);
            vertex.run_vertices(&launch, &batch, &mut shaded, &mut memory)?;
            for corners in shaded.chunks_exact(3 * outputs.len().max(1)) {
                let Some(triangle) = Triangle::new(outputs, corners, [draw.width, draw.height]) else { continue };
                for piece in triangle.pieces() {
                    for y in piece.rows() {
                        check_deadline(deadline, draw.pixel.entry)?;
                        for (x, covered) in piece.quads(y) {
                            pixels.push(&triangle, piece.is_front, [x, y], covered, &mut memory)?;
                        }
                    }
                }
            }
        }
        pixels.flush(&mut memory)?;
        drop(memory);
        pixels.targets.store(regions);
        Ok(())
    }
}

fn check_deadline(deadline: Option<Instant>, pc: u32) -> Result<()> {
    match deadline {
        Some(deadline) if Instant::now() >= deadline => {
            let fault = Fault::new(FaultKind::Cancelled, pc, [0; 3], 0);
            Err(Error::Fault(Fault { instruction: "(rasterizing)".into(), ..fault }))
        }
        _ => Ok(()),
    }
}

/// Quads that wait for the pixel shader.
#[derive(Default)]
struct Queue {
    /// Each one's top left pixel and its depths.
    places: Vec<([u32; 2], [f32; 4])>,
    inputs: Vec<Quad>,
    outputs: Vec<Quad>,
}

struct PixelStage<'d> {
    program: &'d Program,
    launch: Launch<'static>,
    targets: RenderTargets,
    queue: Queue,
}

impl PixelStage<'_> {
    fn push(
        &mut self,
        triangle: &Triangle,
        is_front: bool,
        corner: [u32; 2],
        mut covered: [bool; 4],
        memory: &mut Memory,
    ) -> Result<()> {
        let interface = self.program.interface();
        let pixels = coverage::pixels(corner);
        let points = pixels.map(|pixel| triangle.point(pixel));
        let depths = points.map(|point| point.depth);
        if interface.pixel.early_tests {
            for lane in 0..4 {
                if covered[lane] {
                    covered[lane] = self.targets.test_and_write(pixels[lane], depths[lane]);
                }
            }
        }
        // The depth test is `LESS`, so stored depths only fall and a quad that is hidden now stays hidden. It is
        // skipped, unless it has passed already, or its shader has effects or chooses its own depth.
        let always_runs =
            interface.pixel.early_tests || interface.writes_memory || interface.outputs.contains(&StageOutput::Depth);
        if !(0..4).any(|n| covered[n] && (always_runs || self.targets.passes(pixels[n], depths[n]))) {
            return Ok(());
        }
        self.queue.places.push((corner, depths));
        self.queue
            .inputs
            .extend(interface.inputs.iter().map(|&input| triangle.input(input, &points, covered, is_front)));
        if self.queue.places.len() == BATCH { self.flush(memory) } else { Ok(()) }
    }

    fn flush(&mut self, memory: &mut Memory) -> Result<()> {
        let Queue { places, inputs, outputs } = &mut self.queue;
        let stride = self.program.interface().outputs.len();
        outputs.resize(places.len() * stride, [0; 4]);
        self.program.run_quads(&self.launch, inputs, outputs, memory)?;
        for ((corner, depths), outputs) in places.drain(..).zip(outputs.chunks_exact(stride)) {
            for (lane, pixel) in coverage::pixels(corner).into_iter().enumerate() {
                self.targets.merge(pixel, depths[lane], |output| outputs[output][lane]);
            }
        }
        inputs.clear();
        Ok(())
    }
}
