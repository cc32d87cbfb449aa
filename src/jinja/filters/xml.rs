//! Salt's `xml` filter. A dict's scalars become attributes, and its lists and dicts become elements.

use crate::jinja::python::{Obj, Result, budget, error, fail, print};

pub(super) fn document(value: &Obj) -> Result<Obj> {
    // Salt makes a root element of each top-level key in turn, so only the last one remains.
    let (name, content) = value.expect_dict()?.pairs()?.pop().ok_or_else(|| error!("the dict is empty"))?;
    if content.is_list() {
        fail!("a document has one root; put the list into a dict");
    }
    let mut out = String::from("<?xml version=\"1.0\" ?>\n");
    write_element(&mut out, &name, &content, 0)?;
    Obj::markup(out)
}

fn write_element(out: &mut String, key: &Obj, content: &Obj, depth: usize) -> Result<()> {
    budget::check_text(out.len())?;
    if content.is_list() {
        return match content.to_vec()? {
            // Salt indexes the second character of each string, and so fails on a shorter one.
            items if items.is_empty() => fail!("an empty list cannot be written; leave its key out"),
            // Salt looks at the second character of each.
            items
                if items[0].as_str().is_some()
                    && items.iter().any(|item| item.as_str().is_none_or(|text| text.chars().count() < 2)) =>
            {
                fail!("Salt takes a list of text only if each has two characters or more; use dicts")
            }
            items => {
                items.iter().try_for_each(|item| budget::descend(|| write_element(out, key, item, depth)))
            }
        };
    }
    let name = checked_name(key)?;
    let indent = " ".repeat(depth);
    out.extend([&indent, "<", name]);
    let mut text = String::new();
    let mut children = Vec::new();
    match content {
        Obj::Dict(dict) => {
            for (key, value) in dict.pairs()? {
                if value.is_list() || matches!(value, Obj::Dict(_)) {
                    children.push((key, value));
                } else {
                    out.extend([" ", checked_name(&key)?, "=\"", &escaped(&value)?, "\""]);
                }
            }
        }
        _ if content.as_str().is_some() || content.as_float().is_some() => {
            text = escaped(content)?.replace("\r\n", "\n").replace('\r', "\n")
        }
        _ => return Err(content.unexpected("text, a number, a list or a dict")),
    }
    if text.is_empty() && children.is_empty() {
        out.push_str("/>\n");
        return Ok(());
    }
    out.extend([">", if children.is_empty() { &text } else { "\n" }]);
    for (key, value) in &children {
        budget::descend(|| write_element(out, key, value, depth + 1))?;
    }
    out.extend([if children.is_empty() { "" } else { &indent }, "</", name, ">\n"]);
    Ok(())
}

fn checked_name(key: &Obj) -> Result<&str> {
    let name = key.expect_str()?;
    let is_valid = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if is_valid { Ok(name) } else { fail!("a key is not a name in XML; use letters, digits and `_-.`") }
}

fn escaped(value: &Obj) -> Result<String> {
    let text = print::text(value)?;
    if text.contains(|c| c < ' ' && !matches!(c, '\t' | '\n' | '\r')) {
        fail!("XML cannot hold a control character; remove it");
    }
    Ok(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"))
}
