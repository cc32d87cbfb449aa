//! Input that would run for ever, fill the memory or overflow the stack is refused with its file's name.

use crate::support::Site;

#[test]
fn runaway_templates_are_refused() {
    let doubling = |start, step| {
        format!(
            "{{% set n = namespace(x={start}) %}}{{% for _ in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}"
        )
    };
    for (sls, cause) in [
        ("{% for _ in range(99999) %}{% do range(99999) %}{% endfor %}".into(), "steps"),
        (doubling("'x'", "n.x ~ n.x"), "64 MiB"),
        (doubling("[1]", "n.x + n.x"), "million items"),
        (doubling("[1]", "[n.x, n.x]") + "{{ n.x | json }}", "64 MiB"),
        (doubling("2", "n.x * n.x"), "digits"),
        ("{{ 'x' * 10 ** 12 }}".into(), "64 MiB"),
        ("{{ '{:9000000000}'.format(1) }}".into(), "64 MiB"),
        ("{{ 9 ** (9 ** 9) }}".into(), "digits"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), "deep"),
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
        (format!("{{{{ '{}' | regex_search('(a*)*\\\\1b') }}}}", "a".repeat(99)), "backtracks"),
    ] {
        Site::with_sls(&sls).compile(&["web1"]).refuses_with(&["main.sls:1", cause]);
    }
}

#[test]
fn a_deep_value_is_freed_without_overflowing_the_stack() {
    let sls =
        "{% set n = namespace(x=0) %}{% for _ in range(99999) %}{% set n.x = [{'k': n.x}] %}{% endfor %}a: 1";
    assert_eq!(Site::with_sls(sls).serve().pillar("web1").json()["a"], 1);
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
