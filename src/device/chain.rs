//! Builds, fills and reads the chains of structures in which Vulkan takes features.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use ash::vk;

use super::places::{Place, places};
use crate::{Feature, Profile};

/// The features and the extensions of a profile, as a `VkDeviceCreateInfo` takes them.
///
/// The chain starts with a `VkPhysicalDeviceFeatures2`, and has the structures for Vulkan 1.1 and 1.2 if it needs them.
/// A renderer that has a chain of its own uses [`enable_features`], and takes only the extensions from here.
#[derive(Debug)]
pub struct FeatureChain {
    /// The structures, one after the other. They point at each other, so this never grows.
    storage: Vec<u64>,
    /// Owns what `extensions` points to.
    _names: Vec<CString>,
    extensions: Vec<*const c_char>,
}

// SAFETY: its pointers are all into memory that it owns, and only `&mut self` can change that.
unsafe impl Send for FeatureChain {}
// SAFETY: as above.
unsafe impl Sync for FeatureChain {}

impl FeatureChain {
    /// Asks for all of [`Profile::features`].
    pub fn new(profile: &Profile) -> Self {
        let mut chain = Self::with_room_for(&profile.features().collect::<Vec<_>>());
        // SAFETY: the chain is whole, and is ours.
        unsafe { enable_features(profile, chain.as_mut_ptr()) };
        chain
    }

    /// For `pNext`. You may set more flags in its structures.
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.storage.as_mut_ptr().cast()
    }

    /// For `ppEnabledExtensionNames`.
    pub fn extensions(&self) -> &[*const c_char] {
        &self.extensions
    }

    pub(crate) fn head(&mut self) -> &mut vk::PhysicalDeviceFeatures2<'static> {
        // SAFETY: the storage starts with one.
        unsafe { &mut *self.as_mut_ptr().cast() }
    }

    /// A chain for a device with these extensions to fill in.
    pub(super) fn to_query(extensions: &[&CStr]) -> Self {
        let possible = Feature::ALL.iter().copied().filter(|&feature| has_extension_of(feature, extensions));
        Self::with_room_for(&possible.collect::<Vec<_>>())
    }

    /// Whether the device that has filled it in has a feature.
    pub(super) fn has(&self, feature: Feature, extensions: &[&CStr]) -> bool {
        // SAFETY: the chain is whole.
        unsafe { is_enabled(feature, self.storage.as_ptr().cast(), extensions) }
    }

    /// The structures and the extensions of some features, with no flag set.
    fn with_room_for(features: &[Feature]) -> Self {
        // Any feature of Vulkan 1.0 brings the head of the chain.
        let mut structures = vec![places(Feature::RobustAccess)[0]];
        for &place in features.iter().filter_map(|&feature| places(feature).first()) {
            if structures.iter().all(|known| known.structure != place.structure) {
                structures.push(place);
            }
        }
        let words = |place: &Place| place.structure_bytes.div_ceil(size_of::<u64>());
        let mut storage = vec![0_u64; structures.iter().map(words).sum()];
        let mut start = storage.as_mut_ptr();
        for (index, place) in structures.iter().enumerate() {
            // SAFETY: the storage has room for each structure in turn, at an alignment that suits them all.
            unsafe {
                let next = start.add(words(place));
                let p_next = if index + 1 < structures.len() { next.cast() } else { null_mut() };
                let header = vk::BaseOutStructure { s_type: place.structure, p_next, ..Default::default() };
                start.cast::<vk::BaseOutStructure>().write(header);
                start = next;
            }
        }

        let mut names: Vec<_> = features.iter().filter_map(|feature| CString::new(feature.extension()?).ok()).collect();
        names.sort();
        names.dedup();
        Self { storage, extensions: names.iter().map(|name| name.as_ptr()).collect(), _names: names }
    }
}

/// Sets the flag of each of a profile's features in a renderer's own chain, wherever that has a structure for it. Other
/// flags stay as they are.
///
/// # Safety
/// `chain` is null, or points to a chain of Vulkan structures that may be written.
pub unsafe fn enable_features(profile: &Profile, chain: *mut c_void) {
    for &place in profile.features().flat_map(places) {
        // SAFETY: the caller vouches for the chain, and the flag lies in one of its structures.
        unsafe {
            if let Some(flag) = find(chain, place) {
                flag.write(vk::TRUE);
            }
        }
    }
}

