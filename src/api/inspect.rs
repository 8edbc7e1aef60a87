//! Each stage of a translation as text, for tools. The text is for people to read, and may change in any release.

use std::fmt::Display;

use rspirv::binary::Disassemble;

use super::plan::build_alone;
use super::{Engine, Module, Obstacle, Shader, guard};
use crate::error::{Error, Result};
use crate::guest::source::Source;
use crate::resources::{Key, Resolved};
use crate::spirv::SpirvOptions;

/// Is given each pass's name, and the IR that it left. The alternate format, `{:#}`, adds each instruction's guest pc.
pub type Visitor<'v> = &'v mut dyn FnMut(&str, &dyn Display);

/// Where a shader will run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// Generated x86-64, or the interpreter.
    Cpu,
    /// A Vulkan device, with the default [`SpirvOptions`].
    Vulkan,
}

/// [`Shader::analyse`], showing the IR after each pass.
///
/// # Errors
/// As for [`Shader::analyse`].
pub fn analyse(source: &Source, visit: Visitor) -> Result<Shader> {
    Shader::analyse_with(source, &mut |pass, function| visit(pass, function))
}

/// Shows the IR after each of the passes that fit a shader to `host`, and says what kept it from being narrowed.
///
/// # Errors
/// If a pass fails.
pub fn specialize(shader: &Shader, key: &Key, host: Host, visit: Visitor) -> Result<Option<Obstacle>> {
    let shader = &*shader.linked(key)?;
    match host {
        Host::Cpu => guard("specialize", || {
            let (specialized, _) = shader.for_cpu(key, &mut |pass, function| visit(pass, function))?;
            Ok(specialized.obstacle.map(|obstacle| shader.describe(obstacle.pc, obstacle.reason)))
        }),
        Host::Vulkan => specialize_for_vulkan(shader, key, &SpirvOptions::default(), visit),
    }
}

/// [`specialize`] with the options of a module. The last IR that it shows is the one that [`module`] translates.
///
/// # Errors
/// If a pass fails.
pub fn specialize_for_vulkan(
    shader: &Shader,
    key: &Key,
    options: &SpirvOptions,
    visit: Visitor,
) -> Result<Option<Obstacle>> {
    let shader = shader.linked(key)?;
    guard("specialize", || {
        if shader.runs_in_groups() {
            return Ok(build_alone((&shader, key), options, &mut |pass, function| visit(pass, function))?.obstacle);
        }
        let specialized = shader.for_vulkan(key, options, &mut |pass, function| visit(pass, function))?;
        Ok(specialized.obstacle.map(|obstacle| shader.describe(obstacle.pc, obstacle.reason)))
    })
}

/// [`Shader::emit`] for a shader of any stage. One that [runs in groups](Shader::runs_in_groups) gets the module that a
/// [`DrawPlan`](crate::DrawPlan) would have for it, in a draw with no indices whose pixel shader reads every parameter.
/// That shows whether and how it translates. Only a plan has all that is needed to run it.
///
/// # Errors
/// As for [`Shader::emit`].
pub fn module(shader: &Shader, key: &Key, options: &SpirvOptions) -> Result<Module> {
    let shader = shader.linked(key)?;
    if !shader.runs_in_groups() {
        return shader.emit(key, options);
    }
    options.check()?;
    guard("emit", || build_alone((&shader, key), options, &mut |_, _| {}))
}

/// The guest's control-flow graph in Graphviz's DOT, with calls expanded and irreducible loops given one entry.
///
/// # Errors
/// If the code does not decode.
pub fn graph(source: &Source) -> Result<String> {
    let Source { entry, target, wave, .. } = *source;
    guard("decode", || Ok(crate::cfg::discover(source.image(), entry, target, wave, 0)?.to_string()))
}

/// Instructions of the guest that run one after another.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Their offsets. A block that only joins or parts ways has none.
    pub pcs: Vec<u32>,
    /// The indices of the blocks that may follow. Only an edge that closes a loop does not lead to a later one.
    pub successors: Vec<u32>,
}

/// The blocks of the guest's control-flow graph, with calls expanded. The first is the entry.
///
/// # Errors
/// If the code does not decode.
pub fn blocks(source: &Source) -> Result<Vec<Block>> {
    let Source { entry, target, wave, .. } = *source;
    let flow = guard("decode", || crate::cfg::discover_verbatim(source.image(), entry, target, wave, 0))?;
    let block = |node: &crate::cfg::FlowNode| Block {
        pcs: node.instructions.clone().map(|index| flow.instructions[index as usize].pc).collect(),
        successors: node.exit.successors().collect(),
    };
    Ok(flow.nodes.iter().map(block).collect())
}

/// Each descriptor, where it comes from and which instructions use it, and the accesses that have none. With
/// `resolved`, also each descriptor's words.
///
/// # Errors
/// Only for a bug in this library.
pub fn resources(shader: &Shader, resolved: Option<&Resolved>) -> Result<String> {
    let shader = shader.linked(resolved.map_or(&Key::default(), Resolved::key))?;
    let crate::compiler::Analysed { function, plan, .. } = &*shader.analysis;
    guard("describe", || Ok(plan.describe(function, resolved, |pc| shader.guest.instruction(pc))))
}

/// The x86-64 back end's instructions before register allocation. This processor need not support `engine`.
///
/// # Errors
/// If `engine` generates no code, or this build has no x86-64 back end.
pub fn lir(shader: &Shader, key: &Key, engine: Engine) -> Result<String> {
    native_text(shader, key, engine, false)
}

/// The x86-64 in Intel's syntax, with guest pcs. This processor need not support `engine`.
///
/// # Errors
/// As for [`lir`].
pub fn assembly(shader: &Shader, key: &Key, engine: Engine) -> Result<String> {
    native_text(shader, key, engine, true)
}

#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn native_text(shader: &Shader, key: &Key, engine: Engine, encoded: bool) -> Result<String> {
    #[cfg(target_arch = "x86_64")]
    if let Some(isa) = engine.isa() {
        return guard("compile", || {
            let function = &shader.linked(key)?.for_cpu(key, &mut |_, _| {})?.0.function;
            if encoded {
                Ok(crate::x86::compile(function, isa)?.assembly())
            } else {
                crate::x86::lir_text(function, isa)
            }
        });
    }
    Err(Error::Usage { cause: format!("the {} engine generates no code on this processor", engine.name()) })
}

/// A SPIR-V module's assembly.
///
/// # Errors
/// If the words are not a module.
pub fn spirv(words: &[u32]) -> Result<String> {
    guard("disassemble", || match rspirv::dr::load_words(words) {
        Ok(module) => Ok(module.disassemble() + "\n"),
        Err(error) => Err(Error::Usage { cause: format!("not a SPIR-V module: {error}") }),
    })
}
