//! A list of resources, as in `requests` and `allocatable`.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::{Resources, Text, milli_units};

/// Each quantity is in thousandths of its unit, and None if it is not stated.
#[derive(Default)]
pub struct Quantities {
    cpu: Option<i64>,
    memory: Option<i64>,
    ephemeral_storage: Option<i64>,
    pods: Option<i64>,
    /// Whether the list has more than zero of a resource that we do not model, such as a GPU or huge pages.
    pub has_other_resources: bool,
}

impl Quantities {
    /// Each quantity that is stated, and `fallback`'s for the rest.
    pub fn or(&self, fallback: Resources) -> Resources {
        let whole_units_rounded_up = |milli: i64| milli / 1000 + i64::from(milli % 1000 > 0);
        Resources {
            milli_cpu: self.cpu.unwrap_or(fallback.milli_cpu),
            memory: self.memory.map_or(fallback.memory, whole_units_rounded_up),
            ephemeral_storage: self.ephemeral_storage.map_or(fallback.ephemeral_storage, whole_units_rounded_up),
            pods: self.pods.map_or(fallback.pods, whole_units_rounded_up),
        }
    }
}

impl<'de> Deserialize<'de> for Quantities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Quantities {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of resources")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, quantity)) = map.next_entry::<Cow<'_, str>, Option<Text>>()? {
            let milli = quantity.as_deref().and_then(milli_units);
            match &*name {
                "cpu" => self.cpu = milli,
                "memory" => self.memory = milli,
                "ephemeral-storage" => self.ephemeral_storage = milli,
                "pods" => self.pods = milli,
                _ => self.has_other_resources |= milli > Some(0),
            }
        }
        Ok(self)
    }
}
