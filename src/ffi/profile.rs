//! Host profiles.

use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;

use super::arguments::{create, required, text, usage};
use super::error::{WaveliftStatus, call};
use crate::runner::vulkan::profile_of;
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

/// The profile of a Vulkan device, as if all that it offers were enabled. Pass `(void *)vkGetInstanceProcAddr`, a
/// `VkInstance` that was created for Vulkan 1.2 or later, and one of its `VkPhysicalDevice`s.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_from_vulkan(
    get_instance_proc_addr: *mut c_void,
    instance: *mut c_void,
    physical_device: *mut c_void,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftProfile>>>>,
) -> WaveliftStatus {
    let query = || {
        required(NonNull::new(get_instance_proc_addr), "get_instance_proc_addr")?;
        required(NonNull::new(instance), "instance")?;
        required(NonNull::new(physical_device), "physical_device")?;
        type Load = unsafe extern "system" fn(*mut c_void, *const c_char) -> *const c_void;
        // SAFETY: none is null, and the caller vouches for what they are.
        unsafe { profile_of(transmute::<*mut c_void, Load>(get_instance_proc_addr), instance, physical_device) }
            .map(WaveliftProfile)
    };
    call(|| create(out, query))
}

/// Changes one field of a profile, such as `float64` to `false`, or `subgroup_size` to `64`. The fields are those of
/// the Rust type `Profile`, and the value is JSON or a bare word.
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

/// A device feature that a module needs.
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

/// Frees a profile.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_profile_free(profile: Option<Box<WaveliftProfile>>) {
    drop(profile);
}
