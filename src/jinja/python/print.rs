//! Turns values into text: Python's `str` and `repr`, and the output of `{{ value }}`.
//!
//! The last differs from `str`, because Salt prints dicts in its own way so that YAML can read them back. An
//! `OrderedDict` looks like a plain dict, and a string value with a newline or a tab gets YAML's double quotes.

use std::fmt::Write;

use super::{Dict, Obj, Result, Seq, SeqKind, ViewKind, budget, fail, placeholder};
use crate::value::python::Repr;
use crate::value::{Text, yaml};

/// Python's `str(value)`.
pub fn text(value: &Obj) -> Result<Text> {
    if let Obj::Str(text) | Obj::Markup(text) = value {
        return Ok(text.clone());
    }
    let mut out = String::new();
    Printer { out: &mut out, is_output: false, open: Vec::new() }.text(value)?;
    Ok(out.into())
}

pub fn repr(value: &Obj) -> Result<String> {
    let mut out = String::new();
    Printer { out: &mut out, is_output: false, open: Vec::new() }.repr(value)?;
    Ok(out)
}

/// Appends what `{{ value }}` gives. It differs from [`text`] in the values of dicts.
pub fn output(value: &Obj, out: &mut String) -> Result<()> {
    Printer { out, is_output: true, open: Vec::new() }.text(value)
}

/// Returns the value's text, escaped for HTML. `Markup` is returned unchanged.
pub fn escaped(value: &Obj) -> Result<String> {
    if let Obj::Markup(markup) = value {
        return Ok(markup.to_string());
    }
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
    Ok(entities.iter().fold(text(value)?.to_string(), |text, (plain, entity)| text.replace(plain, entity)))
}

struct Printer<'a> {
    out: &'a mut String,
    /// Whether this is the output of `{{ value }}`, rather than Python's `str` or `repr`.
    is_output: bool,
    /// The containers being printed, to notice one that holds itself.
    open: Vec<usize>,
}

impl Printer<'_> {
    fn text(&mut self, value: &Obj) -> Result<()> {
        match value.reject_strict_undefined()? {
            Obj::Undefined(_) => Ok(()),
            Obj::Str(text) | Obj::Markup(text) => self.push(text),
            Obj::Object(object) => self.push(&object.text()?),
            Obj::Dict(dict) if self.is_output => {
                self.in_container(value, "", |printer| printer.dict(dict, Self::text))
            }
            _ => self.repr(value),
        }
    }

    fn repr(&mut self, value: &Obj) -> Result<()> {
        match value {
            Obj::Undefined(_) => self.push("Undefined"),
            Obj::Markup(text) => {
                self.wrapped("Markup(", |printer| printer.repr(&Obj::Str(text.clone())), ")")
            }
            Obj::Seq(seq) => self.in_container(value, "[...]", |printer| printer.seq(seq)),
            Obj::Dict(dict) if dict.is_aggregate.get() && !self.is_output => {
                fail!(
                    Unsupported,
                    "pillard does not support making text of a dict that was merged by `aggregate`; use `| json`"
                )
            }
            Obj::Dict(dict) if dict.is_ordered.get() && !self.is_output => {
                self.in_container(value, "...", |printer| {
                    let pairs = Obj::View(ViewKind::Items, dict.clone()).to_vec()?;
                    if pairs.is_empty() {
                        printer.push("OrderedDict()")
                    } else {
                        printer.items("OrderedDict([", &pairs, "])")
                    }
                })
            }
            Obj::Dict(dict) => self.in_container(value, "{...}", |printer| printer.dict(dict, Self::repr)),
            Obj::View(kind, _) => {
                let open = ["dict_keys([", "dict_values([", "dict_items(["][*kind as usize];
                // Salt's own way of printing dicts does not reach into a view.
                let mut plain = Printer { out: self.out, is_output: false, open: self.open.clone() };
                budget::descend(|| plain.items(open, &value.to_vec()?, "])"))
            }
            Obj::Object(object) if placeholder::is_placeholder(value) => self.repr(&Obj::Str(object.text()?)),
            Obj::Object(object) => fail!("{} cannot be printed inside a list or dict", object.kind()),
            scalar => {
                let before = self.out.len();
                _ = write!(self.out, "{}", Repr(&scalar.scalar().unwrap_or_default()));
                self.spend_since(before)
            }
        }
    }

    fn seq(&mut self, seq: &Seq) -> Result<()> {
        let items: Vec<Obj> = seq.items().iter().cloned().collect();
        match seq.kind {
            SeqKind::List => self.items("[", &items, "]"),
            SeqKind::Tuple | SeqKind::Group => {
                self.items("(", &items, if items.len() == 1 { ",)" } else { ")" })
            }
            SeqKind::Set if items.is_empty() => self.push("set()"),
            SeqKind::Set => self.items("{", &items, "}"),
            SeqKind::Range { start, stop, step: 1 } => self.push(&format!("range({start}, {stop})")),
            SeqKind::Range { start, stop, step } => self.push(&format!("range({start}, {stop}, {step})")),
            SeqKind::Generator => {
                fail!("a generator cannot be printed, and Salt would print its address; add `| list`")
            }
        }
    }

    fn items(&mut self, open: &str, items: &[Obj], close: &str) -> Result<()> {
        self.wrapped(open, |printer| printer.separated(items, Self::repr), close)
    }

    fn dict(&mut self, dict: &Dict, write_other: fn(&mut Self, &Obj) -> Result<()>) -> Result<()> {
        let write_pair = |printer: &mut Self, (key, value): &(Obj, Obj)| {
            printer.wrapped("", |printer| printer.repr(key), ": ")?;
            match value.as_str() {
                // Python's escapes mean nothing in YAML's single quotes, so Salt uses double ones.
                Some(text) if printer.is_output && text.contains(['\n', '\r', '\t']) => {
                    printer.push(&yaml::double_quoted(text))
                }
                Some(_) => printer.repr(value),
                None => write_other(printer, value),
            }
        };
        self.wrapped("{", |printer| printer.separated(&dict.pairs()?, write_pair), "}")
    }

    fn separated<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T) -> Result<()>) -> Result<()> {
        for (at, item) in items.iter().enumerate() {
            self.wrapped(if at == 0 { "" } else { ", " }, |printer| write(printer, item), "")?;
        }
        Ok(())
    }

    fn wrapped(
        &mut self,
        open: &str,
        write: impl FnOnce(&mut Self) -> Result<()>,
        close: &str,
    ) -> Result<()> {
        self.out.push_str(open);
        write(self)?;
        self.push(close)
    }

    /// Runs `write` for the contents of a container. In `str` and `repr`, one that holds itself is shown as
    /// `if_repeated` the second time.
    fn in_container(
        &mut self,
        container: &Obj,
        if_repeated: &str,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let address = container.address().unwrap_or_default();
        if !self.is_output && self.open.contains(&address) {
            return self.push(if_repeated);
        }
        self.open.push(address);
        let written = budget::descend(|| write(self));
        self.open.pop();
        written
    }

    fn push(&mut self, text: &str) -> Result<()> {
        let before = self.out.len();
        self.out.push_str(text);
        self.spend_since(before)
    }

    fn spend_since(&self, len_before: usize) -> Result<()> {
        budget::check_text(self.out.len())?;
        budget::spend(1 + (self.out.len() - len_before) / 16)
    }
}
