//! JSON Schemas in the tree, which refuse a pillar that breaks one.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{SECRET, Site, assert_mentions};

const SCHEMAS: &str = "pillar/pillard-schemas.yaml";
const WEB_SCHEMA: &str = "\
'web*':
  required: [nginx]
  properties:
    nginx:
      properties:
        port: {type: integer, maximum: 65535}
        sites: {type: array, minItems: 1}
";

fn site() -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {'*': [common]}"),
        ("pillar/common.sls", "nginx:\n  port: 80\n  sites: [a]"),
        (SCHEMAS, WEB_SCHEMA),
        ("inventory.yaml", "{web1: {os: Debian}, web2: {os: Rocky}, db1: {os: Debian}}"),
    ])
    .configure("pillard: {inventory: inventory.yaml}")
}

/// Why `web1` is refused under this file of schemas, with this pillar. It is empty if it is not.
fn refusal(site: &Site, schemas: &str, pillar: &str) -> String {
    site.write_rooted(SCHEMAS, schemas);
    site.write("pillar/common.sls", pillar);
    let run = site.compile(&["web1"]);
    assert_eq!(run.code, Some(i32::from(run.stdout.is_empty())), "{run:?}");
    if run.stdout.is_empty() { run.stderr } else { String::new() }
}

#[test]
fn a_bad_value_is_refused_for_the_targeted_minions_alone_and_is_never_shown() {
    let site = site();
    let server = site.serve();
    assert_eq!(server.pillar("web1").json()["nginx"]["port"], 80);
    site.write("pillar/common.sls", "nginx:\n  port: marker-value\n  sites: [a]");
    let problem = server.pillar("web1").problem(422, "schema-violation");
    assert_mentions(
        problem["detail"].as_str().unwrap(),
        &["`nginx:port`", "rule `type`", "common.sls:2", "schemas.yaml:6"],
    );
    assert_eq!(problem["line"], 2);
    server.get("/minions/web1/pillar?key=nginx:sites").problem(422, "schema-violation");
    assert_eq!(server.pillar("db1").json()["nginx"]["port"], "marker-value");
    assert_eq!(server.count("failing_minions"), 2);
    let shown = [
        problem.to_string(),
        server.status().to_string(),
        server.get("/rollout").text().into(),
        site.compile(&["web1"]).stderr,
    ];

    // An edit of the schemas counts from the next read, like any other.
    site.write(SCHEMAS, WEB_SCHEMA.replace("type: integer", "type: [integer, string]"));
    server.pillar("web1").json();
    site.write(SCHEMAS, WEB_SCHEMA.replace("'web*'", "G@os:Debian"));
    assert_eq!(["web1", "web2", "db1"].map(|id| server.pillar(id).status), [422, 200, 422]);
    site.remove(SCHEMAS);
    server.pillar("web1").json();
    site.write(SCHEMAS, WEB_SCHEMA);
    server.pillar("web1").problem(422, "schema-violation");
    assert!(!(shown.concat() + &server.stop()).contains("marker"));
}

#[test]
fn a_minion_is_told_only_that_a_schema_is_broken() {
    let site = site().configure(&format!("pillard: {{token_secret: {SECRET}}}"));
    site.write("pillar/common.sls", "nginx: {port: text}");
    let reply = site.serve().get_as(&site.token("--minion", "web1"), "/minions/web1/pillar");
    reply.problem(422, "schema-violation");
    assert!(!reply.text().contains("nginx") && !reply.text().contains("common.sls"));
}

#[test]
fn check_and_diff_report_it_before_the_merge() {
    let site = site();
    site.commit(".");
    site.write("pillar/common.sls", "nginx:\n  port: 80\n  sites: []");
    site.write(SCHEMAS, format!("{WEB_SCHEMA}  requried: [a]\n"));
    assert_snapshot!("check", site.transcript("check"));
    assert_snapshot!("diff", site.transcript("diff --against HEAD"));

    // A new schema can break a pillar that has not changed.
    site.git(".", &["checkout", "."]);
    site.write(SCHEMAS, format!("{WEB_SCHEMA}db*: {{required: [db]}}\nmail*: {{}}"));
    assert_mentions(
        &site.run("diff --against HEAD").stdout,
        &["Broken for 1 minion: db1", "`db` is missing"],
    );
    site.write("pillar/common.sls", "nginx: {}\ndb: 1");
    assert_mentions(&site.run("check").stdout, &["the target `mail*` matches no known minion"]);
    site.rename(SCHEMAS, "pillar/pillard-schemas.yml");
    assert_mentions(&site.run("check").stdout, &["this file checks nothing", "pillard-schemas.yml"]);
}

