//! The corpus on the named hosts, and on hosts that lack things. Each job gives a module that the host can run, or is
//! refused with the name of what is missing.
#![cfg(feature = "cli")]

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::Mutex;

use common::{assembly, check_all, corpus, draw_shaders, job_path, jobs_in, load, output_of, prepare, tools, wavelift};
use rayon::prelude::*;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, ExecutionMode, Op};
use wavelift::{Denormals, DrawPlan, Error, Feature, FloatMode, Module, Profile, SpirvOptions};

/// Fields whose lack must always be lowered, each with the capability that may then not appear.
const LOWERED: [(&str, Capability); 5] = [
    ("float16", Capability::Float16),
    ("float64", Capability::Float64),
    ("int64", Capability::Int64),
    ("storage8", Capability::StorageBuffer8BitAccess),
    ("storage16", Capability::StorageBuffer16BitAccess),
];

/// Every profile describes a Vulkan 1.2 device.
fn validate(module: &Module) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytemuck::cast_slice(&module.words)).unwrap();
    output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path())).map(drop)
}

/// Each field that lavapipe has, with the value that switches it off.
fn switches() -> Vec<(String, &'static str)> {
    let serde_json::Value::Object(fields) = serde_json::to_value(Profile::LAVAPIPE).unwrap() else { unreachable!() };
    let features = fields.into_iter().filter(|(_, value)| *value == true);
    let flags = features.map(|(field, _)| (field, "false"));
    let others = [("subgroup_size_range", "null"), ("denormals32", "unknown"), ("denormals64", "unknown")];
    flags.chain(others.map(|(field, value)| (field.to_owned(), value))).collect()
}

/// Translates the whole corpus with each switch, and runs the `most` smallest jobs whose modules that changes.
/// `tests/corpus.rs` has run those that it does not change.
fn switch_each_feature_off(most: usize) {
    if !tools::have_vulkan() || !tools::have_program("spirv-val") {
        return;
    }
    let switches = switches();
    assert!(LOWERED.iter().all(|(lowered, _)| switches.iter().any(|(field, _)| field == lowered)));
    let jobs: BTreeMap<_, _> = corpus().into_par_iter().map(|name| (name.clone(), prepare(&load(&name)))).collect();
    let emit = |name: &str, profile| -> wavelift::Result<Vec<Module>> {
        let options = SpirvOptions::new(profile, FloatMode::Exact);
        jobs[name].iter().map(|(shader, _, resolved)| shader.emit(resolved.key(), &options)).collect()
    };
    let usual: BTreeMap<_, _> = jobs.par_iter().map(|(name, _)| (name, emit(name, Profile::LAVAPIPE))).collect();

    let mut cases = BTreeMap::new();
    for (field, value) in &switches {
        let mut profile = Profile::LAVAPIPE;
        profile.set(field, value).unwrap();
        let capability = LOWERED.iter().find(|(lowered, _)| lowered == field).map(|&(_, capability)| capability);
        let translate = |name: &String| match (emit(name, profile), &usual[name]) {
            (Err(Error::HostLacks { .. }), _) if capability.is_none() => None,
            // Two 32-bit atomics do not make one of 64 bits.
            (Err(Error::HostLacks { what, .. }), _) if field == "int64" && what.contains("Int64Atomics") => None,
            (Err(error), _) => Some(Err(error.to_string())),
            (Ok(modules), _) if modules.iter().any(|module| capability.is_some_and(|it| declares(module, it))) => {
                Some(Err("a module still needs it".to_owned()))
            }
            (Ok(modules), Ok(usual)) if modules.iter().zip(usual).all(|(new, old)| new.words == old.words) => None,
            (Ok(modules), _) => Some(Ok(modules)),
        };
        let mut changed: Vec<_> = jobs.par_iter().filter_map(|(name, _)| Some((name, translate(name)?))).collect();
        // Failures sort first, so they are never cut off by jobs that may pass.
        changed.sort_by_key(|(_, modules)| modules.iter().flatten().map(|module| module.words.len()).sum::<usize>());
        for (name, modules) in changed.into_iter().take(most) {
            cases.insert(format!("{name} --backend vulkan --set {field}={value}"), modules);
        }
    }
    check_all(&Vec::from_iter(cases.keys().cloned()), |case| {
        cases[case].as_ref()?.iter().try_for_each(validate)?;
        let (name, flags) = case.split_once(' ').unwrap();
        output_of(&mut wavelift("run", job_path(name), flags)).map(drop)
    });
}

