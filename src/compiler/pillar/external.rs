//! Runs the entries of `ext_pillar` in order, and merges the data of each into the pillar.
//!
//! An entry is served by the first of these that has its name: a source, the native ones in [`find`], and Python. A
//! custom module of the same name sends it to Python, except for `git`, as does an option that is not native.
//! To add a native external pillar, add an arm to [`find`].
//!
//! Salt hands each external pillar the pillar so far, which it may change in place. Here that is the overlay
//! [`Data::ExtPillarInput`], which is written before each entry and read back after it.

use std::hash::Hash;
use std::sync::Arc;

use super::Compilation;
use crate::compiler::inputs::Data;
use crate::compiler::inputs::python::{Request, needs_python, wire};
use crate::compiler::matchers::Target;
use crate::compiler::modules::CustomModules;
use crate::compiler::render::decrypt_tree;
use crate::compiler::{ExtPillarFunction, SiteFiles, View};
use crate::config::ExtPillar;
use crate::jinja::python::placeholder;
use crate::value::merge::Strategy;
use crate::value::{Diagnostic, ErrorKind, Map, Value};

/// Gives the data of the entry at that index of `ext_pillar`. The pillar so far is [`Data::ExtPillarInput`].
pub(super) type Fetch = fn(&mut Compilation, usize, &ExtPillar) -> Result<Value, Diagnostic>;

pub(super) fn find(name: &str) -> Option<Fetch> {
    Some(match name {
        "git" => |compilation, at, _| compilation.compile_git_remotes(at).map(Value::Map),
        "cmd_yaml" | "cmd_json" => |compilation, _, entry| super::command::fetch(compilation.inputs, entry),
        "file_tree" => |compilation, _, entry| compilation.file_tree(entry),
        "http_json" | "http_yaml" => |compilation, _, entry| {
            super::http::fetch(compilation.inputs, entry).map(|data| with_entry_origin(data, entry))
        },
        "stack" => |compilation, _, entry| compilation.stack(entry),
        "gpg" => |compilation, _, _| {
            // Salt decrypts in place, so under `pillar_merge_lists` no ciphertext stays beside its plaintext.
            let plain = decrypt_tree(
                compilation.inputs,
                &Value::Map(compilation.inputs.accumulated(Data::ExtPillarInput)),
            )?;
            if let Some(plain) = plain.as_map() {
                compilation.inputs.write(Data::ExtPillarInput, plain.clone(), true);
            }
            Ok(plain)
        },
        "nodegroups" => |compilation, _, entry| {
            let [key] = arguments(entry, ["pillar_name"])?;
            let mut groups = Vec::new();
            for name in compilation.settings.nodegroups.keys() {
                if compilation.is_in_nodegroup(&name.to_string())? {
                    groups.push(name.clone());
                }
            }
            let key = if key.is_truthy() { key } else { "nodegroups".into() };
            Ok(Map::from_iter([(key, groups.into())]).into())
        },
        _ => return None,
    })
}

/// The native external pillar for the entry, unless a custom module replaces it. `git` is always native, since only
/// pillard has the mirrors.
fn find_native(entry: &ExtPillar, modules: &CustomModules) -> Option<Fetch> {
    find(&entry.name).filter(|_| entry.name == "git" || !modules.has_module("pillar", &entry.name))
}

/// The external pillar that a source adds for the entry, unless a custom module replaces it.
fn find_in_sources(entry: &ExtPillar, view: &dyn View) -> Option<ExtPillarFunction> {
    let (_, function) = view.ext_pillars().iter().find(|(name, _)| *name == entry.name)?;
    Some(*function).filter(|_| !view.files().modules.has_module("pillar", &entry.name))
}

/// Gives the keys that have no origin the entry's line in the configuration.
fn with_entry_origin(mut data: Value, entry: &ExtPillar) -> Value {
    if let (Value::Map(keys), Some(origin)) = (&mut data, &entry.origin) {
        Arc::make_mut(keys).place_at(origin);
    }
    data
}