/// Takes from a profile each feature that a `VkDeviceCreateInfo` does not enable.
///
/// # Safety
/// `create_info` points to a valid `VkDeviceCreateInfo`.
pub unsafe fn keep_enabled(profile: &mut Profile, create_info: *const c_void) {
    // SAFETY: the caller vouches for the structure and for all that it points to.
    unsafe {
        let info = &*create_info.cast::<vk::DeviceCreateInfo>();
        let name = |index| CStr::from_ptr(info.pp_enabled_extension_names.add(index).read());
        let extensions: Vec<&CStr> = (0..info.enabled_extension_count as usize).map(name).collect();
        // The flags of Vulkan 1.0 may be given beside the chain. They then get a head of their own before it.
        let head = info.p_enabled_features.as_ref().map(|&features| vk::PhysicalDeviceFeatures2 {
            p_next: info.p_next.cast_mut(),
            features,
            ..Default::default()
        });
        let chain = head.as_ref().map_or(info.p_next, |head| std::ptr::from_ref(head).cast());
        keep_features(profile, |feature| is_enabled(feature, chain, &extensions));
    }
}

pub(super) fn keep_features(profile: &mut Profile, is_kept: impl Fn(Feature) -> bool) {
    for &feature in Feature::ALL {
        if !is_kept(feature) {
            profile.disable(feature);
        }
    }
}

fn has_extension_of(feature: Feature, extensions: &[&CStr]) -> bool {
    feature.extension().is_none_or(|needed| extensions.iter().any(|name| name.to_bytes() == needed.as_bytes()))
}

/// # Safety
/// `chain` is null, or points to a chain of Vulkan structures.
unsafe fn is_enabled(feature: Feature, chain: *const c_void, extensions: &[&CStr]) -> bool {
    let has_extension = has_extension_of(feature, extensions);
    // A feature that Vulkan 1.3 has taken in needs no extension there.
    let counts =
        |place: &&Place| has_extension || place.structure == vk::StructureType::PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
    // SAFETY: the caller vouches for the chain, and the flag is only read.
    let is_set = |&place: &Place| unsafe { find(chain.cast_mut(), place).is_some_and(|flag| flag.read() != vk::FALSE) };
    match places(feature) {
        [] => has_extension,
        places => places.iter().filter(counts).any(is_set),
    }
}

/// The flag at a place, if the chain has its structure.
///
/// # Safety
/// `chain` is null, or points to a chain of Vulkan structures.
unsafe fn find(chain: *mut c_void, place: Place) -> Option<*mut vk::Bool32> {
    let mut structure = chain.cast::<vk::BaseOutStructure>();
    while !structure.is_null() {
        // SAFETY: each structure starts with that header, and one of the place's type holds its offset.
        unsafe {
            if (*structure).s_type == place.structure {
                return Some(structure.byte_add(place.offset).cast());
            }
            structure = (*structure).p_next;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(info: &vk::DeviceCreateInfo) -> Profile {
        let mut profile = Profile::AMD;
        // SAFETY: each test's structure points only at its live locals.
        unsafe { keep_enabled(&mut profile, std::ptr::from_ref(info).cast()) };
        profile
    }

    #[test]
    fn the_chain_of_a_profile_enables_exactly_its_features() {
        for &feature in Feature::ALL {
            let mut profile = Profile::AMD;
            profile.disable(feature);
            let mut chain = FeatureChain::new(&profile);
            let p_next = chain.as_mut_ptr();
            let info =
                vk::DeviceCreateInfo { p_next, ..Default::default() }.enabled_extension_names(chain.extensions());
            assert!(kept(&info).features().eq(profile.features()), "{feature:?}");
        }
    }

    #[test]
    fn features_are_found_in_every_form_that_vulkan_takes() {
        let core = vk::PhysicalDeviceFeatures::default().shader_int64(true);
        let mut halves = vk::PhysicalDeviceShaderFloat16Int8Features::default().shader_float16(true);
        let mut v13 = vk::PhysicalDeviceVulkan13Features::default().shader_demote_to_helper_invocation(true);
        // Its extension is not enabled, so a driver ignores it.
        let mut clock = vk::PhysicalDeviceShaderClockFeaturesKHR::default().shader_subgroup_clock(true);
        let extensions = [ash::ext::shader_stencil_export::NAME.as_ptr(), ash::ext::mesh_shader::NAME.as_ptr()];
        let info = vk::DeviceCreateInfo::default().enabled_features(&core).enabled_extension_names(&extensions);
        let profile = kept(&info.push_next(&mut halves).push_next(&mut v13).push_next(&mut clock));
        let features: Vec<_> = profile.features().collect();
        assert_eq!(features, [Feature::Float16, Feature::Int64, Feature::StencilExport, Feature::Demote]);
        assert_eq!(kept(&vk::DeviceCreateInfo::default()).features().count(), 0);
    }

    #[test]
    fn a_renderers_own_chain_gains_flags_and_loses_none() {
        let mut v12 = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
        let mut head = vk::PhysicalDeviceFeatures2::default().push_next(&mut v12);
        // SAFETY: the chain is of two live locals.
        unsafe { enable_features(&Profile::INTEL, (&raw mut head).cast()) };
        assert_eq!([head.features.shader_int64, head.features.shader_float64], [vk::TRUE, vk::FALSE]);
        assert_eq!([v12.timeline_semaphore, v12.buffer_device_address, v12.draw_indirect_count], [1, 1, 0]);
    }
}
