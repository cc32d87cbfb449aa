//! Keeps the list in `docs/reference/salt-compatibility.md` true. `UPDATE_DOCS=1 cargo test support_list` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use itertools::Itertools;
use serde_json::Value;

use super::external;
use crate::compiler::View;
use crate::compiler::render::is_native;
use crate::config::SaltRelease;

/// Two table cells: one with the names that are native, and one with the others.
fn cells<'a>(names: impl IntoIterator<Item = &'a str>, is_native: impl Fn(&str) -> bool) -> [String; 2] {
    let (native, others): (Vec<_>, _) = names.into_iter().partition(|name| is_native(name));
    [native, others]
        .map(|names| if names.is_empty() { String::new() } else { format!("`{}`", names.join(" ")) })
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_str().unwrap().split(' ')
}

fn list(sources: &dyn View) -> String {
    let salt: Value = serde_json::from_str(SaltRelease::default().names()).unwrap();
    let mut out = String::from("\n| Kind | Native | Through Python | Refused |\n|---|---|---|---|\n");
    for (kind, title) in [("filters", "Filters"), ("tests", "Tests"), ("globals", "Globals")] {
        let [native, others] = cells(words(&salt[kind]), |name| is_native(kind, name));
        writeln!(out, "| {title} | {native} | | {others} |").unwrap();
    }
    let renderers = cells(words(&salt["renderers"]), |name| is_native("renderers", name));
    let ext_pillars = cells(words(&salt["ext_pillars"]), |name| {
        external::find(name).is_some() || sources.ext_pillars().iter().any(|(own, _)| *own == name)
    });
    for (title, [native, others]) in [("Renderers", renderers), ("External pillars", ext_pillars)] {
        writeln!(out, "| {title} | {native} | {others}, and any other | |").unwrap();
    }
    let mut modules = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, functions) in
        salt["functions"].as_object().unwrap().values().flat_map(|it| it.as_object().unwrap())
    {
        modules.entry(module).or_default().extend(words(functions));
    }
    let rows = modules.into_iter().map(|(module, names)| {
        let is_either =
            |name: String| is_native("functions", &name) || sources.functions().any(|(own, _)| own == name);
        (module, cells(names, |name| is_either(format!("{module}.{name}"))))
    });
    out += "\n### Functions\n\n| Module | Native | Through Python |\n|---|---|---|\n";
    for (module, [native, others]) in rows.sorted_by_key(|(_, [native, _])| native.is_empty()) {
        writeln!(out, "| `{module}` | {native} | {others} |").unwrap();
    }
    out
}

#[test]
fn the_docs_list_what_the_code_supports() {
    use crate::sources::{Freshness, SnapshotStore, Sources, folder::WatchMode};
    let site = crate::config::Site::Root("/nonexistent".into());
    let sources =
        std::sync::Arc::new(Sources::new(SnapshotStore::open(site, WatchMode::ReadOnce, |_| ()).unwrap()));
    let view = sources.view(sources.snapshots.latest(), Freshness::LastKnown);
    crate::generated_docs::check("reference/salt-compatibility.md", &list(&*view));
}