/// The parts of the configuration that make every compile fail, since ignoring them would not be safe.
pub(super) fn unsupported(view: &dyn View, has_python: bool) -> impl Iterator<Item = Diagnostic> {
    let SiteFiles { config, modules, .. } = view.files();
    let settings = &config.settings;
    let is_native =
        move |entry| find_native(entry, modules).is_some() || find_in_sources(entry, view).is_some();
    let missing = settings.ext_pillars.iter().filter(move |entry| !has_python && !is_native(entry));
    let refusal = |entry: &ExtPillar| {
        needs_python(format!("the ext_pillar `{}`, unless `exclude_ext_pillar` names it,", entry.name))
            .or_at(entry.origin.as_ref())
    };
    missing.map(refusal).chain(settings.unsupported.iter().cloned())
}

/// An error of the external pillar, placed at its entry.
pub fn failed(entry: &ExtPillar, kind: ErrorKind, cause: &str) -> Diagnostic {
    Diagnostic::at(entry.origin.as_ref(), format!("the ext_pillar `{}` failed: {cause}", entry.name))
        .with_kind(kind)
}

/// What an external pillar gives in a review. `request` describes what it would have asked for this minion, and
/// `written` is the same as the configuration has it, which tells this entry from others.
pub fn unknown_data(entry: &ExtPillar, written: impl Hash, request: &[&str]) -> Map {
    let name = format!("{}-{}", entry.name, placeholder::short_hash(written));
    placeholder::unknown_mapping(&name, placeholder::new(request))
}

/// Binds an entry's argument to `names`. It is one value, a list of values or a mapping by name. A value that is not
/// given is null.
pub fn arguments<const N: usize>(entry: &ExtPillar, names: [&str; N]) -> Result<[Value; N], Diagnostic> {
    let expected = || {
        failed(
            entry,
            ErrorKind::Config,
            &format!("it has an option that it does not take; it takes {}", names.join(", ")),
        )
    };
    match &entry.argument {
        Value::Map(named) if named.keys().any(|key| !names.contains(&key.as_str().unwrap_or_default())) => {
            Err(expected())
        }
        Value::Map(named) => Ok(names.map(|name| named.field(name).cloned().unwrap_or_default())),
        listed if listed.one_or_many().len() > N => Err(expected()),
        listed => Ok(std::array::from_fn(|at| listed.one_or_many().get(at).cloned().unwrap_or_default())),
    }
}

