//! A remote's branches and tags as one fetch found them.
//!
//! The refs in a [`Fetched`] never change, so a snapshot that holds one goes on reading the same commits while the
//! mirror moves on. The files of a branch are read when they are first asked for, and then kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use gix::ObjectId;
use itertools::Itertools;
use parking_lot::Mutex;

use super::commit;
use super::commit::{Checkout, unreadable_mirror};
use crate::compiler::keys::{TreeSpec, could_name_commit};
use crate::tree::Tree;

/// Limits the checkouts of commits that were named by their id. Minions choose what an `__env__` remote reads, and
/// a repository has far more commits than branches.
const MAX_COMMIT_CHECKOUTS: usize = 64;

pub struct Fetched {
    /// What each ref points at, by its name in the mirror, such as `refs/remotes/origin/main`.
    tips: BTreeMap<String, ObjectId>,
    /// Each is read when it is first asked for, since `__env__` can name any of thousands of branches.
    checkouts: Mutex<HashMap<TreeSpec, Arc<Checkout>>>,
    /// The sorted ids of the tips and of all their ancestors. They are read when a commit is first named by its id.
    history: OnceLock<Vec<ObjectId>>,
}

impl Fetched {
    fn new(tips: BTreeMap<String, ObjectId>) -> Self {
        Self { tips, checkouts: Mutex::default(), history: OnceLock::new() }
    }

    /// Reads the mirror's refs. The branches that were checked out in `previous` are checked out again at once, so
    /// a damaged object fails the fetch and not a later compile.
    pub(super) fn read(mirror: &Path, url: &str, previous: Option<&Arc<Self>>) -> Result<Arc<Self>, String> {
        let repository = open(mirror)?;
        let mut tips = BTreeMap::new();
        for reference in
            repository.references().map_err(unreadable_mirror)?.all().map_err(unreadable_mirror)?
        {
            let reference = reference.map_err(unreadable_mirror)?;
            if let Some(id) = reference.try_id() {
                tips.insert(reference.name().to_string(), id.detach());
            }
        }
        if let Some(previous) = previous.filter(|previous| previous.tips == tips) {
            return Ok(previous.clone());
        }
        let fetched = Self::new(tips);
        for (spec, old) in previous.map(|previous| previous.checkouts.lock().clone()).unwrap_or_default() {
            let checkout = match fetched.resolve(&repository, &spec)? {
                None => continue,
                Some(tip) if tip == old.tip => old,
                Some(tip) => Arc::new(commit::read(&repository, tip, url, &spec, Some(&old))?),
            };
            fetched.checkouts.lock().insert(spec, checkout);
        }
        Ok(Arc::new(fetched))
    }

    /// The tip of the branch with that name, or else of the tag.
    pub fn tip(&self, name: &str) -> Option<ObjectId> {
        self.tip_of(&format!("refs/heads/{name}")).or_else(|| self.tip_of(&format!("refs/tags/{name}")))
    }

    /// The tip of a ref, by the name that the remote has for it, such as `refs/heads/main`.
    pub(super) fn tip_of(&self, full_name: &str) -> Option<ObjectId> {
        let mirrored =
            full_name.strip_prefix("refs/heads/").map(|branch| format!("refs/remotes/origin/{branch}"));
        self.tips.get(mirrored.as_deref().unwrap_or(full_name)).copied()
    }

    pub(in crate::sources) fn with_branch_at(&self, branch: &str, tip: ObjectId) -> Arc<Self> {
        let mut tips = self.tips.clone();
        tips.insert(format!("refs/remotes/origin/{branch}"), tip);
        Arc::new(Self::new(tips))
    }

    pub fn tips(&self) -> &BTreeMap<String, ObjectId> {
        &self.tips
    }

