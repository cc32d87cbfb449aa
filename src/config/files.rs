//! Reads a master configuration from its main file, `master.d` and `include`, and merges them as Salt does.
//!
//! Included files merge deeply among themselves, and then replace whole options of the file that includes them. The
//! `pillard:` sections are the exception, and are joined key by key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keys::Keys;
use super::own_keys;
use crate::pattern::glob;
use crate::value::merge::{Strategy, merge};
use crate::value::{Diagnostic, FileName, Map, Value, decode_text, yaml};

/// Marks the file that the Salt extension generates to make a master ask pillard, and gives its format's version.
const CUT_OVER: &str = "pillard_cut_over";

/// Reads the files of the configuration. A server's implementation notes each path that is asked for, and watches it.
pub trait Disk: Folders {
    /// `None` if there is no such file.
    fn read(&mut self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic>;
}

/// Lists folders, which is all that [`expand_glob`] needs.
pub trait Folders {
    /// The names in a folder, sorted; none if there is no such folder.
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic>;
}

/// The options as Salt merges them, except that the `pillard:` sections of all files are joined.
pub(super) fn read_with_includes(path: &Path, disk: &mut impl Disk) -> Result<Map, Diagnostic> {
    let missing = || {
        let cause = "there is no such file; restore it, or give --config a Salt master configuration, or \
                     --root a pillar folder";
        Diagnostic::in_file(&FileName::standalone(path), cause)
    };
    let mut own_section = Map::default();
    let mut options = read_one(path, disk)?.ok_or_else(missing)?;
    move_own_section(&mut options, &mut own_section)?;
    let keys = Keys::new(&options);
    if keys.has(CUT_OVER) {
        let problem = "marks a file that is for Salt alone; give --config the master's main configuration, \
                         and name this file in its `include`";
        return Err(keys.error(CUT_OVER, problem));
    }
    let drop_ins = match options.field("default_include") {
        Some(_) => keys.names("default_include")?,
        None => vec!["master.d/*.conf".into()],
    };
    for patterns in [drop_ins, keys.names("include")?] {
        options.update(&*read_included(&patterns, &mut vec![path.to_owned()], &mut own_section, disk)?);
    }
    options.insert("pillard", own_section.into());
    Ok(options)
}

/// Reads the files that match `patterns`, and merges them deeply. `chain` holds the files that led here, and ends
/// with the one that includes these.
fn read_included(
    patterns: &[String],
    chain: &mut Vec<PathBuf>,
    own_section: &mut Map,
    disk: &mut impl Disk,
) -> Result<Arc<Map>, Diagnostic> {
    const MAX_CHAIN: usize = 16;
    let including = chain.last().cloned().unwrap_or_default();
    let mut merged = Arc::default();
    for pattern in patterns {
        for path in expand_glob(&resolve(including.parent().unwrap_or(&including), pattern), disk)? {
            if chain.contains(&path) {
                let cause = format!("`include` leads back to {} in a circle; remove it", path.display());
                return Err(Diagnostic::in_file(&FileName::standalone(&including), cause));
            }
            if chain.len() == MAX_CHAIN {
                let cause =
                    format!("this `include` makes a chain of more than {MAX_CHAIN} files; flatten it");
                return Err(Diagnostic::in_file(&FileName::standalone(&including), cause));
            }
            let Some(mut options) = read_one(&path, disk)? else { continue };
            if is_cut_over_file(&options)? {
                continue;
            }
            move_own_section(&mut options, own_section)?;
            chain.push(path);
            let nested = Keys::new(&options).names("include")?;
            options.update(&*read_included(&nested, chain, own_section, disk)?);
            chain.pop();
            merge(&mut merged, &options, Strategy::Recurse { join_lists: true });
        }
    }
    Ok(merged)
}

/// The cut-over file hides the site's roots and external pillars from Salt. pillard skips it, and so still sees them.
fn is_cut_over_file(options: &Map) -> Result<bool, Diagnostic> {
    match options.field(CUT_OVER) {
        None => Ok(false),
        Some(Value::Int(1)) => Ok(true),
        Some(_) => Err(Keys::new(options).error(
            CUT_OVER,
            "is not 1, the only version of this file that pillard knows; upgrade pillard to the release of its \
             Salt extension, or generate the file again",
        )),
    }
}

/// Takes one file's `pillard:` section out of its options, and adds it to `own_section`.
fn move_own_section(options: &mut Map, own_section: &mut Map) -> Result<(), Diagnostic> {
    let Some(section) = options.remove("pillard") else { return Ok(()) };
    own_keys::join_section(own_section, &section)
}

/// One file's options, or `None` if there is no such file.
fn read_one(path: &Path, disk: &mut impl Disk) -> Result<Option<Map>, Diagnostic> {
    let Some(bytes) = disk.read(path)? else { return Ok(None) };
    let name = FileName::standalone(path);
    let loaded = decode_text(&bytes).and_then(|text| yaml::load(&text, &|line| Some(name.line(line))));
    match loaded.map_err(|error| error.in_file(&name).redacted())? {
        Value::Null => Ok(Some(Map::default())),
        Value::Map(options) => Ok(Some(Arc::unwrap_or_clone(options))),
        other => Err(Diagnostic::in_file(
            &name,
            format!("the file holds {}; write `option: value` lines", other.kind()),
        )),
    }
}

/// Resolves a path from a configuration file. A relative one starts at `folder`, and `~/` is the home folder.
pub(super) fn resolve(folder: &Path, path: &str) -> PathBuf {
    let joined = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(below), Some(home)) => home.join(below),
        _ => folder.join(path),
    };
    joined.components().collect()
}

/// The paths that match, in order. A path without wildcards stands for itself.
pub fn expand_glob(pattern: &Path, disk: &mut impl Folders) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut found = vec![PathBuf::new()];
    let mut past_wildcard = false;
    for step in pattern {
        let step = step.to_string_lossy();
        past_wildcard |= glob::is_glob(&step);
        if !past_wildcard || step == ".." {
            for path in &mut found {
                path.push(&*step);
            }
            continue;
        }
        // As in Python's `glob`, a wildcard does not match a leading dot.
        let is_match = |name: &String| {
            *name == step || glob::matches(&step, name) && (step.starts_with('.') || !name.starts_with('.'))
        };
        for folder in std::mem::take(&mut found) {
            found.extend(disk.list(&folder)?.into_iter().filter(is_match).map(|name| folder.join(name)));
        }
    }
    Ok(found)
}