fn declares(module: &Module, capability: Capability) -> bool {
    let op_capability = 2 << 16 | Op::Capability as u32;
    let mut declared = module.words[5..].chunks(2).take_while(|instruction| instruction[0] == op_capability);
    declared.any(|instruction| instruction[1] == capability as u32)
}

#[test]
fn small_jobs_pass_with_each_feature_switched_off() {
    switch_each_feature_off(12);
}

#[test]
#[ignore = "slow, since lavapipe takes long to compile emulated floats"]
fn all_jobs_pass_with_each_feature_switched_off() {
    switch_each_feature_off(usize::MAX);
}

/// Whether a profile offers a feature. Those that it has no field for are taken to be on every host.
fn offers(profile: &Profile, feature: Feature) -> bool {
    use Feature::*;
    match feature {
        Float16 => profile.float16,
        Int16 => profile.int16,
        Float64 => profile.float64,
        Int64 => profile.int64,
        Storage8 => profile.storage8,
        Storage16 => profile.storage16,
        Int64Atomics => profile.int64_atomics,
        DeviceAddresses => profile.device_addresses,
        RobustBuffers => profile.robust_buffers,
        RobustImages => profile.robust_images,
        SubgroupSizeControl | FullSubgroups => profile.subgroup_size_range.is_some(),
        MaximalReconvergence => profile.maximal_reconvergence,
        QuadControl => profile.quad_control && profile.maximal_reconvergence,
        SampledImageArrays | StorageImageArrays => profile.descriptor_indexing,
        Clock => profile.clock,
        Barycentrics => profile.barycentrics,
        MinLod => profile.min_lod,
        FormatlessReads => profile.formatless_reads,
        MultisampledStorage => profile.multisampled_storage,
        Int64ImageAtomics => profile.int64_image_atomics,
        DescriptorArrays | SampledImageIndexing | StorageImageIndexing => profile.descriptor_indexing,
        StencilExport => profile.stencil_export,
        CullDistance => profile.cull_distance,
        Demote => profile.demote,
        Tessellation | TessellationPointSize => profile.tessellation,
        MeshShader => profile.mesh_shaders,
        ListRestart => profile.list_restart,
        VertexStores | FragmentStores | ClipDistance | Layer | ViewportIndex | SampleShading => true,
        DualSource | CubeArrays | GatherExtended | FormatlessWrites => true,
        _ => panic!("say here which profiles have {feature:?}"),
    }
}

