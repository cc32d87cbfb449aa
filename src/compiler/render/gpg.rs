//! The `gpg` renderer: replaces each armoured message in a value with its plaintext.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::compiler::inputs::Inputs;
use crate::value::{Diagnostic, ErrorKind, Value};

static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?s-u)-----BEGIN PGP MESSAGE-----.*?-----END PGP MESSAGE-----").expect("the pattern is fixed")
});

/// Decrypts the messages in all values of `data`. The keys of mappings stay as they are.
pub fn decrypt_tree(inputs: &Inputs, data: &Value) -> Result<Value, Diagnostic> {
    data.map_scalars(&|scalar| match scalar {
        Value::Str(text) if MESSAGE.is_match(text.as_bytes()) => decrypt_all(inputs, text.as_bytes()),
        Value::Bytes(bytes) if MESSAGE.is_match(bytes) => decrypt_all(inputs, bytes),
        other => Ok(other.clone()),
    })
}

/// Replaces each message in `text`, and removes trailing newlines. The result is bytes if it is not UTF-8.
fn decrypt_all(inputs: &Inputs, text: &[u8]) -> Result<Value, Diagnostic> {
    let mut plain = Vec::new();
    let mut copied_up_to = 0;
    for found in MESSAGE.find_iter(text) {
        plain.extend(&text[copied_up_to..found.start()]);
        copied_up_to = found.end();
        // A message may be written on one line, with `\n` in place of its line breaks.
        let message = String::from_utf8_lossy(found.as_bytes()).replace("\\n", "\n");
        match inputs.decrypt(message.as_bytes()) {
            Ok(decrypted) => plain.extend(decrypted.iter()),
            Err(cause) if inputs.settings().decryption.must_succeed => {
                return Err(Diagnostic::new(format!("a PGP message cannot be decrypted: {cause}"))
                    .with_kind(ErrorKind::DecryptionFailed));
            }
            Err(cause) => {
                inputs.warn(&format!(
                    "a PGP message is served as it is, since `gpg_decrypt_must_succeed` is off: {cause}"
                ));
                plain.extend(message.bytes());
            }
        }
    }
    plain.extend(&text[copied_up_to..]);
    while plain.last() == Some(&b'\n') {
        plain.pop();
    }
    Ok(str::from_utf8(&plain).map_or_else(|_| Value::Bytes(plain.as_slice().into()), Value::from))
}