    /// Pairs each tree that was checked out from this fetch with the same tree of the `later` one. Returns `None`
    /// if a ref was added or removed, or if `later` lacks one of the trees.
    pub fn tree_pairs_with(&self, later: &Self) -> Option<Vec<(Arc<Tree>, Arc<Tree>)>> {
        if !self.tips.keys().eq(later.tips.keys()) {
            return None;
        }
        let read = self.checkouts.lock().clone();
        let later = later.checkouts.lock();
        read.iter().map(|(spec, old)| Some((old.tree.clone(), later.get(spec)?.tree.clone()))).collect()
    }

    pub(super) fn checkout(
        &self,
        mirror: impl FnOnce() -> std::path::PathBuf,
        url: &str,
        spec: &TreeSpec,
    ) -> Result<Option<Arc<Checkout>>, String> {
        if let Some(known) = self.checkouts.lock().get(spec) {
            return Ok(Some(known.clone()));
        }
        let is_ref = self.tip(&spec.branch).is_some();
        if !is_ref && !may_be_commit(spec) {
            return Ok(None);
        }
        let repository = open(&mirror())?;
        let Some(tip) = self.resolve(&repository, spec)? else { return Ok(None) };
        let checkout = commit::read(&repository, tip, url, spec, None)?;
        let mut checkouts = self.checkouts.lock();
        let is_commit = |spec: &TreeSpec| self.tip(&spec.branch).is_none();
        if !is_ref && checkouts.keys().filter(|spec| is_commit(spec)).count() >= MAX_COMMIT_CHECKOUTS {
            checkouts.retain(|spec, _| !is_commit(spec));
        }
        Ok(Some(checkouts.entry(spec.clone()).or_insert(Arc::new(checkout)).clone()))
    }

    /// The object that `name` was resolved to, if it has been checked out. The name may be a shortened commit id.
    pub fn checked_out(&self, name: &str) -> Option<ObjectId> {
        self.checkouts.lock().iter().find(|(spec, _)| spec.branch == name).map(|(_, checkout)| checkout.tip)
    }

    /// Finds the branch of that name, or else the tag, or else the one commit whose id starts with the name.
    ///
    /// The commit must be in the history of some ref. One that a force push has left behind stays in an old
    /// mirror and is not in a new one, and the answer must not depend on that.
    fn resolve(&self, repository: &gix::Repository, spec: &TreeSpec) -> Result<Option<ObjectId>, String> {
        let tip = self.tip(&spec.branch);
        if tip.is_some() || !may_be_commit(spec) {
            return Ok(tip);
        }
        let Ok(prefix) = gix::hash::Prefix::from_hex(&spec.branch) else { return Ok(None) };
        let history = self.history(repository)?;
        let first = history.partition_point(|id| prefix.cmp_oid(id).is_gt());
        Ok(history[first..].iter().take_while(|id| prefix.cmp_oid(id).is_eq()).copied().exactly_one().ok())
    }

    /// The sorted ids of the tips and of all their ancestors.
    fn history(&self, repository: &gix::Repository) -> Result<&[ObjectId], String> {
        if let Some(known) = self.history.get() {
            return Ok(known);
        }
        let mut commits = Vec::new();
        for tip in self.tips.values() {
            let tagged = repository
                .find_object(*tip)
                .map_err(unreadable_mirror)?
                .peel_tags_to_end()
                .map_err(unreadable_mirror)?;
            if tagged.kind.is_commit() {
                commits.push(tagged.id);
            }
        }
        let mut ids: BTreeSet<_> = self.tips.values().copied().collect();
        for commit in repository.rev_walk(commits).all().map_err(unreadable_mirror)? {
            ids.insert(commit.map_err(unreadable_mirror)?.id);
        }
        Ok(self.history.get_or_init(|| ids.into_iter().collect()))
    }
}

fn may_be_commit(spec: &TreeSpec) -> bool {
    spec.allows_commit && could_name_commit(&spec.branch)
}

fn open(mirror: &Path) -> Result<gix::Repository, String> {
    gix::open_opts(mirror, gix::open::Options::isolated().open_path_as_is(true)).map_err(unreadable_mirror)
}
