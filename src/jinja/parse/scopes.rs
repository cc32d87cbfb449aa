//! Finds the reads of a variable that come before its assignment, as Jinja2's compiler sees them.
//!
//! If the first thing that a scope does with a name is to assign it, outside any `if`, the name belongs to that
//! scope from its start. A loop or macro further up then finds it undefined, even if a global has that name.

use foldhash::{HashMap, HashSet};

use crate::value::Text;

pub struct Scopes {
    all: Vec<Scope>,
    current: usize,
    reads: Vec<VariableRead>,
}

#[derive(Default)]
struct Scope {
    outer: Option<usize>,
    /// Each name that the scope uses. If its first use is an assignment outside any `if`, the value is the position
    /// of the token after that assignment.
    names: HashMap<Text, Option<usize>>,
    open_ifs: usize,
}

struct VariableRead {
    name: Text,
    scope: usize,
    position: usize,
}

/// The scope that was current before another was opened, to which [`Scopes::close`] returns.
pub struct OuterScope(usize);

impl Default for Scopes {
    fn default() -> Self {
        Self { all: vec![Scope::default()], current: 0, reads: Vec::new() }
    }
}

impl Scopes {
    pub fn open(&mut self, parameters: impl IntoIterator<Item = Text>) -> OuterScope {
        let names = parameters.into_iter().map(|name| (name, None)).collect();
        self.push(Scope { outer: Some(self.current), names, open_ifs: 0 })
    }

    /// Opens a scope with no outer one, because Jinja2 compiles a `block` apart from the scopes around it.
    pub fn open_block(&mut self) -> OuterScope {
        self.push(Scope::default())
    }

    pub fn close(&mut self, opened: OuterScope) {
        self.current = opened.0;
    }

    pub fn is_top_level(&self) -> bool {
        self.current == 0
    }

    pub fn open_if(&mut self) {
        self.all[self.current].open_ifs += 1;
    }

    pub fn close_if(&mut self) {
        self.all[self.current].open_ifs -= 1;
    }

    pub fn read(&mut self, name: &str, position: usize) {
        self.all[self.current].names.entry(name.into()).or_insert(None);
        self.reads.push(VariableRead { name: name.into(), scope: self.current, position });
    }

    pub fn assign(&mut self, name: &str, position: usize) {
        let scope = &mut self.all[self.current];
        scope.names.entry(name.into()).or_insert((scope.open_ifs == 0).then_some(position));
    }

    /// The positions of the reads that must not fall back on a global.
    pub fn early_reads(&self) -> HashSet<usize> {
        let is_early = |read: &&VariableRead| {
            let scopes =
                std::iter::successors(Some(&self.all[read.scope]), |scope| Some(&self.all[scope.outer?]));
            let outermost_use = scopes.filter_map(|scope| scope.names.get(&read.name)).last();
            matches!(outermost_use, Some(&Some(assigned_at)) if read.position < assigned_at)
        };
        self.reads.iter().filter(is_early).map(|read| read.position).collect()
    }

    fn push(&mut self, scope: Scope) -> OuterScope {
        self.all.push(scope);
        let outer = self.current;
        self.current = self.all.len() - 1;
        OuterScope(outer)
    }
}
