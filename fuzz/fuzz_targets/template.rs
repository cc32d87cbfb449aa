//! A whole SLS file: its shebang and `#jinja2:` header, and Jinja's lexer, parser and evaluator.
#![no_main]

libfuzzer_sys::fuzz_target!(|source: &[u8]| pillard_fuzz::render(source, Default::default()));
