//! `sdb://` addresses in the configuration. Those of git remotes are in `git/sdb.rs`.

use serde_json::json;

use crate::support::{Run, SECRET, Server, Site, assert_mentions, is_root, repository};
use crate::unprivileged::{CLOSED, set_mode, with_the_capability};

const PROFILES: &str =
    "variables: {driver: env}\nsafe: {driver: yaml, files: [absent.yaml, safe.yaml, over.yaml]}";

/// A driver of the site's own, whose keys are files in the folder of the configuration.
pub const FILE_DRIVER: &str = "def get(key, profile=None):\n    print('noise')\n    return open(profile['folder'] + '/' + key).read()\n";

pub fn python() -> String {
    repository("target/venv/bin/python").display().to_string()
}

/// `reader` gets `sls`, and `other` reads only an option without an address.
fn site(sls: &str, lines: &str) -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {reader: [main], other: [other]}"),
        ("pillar/main.sls", sls),
        ("pillar/other.sls", "top: {{ opts.state_top }}"),
        ("inventory.yaml", "{reader: {}, other: {}}"),
        ("ext/sdb/files.py", FILE_DRIVER),
        ("master.d/own.conf", "pillard: {inventory: inventory.yaml, inventory_complete: true}"),
    ])
    .configure(&format!(
        "{lines}\n{PROFILES}\nextension_modules: ext\nstore: {{driver: files, folder: '@ROOT@'}}"
    ))
}

#[test]
fn the_built_in_drivers_need_no_python_and_an_edit_counts_at_once() {
    let site = site(
        "v: {{ [opts.site.name, salt['config.get']('site:ports')] }}",
        "site: {name: 'sdb://variables/SITE', ports: [22, 'sdb://safe/db:port']}\n\
         ext_pillar: [cmd_yaml: 'sdb://safe/command']",
    );
    site.write("safe.yaml", "db: {port: 5432}\ncommand: 'echo \"n: 1\"'");
    let server = site.serve_with(&[("SITE", "north")]);
    assert_eq!(server.pillar("reader").json(), json!({"v": ["north", [22, 5432]], "n": 1}));
    let waiting = server.wait("", "/minions/reader/pillar?");
    server.await_waiters("", 1);
    site.write("over.yaml", "db: {port: 6432}\ncommand: 'echo \"n: 2\"'");
    assert_eq!(server.pillar("reader").json(), json!({"v": ["north", [22, 6432]], "n": 2}));
    assert_eq!(waiting.answer().json()["v"][1][1], 6432);
}

#[test]
fn an_address_without_a_value_refuses_only_the_reads_that_would_see_it() {
    for (address, cause) in [
        ("sdb://forgotten/key", "the profile `forgotten`"),
        ("sdb://variables/UNSET", "has no value"),
        ("sdb://variables/PILLARD_CACHE_DIR", "has no value"),
        ("sdb://safe/absent", "has no value"),
        ("sdb://safe/chained", "another address"),
        ("sdb://safe", "has no key"),
        ("sdb://circle/key", "leads back"),
        ("sdb://store/key", "the sdb driver `files` needs Python"),
    ] {
        let lines =
            format!("db:\n  password: {address}\ncircle: {{driver: yaml, files: ['sdb://circle/a']}}");
        let site = site("", &lines);
        site.write("safe.yaml", "chained: sdb://safe/other\nother: marker");
        let server = site.serve();
        for sls in [
            "v: {{ opts.db.password }}",
            "v: {{ salt['config.get']('db:password') }}",
            "v: {{ opts | json }}",
        ] {
            site.write("pillar/main.sls", sls);
            let problem = server.pillar("reader").problem(422, "compile-failed").to_string();
            assert_mentions(&problem, &["master.yaml:3", cause]);
            assert_eq!(server.pillar("other").status, 200);
        }
    }
}

