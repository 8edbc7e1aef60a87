//! An entry's id, which each draw has to compute.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::xxh3_128;

pub fn id_of(inputs: impl Hash) -> u128 {
    let mut gathered = Gathered { bytes: [0; ROOM], length: 0 };
    inputs.hash(&mut gathered);
    gathered.digest()
}

const ROOM: usize = 768;

/// Collects the bytes of many small fields and hashes them at once, which is several times faster than a stream.
struct Gathered {
    bytes: [u8; ROOM],
    length: usize,
}

impl Gathered {
    fn digest(&self) -> u128 {
        xxh3_128(&self.bytes[..self.length])
    }

    /// Starts again with the hashes of what it holds and of what did not fit.
    #[cold]
    fn overflow(&mut self, more: &[u8]) {
        let hashes = [self.digest(), xxh3_128(more)];
        self.length = 0;
        self.write(bytemuck::bytes_of(&hashes));
    }
}

impl Hasher for Gathered {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        match self.bytes.get_mut(self.length..self.length + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.length += bytes.len();
            }
            None => self.overflow(bytes),
        }
    }

    fn finish(&self) -> u64 {
        self.digest() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_of_a_long_input_counts() {
        let id_with = |changed: usize| {
            let words = Vec::from_iter((0..600).map(|index| u32::from(index == changed)));
            id_of((&words[..150], &words[150..590], words[590..].iter().collect::<Vec<_>>()))
        };
        assert_eq!(std::collections::HashSet::<u128>::from_iter((0..=600).map(id_with)).len(), 601);
    }
}
