//! Placeholders stand for the answers of sources that a compile must not ask, as in a review.
//!
//! A placeholder is a text such as `⟦vault.read_secret|secret/db⟧`, which says what was asked. It can be printed
//! into YAML like any word, and so two pillars differ exactly where they would have asked for different things. When
//! an expression gives such a text, it becomes a [`Placeholder`] object. A key of that, a filter on it or a sum with
//! it is another placeholder. Whatever needs the real value, such as an `if` or a loop, fails with
//! [`ErrorKind::ValueUnknown`].
//!
//! A mapping that has unknown keys, as after an external pillar, holds their placeholders under [`UNKNOWN_KEYS`].
//!
//! All of this is off unless [`in_use_while`] turns it on, so that an ordinary pillar may hold any text.

use std::cell::Cell;
use std::hash::Hash;
use std::rc::Rc;

use itertools::Itertools;

use super::{Args, Dict, Error, Obj, Object, Result, SeqKind, error, print};
use crate::value::{ErrorKind, Fingerprint, Map, Text, Value};

const START: char = '⟦';
const END: char = '⟧';

/// The key under which a mapping lists the look-ups that would have added keys to it.
pub const UNKNOWN_KEYS: &str = "⟦looked up⟧";

/// The first part of the placeholder for a key that may not exist.
const MAYBE_MISSING: &str = "key";

const MAX_SHOWN_CHARS: usize = 120;

