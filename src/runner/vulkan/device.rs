//! Finds and opens a device.

use std::fmt;
use std::sync::Mutex;

use ash::{khr, vk};

use super::{cannot, failure};
use crate::device::{Description, FeatureChain, describe, has_extension};
use crate::{Profile, Result};

const HOW_TO_INSTALL: &str = "install the Vulkan loader and your GPU's driver, or Mesa's lavapipe to run on the \
    processor (on Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers)";

/// An open Vulkan 1.2 device.
pub struct Device {
    pub(super) raw: ash::Device,
    pub(super) physical: vk::PhysicalDevice,
    pub(super) queue: Mutex<vk::Queue>,
    pub(super) queue_family: u32,
    pub(super) limits: vk::PhysicalDeviceLimits,
    pub(super) instance: Instance,
    pub(super) features: vk::PhysicalDeviceFeatures,
    name: String,
    profile: Profile,
}

pub(super) struct Instance {
    pub raw: ash::Instance,
    /// Keeps the library loaded.
    _entry: ash::Entry,
}

impl Instance {
    fn new() -> Result<Self> {
        // SAFETY: the library is the system's Vulkan loader, and `_entry` outlives every use of it.
        let entry = unsafe { ash::Entry::load() }.map_err(|_| failure(format!("no loader found: {HOW_TO_INSTALL}")))?;
        let application = vk::ApplicationInfo::default().application_name(c"wavelift").api_version(vk::API_VERSION_1_2);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: the call takes no handle.
        let available = unsafe { entry.enumerate_instance_extension_properties(None) }.unwrap_or_default();
        // The loader hides MoltenVK unless it is asked for.
        let portability = [khr::portability_enumeration::NAME.as_ptr()];
        if has_extension(&available, khr::portability_enumeration::NAME) {
            info = info.enabled_extension_names(&portability).flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        // SAFETY: `info` points only at locals that outlive the call.
        let raw = unsafe { entry.create_instance(&info, None) };
        Ok(Self {
            raw: raw.map_err(|result| failure(format!("no driver found ({result:?}): {HOW_TO_INSTALL}")))?,
            _entry: entry,
        })
    }

    /// The best device with Vulkan 1.2, and its best queue family.
    fn pick(&self) -> Result<(vk::PhysicalDevice, u32)> {
        use vk::PhysicalDeviceType as Kind;
        // SAFETY: the instance is alive.
        let devices = unsafe { self.raw.enumerate_physical_devices() }.unwrap_or_default();
        let usable = devices.into_iter().filter_map(|device| {
            // SAFETY: the device belongs to this instance.
            let (properties, families) = unsafe {
                (
                    self.raw.get_physical_device_properties(device),
                    self.raw.get_physical_device_queue_family_properties(device),
                )
            };
            let family_with = |flags| families.iter().position(|family| family.queue_flags.contains(flags));
            let family = family_with(vk::QueueFlags::COMPUTE | vk::QueueFlags::GRAPHICS)
                .or(family_with(vk::QueueFlags::COMPUTE))?;
            let preferred = [Kind::DISCRETE_GPU, Kind::INTEGRATED_GPU, Kind::VIRTUAL_GPU];
            let rank = preferred.iter().take_while(|&&kind| kind != properties.device_type).count();
            (properties.api_version >= vk::API_VERSION_1_2).then_some((rank, device, family as u32))
        });
        let best = usable.min_by_key(|&(rank, ..)| rank).map(|(_, device, family)| (device, family));
        best.ok_or_else(|| failure(format!("no device with Vulkan 1.2 found: {HOW_TO_INSTALL}")))
    }
}

impl Device {
    /// Loads the system's Vulkan library and opens its best device: a real GPU if there is one.
    ///
    /// # Errors
    /// If there is no loader, driver or Vulkan 1.2 device. The message says what to install.
    pub fn open() -> Result<Self> {
        let instance = Instance::new()?;
        let (physical, queue_family) = instance.pick()?;
        // SAFETY: the device belongs to the instance.
        let Description { profile, properties, extensions } = unsafe { describe(&instance.raw, physical) }?;
        let mut chain = FeatureChain::new(&profile);
        let mut names = chain.extensions().to_vec();
        if has_extension(&extensions, khr::portability_subset::NAME) {
            names.push(khr::portability_subset::NAME.as_ptr());
        }
        // Beside what the profile lists, the state of a job's draw may need any feature of Vulkan 1.0.
        // SAFETY: the device belongs to the instance.
        let features = unsafe { instance.raw.get_physical_device_features(physical) };
        chain.head().features = features;
        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
        let mut info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&names);
        info.p_next = chain.as_mut_ptr();
        // SAFETY: the device has just reported these features, extensions and queue family.
        let raw = unsafe { instance.raw.create_device(physical, &info, None) }.map_err(cannot("open the device"))?;
        Ok(Self {
            // SAFETY: one queue of this family was asked for.
            queue: Mutex::new(unsafe { raw.get_device_queue(queue_family, 0) }),
            raw,
            physical,
            queue_family,
            limits: properties.limits,
            instance,
            features,
            name: properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned(),
            profile,
        })
    }

    /// The name that the driver gives it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it offers.
    pub fn profile(&self) -> Profile {
        self.profile
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("name", &self.name).field("profile", &self.profile).finish_non_exhaustive()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every session borrows the device, and has destroyed its objects. The instance is dropped after this.
        unsafe { self.raw.destroy_device(None) };
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: its one device, if it had any, has been destroyed.
        unsafe { self.raw.destroy_instance(None) };
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::c_void;

    use ash::vk::Handle;

    use super::*;

    #[test]
    fn a_renderers_handles_give_the_same_profile() {
        if !crate::test_tools::have_vulkan() {
            return;
        }
        let device = Device::open().unwrap();
        let handles = [device.instance.raw.handle().as_raw(), device.physical.as_raw()];
        let [instance, physical] = handles.map(|handle| handle as *mut c_void);
        let load = device.instance._entry.static_fn().get_instance_proc_addr as *const c_void;
        // SAFETY: the two signatures differ only in the names of pointer types, and the handles are alive.
        #[allow(clippy::missing_transmute_annotations)]
        let profile = unsafe { crate::device::profile_of(std::mem::transmute(load), instance, physical) };
        assert_eq!(profile, Ok(device.profile()));
    }
}
