//! Keeps the list of what is native in `docs/reference/salt-compatibility.md` true.
//! `UPDATE_DOCS=1 cargo test --lib docs` rewrites it.
//!
//! The compiler finds its functions by `match`, so it cannot list them. This tries each name that a release of Salt
//! has, and adds the names that the sources register.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::external;
use crate::compiler::View;
use crate::compiler::render::is_native;
use crate::config::{SaltRelease, Site};
use crate::sources::{Freshness, SnapshotStore, Sources, folder::WatchMode};

/// The names of one kind in any release. 3008 alone would not do, since it has moved many modules to extensions.
fn salt_names(kind: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for release in SaltRelease::ALL {
        let all: Value = serde_json::from_str(release.names()).unwrap();
        if kind != "functions" {
            names.extend(words(&all[kind]).map(str::to_owned));
            continue;
        }
        for (module, functions) in
            all[kind].as_object().unwrap().values().flat_map(|it| it.as_object().unwrap())
        {
            names.extend(words(functions).map(|function| format!("{module}.{function}")));
        }
    }
    names
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_str().unwrap().split(' ')
}

fn native_names(kind: &str) -> BTreeSet<String> {
    salt_names(kind).into_iter().filter(|name| is_native(kind, name)).collect()
}

fn as_code(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).join(", ")
}

fn renderers_and_external_pillars(sources: &dyn View) -> String {
    let mut ext_pillars = salt_names("ext_pillars");
    ext_pillars.retain(|name| external::find(name).is_some());
    ext_pillars.extend(sources.ext_pillars().iter().map(|(name, _)| (*name).to_owned()));
    let renderers = as_code(native_names("renderers"));
    format!("\n### Renderers\n\n{renderers}\n\n### External pillars\n\n{}\n", as_code(ext_pillars))
}

fn functions(sources: &dyn View) -> String {
    let mut names = native_names("functions");
    names.extend(sources.functions().map(|(name, _)| name.to_owned()));
    let mut modules = BTreeMap::<_, Vec<_>>::new();
    for name in &names {
        let (module, function) = name.split_once('.').unwrap();
        modules.entry(module).or_default().push(function);
    }
    let mut out = String::from("\n### Functions\n\n| Module | Native functions |\n|---|---|\n");
    for (module, functions) in modules {
        writeln!(out, "| `{module}` | {} |", as_code(functions)).unwrap();
    }
    out
}

/// Python never runs a filter, a test or a global, so each one that is not native is named as refused.
fn jinja() -> String {
    let mut out = String::new();
    for kind in ["filters", "tests", "globals"] {
        let (native, refused): (Vec<_>, Vec<_>) =
            salt_names(kind).into_iter().partition(|name| is_native(kind, name));
        writeln!(out, "\n### Jinja {kind}\n\n{}", as_code(native)).unwrap();
        if !refused.is_empty() {
            writeln!(out, "\npillard refuses these {kind}, even if `python` is set: {}.", as_code(refused))
                .unwrap();
        }
    }
    out
}

#[test]
fn the_docs_list_what_the_code_supports() {
    // Templates have Vault's functions only if the configuration has the option `vault`.
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("master");
    std::fs::write(&config, "vault: {}\npillar_roots: {base: [pillar]}\n").unwrap();
    let store = SnapshotStore::open(Site::MasterConfig(config), WatchMode::ReadOnce, |_| ()).unwrap();
    let sources = Arc::new(Sources::new(store));
    let view = sources.view(sources.snapshots.latest(), Freshness::LastKnown);
    let list = [renderers_and_external_pillars(&*view), functions(&*view), jinja()].concat();
    crate::generated_docs::check("reference/salt-compatibility.md", &list);
}
