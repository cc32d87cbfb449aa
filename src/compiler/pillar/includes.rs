//! Merges the files that an SLS file lists under `include` with the file's own keys.
//!
//! The included files are merged in order and the includer's keys last, unless `pillar_includes_override_sls` is set.
//! Several of Salt's quirks are copied, most with a warning:
//! - An entry without options inherits the `defaults` of the entry before it.
//! - A relative name is also looked up from the root.
//! - A file that was rendered before is not rendered again, so new `defaults` have no effect on it.
//! - The strategy `overwrite` changes the first file's data in place, which later includes of that file see.

use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::Compilation;
use super::defaults::Defaults;
use super::sls::EnvironmentState;
use crate::compiler::render::MAX_PILLAR_BYTES;
use crate::limits;
use crate::tree::File;
use crate::value::merge::{Strategy, nest};
use crate::value::{Diagnostic, Entry, ErrorKind, MAX_DEPTH, Map, Origin, Text, Value};

/// The most levels of includes below a file that the top file names.
const MAX_INCLUDE_DEPTH: usize = 200;

/// One entry of an `include` list.
struct Include<'a> {
    name: &'a str,
    /// This is `None` for an entry that is only a name.
    options: Option<IncludeOptions<'a>>,
    origin: Option<&'a Origin>,
}

struct IncludeOptions<'a> {
    defaults: Option<Rc<Defaults>>,
    key: Option<&'a str>,
}

/// The data of one file, waiting to be merged with that of the includer and its other includes.
struct MergePart<'a> {
    data: Arc<Map>,
    /// The SLS name, if `data` is still the very mapping that is stored for that file. The strategy `overwrite` may
    /// change the stored mapping before this part is merged.
    stored_as: Option<Text>,
    key: Option<&'a str>,
    origin: Option<&'a Origin>,
}

