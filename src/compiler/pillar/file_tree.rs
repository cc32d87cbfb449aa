//! The `file_tree` external pillar, in which folders become mappings and files become their values.
//!
//! A minion gets the folder `nodegroups/NAME` of each nodegroup that it is in, and then `hosts/ID`, merged in that
//! order.

use std::path::Path;
use std::sync::Arc;

use super::Compilation;
use super::external::{arguments, failed};
use crate::compiler::inputs::Data;
use crate::compiler::render::{FileRole, RenderJob, Renderers};
use crate::config::ExtPillar;
use crate::pattern::{glob, path};
use crate::tree::{File, Kind};
use crate::value::merge::{Strategy, merge};
use crate::value::{Diagnostic, Entry, ErrorKind, Map, Value};

const OPTIONS: [&str; 8] = [
    "root_dir",
    "follow_dir_links",
    "debug",
    "keep_newline",
    "render_default",
    "renderer_blacklist",
    "renderer_whitelist",
    "template",
];

/// Ends a loop of symbolic links. Salt's walk also stops at about 40 of them.
const MAX_DEPTH: usize = 40;

struct FileTreeOptions<'a> {
    follows_links: bool,
    /// Which files keep their last newline: all if this is true, or those that match a list of globs.
    keep_newline: &'a Value,
    /// The renderers, if the files are templates.
    renderers: Option<Renderers<'a>>,
}

impl Compilation<'_> {
    pub(super) fn file_tree(&mut self, entry: &ExtPillar) -> Result<Value, Diagnostic> {
        let [root, follows_links, _, keep_newline, default, forbidden, allowed, are_templates] =
            arguments(entry, OPTIONS)?;
        let root = root
            .as_str()
            .filter(|root| !root.is_empty())
            .ok_or_else(|| failed(entry, ErrorKind::Config, "it has no `root_dir`; give it one"))?;
        if !matches!(keep_newline, Value::Null | Value::Bool(_) | Value::List(_)) {
            return Err(failed(
                entry,
                ErrorKind::Config,
                "`keep_newline` is neither true, false nor a list of globs; correct it",
            ));
        }
        if path::below_root(self.inputs.id())
            .is_none_or(|normal| normal != self.inputs.id() || normal.contains('/'))
        {
            return Err(failed(
                entry,
                ErrorKind::InjectionRefused,
                "this minion's id is not a folder's name; use one without a slash",
            ));
        }
        let [allowed, forbidden] = [allowed, forbidden]
            .map(|names| Vec::from_iter(names.as_list().into_iter().flatten().map(Value::to_string)));
        let renderers = Renderers {
            default: default.as_str().unwrap_or_default(),
            allowed: &allowed,
            forbidden: &forbidden,
        };
        let options = FileTreeOptions {
            follows_links: follows_links.is_truthy(),
            keep_newline: &keep_newline,
            renderers: matches!(are_templates, Value::Bool(true)).then_some(renderers),
        };
        let mut merged = Arc::default();
        for root in self.tree_roots(root)? {
            for folder in self.minion_folders(&root)? {
                let later = self.read_folder(&options, &folder, "")?;
                let strategy = Strategy::Recurse { join_lists: false };
                self.inputs.trace_merge(&mut merged, &later, |merged| merge(merged, &later, strategy));
            }
        }
        Ok(Value::Map(merged))
    }

    /// The folders that `root_dir` stands for. A relative one is looked for in each root of the pillarenv.
    fn tree_roots(&self, root: &str) -> Result<Vec<String>, Diagnostic> {
        if Path::new(root).is_absolute() {
            if self.inputs.kind_of(root)? != Some(Kind::Folder) {
                self.inputs.warn(&format!(
                    "{root} is not a folder, so it adds nothing, as in Salt; create it, or correct `root_dir`"
                ));
            }
            return Ok(vec![root.to_owned()]);
        }
        let Some(env) = self.inputs.environments().pillarenv(self.settings) else {
            self.inputs
                .warn("a relative `root_dir` adds nothing without a pillarenv, as in Salt; make it absolute");
            return Ok(Vec::new());
        };
        let all = self.inputs.key(Data::Options, "pillar_roots")?.unwrap_or_default();
        let roots = all.as_map().and_then(|all| all.field(env)?.as_list()).unwrap_or_default();
        Ok(roots
            .iter()
            .filter_map(Value::as_str)
            .map(|folder| path::normalize(&path::join([folder, root])))
            .collect())
    }

    /// The folders of the minion's nodegroups, and last the folder of the minion itself.
    fn minion_folders(&self, root: &str) -> Result<Vec<String>, Diagnostic> {
        let mut folders = Vec::new();
        let groups = if self.settings.nodegroups.is_empty() {
            None
        } else {
            self.inputs.listing(&path::join([root, "nodegroups"]))?
        };
        for group in groups.iter().flat_map(|listing| &listing.children) {
            if self.settings.nodegroups.field(&group.name).is_some() && self.is_in_nodegroup(&group.name)? {
                folders.push(path::join([root, "nodegroups", &group.name]));
            }
        }
        folders.push(path::join([root, "hosts", self.inputs.id()]));
        Ok(folders)
    }

    /// Reads the folder `below` inside `top` as a mapping. Its folders come before its files, as in Salt.
    fn read_folder(&mut self, options: &FileTreeOptions, top: &str, below: &str) -> Result<Map, Diagnostic> {
        let folder = path::join([top, below]);
        let mut map = Map::default();
        if below.split('/').count() > MAX_DEPTH {
            return Err(Diagnostic::new(format!(
                "{folder} is more than {MAX_DEPTH} folders deep; look for a link that leads back up"
            ))
            .with_kind(ErrorKind::LimitExceeded));
        }
        let Some(listing) = self.inputs.listing(&folder)? else { return Ok(map) };
        for child in listing.children.iter().filter(|child| child.kind == Kind::Folder) {
            let is_entered = options.follows_links || !child.is_link;
            let inner = if is_entered {
                self.read_folder(options, top, &path::join([below, &child.name]))?
            } else {
                Map::default()
            };
            map.insert(child.name.as_str(), inner.into());
        }
        for child in listing.children.iter().filter(|child| child.kind == Kind::File) {
            let Some(file) = self.inputs.content(&path::join([folder.as_str(), &child.name]))? else {
                continue;
            };
            let value = self.read_value(
                options,
                &file,
                &path::join([if below.is_empty() { "." } else { below }, &child.name]),
            )?;
            map.insert_entry(child.name.as_str().into(), Entry { value, origin: Some(file.name.line(1)) });
        }
        Ok(map)
    }

    fn read_value(
        &mut self,
        options: &FileTreeOptions,
        file: &File,
        name: &str,
    ) -> Result<Value, Diagnostic> {
        let keeps_newline = match options.keep_newline {
            Value::List(patterns) => {
                patterns.items.iter().any(|pattern| glob::matches(&pattern.to_string(), name))
            }
            flag => flag.is_truthy(),
        };
        let bytes = file
            .bytes
            .strip_suffix(b"\n")
            .filter(|_| !keeps_newline)
            .map_or_else(|| file.shared_bytes(), Arc::from);
        match options.renderers {
            Some(renderers) => self.render(&RenderJob::new(
                &File::new(file.name.clone(), bytes.to_vec()),
                "base",
                FileRole::FileTreeTemplate(renderers),
            )),
            None => Ok(Value::Bytes(bytes)),
        }
    }
}
