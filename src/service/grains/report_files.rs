//! Stores the reported grains in `cache_dir`, so that a server without Valkey still has them after a restart.
//!
//! Each minion has one JSON file with its last reports, which is replaced atomically on each change. Its first line has
//! all but the bodies, and is all that the server reads when it starts. A body is read when it is first needed. Commands
//! such as `check` read the files too, possibly while the server runs.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use hex::FromHex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::reports::{Digest, Entry, History, digest_of};
use crate::private_files;
use crate::value::{Diagnostic, FileName, Fingerprint, MinionId};

/// Version 1 is the same without `owner` and `digests`, and with every body as text.
const FORMAT_VERSION: u32 = 2;

const END_OF_HEAD: &[u8] = b",\n";

pub struct ReportFiles {
    folder: PathBuf,
}

/// The fields on the first line of a minion's file.
#[derive(Serialize, Deserialize)]
struct Head {
    version: u32,
    id: String,
    #[serde(default)]
    owner: String,
    /// Those of the bodies, in hex. A file without them is one line, and is read whole.
    digests: Option<Vec<String>>,
}

/// The rest of the file.
#[derive(Serialize, Deserialize)]
struct Bodies {
    /// Newest first. They are kept byte for byte as they were sent, so that their digests stay the same.
    reports: Vec<Body>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    /// For a body that is not UTF-8.
    Bytes(Vec<u8>),
}

impl ReportFiles {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("grains") }
    }

    /// Deletes the temporary files that a crash has left. Only the server that owns the folder may call this, since
    /// it would also delete a file that is being written.
    pub fn remove_unfinished(&self) {
        let is_unfinished = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
        };
        for path in self.paths().filter(is_unfinished) {
            _ = fs::remove_file(path);
        }
    }

    /// The history of each minion for which `is_wanted` is true, with no report loaded. There is an error for the folder
    /// or for each file that cannot be read.
    pub fn histories(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<Result<(MinionId, History), Diagnostic>> {
        if let Some(error) =
            fs::read_dir(&self.folder).err().filter(|error| error.kind() != ErrorKind::NotFound)
        {
            return vec![Err(unreadable(&self.folder, &error))];
        }
        let is_json = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
        let paths: Vec<_> = self.paths().filter(is_json).collect();
        let read = |path: &PathBuf| match read_history(path) {
            // A running server has just deleted the minion.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other.map_err(|error| unreadable(path, &error))),
        };
        let mut histories: Vec<_> = paths.par_iter().filter_map(read).collect();
        histories.retain(|read| !read.as_ref().is_ok_and(|(id, _)| !is_wanted(id.as_text())));
        histories
    }

    /// The bodies of a minion's reports, newest first. There are none if its file is gone or damaged.
    pub fn bodies(&self, id: &MinionId) -> io::Result<Vec<Vec<u8>>> {
        use ErrorKind::{InvalidData, IsADirectory, NotADirectory, NotFound};
        match read_bodies(&self.path_of(id)) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory | InvalidData) => {
                Ok(Vec::new())
            }
            other => other,
        }
    }

    /// The error for a minion whose bodies cannot be read.
    pub fn unreadable(&self, id: &MinionId, error: Option<io::Error>) -> Diagnostic {
        unreadable(&self.path_of(id), &error.unwrap_or_else(damaged))
    }

    /// Replaces the minion's file. If that fails, its earlier file is still in place. `new_body` is that of a report
    /// which the earlier file lacks. Any other report that it lacks is left out.
    pub fn save(&self, id: &MinionId, history: &History, new_body: Option<&[u8]>) -> io::Result<()> {
        let bodies = self.bodies(id)?.into_iter().chain(new_body.map(Vec::from));
        let mut bodies: HashMap<Digest, _> = bodies.map(|body| (digest_of(&body), body)).collect();
        // An older report must not take the place of the latest.
        if !history.entries.first().is_some_and(|latest| bodies.contains_key(&latest.digest)) {
            return self.remove(id);
        }
        let stored = history.entries.iter().filter_map(|entry| bodies.remove_entry(&entry.digest));
        let (digests, reports) = stored.map(|(digest, body)| (hex::encode(digest), Body::from(body))).unzip();
        let head = Head {
            version: FORMAT_VERSION,
            id: id.as_text().to_string(),
            owner: history.owner.to_string(),
            digests: Some(digests),
        };
        // The two objects become one, with a line break between their fields.
        let [head, rest] = [serde_json::to_vec(&head)?, serde_json::to_vec(&Bodies { reports })?];
        let path = self.path_of(id);
        private_files::make_folder(&self.folder, 1)?;
        private_files::make_way_for_file(&path)?;
        private_files::replace_file(&path, &[&head[..head.len() - 1], END_OF_HEAD, &rest[1..]].concat())
    }

    pub fn remove(&self, id: &MinionId) -> io::Result<()> {
        private_files::remove_file(&self.path_of(id))
    }

    /// Fails if the folder has files and is not writable. A replica has to delete them once it has moved them into
    /// Valkey.
    pub fn check_removable(&self) -> io::Result<()> {
        if self.paths().next().is_none() {
            return Ok(());
        }
        rustix::fs::access(&self.folder, rustix::fs::Access::WRITE_OK).map_err(|error| {
            io::Error::other(format!(
                "the reports in {} cannot be moved into Valkey: {error}; make the folder writable, or delete it",
                self.folder.display()
            ))
        })
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// The file is named by a hash of the id, which itself can be too long for a file name.
    fn path_of(&self, id: &MinionId) -> PathBuf {
        self.folder.join(format!("{}.json", Fingerprint::of_bytes(id.as_text().as_bytes())))
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }
}

fn read_history(path: &Path) -> io::Result<(MinionId, History)> {
    let mut line = Vec::new();
    BufReader::with_capacity(1024, fs::File::open(path)?).read_until(b'\n', &mut line)?;
    let object = line
        .strip_suffix(END_OF_HEAD)
        .map_or_else(|| fs::read(path), |fields| Ok([fields, b"}"].concat()))?;
    let head: Head = serde_json::from_slice(&object).map_err(|_| damaged())?;
    if !(1..=FORMAT_VERSION).contains(&head.version) {
        return Err(io::Error::other(format!("format {} is from a later release", head.version)));
    }
    let digests: Vec<Digest> = match head.digests {
        Some(digests) => {
            digests.iter().map(Digest::from_hex).collect::<Result<_, _>>().map_err(|_| damaged())?
        }
        None => read_bodies(path)?.iter().map(|body| digest_of(body)).collect(),
    };
    let history = History {
        owner: head.owner.parse().map_err(|_| damaged())?,
        entries: digests.into_iter().map(|digest| Entry { digest, report: None }).collect(),
    };
    Ok((head.id.parse().map_err(|_| damaged())?, history))
}

fn read_bodies(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    let Bodies { reports } = serde_json::from_slice(&fs::read(path)?).map_err(|_| damaged())?;
    let bytes = |body| match body {
        Body::Text(text) => text.into_bytes(),
        Body::Bytes(bytes) => bytes,
    };
    Ok(reports.into_iter().map(bytes).collect())
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the file is damaged")
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let hint = match error.kind() {
        ErrorKind::PermissionDenied => "run this as the server's user",
        _ => "delete it, and let its minions report again",
    };
    Diagnostic::in_file(&FileName::standalone(path), format!("cannot be read: {error}; {hint}"))
}
