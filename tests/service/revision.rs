//! `Pillar-Revision` follows what a pillar has read, and nothing else.

use crate::support::{Server, Site};

fn revision(server: &Server, id: &str) -> String {
    server.pillar(id).header("pillar-revision").to_owned()
}

#[test]
fn it_changes_with_each_kind_of_input_and_only_for_those_who_read_it() {
    let site = Site::new(&[
        ("base/top.sls", "base: {'*': [{{ grains.id }}]}"),
        ("base/web1.sls", "a: {{ grains.get('os') }}"),
        ("base/web2.sls", "a: 1"),
        ("stack/stack.cfg", "{{ minion_id }}.yml"),
        ("stack/web1.yml", "b: 1"),
    ]);
    site.write_rooted(
        "master.yaml",
        "pillar_roots: {__env__: ['@ROOT@/__env__']}\next_pillar: [stack: '@ROOT@/stack/stack.cfg']",
    );
    let server = site.serve();
    server.report("web1", "{}");
    let other = revision(&server, "web2");
    let changes: [(&str, &dyn Fn(), bool); 6] = [
        ("a stack file", &|| site.write("stack/web1.yml", "b: 2"), true),
        ("a comment", &|| site.write("base/web1.sls", "a: {{ grains.get('os') }}  # note"), true),
        ("a grain", &|| _ = server.report("web1", r#"{"os": "Debian"}"#), true),
        ("an unread grain", &|| _ = server.report("web1", r#"{"os": "Debian", "uptime": 5}"#), false),
        ("an unread file", &|| site.write("base/unused.sls", "a: 1"), false),
        ("an unknown environment", &|| _ = server.get("/minions/web1/pillar?pillarenv=nowhere"), false),
    ];
    for (what, change, is_read) in changes {
        let before = revision(&server, "web1");
        change();
        assert_eq!(revision(&server, "web1") != before, is_read, "{what}");
        assert_eq!(revision(&server, "web2"), other, "{what}");
    }
    assert_eq!(revision(&site.serve(), "web2"), other, "another server gives the same");
}

#[test]
fn it_changes_with_the_output_of_a_command() {
    let site = Site::with_sls("a: {{ salt.cmd.run('cat @ROOT@/unwatched') }}");
    site.write("unwatched", "1");
    let server = site.serve();
    let before = revision(&server, "web1");
    assert_eq!(revision(&server, "web1"), before);
    site.write("unwatched", "2");
    assert_ne!(revision(&server, "web1"), before);
}
