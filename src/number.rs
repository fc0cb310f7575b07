//! Floats in saved configs.

use alloc::string::ToString;

use serde::de::Error;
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

/// For `#[serde(with)]` on a plain float.
pub(crate) fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    Number(*value).serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Number::deserialize(deserializer).map(|number| number.0)
}
