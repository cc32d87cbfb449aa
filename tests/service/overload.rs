//! More reads than the server can take at once: they need no thread while they queue, and then get a 503.

use std::io::Read;
use std::net::TcpStream;

use crate::support::{Server, Site, SlowWriter, eventually, repository};

/// Far fewer than the reads of any test here, and more than the server needs on any machine.
fn assert_few_threads(server: &Server, besides: usize) {
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!(server.threads() <= 20 + 4 * cores + besides, "{} threads", server.threads());
}

fn send_reads(server: &Server, name: &str, count: usize) -> Vec<TcpStream> {
    let read = |n| format!("GET /minions/{name}{n}/pillar HTTP/1.1\r\nconnection: close\r\n\r\n");
    (0..count).map(|n| server.send(&read(n))).collect()
}

fn answer(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn reads_that_wait_for_a_save_and_then_compile_need_few_threads() {
    let site = Site::with_sls("a: old");
    let server = site.serve();
    let writer = SlowWriter::open(site.path("pillar/main.sls"));
    let reads = send_reads(&server, "web", 200);
    assert_eq!(server.get("/healthz").status, 200);
    assert_few_threads(&server, 0);
    writer.close_with("a: {{ grains.id }}");
    for (n, read) in reads.into_iter().enumerate() {
        assert!(answer(read).ends_with(&format!("{{\"a\":\"web{n}\"}}\n")));
    }
    assert_few_threads(&server, 0);
}

#[test]
fn reads_that_queue_for_python_hold_up_nobody_and_get_a_503() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'python*': [python], 'native*': [native], 'command*': [command]}"),
        ("pillar/native.sls", "a: 1"),
        ("pillar/command.sls", "a: {{ salt.cmd.run('echo 1') }}"),
    ]);
    let held_up = "#!py\nimport os, time\ndef run():\n    open('@ROOT@/started', 'w')\n    \
        while os.path.exists('@ROOT@/pillar') and not os.path.exists('@ROOT@/go'): time.sleep(0.05)\n    return {'a': 1}\n";
    site.write_rooted("pillar/python.sls", held_up);
    let inventory = (0..200).map(|n| format!("python{n}: {{}}\n")).collect::<String>();
    site.write("inventory.yaml", inventory + "python_first: {}");
    let site = site.configure(&format!(
        "pillard: {{python: {}, python_workers: 1, python_timeout: 10m, inventory: inventory.yaml, inventory_complete: true}}",
        repository("target/venv/bin/python").display()
    ));
    let server = site.serve();
    // No compile has found yet that this pillar is volatile, since it is asked for in another way.
    let first =
        server.send("GET /minions/python_first/pillar?saltenv=base HTTP/1.1\r\nconnection: close\r\n\r\n");
    eventually(|| site.path("started").exists());

    let mut queued = send_reads(&server, "python", 200);
    assert_eq!(server.get("/readyz").status, 200);
    assert_eq!(["native1", "command1"].map(|id| server.pillar(id).json()["a"].clone()), [1, 1]);
    assert_few_threads(&server, 0);
    let last = queued.last_mut().unwrap();
    last.set_nonblocking(true).unwrap();
    assert!(last.peek(&mut [0]).is_err(), "the others were answered only after the queue had emptied");
    last.set_nonblocking(false).unwrap();

    for refusal in queued.into_iter().map(answer) {
        let has_all =
            ["HTTP/1.1 503", "retry-after: 1", "overloaded", "Python"].map(|it| refusal.contains(it));
        assert_eq!(has_all, [true; 4], "{refusal}");
    }
    assert_eq!((server.count("failing_minions"), server.metric("pillard_failing_minions")), (0, 0.0));
    site.write("go", "");
    assert!(answer(first).ends_with("{\"a\":1}\n"));
    assert_eq!(server.pillar("python1").json()["a"], 1);
}

#[test]
fn commands_run_32_at_a_time_and_the_others_follow() {
    let command = "echo >> @ROOT@/started; until [ -e @ROOT@/go -o ! -e @ROOT@ ]; do sleep 0.2; done; echo 1";
    let site =
        Site::with_sls(&format!("a: {{{{ salt.cmd.shell('{command}') if 'slow' in grains.id else 2 }}}}"));
    let server = site.serve();
    let reads = send_reads(&server, "slow", 100);
    eventually(|| site.read("started").len() >= 32);
    assert_eq!(server.pillar("web1").json()["a"], 2);
    assert_eq!(site.read("started").len(), 32);
    assert_few_threads(&server, 32);
    site.write("go", "");
    assert!(reads.into_iter().all(|read| answer(read).ends_with("{\"a\":1}\n")));
    assert_eq!(site.read("started").len(), 100, "each command has run once");
}

#[test]
fn clients_that_never_read_their_large_answers_tie_up_little_memory() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'hog*': [large], 'web*': [small]}"),
        ("pillar/large.sls", &format!("b: 1\na: {}", "x".repeat(8 << 20))),
        ("pillar/small.sls", "a: 1"),
    ]);
    let server = site.serve();
    (0..100).for_each(|n| _ = server.get(&format!("/minions/hog{n}/pillar?key=b")).json());
    let before = server.peak_memory();
    let hogs = send_reads(&server, "hog", 100);
    assert_eq!(server.pillar("web1").json()["a"], 1);
    // Each has the start of its answer by now, or has been refused.
    for mut stream in &hogs {
        stream.read_exact(&mut [0]).unwrap();
    }
    assert!(
        server.peak_memory() < before + 300,
        "from {before} to {} MiB, for 800 MiB of answers",
        server.peak_memory()
    );
    drop(hogs);
    assert_eq!(server.pillar("hog").json()["a"].as_str().unwrap().len(), 8 << 20);
}
