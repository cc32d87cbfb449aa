//! After any edits, and in whatever order minions ask, the server says what a compile from scratch says.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use pillard::sources::folder::WatchMode;
use pillard::value::json;
use pillard::value::json::Style;

use crate::support::{InProcess, Site, client, eventually, exchange};

const MINIONS: [&str; 5] = ["web1", "web2", "db1", "db2", "lone"];
const NAMES: [&str; 6] = ["a", "b", "c", "apps.x", "apps.y", "apps"];

const HOSTS: &str = "{% import_yaml 'hosts.yaml' as hosts %}";
const NINTH_RACK: &str = "[{% for name, host in hosts.items() if host.rack == 9 %}{{ name }},{% endfor %}]";

#[test]
fn the_server_always_agrees_with_a_fresh_compile() {
    let (mut answered, mut refused) = (0, 0);
    for seed in 0..6 {
        let mut editor = Editor::new(seed);
        let server = editor.site.serve();
        for step in 0..40 {
            (0..editor.rng.usize(1..4)).for_each(|_| editor.edit());
            for (id, env) in editor.questions() {
                let served = server.get(&format!("/minions/{id}/pillar?pillarenv={env}"));
                let fresh = editor.site.compile(&["--pillarenv", env, id]);
                let context =
                    format!("seed {seed}, step {step}, {id} in {env:?}: {} and {fresh:?}", served.text());
                if fresh.code == Some(0) {
                    // Compared as text, so that the order of keys counts.
                    let compact =
                        json::dump(&json::load(&fresh.stdout, &|_| None).unwrap(), Style::SERVED).unwrap();
                    assert_eq!(served.text().trim_end(), compact, "{context}");
                    answered += 1;
                } else {
                    let detail = &served.problem(422, "compile-failed")["detail"];
                    assert!(fresh.stderr.contains(detail.as_str().unwrap()), "{context}");
                    refused += 1;
                }
            }
        }
    }
    assert!(
        answered > 300 && refused > 30,
        "the edits no longer test much: {answered} answers, {refused} refusals"
    );
}

#[test]
fn those_who_wait_miss_no_edit() {
    for seed in 7..10 {
        let mut editor = Editor::new(seed);
        let server = editor.site.serve();
        let paths =
            MINIONS.map(|id| ["", "dev"].map(|env| format!("/minions/{id}/pillar?pillarenv={env}"))).concat();
        let held: Vec<_> =
            paths.iter().map(|path| follow(format!("{}{path}&wait=300", server.address))).collect();
        for step in 0..40 {
            (0..editor.rng.usize(1..3)).for_each(|_| editor.edit());
            println!("seed {seed}, step {step}");
            for (path, held) in paths.iter().zip(&held) {
                let current = server.get(path).body;
                eventually(|| *held.lock().unwrap() == current);
            }
        }
    }
}

/// The last body that a client has, which waits for changes until the server is gone.
fn follow(url: String) -> Arc<Mutex<Vec<u8>>> {
    let (held, agent, mut etag) = (Arc::<Mutex<_>>::default(), client(), String::new());
    let shared = held.clone();
    std::thread::spawn(move || {
        while let Ok(reply) = exchange(&agent, "GET", &url, &[("if-none-match", &etag)], b"") {
            etag = if reply.status == 200 { reply.header("etag").into() } else { String::new() };
            *shared.lock().unwrap() = reply.body;
            // A refusal comes at once.
            std::thread::sleep(Duration::from_millis(if etag.is_empty() { 20 } else { 0 }));
        }
    });
    held
}

#[test]
fn comparing_metadata_agrees_with_a_fresh_compile() {
    let mut editor = Editor::new(6);
    let polling = InProcess::new(&editor.site, WatchMode::Poll("as on NFS".into()));
    for step in 0..40 {
        editor.edit();
        let fresh = InProcess::new(&editor.site, WatchMode::ReadOnce);
        for id in MINIONS {
            let read = |pillard: &InProcess| {
                pillard.read(id).pillar.unwrap().data.clone().map(|data| data.to_string())
            };
            assert_eq!(read(&polling), read(&fresh), "step {step}, {id}");
        }
    }
}

struct Editor {
    site: Site,
    rng: Rng,
}

impl Editor {
    fn new(seed: u64) -> Self {
        let mut editor =
            Self { site: Site::new(&[("upper/.keep", ""), ("dev/.keep", "")]), rng: Rng::with_seed(seed) };
        editor.edit_configuration();
        editor.edit_inventory();
        editor.edit_top();
        editor.edit_library();
        for name in NAMES {
            let text = editor.sls();
            editor.site.write(&format!("pillar/{}.sls", name.replace('.', "/")), text);
        }
        editor
    }

