//! Reads the earlier commits of a git remote's branch, and says what a commit is, for `diff`, `log` and `--at`.

use std::process::Command;
use std::sync::Arc;

use gix::ObjectId;
use jiff::Timestamp;

use super::commit::unreadable_mirror;
use super::{Fetched, RemoteSnapshot, command, fetched};

const CACHE_BYTES: usize = 64 << 20;

/// Prepares a repository for reading many commits. A folder that differs is read again for the commit before, and a
/// pack stores it as a delta of one that has just been read.
pub(super) fn add_caches(repository: &mut gix::Repository) {
    repository.object_cache_size(CACHE_BYTES);
    repository
        .objects
        .set_pack_cache(|| Box::new(gix::odb::pack::cache::lru::MemoryCappedHashmap::new(CACHE_BYTES)));
}

#[derive(Clone)]
pub struct Commit {
    pub id: ObjectId,
    /// When it was committed, which after a rebase is later than when it was written.
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
    /// The first parent, which is the branch as it was before this commit was made or merged.
    pub parent: Option<ObjectId>,
    /// Whether it has a parent that a shallow clone lacks.
    pub is_shallow: bool,
}

impl Commit {
    pub(super) fn read(repository: &gix::Repository, id: ObjectId) -> gix::Result<Self> {
        let commit = repository.find_object(id)?.peel_to_commit()?;
        let parent = commit.parent_ids().next().map(gix::Id::detach);
        let is_shallow = parent.is_some_and(|parent| !repository.has_object(parent));
        Ok(Self {
            id: commit.id,
            time: Timestamp::from_second(commit.committer()?.seconds()).unwrap_or_default(),
            author: commit.author()?.name.to_string(),
            subject: commit.message()?.summary().to_string(),
            parent: parent.filter(|_| !is_shallow),
            is_shallow,
        })
    }
}

/// One branch of a git remote, as its mirror has it.
pub struct Branch {
    /// The remote as it was last read, so that the next commit is read as its difference from that.
    last: RemoteSnapshot,
    today: Arc<Fetched>,
    repository: gix::Repository,
    name: String,
    pub tip: ObjectId,
}

impl Branch {
    /// The first of `names` that the remote has.
    pub fn open(remote: &RemoteSnapshot, names: &[&str]) -> Result<Option<Self>, String> {
        let Some(today) = remote.fetched.clone() else { return Ok(None) };
        let tip_of = |name: &&str| Some((name.to_string(), today.served_tip(name)?));
        let Some((name, tip)) = names.iter().find_map(tip_of) else { return Ok(None) };
        let mut repository = fetched::open(&remote.remote.store.mirror())?;
        add_caches(&mut repository);
        Ok(Some(Self { last: remote.clone(), today, repository, name, tip }))
    }

    /// `URL@BRANCH`, with which the names of its files begin.
    pub fn source(&self) -> String {
        format!("{}@{}", self.last.remote.endpoint.url, self.name)
    }

    pub fn is_of_same_remote(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.last.remote, &other.last.remote)
    }

    pub fn contains(&self, commit: ObjectId) -> bool {
        self.last.remote.store.is_ancestor(&commit.to_string(), &self.tip.to_string())
    }

    pub fn commit(&self, id: ObjectId) -> Result<Commit, String> {
        Commit::read(&self.repository, id).map_err(unreadable_mirror)
    }

    /// The commit that a revision such as `main~2` names. The mirror has other names for branches than a clone, and no
    /// `HEAD`, so the name at the start is looked up here. `HEAD` is this branch.
    pub fn resolve(&self, revision: &str) -> Result<Option<ObjectId>, String> {
        let (name, suffix) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let tip = if matches!(name, "HEAD" | "@") { Some(self.tip) } else { self.today.tip(name) };
        let mut git = Command::new("git");
        git.env("GIT_DIR", self.last.remote.store.mirror());
        rev_parse(git, &tip.map_or_else(|| revision.into(), |tip| format!("{tip}{suffix}")))
    }

    /// The remote with this branch at `commit`.
    pub fn at(&mut self, commit: ObjectId) -> Result<RemoteSnapshot, String> {
        let last = self.last.fetched.as_ref().unwrap_or(&self.today);
        let moved = last.moved_to(&self.name, commit, &self.repository, &self.last.remote.endpoint.url)?;
        self.last.fetched = Some(moved);
        Ok(self.last.clone())
    }
}

/// The commit that `revision` names in the repository that `git` has been pointed at.
pub(super) fn rev_parse(mut git: Command, revision: &str) -> Result<Option<ObjectId>, String> {
    // Git would take a leading dash for an option, and `rev-parse` knows `--end-of-options` only from 2.30.
    if revision.starts_with('-') {
        return Ok(None);
    }
    git.args(["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]);
    Ok(ObjectId::from_hex(command::query(git)?.trim().as_bytes()).ok())
}
