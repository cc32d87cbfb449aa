//! The model's site: what its files hold in each version, and what pillar that makes.

use serde_json::{Value, json};

use super::history::Register;
use crate::support::{SECRET, Site};

pub const MINIONS: [&str; 3] = ["a", "b", "c"];
pub const HOOK_SECRET: &str = "hook";

pub const TOP: &str = "base: {'*': [own, file, release_first, release_last]}";
pub const OWN: &str = "password: secret-of-{{ grains.id }}
grains: {first: {{ grains.first }}, last: {{ grains.last }}}
inventory: {{ grains.declared | json }}
config: {{ opts.model | json }}
";
pub const GIT_TOP: &str = "base: {'*': [git_first, git_last]}";

/// In two pieces, each of which is a valid file.
pub fn file_text(version: u64) -> [String; 2] {
    let mistake = if Register::File.is_broken(version) { "leak: *secret-of-nobody\n" } else { "" };
    [format!("file:\n  first: {version}\n"), format!("  last: {version}\n{mistake}")]
}

/// Two files that must change together.
pub fn pair(name: &str, version: u64) -> [(String, String); 2] {
    ["first", "last"].map(|half| (format!("{name}_{half}.sls"), format!("{name}: {{{half}: {version}}}\n")))
}

pub fn halves(version: u64) -> Value {
    json!({"first": version, "last": version})
}

pub fn new() -> Site {
    let site = Site::new(&[
        ("pillar/top.sls", TOP),
        ("pillar/own.sls", OWN),
        ("pillar/file.sls", &file_text(0).concat()),
        ("repo/top.sls", GIT_TOP),
        ("keys/unused", ""),
    ]);
    site.write_rooted(
        "master.yaml",
        &format!(
            "pillar_roots: {{base: [pillar, current]}}\next_pillar: [git: ['master file://@ROOT@/repo']]\n\
             git_pillar_update_interval: 9999\npillard: {{token_secret: {SECRET}, webhook_secret: {HOOK_SECRET}, \
             minion_keys: keys, inventory: inventory.yaml}}"
        ),
    );
    site.git("repo", &["init", "--initial-branch", "master"]);
    commit(&site, 0);
    release(&site, 0);
    declare(&site, 0);
    configure(&site, 0);
    site
}

fn replace(site: &Site, name: &str, text: &str) {
    let next = format!("next-{}", name.replace('/', "-"));
    site.write(&next, text);
    std::fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
    site.rename(&next, name);
}

/// A broken inventory is in turn malformed, empty and missing.
pub fn declare(site: &Site, version: u64) {
    let good: String =
        MINIONS.iter().map(|id| format!("{id}: {{declared: {}}}\n", halves(version))).collect();
    match version % 3 {
        _ if !Register::Inventory.is_broken(version) => replace(site, "inventory.yaml", &good),
        0 => replace(site, "inventory.yaml", &(good + "oops: [")),
        1 => replace(site, "inventory.yaml", ""),
        _ => site.remove("inventory.yaml"),
    }
}

pub fn configure(site: &Site, version: u64) {
    let mistake = if Register::Config.is_broken(version) { "pillar_roots: 7" } else { "" };
    replace(site, "master.d/model.conf", &format!("model: {}\n{mistake}", halves(version)));
}

pub fn replace_key(site: &Site, minion: usize, version: u64) {
    replace(site, &format!("keys/{}", MINIONS[minion]), &format!("key {version}"));
}

pub fn commit(site: &Site, version: u64) -> String {
    pair(Register::Git.key(), version)
        .iter()
        .for_each(|(name, text)| site.write(&format!("repo/{name}"), text));
    site.git("repo", &["add", "--all"]);
    site.git("repo", &["commit", "--message", "next"]);
    site.git("repo", &["rev-parse", "HEAD"])
}

pub fn release(site: &Site, version: u64) {
    pair(Register::Release.key(), version)
        .iter()
        .for_each(|(name, text)| site.write(&format!("releases/{version}/{name}"), text));
    site.link("current", &format!("releases/{version}"));
}
