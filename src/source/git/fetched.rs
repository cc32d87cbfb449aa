//! A remote's branches and tags as one fetch found them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use gix::ObjectId;
use parking_lot::Mutex;

use super::commit::{self, Checkout, Part, damaged};
use crate::source::Tree;

pub struct Fetched {
    /// By their names in the mirror.
    tips: BTreeMap<String, ObjectId>,
    /// Read when first asked for, since `__env__` can name any of thousands.
    checkouts: Mutex<HashMap<Part, Arc<Checkout>>>,
}

impl Fetched {
    /// Reads again whatever `previous` had read, which also proves that those objects are sound.
    pub(super) fn read(mirror: &Path, url: &str, previous: Option<&Arc<Self>>) -> Result<Arc<Self>, String> {
        let repository = open(mirror)?;
        let mut tips = BTreeMap::new();
        for reference in repository.references().map_err(damaged)?.all().map_err(damaged)? {
            let reference = reference.map_err(damaged)?;
            tips.extend(reference.try_id().map(|id| (reference.name().to_string(), id.detach())));
        }
        if let Some(previous) = previous.filter(|previous| previous.tips == tips) {
            return Ok(previous.clone());
        }
        let fetched = Self { tips, checkouts: Mutex::default() };
        for (part, old) in previous.map(|previous| previous.checkouts.lock().clone()).unwrap_or_default() {
            let checkout = match fetched.tip(&part.branch) {
                None => continue,
                Some(tip) if tip == old.tip => old,
                Some(tip) => Arc::new(commit::read(&repository, tip, url, &part, Some(&old))?),
            };
            fetched.checkouts.lock().insert(part, checkout);
        }
        Ok(Arc::new(fetched))
    }

    /// A branch of that name, or else a tag.
    pub fn tip(&self, name: &str) -> Option<ObjectId> {
        self.tip_of(&format!("refs/heads/{name}")).or_else(|| self.tip_of(&format!("refs/tags/{name}")))
    }

    /// By the name that the remote has for it, such as `refs/heads/main`.
    pub(super) fn tip_of(&self, full_name: &str) -> Option<ObjectId> {
        let mirrored =
            full_name.strip_prefix("refs/heads/").map(|branch| format!("refs/remotes/origin/{branch}"));
        self.tips.get(mirrored.as_deref().unwrap_or(full_name)).copied()
    }

    pub(in crate::source) fn with_branch_at(&self, branch: &str, tip: ObjectId) -> Arc<Self> {
        let mut tips = self.tips.clone();
        tips.insert(format!("refs/remotes/origin/{branch}"), tip);
        Arc::new(Self { tips, checkouts: Mutex::default() })
    }

    pub fn tips(&self) -> &BTreeMap<String, ObjectId> {
        &self.tips
    }

    /// Each tree that was read of this fetch, with the `later` one's. `None` if a branch came or went.
    pub fn trees_beside(&self, later: &Self) -> Option<Vec<(Arc<Tree>, Arc<Tree>)>> {
        let read = self.tips.keys().eq(later.tips.keys()).then(|| self.checkouts.lock().clone())?;
        let later = later.checkouts.lock();
        read.iter().map(|(part, old)| Some((old.tree.clone(), later.get(part)?.tree.clone()))).collect()
    }

    pub(super) fn checkout(
        &self,
        mirror: impl FnOnce() -> std::path::PathBuf,
        url: &str,
        part: &Part,
    ) -> Result<Option<Arc<Checkout>>, String> {
        let Some(tip) = self.tip(&part.branch) else { return Ok(None) };
        if let Some(known) = self.checkouts.lock().get(part) {
            return Ok(Some(known.clone()));
        }
        let checkout = commit::read(&open(&mirror())?, tip, url, part, None)?;
        Ok(Some(self.checkouts.lock().entry(part.clone()).or_insert(Arc::new(checkout)).clone()))
    }
}

fn open(mirror: &Path) -> Result<gix::Repository, String> {
    gix::open_opts(mirror, gix::open::Options::isolated().open_path_as_is(true)).map_err(damaged)
}
