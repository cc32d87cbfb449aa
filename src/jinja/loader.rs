//! `import` and `include`, which find templates in the pillar roots as Salt's loader does.
//!
//! There are two levels of caching. Syntax trees are shared by the whole process, for as long as their file is in a
//! snapshot. A [`Loader`] lasts for one SLS file, and keeps the modules that were imported without context, so that
//! each runs once, as in Jinja2.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;

use super::ast::{Imported, Template};
use super::python::budget::Cyclic;
use super::python::{Error, Obj, Object, Result, budget, print};
use super::scope::Scope;
use super::syntax::{Syntax, TemplateSource};
use super::{Frame, Host, Output, parse};
use crate::pattern::path;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Fingerprint, Text};

/// This is several times the largest file, since a template that is evicted takes its parsed data with it.
const MAX_CACHED_SOURCE_BYTES: u64 = 256 << 20;

#[derive(Clone)]
struct CachedTemplate {
    template: Arc<Template>,
    source_bytes: u32,
    liveness_token: Weak<()>,
}

impl CacheItem for CachedTemplate {
    fn bytes(&self) -> u32 {
        1024 + self.source_bytes
    }

    fn is_alive(&self) -> bool {
        self.liveness_token.strong_count() > 0
    }
}

/// Parses each text once for all minions.
pub fn parse_cached(
    source: &TemplateSource,
    file: &File,
    syntax: &Syntax,
    host: &dyn Host,
) -> Result<Arc<Template>> {
    static PARSED: LazyLock<FileScopedCache<CachedTemplate>> =
        LazyLock::new(|| FileScopedCache::new(MAX_CACHED_SOURCE_BYTES));
    // The file identifies the text, unless an earlier renderer has made the text or a header was removed. Only then
    // does the text have to be hashed.
    let is_the_file = file.text().is_ok_and(|text| std::ptr::eq::<str>(&***text, &*source.text));
    let other_text = (!is_the_file).then(|| Fingerprint::of_bytes(source.text.as_bytes()));
    let key = Fingerprint::of((file, other_text, source.removed_line, syntax.fingerprint));
    if let Some(parsed) = PARSED.get(&key) {
        return Ok(parsed.template);
    }
    let template = Arc::new(parse::parse(source, &file.name, syntax, host)?);
    let source_bytes = source.text.len() as u32;
    let parsed = CachedTemplate { template, source_bytes, liveness_token: file.liveness_token() };
    Ok(PARSED.get_or_insert(key, parsed).template)
}

/// The state that an SLS file shares with all the templates that it imports or includes.
pub struct Loader {
    pub host: Rc<dyn Host>,
    syntax: Syntax,
    globals: Rc<Scope>,
    /// The key is the name as it was written. So `./x` keeps meaning the file that it meant first, even in another
    /// folder.
    templates: RefCell<HashMap<Text, Arc<Template>>>,
    modules: RefCell<HashMap<Text, Rc<Module>>>,
}

impl Loader {
    pub fn new(host: Rc<dyn Host>, syntax: Syntax, variables: Vec<(Text, Obj)>) -> Rc<Self> {
        let globals = Rc::<Scope>::default();
        for (name, value) in variables {
            globals.set(name, value);
        }
        let loader = Rc::new(Self {
            host,
            syntax,
            globals,
            templates: RefCell::default(),
            modules: RefCell::default(),
        });
        budget::clear_at_end(&loader);
        loader
    }

    /// The variables that every template starts with, as they are now.
    pub fn globals(&self) -> Rc<Scope> {
        self.globals.flattened()
    }

    /// Lets `error` show the [public names](super::public_names) of every template that was loaded.
    pub fn disclose_names_in(&self, error: &mut Error) {
        for template in self.templates.borrow().values() {
            template.public_names.disclose_in(error);
        }
    }

    pub fn require(&self, name: &str) -> Result<Arc<Template>> {
        self.find(name)?.ok_or_else(|| self.host.template_not_found(name))
    }

    fn find(&self, name: &str) -> Result<Option<Arc<Template>>> {
        if let Some(known) = self.templates.borrow().get(name) {
            return Ok(Some(known.clone()));
        }
        let Some(file) = self.read(name)? else { return Ok(None) };
        budget::spend(file.bytes.len() / 16)?;
        let text = Cow::Borrowed::<str>(file.text().map_err(|error| error.in_file(&file.name))?);
        let template =
            parse_cached(&TemplateSource { text, removed_line: None }, &file, &self.syntax, &*self.host)?;
        self.templates.borrow_mut().insert(name.into(), template.clone());
        Ok(Some(template))
    }

