//! A running `pillard serve`, and requests to it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::eventually;

pub struct Server {
    child: Child,
    pub address: String,
    agent: Client,
    log: Arc<Mutex<String>>,
    logger: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut log) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !log.contains("listening on ") {
            assert_ne!(stderr.read_line(&mut log).unwrap(), 0, "pillard did not start: {log}");
        }
        let address =
            log.rsplit("listening on ").next().unwrap().split(['"', '\n']).next().unwrap().to_owned();
        let log = Arc::new(Mutex::new(log));
        let growing = log.clone();
        let logger = std::thread::spawn(move || {
            stderr.lines().for_each(|line| *growing.lock().unwrap() += &(line.unwrap() + "\n"))
        });
        Self { child, address, agent: client(), log, logger: Some(logger) }
    }

    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        exchange(&self.agent, method, &format!("{}{path}", self.address), headers, body).unwrap()
    }

    pub fn host(&self) -> &str {
        self.address.trim_start_matches("http://")
    }

    /// Opens a connection, and sends a request or the start of one.
    pub fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.host()).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// Starts a read that waits for the answer at `path`, which ends in a query, to change.
    pub fn wait(&self, token: &str, path: &str) -> Waiting {
        let (etag, token) = (self.get_as(token, path).header("etag").to_owned(), bearer(token));
        let url = format!("{}{path}&wait=300", self.address);
        Waiting(std::thread::spawn(move || {
            exchange(&client(), "GET", &url, &[("if-none-match", &etag), ("authorization", &token)], b"")
        }))
    }

    /// `token` is an operator's.
    pub fn await_waiters(&self, token: &str, count: usize) {
        eventually(|| self.get_as(token, "/status").json()["counts"]["waiting"] == count);
    }

    pub fn get_as(&self, token: &str, path: &str) -> Reply {
        self.request("GET", path, &[("authorization", &bearer(token))], b"")
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, &[], b"")
    }

    pub fn pillar(&self, id: &str) -> Reply {
        self.get(&format!("/minions/{id}/pillar"))
    }

    pub fn report(&self, id: &str, grains: &str) -> Reply {
        self.request("PUT", &format!("/minions/{id}/grains"), &[], grains.as_bytes())
    }

    pub fn status(&self) -> Value {
        self.get("/status").json()
    }

    /// One of the counts of `/status`, which first brings every pillar up to date, and so may compile.
    pub fn count(&self, name: &str) -> u64 {
        self.status()["counts"][name].as_u64().unwrap()
    }

    /// The value of a series, written as `/metrics` writes it.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let reply = self.get("/metrics");
        let value = reply.text().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{series} is not in {}", reply.text())).parse().unwrap()
    }

    /// How many pillars have been compiled. Asking for this compiles nothing.
    pub fn compiles(&self) -> u64 {
        self.metric("pillard_compiles_total") as u64
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ends it as a service manager would, and gives its log.
    pub fn stop(self) -> String {
        self.signal(rustix::process::Signal::TERM);
        self.await_exit()
    }

    pub fn await_exit(mut self) -> String {
        assert!(self.child.wait().unwrap().success());
        self.whole_log()
    }

    pub fn kill(&mut self) -> String {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.whole_log()
    }

    fn whole_log(&mut self) -> String {
        self.logger.take().unwrap().join().unwrap();
        self.log()
    }

    pub fn threads(&self) -> usize {
        self.thread_states().len()
    }

    pub fn running_threads(&self) -> usize {
        self.thread_states().iter().filter(|state| state.contains(") R ")).count()
    }

    fn thread_states(&self) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("stat"))).collect()
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Waiting(JoinHandle<Result<Reply, reqwest::Error>>);

impl Waiting {
    /// It must come long before the wait would end by itself.
    #[track_caller]
    pub fn answer(self) -> Reply {
        eventually(|| self.0.is_finished());
        self.0.join().unwrap().unwrap()
    }
}

pub fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

pub fn client() -> Client {
    // A test's own deadline ends a request that hangs. No certificates are loaded, which would take longer than a test.
    Client::builder().no_proxy().timeout(None).tls_certs_only([]).build().unwrap()
}

pub fn exchange(
    agent: &Client,
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> Result<Reply, reqwest::Error> {
    let request = agent.request(method.parse().unwrap(), url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = if body.is_empty() { request } else { request.body(body.to_vec()) }.send()?;
    Ok(Reply {
        status: response.status().as_u16(),
        headers: response.headers().clone(),
        body: response.bytes()?.into(),
    })
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts a well-formed problem of this kind, and gives it.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{}",
            self.text()
        );
        let problem: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!((&problem["status"], &problem["code"]), (&status.into(), &code.into()), "{problem}");
        assert!(problem["detail"].is_string() && !self.headers.contains_key("etag"));
        problem
    }
}
