//! Host profiles.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::arguments::{create, item, required, text, usage, write_tagged};
use super::error::{WaveliftStatus, call};
use crate::{Feature, Profile};

/// What a Vulkan host offers. What it lacks is lowered, or refused by name.
pub struct WaveliftProfile(pub(super) Profile);

/// A built-in profile: `desktop`, `nvidia`, `amd`, `intel`, `moltenvk` or `lavapipe`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_named(
    name: *const c_char,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftProfile>>>>,
) -> WaveliftStatus {
    let find = || {
        // SAFETY: the caller vouches for the string until we return.
        let name = unsafe { text(name, "name") }?;
        Profile::named(name).map(WaveliftProfile).ok_or_else(|| usage(format!("no profile is called `{name}`")))
    };
    call(|| create(out, find))
}

/// Changes one field of a profile, such as `float64` to `false`, or `subgroup_size` to `64`. The fields are those of
/// the Rust type `Profile`, and the value is JSON or a bare word. A feature can also be set to `false` by its name in
/// Vulkan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_set(
    profile: Option<&mut WaveliftProfile>,
    field: *const c_char,
    value: *const c_char,
) -> WaveliftStatus {
    call(|| {
        // SAFETY: the caller vouches for the strings until we return.
        let (field, value) = unsafe { (text(field, "field")?, text(value, "value")?) };
        required(profile, "profile")?.0.set(field, value)
    })
}

/// A device feature.
#[repr(C)]
pub struct WaveliftFeature {
    /// Its field's name in Vulkan, such as `shaderFloat64`.
    pub name: [c_char; 128],
    /// The device extension that brings it, or an empty string if Vulkan 1.2 has it.
    pub extension: [c_char; 128],
}

impl From<Feature> for WaveliftFeature {
    fn from(feature: Feature) -> Self {
        let padded = |text: &str| std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char));
        Self { name: padded(feature.name()), extension: padded(feature.extension().unwrap_or_default()) }
    }
}

/// What a renderer needs to know of a profile.
#[repr(C)]
pub struct WaveliftProfileInfo {
    /// `sizeof(WaveliftProfileInfo)`.
    pub size: u32,
    /// For `wavelift_profile_feature`.
    pub feature_count: u32,
    /// The alignment for `wavelift_shader_resolve` and `wavelift_plan_record`, which suits every kind of buffer.
    pub buffer_alignment: u32,
}

/// Describes a profile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_info(
    profile: Option<&WaveliftProfile>,
    out: *mut WaveliftProfileInfo,
) -> WaveliftStatus {
    call(|| {
        let profile = &required(profile, "profile")?.0;
        let feature_count = profile.features().count() as u32;
        let described = WaveliftProfileInfo { size: 0, feature_count, buffer_alignment: profile.buffer_alignment };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// One of the features that modules, views and samplers for a profile may need. Enable them all, or switch off those
/// that you do not.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_profile_feature(
    profile: Option<&WaveliftProfile>,
    index: u32,
    out: Option<&mut MaybeUninit<WaveliftFeature>>,
) -> WaveliftStatus {
    call(|| {
        let features: Vec<_> = required(profile, "profile")?.0.features().collect();
        required(out, "out")?.write((*item(&features, index)?).into());
        Ok(())
    })
}

/// Frees a profile.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_profile_free(profile: Option<Box<WaveliftProfile>>) {
    drop(profile);
}
