//! Where a shader meets its host: what the device offers, a stage's inputs and outputs, and the views of images.

pub mod draw;
pub mod feature;
pub mod fixed;
mod halves;
pub mod pixel_format;
pub mod profile;
pub mod quirks;
pub mod stage;
pub mod views;
