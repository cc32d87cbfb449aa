//! Salt's runners are the judge.

use serde_json::json;

use super::{site, with_acl};
use crate::support::{Cache, Site, assert_mentions, repository, salt_release};

/// Where Salt's order is that of a set, the template sorts the ids.
const CALLS: &str = "{% set run = salt['saltutil.runner'] %}
glob: {{ run('mine.get', tgt='*', fun='ip') | list | json }}
listed: {{ run('mine.get', arg=[['web1', 'gone', 'db1'], 'ip', 'list']) | list | json }}
several: {{ run('mine.get', kwarg={'tgt': 'db1', 'fun': 'ip,keys,none'}) | json }}
acls: {{ run('mine.get', arg=['tgt=*', 'fun=keys']) | json }}
{% for target, kind in [('os:deb*', 'grain'), ('10.0.1.0/24', 'ipcidr'), ('role:d*', 'pillar'), ('backend', 'nodegroup'),
                        ('E@.*1 and not I@role:db or P@os:Fed.*', 'compound')] %}
{{ kind }}: {{ run('mine.get', tgt=target, fun='ip', tgt_type=kind) | list | sort | json }}
{% endfor %}
grains: {{ run('cache.grains', tgt='not G@os:Fedora', tgt_type='compound') | json }}";

fn fill(site: &Site, cache: Cache) {
    for (id, os, address, role) in [
        ("web1", "Debian", "10.0.1.1", "web"),
        ("Web2", "Fedora", "10.0.2.1", "d*"),
        ("db1", "Debian", "10.0.1.2", "db"),
        ("gone", "Debian", "10.0.1.3", "db"),
    ] {
        site.store_grains_and_pillar(cache, id, json!({"os": os, "ipv4": [address]}), json!({"role": role}));
        let keys = match id {
            "web1" => with_acl(json!(1), "role:d*", "pillar"),
            "Web2" => with_acl(json!({"a": [2.5]}), "web*", "glob"),
            _ => json!({"__data__": null, "__saltmine_acl__": 1}),
        };
        site.store_mine(cache, id, json!({"ip": [address], "keys": keys}));
    }
    ["web1", "Web2", "db1", "new"].iter().for_each(|id| site.accept_key(id));
}

fn check(cache: Cache, python: Option<&str>) {
    let site = site(cache, CALLS, "nodegroups: {backend: 'L@db1,new or G@os:Fedora'}", "");
    fill(&site, cache);
    let pillars = site.pillars_as_in_salt(python, &["web1", "db1"]);
    assert_eq!(pillars[0]["glob"], json!(["db1", "web1", "Web2"]));
    assert_eq!(pillars[0]["grain"], json!(["db1", "gone", "web1"]));
    assert_eq!(pillars[0]["acls"], json!({"db1": null, "Web2": {"a": [2.5]}}));
    assert_eq!(pillars[1]["acls"], json!({"db1": null, "web1": 1}));
}

#[test]
fn every_kind_of_target_and_acl_gives_what_salt_3008_does() {
    check(Cache::Of3008, None);
}

#[test]
fn every_kind_of_target_and_acl_gives_what_salt_3006_does() {
    let Some(python) = salt_release::python("3006") else { return };
    check(Cache::Of3006, Some(&python));
}

#[test]
fn the_option_mine_get_filters_as_in_salt() {
    let sls = "a: {{ salt.saltutil.runner('mine.get', tgt='db1', fun='ip,keys') | json }}";
    let site = site(Cache::Of3008, sls, "mine_get: {'web.*': [i], db: ['.*']}", "");
    fill(&site, Cache::Of3008);
    let pillars = site.pillars_as_in_salt(None, &["web1", "db1"]);
    assert_eq!(pillars, [json!({"a": {"ip": {"db1": ["10.0.1.2"]}}}), json!({"a": {}})]);
}

#[test]
fn a_mistake_is_never_an_empty_mine() {
    let site = site(Cache::Of3008, "", "", "");
    fill(&site, Cache::Of3008);
    let refuses = |arguments: &str, words: &[&str]| {
        site.write(
            "pillar/main.sls",
            format!("a: {{{{ salt.saltutil.runner('mine.get', {arguments}) | json }}}}"),
        );
        site.compile(&["web1"]).refuses_with(words);
    };
    refuses("tgt='*'", &["main.sls:1", "`fun`"]);
    refuses("tgt='*', fun='ip', tgt_type='grains'", &["no matcher `grains`"]);
    refuses("tgt='a and', fun='ip', tgt_type='compound'", &["not a valid compound target"]);
    site.write("master/cache/mine/db1.p", b"\x82\xa2ip");
    refuses("tgt='*', fun='ip'", &["mine/db1.p", "delete it"]);
    let config = site.read("master.yaml");
    site.write("master/cache/minions/db1/vault/policies.p", "");
    site.write("master.yaml", config.replace("salt_version: 3008", "salt_version: 3006"));
    refuses("tgt='*', fun='ip'", &["another release", "salt_version"]);
    site.write("master.yaml", config.clone() + "cache: redis");
    refuses("tgt='*', fun='ip'", &["`cache: redis`", "`python`"]);
    site.write("master.yaml", config);
    site.remove("master/cache");
    refuses("tgt='*', fun='ip'", &["master/cache", "mine_masters"]);
}

#[test]
fn the_traceback_of_a_runner_in_python_is_an_error() {
    let python = format!("python: {}", repository("target/venv/bin/python").display());
    let sls = "a: {{ salt.saltutil.runner('own.run', fails=grains.id == 'db1') | json }}";
    let site = site(Cache::Of3008, sls, "runner_dirs: ['@ROOT@/runners']", &python);
    site.write(
        "runners/own.py",
        "def run(fails):\n    if fails:\n        raise KeyError('marker')\n    return 1",
    );
    site.write("master/cache/proc/.keep", "");
    site.write("master/sock/.keep", "");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json()["a"], 1);
    let problem = server.pillar("db1").problem(422, "compile-failed").to_string();
    assert_mentions(&problem, &["main.sls", "RunnerFailed"]);
    assert!(!problem.contains("marker"), "{problem}");
}
