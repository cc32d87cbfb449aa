//! Compiles pillars for the cache: it logs their mistakes, and lets minions share what is equal in them.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use super::Pillar;
use crate::compiler::inputs::{Dependency, GrainDependentInclude};
use crate::compiler::render::Renderer;
use crate::compiler::{self, CompileContext, Compiled, Refusal};
use crate::log_throttle::LogThrottle;
use crate::scheduler::{self, Requeued};
use crate::value::{Diagnostic, ErrorKind, Interner};

pub struct Compiler {
    pub renderer: Arc<Renderer>,
    grain_audits: Cache<Arc<[GrainDependentInclude]>, Arc<[GrainDependentInclude]>>,
    dependencies: Cache<Arc<Dependency>, Arc<Dependency>>,
    mappings: Interner,
    compiles: AtomicU64,
    log_throttle: LogThrottle,
}

impl Default for Compiler {
    fn default() -> Self {
        Self {
            renderer: compiler::new_renderer(),
            grain_audits: Cache::new(1024),
            dependencies: Cache::new(8192),
            mappings: Interner::default(),
            compiles: AtomicU64::new(0),
            log_throttle: LogThrottle::once_every(Duration::from_secs(600)),
        }
    }
}

impl Compiler {
    pub fn compiles(&self) -> u64 {
        self.compiles.load(Relaxed)
    }

    /// `last` is the pillar that this one replaces. It fails only if the server is too busy to finish the compile.
    pub fn compile(&self, context: &CompileContext, last: Option<&Pillar>) -> Result<Pillar, Refusal> {
        let started = Instant::now();
        let mut compiled = compiler::compile(context, &self.renderer);
        if scheduler::is_requeued() {
            return Err(Refusal::NotAttempted(Requeued.into()));
        }
        let volatility = &compiled.dependencies.volatility;
        if let Some(cause) = volatility.unavailable.as_deref().filter(|it| it.kind == ErrorKind::Overloaded) {
            return Err(Refusal::NotAttempted(cause.clone()));
        }
        if volatility.is_deferred {
            // A compile that failed did not reach its later files either.
            let last = last.filter(|last| last.data.is_ok() || last.dependencies.volatility.is_deferred);
            compiled.dependencies.add_files_not_reached(last.map(|last| &last.dependencies), context);
        }
        self.compiles.fetch_add(1, Relaxed);
        self.intern(&mut compiled);
        let pillar = Pillar::new(compiled, started);
        self.log_mistakes(&pillar, context);
        Ok(pillar)
    }

    fn intern(&self, compiled: &mut Compiled) {
        let audit = &mut compiled.dependencies.grain_audit;
        let Ok(known) = self.grain_audits.get_or_insert_with(audit, || Ok::<_, Infallible>(audit.clone()));
        *audit = known;
        compiled.dependencies.intern_reads(&|dependency| match self.dependencies.get(dependency) {
            Some(known) => *dependency = known,
            None => self.dependencies.insert(dependency.clone(), dependency.clone()),
        });
        if let Ok(data) = &mut compiled.pillar {
            self.mappings.intern_tree(data);
        }
    }

    fn log_mistakes(&self, pillar: &Pillar, context: &CompileContext) {
        // A cause can hold names that were made from values, so only the place is logged.
        let log = |event: &str, diagnostic: &Diagnostic| {
            let place = diagnostic.place();
            if self.log_throttle.allows((event, &place)) {
                tracing::warn!(minion = context.id(), place, "{event}; /status has the cause");
            }
        };
        if let Some(cause) = pillar.failure() {
            match cause.kind {
                ErrorKind::UnfinishedWrite => log("a file is not finished", cause),
                ErrorKind::SourceUnavailable => log("a source is unavailable", cause),
                _ => log("a pillar does not compile", cause),
            }
        }
        for warning in &pillar.warnings {
            log("a pillar compiles with a warning", warning);
        }
    }
}
