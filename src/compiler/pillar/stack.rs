//! The `stack` external pillar.
//!
//! Its entry names config files, either directly or by the value of a grain, a pillar key or an option. Each config
//! is a Jinja template that lists YAML files. Those are rendered and merged in order, and each sees the result so far
//! as the variable `stack`, which is the overlay [`Data::Stack`].

use std::sync::Arc;

use super::Compilation;
use super::external::failed;
use crate::compiler::inputs::Data;
use crate::compiler::render::{FileRole, RenderJob};
use crate::config::{ANY_ENV, ExtPillar};
use crate::pattern::{glob, path};
use crate::tree::{File, Kind};
use crate::value::{Diagnostic, ErrorKind, Map, Value, lookup, stack};

impl Compilation<'_> {
    pub(super) fn stack(&mut self, entry: &ExtPillar) -> Result<Value, Diagnostic> {
        self.inputs.write(Data::Stack, Arc::default(), true);
        let mark = self.inputs.audit_mark();
        let since = self.inputs.trace_mark();
        let configs = self.configs(entry)?;
        if let Some(origin) = &entry.origin {
            self.inputs.note_grain_dependent_include(mark, &origin.file, Some(origin.line));
        }
        for config in configs {
            let path = self.settings.resolve(&config);
            match self.inputs.content(&path.to_string_lossy())? {
                Some(file) => self.run_config(&file)?,
                None => self.inputs.warn(&format!("the stack config {} does not exist, so it adds nothing, as in Salt; create it or remove it here", path.display())),
            }
        }
        let stack = self.inputs.accumulated(Data::Stack);
        self.inputs.with_trace(|trace| trace.note_applied("stack", None, &stack, since));
        Ok(Value::Map(stack))
    }

    /// The paths of the entry's configs. They are listed, or selected by the value of a pillar key, a grain or an
    /// option.
    fn configs(&self, entry: &ExtPillar) -> Result<Vec<String>, Diagnostic> {
        let paths = |given: &Value| {
            let paths = given
                .one_or_many()
                .iter()
                .map(|path| path.as_str().map(str::to_owned))
                .collect::<Option<Vec<_>>>();
            paths.ok_or_else(|| {
                failed(
                    entry,
                    ErrorKind::Config,
                    "a config is not a path; write `stack: /srv/stack/stack.cfg`",
                )
            })
        };
        let Value::Map(selectors) = &entry.argument else { return paths(&entry.argument) };
        let env = self.inputs.environments().dynamic_env(self.settings);
        let mut configs = Vec::new();
        for (selector, by_value) in selectors.iter() {
            let (data, key, by_value) = match (
                selector.as_str().and_then(|selector| selector.split_once(':')),
                by_value,
            ) {
                (Some(("pillar", key)), Value::Map(by_value)) => (Data::ExtPillarInput, key, by_value),
                (Some(("grains", key)), Value::Map(by_value)) => (Data::Grains, key, by_value),
                (Some(("opts", key)), Value::Map(by_value)) => (Data::ExternalOptions, key, by_value),
                _ => {
                    return Err(failed(
                        entry,
                        ErrorKind::Config,
                        &format!(
                            "`{selector}` chooses nothing; write `grains:KEY`, `pillar:KEY` or `opts:KEY`, with `value: config` below it"
                        ),
                    ));
                }
            };
            if data == Data::ExternalOptions && key == "id" {
                self.settings.require_master_id()?;
            }
            let top = key.split(':').next().unwrap_or(key);
            let value = if data.is_options() {
                self.inputs.key(data, top)?
            } else {
                self.inputs.for_matching(data, Some(top))
            };
            let source = Map::from_iter(value.map(|value| (top, value))).into();
            let found = lookup::find(&source, key, ":").unwrap_or(&Value::Null);
            if matches!(found, Value::List(_) | Value::Map(_)) {
                return Err(failed(
                    entry,
                    ErrorKind::DataShape,
                    &format!("`{selector}` holds {}; choose by a single value", found.kind()),
                ));
            }
            let is_selected = |(value, _): &(&Value, &Value)| {
                if value.as_str() == Some(ANY_ENV) { found.as_str() == Some(env) } else { *value == found }
            };
            if let Some((_, selected)) = by_value.iter().filter(is_selected).last() {
                configs.extend(paths(selected)?.iter().map(|path| path.replace(ANY_ENV, env)));
            }
        }
        Ok(configs)
    }

    fn run_config(&mut self, config: &File) -> Result<(), Diagnostic> {
        let name = config.name.to_string();
        for item in self.render(&RenderJob::new(config, "", FileRole::StackConfig))?.one_or_many() {
            let item = item.as_str().ok_or_else(|| {
                Diagnostic::in_file(&config.name, format!("an item is {}; make each a path", item.kind()))
                    .with_kind(ErrorKind::DataShape)
            })?;
            for file in self.files_of(config, item)? {
                if let Value::Map(data) =
                    self.render(&RenderJob::new(&file, "", FileRole::StackFile { config: &name }))?
                {
                    let mut merged = self.inputs.accumulated(Data::Stack);
                    // Emptying the overlay drops its reference to the stack, so that merging need not copy it.
                    self.inputs.write(Data::Stack, Arc::default(), true);
                    self.inputs.trace_merge(&mut merged, &data, |merged| stack::merge(merged, &data))?;
                    self.inputs.write(Data::Stack, merged, true);
                }
            }
        }
        Ok(())
    }

    /// The files that one item of a config names. An item that matches nothing, such as a comment, gives none.
    fn files_of(&self, config: &File, item: &str) -> Result<Vec<Arc<File>>, Diagnostic> {
        let name = config.name.to_string();
        let refused = |kind, cause: String| Diagnostic::in_file(&config.name, cause).with_kind(kind);
        let folder = path::split(&name).0;
        let pattern = path::join([folder, item]);
        let mut files = Vec::new();
        for found in if item.trim().is_empty() { Vec::new() } else { self.inputs.glob(&pattern)? } {
            if !std::path::Path::new(&path::normalize(&found)).starts_with(path::normalize(folder)) {
                return Err(refused(
                    ErrorKind::MissingFile,
                    format!("{found} is outside this config's folder; move it there, or link to it"),
                ));
            }
            match self.inputs.content(&found)? {
                Some(file) => files.push(file),
                None if glob::is_glob(item) && self.inputs.kind_of(&found)? != Some(Kind::Folder) => {}
                None => {
                    return Err(refused(
                        ErrorKind::MissingFile,
                        format!("{found} is not a file; name files only, as in `{item}/*.yml`"),
                    ));
                }
            }
        }
        Ok(files)
    }
}
