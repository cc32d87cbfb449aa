//! The pool of workers that run real Salt.

use std::path::Path;
use std::thread;

use serde_json::json;

use crate::support::{Run, Server, Site, assert_mentions, client, eventually, is_root, repository};
use crate::unprivileged::{CLOSED, set_mode, with_the_capability};

/// `tools/test` installs this Python. Minions that have reported nothing have no grains.
fn site(files: &[(&str, &str)], options: &str, own_keys: &str) -> Site {
    let site = Site::new(files);
    site.write(
        "inventory.yaml",
        "{a: {site: north}, b: {site: south}, crash: {}, hang: {}, exit: {}, noisy: {}, db1: {}}",
    );
    let python = repository("target/venv/bin/python");
    site.configure(&format!(
        "{options}\npillard: {{python: {}, inventory: inventory.yaml, inventory_complete: true, {own_keys}}}",
        python.display()
    ))
}

const TOP: (&str, &str) = ("pillar/top.sls", "base: {'*': [plain], 'not db1': [main]}");
const PLAIN: (&str, &str) = ("pillar/plain.sls", "plain: 1");

fn pid(server: &Server, id: &str) -> u64 {
    server.pillar(id).json()["pid"].as_u64().unwrap()
}

fn is_running(pid: u64) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

const TROUBLE: &str = "#!py
import os, sys, time
def run():
    open('@ROOT@/runs', 'a').write(f'{os.getpid()}\\n')
    if __grains__['id'] == 'crash': os._exit(7)
    if __grains__['id'] == 'hang': time.sleep(600)
    if __grains__['id'] == 'exit': sys.exit(3)
    if __grains__['id'] == 'noisy': os.write(1, b'{marker-secret\\n' * 99999); os.write(2, b'marker-secret'); sys.stdin.read()
    return {'pid': os.getpid()}
";

#[test]
fn one_worker_serves_many_compiles_once_each_and_only_reads_start_it() {
    let site = site(&[TOP, PLAIN, ("pillar/main.sls", TROUBLE)], "", "");
    let server = site.serve();
    assert_eq!(server.pillar("db1").json(), json!({"plain": 1}));
    assert_mentions(&server.status()["volatile"].to_string(), &["Python: the renderer `py`", "main.sls"]);
    assert_eq!(site.read("runs"), "");
    let (renders, pids) = (server.count("renders"), ["a", "b", "a", "noisy", "b"].map(|id| pid(&server, id)));
    assert_eq!((pids, site.read("runs").lines().count()), ([pids[0]; 5], 5));
    assert_eq!(server.count("renders") - renders, 5);
    assert!(!server.stop().contains("marker-secret"));
    eventually(|| !is_running(pids[0]));
}

#[test]
fn a_worker_that_crashes_hangs_or_is_killed_costs_one_compile_at_most() {
    let site = site(&[TOP, PLAIN, ("pillar/main.sls", TROUBLE)], "", "python_timeout: 5s, python_workers: 1");
    let server = site.serve();
    for (id, words, is_replaced) in [
        ("exit", "SystemExit", false),
        ("crash", "exit status: 7", true),
        ("hang", "stopped after 5 s", true),
    ] {
        let before = pid(&server, "a");
        assert_mentions(&server.pillar(id).problem(422, "compile-failed").to_string(), &["main.sls", words]);
        assert_eq!((pid(&server, "a") != before, !is_running(before)), (is_replaced, is_replaced), "{id}");
    }
    let idle = pid(&server, "a");
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(idle as i32).unwrap(),
        rustix::process::Signal::KILL,
    )
    .unwrap();
    eventually(|| std::fs::read_dir(format!("/proc/{idle}/task")).unwrap().count() == 1 && !is_running(idle));
    assert_ne!(pid(&server, "a"), idle);
}

#[test]
fn a_hung_worker_delays_nobody_and_ends_with_pillard() {
    let site = site(&[TOP, PLAIN, ("pillar/main.sls", TROUBLE)], "", "python_timeout: 10m");
    let server = site.serve();
    let url = format!("{}/minions/hang/pillar", server.address);
    let hung_read = thread::spawn(move || client().get(url).send().is_err());
    eventually(|| site.read("runs").ends_with('\n'));
    let hung: u64 = site.read("runs").trim().parse().unwrap();
    assert_ne!(pid(&server, "a"), hung);
    drop(server);
    assert!(hung_read.join().unwrap());
    eventually(|| !is_running(hung));
}

#[test]
fn an_edited_module_is_picked_up_at_once_even_with_volatile_ttl() {
    let module = "def get():\n    return N\n";
    let ext_pillar = "def ext_pillar(minion_id, pillar):\n    return {'n': N}\n";
    for (file, text, sls, options) in [
        ("states/_modules/own.py", module, "n: {{ salt.own.get() }}", "file_roots: {base: [states]}"),
        ("ext/pillar/own.py", ext_pillar, "", "extension_modules: ext\next_pillar: [own: {}]"),
        ("pillar/main.sls", "#!py\ndef run():\n    return {'n': N}\n", "", ""),
    ] {
        let site = site(&[TOP, PLAIN, ("pillar/main.sls", sls)], options, "volatile_ttl: 1h");
        let server = site.serve();
        for n in 0..3 {
            site.write(file, text.replace('N', &n.to_string()));
            assert_eq!(server.pillar("a").json()["n"], n, "{file}");
        }
    }
}

