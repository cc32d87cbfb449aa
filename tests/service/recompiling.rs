//! Who is recompiled after a change, and who is not.

use std::sync::Arc;

use pillard::service::Pillar;
use pillard::sources::folder::WatchMode;

use crate::support::{CONFIG, InProcess, Site, eventually};

const MINIONS: [&str; 4] = ["web1", "web2", "db1", "db2"];
const OWN_KEYS: &str = "pillard: {inventory: inventory.yaml, inventory_complete: true}\n";
const INVENTORY: &str =
    "web1: {os: Debian, rack: 1}\nweb2: {os: Rocky}\ndb1: {os: Debian}\ndb2: {os: Debian}\n";

struct Watched {
    site: Site,
    pillard: InProcess,
    last: Vec<Arc<Pillar>>,
}

impl Watched {
    fn new() -> Self {
        let site = Site::new(&[
            ("inventory.yaml", INVENTORY),
            (
                "pillar/top.sls",
                "base:\n  '*': [common]\n  'web*': [web]\n  'db*': ['db.*']\n  db2: [optional, ignore_missing: true]\n",
            ),
            ("pillar/common.sls", "os: {{ grains.os }}"),
            (
                "pillar/web.sls",
                "{% if grains.os == 'Rocky' %}{% include 'rocky.jinja' %}{% endif %}\nport: {{ opts.get('web_port', 80) }}",
            ),
            ("pillar/rocky.jinja", "selinux: true"),
            ("pillar/db/main.sls", "engine: postgres"),
        ]);
        let site = site.configure(OWN_KEYS);
        let mut watched = Self { pillard: InProcess::new(&site, WatchMode::Watch), site, last: Vec::new() };
        watched.last = watched.read_all();
        watched
    }

    fn read_all(&self) -> Vec<Arc<Pillar>> {
        MINIONS.iter().map(|id| self.pillard.read(id).pillar.unwrap()).collect()
    }

    fn renders(&self) -> u64 {
        self.pillard.runtime.block_on(self.pillard.service.status()).unwrap().renders
    }

    fn recompiled(&mut self) -> Vec<&'static str> {
        let now = self.read_all();
        let before = std::mem::replace(&mut self.last, now);
        (0..MINIONS.len())
            .filter(|&at| !Arc::ptr_eq(&before[at], &self.last[at]))
            .map(|at| MINIONS[at])
            .collect()
    }

    fn after_writing(&mut self, name: &str, text: &str) -> Vec<&'static str> {
        self.site.write(name, text);
        self.recompiled()
    }
}

const NOBODY: [&str; 0] = [];

#[test]
fn a_file_concerns_only_those_that_read_it() {
    let mut watched = Watched::new();
    assert_eq!(watched.after_writing("pillar/db/main.sls", "engine: mysql"), ["db1", "db2"]);
    assert_eq!(watched.after_writing("pillar/rocky.jinja", "selinux: false"), ["web2"]);
    assert_eq!(watched.after_writing("pillar/unused.sls", "a: 1"), NOBODY);
    assert_eq!(watched.after_writing("pillar/common.sls", "os: {{ grains.os }}"), NOBODY, "the same bytes");
    assert_eq!(watched.after_writing("pillar/common.sls", "os: any"), MINIONS);
}

#[test]
fn a_new_file_concerns_only_those_that_looked_for_it() {
    let mut watched = Watched::new();
    assert_eq!(watched.after_writing("pillar/optional.sls", "a: 1"), ["db2"]);
    assert_eq!(watched.after_writing("pillar/db/replica.sls", "b: 1"), ["db1", "db2"]);
    assert_eq!(watched.after_writing("pillar/web/init.sls", "hidden by: web.sls"), NOBODY);
}

#[test]
fn a_grain_or_an_option_concerns_only_those_that_read_it() {
    let mut watched = Watched::new();
    assert_eq!(watched.after_writing("inventory.yaml", &INVENTORY.replace("rack: 1", "rack: 2")), NOBODY);
    assert_eq!(watched.after_writing("inventory.yaml", &INVENTORY.replace("Rocky", "Alma")), ["web2"]);
    assert_eq!(watched.after_writing("master.yaml", &format!("{CONFIG}{OWN_KEYS}log_level: debug")), NOBODY);
    assert_eq!(watched.after_writing("master.d/web.conf", "web_port: 8080"), ["web1", "web2"]);
    let report =
        watched.pillard.service.report("db1".parse().unwrap(), &br#"{"uptime": 5}"#[..], Default::default());
    watched.pillard.runtime.block_on(report).unwrap();
    assert_eq!(watched.recompiled(), NOBODY);
}

#[test]
fn a_file_renders_once_for_each_set_of_inputs() {
    let mut watched = Watched::new();
    let before = watched.renders();
    assert_eq!(watched.after_writing("pillar/common.sls", "system: {{ grains.os }}"), MINIONS);
    assert_eq!(watched.renders() - before, 2, "one for Debian and one for Rocky");
}

#[test]
fn the_affected_are_recompiled_before_anyone_asks() {
    let mut watched = Watched::new();
    watched.pillard.service.start_background_tasks().unwrap();
    let before = watched.pillard.service.compiles();
    watched.site.write("pillar/db/main.sls", "engine: mysql");
    eventually(|| watched.pillard.service.compiles() >= before + 2);
    assert_eq!(watched.recompiled(), ["db1", "db2"]);
    assert_eq!(watched.pillard.service.compiles(), before + 2);
}

#[test]
fn each_value_keeps_the_template_line_that_set_it() {
    let mut watched = Watched::new();
    let template = "{% set unused = 1 %}\n{% for n in [1, 2] %}\nk{{ n }}:\n  deep: 1\n{% endfor %}\n{% include 'rocky.jinja' %}\nos: later\n";
    watched.after_writing("pillar/web.sls", template);
    let data = watched.last[0].data.clone().unwrap();
    let origins = data.as_map().unwrap().entries().map(|(key, entry)| {
        let origin = entry.origin.as_ref().unwrap();
        format!("{key} {}:{}", origin.file.path, origin.line)
    });
    assert_eq!(
        origins.collect::<Vec<_>>(),
        ["os web.sls:7", "k1 web.sls:3", "k2 web.sls:3", "selinux rocky.jinja:1"]
    );
}
