//! Gives the files of a git commit the name of one branch.
//!
//! A file's name says which branch it is on, for messages and for `tplpath`. Were that name in the tree's nodes, no two
//! branches could share any of them. So the nodes have files without a source, and each is copied under the branch's
//! name when it is first read. The copy shares the content.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::File;
use crate::value::{FileName, Fingerprint};

#[derive(Debug)]
pub(super) struct NamedFiles {
    source: String,
    /// The copies, by the fingerprint of the file that each was made from.
    copies: RwLock<HashMap<Fingerprint, Arc<File>>>,
}

impl NamedFiles {
    pub fn new(source: String) -> Self {
        Self { source, copies: RwLock::default() }
    }

    /// The same copies for the branch's next commit, so that what was made from them is kept. `current` gives that
    /// commit's file at a path.
    pub fn carried_over<'a>(&self, current: impl Fn(&str) -> Option<&'a Arc<File>>) -> Self {
        let mut copies = self.copies.read().clone();
        copies
            .retain(|original, copy| current(&copy.name.path).is_some_and(|it| it.fingerprint == *original));
        Self { source: self.source.clone(), copies: copies.into() }
    }

    pub fn copy_of(&self, file: &File) -> Arc<File> {
        if let Some(copy) = self.copies.read().get(&file.fingerprint) {
            return copy.clone();
        }
        let name = FileName { source: self.source.clone(), path: file.name.path.clone() };
        self.copies.write().entry(file.fingerprint).or_insert_with(|| Arc::new(file.renamed(name))).clone()
    }
}
