//! No control character or bidirectional control in users' text reaches a terminal or a log.

use serde_json::{Value, json};

use crate::support::{Run, Server, Site, assert_mentions, eventually};

const BIDIRECTIONAL: &str =
    "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
const CONTROLS: &str = "\u{1b}\u{7f}\u{80}\u{85}\u{9b}\u{9f}\u{2028}\u{2029}";

#[track_caller]
fn assert_is_escaped(text: &str) {
    assert!(!text.contains(|c| BIDIRECTIONAL.contains(c) || CONTROLS.contains(c)), "{text:?}");
}

/// A JSON string that is all ASCII, and so also YAML.
fn quoted(text: &str) -> String {
    let escapes: Vec<_> = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    format!("\"{}\"", escapes.concat())
}

#[test]
fn each_command_escapes_its_output_and_the_data_stays_the_same() {
    let text = format!("é\\{CONTROLS}{BIDIRECTIONAL}");
    let id = format!("web{BIDIRECTIONAL}");
    let site = Site::with_sls("{}").configure("pillard: {inventory: inventory.yaml}");
    site.write("inventory.yaml", format!("{}: {{}}", quoted(&id)));
    site.git("pillar", &["init"]);
    site.git("pillar", &["add", "--all"]);
    site.git("pillar", &["commit", "--message", "first"]);
    site.write("pillar/main.sls", format!("{0}: {0}\nodd: no # {BIDIRECTIONAL}", quoted(&text)));
    let run = |args: &[&str]| {
        let run = Run::of(site.pillard(args).args(["--config", "master.yaml"]));
        assert_is_escaped(&run.stdout);
        assert_is_escaped(&run.stderr);
        run
    };

    let pillar = json!({&text: text, "odd": false});
    assert_eq!(run(&["compile", &id]).json(), pillar);
    assert_eq!(run(&["compile", "--all"]).json(), json!({"id": id, "pillar": pillar}));
    assert_eq!(run(&["explain", &id, &text, "-o", "json"]).json()["key"], text);
    assert_eq!(run(&["check", "--show-values", "-o", "json"]).json()["warnings"][0]["minions"], json!([id]));
    let diff = run(&["diff", "--against", "HEAD", "--show-values", "-o", "json"]).json();
    assert_eq!(diff["changed"][&id][0], json!({"key": text, "change": "added", "after": text}));
    for args in [
        &["explain", &id, &text, "--show-values"][..],
        &["check", "--show-values"],
        &["diff", "--against", "HEAD", "--show-values"],
        &["diff", "--against", "HEAD", "--show-values", "-o", "markdown"],
    ] {
        assert_mentions(&run(args).stdout, &[r"\u{61c}\u{200e}\u{200f}"]);
    }
    assert_eq!(run(&["compile", "--output", &text, &id]).code, Some(2));

    let server = site.serve();
    let got = Run::of(&mut site.pillard(&["get", "--server", &server.address, &id]));
    assert_is_escaped(&got.stdout);
    assert_eq!(got.json(), pillar);

    assert_mentions(&run(&["compile", "--all", "-o", "yaml"]).stdout, &["pillar:"]);
    site.write("pillar/main.sls", format!("#!yaml\n{}", run(&["compile", &id, "-o", "yaml"]).stdout));
    assert_eq!(run(&["compile", &id]).json(), pillar);
}

#[test]
fn the_servers_log_is_escaped() {
    let key = format!("k{CONTROLS}{BIDIRECTIONAL}");
    let site = Site::with_sls(&format!("{}: 1", quoted(&key)));
    let query: String = form_urlencoded::byte_serialize(key.as_bytes()).collect();
    for format in ["text", "json"] {
        let server = Server::start(site.serving().args(["--log-format", format]));
        assert_eq!(server.get(&format!("/minions/web1/pillar?key={query}")).json(), 1);
        let log = server.stop();
        assert_is_escaped(&log);
        let line = log.lines().find(|line| line.contains("gave a pillar")).unwrap();
        if format == "json" {
            assert_eq!(serde_json::from_str::<Value>(line).unwrap()["key"], key);
        }
    }
}

#[test]
fn the_agents_log_is_escaped() {
    let site = Site::new(&[]);
    let socket = format!("unix:socket{CONTROLS}{BIDIRECTIONAL}");
    for format in ["text", "json"] {
        let mut agent = site.pillard(&["agent", "--server", &socket, "web1", "--out", "out.json"]);
        agent.args(["--log-format", format]).stderr(std::fs::File::create(site.path(format)).unwrap());
        let mut agent = agent.spawn().unwrap();
        eventually(|| site.read(format).ends_with('\n'));
        agent.kill().unwrap();
        agent.wait().unwrap();
        assert_is_escaped(&site.read(format));
    }
    let event: Value = serde_json::from_str(site.read("json").lines().next().unwrap()).unwrap();
    assert_mentions(event["cause"].as_str().unwrap(), &[&socket]);
}