#[test]
fn a_broken_file_of_a_profile_is_named_without_its_values_and_a_repair_counts_at_once() {
    let site = site("v: {{ opts.password }}", "password: sdb://safe/password");
    site.write("safe.yaml", "password: marker");
    let server = site.serve();
    assert_eq!(server.pillar("reader").json()["v"], "marker");
    site.write("safe.yaml", "a: 1\npassword: !!int marker");
    let problem = server.pillar("reader").problem(422, "compile-failed").to_string();
    assert_mentions(&problem, &["master.yaml:2", "safe.yaml:2"]);
    let status = server.status().to_string();
    site.write("safe.yaml", "password: repaired");
    assert_eq!(server.pillar("reader").json()["v"], "repaired");
    assert!(!(problem + &status + &server.stop()).contains("marker"));
}

#[test]
fn an_option_that_pillard_acts_on_must_have_its_value_from_the_start() {
    for (lines, words) in [
        ("pillarenv: sdb://forgotten/env", ["master.yaml:2", "`forgotten`"]),
        ("nodegroups: {web: 'sdb://store/web'}", ["master.yaml:2", "cannot be watched"]),
        (
            "pillard:\n  token_secret: sdb://forgotten/long-enough-to-be-a-secret",
            ["master.yaml:3", "`forgotten`"],
        ),
        ("pillard:\n  token_secret: sdb://store/secret", ["master.yaml:3", "needs Python"]),
    ] {
        Run::of(&mut site("", lines).serving()).refuses_with(&words);
    }
    site("", "ext_pillar:\n  - cmd_yaml: sdb://forgotten/command")
        .compile(&["other"])
        .refuses_with(&["master.yaml:3", "`forgotten`"]);
}

#[test]
fn pillards_own_keys_take_addresses() {
    let site =
        site("", "pillard: {token_secret: 'sdb://safe/secret'}\npillarenv: sdb://variables/ONLY_THE_SERVERS");
    site.write("safe.yaml", format!("secret: '{SECRET}'"));
    let server = site.serve_with(&[("ONLY_THE_SERVERS", "base")]);
    server.pillar("other").problem(401, "unauthenticated");
    assert_eq!(server.get_as(&site.token("--minion", "other"), "/minions/other/pillar").status, 200);
}

#[test]
fn other_drivers_are_asked_through_python_for_each_read() {
    let site = site(
        "v: {{ opts.password }}",
        "password: sdb://store/password\nunused: sdb://store/absent\next_pillar: [cmd_yaml: 'sdb://store/command']",
    );
    let server = site.serve_with(&[("PILLARD_PYTHON", &python())]);
    for n in 1..=2 {
        site.write("password", format!("secret-{n}"));
        site.write("command", format!("echo 'n: {n}'"));
        assert_eq!(server.pillar("reader").json(), json!({"v": format!("secret-{n}"), "n": n}));
    }
    site.remove("password");
    let problem = server.pillar("reader").problem(422, "compile-failed").to_string();
    assert_mentions(&problem, &["master.yaml:2", "`password`", "FileNotFoundError"]);
    assert_eq!(server.pillar("other").status, 200);
}

#[test]
fn python_never_gets_the_text_of_an_address_as_its_value() {
    let site = site("", "password: sdb://forgotten/key");
    let server = site.serve_with(&[("PILLARD_PYTHON", &python())]);
    let script = |body: &str| format!("#!py\ndef run():\n    {body}\n");
    let hiding =
        "try:\n        return {'v': 'a' + __opts__['password']}\n    except Exception:\n        return {}";
    for (sls, cause) in [
        ("v: {{ salt['sdb.get']('sdb://forgotten/key') }}".into(), "the profile `forgotten`"),
        (script("return {'v': __opts__['password']}"), "the option `password`"),
        (script("return {'v': __salt__['config.get']('password')}"), "the option `password`"),
        (script(hiding), "the option `password`"),
    ] {
        site.write("pillar/main.sls", sls);
        assert_mentions(&server.pillar("reader").problem(422, "compile-failed").to_string(), &[cause]);
    }
    site.write("pillar/main.sls", "v: {{ salt['sdb.get']('sdb://variables/UNSET') or 'fallback' }}");
    assert_eq!(server.pillar("reader").json()["v"], "fallback");
}

