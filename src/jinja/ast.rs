//! The syntax tree of a template. It holds no objects of a render, so all threads share one tree for each file.

use std::sync::Arc;

use super::filters::AnyFilter;
use super::loop_memo::LoopMemo;
use super::output::count_lines;
use super::predicates::Predicate;
use super::public_names::PublicNames;
use super::python::budget;
use super::python::operators::Operator;
use crate::value::{FileName, LONG_TEXT_BYTES, SharedText, Text, Value, yaml};

pub struct Template {
    pub file: Arc<FileName>,
    pub body: Vec<Stmt>,
    pub blocks: Vec<Arc<Block>>,
    pub public_names: PublicNames,
}

pub struct Stmt {
    pub line: u32,
    pub kind: StmtKind,
}

pub enum StmtKind {
    Text(Box<str>),
    LongText(LongText),
    Print(Expr),
    Do(Expr),
    If {
        branches: Vec<(Expr, Vec<Stmt>)>,
        otherwise: Vec<Stmt>,
    },
    For(Arc<For>),
    Break,
    Continue,
    Set(Target, Expr),
    /// Renders the body and applies the filters. A block `set` or a `load_yaml` assigns the result to the target, and
    /// a `filter` block, which has none, prints it.
    Capture {
        target: Option<Target>,
        filters: Vec<FilterCall>,
        body: Vec<Stmt>,
    },
    With(Vec<(Target, Expr)>, Vec<Stmt>),
    Macro(Arc<Macro>),
    CallBlock {
        callee: Expr,
        args: CallArgs,
        caller: Arc<Macro>,
    },
    Include {
        template: Expr,
        ignore_missing: bool,
        with_context: bool,
    },
    Import {
        template: Expr,
        with_context: bool,
        imported: Imported,
    },
    Extends(Expr),
    Block(Arc<Block>),
    /// Statements that run in the enclosing scope, such as the body of `profile`.
    Group(Vec<Stmt>),
}

impl StmtKind {
    pub fn text(text: &str) -> Self {
        if text.len() < LONG_TEXT_BYTES {
            return Self::Text(text.into());
        }
        Self::LongText(LongText {
            text: SharedText::new(text),
            line_ends: count_lines(text),
            runs: Arc::default(),
        })
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::LongText(long) => Some(&long.text),
            _ => None,
        }
    }
}

/// Literal text that is long enough for all renders to share what it is parsed to.
pub struct LongText {
    pub text: Arc<SharedText>,
    pub line_ends: u32,
    pub runs: Arc<yaml::Runs>,
}

pub enum Imported {
    Module(Text),
    /// `from ... import`: each exported name, and its alias in the importing template.
    Names(Vec<(Text, Text)>),
    /// `import_yaml`, `import_json` or `import_text`: the alias, and the `load_*` filter that reads the output.
    Loaded(Text, FilterCall),
}

pub struct For {
    pub target: Target,
    pub iterable: Expr,
    pub condition: Option<Expr>,
    pub is_recursive: bool,
    /// Jinja2 sets `loop` only if the body names it, so an included template may not find it.
    pub has_loop_variable: bool,
    pub body: Vec<Stmt>,
    pub otherwise: Vec<Stmt>,
    pub(super) memo: LoopMemo,
}

pub struct Macro {
    pub name: Text,
    pub parameters: Vec<(Text, Option<Expr>)>,
    /// A macro takes extra arguments only if its body names the variable that would hold them.
    pub uses: SpecialNames,
    pub body: Vec<Stmt>,
}

/// Which of Jinja's special variables `varargs`, `kwargs` and `caller` a macro's body mentions.
#[derive(Clone, Copy, Default)]
pub struct SpecialNames {
    pub varargs: bool,
    pub kwargs: bool,
    pub caller: bool,
}

pub struct Block {
    pub name: Text,
    pub is_scoped: bool,
    pub is_required: bool,
    pub body: Vec<Stmt>,
}

/// The left side of an assignment, in `set`, `for` or `with`.
pub enum Target {
    Name(Text),
    Unpack(Vec<Target>),
    Namespace(Text, Text),
}

impl Target {
    pub fn names(&self) -> Vec<Text> {
        match self {
            Self::Name(name) => vec![name.clone()],
            Self::Unpack(targets) => budget::with_stack(|| targets.iter().flat_map(Self::names).collect()),
            Self::Namespace(..) => Vec::new(),
        }
    }
}

pub struct Expr {
    pub line: u32,
    pub kind: Box<ExprKind>,
}

pub enum ExprKind {
    /// A literal. That includes a list or a dict of nothing but literals.
    Constant(Value),
    Name(Text),
    /// A name that the template assigns further down, which hides any global of that name.
    LocalName(Text),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<(Expr, Expr)>),
    Attribute(Expr, Text),
    Item(Expr, Expr),
    Slice(Expr, [Option<Expr>; 3]),
    Call(Expr, CallArgs),
    Filter(Expr, FilterCall),
    Test {
        value: Expr,
        name: Text,
        predicate: Option<Predicate>,
        args: CallArgs,
    },
    Not(Expr),
    Negative(Expr),
    Positive(Expr),
    Arithmetic(Operator, Expr, Expr),
    Concat(Vec<Expr>),
    Compare(Expr, Vec<(Comparison, Expr)>),
    And(Expr, Expr),
    Or(Expr, Expr),
    Conditional {
        value: Expr,
        condition: Expr,
        otherwise: Option<Expr>,
    },
}

pub struct FilterCall {
    pub name: Text,
    /// `None` if there is no such filter. Inside an `if`, Jinja2 reports that only when the filter is reached.
    pub filter: Option<AnyFilter>,
    pub args: CallArgs,
}

#[derive(Default)]
pub struct CallArgs {
    pub positional: Vec<Expr>,
    pub named: Vec<(Text, Expr)>,
    /// `*items`
    pub star_args: Option<Expr>,
    /// `**pairs`
    pub star_kwargs: Option<Expr>,
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}