impl Compilation<'_> {
    /// Merges the files that `includer` lists under `include` with its `own` keys.
    pub(super) fn with_includes(
        &mut self,
        env_state: &mut EnvironmentState,
        own: Arc<Map>,
        include: &Entry,
        includer: (&str, &File),
        inherited: Option<&Rc<Defaults>>,
    ) -> Result<Arc<Map>, Diagnostic> {
        let refused = |kind, cause: &str| Diagnostic::at(include.origin.as_ref(), cause).with_kind(kind);
        let items = include.value.as_list().ok_or_else(|| {
            refused(ErrorKind::DataShape, "`include` is not a list; put `- ` before each name, or remove it")
        })?;
        if env_state.depth == MAX_INCLUDE_DEPTH && !items.is_empty() {
            return Err(refused(
                ErrorKind::LimitExceeded,
                &format!(
                    "this include is more than {MAX_INCLUDE_DEPTH} levels below a file that the top file names; flatten the chain"
                ),
            ));
        }
        env_state.depth += 1;
        let origin = include.origin.as_ref();
        let document = [Value::Map(own.clone()), include.value.clone()];
        let mut parts = Vec::new();
        let mut own = MergePart::new(env_state, includer.0, own, None, origin);
        // The `defaults` of the last entry that had options. The outer `None` means that there was no such entry.
        let mut previous_defaults: Option<Option<Rc<Defaults>>> = None;
        for item in items {
            let include = Include::read(item, &document, origin)?;
            match (&include.options, &previous_defaults) {
                (Some(options), _) => previous_defaults = Some(options.defaults.clone()),
                (None, Some(Some(_))) => self.warn(
                    &include,
                    "inherits the `defaults` of the entry before it, as in Salt; put it first",
                ),
                (None, _) => {}
            }
            let defaults = previous_defaults.as_ref().map_or(inherited, Option::as_ref);
            for name in self.resolve(env_state.env, &include, includer)? {
                match self.load_included(env_state, &include, &name, defaults)? {
                    // This is merged at once, since the next include may lead back to this file.
                    Some(part) if self.settings.includes_override_sls => {
                        let data = self.merge_parts(env_state, &[own, part])?;
                        own = MergePart { data, stored_as: None, key: None, origin };
                    }
                    part => parts.extend(part),
                }
            }
        }
        env_state.depth -= 1;
        parts.push(own);
        self.merge_parts(env_state, &parts)
    }

    /// The SLS names that an entry stands for. Salt looks a name up twice, first without its leading dots and then
    /// relative to the includer, and includes the matches of both.
    fn resolve(
        &mut self,
        env: &str,
        include: &Include,
        (includer, file): (&str, &File),
    ) -> Result<Vec<Text>, Diagnostic> {
        let package = if file.name.path.ends_with("/init.sls") {
            Some(includer)
        } else {
            includer.rsplit_once('.').map(|(package, _)| package)
        };
        let resolved = match (include.name.strip_prefix('.'), package) {
            (Some(relative), Some(package)) => format!("{package}.{relative}"),
            (relative, _) => relative.unwrap_or(include.name).to_owned(),
        };
        let from_root = include.name.trim_start_matches('.').replace('/', ".");
        let mut names = self.inputs.sls_names(env, &from_root)?;
        if include.name.starts_with('.') && package.is_some() && !names.is_empty() {
            self.warn(
                include,
                &format!("also brings in `{}` from the root, as in Salt; write it as `{resolved}`", names[0]),
            );
        }
        names.extend(self.inputs.sls_names(env, &resolved)?);
        Ok(if names.is_empty() { vec![resolved.into()] } else { names })
    }

    /// The data of one included file, or `None` if it is empty. The file is rendered unless it has been before.
    fn load_included<'a>(
        &mut self,
        env_state: &mut EnvironmentState,
        include: &Include<'a>,
        name: &Text,
        defaults: Option<&Rc<Defaults>>,
    ) -> Result<Option<MergePart<'a>>, Diagnostic> {
        let key = include.options.as_ref().and_then(|options| options.key);
        let data = match env_state.rendered.get(name) {
            Some(earlier) => {
                let is_same = |given: &Rc<Defaults>| {
                    earlier.defaults.as_ref().is_some_and(|first| first.is_identical(&given.as_written))
                };
                if include.options.is_some() && !defaults.is_none_or(is_same) {
                    self.warn(include, "was rendered before, so these `defaults` are ignored, as in Salt; use a macro instead");
                }
                earlier.data.clone()
            }
            None => self
                .inputs
                .trace_under_key(key, || self.render_sls(env_state, name, defaults, include.origin))?,
        };
        // Only in these cases does including the same data again make the pillar larger.
        if key.is_some() || matches!(self.settings.strategy, Strategy::Aggregate | Strategy::List) {
            let weight = Value::Map(data.clone()).weight(MAX_PILLAR_BYTES);
            self.add_weight(weight)
                .map_err(|cause| Diagnostic::at(include.origin, cause).with_kind(ErrorKind::LimitExceeded))?;
        }
        Ok((!data.is_empty()).then(|| MergePart::new(env_state, name, data, key, include.origin)))
    }

    fn merge_parts(
        &mut self,
        env_state: &mut EnvironmentState,
        parts: &[MergePart],
    ) -> Result<Arc<Map>, Diagnostic> {
        let Some((first, rest)) = parts.split_first() else { return Ok(Arc::default()) };
        let mut merged = first.current_data(env_state)?;
        let mut in_place = first.stored_as.as_ref().filter(|_| first.key.is_none());
        for part in rest {
            let later = part.current_data(env_state)?;
            // Salt overwrites the first part in place, and every other use of that file sees it.
            if let Some(name) = in_place.take().filter(|_| self.settings.strategy == Strategy::Overwrite)
                && let Some(stored) = env_state.rendered.get_mut(name)
            {
                for (key, entry) in later.entries().filter(|(key, _)| merged.get(key).is_some()) {
                    if wraps_mapping(&entry.value, &merged) {
                        let cause =
                            "under `overwrite`, this `key` puts a file's data inside itself; choose another";
                        return Err(Diagnostic::at(part.origin, cause).with_kind(ErrorKind::DataShape));
                    }
                    Arc::make_mut(&mut stored.data).insert_entry(key.clone(), entry.clone());
                }
            }
            self.merge(&mut merged, &later);
            limits::check_job().map_err(|limit| {
                Diagnostic::at(part.origin, limit.to_string()).with_kind(ErrorKind::LimitExceeded)
            })?;
        }
        Ok(merged)
    }

    fn warn(&mut self, include: &Include, problem: &str) {
        self.warnings
            .insert(Diagnostic::at(include.origin, format!("the include `{}` {problem}", include.name)));
    }
}

