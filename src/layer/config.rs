//! Configs as JSON.
//!
//! Burn's derive has no defaults on loading, ignores a misspelt field and does not say which
//! field is wrong, so configs derive serde's traits and get `Config` from here.

use alloc::format;

use burn::config::ConfigError;
use serde::de::DeserializeOwned;

pub(crate) fn from_json<C: DeserializeOwned>(data: &[u8]) -> Result<C, ConfigError> {
    let text = core::str::from_utf8(data).map_err(|error| {
        ConfigError::InvalidFormat(format!("save the config as UTF-8: {error}"))
    })?;
    // Some editors start a file with a byte-order mark.
    let text = text.trim_start_matches('\u{feff}');
    // The parser says only "expected value" of the usual slips, so those are spelt out.
    let hint = "a config is plain JSON, without comments, code fences or trailing commas";
    let tree: serde_json::Value = serde_json::from_str(text)
        .map_err(|error| ConfigError::InvalidFormat(format!("{error}; {hint}")))?;
    // Only the text shows a repeated field, and gives an error its line. But there a value of the
    // wrong type for an enum passes for a syntax error, so the tree is asked what is wrong.
    let reader = &mut serde_json::Deserializer::from_str(text);
    serde_path_to_error::deserialize(reader).map_err(|error| {
        let clearer = || serde_path_to_error::deserialize::<_, C>(tree).err();
        let error = error.inner().is_syntax().then(clearer).flatten().unwrap_or(error);
        ConfigError::InvalidFormat(format!("{error}"))
    })
}

/// Gives a config Burn's `Config`, and shows it as its JSON.
macro_rules! json_config {
    ($config:ident) => {
        $crate::layer::config::json_config!(@load [] $config);

        impl core::fmt::Display for $config {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.write_str(&burn::config::config_to_json(self))
            }
        }
    };
    (@load [$($generics:tt)*] $config:ty) => {
        impl<$($generics)*> burn::config::Config for $config {
            #[cfg(feature = "std")]
            fn load<P: AsRef<std::path::Path>>(file: P) -> Result<Self, burn::config::ConfigError> {
                let file = file.as_ref();
                let missing = |error| alloc::format!("{}: {error}", file.display());
                let data = std::fs::read(file).map_err(missing);
                Self::load_binary(&data.map_err(burn::config::ConfigError::FileNotFound)?)
            }

            fn load_binary(data: &[u8]) -> Result<Self, burn::config::ConfigError> {
                $crate::layer::config::from_json(data)
            }
        }
    };
}
pub(crate) use json_config;