thread_local! {
    static ARE_IN_USE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with placeholders turned on or off.
pub fn in_use_while<T>(are_in_use: bool, work: impl FnOnce() -> T) -> T {
    let outer = ARE_IN_USE.replace(are_in_use);
    let result = work();
    ARE_IN_USE.set(outer);
    result
}

pub fn are_in_use() -> bool {
    ARE_IN_USE.get()
}

/// The placeholder for what `parts` describe. If they cannot be shown in full, it ends in a hash of them.
pub fn new(parts: &[&str]) -> Text {
    // These characters need no quotes anywhere in YAML or JSON, and no writer breaks a line at them.
    let is_plain = |c: &char| c.is_alphanumeric() || "|./_-@=+*".contains(*c);
    let described = parts.join("|");
    let shown: String = described.chars().filter(is_plain).take(MAX_SHOWN_CHARS).collect();
    if shown == described {
        return format!("{START}{shown}{END}").into();
    }
    format!("{START}{shown}|{}{END}", short_hash(parts)).into()
}

/// A part for [`new`] that tells requests apart without showing them.
pub fn short_hash(hidden: impl Hash) -> String {
    Fingerprint::of(hidden).to_string()[..8].into()
}

/// The placeholder for the result of a call.
pub fn of_call(callee: &str, args: &Args) -> Result<Obj> {
    let positional = args.positional.iter().map(print::text);
    let named = args.named.iter().map(|(name, value)| Ok(format!("{name}={}", print::text(value)?).into()));
    let arguments: Vec<Text> = positional.chain(named).try_collect()?;
    let parts = arguments.iter().map(|text| text.trim_matches([START, END]));
    Ok(Obj::object(Placeholder(new(&Vec::from_iter([callee].into_iter().chain(parts))))))
}

/// Rewrites each line of YAML that holds only a placeholder as an [`UNKNOWN_KEYS`] entry, so that the text parses. A
/// template makes such a line when it prints a looked-up mapping in block style. Returns `None` if there is none.
pub fn with_lines_as_keys(yaml: &str) -> Option<String> {
    let is_alone = |line: &str| is_placeholder(&recognize(line.trim().into()));
    let as_keys = |line: &str| match line.split_once(START) {
        Some((indent, _)) if is_alone(line) => format!("{indent}{UNKNOWN_KEYS}: {{lines: {}}}", line.trim()),
        _ => line.to_owned(),
    };
    (is_in(yaml) && yaml.lines().any(is_alone)).then(|| yaml.lines().map(as_keys).join("\n"))
}

/// A mapping whose keys are not known. `name` tells it from others that are merged with it.
pub fn unknown_mapping(name: &str, placeholder: Text) -> Map {
    Map::from_iter([(UNKNOWN_KEYS, Map::from_iter([(name, Value::Str(placeholder))]).into())])
}

/// Whether `text` has a placeholder somewhere in it.
pub fn is_in(text: &str) -> bool {
    are_in_use() && text.contains(START)
}

/// Turns a text that is nothing but a placeholder into the object.
pub fn recognize(value: Obj) -> Obj {
    let is_placeholder = |text: &str| {
        let inner = text.strip_prefix(START).and_then(|rest| rest.strip_suffix(END));
        inner.is_some_and(|inner| !inner.contains(START)) && text != UNKNOWN_KEYS
    };
    match value {
        Obj::Str(text) if are_in_use() && is_placeholder(&text) => Obj::object(Placeholder(text)),
        other => other,
    }
}

pub fn is_placeholder(value: &Obj) -> bool {
    value.downcast::<Placeholder>().is_some()
}

/// Whether `value` is a placeholder, or a text with one in it.
pub fn is_unknown(value: &Obj) -> bool {
    is_placeholder(value) || value.as_str().is_some_and(is_in)
}

pub fn require_known(value: &Obj) -> Result<()> {
    if is_unknown(value) { Err(value_unknown()) } else { Ok(()) }
}

pub fn value_unknown() -> Error {
    error!(ValueUnknown, "what happens here depends on a value that is looked up")
}

/// Calls a function that has no effects. If that needs the real value of a placeholder, the result is another.
pub fn call_or_derive(callee: &str, args: Args, call: impl FnOnce(Args) -> Result<Obj>) -> Result<Obj> {
    if !are_in_use() {
        return call(args);
    }
    // A generator is read now, since it would otherwise fail where its arguments are no longer known.
    let result = call(args.clone()).and_then(|result| match result.as_seq(SeqKind::Generator) {
        Some(_) => Obj::generator(result.to_vec()?),
        None => Ok(result),
    });
    match result {
        Err(error) if error.kind == ErrorKind::ValueUnknown => of_call(callee, &args).or(Err(error)),
        // The real key may be missing, and a default would then apply. So the arguments become part of the placeholder.
        Ok(result) if is_of_unknown_key(&result) => {
            let (positional, named) = (args.positional.iter(), args.named.iter().map(|(_, value)| value));
            let arguments = Obj::list(positional.chain(named).cloned().collect())?;
            of_call(MAYBE_MISSING, &Args::of([result, short_hash(print::repr(&arguments)?).as_str().into()]))
        }
        result => result,
    }
}

/// The placeholder for a key that a look-up might have added. `unknown` stands for that look-up.
pub(super) fn of_unknown_key(key: &Obj, unknown: Obj) -> Result<Obj> {
    of_call(MAYBE_MISSING, &Args::of([key.clone(), unknown]))
}

fn is_of_unknown_key(value: &Obj) -> bool {
    let callee = |Placeholder(text): &Placeholder| text.split([START, '|']).nth(1) == Some(MAYBE_MISSING);
    value.downcast().is_some_and(callee)
}

/// Whether a filter would measure, cut or change the text of a placeholder that is inside `value`. Those that only
/// quote, indent or parse a text keep it as it is.
pub fn is_misread_by_filter(name: &str, value: &Obj) -> bool {
    const KEEPING: &str = "d default indent json load_json load_text load_yaml safe string tojson trim \
        yaml yaml_dquote yaml_encode yaml_squote";
    value.as_str().is_some_and(is_in) && !KEEPING.split(' ').any(|keeping| keeping == name)
}

impl Dict {
    /// The placeholders of the look-ups that would have added keys to this dict.
    pub(super) fn unknown_keys(&self) -> Result<Option<Obj>> {
        if are_in_use() { self.get_known(&UNKNOWN_KEYS.into()) } else { Ok(None) }
    }
}

struct Placeholder(Text);

impl Placeholder {
    fn derive(&self, args: &Args) -> Result<Obj> {
        of_call(self.0.trim_matches([START, END]), args)
    }
}

impl Object for Placeholder {
    fn kind(&self) -> &'static str {
        "a value that is looked up"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        self.derive(&Args::of([name.into()])).map(Some)
    }

    fn call(self: Rc<Self>, args: Args) -> Result<Obj> {
        self.derive(&args)
    }

    fn delegate(&self, kind: &str, name: &str, args: &dyn Fn() -> Args) -> Option<Result<Obj>> {
        let args = args();
        let after_self = |first: Obj| {
            Args { positional: args.positional[1..].into(), named: args.named.clone() }.after(first)
        };
        Some(match (kind, name) {
            // The renderer `json` needs the quotes that these filters put around a text.
            ("filter", "json" | "tojson") => return None,
            ("filter", _) => self.derive(&after_self(name.into())),
            ("operator", "item") => {
                self.derive(&Args::of(args.positional[1..].to_vec())).and_then(|item| Obj::list(vec![item]))
            }
            ("operator", "add" | "sub" | "mul" | "truediv" | "floordiv" | "mod" | "pow") => {
                of_call(name, &args)
            }
            _ => Err(value_unknown()),
        })
    }

    fn as_plain_data(&self) -> Option<Result<Obj>> {
        Some(Ok(Obj::Str(self.0.clone())))
    }

    fn text(&self) -> Result<Text> {
        Ok(self.0.clone())
    }
}
