//! Runs vertex and pixel shaders on the CPU, a batch at a time. Rasterizing is the caller's job.

use super::program::Code;
use super::{Program, guard};
use crate::error::{Error, Result};
use crate::guest::launch::{Launch, Row};
use crate::guest::memory::Memory;
use crate::guest::target::Stage;
use crate::interface::stage::Interface;
use crate::interp::Interpreter;
use crate::ir::stage::StageInput;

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
    /// If it is not a vertex shader or `outputs` has the wrong length, and as for [`dispatch`](Self::dispatch).
    pub fn run_vertices(
        &self,
        launch: &Launch,
        vertices: &[Vertex],
        outputs: &mut [u32],
        memory: &mut Memory,
    ) -> Result<()> {
        self.check(Stage::Vertex, launch, memory)?;
        let (inputs, stride) = (&self.interface.inputs, self.interface.outputs.len());
        expect_length("outputs", outputs.len(), vertices.len(), stride)?;
        let lanes = self.filled_lanes();
        self.run_waves(launch, memory, |run, rows| {
            for (wave, vertices) in vertices.chunks(lanes).enumerate() {
                rows.fill([0; 64]);
                for (row, input) in rows.iter_mut().zip(inputs) {
                    for (cell, vertex) in row.iter_mut().zip(vertices) {
                        *cell = match input {
                            StageInput::VertexIndex => vertex.index,
                            StageInput::InstanceIndex => vertex.instance,
                            _ => 1,
                        };
                    }
                }
                run(wave, rows)?;
                for (output, row) in rows[inputs.len()..].iter().enumerate() {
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
        self.check(Stage::Pixel, launch, memory)?;
        let (reads, writes) = (self.interface.inputs.len(), self.interface.outputs.len());
        expect_length("inputs", inputs.len(), inputs.len().div_ceil(reads), reads)?;
        expect_length("outputs", outputs.len(), inputs.len() / reads, writes)?;
        let quads = self.filled_lanes() / 4;
        self.run_waves(launch, memory, |run, rows| {
            let waves = inputs.chunks(quads * reads).zip(outputs.chunks_mut(quads * writes));
            for (wave, (inputs, outputs)) in waves.enumerate() {
                rows.fill([0; 64]);
                for (quad, inputs) in inputs.chunks_exact(reads).enumerate() {
                    for (row, &input) in rows.iter_mut().zip(inputs) {
                        row.as_chunks_mut().0[quad] = input;
                    }
                }
                run(wave, rows)?;
                let coverage = rows[0];
                for (keep, covered) in rows[reads].iter_mut().zip(coverage) {
                    *keep &= u32::from(covered != 0);
                }
                for (quad, outputs) in outputs.chunks_exact_mut(writes).enumerate() {
                    for (output, row) in outputs.iter_mut().zip(&rows[reads..]) {
                        *output = row.as_chunks().0[quad];
                    }
                }
            }
            Ok(())
        })
    }

    /// Gives `batch` the rows of a wave, and a way to run one. A fault names the wave's number as its workgroup.
    fn run_waves(
        &self,
        launch: &Launch,
        memory: &mut Memory,
        batch: impl FnOnce(&mut dyn FnMut(usize, &mut [Row]) -> Result<()>, &mut [Row]) -> Result<()>,
    ) -> Result<()> {
        let mut rows = vec![[0; 64]; self.interface.inputs.len() + self.interface.outputs.len()];
        let result = guard("batch", || match &self.code {
            Code::Interpreted(function, probe) => {
                let mut interpreter = Interpreter::new(function).with_probe(probe);
                batch(&mut |wave, rows| interpreter.run_group(launch, [wave as u32, 0, 0], memory, rows), &mut rows)
            }
            #[cfg(target_arch = "x86_64")]
            Code::Native(program) => {
                let mut worker = program.worker();
                batch(&mut |wave, rows| worker.run_group(launch, [wave as u32, 0, 0], memory, rows), &mut rows)
            }
        });
        result.map_err(|error| self.guest.explain(error))
    }
}

fn expect_length(name: &str, length: usize, count: usize, stride: usize) -> Result<()> {
    if count.checked_mul(stride) == Some(length) {
        return Ok(());
    }
    Err(Error::Usage { cause: format!("`{name}` has {length} elements, but the batch needs {count} × {stride}") })
}
