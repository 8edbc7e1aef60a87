//! Every limit past which an input is refused. `docs/reliability.md` lists them, and a test keeps it current.
//!
//! The bounds on how hard an analysis tries are not here: past one of those, the code is only slower.

use crate::error::{Error, Result};

/// The most of something.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub what: &'static str,
    pub most: u64,
}

impl Limit {
    #[inline]
    pub fn allows(self, count: impl TryInto<u64>) -> bool {
        count.try_into().is_ok_and(|count| count <= self.most)
    }

    #[inline]
    pub fn check(self, count: impl TryInto<u64>) -> Result<()> {
        if self.allows(count) { Ok(()) } else { Err(self.error()) }
    }

    pub fn error(self) -> Error {
        Error::Limit { what: self.what, limit: self.most }
    }
}

macro_rules! limits {
    ($($(#[$attribute:meta])* $scope:literal { $($name:ident $most:expr, $what:literal;)* })*) => {
        $($(
            #[cfg_attr(not(all(feature = "job", target_arch = "x86_64")), allow(dead_code))]
            pub const $name: Limit = Limit { what: $what, most: $most };
        )*)*

        #[cfg(test)]
        const ALL: &[(&str, Limit)] = &[$($(($scope, $name),)*)*];
    };
}

limits! {
    "Any shader" {
        CODE_BYTES 64 << 20, "bytes of code";
    }
    "A job" {
        TARGET_EXTENT 16_384, "pixels along a side of a target";
        COLOR_TARGETS 8, "colour targets";
    }
    "A capture" {
        CAPTURED_BYTES 2 << 30, "bytes of captured memory";
    }
}
