//! The arguments of a call, and how they bind to a Python signature. Each filter, test and function binds its own, by
//! the parameter names that it has in Jinja2 or Salt.

use super::{Obj, Result, error, fail};
use crate::value::{ConfidentialName, Text};

#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Obj>,
    pub named: Vec<(Text, Obj)>,
}

impl Args {
    pub fn of(positional: impl IntoIterator<Item = Obj>) -> Self {
        Self { positional: positional.into_iter().collect(), named: Vec::new() }
    }

    /// Binds to `f(required..., optional=...)`. An optional argument that is None counts as left out.
    pub fn bind<const R: usize, const O: usize>(
        self,
        required: [&str; R],
        optional: [&str; O],
    ) -> Result<([Obj; R], [Option<Obj>; O])> {
        let (required, optional) = self.bind_keeping_none(required, optional)?;
        Ok((required, optional.map(|argument| argument.filter(|value| !value.is_none()))))
    }

    /// Like [`Args::bind`], for a signature in which None differs from the default.
    pub fn bind_keeping_none<const R: usize, const O: usize>(
        mut self,
        required: [&str; R],
        optional: [&str; O],
    ) -> Result<([Obj; R], [Option<Obj>; O])> {
        if self.positional.len() > R + O {
            fail!("it takes at most {} arguments, and was given {}", R + O, self.positional.len());
        }
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let mut next = |name: &str| positional.next().or_else(|| self.take(name));
        let mut missing = None;
        let required = required.map(|name| {
            next(name).unwrap_or_else(|| {
                missing.get_or_insert(error!("the argument `{name}` is missing"));
                Obj::None
            })
        });
        let optional = optional.map(next);
        if let Some((name, _)) = self.named.first() {
            fail!("the argument `{}` is unknown, or given twice", ConfidentialName(name));
        }
        missing.map_or(Ok((required, optional)), Err)
    }

    /// Fails if there is any argument.
    pub fn none(self) -> Result<()> {
        self.bind([], []).map(|_| ())
    }

    /// Binds to a signature with one required parameter.
    pub fn one(self, name: &str) -> Result<Obj> {
        self.bind([name], []).map(|([only], [])| only)
    }

    /// Binds to `f(*args)`, and so refuses keyword arguments.
    pub fn all_positional(self) -> Result<Vec<Obj>> {
        match self.named.first() {
            Some((name, _)) => fail!("the argument `{}` is unknown", ConfidentialName(name)),
            None => Ok(self.positional),
        }
    }

    /// Removes and returns the keyword arguments that are not in `known`, as `**kwargs` would collect them.
    pub fn take_all_but(&mut self, known: &[&str]) -> Vec<(Text, Obj)> {
        self.named.extract_if(.., |(name, _)| !known.contains(&name.as_str())).collect()
    }

    /// Inserts `first` before the other arguments, which turns a filter's arguments into those of its Python
    /// function.
    pub fn after(mut self, first: Obj) -> Self {
        self.positional.insert(0, first);
        self
    }

    /// Removes and returns the keyword argument `name`.
    pub fn take(&mut self, name: &str) -> Option<Obj> {
        let at = self.named.iter().position(|(given, _)| given == name)?;
        Some(self.named.remove(at).1)
    }
}

/// Reads an optional argument, with its default.
pub trait Optional {
    fn flag_or(&self, default: bool) -> Result<bool>;
    fn int_or(&self, default: i64) -> Result<i64>;
    fn str_or<'a>(&'a self, default: &'a str) -> Result<&'a str>;
}

impl Optional for Option<Obj> {
    fn flag_or(&self, default: bool) -> Result<bool> {
        self.as_ref().map_or(Ok(default), Obj::is_truthy)
    }

    fn int_or(&self, default: i64) -> Result<i64> {
        self.as_ref().map_or(Ok(default), Obj::expect_int)
    }

    fn str_or<'a>(&'a self, default: &'a str) -> Result<&'a str> {
        self.as_ref().map_or(Ok(default), Obj::expect_str)
    }
}