impl<'a> MergePart<'a> {
    fn new(
        env_state: &EnvironmentState,
        name: &str,
        data: Arc<Map>,
        key: Option<&'a str>,
        origin: Option<&'a Origin>,
    ) -> Self {
        let is_stored = env_state.rendered.get(name).is_some_and(|stored| Arc::ptr_eq(&stored.data, &data));
        Self { data, stored_as: is_stored.then(|| name.into()), key, origin }
    }

    /// The part's data, with any changes that `overwrite` has made to it since, nested under its `key`.
    fn current_data(&self, env_state: &EnvironmentState) -> Result<Arc<Map>, Diagnostic> {
        let stored = self.stored_as.as_ref().and_then(|name| env_state.rendered.get(name));
        let data = stored.map_or(&self.data, |stored| &stored.data).clone();
        let Some(key) = self.key else { return Ok(data) };
        nest(data, &key.split(':').collect::<Vec<_>>(), self.origin).ok_or_else(|| {
            Diagnostic::at(
                self.origin,
                format!("this `key` nests the data more than {MAX_DEPTH} deep; shorten it"),
            )
            .with_kind(ErrorKind::LimitExceeded)
        })
    }
}

/// Whether `value` is that very mapping, or has it under a chain of single keys, as an include's `key` makes.
fn wraps_mapping(value: &Value, map: &Arc<Map>) -> bool {
    let mut chain =
        std::iter::successors(value.as_map(), |outer| outer.iter().exactly_one().ok()?.1.as_map());
    chain.any(|inner| Arc::ptr_eq(inner, map))
}

impl<'a> Include<'a> {
    fn read(
        item: &'a Value,
        document: &[Value; 2],
        list_origin: Option<&'a Origin>,
    ) -> Result<Self, Diagnostic> {
        match (item, item.as_map().and_then(|map| map.entries().next())) {
            (Value::Str(name), _) => Ok(Self { name, options: None, origin: list_origin }),
            (_, Some((Value::Str(name), Entry { value: Value::Map(options), origin }))) => {
                let options = IncludeOptions::read(options, document, origin.as_ref()).map_err(|cause| {
                    Diagnostic::at(origin.as_ref(), cause).with_kind(ErrorKind::DataShape)
                })?;
                Ok(Self { name, options: Some(options), origin: origin.as_ref() })
            }
            _ => Err(Diagnostic::at(
                list_origin,
                "an include is neither a name nor `name: {defaults: ..., key: ...}`; correct it",
            )
            .with_kind(ErrorKind::DataShape)),
        }
    }
}

impl<'a> IncludeOptions<'a> {
    fn read(options: &'a Map, document: &[Value; 2], origin: Option<&Origin>) -> Result<Self, String> {
        let given = |name| options.field(name).filter(|value| value.is_truthy());
        let key = given("key").map(|key| key.as_str().ok_or("`key` is not text; quote it")).transpose()?;
        let defaults = given("defaults").map(|written| Defaults::read(written, document.clone(), origin));
        Ok(Self { defaults: defaults.transpose()?.map(Rc::new), key })
    }
}
