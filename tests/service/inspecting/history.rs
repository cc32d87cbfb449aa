//! `log`, `--at`, and `diff --from --to`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::WITH_INVENTORY;
use crate::support::{Run, Site, assert_mentions};

impl Site {
    /// Writes files, or removes those whose text is empty, and commits all of `folder`.
    fn commit_files(&self, folder: &str, subject: &str, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            let name = format!("pillar/{name}");
            if text.is_empty() { self.remove(&name) } else { self.write_rooted(&name, text) }
        }
        self.git(folder, &["init", "--initial-branch", "master"]);
        self.git(folder, &["add", "--all"]);
        self.git(folder, &["commit", "--allow-empty", "--message", subject]);
        self.git(folder, &["rev-parse", "HEAD"])
    }
}

/// Seven commits in the repository `folder`, which holds `pillar/`.
fn site_with_history(folder: &str) -> Site {
    let site = Site::new(&[("inventory.yaml", "{web1: {role: front}, db1: {}}"), (".gitignore", "cache")]);
    let site = site.configure(WITH_INVENTORY);
    let top = "base: {'web*': [web], 'db*': [db]}";
    let commit = |subject, files: &[(&str, &str)]| site.commit_files(folder, subject, files);
    commit("Start", &[("top.sls", top), ("web.sls", "nginx: {port: 80}"), ("db.sls", "db: 1")]);
    commit("Tune the database", &[("db.sls", "db: 2")]);
    commit("Use TLS", &[("web.sls", "nginx: {port: 443, key: marker-key}")]);
    commit("Explain the port", &[("web.sls", "# For TLS\nnginx: {port: 443, key: marker-key}")]);
    commit("Add the role", &[("web.sls", "nginx: {port: 443}\nrole: {{ role }}")]);
    commit("Mend the role", &[("web.sls", "nginx: {port: 443}\nrole: {{ grains.role }}")]);
    commit("Tune it again", &[("db.sls", "db: 3")]);
    site
}

fn use_as_remote(site: &Site, remotes: &str) {
    site.write_rooted(
        "master.yaml",
        &format!("pillar_roots: {{}}\next_pillar: [git: [{remotes}]]\n{WITH_INVENTORY}"),
    );
}

/// Each commit's subject with its changes, as in `Start: +a ~b`.
#[track_caller]
fn log(site: &Site, arguments: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe = |change: &Value| {
        let sign = [("added", "+"), ("removed", "-"), ("changed", "~")]
            .into_iter()
            .find(|it| change["change"] == it.0);
        sign.unwrap().1.to_owned() + &text(&change["key"])
    };
    let entries = site.run(&format!("log -o json {arguments}")).json();
    let lines = entries.as_array().unwrap().iter().map(|entry| {
        format!(
            "{}: {}",
            text(&entry["subject"]),
            itertools::join(entry["changes"].as_array().unwrap().iter().map(describe), " ")
        )
    });
    lines.collect()
}

#[test]
fn output() {
    let site = site_with_history(".");
    assert_snapshot!("log_text", site.transcript("log web1"));
    assert_snapshot!("log_values", site.transcript("log web1 nginx:port --show-values"));
    assert_snapshot!("log_json", site.transcript("log web1 nginx:key --output json"));
    assert_snapshot!("compile_at", site.transcript("compile --at HEAD~6 web1"));
    assert_snapshot!("explain_at", site.transcript("explain --at HEAD~3 web1 nginx:port"));
    assert_snapshot!("diff_from_to", site.transcript("diff --from HEAD~6 --to HEAD~4"));
}

