//! What one object may bring into the cache.

use std::hash::{Hash, Hasher};

/// Each entry is compared with each node, so one pod must not bring too many.
pub const MAX_FILTER: usize = 2000;
pub const MAX_CLAIMS: usize = 64;
/// An ordinary record weighs a tenth of this.
pub const SMALL_RECORD_BYTES: usize = 16 << 10;
pub const MAX_RECORD_BYTES: usize = 512 << 10;

/// Why most of an object was not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum OverLimit {
    #[error("its node selector, node affinity and tolerations have more than {MAX_FILTER} entries")]
    NodeRules,
    #[error("its containers, volumes or scheduling rules are over the limit on their size")]
    Size,
    #[error("it has more than {MAX_CLAIMS} claims, or one whose name is too long")]
    Claims,
    #[error("its namespace has too many very large objects")]
    Namespace,
}

/// About how many bytes a value takes in memory. Hashing visits every string and number in it.
pub fn estimated_bytes(value: &impl Hash) -> usize {
    /// A pointer, a count of references and the allocator's rounding.
    const FOR_EACH_STRING: usize = 48;
    struct Scale(usize);
    impl Hasher for Scale {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        // Each string ends with one.
        fn write_u8(&mut self, _: u8) {
            self.0 += FOR_EACH_STRING;
        }

        fn finish(&self) -> u64 {
            0
        }
    }
    let mut scale = Scale(0);
    value.hash(&mut scale);
    scale.0
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_short_strings_weigh_what_they_take() {
        assert!((48_000..64_000).contains(&super::estimated_bytes(&vec!["a"; 1000])));
        assert!((1000..1100).contains(&super::estimated_bytes(&"a".repeat(1000))));
    }
}
