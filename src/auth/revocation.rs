//! The file `revoked_tokens`: a token or its id on each line, and comments after `#`.

use foldhash::HashSet;

use super::token::{Claims, ID_BYTES};
use crate::tree::File;
use crate::value::{Diagnostic, decode_text};

/// The id in a token, or the word itself if it is one.
pub fn id_of(word: &str) -> Option<String> {
    match hex::decode(word) {
        Ok(bytes) => (bytes.len() == ID_BYTES).then(|| hex::encode(bytes)),
        Err(_) => Claims::unverified(word.as_bytes())?.1.id,
    }
}

/// The ids, and a message for each word that is none. One mistake must not bring the other tokens back.
pub(super) fn parse(file: &File) -> Result<(HashSet<String>, Vec<Diagnostic>), Diagnostic> {
    let text = decode_text(&file.bytes).map_err(|error| error.in_file(&file.name))?;
    let (mut ids, mut mistakes) = (HashSet::default(), Vec::new());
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
