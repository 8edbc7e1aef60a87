//! A module asks for no feature that its profile lacks.
#![cfg(feature = "cli")]

mod common;

use std::collections::BTreeSet;

use common::{assembly, corpus, draw_shaders, load, prepare};
use wavelift::job::Work;
use wavelift::{DrawPlan, Error, Feature, FloatMode, Profile, SpirvOptions};

/// Each feature is switched off for the first job of the corpus that asks for it.
#[test]
fn a_feature_that_is_off_is_lowered_or_refused_by_name() {
    let mut tried = BTreeSet::new();
    let mut refused = BTreeSet::new();
    for name in corpus().into_iter().step_by(3) {
        let job = load(&name);
        let prepared = prepare(&job);
        let needs = |profile| -> wavelift::Result<Vec<Feature>> {
            let options = SpirvOptions::new(profile, FloatMode::Host);
            if let Work::Dispatch(_) = job.work {
                let (shader, _, resolved) = &prepared[0];
                return Ok(shader.emit(resolved.key(), &options)?.reflection.features);
            }
            let mut features = Vec::new();
            for pass in DrawPlan::new(&draw_shaders(&prepared), &assembly(&job).0, &options)?.passes {
                features.extend(pass.features);
                features.extend(pass.modules.into_iter().flat_map(|own| own.module.reflection.features));
            }
            Ok(features)
        };
        for feature in needs(Profile::AMD).unwrap_or_default() {
            if !tried.insert(feature) {
                continue;
            }
            let mut profile = Profile::AMD;
            profile.disable(feature);
            match needs(profile) {
                Ok(features) => assert!(features.iter().all(|&it| profile.has(it)), "{name}: {feature:?}"),
                Err(Error::HostLacks { what, .. }) => drop(refused.insert(what)),
                Err(error) => panic!("{name}: {feature:?}: {error}"),
            }
        }
    }
    assert!(tried.len() > refused.len() + 8, "{tried:?} {refused:?}");
    assert!(refused.contains("shaderStorageImageWriteWithoutFormat"), "{refused:?}");
}