    fn read(&self, name: &str) -> Result<Option<Arc<File>>> {
        if self.host.is_plain() {
            return self.host.read_template(name);
        }
        self.locate(name)?.map_or(Ok(None), |path| self.host.read_template(&path))
    }

    /// Resolves a template's name to a path below the roots, or `None` if it leads out of them. As in Salt, each
    /// look-up also sets `tplfile`, `tpldot` and `tpldir`, and a later `./` starts from that `tpldir`.
    fn locate(&self, name: &str) -> Result<Option<String>> {
        let is_relative = matches!(name.split('/').next(), Some("." | ".."));
        let folder = match self.globals.get("tpldir") {
            Some(current) if is_relative => print::text(&current)?,
            _ => name.rsplit_once('/').map_or("", |(folder, _)| folder).into(),
        };
        let path = path::below_root(&if is_relative { format!("{folder}/{name}") } else { name.to_owned() });
        if path.is_some() || !is_relative {
            self.globals.set("tplfile", name.into());
            self.globals.set("tpldir", if folder.is_empty() { "." } else { &folder }.into());
            self.globals.set("tpldot", folder.replace('/', ".").as_str().into());
        }
        Ok(path)
    }

    /// Runs a template for an import. Without a `context`, it runs only once for the whole SLS file.
    fn module(self: &Rc<Self>, name: &str, context: Option<&Scope>) -> Result<Rc<Module>> {
        let template = self.require(name)?;
        if let Some(known) = self.modules.borrow().get(name).filter(|_| context.is_none()) {
            return Ok(known.clone());
        }
        let mut output = Output::with_origins();
        let outer = context.unwrap_or(&self.globals).flattened();
        let variables = budget::descend(|| Frame::run(self, template, &outer, &mut output))?;
        let module = Rc::new(Module { variables, output });
        if context.is_none() {
            self.modules.borrow_mut().insert(name.into(), module.clone());
        }
        Ok(module)
    }
}

impl Cyclic for Loader {
    fn clear(&self) {
        drop(self.modules.take());
    }
}

impl Frame {
    /// `names` is one name, or several of which the first that exists is taken.
    pub(super) fn include(
        &self,
        names: &Obj,
        ignore_missing: bool,
        with_context: bool,
        output: &mut Output,
    ) -> Result<()> {
        let loader = &self.run.loader;
        let names = if names.as_str().is_some() { vec![names.clone()] } else { names.defined()?.to_vec()? };
        for name in names.iter().filter(|name| !name.is_undefined()) {
            let Some(template) = loader.find(name.expect_str()?)? else { continue };
            if with_context {
                return budget::descend(|| Frame::run(loader, template, &self.scope, output)).map(drop);
            }
            return output.write_text(
                loader.module(name.expect_str()?, None)?.output.as_str(),
                &template.file,
                1,
            );
        }
        if ignore_missing {
            Ok(())
        } else {
            Err(loader.host.template_not_found(names.first().and_then(Obj::as_str).unwrap_or_default()))
        }
    }

    pub(super) fn import(&self, name: &Obj, with_context: bool, imported: &Imported) -> Result<()> {
        let name = name.expect_str()?;
        let module = self.run.loader.module(name, with_context.then_some(&self.scope))?;
        match imported {
            Imported::Module(alias) => self.scope.set_imported(alias, Obj::Object(module)),
            Imported::Loaded(alias, filter) => {
                self.scope.set(alias.clone(), self.apply_filter(filter, Obj::Object(module))?)
            }
            Imported::Names(names) => {
                for (exported, alias) in names {
                    let missing = || Obj::undefined(format!("{name:?} does not define `{exported}`"));
                    self.scope
                        .set_imported(alias, module.variables.exported(exported).unwrap_or_else(missing));
                }
            }
        }
        Ok(())
    }
}

/// An imported template: what it set, and what it printed.
pub struct Module {
    variables: Rc<Scope>,
    pub output: Output,
}

impl Object for Module {
    fn kind(&self) -> &'static str {
        "an imported template"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        Ok(self.variables.exported(name))
    }

    fn text(&self) -> Result<Text> {
        Ok(self.output.to_text())
    }
}
