//! The corpus on hosts that lack things. Each job passes, or is refused with the name of what is missing.
#![cfg(feature = "cli")]

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use common::{check_all, corpus, job_path, load, output_of, prepare, tools, wavelift};
use rayon::prelude::*;
use rspirv::spirv::{Capability, Op};
use wavelift::{Error, FloatMode, Module, Profile, SpirvOptions};

/// Fields whose lack must always be lowered, each with the capability that may then not appear.
const LOWERED: [(&str, Capability); 5] = [
    ("float16", Capability::Float16),
    ("float64", Capability::Float64),
    ("int64", Capability::Int64),
    ("storage8", Capability::StorageBuffer8BitAccess),
    ("storage16", Capability::StorageBuffer16BitAccess),
];

fn validate(module: &Module) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytemuck::cast_slice(&module.words)).unwrap();
    output_of(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path())).map(drop)
}

/// Each field that lavapipe has, with the value that switches it off.
fn switches() -> Vec<(String, &'static str)> {
    let serde_json::Value::Object(fields) = serde_json::to_value(Profile::LAVAPIPE).unwrap() else { unreachable!() };
    // That subgroups take turns is a restriction, which lavapipe has whatever the profile says.
    let features = fields.into_iter().filter(|(field, value)| *value == true && field != "subgroups_take_turns");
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

#[test]
fn each_named_profile_gives_valid_modules() {
    if !tools::have_program("spirv-val") {
        return;
    }
    check_all(&corpus(), |name| {
        for (shader, _, resolved) in prepare(&load(name)) {
            let mut seen = Vec::new();
            for &(host, mut profile) in Profile::NAMED {
                // SPIRV-Tools from before 2024 does not know this extension.
                profile.maximal_reconvergence = false;
                match shader.emit(resolved.key(), &SpirvOptions::new(profile, FloatMode::Host)) {
                    Ok(module) if seen.contains(&module.words) => {}
                    Ok(module) => {
                        validate(&module).map_err(|why| format!("{host}: {why}"))?;
                        seen.push(module.words);
                    }
                    Err(Error::HostLacks { .. }) => {}
                    Err(error) => return Err(format!("{host}: {error}")),
                }
            }
        }
        Ok(())
    });
}
