//! Limits on how much of one object is kept, so that no user's object can use up our memory or time.

use std::hash::{Hash, Hasher};

/// The most entries in a pod's node selector, node affinity and tolerations. Each entry is compared with each node.
pub const MAX_FILTER: usize = 2000;
/// The most persistent volume claims of one pod.
pub const MAX_CLAIMS: usize = 64;
/// A record up to this size counts as small. An ordinary record is a tenth of this size.
pub const SMALL_RECORD_BYTES: usize = 16 << 10;
/// A pod template above this size is not kept whole.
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

/// About how many bytes a value takes in memory. Hashing visits every string and number in a value, so this uses a
/// `Hasher` that only counts what it is given.
pub fn estimated_bytes(value: &impl Hash) -> usize {
    let mut counter = ByteCounter(0);
    value.hash(&mut counter);
    counter.0
}

struct ByteCounter(usize);

impl Hasher for ByteCounter {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    /// Hashing a `str` writes its bytes, and then calls this once to mark the end.
    fn write_u8(&mut self, _: u8) {
        /// A pointer, a count of references and the allocator's rounding.
        const OVERHEAD_PER_STRING: usize = 48;
        self.0 += OVERHEAD_PER_STRING;
    }

    fn finish(&self) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_short_strings_weigh_what_they_take() {
        assert!((48_000..64_000).contains(&super::estimated_bytes(&vec!["a"; 1000])));
        assert!((1000..1100).contains(&super::estimated_bytes(&"a".repeat(1000))));
    }
}
