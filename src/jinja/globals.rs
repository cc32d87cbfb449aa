//! The functions that every template has. To add one, add an arm to [`find`].

use std::cell::Cell;
use std::rc::Rc;

use super::python::methods::dict;
use super::python::{Args, Dict, Obj, Object, Result, SeqKind, error, fail, print};
use crate::limits::with_commas;
use crate::value::Confidential;

/// The globals that pillard does not support. `lipsum` makes filler text, `show_full_context` dumps Python objects,
/// and `ifelse` fails in Salt's pillars too.
pub const REFUSED: [&str; 3] = ["lipsum", "show_full_context", "ifelse"];

pub fn find(name: &str) -> Option<Obj> {
    let function: fn(Args) -> Result<Obj> = match name {
        "dict" => return Some(Obj::object(DictType { is_ordered: false })),
        "odict" => return Some(Obj::object(DictType { is_ordered: true })),
        "range" => range,
        "namespace" => |args| new_dict(args).map(|attributes| Obj::object(Namespace(attributes))),
        "cycler" => cycler,
        "joiner" => joiner,
        "raise" => |args| {
            fail!(Raised, "the template raised an error: {}", Confidential(print::text(&args.one("msg")?)?))
        },
        _ if REFUSED.contains(&name) => {
            let refusal =
                error!(Unsupported, "pillard does not support `{name}`; compute the value another way");
            return Some(Obj::function(move |_| Err(refusal.clone())));
        }
        _ => return None,
    };
    Some(Obj::function(function))
}

fn range(args: Args) -> Result<Obj> {
    // Salt renders in Jinja2's sandbox, which has this limit.
    const MAX_LEN: usize = 100_000;
    let numbers = args.all_positional()?.iter().map(Obj::expect_int).collect::<Result<Vec<_>>>()?;
    let (start, stop, step) = match numbers[..] {
        [stop] => (0, stop, 1),
        [start, stop] => (start, stop, 1),
        [start, stop, step] if step != 0 => (start, stop, step),
        _ => fail!("`range` takes one to three whole numbers, and a step other than zero"),
    };
    let steps = std::iter::successors(Some(start), |at| at.checked_add(step));
    let items: Vec<_> = steps
        .take_while(|&at| if step > 0 { at < stop } else { at > stop })
        .take(MAX_LEN + 1)
        .map(Obj::Int)
        .collect();
    if items.len() > MAX_LEN {
        fail!(LimitExceeded, "`range` is limited to {} numbers, as in Salt", with_commas(MAX_LEN));
    }
    Obj::seq(SeqKind::Range { start, stop, step }, items)
}

fn new_dict(args: Args) -> Result<Rc<Dict>> {
    let created = Dict::new();
    dict::update(&created, args)?;
    Ok(created)
}

/// The global `dict` or `odict`. It is not a plain function, because templates also call `dict.fromkeys`.
struct DictType {
    is_ordered: bool,
}

impl Object for DictType {
    fn kind(&self) -> &'static str {
        "a function"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        Ok((name == "fromkeys").then(|| Obj::function(dict::from_keys)))
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(self: Rc<Self>, args: Args) -> Result<Obj> {
        let created = new_dict(args)?;
        created.is_ordered.set(self.is_ordered);
        Ok(Obj::Dict(created))
    }
}

/// The result of `namespace()`, which is the only kind of value whose attributes `set` can assign.
pub struct Namespace(Rc<Dict>);

impl Namespace {
    pub fn set(&self, name: &str, value: Obj) -> Result<()> {
        self.0.insert(name.into(), value)
    }
}

impl Object for Namespace {
    fn kind(&self) -> &'static str {
        "a namespace"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        self.0.get(&name.into())
    }
}

fn cycler(args: Args) -> Result<Obj> {
    let items = args.all_positional()?;
    if items.is_empty() {
        fail!("`cycler` needs values to cycle through");
    }
    Ok(Obj::object(Cycler { len: items.len(), items: Obj::tuple(items)?, at: Cell::new(0) }))
}

struct Cycler {
    items: Obj,
    len: usize,
    at: Cell<usize>,
}

impl Cycler {
    fn item(&self, at: usize) -> Obj {
        self.items.as_seq(SeqKind::Tuple).and_then(|items| items.get(at)).unwrap_or_default()
    }
}

impl Object for Cycler {
    fn kind(&self) -> &'static str {
        "a cycler"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        Ok(Some(match name {
            "current" => self.item(self.at.get()),
            "items" => self.items.clone(),
            "next" => Obj::function(move |args| {
                args.none()?;
                let current = self.at.get();
                self.at.set((current + 1) % self.len);
                Ok(self.item(current))
            }),
            "reset" => Obj::function(move |args| {
                args.none()?;
                self.at.set(0);
                Ok(Obj::None)
            }),
            _ => return Ok(None),
        }))
    }
}

fn joiner(args: Args) -> Result<Obj> {
    let ([], [separator]) = args.bind([], ["sep"])?;
    let separator = Obj::Str(separator.as_ref().map_or(Ok(", ".into()), print::text)?);
    let is_used = Cell::new(false);
    Ok(Obj::function(move |args| {
        args.none()?;
        Ok(if is_used.replace(true) { separator.clone() } else { "".into() })
    }))
}
