//! Parses the file that `revoked_tokens` names. It has a token or a token's id on each line, and comments after `#`.

use foldhash::HashSet;

use super::token::{Claims, ID_BYTES};
use crate::tree::File;
use crate::value::{Diagnostic, decode_text};

/// The token id that a word stands for. The word may be a whole token, or the id itself.
pub fn id_of(word: &str) -> Option<String> {
    match hex::decode(word) {
        Ok(bytes) => (bytes.len() == ID_BYTES).then(|| hex::encode(bytes)),
        Err(_) => Claims::unverified(word.as_bytes())?.1.id,
    }
}

/// Returns the revoked ids, and a message for each word that is neither a token nor an id. Such a word does not fail
/// the file, because one mistake must not make the other tokens valid again.
pub(super) fn parse(file: &File) -> Result<(HashSet<String>, Vec<Diagnostic>), Diagnostic> {
    let text = decode_text(&file.bytes).map_err(|error| error.in_file(&file.name))?;
    let mut ids = HashSet::default();
    let mut mistakes = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        for word in text.split('#').next().unwrap_or_default().split_whitespace() {
            match id_of(word) {
                Some(id) => _ = ids.insert(id),
                None => mistakes.push(Diagnostic::at(
                    Some(&file.name.line(line)),
                    "this is neither a token nor its id, so it revokes nothing; use `pillard token --revoke`",
                )),
            }
        }
    }
    mistakes.dedup();
    Ok((ids, mistakes))
}
