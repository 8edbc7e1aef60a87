//! Runs a draw on the CPU. `docs/draw-state.md` has the rules, and how the files here fit together.
//!
//! Each pixel meets its primitives in their order. Shaders see the targets as they were before the draw.

mod batch;
mod bins;
mod coverage;
mod depth;
mod history;
mod inputs;
mod local;
mod merge;
mod rasterizer;
mod shape;
mod span;
mod stage;
mod tile;
mod triangle;

pub use history::{Fragment, Stop};

use std::sync::Mutex;
use std::time::Instant;

use super::cpu::Compile;
use super::{CpuOptions, Run};
use crate::api::guard;
use crate::job::state::DrawState;
use crate::job::{Draw, Job};
use crate::{Memory, Primitives, Program, Result, Stage};
use bins::Bins;
use depth::Tests;
use rasterizer::{Destination, Rasterizer};
use stage::PixelStage;
use triangle::VertexLayout;

impl Job {
    pub(super) fn run_draw(&self, draw: &Draw, options: &CpuOptions, compile: Compile) -> Result<Run> {
        self.rasterize(draw, options, compile, |rasterizer, primitives, bins, destination, memory| {
            for index in 0..primitives.corners.len() {
                if let Some(triangle) = rasterizer.triangle(primitives, index) {
                    rasterizer.bin(&triangle, triangle.viewport.scissor, bins);
                }
                if bins.is_full() {
                    rasterizer.flush(bins, destination, memory)?;
                }
            }
            Ok(())
        })
    }

    /// Runs the draw as far as its primitives, and gives those to `take`. What it leaves in the bins is drawn at the end.
    fn rasterize(
        &self,
        draw: &Draw,
        options: &CpuOptions,
        compile: Compile,
        mut take: impl FnMut(&Rasterizer, &Primitives, &mut Bins, Destination, &mut Memory) -> Result<()>,
    ) -> Result<Run> {
        let start = Instant::now();
        let hull = draw.hull.as_ref().map(|hull| compile(Stage::Hull, hull)).transpose()?;
        let vertex = compile(Stage::Vertex, &draw.vertex)?;
        let pixel = draw.pixel_shader().map(|pixel| compile(Stage::Pixel, pixel)).transpose()?;
        let (assembly, call) = self.assembly(draw)?;
        let state = DrawState::new(self, draw)?;
        let tests = Tests::new(&state);
        let stage = |program| {
            let launch = self.launch(Stage::Pixel, &draw.pixel, None);
            guard("draw", || PixelStage::new((program, launch), vertex.interface(), assembly.drawn(), &state, &tests))
        };
        let writes_memory = hull.iter().chain([&vertex]).chain(&pixel).any(|it: &Program| it.interface().writes_memory);
        let rasterizer = Rasterizer {
            job: self,
            state: &state,
            layout: VertexLayout::new(vertex.interface().exported().0),
            pixel: pixel.as_ref().map(stage).transpose()?,
            tests,
            kind: assembly.drawn(),
            size: [draw.width, draw.height],
            layers: draw.layers,
            threads: if writes_memory { 1 } else { options.threads },
        };

        self.run_repeatedly(start.elapsed(), options, |contents, deadline| {
            let hull_launch = draw.hull.as_ref().map(|hull| self.launch(Stage::Hull, hull, deadline));
            let launch = self.launch(Stage::Vertex, &draw.vertex, deadline);
            let mut run = |regions: Vec<&mut [u8]>, memory: &mut Memory| {
                let regions: Vec<_> = regions.into_iter().map(Mutex::new).collect();
                let destination = Destination { regions: &regions, deadline };
                let mut bins = Bins::default();
                let hull = hull.as_ref().zip(hull_launch.as_ref());
                vertex.run_draw(&launch, hull, &assembly, &call, memory, |primitives, memory| {
                    take(&rasterizer, primitives, &mut bins, destination, memory)
                })?;
                rasterizer.flush(&mut bins, destination, memory).map(drop)
            };
            match writes_memory {
                true => self.with_targets_apart(&state, contents, run),
                false => run(contents, &mut self.initial_memory()?),
            }
        })
    }

    /// Has `run` draw into copies of the regions that hold targets, while shaders write the regions themselves.
    fn with_targets_apart(
        &self,
        state: &DrawState,
        mut contents: Vec<&mut [u8]>,
        run: impl FnOnce(Vec<&mut [u8]>, &mut Memory) -> Result<()>,
    ) -> Result<()> {
        let mut copies = vec![Vec::new(); contents.len()];
        for target in &state.targets {
            copies[target.region] = contents[target.region].to_vec();
        }
        let mut memory = self.memory(contents.iter_mut().map(|bytes| &mut **bytes))?;
        run(copies.iter_mut().map(Vec::as_mut_slice).collect(), &mut memory)?;
        drop(memory);
        for target in &state.targets {
            contents[target.region][target.bytes.clone()].copy_from_slice(&copies[target.region][target.bytes.clone()]);
        }
        Ok(())
    }
}
