//! The three YAML readers, and the writer, whose text must read as what was written.
#![no_main]

use pillard::value::yaml::Layout;
use pillard::value::{Value, yaml};

/// Aliases can make a short text stand for more than is worth writing out.
const MAX_WEIGHT: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = (yaml::load(text, &|_| None), yaml::load_yamlex(text, &|_| None));
    let is_small = |value: &Value| value.weight(MAX_WEIGHT) < MAX_WEIGHT;
    let Some(value) = yaml::load_plain(text, &|_| None).ok().filter(is_small) else { return };
    for flow in [None, Some(false), Some(true)] {
        let written = yaml::dump(&value, Layout { flow, ..Layout::default() });
        let again = yaml::load_plain(&written, &|_| None).unwrap();
        assert_eq!(again.to_string(), value.to_string());
    }
});
