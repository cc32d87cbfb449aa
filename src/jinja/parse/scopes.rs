//! Finds the reads of a variable that come before its assignment, as Jinja2's compiler sees them.
//!
//! If the first thing that a scope does with a name is to assign it, outside any `if`, the name belongs to that
//! scope from its start. A loop or macro further up then finds it undefined, even if a global has that name.

use foldhash::{HashMap, HashSet};

use crate::value::Text;

pub struct Scopes {
    all: Vec<Scope>,
    current: usize,
    reads: Vec<Read>,
}

#[derive(Default)]
struct Scope {
    outer: Option<usize>,
    /// Each name that it uses. If it assigns the name first, the position of the token after the assignment.
    names: HashMap<Text, Option<usize>>,
    open_ifs: usize,
}

struct Read {
    name: Text,
    scope: usize,
    position: usize,
}

/// What [`Scopes::close`] needs to go back to the scope around the one that was opened.
pub struct Opened(usize);

impl Default for Scopes {
    fn default() -> Self {
        Self { all: vec![Scope::default()], current: 0, reads: Vec::new() }
    }
}

impl Scopes {
    pub fn open(&mut self, parameters: impl IntoIterator<Item = Text>) -> Opened {
        let names = parameters.into_iter().map(|name| (name, None)).collect();
        self.push(Scope { outer: Some(self.current), names, open_ifs: 0 })
    }

    /// A `block` is compiled apart from the scopes around it.
    pub fn open_block(&mut self) -> Opened {
        self.push(Scope::default())
    }

    pub fn close(&mut self, opened: Opened) {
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
        self.reads.push(Read { name: name.into(), scope: self.current, position });
    }

    pub fn assign(&mut self, name: &str, position: usize) {
        let scope = &mut self.all[self.current];
        scope.names.entry(name.into()).or_insert((scope.open_ifs == 0).then_some(position));
    }

    /// The positions of the reads that must not fall back on a global.
    pub fn early_reads(&self) -> HashSet<usize> {
        let is_early = |read: &&Read| {
            let scopes =
                std::iter::successors(Some(&self.all[read.scope]), |scope| Some(&self.all[scope.outer?]));
            let outermost_use = scopes.filter_map(|scope| scope.names.get(&read.name)).last();
            matches!(outermost_use, Some(&Some(assigned_at)) if read.position < assigned_at)
        };
        self.reads.iter().filter(is_early).map(|read| read.position).collect()
    }

    fn push(&mut self, scope: Scope) -> Opened {
        self.all.push(scope);
        Opened(std::mem::replace(&mut self.current, self.all.len() - 1))
    }
}
