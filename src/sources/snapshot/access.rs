//! The files that hold pillard's token secrets, its list of revoked tokens, and its TLS certificate and key. They are
//! part of each snapshot, so an edit applies to the next request without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::Access;
use crate::sources::folder::{WatchScope, WatchTarget, read_unwatched};
use crate::tree::{File, Tree};
use crate::value::{Diagnostic, FileName};

#[derive(Debug, Default, PartialEq)]
pub struct AccessFiles(Vec<(PathBuf, ReadResult)>);

/// `Ok(None)` if the file does not exist.
type ReadResult = Result<Option<Arc<File>>, Diagnostic>;

impl AccessFiles {
    pub fn read_once(access: &Access) -> Self {
        Self::read(access, |path| {
            read_unwatched(&WatchTarget { path: path.to_owned(), scope: WatchScope::ConfigFile })
        })
    }

    pub(super) fn read(access: &Access, mut tree: impl FnMut(&Path) -> Arc<Tree>) -> Self {
        let files = access.files().map(|path| (path.clone(), tree(path).file("")));
        Self(files.collect())
    }

    pub fn is_absent(&self, path: &Path) -> bool {
        self.0.iter().any(|(known, found)| known == path && matches!(found, Ok(None)))
    }

    /// `key` is the configuration key that names the path. It goes into the error for a missing file.
    pub fn get(&self, path: &Path, key: &str) -> Result<Arc<File>, Diagnostic> {
        let found = self.0.iter().find(|(known, _)| known == path).map_or(Ok(None), |(_, file)| file.clone());
        let cause = format!("there is no such file; create it, or correct `{key}`");
        found?.ok_or_else(|| Diagnostic::in_file(&FileName::standalone(path), cause))
    }
}
