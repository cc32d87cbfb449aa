//! Errors name the file, the line and the cause. Warnings mark where Salt's answer is a surprise.

use crate::support::{Site, assert_mentions};

#[test]
fn errors_name_the_templates_own_line() {
    for (sls, words) in [
        (
            "{% for n in range(9) %}\nk{{ n }}: 1\n{% endfor %}\nk3: 2\n",
            &["main.sls:4", "'k3' is set twice"][..],
        ),
        ("#jinja2: {\"trim_blocks\": true}\na: 1\nb: {{ 1 / 0 }}\n", &["main.sls:3", "division by zero"]),
        ("a: 1\n{% if true %}\nb: 2\n", &["main.sls:2", "`endif`"]),
        ("a: {{ [1,\n  2,\n  nothing.x] }}\n", &["main.sls:3", "`nothing` is undefined"]),
        (
            "{% from 'lib.jinja' import broken %}\na: {{ broken() }}\n",
            &["lib.jinja:2", "`+` does not work on text and a number"],
        ),
        ("{% import_yaml 'data.yaml' as data %}\n", &["data.yaml:2", "invalid YAML"]),
        ("a: 1\n{% include 'absent.jinja' %}\n", &["main.sls:2", "absent.jinja"]),
        ("a: 1\ninclude: [absent]\n", &["main.sls:2", "absent.sls"]),
        ("#!json\n{\"a\": 1,\n}\n", &["main.sls:3", "invalid JSON"]),
        ("a:\n\tb: 1\n", &["main.sls:2", "a tab indents"]),
        ("a: 1\nb:\u{a0}2\nc: 3\n", &["main.sls:2", "no-break space"]),
    ] {
        let site = Site::with_sls(sls);
        site.write("pillar/lib.jinja", "{% macro broken() %}\n{{ 'a' + 1 }}\n{% endmacro %}");
        site.write("pillar/data.yaml", "a: 1\n b: 2\n");
        site.compile(&["web1"]).refuses_with(words);
    }
}

#[test]
fn no_part_of_a_password_that_looks_like_jinja_or_yaml_is_shown() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    for sls in [
        "password: abc{{hunter}}ghi",
        "password: {{hunter}}",
        "password: 'abc{{ hunter }}ghi'",
        "password: {{ hunter }}ghi",
        "password: correct {{ hunter }} staple",
        "password: abc{{def.hunter}}",
        "password: abc{{1.hunter}}",
        "password: abc{{sls['hunter']}}",
        "password: abc{{1|hunter}}",
        "password: abc{{1 is hunter}}",
        "password: abc{{range(hunter=1)}}",
        "password: abc{{def hunter",
        "password: abc{%hunter%}ghi",
        "password: {% hunter %}",
        "user: {{ name\nhunter: x",
        "{% set password = 'abc'hunter'ghi' '%}' %}",
        "{% set password = hunter %}\npassword: {{ password }}",
        "{% set password = hunter.two %}\npassword: {{ password }}",
        "{% set password = 12+hunter %}\npassword: {{ password }}",
        "password: {{ other | default(hunter) }}",
        "password: {{ salt['pillar.get']('password', two.hunter) }}",
        "password: {hunter,hunter}",
    ] {
        site.write("pillar/main.sls", sls);
        let problem = server.pillar("web1").problem(422, "compile-failed").to_string();
        assert_mentions(&problem, &["main.sls:", "hidden"]);
        assert!(!problem.contains("hunter"), "{sls}: {problem}");
        assert!(!server.status().to_string().contains("hunter"), "{sls}");
        site.compile(&["web1"]).refuses_with(&["hunter"]);
    }
}

