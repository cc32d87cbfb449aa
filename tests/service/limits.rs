//! Input that would run for ever, fill the memory or overflow the stack is refused with its file's name.

use std::process::Command;

use crate::boundaries::documented;
use crate::support::{Run, Site, assert_mentions, wrapped};

fn compile_within_a_gibibyte(site: &Site) -> Run {
    let compile = site.pillard(&["compile", "--config", "master.yaml", "web1"]);
    Run::of(&mut wrapped(&compile, Command::new("prlimit").arg(format!("--as={}", 1 << 30))))
}

#[test]
fn runaway_templates_are_refused() {
    let doubling = |start, step| {
        format!(
            "{{% set n = namespace(x={start}) %}}{{% for _ in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}"
        )
    };
    let steps = format!("{} steps", documented("Steps to render").text);
    let memory = documented("Memory for one file").text;
    let time = format!("{} s of CPU time", documented("CPU time for one file").text);
    let backtracks = format!("backtracks more than {}", documented("Backtracking steps").text);
    for (sls, cause) in [
        ("{% for _ in range(99999) %}{% do range(99999) %}{% endfor %}".into(), steps.as_str()),
        (doubling("'x'", "n.x ~ n.x"), "64 MiB"),
        (doubling("[1]", "n.x + n.x"), "million items"),
        (doubling("[1]", "[n.x, n.x]") + "{{ n.x | json }}", "64 MiB"),
        (
            "{% set all = [] %}{% for n in range(99) %}{% do all.append('x' * 50000000 ~ n) %}{% endfor %}"
                .into(),
            &memory,
        ),
        ("a: [{{ '{},' * 9000000 }}]".into(), &memory),
        (
            format!(
                "{{% for _ in range(99999) %}}{{% do '{}' | regex_search('(a*)*\\\\1b') %}}{{% endfor %}}",
                "a".repeat(14)
            ),
            &time,
        ),
        ("{{ salt.slsutil.deserialize('toml', 'a = [' ~ '1,' * 10000000 ~ ']') }}".into(), "4 MiB"),
        ("{{ ('\\x01' * 60000000) | yaml }}".into(), "64 MiB"),
        ("{{ 'a' | regex_search('(a|b)' * 3000000) }}".into(), "200,000 bytes"),
        ("{{ 'a' | path_join(*(['x' * 30000000] * 100)) }}".into(), "64 MiB"),
        (doubling("2", "n.x * n.x"), "bits"),
        ("{{ 'x' * 10 ** 12 }}".into(), "64 MiB"),
        ("{{ '{:9000000000}'.format(1) }}".into(), "64 MiB"),
        ("{{ 9 ** (9 ** 9) }}".into(), "bits"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), "deep"),
        // A release build has smaller stack frames, so either the depth or the memory may be what stops this one.
        (
            format!("{{% macro m() %}}{{{{ m(){} }}}}{{% endmacro %}}{{{{ m() }}}}", " | trim".repeat(990)),
            "more than",
        ),
        ("{% include 'main.sls' %}".into(), "deep"),
        ("{% extends 'main.sls' %}".into(), "extend"),
        ("{% set a = [] %}{% do a.append(a) %}{{ a }}".into(), "deep"),
        (
            "{% set a = [] %}{% set b = [] %}{% do a.append(a) %}{% do b.append(b) %}{{ a == b }}".into(),
            "deep",
        ),
        (format!("{{{{ {} }}}}", "(".repeat(100_000)), "deep"),
        (format!("{{{{ 1{} }}}}", " + 1".repeat(100_000)), "deep"),
        ("{% if true %}".repeat(100_000), "deep"),
        (format!("a: {}", "[".repeat(100_000)), "deep"),
        // The next two have short chains inside few brackets, which together make a very deep tree.
        (format!("{{{{ {}1{} }}}}", "(".repeat(300), format!("{})", " + 1".repeat(300)).repeat(300)), "deep"),
        (
            format!(
                "{{{{ salt.slsutil.deserialize('toml', 'k = ' ~ '{{{}a = ' * 79 ~ '1' ~ '}}' * 79) }}}}",
                "a.".repeat(78)
            ),
            "deep",
        ),
        (format!("{{{{ '{}' | regex_search('(a*)*\\\\1b') }}}}", "a".repeat(99)), &backtracks),
    ] {
        compile_within_a_gibibyte(&Site::with_sls(&sls)).refuses_with(&["main.sls:1", cause]);
    }
}

