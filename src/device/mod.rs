//! Fits a [`Profile`](crate::Profile) to a renderer's own Vulkan device, before any shader exists.
//!
//! [`profile_of`] says what a physical device offers, and a [`FeatureChain`] asks for that in a `VkDeviceCreateInfo`.
//! A renderer that enables less calls [`keep_enabled`]. Vulkan's types are plain pointers here, so that any bindings
//! will do.
#![allow(unsafe_code, reason = "Vulkan is a C interface")]

mod chain;
mod describe;
mod places;

pub use chain::{FeatureChain, enable_features, keep_enabled};
pub use describe::profile_of;
#[cfg(feature = "vulkan")]
pub(crate) use describe::{Description, describe, has_extension};