#[test]
fn an_edited_helper_that_a_python_file_imports_is_picked_up() {
    let sls = "#!py\nimport sys\nsys.path.append('@ROOT@/lib')\nimport helper\ndef run():\n    return {'n': helper.N}\n";
    let site = site(&[TOP, PLAIN, ("pillar/main.sls", sls)], "", "");
    let server = site.serve();
    for n in 0..3 {
        site.write("lib/helper.py", format!("N = {n}"));
        assert_eq!(server.pillar("a").json()["n"], n);
    }
}

#[test]
fn a_module_keeps_nothing_of_one_minion_for_the_next_and_sees_none_of_pillards_keys() {
    let module = "import os\nSEEN = []
def seen():
    SEEN.append(__grains__['site'])
    __context__.setdefault('seen', []).append(__grains__['id'])
    return [SEEN, __context__['seen'], 'pillard' in __opts__, 'PILLARD_CACHE_DIR' in os.environ]
";
    let files = [TOP, PLAIN, ("pillar/main.sls", "v: {{ salt.own.seen() }}"), ("ext/modules/own.py", module)];
    let site = site(&files, "extension_modules: ext", "");
    let server = site.serve();
    for (id, grain) in [("a", "north"), ("b", "south"), ("a", "north")] {
        assert_eq!(server.pillar(id).json()["v"], json!([[grain], [id], false, false]));
    }
}

#[test]
fn a_module_that_replaces_a_native_function_counts_from_when_it_appears() {
    let files = [TOP, PLAIN, ("pillar/main.sls", "v: {{ salt.test.echo('native') }}")];
    let (with_python, without) =
        (site(&files, "extension_modules: ext", ""), Site::new(&files).configure("extension_modules: ext"));
    let servers = [with_python.serve(), without.serve()];
    servers.iter().for_each(|server| assert_eq!(server.pillar("a").json()["v"], "native"));
    [&with_python, &without]
        .iter()
        .for_each(|site| site.write("ext/modules/test.py", "def echo(text):\n    return 'own'\n"));
    assert_eq!(servers[0].pillar("a").json()["v"], "own");
    assert_mentions(servers[1].pillar("a").text(), &["test.echo", "`python`"]);
}

#[test]
fn errors_name_the_line_in_the_sites_python_or_what_salt_lacks() {
    let module = ("ext/modules/own.py", "def get():\n    return {}['rack']\n");
    for (sls, options, words) in [
        (
            "#!py\n\ndef run():\n    raise ValueError('no such site')\n",
            "",
            ["main.sls:4", "ValueError: no such site"],
        ),
        ("#!py\ndef run(:\n", "", ["main.sls:2", "SyntaxError"]),
        ("#!py\ndef run():\n    return {'a': object()}\n", "", ["main.sls:1", "`object`"]),
        ("a: {{ salt.own.get() }}", "extension_modules: ext", ["own.py:2", "KeyError: 'rack'"]),
        ("#!nosuch\n", "", ["`nosuch`", "no such renderer"]),
        ("a: 1", "ext_pillar: [nosuch: {}]", ["master.yaml:2", "no such ext_pillar"]),
    ] {
        site(&[TOP, PLAIN, ("pillar/main.sls", sls), module], options, "")
            .compile(&["a"])
            .refuses_with(&words);
    }
}

#[test]
fn a_python_that_cannot_run_salt_is_named() {
    let site = Site::with_sls("#!py\ndef run():\n    return {}\n");
    site.write("grains.json", "{}");
    let bare = site.path("bare");
    assert!(
        std::process::Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(&bare)
            .status()
            .unwrap()
            .success()
    );
    for (python, cause) in [
        (Path::new("/nonexistent/python"), "No such file"),
        (Path::new("false"), "exit status: 1"),
        (&bare.join("bin/python"), "No module named 'salt'"),
    ] {
        let run = Run::of(
            site.pillard(&["compile", "--config", "master.yaml", "--grains", "grains.json", "a"])
                .env("PILLARD_PYTHON", python),
        );
        run.refuses_with(&["main.sls:1", cause, "a Python that has Salt"]);
    }
}

#[test]
fn python_is_given_all_the_grains_so_it_waits_for_a_report() {
    let site = site(
        &[TOP, PLAIN, ("pillar/main.sls", "#!py\ndef run():\n    return {'os': __grains__.get('os')}\n")],
        "",
        "",
    );
    let server = site.serve();
    server.pillar("new").problem(409, "grains-required");
    for os in ["Debian", "Rocky"] {
        server.report("new", &json!({"os": os}).to_string());
        assert_eq!(server.pillar("new").json()["os"], os);
    }
}

#[test]
fn a_worker_runs_synced_modules_that_only_pillard_may_read() {
    if !is_root() {
        return;
    }
    let module = |n: u8| {
        format!(
            "import os\ndef look():\n    return [{n}, __utils__['helper.name'](), os.path.exists('@ROOT@/closed/key')]\n"
        )
    };
    let files = [
        TOP,
        PLAIN,
        ("pillar/main.sls", "a: {{ salt['site.look']() | json }}"),
        ("closed/extmods/modules/site.py", &module(1)),
        ("closed/extmods/utils/helper.py", "def name():\n    return 'helper'\n"),
        ("closed/key", ""),
    ];
    let site = site(&files, "extension_modules: closed/extmods", "");
    set_mode(&site, "closed", CLOSED);
    let server = Server::start(&mut with_the_capability(&site.serving()));
    assert_eq!(server.pillar("a").json()["a"], json!([1, "helper", false]));
    site.write_rooted("closed/extmods/modules/site.py", &module(2));
    assert_eq!(server.pillar("a").json()["a"], json!([2, "helper", false]));
}
