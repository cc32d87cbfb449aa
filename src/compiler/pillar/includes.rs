//! An SLS file's `include`, with Salt's quirks.

use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::Compilation;
use super::defaults::Defaults;
use super::sls::AuthContext;
use crate::compiler::render::MAX_PILLAR_BYTES;
use crate::limits;
use crate::tree::File;
use crate::value::merge::{Strategy, nest};
use crate::value::{Diagnostic, Entry, ErrorKind, Map, Origin, Text, Value};

const MAX_INCLUDE_DEPTH: usize = 200;

/// One item of the list.
struct Include<'a> {
    name: &'a str,
    /// `None` for a bare name.
    options: Option<Options<'a>>,
    origin: Option<&'a Origin>,
}

struct Options<'a> {
    defaults: Option<Rc<Defaults>>,
    key: Option<&'a str>,
}

/// A file's data on its way into the includer's.
struct Part<'a> {
    data: Arc<Map>,
    /// The file whose own keys these are, if no merge has copied them. `overwrite` may yet change them.
    own_keys_of: Option<Text>,
    key: Option<&'a str>,
    origin: Option<&'a Origin>,
}

impl Compilation<'_> {
    /// Merges the files that `includer` lists under `include` with its `own` keys.
    pub(super) fn with_includes(
        &mut self,
        pass: &mut AuthContext,
        own: Arc<Map>,
        include: &Entry,
        includer: (&str, &File),
        inherited: Option<&Rc<Defaults>>,
    ) -> Result<Arc<Map>, Diagnostic> {
        let refused = |kind, cause: &str| Diagnostic::at(include.origin.as_ref(), cause).with_kind(kind);
        let items = include.value.as_list().ok_or_else(|| {
            refused(ErrorKind::DataShape, "`include` is not a list; put `- ` before each name, or remove it")
        })?;
        if pass.depth == MAX_INCLUDE_DEPTH {
            return Err(refused(
                ErrorKind::LimitExceeded,
                "includes nest more than 200 files deep; flatten them",
            ));
        }
        pass.depth += 1;
        let origin = include.origin.as_ref();
        let document = [Value::Map(own.clone()), include.value.clone()];
        let (mut parts, mut own) = (Vec::new(), Part::new(pass, includer.0, own, None, origin));
        let mut previous: Option<Option<Rc<Defaults>>> = None;
        for item in items {
            let include = Include::read(item, &document, origin)?;
            match (&include.options, &previous) {
                (Some(options), _) => previous = Some(options.defaults.clone()),
                (None, Some(Some(_))) => self.warn(
                    &include,
                    "inherits the `defaults` of the entry before it, as in Salt; put it first",
                ),
                (None, _) => {}
            }
            let defaults = previous.as_ref().map_or(inherited, Option::as_ref);
            for name in self.resolve(pass.env, &include, includer)? {
                match self.included(pass, &include, &name, defaults)? {
                    // At once, since the next include may lead back to this file.
                    Some(part) if self.settings.includes_override_sls => {
                        let data = self.merge_parts(pass, &[own, part])?;
                        own = Part { data, own_keys_of: None, key: None, origin };
                    }
                    part => parts.extend(part),
                }
            }
        }
        pass.depth -= 1;
        parts.push(own);
        self.merge_parts(pass, &parts)
    }

    /// Salt looks a name up twice, without its leading dots and then as resolved, and merges both finds.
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

    fn included<'a>(
        &mut self,
        pass: &mut AuthContext,
        include: &Include<'a>,
        name: &Text,
        defaults: Option<&Rc<Defaults>>,
    ) -> Result<Option<Part<'a>>, Diagnostic> {
        let key = include.options.as_ref().and_then(|options| options.key);
        let data = match pass.rendered.get(name) {
            Some(earlier) => {
                let is_same = |given: &Rc<Defaults>| {
                    earlier.defaults.as_ref().is_some_and(|first| first.is_identical(&given.as_written))
                };
                if include.options.is_some() && !defaults.is_none_or(is_same) {
                    self.warn(include, "was rendered before, so these `defaults` are ignored, as in Salt; use a macro instead");
                }
                earlier.data.clone()
            }
            None => self.inputs.nesting(key, || self.render_sls(pass, name, defaults, include.origin))?,
        };
        // Otherwise, merging the same data again leaves the pillar as large as it was.
        if key.is_some() || matches!(self.settings.strategy, Strategy::Aggregate | Strategy::List) {
            let weight = Value::Map(data.clone()).weight(MAX_PILLAR_BYTES);
            self.grow(weight)
                .map_err(|cause| Diagnostic::at(include.origin, cause).with_kind(ErrorKind::LimitExceeded))?;
        }
        Ok((!data.is_empty()).then(|| Part::new(pass, name, data, key, include.origin)))
    }

    fn merge_parts(&mut self, pass: &mut AuthContext, parts: &[Part]) -> Result<Arc<Map>, Diagnostic> {
        let Some((first, rest)) = parts.split_first() else { return Ok(Arc::default()) };
        let mut merged = first.as_it_is_now(pass)?;
        let mut in_place = first.own_keys_of.as_ref().filter(|_| first.key.is_none());
        for part in rest {
            let later = part.as_it_is_now(pass)?;
            // Salt overwrites the first part in place, and every other use of that file sees it.
            if let Some(name) = in_place.take().filter(|_| self.settings.strategy == Strategy::Overwrite)
                && let Some(stored) = pass.rendered.get_mut(name)
            {
                for (key, entry) in later.entries().filter(|(key, _)| merged.get(key).is_some()) {
                    if holds(&entry.value, &merged) {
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

    fn warn(&mut self, include: &Include, complaint: &str) {
        self.warnings
            .insert(Diagnostic::at(include.origin, format!("the include `{}` {complaint}", include.name)));
    }
}

impl<'a> Part<'a> {
    fn new(
        pass: &AuthContext,
        name: &str,
        data: Arc<Map>,
        key: Option<&'a str>,
        origin: Option<&'a Origin>,
    ) -> Self {
        let is_own = pass.rendered.get(name).is_some_and(|stored| Arc::ptr_eq(&stored.data, &data));
        Self { data, own_keys_of: is_own.then(|| name.into()), key, origin }
    }

    fn as_it_is_now(&self, pass: &AuthContext) -> Result<Arc<Map>, Diagnostic> {
        let stored = self.own_keys_of.as_ref().and_then(|name| pass.rendered.get(name));
        let data = stored.map_or(&self.data, |stored| &stored.data).clone();
        let Some(key) = self.key else { return Ok(data) };
        nest(data, &key.split(':').collect::<Vec<_>>(), self.origin).ok_or_else(|| {
            Diagnostic::at(self.origin, "this `key` nests the data more than 200 deep; shorten it")
                .with_kind(ErrorKind::LimitExceeded)
        })
    }
}

/// Whether `value` is that very mapping, or has it under a chain of single keys, as `key` makes.
fn holds(value: &Value, map: &Arc<Map>) -> bool {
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
                let options = Options::read(options, document, origin.as_ref()).map_err(|cause| {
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

impl<'a> Options<'a> {
    fn read(options: &'a Map, document: &[Value; 2], origin: Option<&Origin>) -> Result<Self, String> {
        let given = |name| options.field(name).filter(|value| value.is_truthy());
        let key = given("key").map(|key| key.as_str().ok_or("`key` is not text; quote it")).transpose()?;
        let defaults = given("defaults").map(|written| Defaults::read(written, document.clone(), origin));
        Ok(Self { defaults: defaults.transpose()?.map(Rc::new), key })
    }
}