    fn questions(&mut self) -> Vec<(&'static str, &'static str)> {
        (0..3).map(|_| (self.pick(&MINIONS), self.pick(&["", "", "base", "dev"]))).collect()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn edit(&mut self) {
        let root = self.pick(&["pillar", "pillar", "upper", "dev"]);
        let path = format!(
            "{root}/{}{}",
            self.pick(&NAMES).replace('.', "/"),
            self.pick(&[".sls", ".sls", "/init.sls"])
        );
        match self.rng.u8(..20) {
            0 | 1 => self.edit_configuration(),
            2..=4 => self.edit_inventory(),
            5 | 6 => self.edit_top(),
            7 | 8 => self.edit_library(),
            9 => _ = fs::remove_file(self.site.path(&path)),
            10 if root != "pillar" => _ = fs::remove_dir_all(self.site.path(&format!("{root}/apps"))),
            _ => {
                let text = self.sls();
                self.save(&path, &text);
            }
        }
    }

    fn save(&mut self, path: &str, text: &str) {
        fs::create_dir_all(self.site.path(path).parent().unwrap()).unwrap();
        let written = if self.rng.bool() { path } else { "staged" };
        self.site.write(written, text);
        self.site.rename(written, path);
    }

    fn edit_configuration(&mut self) {
        let text = format!(
            "pillar_roots: {{base: {}, dev: [dev, pillar]}}\npillar_merge_lists: {}\npillar_source_merging_strategy: {}\n\
             nodegroups: {{special: {}}}\ncolour: {}\npillard: {{inventory: inventory.yaml, inventory_complete: true}}\n",
            self.pick(&["[upper, pillar]", "[pillar, upper]", "[pillar]"]),
            self.rng.bool(),
            self.pick(&["smart", "smart", "overwrite"]),
            self.pick(&["web1", "db*", "G@os:Debian"]),
            self.pick(&["red", "blue"]),
        );
        self.save("master.yaml", &text);
    }

    fn edit_inventory(&mut self) {
        let mut line = |id| {
            let (os, cpus, rack) = (
                self.pick(&["Debian", "Rocky"]),
                self.pick(&["1", "1.0", "true", "2"]),
                self.pick(&["", ", rack: 7"]),
            );
            format!(
                "{id}: {{os: {os}, cpus: {cpus}, roles: [{}]{rack}}}\n",
                self.pick(&["web", "db", "web, db"])
            )
        };
        let text: String = MINIONS.map(&mut line).concat();
        self.save("inventory.yaml", &text);
    }

    fn edit_top(&mut self) {
        let mut text = "{{ saltenv }}:\n".to_owned();
        for target in ["*", "web*", "G@os:Debian", "N@special", "G@roles:db and not db2"] {
            let names = [self.pick(&NAMES), self.pick(&["apps.*", "a", "b", "c", "ignore_missing: true"])];
            text += &format!("  '{target}': [{}]\n", names.join(", "));
        }
        self.save("pillar/top.sls", &text);
    }

    fn edit_library(&mut self) {
        let text =
            format!("{{% set size = {} %}}", self.pick(&["1", "2", "grains.cpus", "grains.get('rack', 0)"]));
        self.save("pillar/lib.jinja", &text);
        // The map is long enough to be parsed once for all minions, and to be searched without being copied.
        let names = (0..20).map(|n| format!("spare{n}")).chain(MINIONS.map(String::from));
        let host = |name| format!("{name}:\n  rack: {}\n  seen_by: []\n", self.rng.u8(..3));
        let text: String = names.map(host).collect();
        self.save("pillar/hosts.yaml", &text);
    }

    fn sls(&mut self) -> String {
        let (n, other) = (self.rng.u8(..9), self.pick(&NAMES));
        let mut lines = vec![
            format!("plain: {n}"),
            format!("shared: {{k{n}: {n}, list: [{n}]}}"),
            format!("one: &anchor {{n: {n}}}\ntwo: *anchor"),
            "os: {{ grains.os }}".into(),
            "cpus: {{ grains.cpus | json }}".into(),
            "rack: {% if 'rack' in grains %}{{ grains.rack }}{% else %}{{ grains.roles }}{% endif %}".into(),
            "roles: {{ salt['grains.get']('roles') }}".into(),
            "names: {{ grains | list }}".into(),
            "who: {{ opts.id }}".into(),
            "colour: {{ opts.colour }}-{{ saltenv }}-{{ tplpath }}".into(),
            "given: {{ given | default('nothing') }}".into(),
            "seen: {{ pillar.get('smuggled', 0) }}".into(),
            "{% from 'lib.jinja' import size %}size: {{ size }}".into(),
            format!("{{% do grains.roles.append('r{n}') %}}"),
            format!(
                "{HOSTS}{{% do hosts.spare1.seen_by.append(grains.id) %}}seen_by: {{{{ hosts.spare1.seen_by }}}}"
            ),
            format!("{HOSTS}{{% do hosts[grains.id].update(rack=9) %}}moved: {NINTH_RACK}"),
            format!(
                "{HOSTS}{{% do hosts.pop('spare{n}') %}}{{% do hosts.update({{grains.os: 1}}) %}}left: {{{{ hosts | list }}}}"
            ),
            format!("{{% do pillar.update(smuggled={n}) %}}"),
            self.pick(&[
                "include: [NAME]",
                "include: [.x]",
                "include: [{NAME: {defaults: {given: N}, key: 'under:NAME'}}]",
            ])
            .replace("NAME", other)
            .replace('N', &n.to_string()),
        ];
        self.rng.shuffle(&mut lines);
        lines.truncate(self.rng.usize(1..6));
        lines.extend((self.rng.u8(..25) == 0).then(|| "broken: {{ grains.rack }}".into()));
        lines.join("\n")
    }
}
