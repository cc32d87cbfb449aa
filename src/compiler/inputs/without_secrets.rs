//! The minion's pillar as it is without Vault, for the policies that are named after a value in it.
//!
//! Such a policy is needed while the pillar is still being compiled. Salt takes the value from the pillar that the
//! master compiled last time, so a withdrawn role keeps its secrets for one more compile. pillard compiles a second
//! pillar instead, in which Vault gives placeholders. It then checks that the real pillar has the same values, so
//! that no minion reads with a policy that its pillar does not give it.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::Inputs;
use crate::value::{Diagnostic, ErrorKind, Map, Value, lookup};

type Compile = Box<dyn Fn() -> Result<Arc<Map>, Diagnostic>>;

#[derive(Default)]
pub(super) struct PillarWithoutSecrets {
    compile: OnceCell<Compile>,
    compiled: OnceCell<Result<Arc<Map>, Diagnostic>>,
    /// The path of each value that has been taken from it.
    paths_read: RefCell<Vec<Vec<Value>>>,
}

impl Inputs {
    /// Says how to compile the pillar without secrets, if it turns out to be needed. Call it on the outermost compile.
    pub fn compile_without_secrets_by(
        self: &Rc<Self>,
        compile: impl Fn(&Rc<Self>) -> Result<Arc<Map>, Diagnostic> + 'static,
    ) {
        let outermost = Rc::downgrade(self);
        _ = self.pillar_without_secrets.compile.set(Box::new(move || {
            let outermost = outermost.upgrade().expect("the outermost compile outlives those inside it");
            compile(&outermost.for_pillar_without_secrets())
        }));
    }

    /// Whether Vault must give placeholders and add no external pillar.
    pub fn is_without_secrets(&self) -> bool {
        self.is_without_secrets
    }

    /// The value at `path` in the pillar without secrets.
    pub fn pillar_without_secrets(&self, path: &[Value]) -> Result<Option<Value>, Diagnostic> {
        // The memo could not repeat the second compile.
        self.state.borrow_mut().recording.reads = None;
        let PillarWithoutSecrets { compile, compiled, paths_read } = &*self.pillar_without_secrets;
        let compile = compile.get().expect("each compile says how at its start");
        let pillar = compiled.get_or_init(compile).clone()?;
        paths_read.borrow_mut().push(path.into());
        Ok(lookup::by_keys(&Value::Map(pillar), path).cloned())
    }

    /// Fails if a value that was taken from the pillar without secrets differs in the real one.
    pub fn check_pillar_without_secrets(&self, real: &Arc<Map>) -> Result<(), Diagnostic> {
        let PillarWithoutSecrets { compiled, paths_read, .. } = &*self.pillar_without_secrets;
        let Some(Ok(assumed)) = compiled.get() else { return Ok(()) };
        let [real, assumed] = [real, assumed].map(|pillar| Value::Map(pillar.clone()));
        let paths = paths_read.borrow();
        let differs = |path: &&Vec<Value>| lookup::by_keys(&real, path) != lookup::by_keys(&assumed, path);
        let Some(path) = paths.iter().find(differs) else { return Ok(()) };
        let cause = format!(
            "Vault's policies are named after the pillar's `{}`, which itself depends on Vault; set that key in a \
             file that reads no secret",
            path.iter().join(":")
        );
        Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported))
    }

    fn for_pillar_without_secrets(&self) -> Rc<Self> {
        let context = self.context.nested(self.environments().clone());
        let inputs = Rc::new(Self { is_without_secrets: true, ..self.inner(context) });
        self.state.borrow_mut().nested.push(inputs.clone());
        inputs
    }
}
