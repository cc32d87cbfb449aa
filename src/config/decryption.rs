//! Reads Salt's options for encrypted values: `gpg_keydir`, `gpg_decrypt_must_succeed` and `decrypt_pillar*`.

use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use crate::value::{Diagnostic, Map, Origin, Value};

#[derive(Debug)]
pub struct Decryption {
    pub key_folder: PathBuf,
    pub must_succeed: bool,
    /// `decrypt_pillar`: each key path, and the renderer that decrypts it.
    pub keys: Vec<(String, String)>,
    pub delimiter: String,
    /// The renderers that `decrypt_pillar` may name. An empty list allows any.
    pub allowed_renderers: Vec<String>,
    pub origin: Option<Origin>,
}

impl Decryption {
    pub(super) fn read(keys: Keys, written: &Map, folder: &Path) -> Result<Self, Diagnostic> {
        let default = keys.text("decrypt_pillar_default")?.unwrap_or_default();
        let renderer = |named: &Value| if named.is_truthy() { named.to_string() } else { default.clone() };
        let mut encrypted = Vec::new();
        for item in keys.get("decrypt_pillar").one_or_many().iter().filter(|item| item.is_truthy()) {
            match item {
                Value::Map(pairs) => {
                    encrypted.extend(pairs.iter().map(|(key, by)| (key.to_string(), renderer(by))))
                }
                Value::Str(key) => encrypted.push((key.to_string(), default.clone())),
                _ => return Err(keys.error("decrypt_pillar", "is not a list of keys; write `- 'a:b'`")),
            }
        }
        Ok(Self {
            key_folder: resolve(folder, keys.text("gpg_keydir")?.as_deref().unwrap_or("gpgkeys")),
            // Salt 3006 has this off by default, and then serves a message that it cannot decrypt as the value.
            // pillard has it on for every release, unless the files turn it off.
            must_succeed: written.field("gpg_decrypt_must_succeed").is_none_or(Value::is_truthy),
            keys: encrypted,
            delimiter: keys.text("decrypt_pillar_delimiter")?.unwrap_or_else(|| ":".into()),
            allowed_renderers: keys.names("decrypt_pillar_renderers")?,
            origin: keys.origin("decrypt_pillar").cloned(),
        })
    }
}
