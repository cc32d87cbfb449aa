//! The JSON and TOML readers, the writers of what is served, and look-ups by key.
#![no_main]

use pillard::value::json::Style;
use pillard::value::{json, lookup, msgpack, toml};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (key, document) = pillard_fuzz::two_parts(text);
    for value in [json::load(document, &|_| None), toml::load(document, &|_| None)].into_iter().flatten() {
        _ = (msgpack::dump(&value), lookup::find(&value, key, ":"));
        for style in [Style::SERVED, Style::PYTHON, Style::PRETTY] {
            if let Ok(written) = json::dump(&value, style) {
                assert_eq!(json::load(&written, &|_| None).unwrap().to_string(), value.to_string());
            }
        }
    }
});