#[test]
fn each_rule_names_the_key_and_no_value() {
    let site = site();
    let cases = [
        ("{required: [b]}", "a: {}", "`a:b` is missing"),
        ("{additionalProperties: false}", "a: {b: marker}", "`a:b` is not allowed"),
        ("{items: {type: integer}}", "a: [1, marker]", "`a:1` is text"),
        ("{enum: [marker-1]}", "a: marker", "rule `enum`"),
        ("{const: marker-1}", "a: marker", "rule `const`"),
        ("{pattern: '^x'}", "a: marker", "rule `pattern`"),
        ("{format: ipv4}", "a: marker", "not in the format ipv4"),
        ("{anyOf: [{type: integer}, {const: x}]}", "a: marker", "rule `anyOf`"),
        ("{properties: {443: {type: string}}}", "a: {443: 1}", "`a:443` is a number"),
        ("{properties: {'b/c~': {type: string}}}", "a: {b/c~: 1}", "`a:b/c~` is a number"),
        ("{uniqueItems: true}", "a: [marker, marker]", "the same item twice"),
        ("{type: integer}", "a: true", "not of the type integer"),
        ("false", "a: marker", "`a` is not allowed"),
    ];
    for (schema, pillar, words) in cases {
        let message = refusal(&site, &format!("'*': {{properties: {{a: {schema}}}}}"), pillar);
        assert_mentions(&message, &[words, "pillard-schemas.yaml:1"]);
        assert!(!message.contains("marker"), "{message}");
    }
}

#[test]
fn a_ref_reads_files_of_the_roots_and_follows_their_edits() {
    let site = site();
    site.write(SCHEMAS, "'*': {$ref: schemas/all.json}");
    site.write(
        "pillar/schemas/all.json",
        r#"{"properties": {"nginx": {"$ref": "../my%20web.yaml#/$defs/nginx"}}}"#,
    );
    site.write("pillar/my web.yaml", "$defs:\n  nginx:\n    required: [port]");
    let server = site.serve();
    server.pillar("web1").json();
    site.write("pillar/my web.yaml", "$defs:\n  nginx:\n    required: [tls]");
    let problem = server.pillar("web1").problem(422, "schema-violation");
    assert_mentions(problem["detail"].as_str().unwrap(), &["`nginx:tls` is missing", "my web.yaml:3"]);
    site.remove("pillar/my web.yaml");
    let problem = server.pillar("web1").problem(422, "compile-failed");
    assert_mentions(problem["detail"].as_str().unwrap(), &["no file `my web.yaml`"]);
}

#[test]
fn a_ref_never_leaves_the_roots() {
    let site = site();
    site.write("outside.json", "{}");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    let references = [
        "../outside.json",
        "@ROOT@/outside.json",
        "file://@ROOT@/outside.json",
        "%2e%2e/outside.json",
        "a/..%2f..%2foutside.json",
        &url,
    ];
    for reference in references {
        assert_mentions(
            &refusal(&site, &format!("'*':\n  $ref: '{reference}'"), "a: 1"),
            &["pillard-schemas.yaml:", "`$ref`"],
        );
    }
    assert_mentions(&refusal(&site, &format!("'*': {{$schema: '{url}'}}"), "a: 1"), &["`$schema`"]);
    assert!(listener.accept().is_err());
}

#[test]
fn a_mistake_in_the_file_refuses_with_its_line_and_never_passes_a_pillar_unchecked() {
    let site = site();
    let cases = [
        ("'*': [", "pillard-schemas.yaml:"),
        ("- type: object", "pillard-schemas.yaml: this holds a list"),
        ("a: {}\n'a and': {}", "pillard-schemas.yaml:2: this target is wrong"),
        ("1: {}", "quote it"),
        ("type: object\nrequired: [b]", "pillard-schemas.yaml:1: `type` is a keyword"),
        ("'*': {required: [443]}", "quote a key such as '443'"),
        ("'*': web.json", "as in `$ref: web.json`"),
        ("'*':\n  type: int", "pillard-schemas.yaml:2: `type` is wrong"),
        ("'*':\n  required: a", "pillard-schemas.yaml:2"),
        ("'*':\n  pattern: '('", "pillard-schemas.yaml:2"),
        ("'*':\n  $ref: '#/$defs/none'", "pillard-schemas.yaml:2"),
        ("'*': {}\n'*': {}", "pillard-schemas.yaml:2"),
    ];
    for (schemas, words) in cases {
        assert_mentions(&refusal(&site, schemas, "a: 1"), &[words]);
    }
    // A wrong schema concerns only the minions that its target matches.
    for harmless in
        ["", "# None yet", "db*: {type: int}", "'*': {$ref: '#'}", "\u{feff}'*':\r\n  required: [a]\r\n"]
    {
        assert_eq!(refusal(&site, harmless, "a: 1"), "", "{harmless}");
    }
}

