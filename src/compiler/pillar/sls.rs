//! Renders the SLS files that the top file gave a minion, and merges them in order.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Compilation;
use super::defaults::Defaults;
use super::top::{Assigned, Top};
use crate::compiler::render::{Job, Role};
use crate::pattern::glob;
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, Map, Origin, Text, Value};

/// The work on one environment's files.
pub(super) struct AuthContext<'a> {
    pub env: &'a str,
    top: &'a Top,
    /// An `include` of one of these merges its data again, and does not render it.
    pub rendered: HashMap<Text, Rendered>,
    /// How many files are in the middle of their includes.
    pub depth: usize,
}

pub(super) struct Rendered {
    /// The file's own keys, without those of its includes.
    pub data: Arc<Map>,
    pub defaults: Option<Arc<Map>>,
}

impl Compilation<'_> {
    pub(super) fn merge_sls_files(&mut self, assigned: &Assigned, top: &Top) -> Result<Arc<Map>, Diagnostic> {
        let mut pillar = Arc::default();
        for (env, patterns) in assigned {
            let mut pass = AuthContext { env, top, rendered: HashMap::default(), depth: 0 };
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
                for name in if matching.is_empty() { std::slice::from_ref(pattern) } else { &matching } {
                    let since = self.inputs.trace_mark();
                    let data = self.render_sls(&mut pass, name, None, origin.as_ref())?;
                    self.inputs.with_trace(|trace| trace.note_applied(name, origin.as_ref(), &data, since));
                    self.merge(&mut pillar, &data);
                }
            }
        }
        Ok(pillar)
    }

    /// A file's data with that of its includes. `named_at` is the line that asks for it.
    pub(super) fn render_sls(
        &mut self,
        pass: &mut AuthContext,
        name: &Text,
        defaults: Option<&Rc<Defaults>>,
        named_at: Option<&Origin>,
    ) -> Result<Arc<Map>, Diagnostic> {
        let Some(file) = self.find_sls(pass.env, name)? else {
            return self.excuse_missing(pass, name, named_at).map(|()| Arc::default());
        };
        let variables = defaults.map(|defaults| &defaults.current);
        let rendered =
            self.render(&Job { sls: name, defaults: variables, ..Job::new(&file, pass.env, Role::Pillar) })?;
        if let Some(defaults) = defaults {
            defaults.refuse_change_of_alias()?;
        }
        let mut data = match rendered {
            Value::Map(data) => data,
            empty if !empty.is_truthy() => Arc::default(),
            other => {
                let cause =
                    format!("the file renders to {}; make it a mapping of `key: value` lines", other.kind());
                return Err(Diagnostic::at(Some(&file.name.line(1)), cause).with_kind(ErrorKind::DataShape));
            }
        };
        let include =
            data.entry("include").is_some().then(|| Arc::make_mut(&mut data).remove("include")).flatten();
        pass.rendered.insert(
            name.clone(),
            Rendered { data: data.clone(), defaults: defaults.map(|defaults| defaults.as_written.clone()) },
        );
        match include {
            Some(include) => self.with_includes(pass, data, &include, (name, &file), defaults),
            None => Ok(data),
        }
    }

    /// `a.b` is `a/b.sls` in any root, or else `a/b/init.sls`. No name can spell `..`.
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

    fn excuse_missing(
        &mut self,
        pass: &AuthContext,
        name: &str,
        named_at: Option<&Origin>,
    ) -> Result<(), Diagnostic> {
        let (env, path) = (pass.env, sls_path(name));
        if pass.top.is_optional(env, name) {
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

fn sls_path(name: &str) -> String {
    let mut path = String::with_capacity(name.len());
    for c in name.chars().map(|c| if c == '.' { '/' } else { c }) {
        if c != '/' || !path.is_empty() && !path.ends_with('/') {
            path.push(c);
        }
    }
    path
}