#[test]
fn an_address_under_pillard_stops_only_the_commands_that_use_its_key() {
    let site = site(
        "",
        "pillard:\n  webhook_secret: sdb://variables/HOOK\n  token_secret: sdb://variables/SIGNING\n  \
         revoked_tokens: revoked",
    );
    site.write("revoked", "");
    let token = |args: &[&str], variables: &[(&str, &str)]| {
        Run::of(
            site.pillard(&["token", "--config", "master.yaml"]).args(args).envs(variables.iter().copied()),
        )
    };
    assert_eq!(site.compile(&["other"]).json(), json!({"top": "salt://top.sls"}));
    assert_eq!(token(&["--revoke", "3f6c0a9e51b27d48c0de1a77"], &[]).code, Some(0));
    for variables in [&[][..], &[("PILLARD_TOKEN_SECRET", "")]] {
        token(&["--minion", "other"], variables).refuses_with(&["master.yaml:4", "has no value"]);
    }
    let signed = token(&["--minion", "other"], &[("SIGNING", SECRET)]).stdout;

    Run::of(site.serving().env("SIGNING", SECRET)).refuses_with(&["master.yaml:3", "has no value"]);
    Run::of(site.serving().env("HOOK", "hook")).refuses_with(&["master.yaml:4", "has no value"]);
    let server = site.serve_with(&[("PILLARD_WEBHOOK_SECRET", "hook"), ("PILLARD_TOKEN_SECRET", SECRET)]);
    server.pillar("other").problem(401, "unauthenticated");
    assert_eq!(server.get_as(signed.trim(), "/minions/other/pillar").status, 200);
}

#[test]
fn a_command_does_not_check_the_servers_keys_against_one_that_has_no_value() {
    let site =
        site("", "pillard: {listen: 'sdb://store/listen', tls_cert: cert.pem, tls_key: 'sdb://store/key'}");
    assert_eq!(site.compile(&["other"]).json(), json!({"top": "salt://top.sls"}));
}

/// Runs `pillard compile` with Python, as the systemd unit would.
fn compile_as_the_unit(site: &Site, config: &str) -> Run {
    let mut compile = site.pillard(&["compile", "--config", config, "reader"]);
    Run::of(&mut with_the_capability(compile.env("PILLARD_PYTHON", python())))
}

#[test]
fn a_file_of_a_profile_that_python_cannot_read_is_never_left_out() {
    if !is_root() {
        return;
    }
    let sealed = "sealed: {driver: yaml, gpg: true, files: [absent.yaml, safe.yaml, over.yaml]}";
    let site = site("", &format!("password: sdb://sealed/key\n{sealed}"));
    site.write("safe.yaml", "key: default");
    site.write("over.yaml", "key: marker");
    let refusal = ["over.yaml", "Permission denied", "let pillard's user read it"];
    let server = Server::start(&mut with_the_capability(site.serving().env("PILLARD_PYTHON", python())));
    for sls in ["v: {{ opts.password }}", "v: {{ salt['sdb.get']('sdb://safe/key') }}"] {
        site.write("pillar/main.sls", sls);
        set_mode(&site, "over.yaml", 0o644);
        assert_eq!(server.pillar("reader").json()["v"], "marker");
        set_mode(&site, "over.yaml", CLOSED);
        assert_mentions(&server.pillar("reader").problem(422, "compile-failed").to_string(), &refusal);
    }
    site.write("master.d/more.conf", "pillard: {trusted_grains: 'sdb://sealed/key'}");
    compile_as_the_unit(&site, "master.yaml").refuses_with(&[&refusal[..], &["more.conf:1"]].concat());
}

