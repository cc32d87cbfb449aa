//! Files and folders that functions and external pillars read are watched like the roots.

use std::thread;

use serde_json::{Value, json};

use crate::freshness::open_files::assert_unfinished;
use crate::support::{Site, SlowWriter, TOP, assert_mentions};

/// Changes a file five times under a running server, and expects each change in the very next read.
#[track_caller]
fn follows_edits(site: &Site, file: &str, text: &str, key: &str) {
    let server = site.serve();
    for n in 0..5 {
        site.write(file, text.replace('N', &n.to_string()));
        let reply = server.get(&format!("/minions/web1/pillar?key={key}"));
        assert_eq!(reply.json().to_string().trim_matches('"'), n.to_string(), "{file}");
    }
    let compiles = server.count("compiles");
    server.pillar("web1").json();
    assert_eq!((server.count("compiles"), server.count("volatile_minions")), (compiles, 0), "{file}");
}

#[test]
fn an_edit_of_a_file_that_a_function_reads_shows_at_once() {
    for (expression, file, text) in [
        ("salt.file.read('@ROOT@/data/n')", "data/n", "N"),
        ("salt.cp.get_file_str('salt://n')", "states/n", "N"),
        ("salt.defaults.get('app:n')", "states/app/defaults.yaml", "n: N"),
        ("salt.slsutil.renderer('@ROOT@/data/n.sls').n", "data/n.sls", "n: {{ N }}"),
        ("salt.slsutil.renderer(string='{% include \"n.yaml\" %}').n", "states/n.yaml", "n: N"),
        ("salt.hashutil.base64_encodefile('@ROOT@/data/n') | base64_decode", "data/n", "N"),
        (
            "range(5) | map('string') | map('sha256') | list | method_call('index', '@ROOT@/n' | file_hashsum)",
            "n",
            "N",
        ),
    ] {
        let site =
            Site::with_sls(&format!("n: {{{{ {expression} }}}}")).configure("file_roots: {base: [states]}");
        follows_edits(&site, file, text, "n");
    }
}

#[test]
fn an_edit_under_file_tree_or_stack_shows_at_once() {
    let tree = || {
        Site::with_only_external(
            &[],
            "ext_pillar: [file_tree: {root_dir: '@ROOT@/tree', template: true, render_default: jinja}]",
        )
    };
    follows_edits(&tree(), "tree/hosts/web1/a/n", "{{ N }}\n", "a:n");
    let stack = |config| {
        Site::with_only_external(
            &[("stack/stack.cfg", config), ("stack/a.yml", "n: {% include 'n.jinja' ignore missing %}")],
            "ext_pillar: [stack: stack/stack.cfg]",
        )
    };
    follows_edits(&stack("*.yml"), "stack/b.yml", "n: N", "n");
    follows_edits(&stack("a.yml"), "stack/n.jinja", "N", "n");
    follows_edits(&stack("{{ minion_id }}/own.yml"), "stack/web1/own.yml", "n: N", "n");
    let site = stack("");
    (0..5).for_each(|n| site.write(&format!("stack/{n}.yml"), format!("n: {n}")));
    follows_edits(&site, "stack/stack.cfg", "N.yml", "n");
}

#[test]
fn an_edit_that_only_the_second_pillar_reads_shows_at_once() {
    let site = Site::new(&[
        ("pillar/top.sls", TOP),
        ("pillar/main.sls", "n: {{ salt['pillar.items'](pillarenv='dev').n }}"),
        ("dev/top.sls", "dev: {'*': [shared]}"),
        ("master.yaml", "pillar_roots: {base: [pillar], dev: [dev]}\npillarenv: base"),
    ]);
    follows_edits(&site, "dev/shared.sls", "n: N", "n");
}

#[test]
fn files_that_come_and_go_show_at_once() {
    let site = Site::with_sls(
        "{% set d = '@ROOT@/data' %}
exists: {{ [salt.file.file_exists(d ~ '/sub/a'), salt.file.directory_exists(d), salt.pillar.file_exists('x.txt')] }}
found: {{ salt.file.find(d, type='f', print='name') }}
listed: {{ salt.file.readdir(d)[2:] if salt.file.directory_exists(d) else [] }}",
    );
    let server = site.serve();
    let expect = |exists: [bool; 3], found: &[&str], listed: &[&str]| {
        assert_eq!(server.pillar("web1").json(), json!({"exists": exists, "found": found, "listed": listed}));
    };
    expect([false; 3], &[], &[]);
    site.write("data/sub/a", "");
    site.write("pillar/x.txt", "");
    expect([true; 3], &["a"], &["sub"]);
    site.write("data/sub/deeper/b", "");
    expect([true; 3], &["a", "b"], &["sub"]);
    site.rename("data/sub", "data/moved");
    expect([false, true, true], &["a", "b"], &["moved"]);
    site.remove("data");
    expect([false, false, true], &[], &[]);
}

