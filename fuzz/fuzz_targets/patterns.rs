//! The rewriter of Python's regular expressions, and globs, paths and addresses.
#![no_main]

use pillard::pattern::address::Address;
use pillard::pattern::regex::{Flags, Regex};
use pillard::pattern::{glob, path};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (pattern, text) = pillard_fuzz::two_parts(input);
    let flags = Flags {
        ignore_case: text.starts_with('i'),
        multiline: text.contains('\n'),
        anchored: text.starts_with('a'),
    };
    _ = Regex::new(pattern, flags).and_then(|regex| regex.search(text, 0));
    assert!(!glob::matches(pattern, text) || text.starts_with(glob::literal_prefix(pattern)));
    if let Some(below) = path::below_root(pattern) {
        assert!(!below.starts_with('/') && below.split('/').all(|step| step != ".."));
    }
    _ = (
        path::split(&path::normalize(pattern)),
        Address::parse(pattern).map(|address| address.network().to_string()),
    );
});
