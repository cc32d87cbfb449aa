//! Keeps the generated ends of the manual's pages equal to the code.

const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib docs -->\n";

pub fn check(page: &str, expected: &str) {
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(&path).unwrap();
    let (prose, generated) = text.split_once(MARKER).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, MARKER, expected].concat()).unwrap();
    }
    assert!(generated == expected, "{page} is out of date; run `UPDATE_DOCS=1 cargo test --lib docs`");
}