/// The feature that Vulkan asks a device to enable for a capability, if any.
fn feature_for(capability: Capability) -> Option<Feature> {
    use Capability::*;
    Some(match capability {
        Float16 => Feature::Float16,
        Int16 => Feature::Int16,
        Float64 => Feature::Float64,
        Int64 => Feature::Int64,
        StorageBuffer8BitAccess => Feature::Storage8,
        StorageBuffer16BitAccess => Feature::Storage16,
        Int64Atomics => Feature::Int64Atomics,
        PhysicalStorageBufferAddresses => Feature::DeviceAddresses,
        ShaderClockKHR => Feature::Clock,
        ClipDistance => Feature::ClipDistance,
        CullDistance => Feature::CullDistance,
        ShaderLayer => Feature::Layer,
        ShaderViewportIndex => Feature::ViewportIndex,
        SampleRateShading | InterpolationFunction => Feature::SampleShading,
        FragmentBarycentricKHR => Feature::Barycentrics,
        StencilExportEXT => Feature::StencilExport,
        DemoteToHelperInvocation => Feature::Demote,
        Tessellation => Feature::Tessellation,
        TessellationPointSize => Feature::TessellationPointSize,
        MeshShadingEXT => Feature::MeshShader,
        QuadControlKHR => Feature::QuadControl,
        SampledImageArrayDynamicIndexing => Feature::SampledImageArrays,
        StorageImageArrayDynamicIndexing => Feature::StorageImageArrays,
        SampledBuffer | ImageBuffer => return None,
        SampledCubeArray => Feature::CubeArrays,
        MinLod => Feature::MinLod,
        ImageGatherExtended => Feature::GatherExtended,
        StorageImageReadWithoutFormat => Feature::FormatlessReads,
        StorageImageWriteWithoutFormat => Feature::FormatlessWrites,
        StorageImageMultisample | ImageMSArray => Feature::MultisampledStorage,
        Int64ImageEXT => Feature::Int64ImageAtomics,
        RuntimeDescriptorArray => Feature::DescriptorArrays,
        SampledImageArrayNonUniformIndexing => Feature::SampledImageIndexing,
        StorageBufferArrayDynamicIndexing => Feature::StorageBufferArrays,
        StorageBufferArrayNonUniformIndexing => Feature::StorageBufferIndexing,
        StorageImageArrayNonUniformIndexing => Feature::StorageImageIndexing,
        Shader | Sampled1D | Image1D | ImageQuery | DerivativeControl | StorageImageExtendedFormats => return None,
        ShaderNonUniform | GroupNonUniform | GroupNonUniformVote | GroupNonUniformBallot => return None,
        GroupNonUniformShuffle | GroupNonUniformQuad | GroupNonUniformArithmetic => return None,
        // These go with execution modes, which are checked for each width.
        SignedZeroInfNanPreserve | RoundingModeRTE | RoundingModeRTZ | DenormPreserve | DenormFlushToZero => {
            return None;
        }
        _ => panic!("say here what {capability:?} needs"),
    })
}

/// Whether a host can run a module with the execution mode that has these operands.
fn has_mode(profile: &Profile, module: &Module, operands: &[Operand]) -> bool {
    let denormals = match operands.last() {
        Some(Operand::LiteralBit32(32)) => profile.denormals32,
        Some(Operand::LiteralBit32(64)) => profile.denormals64,
        _ if profile.float16_controls => Denormals::CanKeep,
        _ => Denormals::Unknown,
    };
    match operands[1].unwrap_execution_mode() {
        ExecutionMode::SignedZeroInfNanPreserve => profile.preserves_special_floats,
        ExecutionMode::RoundingModeRTE => profile.rounds_to_nearest,
        ExecutionMode::RoundingModeRTZ => profile.rdna_conversions,
        ExecutionMode::DenormPreserve => matches!(denormals, Denormals::CanKeep | Denormals::CanKeepOrFlush),
        ExecutionMode::DenormFlushToZero => matches!(denormals, Denormals::CanFlush | Denormals::CanKeepOrFlush),
        ExecutionMode::MaximallyReconvergesKHR => module.reflection.features.contains(&Feature::MaximalReconvergence),
        _ => true,
    }
}