#[test]
fn a_name_in_a_tag_that_is_clearly_one_is_shown() {
    let site = Site::with_sls("a: 1");
    site.write("pillar/lib.jinja", "{% macro port() %}\n{{ typo }}\n{% endmacro %}");
    let server = site.serve();
    for sls in [
        "port: {{ typo }}",
        "ports:\n  - \"{{ typo.port | int }}\"  # the first",
        "{{ typo }}: 1",
        "port: {{ 1 | typo }}",
        "port: {% if typo %}1{% endif %}",
        "{% typo %}",
        "host: web-{{opts['typo']}}.example.com",
        "{% set port = opts.typo %}\nurl: http://a:{{ port }}/",
        "{% set site = {} %}{% set port = site.typo %}\nurl: http://a:{{ port }}/",
        "{% from 'lib.jinja' import port %}\nurl: http://a:{{ port() }}/",
    ] {
        site.write("pillar/main.sls", sls);
        assert_mentions(&server.pillar("web1").problem(422, "compile-failed").to_string(), &["typo"]);
    }
}

#[test]
fn what_needs_python_or_is_not_built_is_refused_by_name() {
    for (sls, words) in [
        ("a: {{ salt['mine.get']('*', 'x') }}", ["mine.get", "`python`"]),
        ("a: {{ salt.sdb.set('sdb://a/b', 1) }}", ["sdb.set", "`python`"]),
        ("a: {{ salt['vault.read_secret']('a') }}", ["vault.read_secret", "`python`"]),
        ("a: {{ salt.vault.read_secret('a') }}", ["`vault`", "`python`"]),
        ("a: {{ salt['cmd.run']('id', runas='nobody') }}", ["`runas`", "`python`"]),
        ("a: {{ 'last friday' | strftime }}", ["strftime", "`python`"]),
        ("#!py\ndef run(): return {}", ["`py`", "`python`"]),
        ("a: {{ lipsum() }}", ["`lipsum`", "does not support"]),
    ] {
        Site::with_sls(sls).compile(&["web1"]).refuses_with(&["main.sls:1", words[0], words[1]]);
    }
    Site::with_sls("a: 1")
        .configure("use_yamlloader_old: true")
        .compile(&["web1"])
        .refuses_with(&["master.yaml:2", "`use_yamlloader_old`"]);
}

#[test]
fn what_would_differ_from_salt_is_refused_by_name() {
    for (sls, cause) in [
        ("a: {{ salt.cp.cache_file('salt://motd') }}", "`cp.cache_file`"),
        ("{% do opts.grains.update({'a': 1}) %}", "read through `opts`"),
        ("a: &ports [22]\ninclude: [appends: {defaults: {ports: *ports}}]", "a YAML alias shares"),
        ("a: {{ salt.slsutil.merge({}, {'a': 1}, 'aggregate') | yaml }}", "merged by `aggregate`"),
        ("a: {{ salt.slsutil.merge({}, {'a': 1}, 'aggregate') | string }}", "merged by `aggregate`"),
        ("a: {{ (2.5, 1.5) | unique | list }}", "set of numbers"),
        ("a: {{ ((80, 22) | unique).union([443]) | list }}", "set of numbers"),
        ("a: {{ salt.slsutil.deserialize('yaml', '2031-04-05').toordinal() }}", "`toordinal` of a date"),
        ("a: {{ salt.file.join('a' | safe, '<') }}", "marked safe"),
    ] {
        let site = Site::with_sls(sls).configure("file_roots: {base: [states]}");
        site.write("states/motd", "hello");
        site.write("pillar/appends.sls", "{% do ports.append(80) %}");
        site.write("grains.json", "{}");
        site.compile(&["--grains", "grains.json", "web1"]).refuses_with(&["main.sls", cause]);
    }
}

#[test]
fn the_masters_id_is_given_only_if_it_is_configured() {
    let site_with = |id: &str| {
        let site = Site::with_sls("a: 1").configure(&format!("{id}ext_pillar: [stack: stack/stack.cfg]"));
        site.write("stack/stack.cfg", "id.yml");
        site.write("stack/id.yml", "master: {{ __opts__.id }}");
        site
    };
    site_with("").compile(&["web1"]).refuses_with(&["id.yml:1", "the master's `id`"]);
    assert_eq!(site_with("id: control\n").compile(&["web1"]).json()["master"], "control");
}

