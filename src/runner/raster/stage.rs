//! What is worked out once for a draw's pixel shader: its rows, and when depth and stencil are tested.

use super::depth::Tests;
use super::inputs::Inputs;
use super::merge::Merge;
use crate::job::state::DrawState;
use crate::{Interface, Launch, PrimitiveKind, Program, Result, StageOutput};

/// When depth and stencil are tested.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TestTime {
    Never,
    /// Before the shader, as the guest asks. A pixel that fails is a helper.
    Before,
    /// Before the shader, which cannot change the outcome. Within a quad that is shaded, it cannot tell.
    Early,
    After,
    /// After the shader, but a quad that is hidden already is not shaded, since nothing can tell.
    AheadAndAfter,
}

pub struct PixelStage<'d> {
    pub program: &'d Program,
    /// It has no deadline, since each run has its own.
    pub launch: Launch<'static>,
    pub inputs: Inputs<'d>,
    pub merge: Option<Merge>,
    pub test_time: TestTime,
    /// Whether it may kill a pixel or mask a sample.
    pub kills: bool,
    pub samples: usize,
    pub shades_each_sample: bool,
    /// How many rows a block has, and those of some outputs.
    pub stride: usize,
    pub keep_row: usize,
    pub depth_row: Option<usize>,
    pub reference_row: Option<usize>,
    pub sample_mask_row: Option<usize>,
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
        let kills = !interface.keeps_every_pixel || row(StageOutput::SampleMask).is_some();
        let has_color = interface.outputs.iter().any(|output| matches!(output, StageOutput::Color { .. }));
        Ok(Self {
            program,
            launch,
            inputs: Inputs::new(interface, vertex, kind, &state.samples, spare_row),
            test_time: match () {
                () if !tests.are_on() => TestTime::Never,
                () if interface.pixel.early_tests => TestTime::Before,
                () if !is_unobserved || !tests.can_run_ahead() => TestTime::After,
                () if kills => TestTime::AheadAndAfter,
                () => TestTime::Early,
            },
            kills,
            samples: state.samples.count() as usize,
            shades_each_sample: state.samples.shades_each(interface),
            stride: spare_row + 1,
            depth_row,
            reference_row,
            sample_mask_row: row(StageOutput::SampleMask),
            is_masked: has_color && merge.is_none(),
            // The first output is `Keep`.
            keep_row: outputs.start,
            merge,
        })
    }

    pub fn tests_after(&self) -> bool {
        matches!(self.test_time, TestTime::After | TestTime::AheadAndAfter)
    }

    pub fn writes_color(&self) -> bool {
        self.merge.is_some()
    }
}