#[test]
fn a_remote_has_the_same_history_as_a_work_tree() {
    let site = site_with_history("pillar");
    site.git("pillar", &["tag", "--annotate", "--message", "first", "v1", "HEAD~6"]);
    let tls = site.git("pillar", &["rev-parse", "HEAD~4"]);
    let answers = || {
        let at = ["v1", "master~6", "HEAD^^^^", &tls[..8]]
            .map(|it| site.run(&format!("compile --at {it} --key nginx:port web1")).json());
        assert_eq!(at, [80, 80, 443, 443]);
        site.run("compile --at v2 web1").refuses_with(&[r#"there is no revision "v2""#]);
        site.run("compile --at=--all web1").refuses_with(&["there is no revision"]);
        site.run("compile --at HEAD~2 web1").refuses_with(&["web.sls:2", "`role` is undefined"]);
        let lines =
            ["log web1 -o json", "diff --from v1 -o json", "diff --from HEAD --to v1 --show-values -o json"];
        lines.map(|line| site.run(line).json())
    };
    let in_work_tree = answers();
    use_as_remote(&site, "'master file://@ROOT@/pillar'");
    assert_eq!(answers(), in_work_tree);
    assert_eq!(
        in_work_tree[2]["changed"]["db1"],
        json!([{"key": "db", "change": "changed", "before": 3, "after": 1}])
    );
    assert_eq!(site.run("explain --at HEAD~4 web1 nginx:port -o json").json()["set_by"]["commit"], tls);
}

#[test]
fn only_commits_that_touch_what_the_minion_read_are_compiled() {
    let site = site_with_history(".");
    assert_mentions(&site.run("log db1").stderr, &["read 7 commits and compiled 3,"]);
    assert_eq!(log(&site, "db1"), ["Tune it again: ~db", "Tune the database: ~db", "Start: +db"]);
}

#[test]
fn a_file_that_appears_a_link_and_a_merge_count_and_uncommitted_edits_do_not() {
    let site = Site::new(&[]);
    let commit = |subject, files: &[(&str, &str)]| site.commit_files(".", subject, files);
    commit("Before any pillar", &[]);
    commit(
        "Start",
        &[("top.sls", "base: {'*': [a, 'more.*']}"), ("a/init.sls", "a: 1"), ("more/x.sls", "x: 1")],
    );
    commit("Hide init.sls", &[("a.sls", "a: 2")]);
    commit("Match the glob", &[("more/y.sls", "y: 1")]);
    site.write("shared/z.sls", "z: 1");
    site.link("pillar/more/z.sls", "../../shared/z.sls");
    commit("Link", &[]);
    site.write("shared/z.sls", "z: 2");
    commit("Edit what is linked", &[]);
    site.git(".", &["checkout", "-b", "topic"]);
    commit("Try", &[("more/y.sls", "y: 2")]);
    commit("Give up", &[("more/y.sls", "")]);
    site.git(".", &["checkout", "master"]);
    site.git(".", &["merge", "--no-ff", "--message", "Merge", "topic"]);
    site.write("pillar/a.sls", "a: 3");
    let expected = [
        "Merge: -y",
        "Edit what is linked: ~z",
        "Link: +z",
        "Match the glob: +y",
        "Hide init.sls: ~a",
        "Start: +a +x",
    ];
    assert_eq!(log(&site, "web1"), expected);
}

#[test]
fn each_repository_of_a_site_is_followed() {
    let site = site_with_history("pillar");
    site.write("other/top.sls", "base: {'*': [extra]}");
    site.write("other/extra.sls", "extra: 1\nnginx: {tls: 1}");
    site.commit_files("other", "Add more", &[]);
    let site =
        site.configure(&format!("ext_pillar: [git: ['master file://@ROOT@/other']]\n{WITH_INVENTORY}"));
    let mut entries = log(&site, "db1");
    entries.sort();
    assert_eq!(
        entries,
        ["Add more: +extra +nginx", "Start: +db", "Tune it again: ~db", "Tune the database: ~db"]
    );
    assert_eq!(site.run("compile --at HEAD~6 db1").json(), json!({"db": 1, "extra": 1, "nginx": {"tls": 1}}));
    assert_eq!(log(&site, "web1 nginx:port"), ["Use TLS: ~nginx:port", "Start: +nginx:port"]);
    site.git("pillar", &["tag", "here"]);
    site.git("other", &["tag", "there"]);
    site.run("diff --from here --to there").refuses_with(&[r#"no revision "there" in"#]);
}

#[test]
fn a_root_that_came_later_is_empty_until_then() {
    let site = site_with_history(".");
    site.write("dev/top.sls", "dev: {'*': [dev]}");
    site.write("dev/dev.sls", "dev: 1");
    site.write("master.d/dev.conf", "pillar_roots: {base: [pillar], dev: [dev]}");
    site.commit_files(".", "Add dev", &[]);
    assert_eq!(
        log(&site, "db1"),
        ["Add dev: +dev", "Tune it again: ~db", "Tune the database: ~db", "Start: +db"]
    );
    let run = site.run("compile --at HEAD~ db1");
    assert_eq!(run.json(), json!({"db": 3}));
    assert_mentions(&run.stderr, &["dev has no files at HEAD~"]);
    Run::of(&mut site.pillard(&["compile", "--root", "dev", "--at", "HEAD~", "db1"]))
        .refuses_with(&["none of today's roots"]);
}

#[test]
fn a_submodule_is_at_the_commit_that_the_site_has_pinned() {
    for (roots, folder, name) in
        [("[pillar]", "pillar/lib", "lib.shared"), ("[pillar, lib/sls]", "lib", "shared")]
    {
        let site = Site::with_sls(&format!("include: [{name}]"));
        site.write("master.yaml", format!("pillar_roots: {{base: {roots}}}"));
        let file = if name == "shared" { "lib/sls/shared.sls" } else { "pillar/lib/shared.sls" };
        for n in 1..=3 {
            site.write(file, format!("n: {n}"));
            site.commit_files(folder, "In the submodule", &[]);
            site.commit_files(".", &format!("Pin {n}"), &[]);
        }
        assert_eq!(log(&site, "web1"), ["Pin 3: ~n", "Pin 2: ~n", "Pin 1: +n"]);
        site.git(".", &["tag", "v1", "HEAD~2"]);
        assert_eq!(site.run("compile --at v1 web1").json(), json!({"n": 1}));

        // The submodule's history is lost, and the site's newest commits are still listed.
        site.remove(&format!("{folder}/.git"));
        for n in 4..=5 {
            site.write(file, format!("n: {n}"));
            site.commit_files(folder, "Anew", &[]);
            site.commit_files(".", &format!("Pin {n}"), &[]);
        }
        assert_eq!(log(&site, "web1")[0], "Pin 5: ~n");
        assert_mentions(&site.run("log web1").stderr, &["there is no such commit"]);
    }
}

#[test]
fn since_leaves_out_older_commits_and_a_shallow_clone_invents_no_first_one() {
    let site = Site::with_sls("n: 0");
    for day in 1..=4 {
        site.commit_files("pillar", "-", &[("main.sls", &format!("n: {day}"))]);
        let mut amend = std::process::Command::new("git");
        amend.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "--amend",
            "--message",
        ]);
        amend.arg(format!("Day {day}")).env("GIT_COMMITTER_DATE", format!("2020-01-0{day}T12:00:00Z"));
        assert!(amend.current_dir(site.path("pillar")).output().unwrap().status.success());
    }
    for since in ["2020-01-03", "2020-01-03T12:00:00Z", "2020-01-03T01:00+01:00"] {
        let output = Run::of(
            site.pillard(&["log", "web1", "--root", "pillar", "-o", "json", "--since", since])
                .env("TZ", "UTC"),
        );
        let times: Vec<_> =
            output.json().as_array().unwrap().iter().map(|entry| entry["time"].clone()).collect();
        assert_eq!(times, ["2020-01-04T12:00:00Z", "2020-01-03T12:00:00Z"], "{since}");
    }
    for (since, commits) in [("12h", 0), ("2 weeks ago", 0), ("yesterday", 0), ("1 month", 0), ("500y", 4)] {
        let output =
            Run::of(&mut site.pillard(&["log", "web1", "--root", "pillar", "-o", "json", "--since", since]));
        assert_eq!(output.json().as_array().unwrap().len(), commits, "{since}");
    }
    assert_eq!(site.run("log web1 --since lately").code, Some(2));

    site.rename("pillar", "origin");
    site.git(".", &["clone", "--depth", "2", &format!("file://{}", site.path("origin").display()), "pillar"]);
    assert_eq!(log(&site, "web1"), ["Day 4: ~n"]);
    assert_mentions(&site.run("log web1").stderr, &["the clone is shallow"]);
}

#[test]
fn nothing_from_an_old_commit_runs_or_reads_outside_the_roots() {
    let site = Site::with_sls("a: {{ salt['cmd.run']('touch @ROOT@/ran') }}");
    site.write("outside", "marker-outside");
    site.commit_files("pillar", "Run", &[]);
    site.run("log web1").refuses_with(&["cmd.run", "no commit gives this minion a pillar"]);
    site.commit_files("pillar", "Read", &[("main.sls", "a: {{ salt['file.read']('@ROOT@/outside') }}")]);
    site.commit_files(
        "pillar",
        "Python",
        &[("main.sls", "#!py\ndef run():\n  open('@ROOT@/ran', 'w')\n  return {}")],
    );
    site.commit_files("pillar", "Plain", &[("main.sls", "a: 1")]);
    site.commit_files("pillar", "Edit", &[("main.sls", "a: 2")]);
    // What "Plain" has changed is not known, since the pillars before it cannot be compiled.
    assert_eq!(log(&site, "web1"), ["Edit: ~a"]);
    for revision in ["HEAD~2", "HEAD~3", "HEAD~4"] {
        site.run(&format!("compile --at {revision} web1"))
            .refuses_with(&["main.sls", "--at compiles as a review"]);
        for line in [
            format!("explain --at {revision} web1 a --show-values"),
            format!("diff --from {revision} --show-values"),
        ] {
            let run = site.run(&line);
            assert_eq!(run.code, Some(1));
            assert!(!format!("{run:?}").contains("marker"));
        }
    }
    assert!(!site.path("ran").exists());
}

#[test]
fn mistakes_are_named() {
    let site = Site::with_sls("a: {{ grains.os }}");
    site.run("log web1").refuses_with(&["no root lies in a git work tree"]);
    site.commit_files("pillar", "Start \u{1b}[2J", &[]);
    site.run("log web1").refuses_with(&["grains that are not known: `os`", "--grains"]);
    site.write("grains.yaml", "os: Debian");
    assert_mentions(&site.run("log web1 --grains grains.yaml").stdout, &[r"Start \u{1b}[2J"]);
    assert_mentions(
        &site.run("log web1 b --grains grains.yaml").stderr,
        &[r#"the key "b" in none of these commits"#],
    );
    for line in ["diff --to HEAD", "diff --against HEAD --from HEAD", "diff --against HEAD --to HEAD"] {
        assert_eq!(site.run(line).code, Some(2), "{line}");
    }
}

/// Each commit is read as its difference from the one before, and has to give what a whole read of it gives.
#[test]
fn random_commits_with_links_give_the_same_files_read_in_turn_as_read_alone() {
    let listing = "{% for path in ['a', 'b', 'c', 'a/a', 'a/b', 'a/c', 'b/a', 'b/b', 'c/a', 'a/a/a', 'a/b/a', 'b/a/b'] %}\n\
        {% set at = '@ROOT@/pillar/' ~ path %}\n\
        '{{ path }}': {{ salt['file.read'](at) if salt['file.file_exists'](at) else salt['file.directory_exists'](at) }}\n\
        {% endfor %}";
    let site = Site::with_sls(listing);
    let mut random = fastrand::Rng::with_seed(18);
    let mut commits = vec![site.commit_files("pillar", "0", &[])];
    for number in 1..40 {
        let name = |random: &mut fastrand::Rng| {
            itertools::join((0..random.usize(1..=3)).map(|_| ["a", "b", "c"][random.usize(..3)]), "/")
        };
        let path = format!("pillar/{}", name(&mut random));
        // Whatever is in the way goes, so that files, folders and links replace each other.
        for above in std::path::Path::new(&path)
            .ancestors()
            .filter_map(|it| it.to_str())
            .filter(|it| it.len() > 6)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            if site.path(above).symlink_metadata().is_ok_and(|it| !it.is_dir() || above == path) {
                site.remove(above);
            }
        }
        match random.u8(..4) {
            0 => site.link(&path, &("../".repeat(path.matches('/').count() - 1) + &name(&mut random))),
            1 => {}
            _ => site.write(&path, format!("v{number}")),
        }
        commits.push(site.commit_files("pillar", &number.to_string(), &[]));
    }
    let mut pillar = serde_json::Map::new();
    let entries = site.run("log web1 --show-values -o json").json();
    assert!(entries.as_array().unwrap().len() > 20);
    for commit in &commits {
        let entry = entries.as_array().unwrap().iter().find(|entry| entry["commit"] == *commit);
        for change in entry.iter().flat_map(|entry| entry["changes"].as_array().unwrap()) {
            pillar.insert(change["key"].as_str().unwrap().into(), change["after"].clone());
        }
        assert_eq!(site.run(&format!("compile --at {commit} web1")).json(), Value::Object(pillar.clone()));
    }
}
