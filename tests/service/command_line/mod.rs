//! `pillard compile`, and what it shares with the other commands.

mod escaping;
mod grains_files;
mod inventories;
mod unknown_grains;

use std::process::Stdio;

use serde_json::json;

use crate::support::{Run, Site, assert_mentions};

/// As `salt '*' grains.items --out=json` prints it, with the sentences after the second cut off.
const NO_RETURN_JSON: &str = "{\n    \"dead1\": \"Minion did not return. [No response]\\nThe minions\"\n}\n";

/// As Windows PowerShell's `>` saves it.
fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn site_with_inventory() -> Site {
    let site = Site::with_sls("os: {{ grains.os }}\nports: [80, '443']")
        .configure("pillard: {inventory: inventory.yaml, inventory_complete: true}");
    site.write("inventory.yaml", "web2: {os: Rocky}\nodd: {}\nweb1: {os: Debian}\n");
    site
}

#[test]
fn grains_come_from_the_inventory_or_from_a_file() {
    let site = site_with_inventory();
    assert_eq!(site.compile(&["--key", "os", "web1"]).json(), "Debian");
    site.write("grains.yaml", "os: Arch");
    assert_eq!(
        site.compile(&["--grains", "grains.yaml", "--output", "yaml", "web1"]).stdout,
        "os: Arch\nports:\n- 80\n- '443'\n"
    );
    site.compile(&["--key", "nothing", "web1"]).refuses_with(&["no key \"nothing\""]);
    site.compile(&["--pillarenv", "nowhere", "web1"]).refuses_with(&["\"nowhere\""]);
}

#[test]
fn all_prints_a_line_for_each_minion_and_fails_if_any_does() {
    let run = site_with_inventory().compile(&["--all", "--output", "json", "--key", "os"]);
    assert_eq!(
        run.stdout,
        "{\"id\":\"web2\",\"pillar\":\"Rocky\"}\n{\"id\":\"web1\",\"pillar\":\"Debian\"}\n"
    );
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stderr, &["error: odd: ", "main.sls:1"]);
    Site::with_sls("a: 1").compile(&["--all"]).refuses_with(&["needs an inventory"]);
}

#[test]
fn a_file_that_cannot_be_read_fails_only_the_minions_that_use_it() {
    let site = site_with_inventory();
    site.write("pillar/top.sls", "base: {web1: ['ma*'], web2: ['hu*']}");
    std::fs::File::create(site.path("pillar/huge.sls")).unwrap().set_len(65 << 20).unwrap();
    let error = ["huge.sls", "larger than 64 MiB"];
    // One minion's files are read as they are used, and a fleet's beforehand.
    assert_eq!(site.compile(&["--key", "os", "web1"]).json(), "Debian");
    site.compile(&["web2"]).refuses_with(&error);
    let all = site.compile(&["--all"]);
    assert_mentions(&all.stdout, &["Debian"]);
    assert_mentions(&all.stderr, &error);
}

#[test]
fn config_may_be_the_folder_that_has_the_file_master() {
    let site = Site::with_sls("a: 1");
    site.write("etc/master", "");
    site.write("etc/master.d/roots.conf", "pillar_roots: {base: [../pillar]}");
    let compile = |folder| Run::of(&mut site.pillard(&["compile", "-c", folder, "web1"]));
    assert_eq!(compile("etc/").json(), json!({"a": 1}));
    compile("pillar").refuses_with(&["pillar: this folder has no file `master`", "--root"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    let site = site_with_inventory();
    for args in [
        &[][..],
        &["--all", "web1"],
        &["--root", "pillar", "web1"],
        &["--delimiter", "", "web1"],
        &["--saltenv", "../x", "web1"],
    ] {
        assert_eq!(site.compile(args).code, Some(2), "{args:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let site = Site::with_sls("a: 1");
    let run = Run::of(site.pillard(&["compile", "--root", "pillar", "web1"]).stdout(Stdio::from(writer)));
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
}

#[test]
fn files_saved_on_windows_give_the_same_pillar() {
    let files = [
        ("master.yaml", "pillar_roots:\n  base: [pillar]\npillard:\n  inventory: inventory.json\n"),
        ("inventory.json", "{\"web1\":\n  {\"os\": \"Debian\"}}\n"),
        ("pillar/top.sls", "{% set name = 'main' %}\nbase:\n  '*': [{{ name }}, data]\n"),
        (
            "pillar/main.sls",
            "{% import_yaml 'motd.yaml' as motd %}\nos: {{ grains.os }}\nmotd: {{ motd.text | json }}\n",
        ),
        ("pillar/motd.yaml", "text: |-\n  one\n  two\n"),
        ("pillar/data.sls", "#!json\n{\"n\": 1}\n"),
    ];
    let site = Site::new(&[]);
    files.iter().for_each(|(name, text)| {
        site.write(name, format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")))
    });
    assert_eq!(site.compile(&["web1"]).json(), json!({"os": "Debian", "motd": "one\ntwo", "n": 1}));
    site.write("pillar/main.sls", b"a: 1\nb: caf\xe9\n");
    site.compile(&["web1"]).refuses_with(&["main.sls:2", "UTF-8"]);
}
