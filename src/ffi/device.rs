//! Fitting a profile to the caller's Vulkan device.

use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;

use super::arguments::{check_array, create, required, write_tagged};
use super::error::{WaveliftStatus, call};
use super::profile::WaveliftProfile;
use crate::device::{FeatureChain, enable_features, keep_enabled, profile_of};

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

/// The features and the extensions of a profile, as a `VkDeviceCreateInfo` takes them.
pub struct WaveliftFeatureChain(FeatureChain);

/// Asks for all that `wavelift_profile_feature` lists.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_feature_chain_new(
    profile: Option<&WaveliftProfile>,
    out: Option<&mut MaybeUninit<Option<Box<WaveliftFeatureChain>>>>,
) -> WaveliftStatus {
    call(|| create(out, || Ok(WaveliftFeatureChain(FeatureChain::new(&required(profile, "profile")?.0)))))
}

/// The parts of a `VkDeviceCreateInfo`. They are valid as long as their chain.
#[repr(C)]
pub struct WaveliftFeatureChainInfo {
    /// `sizeof(WaveliftFeatureChainInfo)`.
    pub size: u32,
    /// For `enabledExtensionCount`.
    pub extension_count: u32,
    /// For `ppEnabledExtensionNames`.
    pub extensions: *const *const c_char,
    /// For `pNext`: a `VkPhysicalDeviceFeatures2`, and the structures behind it. You may set more flags in them.
    pub features: *mut c_void,
}

/// Describes a chain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_feature_chain_info(
    chain: Option<&mut WaveliftFeatureChain>,
    out: *mut WaveliftFeatureChainInfo,
) -> WaveliftStatus {
    call(|| {
        let chain = &mut required(chain, "chain")?.0;
        let described = WaveliftFeatureChainInfo {
            size: 0,
            extension_count: chain.extensions().len() as u32,
            extensions: chain.extensions().as_ptr(),
            features: chain.as_mut_ptr(),
        };
        // SAFETY: the caller vouches for the struct.
        unsafe { write_tagged(out, described) }
    })
}

/// Frees a chain.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_feature_chain_free(chain: Option<Box<WaveliftFeatureChain>>) {
    drop(chain);
}

/// For a renderer that has its own chain of Vulkan's structures of features: sets the flag of each of the profile's
/// features, wherever the chain has a structure for it. Other flags stay as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_enable_features(
    profile: Option<&WaveliftProfile>,
    features: *mut c_void,
) -> WaveliftStatus {
    call(|| {
        check_array(features.cast::<usize>(), 1, "features")?;
        // SAFETY: the caller vouches for the chain.
        unsafe { enable_features(&required(profile, "profile")?.0, features) };
        Ok(())
    })
}

/// Takes from a profile each feature that a `VkDeviceCreateInfo` does not enable. What needs one is then lowered, or
/// refused by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_profile_keep_enabled(
    profile: Option<&mut WaveliftProfile>,
    device_create_info: *const c_void,
) -> WaveliftStatus {
    call(|| {
        check_array(device_create_info.cast::<usize>(), 1, "device_create_info")?;
        // SAFETY: it is not null, and the caller vouches for the rest.
        unsafe { keep_enabled(&mut required(profile, "profile")?.0, device_create_info) };
        Ok(())
    })
}
