//! Where a shader meets its host: what the device offers, a stage's inputs and outputs, and the views of images.

pub mod draw;
pub mod feature;
mod halves;
pub mod profile;
pub mod quirks;
pub mod stage;
pub mod views;
