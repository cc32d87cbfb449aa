//! Warns of unquoted scalars that YAML 1.1 reads in a way that their author may not expect, such as `NO`, `22:22` and
//! `1.10`.

use super::libyaml::{Event, Parser};
use super::scalar::implied_type;

/// Returns the line and message of each warning, up to the first syntax error. No message quotes the value, which may
/// be a secret.
pub fn lints(text: &str) -> Vec<(u32, String)> {
    let mut parser = Parser::new(text);
    let mut found = Vec::new();
    loop {
        match parser.next_event() {
            Err(_) | Ok((Event::StreamEnd, _)) => return found,
            Ok((Event::Scalar { properties, text, is_plain: true }, line)) if properties.tag.is_none() => {
                if let Some(what) = lint(&text) {
                    found.push((line, format!("YAML 1.1 reads {what}")));
                }
            }
            Ok(_) => {}
        }
    }
}

fn lint(text: &str) -> Option<&'static str> {
    let unsigned = text.trim_start_matches(['-', '+']);
    let is_small_number = |digits: &str| (1..=3).contains(&digits.len()) && digits.parse::<f64>().is_ok();
    let fraction = unsigned.split_once('.').map_or("", |(_, fraction)| fraction);
    Some(match implied_type(text) {
        "bool" if !["true", "false"].contains(&&*text.to_lowercase()) => {
            "yes, no, on and off as booleans; write true or false, or quote the word"
        }
        "int" | "float" if text.contains(':') => "digits with a colon as one number in base 60; quote them",
        "int" if matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]) => {
            "this as a number, which loses its leading zero; quote it"
        }
        "float" if fraction.len() > 1 && fraction.ends_with('0') && !text.contains(['e', 'E']) => {
            "this as a number, which loses its last zero; quote it if it is a version"
        }
        "str" if text == "None" => "None as text; write null, or print the value with `| json`",
        "str"
            if unsigned
                .split_once(['e', 'E'])
                .is_some_and(|(a, b)| is_small_number(a) && is_small_number(b)) =>
        {
            "an exponent without a dot and a sign as text; write it as in 1.0e+3, or quote it"
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unquoted_traps_are_named() {
        for trap in ["NO", "on", "22:22", "0644", "-010", "1.10", "1e3", "None", "{yes: 1}", "[a, off]"] {
            assert_eq!(Vec::from_iter(lints(&format!("\na: {trap}")).iter().map(|it| it.0)), [2], "{trap}");
        }
        for plain in
            ["true", "'no'", "!!str no", "0", "0.5", "1.0", "0x10", "8080:80", "1.10.0", "12e34567", "none"]
        {
            assert_eq!(lints(&format!("a: {plain}")), [], "{plain}");
        }
    }
}
