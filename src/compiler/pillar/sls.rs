//! Renders the SLS files that the top files assign to a minion, and merges them in order.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Compilation;
use super::defaults::Defaults;
use super::top::{Assigned, Top};
use crate::compiler::render::{FileRole, RenderJob};
use crate::jinja::python::placeholder;
use crate::pattern::glob;
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, Map, Origin, Text, Value};

/// The state that is kept while the SLS files of one environment are rendered.
pub(super) struct EnvironmentState<'a> {
    pub env: &'a str,
    top: &'a Top,
    /// The files rendered so far. An `include` of one of these merges its data again, and does not render it.
    pub rendered: HashMap<Text, RenderedSls>,
    /// How deeply the includes are nested at the moment.
    pub depth: usize,
}

pub(super) struct RenderedSls {
    /// The file's own keys, without those of its includes.
    pub data: Arc<Map>,
    /// The `defaults` that it was rendered with, as they were written.
    pub defaults: Option<Arc<Map>>,
}

impl Compilation<'_> {
    pub(super) fn merge_sls_files(&mut self, assigned: &Assigned, top: &Top) -> Result<Arc<Map>, Diagnostic> {
        let mut pillar = Arc::default();
        for (env, patterns) in assigned {
            let mut env_state = EnvironmentState { env, top, rendered: HashMap::default(), depth: 0 };
            for (pattern, origin) in patterns {
                if env != "base" && !self.inputs.has_roots(env) {
                    let cause = format!(
                        "the environment `{env}` {}, or remove it from the top file",
                        self.why_no_roots()
                    );
                    return Err(Diagnostic::at(origin.as_ref(), cause).with_kind(ErrorKind::MissingSource));
                }
                let matching =
                    if glob::is_glob(pattern) { self.inputs.sls_names(env, pattern)? } else { Vec::new() };
                // A glob without a match is treated as a name, and so is reported as a missing file.
                for name in if matching.is_empty() { std::slice::from_ref(pattern) } else { &matching } {
                    let since = self.inputs.trace_mark();
                    let data = self.render_sls(&mut env_state, name, None, origin.as_ref())?;
                    self.inputs.with_trace(|trace| trace.note_applied(name, origin.as_ref(), &data, since));
                    self.merge(&mut pillar, &data);
                }
            }
        }
        Ok(pillar)
    }

    /// A file's data, merged with that of its includes. `named_at` is the target or the include that names it.
    pub(super) fn render_sls(
        &mut self,
        env_state: &mut EnvironmentState,
        name: &Text,
        defaults: Option<&Rc<Defaults>>,
        named_at: Option<&Origin>,
    ) -> Result<Arc<Map>, Diagnostic> {
        let Some(file) = self.find_sls(env_state.env, name)? else {
            self.check_may_be_missing(env_state, name, named_at)?;
            return Ok(Arc::default());
        };
        let variables = defaults.map(|defaults| &defaults.current);
        let rendered = self.render(&RenderJob {
            sls: name,
            defaults: variables,
            ..RenderJob::new(&file, env_state.env, FileRole::Pillar)
        });
        let rendered = match rendered {
            // Salt also leaves such a file out of the pillar that it names policies after.
            Err(error) if error.kind == ErrorKind::ValueUnknown && self.inputs.is_without_secrets() => {
                Value::Null
            }
            rendered => rendered?,
        };
        if let Some(defaults) = defaults {
            defaults.refuse_change_of_alias()?;
        }
        let mut data = match rendered {
            Value::Map(data) => data,
            empty if !empty.is_truthy() => Arc::default(),
            Value::Str(text) if placeholder::is_in(&text) => {
                Arc::new(placeholder::unknown_mapping(name, text))
            }
            other => {
                let cause =
                    format!("the file renders to {}; make it a mapping of `key: value` lines", other.kind());
                return Err(Diagnostic::at(Some(&file.name.line(1)), cause).with_kind(ErrorKind::DataShape));
            }
        };
        // `make_mut` copies the mapping that the memo shares, so it is called only if there is something to remove.
        let include =
            if data.entry("include").is_some() { Arc::make_mut(&mut data).remove("include") } else { None };
        env_state.rendered.insert(
            name.clone(),
            RenderedSls {
                data: data.clone(),
                defaults: defaults.map(|defaults| defaults.as_written.clone()),
            },
        );
        match include {
            Some(include) => self.with_includes(env_state, data, &include, (name, &file), defaults),
            None => Ok(data),
        }
    }

    /// The file of an SLS name: `a.b` is `a/b.sls` in any root, or else `a/b/init.sls`.
    pub(super) fn find_sls(&self, env: &str, name: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        let path = sls_path(name);
        match self.inputs.file(env, &format!("{path}.sls"))? {
            None => self.inputs.file(env, &format!("{}/init.sls", path.trim_end_matches('/'))),
            found => Ok(found),
        }
    }

    fn why_no_roots(&self) -> &'static str {
        match self.inputs.git_env() {
            Some(_) => "is not this branch's; give each branch a top file for its own",
            None => "has no roots; add it to `pillar_roots`",
        }
    }

    /// Fails for a missing SLS file, unless `ignore_missing` covers it or its environment has no roots.
    fn check_may_be_missing(
        &mut self,
        env_state: &EnvironmentState,
        name: &str,
        named_at: Option<&Origin>,
    ) -> Result<(), Diagnostic> {
        if placeholder::is_in(name) {
            return Err(placeholder::value_unknown().or_at(named_at));
        }
        let env = env_state.env;
        let path = sls_path(name);
        if env_state.top.is_optional(env, name) {
            return Ok(());
        }
        if !self.inputs.has_roots(env)
            || self.inputs.git_env().is_none() && self.settings.roots.get(env).is_some_and(Vec::is_empty)
        {
            let cause = format!(
                "`{name}` is skipped, as in Salt, because the environment `{env}` {}",
                self.why_no_roots()
            );
            self.warnings.insert(Diagnostic::at(named_at, cause));
            return Ok(());
        }
        let cause = format!(
            "no root of the environment `{env}` has the SLS `{name}`; create {path}.sls or {path}/init.sls, or remove it here"
        );
        Err(Diagnostic::at(named_at, cause).with_kind(ErrorKind::MissingFile))
    }
}

/// Turns dots into slashes, and drops leading and repeated ones. No dot is left, so no name can spell `..`.
fn sls_path(name: &str) -> String {
    let mut path = String::with_capacity(name.len());
    for c in name.chars().map(|c| if c == '.' { '/' } else { c }) {
        if c != '/' || !path.is_empty() && !path.ends_with('/') {
            path.push(c);
        }
    }
    path
}