/// All that a module asks for and its host lacks, or that its reflection leaves out.
fn excesses(profile: &Profile, module: &Module) -> Vec<String> {
    let reflection = &module.reflection;
    let parsed = rspirv::dr::load_words(&module.words).unwrap();
    let mut found = Vec::new();
    for feature in reflection.features.iter().filter(|&&feature| !offers(profile, feature)) {
        found.push(format!("the feature {}", feature.name()));
    }
    for capability in parsed.capabilities.iter().map(|instruction| instruction.operands[0].unwrap_capability()) {
        if feature_for(capability).is_some_and(|feature| !reflection.features.contains(&feature)) {
            found.push(format!("the capability {capability:?}, without its feature"));
        }
    }
    for mode in parsed.execution_modes.iter().filter(|mode| !has_mode(profile, module, &mode.operands)) {
        found.push(format!("the execution mode {:?}", &mode.operands[1..]));
    }

    let size = reflection.workgroup_size;
    let invocations: u32 = size.iter().product();
    if invocations > profile.max_invocations || (0..3).any(|axis| size[axis] > profile.max_workgroup_size[axis]) {
        found.push(format!("a workgroup of {size:?}"));
    }
    if reflection.shared_bytes > profile.max_shared_bytes {
        found.push(format!("{} bytes of workgroup memory", reflection.shared_bytes));
    }
    if let Some(lanes) = reflection.subgroup_size {
        let (least, most) = profile.subgroup_size_range.unwrap_or((profile.subgroup_size, profile.subgroup_size));
        let is_required = reflection.features.contains(&Feature::SubgroupSizeControl);
        if !(least..=most).contains(&lanes) || (is_required && invocations > lanes * profile.max_subgroups) {
            found.push(format!("{invocations} invocations in subgroups of {lanes}"));
        }
    }
    found
}

#[test]
fn each_named_profile_gives_valid_modules_that_its_host_can_run() {
    if !tools::have_recent_spirv_val() {
        return;
    }
    let names = corpus();
    let refused = Mutex::new(Vec::new());
    check_all(&names, |name| {
        for (shader, _, resolved) in prepare(&load(name)) {
            let mut validated = Vec::new();
            for (host, profile) in Profile::NAMED {
                for floats in [FloatMode::Host, FloatMode::Exact] {
                    let named = |problem: String| format!("{host}, {floats:?} floats: {problem}");
                    let module = match shader.emit(resolved.key(), &SpirvOptions::new(*profile, floats)) {
                        Err(Error::HostLacks { .. }) => {
                            refused.lock().unwrap().push((*host, floats));
                            continue;
                        }
                        module => module.map_err(|error| named(error.to_string()))?,
                    };
                    let excesses = excesses(profile, &module);
                    if !excesses.is_empty() {
                        return Err(named(format!("it asks for {}", excesses.join("; "))));
                    }
                    if !validated.contains(&module.words) {
                        validate(&module).map_err(named)?;
                        validated.push(module.words);
                    }
                }
            }
        }
        Ok(())
    });
    // A profile that refused everything would pass the checks above.
    let refused = refused.into_inner().unwrap();
    for options in &refused {
        let count = refused.iter().filter(|&other| other == options).count();
        assert!(10 * count <= names.len(), "{options:?} refuses {count} shaders");
    }
}

#[test]
fn each_named_profile_has_a_valid_plan_for_every_draw_with_stages() {
    if !tools::have_recent_spirv_val() {
        return;
    }
    let validated = Mutex::new(std::collections::HashSet::new());
    check_all(&jobs_in(&["stages"]), |name| {
        let job = load(name);
        let prepared = prepare(&job);
        for (host, profile) in Profile::NAMED {
            let named = |problem: String| format!("{host}: {problem}");
            let options = SpirvOptions::new(*profile, FloatMode::Host);
            let plan = DrawPlan::new(&draw_shaders(&prepared), &assembly(&job).0, &options);
            for module in plan.map_err(|error| named(error.to_string()))?.modules().map(|own| &own.module) {
                let excesses = excesses(profile, module);
                if !excesses.is_empty() {
                    return Err(named(format!("it asks for {}", excesses.join("; "))));
                }
                let is_new = validated.lock().unwrap().insert(module.words.clone());
                if is_new {
                    validate(module).map_err(named)?;
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_module_for_one_host_exceeds_a_lesser_one() {
    let (shader, _, resolved) = &prepare(&load("llvm/double-math-w64"))[0];
    let module = shader.emit(resolved.key(), &SpirvOptions::new(Profile::AMD, FloatMode::Exact)).unwrap();
    let excesses = excesses(&Profile::MOLTENVK, &module).join("; ");
    assert!(excesses.contains("shaderFloat64") && excesses.contains("RoundingModeRTE"), "{excesses}");
}