#[test]
fn a_change_to_defaults_reaches_the_next_include_for_every_minion() {
    let site = Site::with_sls("include: [appends: {defaults: {ports: [22]}}, prints]");
    site.write("pillar/appends.sls", "{% do ports.append(80) %}");
    site.write("pillar/prints.sls", "ports: {{ ports }}");
    let server = site.serve();
    for id in ["web1", "web2"] {
        assert_eq!(server.pillar(id).json(), serde_json::json!({"ports": [22, 80]}));
    }
}

#[test]
fn imports_never_leave_the_roots() {
    for name in ["../master.yaml", "x/../../master.yaml", "@ABSOLUTE@"] {
        let site = Site::with_sls("");
        let name = name.replace("@ABSOLUTE@", site.path("master.yaml").to_str().unwrap());
        site.write("pillar/main.sls", format!("{{% include '{name}' %}}"));
        site.compile(&["web1"]).refuses_with(&["no root"]);
    }
}

#[test]
fn salts_surprises_are_copied_with_a_warning() {
    let top = |text| ("pillar/top.sls", text);
    let main = |text| ("pillar/main.sls", text);
    type File = (&'static str, &'static str);
    let cases: [(&[File], &[&str]); 11] = [
        (&[top("base:\n  'web* db*': [main]")], &["top.sls", "not a valid compound target"]),
        (&[top("base:\n  'S@10.0.0.1/8': [main]")], &["top.sls", "host bits"]),
        (&[top("base:\n  'G@os': [main]")], &["top.sls", "`os` has no value"]),
        (&[top("base:\n  'P@os:(': [main]")], &["top.sls", "regular expression"]),
        (&[top("base:\n  'N@nobody': [main]")], &["top.sls", "`nobody` does not exist"]),
        (&[top("include: [absent]")], &["top.sls", "`absent` does not exist"]),
        (
            &[top("include: [more]\nbase: {'*': [main]}"), ("pillar/more.sls", "base: {'*': [one]}")],
            &["more.sls", "replaces its list"],
        ),
        (
            &[
                main("include: [app]"),
                ("pillar/app/init.sls", "include: [.one]"),
                ("pillar/app/one.sls", "b: 1"),
            ],
            &["init.sls", "also brings in `one`"],
        ),
        (
            &[top("base: {'*': [main, one]}"), main("x: &x {a: 0}\ny: *x"), ("pillar/one.sls", "x: {a: 1}")],
            &["one.sls", "YAML anchor"],
        ),
        (
            &[main("include: [one: {defaults: {n: 1}}, one: {defaults: {n: 2}, key: k}]")],
            &["main.sls", "`defaults` are ignored"],
        ),
        (
            &[main("include: [one: {defaults: {n: 1}}, two]"), ("pillar/two.sls", "b: 1")],
            &["main.sls", "inherits the `defaults`"],
        ),
    ];
    for (files, words) in cases {
        let site = Site::with_sls("a: 1");
        site.write("pillar/one.sls", "one: 1");
        files.iter().for_each(|(name, text)| site.write(name, text));
        let (run, server) = (site.compile(&["web1"]), site.serve());
        assert_eq!(server.pillar("web1").json(), run.json());
        assert_mentions(&run.stderr, words);
        assert_mentions(&server.status()["warnings"].to_string(), words);
    }
}

#[test]
fn compile_takes_a_missing_top_file_as_salt_does_and_warns() {
    let run = Site::new(&[("pillar/main.sls", "a: 1")]).compile(&["web1"]);
    assert_eq!(run.json(), serde_json::json!({}));
    assert_mentions(&run.stderr, &["warning", "top.sls"]);
}
