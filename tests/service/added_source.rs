//! A source that is added as `CONTRIBUTING.md` describes: a key-value store that each read asks again.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use pillard::compiler::functions::Function;
use pillard::compiler::{ExtPillarFunction, Key, Refusal};
use pillard::jinja::python::Obj;
use pillard::service::Request;
use pillard::sources::folder::WatchMode;
use pillard::sources::{Source, SourceView};
use pillard::value::{Diagnostic, ErrorKind, Map, Value};

use crate::support::{InProcess, Site, eventually};

#[derive(Default)]
struct Store {
    /// `None` while the store is down.
    values: Mutex<Option<HashMap<&'static str, &'static str>>>,
    requests: AtomicUsize,
}

struct StoreSource(Arc<Store>);

#[derive(Hash)]
struct Get(String);

impl Key for Get {
    type Answer = Value;
}

impl Source for StoreSource {
    type Key = Get;
    const NAME: &'static str = "the store";
    const FUNCTIONS: &'static [(&'static str, Function)] = &[("store.get", |context, args| {
        Ok(Obj::thaw(&context.inputs.look_up("the store", Get(args.one("name")?.expect_str()?.into()))?))
    })];
    const EXT_PILLARS: &'static [(&'static str, ExtPillarFunction)] = &[("store", |inputs, _| {
        Ok(Map::from_iter([("own", inputs.look_up("the store", Get(inputs.id().into()))?)]).into())
    })];

    fn answer(&self, Get(name): &Get, _: &SourceView) -> Result<Value, Diagnostic> {
        self.0.requests.fetch_add(1, SeqCst);
        let down = || Diagnostic::new("the store is down; start it").with_kind(ErrorKind::SourceUnavailable);
        let values = self.0.values.lock().unwrap();
        Ok(values.as_ref().ok_or_else(down)?.get(name.as_str()).map_or(Value::Null, |&value| value.into()))
    }
}

struct Setup {
    site: Site,
    store: Arc<Store>,
    pillard: InProcess,
}

impl Setup {
    fn new(own_keys: &str) -> Self {
        let site = Site::with_sls("shared: {{ salt.store.get('shared') }}");
        let site = site.configure(&format!("ext_pillar: [store: null]\npillard: {{{own_keys}}}"));
        let store = Arc::new(Store::default());
        *store.values.lock().unwrap() = Some(HashMap::from([("shared", "s1"), ("web1", "w1")]));
        let pillard =
            InProcess::with_sources(&site, WatchMode::Watch, |all| all.with(StoreSource(store.clone())));
        Self { site, store, pillard }
    }

    fn set(&self, name: &'static str, value: &'static str) {
        self.store.values.lock().unwrap().as_mut().unwrap().insert(name, value);
    }

    fn pillar(&self) -> String {
        self.pillard.read("web1").pillar.unwrap().data.clone().unwrap().to_string()
    }

    /// How many requests and compiles there have been.
    fn counts(&self) -> (usize, u64) {
        (self.store.requests.load(SeqCst), self.pillard.service.compiles())
    }
}

#[test]
fn each_read_asks_again_and_compiles_only_if_the_answer_differs() {
    let setup = Setup::new("");
    assert_eq!((setup.pillar().as_str(), setup.counts()), ("{'shared': 's1', 'own': 'w1'}", (2, 1)));
    assert_eq!((setup.pillar().as_str(), setup.counts()), ("{'shared': 's1', 'own': 'w1'}", (4, 1)));
    setup.set("shared", "s2");
    assert_eq!((setup.pillar().as_str(), setup.counts()), ("{'shared': 's2', 'own': 'w1'}", (6, 2)));
    assert!(!setup.pillard.read("web1").is_volatile());
}

#[test]
fn a_source_that_is_down_refuses_the_read_until_it_is_back() {
    let setup = Setup::new("");
    let before = setup.pillar();
    let values = setup.store.values.lock().unwrap().take();
    let result = setup.pillard.read("web1");
    let Some(Refusal::SourceUnavailable(cause)) = result.refusal() else { panic!("{:?}", result.refusal()) };
    assert!(
        cause.to_string().ends_with("main.sls:1: in `store.get`: the store is down; start it"),
        "{cause}"
    );
    *setup.store.values.lock().unwrap() = values;
    assert_eq!(setup.pillar(), before);
}

#[test]
fn nothing_but_a_read_asks_the_source() {
    let setup = Setup::new("");
    let InProcess { service, runtime } = &setup.pillard;
    setup.pillar();
    setup
        .site
        .write("pillar/main.sls", "shared: {{ salt['store.get']('shared') }}{{ salt['store.get']('new') }}");
    let status = runtime.block_on(service.status()).unwrap();
    assert_eq!((status.minions.failing.len(), status.minions.not_checked.len()), (0, 1));
    assert_eq!(setup.counts().0, 2);
}

#[test]
fn waiting_reads_share_a_poll() {
    let polling = Request { accepts_polled_lookups: true, ..Request::latest("web1".parse().unwrap()) };
    let setup = Setup::new("poll_interval: 1h");
    for _ in 0..5 {
        setup.pillard.runtime.block_on(setup.pillard.service.read(&polling));
    }
    assert_eq!(setup.counts(), (2, 1));
    setup
        .pillard
        .runtime
        .block_on(setup.pillard.service.read(&Request { recomputes: true, ..polling.clone() }));
    assert_eq!(setup.counts(), (4, 1));

    let setup = Setup::new("poll_interval: 50ms");
    let InProcess { service, runtime } = &setup.pillard;
    let wait = service.begin_wait(&polling);
    let mut result = Some(runtime.block_on(service.read(&polling)));
    setup.set("web1", "w2");
    eventually(|| {
        runtime.block_on(service.changed_since(&wait, result.take().unwrap()));
        let result = result.insert(runtime.block_on(service.read(&polling)));
        result.pillar.as_ref().unwrap().data.as_ref().unwrap().to_string().contains("w2")
    });
}
