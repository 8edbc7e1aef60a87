//! A vertex fetch that the host's vertex input does.

use serde::{Deserialize, Serialize};

use super::resolve::Resolved;
use crate::isa::v_sharp::base_address;

/// A vertex attribute. Give each a vertex binding of its own, with an attribute offset of 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VertexAttribute {
    /// Its location.
    pub location: u32,
    /// Its `VkFormat`: `R8_UINT`, `R16_UINT`, or `R32_UINT` to `R32G32B32A32_UINT`.
    pub vulkan_format: u32,
    /// The binding's stride.
    pub stride: u32,
    /// Whether the binding's input rate is the instance.
    pub per_instance: bool,
    /// The index of its V# among the [resolved descriptors](Resolved::descriptor).
    pub descriptor: u32,
    /// Its offset in a record.
    pub offset: u32,
    /// The user SGPR that the shader adds to the index, if there is one.
    pub first_index_sgpr: Option<u32>,
    /// The index in [`Resolved::words`] of what it adds to the index instead, if it computes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_index_word: Option<u32>,
    /// The same for bytes that are added to `offset`, and that may differ from draw to draw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset_word: Option<u32>,
}

impl VertexAttribute {
    /// The guest address to bind for one draw. `user_data` is that of its [`Launch`](crate::Launch).
    pub fn address(&self, user_data: &[u32], resolved: &Resolved) -> u64 {
        let base =
            resolved.descriptor(self.descriptor).and_then(|words| words.first_chunk::<4>()).map_or(0, base_address);
        let at = |words: &[u32], index: Option<u32>| index.and_then(|index| words.get(index as usize).copied());
        let first = at(user_data, self.first_index_sgpr).or(at(resolved.words(), self.first_index_word)).unwrap_or(0);
        let offset = u64::from(self.offset) + u64::from(at(resolved.words(), self.offset_word).unwrap_or(0));
        (base + offset).wrapping_add_signed(i64::from(first as i32) * i64::from(self.stride))
    }
}
