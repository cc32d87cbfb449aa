//! Keeps the rule of `docs/architecture.md` that imports point down.

use std::fs;
use std::path::{Path, PathBuf};

const TOP_DOWN: [&str; 16] = [
    "cli", "http", "client", "auth", "inspect", "fleet", "pillar", "render", "target", "inputs", "source",
    "cluster", "config", "value", "pattern", "meter",
];

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn no_module_imports_one_above_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let modules = fs::read_dir(&src).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(modules.count(), TOP_DOWN.len(), "a module has no place in the order");
    for (level, module) in TOP_DOWN.iter().enumerate() {
        for file in files_in(&src.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let above = TOP_DOWN[..level].iter().find(|above| text.contains(&format!("crate::{above}")));
            assert_eq!(above, None, "{} imports upwards", file.display());
        }
    }
}