#[test]
fn copies_of_imported_data_count_once_they_are_made() {
    let copies = vec!["zeros | list"; 100].join(", ");
    let site = Site::with_sls(&format!(
        "{{% import_json 'zeros.json' as zeros %}}{{% for copy in [{copies}] %}}{{% do copy.append(1) %}}{{% endfor %}}"
    ));
    site.write("pillar/zeros.json", format!("{:?}", vec![0; 1_000_000]));
    compile_within_a_gibibyte(&site).refuses_with(&["main.sls:1", "320 MiB"]);
}

#[test]
fn a_target_of_many_steps_is_refused() {
    let site = Site::with_sls("a: 1");
    site.write("pillar/top.sls", format!("base:\n  ? 'G@{}x'\n  : [main]", "*:".repeat(100_000)));
    compile_within_a_gibibyte(&site).refuses_with(&["top.sls:2", "200 delimiters"]);
}

#[test]
fn a_path_of_many_steps_takes_no_more_memory_than_its_text() {
    let site = Site::with_sls("a: {{ ('a/' * 30000000) | path_join('b') | length }}");
    assert_eq!(compile_within_a_gibibyte(&site).json()["a"], 60_000_001);
}

#[test]
fn a_deep_value_is_freed_without_overflowing_the_stack() {
    let sls =
        "{% set n = namespace(x=0) %}{% for _ in range(99999) %}{% set n.x = [{'k': n.x}] %}{% endfor %}a: 1";
    assert_eq!(Site::with_sls(sls).serve().pillar("web1").json()["a"], 1);
}

#[test]
fn a_deep_tuple_is_unpacked_without_overflowing_the_stack() {
    let names = format!("{}a{}", "(".repeat(990), ",)".repeat(990));
    let values = format!("{}1{}", "[".repeat(990), "]".repeat(990));
    let sls = format!("{{% for {names} in [{values}] %}}a: {{{{ a }}}}{{% endfor %}}");
    assert_eq!(Site::with_sls(&sls).serve().pillar("web1").json()["a"], 1);
}

#[test]
fn a_large_honest_file_compiles() {
    let site = Site::with_sls(
        "{% import_yaml 'users.yaml' as users %}users:\n{% for name, user in users | dictsort %}  {{ name }}: {{ user | json }}\n{% endfor %}",
    );
    site.write(
        "pillar/users.yaml",
        (0..50_000).map(|n| format!("user{n}: {{uid: {n}, groups: [staff]}}\n")).collect::<String>(),
    );
    assert_eq!(site.compile(&["--key", "users:user49999:uid", "web1"]).json(), 49_999);
}

#[test]
fn aliases_and_includes_cannot_multiply_a_pillar_without_end() {
    let aliases = |levels| {
        (1..levels)
            .fold("a0: &a0 x\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
    };
    compile_within_a_gibibyte(&Site::with_sls(&aliases(40)))
        .refuses_with(&["main.sls:", &documented("Data that YAML aliases").text]);
    let site = Site::with_sls("include: [f0]");
    let sls = "include: [NEXT: {key: a}, NEXT: {key: b}]\nx: {{ 'x' * 3000000 }}";
    for n in 0..250 {
        site.write(&format!("pillar/f{n}.sls"), sls.replace("NEXT", &format!("f{}", n + 1)));
    }
    compile_within_a_gibibyte(&site).refuses_with(&[".sls", &documented("Memory for the data of all").text]);
}

#[test]
fn a_report_that_is_small_but_takes_much_memory_is_refused() {
    let site = Site::with_sls("a: 1");
    let (server, many) = (site.serve(), |count| format!("{{\"a\": [{}{{}}]}}", "{},".repeat(count)));
    assert_eq!(server.report("web1", &many(100_000)).status, 204);
    assert_mentions(
        &server.report("web1", &many(1_000_000)).problem(413, "too-large").to_string(),
        &[&documented("Memory for the grains").text],
    );
}
