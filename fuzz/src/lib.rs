//! The small site that the targets compile in.

use std::alloc::System;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use pillard::compiler::CompileContext;
use pillard::compiler::inputs::{Environments, Grains, Inputs};
use pillard::compiler::render::{FileRole, RenderJob};
use pillard::config::Site;
use pillard::limits;
use pillard::limits::Counting;
use pillard::sources::folder::WatchMode;
use pillard::sources::{Freshness, SnapshotStore, Sources};
use pillard::tree::File;
use pillard::value::{FileName, Map, yaml};

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting(System);

static SOURCES: LazyLock<Arc<Sources>> = LazyLock::new(|| {
    let site = Site::MasterConfig(concat!(env!("CARGO_MANIFEST_DIR"), "/site/master.yaml").into());
    Arc::new(Sources::new(SnapshotStore::open(site, WatchMode::ReadOnce, |_| {}).unwrap()))
});

/// Those of a minion whose compile can run no command and make no request.
pub fn inputs() -> Rc<Inputs> {
    let snapshot = SOURCES.snapshots.latest();
    let declared = snapshot.inventory.minions.get("web1").cloned();
    let grains = Grains::declared_only("web1".into(), declared, SOURCES.config().clone());
    let mut context =
        CompileContext::new(SOURCES.view(snapshot, Freshness::LastKnown), grains, Environments::default());
    context.is_background = true;
    Rc::new(Inputs::new(context))
}

/// Renders an SLS file. It may well be refused.
pub fn render(source: &[u8], variables: Map) {
    thread_local!(static RENDERER: Arc<pillard::compiler::render::Renderer> = pillard::compiler::pillar::new_renderer());
    let (file, variables) =
        (File::new(FileName::standalone("main.sls".as_ref()), source.into()), Arc::new(variables));
    let variables = RefCell::new(variables);
    let job = RenderJob {
        sls: "main",
        defaults: Some(&variables),
        ..RenderJob::new(&file, "base", FileRole::Pillar)
    };
    RENDERER.with(|renderer| limits::job(|| drop(renderer.render(&inputs(), &job))));
}

/// The first line, and the rest.
pub fn two_parts(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

pub fn mapping(text: &str) -> Arc<Map> {
    yaml::load(text, &|_| None).ok().and_then(|value| value.as_map().cloned()).unwrap_or_default()
}
