//! What the compiler asks pillard's own sources. Each key is plain data, and `sources/` does the I/O for it.
//!
//! A source that is added later defines its key in its own folder, so this list does not grow with it.

mod http;
mod program;
pub mod system;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::http::{HttpRequest, HttpResponse};
pub use self::program::{CommandLine, Finished, Program};
use super::Key;
use crate::config::Endpoint;
use crate::tree::{Root, Tree};
use crate::value::{ErrorKind, Fingerprint, Map, Text};

/// A file or folder that a template or an external pillar names by its path on this host.
pub struct ReadPath {
    pub path: Text,
    pub query: PathQuery,
    /// How many commands, requests and Python calls the compile has made. Any of them may have written the
    /// file, so after the first the path is read as it is now, and not as it was in the snapshot.
    pub effects_so_far: u32,
}

/// How much of a path is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PathQuery {
    /// Whether it is a file, a folder or absent.
    Kind,
    /// The names in a folder.
    Entries,
    Content,
}

/// The answer to [`ReadPath`]. Each tree has the path at its top, and is empty if nothing is there.
pub enum PathLookup {
    /// A change of the path will make a new snapshot.
    Watched(Arc<Tree>),
    /// The kernel generates it at each read, as in `/proc`, so no event tells of a change.
    Unwatchable(Arc<Tree>),
    /// The disk has changed since the snapshot, or the file is being saved. A later snapshot will have it.
    SnapshotOutdated,
}

impl Key for ReadPath {
    type Answer = PathLookup;
    const ERROR_KIND: ErrorKind = ErrorKind::UnreadableFile;
}

/// Stops watching a path if nothing is there any more. The answer says whether that was so.
pub struct UnwatchIfGone {
    pub path: Text,
    pub query: PathQuery,
}

impl Key for UnwatchIfGone {
    type Answer = bool;
}

/// The files of one branch of a git remote.
pub struct GitTree {
    pub endpoint: Arc<Endpoint>,
    pub spec: TreeSpec,
}

/// Selects the folder `root` of a branch, tag or commit, and mounts it at `mountpoint`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TreeSpec {
    pub branch: String,
    /// Whether `branch` may be the start of a commit's id.
    pub allows_commit: bool,
    pub root: String,
    pub mountpoint: String,
}

/// Whether git would take the name for a commit's id, or for the start of one.
pub fn could_name_commit(name: &str) -> bool {
    (4..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub enum GitLookup {
    Found(Root),
    NoSuchBranch,
    NeverFetched,
}

impl Key for GitTree {
    type Answer = GitLookup;
}

/// The plaintext of a PGP message.
pub struct Decrypt {
    pub message: Vec<u8>,
    /// The fingerprint of the keys that the pillar will depend on. Decrypting fails if the disk has other keys by
    /// now.
    pub keys: Fingerprint,
}

impl Key for Decrypt {
    type Answer = Arc<[u8]>;
    const ERROR_KIND: ErrorKind = ErrorKind::DecryptionFailed;
}

/// Asks for a Python process that has Salt. The compile has the process to itself until it drops the answer.
pub struct LeasePythonWorker;

impl Key for LeasePythonWorker {
    type Answer = Box<dyn PythonWorker>;
}

pub trait PythonWorker {
    /// The major release of the worker's Salt, such as `3008`.
    fn salt_major(&self) -> &str;

    /// `extension_modules` and the worker's copy of it, if the worker may not read the folder itself.
    fn copied_modules(&self) -> Option<&(PathBuf, PathBuf)>;

    /// Writes a git remote's files to a folder, since Salt's renderers read from the disk, and gives that folder.
    fn check_out(&mut self, root: &Root) -> Result<PathBuf, String>;

    /// Sends one message of the protocol in `worker.py`, and gives the reply.
    fn call(&mut self, message: Map) -> Result<Arc<Map>, String>;
}
