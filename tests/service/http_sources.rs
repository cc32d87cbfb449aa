//! `http_json`, `http_yaml` and `http.query`, as look-ups.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::json;

use crate::support::{Site, assert_mentions, salt_release};

type Response = (u16, Vec<String>, String);

/// Gives its URL and the requests so far. Each starts with a line that numbers its connection.
pub fn web_server(
    respond: impl Fn(&str) -> Response + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (requests, respond) = (Arc::new(Mutex::new(Vec::new())), Arc::new(respond));
    let log = requests.clone();
    thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let (mut reader, log, respond) = (BufReader::new(stream.unwrap()), log.clone(), respond.clone());
            thread::spawn(move || {
                loop {
                    let mut request = String::new();
                    while reader.read_line(&mut request).is_ok_and(|len| len > 2) {}
                    if request.is_empty() {
                        return;
                    }
                    let (status, headers, body) = respond(&request);
                    log.lock().push(format!("connection {number}\n{request}"));
                    let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
                    let response = format!(
                        "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}",
                        body.len()
                    );
                    _ = reader.get_mut().write_all(response.as_bytes());
                }
            });
        }
    });
    (url, requests)
}

#[test]
fn the_external_pillars_give_what_salt_3006_does() {
    let Some(python) = salt_release::python("3006") else { return };
    let (url, _) = web_server(|request| {
        let path = request.split(' ').nth(1).unwrap();
        let lines = request.to_lowercase();
        let seen = [lines.contains("x-token: t"), lines.contains("authorization: basic dtpw")];
        match path.starts_with("/yaml") {
            true => (200, vec![], format!("z: {path}\nmode: 0644\nlist: [yes, 1.0]")),
            false => (200, vec![], format!(r#"{{"path": "{path}", "seen": {seen:?}, "a": 2}}"#)),
        }
    });
    let options = format!(
        "ext_pillar:
  - http_json: {{url: '{url}/%s?os=<os:name>', with_grains: true, header_dict: {{X-Token: t}}}}
  - http_json: {{url: '{url}/other', username: u, password: p, namespace: inner}}
  - http_yaml: {url}/yaml/%s"
    );
    let site =
        Site::with_sls("a: 1").with_master("{'web+1': {os: {name: a b&c}}}", &options, "salt_version: 3006");
    assert_eq!(site.pillars_as_in_salt(Some(&python), &["web+1"])[0]["path"], "/web%2B1?os=a%20b%26c");
}

#[test]
fn requests_are_conditional_on_one_connection_and_a_failure_refuses() {
    let current = Arc::new(Mutex::new((200, 1)));
    let served = current.clone();
    let (url, requests) = web_server(move |request| match *served.lock() {
        (200, version) if request.contains(&format!("if-none-match: \"{version}\"")) => {
            (304, vec![], String::new())
        }
        (status, version) => {
            (status, vec![format!("etag: \"{version}\"")], json!({"v": version}).to_string())
        }
    });
    let sls = format!(
        "q: {{{{ salt.http.query('{url}/query?token=marker', decode=true).get('dict', {{}}) | json }}}}"
    );
    let site = Site::with_sls(&sls).configure(&format!("ext_pillar: [http_json: '{url}/%s']"));
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"q": {"v": 1}, "v": 1}));
    let compiles = server.compiles();
    assert!(!server.pillar("web1").headers.contains_key("pillar-volatile"));
    assert_eq!((server.compiles(), requests.lock().len()), (compiles, 4));
    requests.lock()[2..]
        .iter()
        .for_each(|request| assert_mentions(request, &["connection 0", "if-none-match"]));
    *current.lock() = (200, 2);
    assert_eq!(server.pillar("web1").json(), json!({"q": {"v": 2}, "v": 2}));
    let origin = |key: &str| {
        server.get(&format!("/minions/web1/explain?key={key}")).json()["set_by"]["looked_up"].clone()
    };
    assert_eq!([origin("q"), origin("v")], [json!([format!("{url}/query")]), json!([format!("{url}/web1")])]);

    for (status, refusal, code) in
        [(502, 503, "source-unavailable"), (401, 422, "compile-failed"), (404, 422, "compile-failed")]
    {
        *current.lock() = (status, 2);
        let problem = server.pillar("web1").problem(refusal, code).to_string();
        assert!(problem.contains(&status.to_string()) && !problem.contains("marker"), "{problem}");
        assert_eq!(
            server.metric("pillard_source_up{kind=\"http\",source=\"http\"}"),
            f64::from(status != 502)
        );
    }
}

#[test]
fn the_etag_of_a_file_that_has_just_changed_is_not_trusted() {
    let (url, requests) = web_server(|_| {
        let times = ["date", "last-modified"].map(|name| format!("{name}: Thu, 01 Jan 2026 00:00:00 GMT"));
        (200, [&times[..], &["etag: \"1\"".into()]].concat(), "{}".into())
    });
    let site = Site::with_sls("a: 1").configure(&format!("ext_pillar: [http_json: '{url}']"));
    let server = site.serve();
    (0..2).for_each(|_| _ = server.pillar("web1").json());
    assert!(!requests.lock()[1].contains("if-none-match"));
}

#[test]
fn no_token_in_a_url_and_no_part_of_a_response_is_shown() {
    let (url, _) = web_server(|request| match request.split(' ').nth(1).unwrap() {
        "/token" => (200, vec![], "marker".into()),
        "/marker/twice" => (200, vec![], "marker: 1\nmarker: 2".into()),
        "/marker/page" => (200, vec!["content-type: text/html".into()], "<html>marker</html>".into()),
        _ => (200, vec![], "fine".into()),
    });
    let sls =
        format!("a: {{{{ salt.http.query('{url}/a b/' ~ salt.http.query('{url}/token').body).body }}}}");
    let site = Site::with_sls(&sls);
    let explained = site.run("explain web1 a -o json").stdout;
    assert!(
        explained.contains(&format!("{url}/a b/(hidden)")) && !explained.contains("marker"),
        "{explained}"
    );
    for (path, cause) in [("twice", "line 2"), ("page", "a web page")] {
        let entry = format!("ext_pillar: [http_yaml: {{url: '{url}/marker/{path}', namespace: n}}]");
        let site = Site::with_sls("a: 1").configure(&entry);
        let problem = site.serve().pillar("web1").problem(422, "compile-failed").to_string();
        assert!(problem.contains(cause) && !problem.contains("marker"), "{problem}");
    }
}
