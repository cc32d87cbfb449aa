//! What the log and the errors say, and what they never do.

use super::site_with_secret;
use crate::support::{CONFIG, Run, SECRET, Site, assert_mentions, bearer, repository};

#[test]
fn an_audit_line_says_who_was_given_which_pillar_and_when() {
    let site = site_with_secret();
    let (server, master, minion) =
        (site.serve(), site.token("--master", "salt"), site.token("--minion", "web2"));
    let given = server.get_as(&master, "/minions/web1/pillar?key=password&saltenv=a%22%20b");
    let headers = [("authorization", &*bearer(&master)), ("if-none-match", given.header("etag"))];
    assert_eq!(server.request("GET", "/minions/web1/pillar?key=password", &headers, b"").status, 304);
    (0..50).for_each(|_| _ = server.get_as(&minion, "/minions/web1/pillar"));
    site.write("pillar/main.sls", "\"a\\nb\": 1");
    server.get_as(&minion, "/minions/web2/pillar?key=a%0Ab").json();
    let log = server.stop();
    let [gave, refused, odd] = Vec::from_iter(log.lines().filter(|line| line.contains("audit:")))[..] else {
        panic!("{log}")
    };
    assert_mentions(
        gave,
        &[
            "gave a pillar",
            r#"who="master:salt" token=""#,
            r#"from="127.0.0.1" minion="web1" saltenv="a\" b" key="password""#,
        ],
    );
    assert!(
        humantime::parse_rfc3339(gave.split(' ').next().unwrap()).unwrap().elapsed().unwrap().as_secs() < 600
    );
    assert_mentions(refused, &["refused", r#"who="minion:web2""#, "/minions/web1/pillar"]);
    assert_mentions(odd, &[r#"key="a\nb""#]);
    assert!([&master, &minion, SECRET, "marker"].iter().all(|secret| !log.contains(secret)));
}

/// Each goes wrong with the value `v`, or with the marker in its own text.
const BROKEN: &[&str] = &[
    "a: *MARKER",
    "a: !MARKER x",
    "a: &MARKER 1\nb: &MARKER 2",
    "a: !!int MARKER",
    "a: MARKER: b: c",
    "a: 'MARKER",
    "a: \"\\qMARKER\"",
    "MARKER",
    "- MARKER",
    "include: MARKER",
    "_errors: [MARKER]",
    "a: [.inf, MARKER]",
    "#!json\n{\"a\": MARKER}",
    "#!toml\na = MARKER",
    "#!yamlex\na: !!int MARKER",
    "#!yaml|gpg\na: '-----BEGIN PGP MESSAGE----- MARKER -----END PGP MESSAGE-----'",
    "#!py\ndef run(): return int('MARKER')",
    "#!py\ndef run(): raise Exception('MARKER')",
    "#!py\ndef run(): print('MARKER'); return {'a': {}['MARKER']}",
    "#!py\ndef run(): return 'MARKER",
    "#!py\nimport os, sys\ndef run(): print('MARKER', file=sys.stderr, flush=True); os._exit(1)",
    "{{ 'MARKER' 'x' 1 }}",
    "{% set a = 1 'MARKER' %}",
    "{{ v + 1 }}",
    "{{ v() }}",
    "{{ {}[v] }}",
    "{{ [1][v].x }}",
    "{{ {}.pop(v) }}",
    "{{ [].index(v) }}",
    "{{ raise(v) }}",
    "{{ salt.test.exception(v) }}",
    "{{ ('{' ~ v ~ '}').format() }}",
    "{{ ('{:' ~ v ~ '}').format(1) }}",
    "{{ ('%(' ~ v ~ ')s') % {} }}",
    "{{ 'a'.encode(v) }}",
    "{{ 'a' | regex_search('(?P<' ~ v ~ '!>') }}",
    "{{ 'a' | regex_replace('a', '\\\\g<' ~ v ~ '>') }}",
    "{{ {} | json_query(v ~ ' ' ~ v) }}",
    "{{ {} | json_query(v ~ '(@)') }}",
    "{{ ('*' ~ v) | load_yaml }}",
    "{{ v | load_json }}",
    "{{ v | strftime }}",
    "{{ v | human_to_bytes }}{{ 1 / 0 }}",
    "{{ v | network_size }}",
    "{{ [{}] | map(attribute=v) | join }}",
    "{{ salt.hashutil.digest('a', v) }}",
    "{{ salt.pillar.fetch(v) }}{{ 1 / 0 }}",
    "{{ salt.match.compound(v ~ ' and') }}{{ salt.match.ipcidr(v) }}{{ 1 / 0 }}",
    "{{ salt.log.error(v) }}{{ 1 / 0 }}",
    "{{ salt.cmd.run('echo ' ~ v ~ ' | tee /dev/stderr; false', raise_err=true) }}",
    "{{ salt.cmd.run(v, python_shell=false) }}",
    "{{ salt.cp.get_url('http://' ~ v ~ ' @') }}",
    "{{ salt.data.cas(v) }}",
];

#[test]
fn no_error_shows_a_value_to_anyone_and_only_operators_learn_its_place() {
    let python = repository("target/venv/bin/python");
    let site = Site::new(&[("pillar/top.sls", "base: {'*': [{{ grains.id }}]}")]);
    let own_keys = format!(
        "pillard: {{token_secret: {SECRET}, python: {}, inventory: inventory.yaml}}\n",
        python.display()
    );
    let site = site.configure(&own_keys);
    site.write("inventory.yaml", "{}");
    for (n, sls) in BROKEN.iter().enumerate() {
        site.write(
            &format!("pillar/m{n}.sls"),
            format!("{}{sls}", if sls.starts_with("{{") { "{% set v = 'MARKER' %}" } else { "" }),
        );
    }
    let (server, operator, master) =
        (site.serve(), site.token("--operator", "ops"), site.token("--master", "salt"));
    let put = |id: &str, body: &str| {
        server.request(
            "PUT",
            &format!("/minions/{id}/grains"),
            &[("authorization", &bearer(&master))],
            body.as_bytes(),
        )
    };
    let mut said = Vec::new();
    for (n, sls) in BROKEN.iter().enumerate() {
        assert_eq!(put(&format!("m{n}"), r#"{"key": "MARKER"}"#).status, 204);
        let [in_full, in_short] =
            [&operator, &master].map(|token| server.get_as(token, &format!("/minions/m{n}/pillar")));
        assert_eq!((in_full.status, in_short.status), (422, 422), "{sls}");
        assert_mentions(in_full.text(), &[&format!("m{n}.sls")]);
        assert!(
            !in_short.text().contains(".sls") && !in_short.text().contains("\"line\""),
            "{}",
            in_short.text()
        );
        said.push(in_full.text().to_owned());
    }
    said.extend(["MARKER", r#"{"a": MARKER}"#, r#""MARKER""#].map(|body| put("m0", body).text().to_owned()));
    for (file, text) in [
        ("inventory.yaml", "a: {b: *MARKER}"),
        ("inventory.yaml", "a: MARKER"),
        ("master.yaml", "pillar: {a: !MARKER }"),
    ] {
        site.write(file, text);
        said.push(server.get_as(&operator, "/status").text().into());
        crate::support::eventually(|| server.log().contains(file));
    }
    site.write("master.yaml", format!("{CONFIG}{own_keys}ext_pillar: [cmd_yaml: 'echo \"a: *MARKER\"']"));
    site.write("pillar/m0.sls", "a: 1");
    said.push(server.get_as(&operator, "/minions/m0/pillar").problem(422, "compile-failed").to_string());
    site.remove("pillar");
    assert!(
        !server
            .get_as(&master, "/minions/m0/pillar")
            .problem(503, "source-unavailable")
            .to_string()
            .contains("/pillar")
    );
    said.extend(["/readyz", "/healthz", "/openapi.json"].map(|path| server.get(path).text().to_owned()));
    said.extend(server.stop().lines().map(String::from));
    let leaks = said
        .iter()
        .flat_map(|text| text.split("\"file\""))
        .filter(|text| text.to_uppercase().contains("MARKER") || text.contains(SECRET));
    assert_eq!(Vec::from_iter(leaks), [""; 0]);
}

#[test]
fn a_message_that_is_written_out_is_shown_and_compile_shows_the_rest() {
    let site = Site::with_sls("{{ raise('set a role') }}");
    let server = site.serve();
    assert_mentions(server.pillar("web1").text(), &["set a role"]);
    site.write("pillar/main.sls", "a: *marker");
    assert_mentions(server.pillar("web1").text(), &["(hidden; `pillard compile` shows it)"]);
    Run::refuses_with(&site.compile(&["web1"]), &["the alias *marker has no anchor"]);
}

#[test]
fn templates_do_not_see_the_salt_extensions_token() {
    let site = Site::with_sls("a: {{ opts.get('pillard_client') | json }}")
        .configure("pillar_opts: true\npillard_client: {url: x, token: marker}");
    site.write("grains.json", "{}");
    assert!(!site.compile(&["--grains", "grains.json", "web1"]).json().to_string().contains("marker"));
}
