//! The bytes of one entry on disk: a checksum of the rest, a [`Header`], the SPIR-V words, and the rest of the module,
//! the plan or the shader as JSON. Numbers are in the host's byte order.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use xxhash_rust::xxh3::xxh3_128;

use crate::{DrawPlan, DrawShaders, Module};

/// Names the format and its version.
const MAGIC: [u8; 8] = *b"wavelft1";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    /// Tells an entry that has been given another's name.
    id: [u8; 16],
    spirv_words: u64,
}

pub fn encode(id: u128, module: &Module) -> Vec<u8> {
    join(id, &module.words, module.to_json().as_bytes())
}

pub fn encode_plan(id: u128, plan: &DrawPlan) -> Vec<u8> {
    let (words, json) = plan.to_stored();
    join(id, &words, &json)
}

pub fn encode_shader(id: u128, json: &[u8]) -> Vec<u8> {
    join(id, &[], json)
}

fn join(id: u128, words: &[u32], json: &[u8]) -> Vec<u8> {
    let header = Header { magic: MAGIC, id: id.to_ne_bytes(), spirv_words: words.len() as u64 };
    seal(&[bytes_of(&header), cast_slice(words), json].concat())
}

/// `body` behind its checksum.
pub fn seal(body: &[u8]) -> Vec<u8> {
    [&xxh3_128(body).to_ne_bytes(), body].concat()
}

/// `None` for anything but a whole entry with this id.
pub fn decode(id: u128, bytes: &[u8]) -> Option<Module> {
    let (words, json) = split(id, bytes)?;
    Some(Module { words, ..serde_json::from_slice(json).ok()? })
}

/// The same for a plan that was made for `shaders`.
pub fn decode_plan(id: u128, bytes: &[u8], shaders: &DrawShaders) -> Option<DrawPlan> {
    let (words, json) = split(id, bytes)?;
    DrawPlan::from_stored(&words, json, shaders)
}

/// The same for the JSON of a shader.
pub fn decode_shader(id: u128, bytes: &[u8]) -> Option<Vec<u8>> {
    Some(split(id, bytes)?.1.to_vec())
}

fn split(id: u128, bytes: &[u8]) -> Option<(Vec<u32>, &[u8])> {
    let (checksum, body) = bytes.split_first_chunk()?;
    let (header, rest) = body.split_at_checked(size_of::<Header>())?;
    let header: Header = pod_read_unaligned(header);
    if header.magic != MAGIC || header.id != id.to_ne_bytes() || xxh3_128(body) != u128::from_ne_bytes(*checksum) {
        return None;
    }
    let (words, json) = rest.split_at_checked(usize::try_from(header.spirv_words).ok()?.checked_mul(4)?)?;
    Some((pod_collect_to_vec(words), json))
}
