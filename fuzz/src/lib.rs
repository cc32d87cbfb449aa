//! The small site that the targets compile in.

use std::alloc::System;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use pillard::config::Site;
use pillard::inputs::{Environments, Grains, Host, Inputs};
use pillard::meter::{self, Counting};
use pillard::render::{Job, Role};
use pillard::source::{File, Source, Vigilance};
use pillard::value::{FileName, Map, yaml};

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting(System);

static HOST: LazyLock<Arc<Host>> = LazyLock::new(|| {
    let site = Site::MasterConfig(concat!(env!("CARGO_MANIFEST_DIR"), "/site/master.yaml").into());
    Host::new(Source::open(site, Vigilance::ReadOnce, |_| {}).unwrap())
});

/// Those of a minion whose compile can run no command and make no request.
pub fn inputs() -> Rc<Inputs> {
    let snapshot = HOST.source.latest();
    let declared = snapshot.inventory.minions.get("web1").cloned();
    let grains = Grains::declared_only("web1".into(), declared, HOST.source.service().clone());
    let mut world = HOST.world(snapshot, grains, Environments::default());
    world.is_unattended = true;
    Rc::new(Inputs::new(world))
}

/// Renders an SLS file. It may well be refused.
pub fn render(source: &[u8], variables: Map) {
    thread_local!(static RENDERER: Arc<pillard::render::Renderer> = pillard::pillar::new_renderer());
    let (file, variables) =
        (File::new(FileName::standalone("main.sls".as_ref()), source.into()), Arc::new(variables));
    let variables = RefCell::new(variables);
    let job = Job { sls: "main", defaults: Some(&variables), ..Job::new(&file, "base", Role::Pillar) };
    RENDERER.with(|renderer| meter::job(|| drop(renderer.render(&inputs(), &job))));
}

/// The first line, and the rest.
pub fn two_parts(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

pub fn mapping(text: &str) -> Arc<Map> {
    yaml::load(text, &|_| None).ok().and_then(|value| value.as_map().cloned()).unwrap_or_default()
}
