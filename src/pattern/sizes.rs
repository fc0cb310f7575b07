//! The lengths that a config gives for a pattern's axes.

use alloc::{collections::BTreeMap, string::String};
use core::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub(crate) struct Sizes(BTreeMap<String, usize>);

impl Sizes {
    pub fn with(mut self, name: &str, size: usize) -> Self {
        self.0.insert(name.into(), size);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(name, &size)| (name.as_str(), size))
    }
}

// A map would keep the last of two entries for one name.
impl<'de> Deserialize<'de> for Sizes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Sizes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from names to sizes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, size)) = entries.next_entry::<String, usize>()? {
            if self.0.insert(name.clone(), size).is_some() {
                return Err(A::Error::custom(format_args!("the size of `{name}` is given twice")));
            }
        }
        Ok(self)
    }
}
