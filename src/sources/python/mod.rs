//! Python processes that have Salt installed. They run what pillard has no native version of, such as a site's own
//! modules and the `py` renderer.
//!
//! `worker.py` is built into the binary, and sent to each worker over a socket. That socket then carries one line
//! of JSON for each call, so a module that uses standard input or output cannot disturb the protocol.
//!
//! A compile leases one worker from its first call to its end, because the worker holds that compile's grains and
//! pillar. A worker loads the site's modules from the snapshot, and is replaced when they change.

mod pool;
mod synced_modules;
mod worker;

use std::sync::Arc;

use self::pool::Pool;
use super::{Source, SourceView};
use crate::compiler::inputs::python::needs_python;
use crate::compiler::keys::{LeasePythonWorker, PythonWorker};
use crate::config;
use crate::value::Diagnostic;

pub struct Python {
    /// `None` unless the site has set `python`.
    pool: Option<Arc<Pool>>,
}

impl Python {
    pub fn new(settings: Option<config::Python>) -> Self {
        Self { pool: settings.map(Pool::new) }
    }
}

impl Source for Python {
    type Key = LeasePythonWorker;
    const NAME: &'static str = "Python (see `python_workers`)";

    fn answer(&self, _: &LeasePythonWorker, view: &SourceView) -> Result<Box<dyn PythonWorker>, Diagnostic> {
        let pool = self.pool.as_ref().ok_or_else(|| needs_python("this"))?;
        Ok(Box::new(pool.lease(&view.snapshot)?))
    }

    fn max_waiting_compiles(&self) -> Option<usize> {
        self.pool.as_ref().map(|pool| pool.max_workers())
    }
}
