//! A short run of `tools/differential`, which compares pillard with real Salt on generated files and sites.

use std::process::Command;

#[test]
fn generated_files_and_sites_give_salts_answers() {
    let output = Command::new("tools/with-salt")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("PYTHONPATH", "tools")
        .args(["python", "-m", "differential", env!("CARGO_BIN_EXE_pillard")])
        .output()
        .unwrap();
    let [report, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && report.contains(" equal"), "{report}{errors}");
}