#[test]
fn references_that_multiply_or_never_end_meet_a_limit() {
    let site = site();
    let doubling = (0..40).map(|n| {
        (format!("d{n}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 2]}))
    });
    let definitions = serde_json::Map::from_iter(doubling.chain([("d40".into(), json!({"type": "object"}))]));
    let message =
        refusal(&site, &json!({"*": {"$ref": "#/$defs/d0", "$defs": definitions}}).to_string(), "a: 1");
    assert!(message.is_empty() || message.contains("more than 3 s"), "{message}");

    let chain = (0..5000).map(|n| (format!("d{n}"), json!({"$ref": format!("#/$defs/d{}", n + 1)})));
    let definitions = serde_json::Map::from_iter(chain.chain([("d5000".into(), json!({"required": ["b"]}))]));
    let message =
        refusal(&site, &json!({"*": {"$ref": "#/$defs/d0", "$defs": definitions}}).to_string(), "a: 1");
    assert_mentions(&message, &["`b` is missing"]);

    // A long chain that is followed again at each level of deep data needs more stack than a thread has.
    let chain = (0..300).map(|n| (format!("d{n}"), json!({"$ref": format!("#/$defs/d{}", n + 1)})));
    let last = json!({"type": "object", "additionalProperties": {"$ref": "#/$defs/d0"}});
    let definitions = serde_json::Map::from_iter(chain.chain([("d300".into(), last)]));
    let schemas = json!({"*": {"$ref": "#/$defs/d0", "$defs": definitions}}).to_string();
    let nested = |innermost| format!("{}{innermost}{}", "{a: ".repeat(150), "}".repeat(150));
    assert_eq!(refusal(&site, &schemas, &nested("{}")), "");
    assert_mentions(&refusal(&site, &schemas, &nested("1")), &["rule `type`"]);

    for number in 0..=200 {
        site.write(
            &format!("pillar/{number}.json"),
            json!({"$ref": format!("{}.json", number + 1)}).to_string(),
        );
    }
    assert_mentions(&refusal(&site, "'*': {$ref: 0.json}", "a: 1"), &["more than 200 files"]);
}

#[test]
fn each_environment_and_git_remote_may_have_schemas_and_they_apply_to_the_whole_pillar() {
    let site = site();
    site.write("dev/top.sls", "dev: {'*': [dev]}");
    site.write("dev/dev.sls", "dev: 1");
    site.write("remote/top.sls", "base: {'*': [more]}");
    site.write("remote/more.sls", "nginx: {port: high}");
    site.write("remote/pillard-schemas.yaml", "db*: {$ref: db.yaml}");
    site.write("remote/db.yaml", "required: [db]");
    let commit = site.commit("remote");
    site.write_rooted(
        "master.yaml",
        "pillar_roots: {base: [pillar], dev: [dev]}\next_pillar: [git: ['master file://@ROOT@/remote']]",
    );
    let server = site.serve();
    let problem = server.pillar("web1").problem(422, "schema-violation");
    assert_eq!(
        (problem["file"].as_str().unwrap().ends_with("more.sls"), &problem["commit"]),
        (true, &json!(commit))
    );
    assert_mentions(&server.pillar("db1").problem(422, "schema-violation").to_string(), &["`db` is missing"]);
    assert_eq!(site.compile(&["--pillarenv", "dev", "web1"]).json(), json!({"dev": 1}));
    site.write("dev/pillard-schemas.yaml", "'*': {required: [other]}");
    site.compile(&["--pillarenv", "dev", "web1"]).refuses_with(&["`other` is missing"]);
}

#[test]
fn a_review_reports_only_what_the_real_secrets_could_not_mend() {
    let site = site()
        .configure("vault: {server: {url: 'http://127.0.0.1:9'}}\npillard: {inventory: inventory.yaml}");
    site.write(
        "pillar/common.sls",
        "nginx:\n  port: {{ salt['vault.read_secret']('secret/web', 'port') }}\n  sites: [a]",
    );
    let run = site.run("check --review");
    assert_eq!(run.code, Some(0), "{run:?}");
    site.write("pillar/common.sls", site.read("pillar/common.sls").replace("[a]", "[]"));
    assert_mentions(&site.run("check --review").stdout, &["`nginx:sites` is empty"]);

    // A secret that the schema does not look at keeps no rule from counting.
    for schema in
        ["{if: {required: [nginx]}, then: {required: [tls]}}", "{anyOf: [{required: [a]}, {required: [b]}]}"]
    {
        site.write(SCHEMAS, format!("'*': {schema}"));
        assert_mentions(&site.run("check --review").stdout, &["error[schema-violation]"]);
    }
    let on_secret = "{properties: {nginx: {properties: {port: {type: string}}}}}";
    site.write(SCHEMAS, format!("'*': {{if: {on_secret}, then: {{required: [tls]}}, format: ip-v4}}"));
    let run = site.run("check --review");
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_mentions(&run.stdout, &["no such `format`"]);
}