impl Compilation<'_> {
    pub(super) fn merge_external(&mut self, pillar: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        let inputs = self.inputs;
        if !self.settings.release.shares_pillar_and_grains() {
            // The `__pillar__` of external pillars is a copy of the option, without the templates' changes.
            inputs.write(Data::Pillar, self.settings.base_pillar.clone(), true);
        }
        inputs.with_grains_of_external_pillars(|| self.merge_entries(pillar))
    }

    fn merge_entries(&mut self, mut pillar: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        let inputs = self.inputs;
        for (at, entry) in self.settings.ext_pillars.iter().enumerate() {
            // Until something is merged, the pillar so far and the one that functions see are one object.
            let is_shared_with_functions = Arc::ptr_eq(&pillar, &inputs.accumulated(Data::Pillar));
            inputs.write(Data::ExtPillarInput, pillar, true);
            let (file, line) = entry.origin.as_ref().map(|origin| (&origin.file, origin.line)).unzip();
            let (data, recording) = inputs.recording(file, line, || {
                let entry = &ExtPillar {
                    name: entry.name.clone(),
                    argument: inputs.with_sdb_values(entry.argument.clone())?,
                    // The remotes need no copy, since they are found by the entry's index in `ext_pillar`.
                    git_remotes: Vec::new(),
                    origin: entry.origin.clone(),
                };
                let native = match find_in_sources(entry, inputs.view()) {
                    Some(fetch) => Some(match fetch(inputs, entry) {
                        Ok(data) => Ok(with_entry_origin(data, entry)),
                        Err(error) => Err(error.or_kind(ErrorKind::LookupFailed)),
                    }),
                    None => find_native(entry, inputs.modules()).map(|fetch| fetch(self, at, entry)),
                };
                match native {
                    Some(Err(error)) if error.kind == ErrorKind::NeedsPython && inputs.has_python() => {
                        self.fetch_in_python(entry, is_shared_with_functions)
                    }
                    Some(result) => result,
                    None => self.fetch_in_python(entry, is_shared_with_functions),
                }
            });
            self.warnings.extend(recording.warnings);
            // The entry may have changed its input in place. The overlay is then emptied, so that merging need not
            // copy.
            pillar = inputs.accumulated(Data::ExtPillarInput);
            inputs.write(Data::ExtPillarInput, Arc::default(), true);
            if is_shared_with_functions && !Arc::ptr_eq(&pillar, &inputs.accumulated(Data::Pillar)) {
                inputs.write(Data::Pillar, pillar.clone(), true);
            }
            match data.map_err(|error| error.or_at(entry.origin.as_ref()))? {
                empty if !empty.is_truthy() => {}
                Value::Map(data) => {
                    if is_shared_with_functions && self.settings.strategy == Strategy::Overwrite {
                        // Salt overwrites in place first, so functions see the new values of the old keys.
                        let shared = data.iter().filter(|(key, _)| pillar.get(key).is_some());
                        inputs.write(
                            Data::Pillar,
                            Arc::new(shared.map(|(key, value)| (key.clone(), value.clone())).collect()),
                            false,
                        );
                    }
                    self.merge(&mut pillar, &data);
                }
                other => {
                    return Err(failed(
                        entry,
                        ErrorKind::DataShape,
                        &format!("it gave {}; make it give a mapping", other.kind()),
                    ));
                }
            }
        }
        Ok(pillar)
    }

    /// Runs the entry in Python. If `is_shared_with_functions` is set, the pillar so far is not sent, since the
    /// worker already has it as the pillar.
    fn fetch_in_python(
        &self,
        entry: &ExtPillar,
        is_shared_with_functions: bool,
    ) -> Result<Value, Diagnostic> {
        let before = Value::Map(self.inputs.accumulated(Data::ExtPillarInput));
        let arguments = [
            entry.name.as_str().into(),
            entry.argument.clone(),
            Vec::from_iter((!is_shared_with_functions).then(|| before.clone())).into(),
        ];
        let what = &format!("the ext_pillar `{}`", entry.name);
        let reply = self.inputs.ask_python(Request {
            what,
            operation: "ext_pillar",
            arguments: arguments.iter().map(wire::encode).collect(),
        })?;
        let reply = wire::decode(&reply)?;
        let [data, after] = reply.one_or_many() else {
            return Err(failed(entry, ErrorKind::PythonFailed, "Python's answer is malformed"));
        };
        if let Some(changed) = after.as_map().filter(|_| !after.is_identical(&before)) {
            self.inputs.write(Data::ExtPillarInput, changed.clone(), true);
        }
        Ok(with_entry_origin(data.clone(), entry))
    }

    /// Whether the minion matches a nodegroup. Salt goes by the master's keys and its cache of grains, and pillard by
    /// the grains of this compile.
    pub(super) fn is_in_nodegroup(&self, name: &str) -> Result<bool, Diagnostic> {
        let mark = self.inputs.audit_mark();
        let groups = &self.settings.nodegroups;
        let is_in = Target::of_nodegroup(name, groups)
            .map_err(|error| error.to_string())
            .and_then(|target| target.matches(self.inputs));
        if let Some(at) = groups.entry(name).and_then(|group| group.origin.as_ref()) {
            self.inputs.note_grain_dependent_include(mark, &at.file, Some(at.line));
        }
        is_in.map_err(|cause| Diagnostic::new(cause).with_kind(ErrorKind::Config))
    }
}