#[test]
fn an_error_at_the_start_says_what_is_wrong_and_points_to_no_command_that_hides_it() {
    for (lines, words) in [
        ("pillard: {trusted_grains: 'sdb://typo/key'}", "Salt has no sdb driver `filez`"),
        (
            "pillard: {trusted_grains: 'sdb://store/marker'}",
            "FileNotFoundError; check the profile's settings",
        ),
        ("pillard: {trusted_grains: 'sdb://safe/key'}", "safe.yaml:1"),
        ("password: *marker", "(hidden)"),
    ] {
        let site = site("", &format!("{lines}\ntypo: {{driver: filez}}"));
        site.write("safe.yaml", "key: *marker");
        let run =
            Run::of(site.pillard(&["compile", "-c", "master.yaml", "other"]).env("PILLARD_PYTHON", python()));
        run.refuses_with(&["master.yaml:2", words]);
        assert!(!run.stderr.contains("pillard compile") && !run.stderr.contains("marker"), "{run:?}");
    }
}

#[test]
fn python_works_while_the_folder_of_the_configuration_is_closed() {
    if !is_root() {
        return;
    }
    let site = site("v: {{ [opts.password, salt['sdb.get']('sdb://store/password')] }}", "");
    site.write("password", "secret");
    site.write("grain", "role");
    site.write("etc/safe.yaml", "key: closed");
    site.write("safe.yaml", "key: another");
    site.write_rooted(
        "etc/master",
        "pillar_roots: {base: ['@ROOT@/pillar']}\nextension_modules: '@ROOT@/none'\nsdb_dirs: [../ext/sdb]\n\
         store: {driver: files, folder: '@ROOT@'}\nsafe: {driver: yaml, files: [safe.yaml]}\n\
         password: sdb://store/password\n\
         pillard: {inventory: '@ROOT@/inventory.yaml', inventory_complete: true, trusted_grains: 'sdb://store/grain'}",
    );
    set_mode(&site, "etc", CLOSED);
    assert_eq!(compile_as_the_unit(&site, "etc/master").json(), json!({"v": ["secret", "secret"]}));
    for sls in [
        "v: {{ salt['sdb.get']('sdb://safe/key') }}",
        "#!py\nimport os\ndef run():\n    return {'v': open(os.path.abspath('safe.yaml')).read()}\n",
    ] {
        site.write("pillar/main.sls", sls);
        compile_as_the_unit(&site, "etc/master").refuses_with(&["safe.yaml", "Permission denied"]);
    }
}

#[test]
fn a_synced_driver_that_only_pillard_may_read_serves_the_start_and_the_templates() {
    if !is_root() {
        return;
    }
    for (line, closed, synced) in [
        ("extension_modules: salt/extmods", "salt", "salt/extmods"),
        ("root_dir: '@ROOT@'", "var/cache/salt", "var/cache/salt/master/extmods"),
    ] {
        let site = site("v: {{ opts.password }}", "").configure(&format!(
            "{line}\nstore: {{driver: files, folder: '@ROOT@'}}\npassword: sdb://store/password\n\
             pillard: {{trusted_grains: 'sdb://store/grain'}}"
        ));
        site.write("password", "secret");
        site.write("grain", "role");
        site.write(&format!("{synced}/sdb/files.py"), FILE_DRIVER);
        set_mode(&site, closed, CLOSED);
        assert_eq!(compile_as_the_unit(&site, "master.yaml").json(), json!({"v": "secret"}));
    }
}

#[test]
fn a_new_value_under_pillard_waits_for_a_restart_and_the_status_says_so() {
    let site = site("", "pillard: {webhook_secret: 'sdb://safe/hook'}");
    site.write("safe.yaml", "hook: first");
    let server = site.serve();
    assert!(!server.status().to_string().contains("restart pillard"));
    site.write("safe.yaml", "hook: marker");
    assert_eq!(server.pillar("other").status, 200);
    let status = server.status().to_string();
    assert_mentions(&status, &["the value of an sdb address", "restart pillard"]);
    assert!(!(status + &server.stop()).contains("marker"));
}
