//! Grains, ids and environments come from the minion, and are only ever text.

use serde_json::json;

use crate::support::{Site, assert_mentions};

#[test]
fn a_grain_an_id_or_an_environment_is_never_rendered() {
    let site = Site::with_sls(
        "{% import_text 'inner.txt' as inner %}said: {{ [grains.x, grains.id, opts.saltenv, inner | string] | json }}",
    );
    site.write("pillar/inner.txt", "{{ 1 }}");
    let server = site.serve();
    server.report("%7B%7B7%7D%7D", r#"{"x": "{{ 7 * 7 }}"}"#);
    let pillar = server.get("/minions/%7B%7B7%7D%7D/pillar?saltenv=%7B%7B8%7D%7D").json();
    assert_eq!(pillar["said"], json!(["{{ 7 * 7 }}", "{{7}}", "{{8}}", "1"]));
}

#[test]
fn a_template_cannot_be_led_to_run_a_grain_or_to_leave_a_folder() {
    for (sls, harmless, hostile) in [
        ("a: {{ salt.cmd.shell('echo ' ~ grains.x) }}", "ok", "$(touch @ROOT@/ran)"),
        ("a: {{ salt['cmd.run']('echo ' ~ salt.grains.get('x') | lower) }}", "ok", "X; touch @ROOT@/ran"),
        (r#"a: {{ salt.cmd.run("echo '" ~ grains.x ~ "'") }}"#, "ok", "'; touch @ROOT@/ran; '"),
        (
            "a: {{ salt.slsutil.renderer(string='a: ' ~ grains.x).a }}",
            "ok",
            "{{ salt.cmd.run('touch @ROOT@/ran') }}",
        ),
        (r#"a: {{ salt.cmd.shell("echo \"'" ~ grains.x ~ "'\"") }}"#, "ok", "$(touch @ROOT@/ran)"),
        ("#!jinja|jinja|yaml\na: {{ grains.x }}", "ok", "{{ salt.cmd.run('touch @ROOT@/ran') }}"),
        ("a: {{ salt.file.read('@ROOT@/keys/' ~ grains.x) }}", "ok", "../master.yaml"),
    ] {
        let site = Site::with_sls(sls);
        site.write("keys/ok", "ok");
        let server = site.serve();
        server.report("web1", &json!({"x": harmless, "unread": "echo ok; x"}).to_string());
        assert_eq!(server.pillar("web1").json()["a"], "ok", "{sls}");
        server.report(
            "web1",
            &json!({"x": hostile.replace("@ROOT@/", site.path("").to_str().unwrap())}).to_string(),
        );
        assert_mentions(
            &server.pillar("web1").problem(422, "compile-failed").to_string(),
            &["main.sls", "the reported grain"],
        );
        assert!(!site.path("ran").exists());
    }
}

#[test]
fn an_id_or_an_environment_reaches_a_shell_only_in_quotes() {
    let site = Site::with_sls("a: {{ salt.cmd.shell('echo ' ~ grains.id ~ opts.saltenv) | json }}");
    let server = site.serve();
    assert_mentions(server.get("/minions/a;id/pillar?saltenv=b").text(), &["422", "the minion's id"]);
    assert_mentions(server.get("/minions/a/pillar?saltenv=$(id)").text(), &["422", "the environment"]);
    site.write("pillar/main.sls", "a: {{ salt.cmd.shell('echo ' ~ grains.id | quote) | json }}");
    assert_eq!(server.pillar("a;id").json()["a"], "a;id");
}

#[test]
fn a_grain_never_leads_an_sls_name_an_import_or_a_stack_out_of_its_root() {
    let files = [
        ("outside.sls", "leak: 1"),
        ("pillar/roles/web.sls", "role: web"),
        ("stack/stack.cfg", "{{ __grains__.x }}"),
    ];
    for (top, sls, config) in [
        ("base: {'*': ['{{ grains.x }}']}", "", ""),
        ("base: {'*': [main]}", "include: ['{{ grains.x }}']", ""),
        ("base: {'*': [main]}", "{% include grains.x %}", ""),
        ("base: {'*': [main]}", "{% import_yaml './' ~ grains.x as data %}{{ data | json }}", ""),
        (
            "base: {'*': [main]}",
            "{{ salt.cp.get_file_str('salt://' ~ grains.x) }}",
            "file_roots: {base: [pillar]}",
        ),
        ("base: {'*': [main]}", "a: 1", "ext_pillar: [stack: stack/stack.cfg]"),
    ] {
        let site = Site::new(&[&files[..], &[("pillar/top.sls", top), ("pillar/main.sls", sls)]].concat())
            .configure(config);
        let (server, absolute) = (site.serve(), site.path("outside").display().to_string());
        for way_out in [
            "../outside",
            "roles/../../outside",
            "...outside",
            "..outside",
            "../*",
            &absolute,
            "salt://../outside",
        ] {
            for name in [way_out.to_owned(), format!("{way_out}.sls")] {
                server.report("web1", &json!({"x": name}).to_string());
                assert!(!server.pillar("web1").text().contains("leak"), "{sls}: {name}");
            }
        }
    }
}

#[test]
fn status_says_where_a_reported_grain_decides_who_gets_a_file() {
    let site = Site::new(&[
        (
            "pillar/top.sls",
            "base:\n  '*': [plain, by_include, by_import]\n  'G@role:db': [plain]\n  'G@team:a': [plain]\n{% if grains.get('tier') %}{% endif %}",
        ),
        ("pillar/plain.sls", "{% import 'lib.jinja' as lib %}os: {{ grains.get('os') }}"),
        ("pillar/by_include.sls", "a: 1\ninclude: [{{ grains.get('site', 'plain') }}]"),
        ("pillar/by_import.sls", "{% include grains.get('rack', 'lib') ~ '.jinja' %}"),
        ("pillar/lib.jinja", ""),
        ("inventory.yaml", "declared: {role: web}"),
    ]);
    let site = site.configure("pillard: {inventory: inventory.yaml, trusted_grains: [team]}");
    let server = site.serve();
    ["declared", "free"].iter().for_each(|id| _ = server.report(id, "{}"));
    let decisions = || {
        let listed = server.status()["decided_by_reported_grains"].as_array().unwrap().clone();
        let name = |file: &serde_json::Value| file.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        Vec::from_iter(listed.iter().map(|it| json!([name(&it["file"]), it["line"], it["grain"], it["ids"]])))
    };
    let both = ["declared", "free"];
    assert_eq!(
        decisions(),
        [
            json!(["by_import.sls", null, "rack", both]),
            json!(["by_include.sls", 2, "site", both]),
            json!(["top.sls", null, "tier", both]),
            json!(["top.sls", 3, "role", ["free"]])
        ]
    );
    server.report("declared", r#"{"role": "web"}"#);
    site.write("inventory.yaml", "declared: {}");
    assert_eq!(decisions()[3], json!(["top.sls", 3, "role", both]));
}
