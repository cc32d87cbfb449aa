//! A remote's branches and tags as one fetch found them.
//!
//! The refs in a [`Fetched`] never change, so a snapshot that holds one goes on reading the same commits while the
//! mirror moves on. The files of a branch are read when they are first asked for, and kept while they are in use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use gix::ObjectId;
use itertools::Itertools;
use parking_lot::Mutex;

use super::checkouts::Checkouts;
use super::commit;
use super::commit::{Base, Checkout, unreadable_mirror};
use crate::compiler::keys::{TreeSpec, could_name_commit};
use crate::tree::Tree;

/// Limits the checkouts of commits that were named by their id. Minions choose what an `__env__` remote reads, and
/// a repository has far more commits than branches.
const MAX_COMMIT_CHECKOUTS: usize = 64;

pub struct Fetched {
    /// What each ref points at, by its name in the mirror, such as `refs/remotes/origin/main`.
    tips: BTreeMap<String, ObjectId>,
    checkouts: Mutex<Checkouts>,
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
        let Some(previous) = previous else { return Ok(Arc::new(Self::new(tips))) };
        previous.checkouts.lock().drop_idle(Instant::now());
        if previous.tips == tips {
            return Ok(previous.clone());
        }
        previous.with_tips(tips, &repository, url)
    }

    /// A copy in which `branch` is at another commit of the same mirror.
    pub(super) fn moved_to(
        &self,
        branch: &str,
        tip: ObjectId,
        repository: &gix::Repository,
        url: &str,
    ) -> Result<Arc<Self>, String> {
        self.with_tips(self.tips_with(branch, tip), repository, url)
    }

    /// A copy with other refs, in which the same branches are checked out.
    fn with_tips(
        &self,
        tips: BTreeMap<String, ObjectId>,
        repository: &gix::Repository,
        url: &str,
    ) -> Result<Arc<Self>, String> {
        let fetched = Self::new(tips);
        let Checkouts { kept, mut dropped } = self.checkouts.lock().clone();
        dropped.retain(|spec| fetched.tip(&spec.branch).is_some());
        fetched.checkouts.lock().dropped = dropped;
        for (spec, (old, last_used)) in kept {
            let checkout = match fetched.resolve(repository, &spec)? {
                None => continue,
                Some(tip) if tip == old.tip => old,
                Some(tip) => Arc::new(commit::read(repository, tip, url, &spec, Base::Previous(&old))?),
            };
            fetched.checkouts.lock().kept.insert(spec, (checkout, last_used));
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
        Arc::new(Self::new(self.tips_with(branch, tip)))
    }

    fn tips_with(&self, branch: &str, tip: ObjectId) -> BTreeMap<String, ObjectId> {
        let mut tips = self.tips.clone();
        tips.insert(format!("refs/remotes/origin/{branch}"), tip);
        tips
    }

    pub fn tips(&self) -> &BTreeMap<String, ObjectId> {
        &self.tips
    }

    /// Pairs each tree that was checked out from this fetch with the same tree of the `later` one. Returns `None`
    /// if a ref was added or removed, or if a tree that may have changed is not at hand.
    pub fn tree_pairs_with(&self, later: &Self) -> Option<Vec<(Arc<Tree>, Arc<Tree>)>> {
        if !self.tips.keys().eq(later.tips.keys()) {
            return None;
        }
        let read = self.checkouts.lock().clone();
        if read.dropped.iter().any(|spec| self.tip(&spec.branch) != later.tip(&spec.branch)) {
            return None;
        }
        let later = &later.checkouts.lock().kept;
        read.kept
            .iter()
            .map(|(spec, (old, _))| Some((old.tree.clone(), later.get(spec)?.0.tree.clone())))
            .collect()
    }

    pub(super) fn checkout(
        &self,
        mirror: impl FnOnce() -> std::path::PathBuf,
        url: &str,
        spec: &TreeSpec,
    ) -> Result<Option<Arc<Checkout>>, String> {
        if let Some(known) = self.checkouts.lock().get(spec) {
            return Ok(Some(known));
        }
        let is_ref = self.tip(&spec.branch).is_some();
        if !is_ref && !may_be_commit(spec) {
            return Ok(None);
        }
        let repository = open(&mirror())?;
        let Some(tip) = self.resolve(&repository, spec)? else { return Ok(None) };
        let base = self.checkouts.lock().most_like(spec);
        let checkout =
            commit::read(&repository, tip, url, spec, base.as_deref().map_or(Base::None, Base::OtherBranch))?;
        let mut checkouts = self.checkouts.lock();
        let is_commit = |spec: &TreeSpec| self.tip(&spec.branch).is_none();
        if !is_ref && checkouts.kept.keys().filter(|spec| is_commit(spec)).count() >= MAX_COMMIT_CHECKOUTS {
            checkouts.kept.retain(|spec, _| !is_commit(spec));
        }
        Ok(Some(checkouts.insert(spec, checkout)))
    }

    /// The object that `name` is served from, whether it is a branch, a tag or a commit id that has been checked out.
    pub fn served_tip(&self, name: &str) -> Option<ObjectId> {
        self.tip(name).or_else(|| self.checked_out(name))
    }

    /// The object that `name` was resolved to, if it has been checked out. The name may be a shortened commit id.
    fn checked_out(&self, name: &str) -> Option<ObjectId> {
        self.checkouts
            .lock()
            .kept
            .iter()
            .find(|(spec, _)| spec.branch == name)
            .map(|(_, (checkout, _))| checkout.tip)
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

pub(super) fn open(mirror: &Path) -> Result<gix::Repository, String> {
    gix::open_opts(mirror, gix::open::Options::isolated().open_path_as_is(true)).map_err(unreadable_mirror)
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    /// Commits a file on a branch, which is made from the current one. The repository also serves as its own mirror.
    fn commit(work: &Path, branch: &str, name: &str, text: &str) {
        std::fs::write(work.join(name), text).unwrap();
        let script = format!(
            "git init && git checkout -B {branch} && git add . && git -c user.name=test -c user.email=test@example.com \
             commit -m . && git update-ref refs/remotes/origin/{branch} HEAD"
        );
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).current_dir(work).env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(shell.output().unwrap().status.success());
    }

    #[test]
    fn branches_share_equal_files_and_an_idle_one_is_dropped_without_hiding_a_push_to_it() {
        let work = tempfile::tempdir().unwrap();
        let (work, mirror) = (work.path(), work.path().join(".git"));
        commit(work, "main", "common.sls", "a: 1");
        commit(work, "feature", "own.sls", "b: 1");
        let first = Fetched::read(&mirror, "url", None).unwrap();
        let checkout = |fetched: &Fetched, branch: &str| {
            let spec = TreeSpec { branch: branch.into(), ..TreeSpec::default() };
            fetched.checkout(|| mirror.clone(), "url", &spec).unwrap().unwrap()
        };
        let [feature, main] = ["feature", "main"].map(|branch| checkout(&first, branch));
        let [on_feature, on_main] = [&feature, &main].map(|it| it.tree.file("common.sls").unwrap().unwrap());
        assert_eq!(on_feature.bytes.as_ptr(), on_main.bytes.as_ptr());
        assert_eq!([&*on_feature.name.source, &*on_main.name.source], ["url@feature", "url@main"]);
        assert!(main.tree.file("own.sls").unwrap().is_none());

        first.checkouts.lock().drop_idle(Instant::now() + Duration::from_secs(3600));
        assert_eq!([&feature, &main].map(Arc::strong_count), [1, 2]);
        commit(work, "feature", "own.sls", "b: 2");
        let second = Fetched::read(&mirror, "url", Some(&first)).unwrap();
        assert!(first.tree_pairs_with(&second).is_none());
        assert_eq!(*checkout(&second, "feature").tree.file("own.sls").unwrap().unwrap().bytes, *b"b: 2");
    }
}
