//! Modules are validated, run on the Vulkan device, and compared with the interpreter.

mod arithmetic;
mod floats;
mod graphs;
mod lanes;
mod memory;
mod module;
mod quirks;

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;

use rspirv::binary::Disassemble;

use super::{EmittedModule, Resource, RuntimeWord, SpirvOptions};
use crate::interp::Interpreter;
use crate::ir::attr::{Access, Space};
use crate::ir::parse::parse;
use crate::ir::{Function, Op, Word};
use crate::job::{Dispatch, Job, Region, Shader, Work};
use crate::runner::vulkan::{Bound, Device};
use crate::test_tools::{have_program, have_vulkan};
use crate::{BufferRange, FloatMode, Launch, Memory, Profile, Registers, Target, WaveSize};

/// The guest address of the first region, which is also what every traced buffer is bound to.
const BASE: u64 = 0x7_ffff_ff00;

/// The device, if the tools are there.
fn device() -> Option<&'static Device> {
    static DEVICE: OnceLock<Device> = OnceLock::new();
    (have_program("spirv-val") && have_vulkan()).then(|| DEVICE.get_or_init(|| Device::open().unwrap()))
}

fn exact(profile: Profile) -> SpirvOptions {
    SpirvOptions::new(profile, FloatMode::Exact)
}

/// The profile with everything that can be lowered switched off.
fn bare(profile: Profile) -> Profile {
    Profile {
        float64: false,
        int64: false,
        storage8: false,
        storage16: false,
        fused_multiply_add: false,
        exact_division: false,
        denormals32: crate::Denormals::Unknown,
        robust_buffers: false,
        clock: false,
        ..profile
    }
}

fn text(module: &EmittedModule) -> String {
    rspirv::dr::load_words(&module.words).unwrap().disassemble()
}

fn emit(function: Function, options: &SpirvOptions) -> crate::Result<EmittedModule> {
    super::emit(
        &crate::compiler::fit_to_vulkan(function.into(), &options.surroundings(), &|_| false, &mut |_, _| {})?.function,
        options,
    )
}

fn validated(function: &Function, options: &SpirvOptions) -> EmittedModule {
    let module = emit(function.clone(), options).unwrap();
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut validator = command.spawn().unwrap();
    validator.stdin.take().unwrap().write_all(bytemuck::cast_slice(&module.words)).unwrap();
    let output = validator.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{function}", String::from_utf8_lossy(&output.stderr));
    module
}

fn user_data(index: u32) -> u32 {
    index * index + 3
}

fn region(dwords: &[u32]) -> Vec<Region> {
    vec![Region::new("data", BASE, bytemuck::cast_slice(dwords).to_vec())]
}

fn dwords(regions: &[Region]) -> Vec<u32> {
    bytemuck::pod_collect_to_vec(&regions.iter().flat_map(|region| region.bytes.clone()).collect::<Vec<_>>())
}

/// All of memory after `groups` workgroups on the device.
fn on_device(function: &Function, options: &SpirvOptions, groups: u32, regions: &[Region]) -> Vec<u32> {
    let EmittedModule { words, reflection } = validated(function, options);
    let value = |word: &RuntimeWord| if let RuntimeWord::UserData(index) = word { user_data(*index) } else { 0 };
    let range = |index| BufferRange {
        address: BASE,
        size: if index == 0 { regions[0].bytes.len() as u64 } else { 0 },
        unreached: 0,
    };
    let ranges = reflection.bindings.iter().map(|binding| match binding.resource {
        Resource::Buffer(index) => Some(range(index)),
        _ => None,
    });
    let bound = Bound {
        attributes: Vec::new(),
        words,
        push_constants: reflection.push_constants.iter().map(value).collect(),
        overflow: reflection.overflow.iter().map(value).collect(),
        ranges: ranges.map(Vec::from_iter).collect(),
        reflection,
        resolved: Default::default(),
        shader: None,
    };
    let work = Work::Dispatch(Dispatch::new(Shader::new(vec![0; 4], 0x1000, WaveSize::Wave32), [groups, 1, 1]));
    let job = Job { regions: regions.to_vec(), ..Job::new(Target::Gfx1030, work, Registers::default()) };
    dwords(&device().unwrap().dispatch(&job, &bound, [groups, 1, 1], 1, Instant::now()).unwrap().regions)
}

/// The same in the interpreter, where an access to buffer 0 becomes one to its address.
fn interpreted(function: &Function, groups: u32, regions: &[Region]) -> Vec<u32> {
    let mut function = function.clone();
    let is_bound = |function: &Function, value| {
        matches!(function.op(value), Op::Load | Op::Store | Op::Atomic)
            && Access::from_attr(function.attr(value)).space == Space::Buffer
    };
    function.rewrite(is_bound, |site| {
        let mut args: Vec<_> = site.args().iter().map(|arg| arg.value).collect();
        args[1] = site.arg(1).pack(0).add(site.b64(BASE)).value;
        let op = site.op();
        let attr = Access { space: Space::Global, ..Access::from_attr(site.attr()) }.attr();
        site.builder.function_mut().redefine(site.value, op, attr, &args);
        None
    });
    let mut regions = regions.to_vec();
    let mut memory = Memory::new();
    for region in &mut regions {
        memory.map(region.address, &mut region.bytes).unwrap();
    }
    let launch = Launch::new(&(0..32).map(user_data).collect::<Vec<_>>(), 0);
    Interpreter::new(&function).dispatch(&launch, [groups, 1, 1], &mut memory).unwrap();
    dwords(&regions)
}

#[track_caller]
fn assert_same(actual: &[u32], expected: &[u32], function: &Function) {
    if let Some(index) = actual.iter().zip(expected).position(|(actual, expected)| actual != expected) {
        panic!("dword {index} is {:#x}, not {:#x}, after\n{function}", actual[index], expected[index]);
    }
}

/// Checks one workgroup against the interpreter.
#[track_caller]
fn check(function: &Function, options: &SpirvOptions, regions: &[Region]) {
    assert_same(&on_device(function, options, 1, regions), &interpreted(function, 1, regions), function);
}

fn random_dwords(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| random.u32(..)).collect()
}

/// A function in which `%id` is the thread's id and `%x` its dword of row 0 of buffer 0, whose rows have `threads`
/// dwords. The `results` go to the rows from 1 on.
fn kernel(properties: &str, threads: u32, body: &str, results: &[&str]) -> Function {
    let mut text = format!(
        "shader x={threads} {properties}
        %live = input.bool [has_thread]
        %id = input.b32 [local_id]
        %at = shl.b32 %id, 2
        %x = load.b32 [buffer bytes=4] %live, %at
        {body}\n"
    );
    for (row, result) in (1..).zip(results) {
        writeln!(text, "%row{row} = add.b32 %at, {}", 4 * threads * row).unwrap();
        writeln!(text, "store [buffer bytes=4] %live, %row{row}, {result}").unwrap();
    }
    parse(&(text + "return")).unwrap()
}
