//! The parts of the saved format that several configs have. No plan type is saved, so that a
//! change to one cannot change a file.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use core::fmt;

use burn::tensor::ops::UnfoldOptions;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A float that equals itself. JSON has no infinity or NaN, so those are saved as text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub f64);

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits() || (self.0.is_nan() && other.0.is_nan())
    }
}

impl Eq for Number {}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.is_finite() {
            true => self.0.serialize(serializer),
            false => self.0.to_string().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        let whole = value.as_number().and_then(serde_json::Number::as_i128);
        let whole = whole.or_else(|| value.as_str()?.parse().ok());
        if whole.is_some_and(|whole| whole as f64 as i128 != whole) {
            return Err(D::Error::custom(format_args!(
                "{value} would be rounded, as an f64 cannot hold it"
            )));
        }
        let expected = || {
            format_args!(r#"expected a number, "inf", "-inf" or "NaN", not {value}"#).to_string()
        };
        number.map(Self).ok_or_else(|| D::Error::custom(expected()))
    }
}

/// The lengths given for a pattern's axes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub(crate) struct Sizes(pub BTreeMap<String, usize>);

impl Sizes {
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

/// How a kernel slides over an image, by height and width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sliding {
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }
}

impl From<UnfoldOptions> for Sliding {
    fn from(UnfoldOptions { stride, padding, dilation }: UnfoldOptions) -> Self {
        Self { stride, padding, dilation }
    }
}

impl From<Sliding> for UnfoldOptions {
    fn from(Sliding { stride, padding, dilation }: Sliding) -> Self {
        Self { stride, padding, dilation }
    }
}