#[test]
fn only_the_minion_that_reads_a_file_is_compiled_again() {
    let site = Site::with_sls("key: {{ salt.file.read('@ROOT@/keys/' ~ grains.id) }}")
        .configure("ext_pillar: [file_tree: '@ROOT@/tree']");
    let ids = ["a", "b", "c"];
    ids.iter().for_each(|id| site.write(&format!("keys/{id}"), "old"));
    site.write("tree/hosts/a/x", "old");
    let server = site.serve();
    let read_all = || ids.map(|id| server.pillar(id).json());
    read_all();
    for (file, key) in [("keys/a", "key"), ("tree/hosts/a/x", "x")] {
        let before = server.count("compiles");
        site.write("keys/unread", file);
        site.write("next", "new");
        site.rename("next", file);
        assert_eq!(read_all()[0][key], "new");
        assert_eq!(server.count("compiles") - before, 1);
    }
}

#[test]
fn a_stack_file_renders_once_for_the_minions_that_give_it_the_same() {
    let site = Site::with_only_external(
        &[("stack/stack.cfg", "a.yml\nb.yml"), ("stack/a.yml", "a: 1"), ("stack/b.yml", "b: {{ stack.a }}")],
        "ext_pillar: [stack: stack/stack.cfg]",
    );
    let server = site.serve();
    (0..5).for_each(|n| assert_eq!(server.pillar(&format!("web{n}")).json(), json!({"a": 1, "b": 1})));
    assert_eq!(server.count("renders"), 3);
}

#[test]
fn a_file_that_is_being_written_is_never_served_in_part() {
    let site = Site::with_sls("key: {{ salt.file.read('@ROOT@/key') }}");
    let server = site.serve();
    // In the first round nothing has read the file yet, so it is not watched.
    for start in ["first", "next"] {
        let mut writer = SlowWriter::open(site.path("key"));
        writer.write(start);
        assert_unfinished(server.pillar("web1"), "key");
        writer.close_with("-whole");
        assert_eq!(server.pillar("web1").json()["key"], format!("{start}-whole"));
    }
}

#[test]
fn a_swapped_link_never_mixes_a_root_with_a_file_read_for_the_first_time() {
    const RELEASES: usize = 60;
    let site = Site::new(&[]);
    site.write("master.yaml", "pillar_roots: {base: [current]}");
    for n in 0..RELEASES {
        site.write(&format!("r{n}/top.sls"), TOP);
        site.write_rooted(
            &format!("r{n}/main.sls"),
            &format!("both: [{n}, {{{{ salt.file.read('@ROOT@/current/f{n}') }}}}]"),
        );
        (0..RELEASES).for_each(|file| site.write(&format!("r{n}/f{file}"), n.to_string()));
    }
    site.link("current", "r0");
    let server = site.serve();
    let read = || {
        let both: Value = server.pillar("web1").json()["both"].clone();
        assert_eq!(both[0], both[1]);
    };
    for n in 1..RELEASES {
        thread::scope(|scope| {
            scope.spawn(read);
            site.link("current", &format!("r{n}"));
        });
    }
}

#[test]
fn a_file_that_the_kernel_makes_up_is_volatile() {
    let site = Site::with_sls("id: {{ salt.file.read('/proc/sys/kernel/random/uuid') }}");
    let server = site.serve();
    assert_ne!(server.pillar("web1").json(), server.pillar("web1").json());
    assert_mentions(&server.status()["volatile"].to_string(), &["/proc", "main.sls"]);
}

#[test]
fn what_salt_passes_over_in_silence_is_warned_of_for_every_minion() {
    let site = Site::with_sls("a: {{ salt.match.pillar('a:b') }}")
        .configure("ext_pillar: [stack: absent.cfg, file_tree: '@ROOT@/absent', file_tree: relative]");
    let server = site.serve();
    ["a", "b"].iter().for_each(|id| assert_eq!(server.pillar(id).json(), json!({"a": false})));
    let warnings = server.status()["warnings"].clone();
    assert_mentions(
        &warnings.to_string(),
        &["finds nothing in the pillar", "absent.cfg", "is not a folder", "without a pillarenv"],
    );
    assert!(warnings.as_array().unwrap().iter().all(|warning| warning["minions"] == 2), "{warnings}");
}
