//! All that decides a module or a plan.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use crate::guest::assembly::{IndexFormat, PrimitiveFlow};
use crate::{Key, SpirvOptions};

/// `K` is a [`Key`] in the cache, and a reference to one in a look-up, which must not allocate.
#[derive(Clone, PartialEq, Eq)]
pub struct Request<K> {
    /// The hash and the key of a module's shader, or of a plan's shaders in the order of the pipeline.
    pub shaders: [Option<(u128, K)>; 3],
    /// For a plan, its primitives and its indices.
    pub assembly: Option<(PrimitiveFlow, Option<IndexFormat>)>,
    pub options: SpirvOptions,
}

impl Request<&Key> {
    pub fn to_owned(&self) -> Request<Key> {
        let shaders = self.shaders.map(|shader| shader.map(|(hash, key)| (hash, key.clone())));
        Request { shaders, assembly: self.assembly, options: self.options.clone() }
    }

    /// The name of its entry on disk.
    pub fn id(&self) -> u128 {
        let mut hasher = Xxh3Default::new();
        (self.shaders, self.assembly, &self.options).hash(&mut hasher);
        hasher.digest128()
    }
}

/// Each draw pays for this. The options have many fields and few values, so they are only compared.
impl<K: Borrow<Key>> Hash for Request<K> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        for (hash, key) in self.shaders.iter().flatten() {
            hasher.write_u64(*hash as u64);
            hasher.write(bytemuck::cast_slice(key.borrow().words()));
        }
    }
}

impl quick_cache::Equivalent<Request<Key>> for Request<&Key> {
    #[inline]
    fn equivalent(&self, kept: &Request<Key>) -> bool {
        let is_same =
            |place: usize| self.shaders[place] == kept.shaders[place].as_ref().map(|(hash, key)| (*hash, key));
        (0..3).all(is_same) && self.assembly == kept.assembly && self.options == kept.options
    }
}
