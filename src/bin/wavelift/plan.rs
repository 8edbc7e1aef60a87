//! The plan of a job's draw, for the commands that write or show it.

use anyhow::{Result, bail};
use wavelift::job::{Draw, Job, Work};
use wavelift::{DrawOptions, DrawPlan, DrawShaders, PrimitiveKind, Register, Shader, SpirvOptions, Stage, Topology};

use crate::input::InputShader;

/// The bit of `VGT_SHADER_STAGES_EN` without which no shader runs in groups.
const PRIMGEN_EN: u32 = 1 << 13;

/// A plan, and the guest's shaders in the order of the pipeline.
pub struct Planned {
    pub plan: DrawPlan,
    pub shaders: Vec<Shader>,
}

/// Whether a job is a draw that takes more than a vertex and a pixel module under Vulkan's default state.
pub fn is_needed(job: &Job, options: &DrawOptions) -> bool {
    let Work::Draw(draw) = &job.work else { return false };
    let is_plain_list = job.assembly(draw).is_ok_and(|(assembly, _)| {
        (assembly.topology(), assembly.drawn(), assembly.indices())
            == (Topology::TriangleList, PrimitiveKind::Triangles, None)
    });
    !is_plain_list || draw.hull.is_some() || *options != DrawOptions::default() || has_groups(job, draw)
}

fn has_groups(job: &Job, draw: &Draw) -> bool {
    job.registers.get(Register::VgtShaderStagesEn) & PRIMGEN_EN != 0
        && Shader::analyse(&job.source(Stage::Vertex, &draw.vertex)).is_ok_and(|shader| shader.runs_in_groups())
}

/// `inputs` are all of the job's shaders, and `options` those that one of them has given.
pub fn make(job: &Job, inputs: &[InputShader], options: &SpirvOptions) -> Result<Planned> {
    let Work::Draw(draw) = &job.work else { bail!("only a draw has a plan") };
    let (mut shaders, mut keys) = (Vec::new(), Vec::new());
    for input in inputs {
        let shader =
            Shader::analyse(input.translatable()?).map_err(|error| anyhow::Error::new(error).context(input.title()))?;
        keys.push(input.key(&shader, Some(&options.profile))?);
        shaders.push(shader);
    }
    let keyed = |stage| shaders.iter().zip(&keys).find(|(shader, _)| shader.source().stage == stage);
    let Some(vertex) = keyed(Stage::Vertex) else { bail!("the draw has no vertex shader") };
    let mut given = DrawShaders::new(vertex, keyed(Stage::Pixel));
    given.hull = keyed(Stage::Hull);
    let plan = DrawPlan::new(&given, &job.assembly(draw)?.0, options)?;
    Ok(Planned { plan, shaders })
}
