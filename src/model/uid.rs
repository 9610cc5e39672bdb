//! A pod's `metadata.uid`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A UUID as a number, which takes a fifth of the memory that its text would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Uid([u8; 16]);

impl Uid {
    /// Text that is no UUID gives the default, which is all zeros. A pod that is being admitted has no uid yet.
    pub fn parse(text: &str) -> Self {
        Self(u128::from_str_radix(&text.replace('-', ""), 16).unwrap_or(0).to_be_bytes())
    }
}

impl From<String> for Uid {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<Uid> for String {
    fn from(uid: Uid) -> Self {
        uid.to_string()
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, byte) in self.0.iter().enumerate() {
            // A UUID is written in groups of 4, 2, 2, 2 and 6 bytes.
            if matches!(index, 4 | 6 | 8 | 10) {
                f.write_str("-")?;
            }
            write!(f, "{byte:02x}")?;
        }
        Ok(())
    }
}
