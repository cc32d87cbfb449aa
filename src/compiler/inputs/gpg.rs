//! Decrypts PGP messages for a compile. A plaintext depends only on the message and on the files in gpg's key folder.
//! So those files are recorded as a dependency, and a pillar with secrets is reused until they change.

use std::sync::Arc;

use super::Inputs;
use super::key::{InputKey, InputValue};
use super::paths::read_host_path;
use crate::compiler::View;
use crate::compiler::keys::{Decrypt, PathQuery, ReadPath};
use crate::value::{Diagnostic, ErrorKind, Fingerprint};

const SECRET_KEY_FOLDER: &str = "private-keys-v1.d";

/// The files besides the secret keys that decide whether a message can be decrypted. gpg writes its locks, sockets,
/// random seed and trust database while it decrypts, so those are left out.
const KEY_FILES: [(&str, PathQuery); 6] = [
    ("pubring.kbx", PathQuery::Content),
    ("pubring.gpg", PathQuery::Content),
    ("secring.gpg", PathQuery::Content),
    ("gpg.conf", PathQuery::Content),
    ("common.conf", PathQuery::Content),
    // keyboxd keeps this database open for writing, so its content cannot be read.
    ("public-keys.d/pubring.db", PathQuery::Kind),
];

/// The fingerprint that a compile in `view` records for the keys.
pub fn gpg_keys_fingerprint(view: &dyn View) -> Fingerprint {
    Fingerprint::of(read_gpg_keys(view))
}

/// A digest of the key folder's path and of the keys in it.
pub(super) fn read_gpg_keys(view: &dyn View) -> Result<InputValue, Diagnostic> {
    let folder = &view.files().config.settings.decryption.key_folder;
    let mut files = Vec::from(KEY_FILES.map(|(name, query)| (folder.join(name), query)));
    files.push((folder.join(SECRET_KEY_FOLDER), PathQuery::Entries));
    let mut digests = Vec::new();
    while let Some((path, query)) = files.pop() {
        let key = ReadPath { path: path.to_string_lossy().into(), query, effects_so_far: 0 };
        match read_host_path(view, &key).0 {
            Err(error) if matches!(error.kind, ErrorKind::SnapshotOutdated | ErrorKind::UnfinishedWrite) => {
                return Err(error);
            }
            Ok(InputValue::Listing(listing)) => {
                let keys = listing.children.iter().filter(|child| child.name.ends_with(".key"));
                files.extend(keys.map(|key| (path.join(key.name.as_str()), PathQuery::Content)));
            }
            // An unreadable file is part of the digest and no error, since gpg may not need it.
            answer => digests.push(Fingerprint::of((path, answer))),
        }
    }
    Ok(InputValue::Digest(Some(Fingerprint::of(digests))))
}

impl Inputs {
    /// The plaintext of `message`, or in a review the message itself. A failure cannot be recorded as a dependency,
    /// so it makes the next read compile again.
    pub fn decrypt(&self, message: &[u8]) -> Result<Arc<[u8]>, Diagnostic> {
        if self.context.is_under_review() {
            return Ok(message.into());
        }
        let (answer, keys) = self.ask(InputKey::GpgKeys);
        answer?;
        let plaintext = self.ask_source(&Decrypt { message: message.to_vec(), keys });
        if plaintext.is_err() {
            self.note_failure();
        }
        plaintext
    }
}
