//! What one file's render is given: `grains`, `pillar`, `opts`, `salt` and the path variables.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use smol_str::ToSmolStr;

use super::{Job, Renderer, Role, bridge};
use crate::compiler::filters;
use crate::compiler::functions::Salt;
use crate::compiler::inputs::{Data, Inputs};
use crate::config::SaltRelease;
use crate::jinja;
use crate::jinja::Host;
use crate::jinja::python::methods::in_call;
use crate::jinja::python::traverse::traverse_function;
use crate::jinja::python::{Args, Backing, Dict, Error, Obj, Result, budget, error, fail};
use crate::pattern::path;
use crate::tree::File;
use crate::value::{ErrorKind, Map, Text, Value};

pub struct Context {
    pub renderer: Arc<Renderer>,
    pub inputs: Rc<Inputs>,
    pub env: Text,
    pub imports: Imports,
    /// The variable `grains`, and whose they are.
    grains: (Data, Rc<Dict>),
    function_grains: Rc<Dict>,
    pillar: Rc<Dict>,
    pub function_pillar: Rc<Dict>,
    /// Those of the two above whose changes later files see.
    pillars_to_keep: Vec<(Data, Rc<Dict>)>,
    /// The variable `opts`, and whose they are.
    options: (Data, Rc<Dict>),
    pub master_options: Rc<Dict>,
    gathered: Rc<Dict>,
    stack: Rc<Dict>,
    /// `opts.grains`
    grains_in_options: Rc<Dict>,
    /// The files whose own paths `cp.cache_file` gave, where Salt gives those of copies.
    pub cached_paths: RefCell<Vec<Text>>,
}

/// Where a template's imports and includes are looked up.
pub enum Imports {
    PillarRoots,
    FileRoots,
    /// Of a stack's config.
    Folder(String),
}

struct Recorded(Rc<Inputs>, Data);

impl Backing for Recorded {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        let Self(inputs, data) = self;
        if *data == Data::ExternalOptions && name == "id" {
            inputs.settings().require_master_id()?;
        }
        Ok(inputs.key(*data, name)?)
    }

    fn whole(&self) -> Result<Arc<Map>> {
        if self.1 == Data::ExternalOptions {
            self.0.settings().require_master_id()?;
        }
        Ok(self.0.whole(self.1)?)
    }
}

/// Data that every result depends on, so that reading it is not recorded.
struct Fixed(Arc<Map>);

impl Backing for Fixed {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.0.field(name).cloned())
    }

    fn whole(&self) -> Result<Arc<Map>> {
        Ok(self.0.clone())
    }
}

/// Reads another dict as it is now, and gives copies of what it holds.
struct CopyOf(Rc<Dict>);

impl Backing for CopyOf {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        self.0.get(&name.into())?.as_ref().map(Obj::freeze).transpose()
    }

    fn whole(&self) -> Result<Arc<Map>> {
        Ok(Obj::Dict(self.0.clone()).freeze()?.as_map().cloned().unwrap_or_default())
    }
}

impl Context {
    pub(super) fn new(renderer: &Arc<Renderer>, inputs: &Rc<Inputs>, job: &Job) -> Rc<Self> {
        let dict = |data| Dict::backed_by(Recorded(inputs.clone(), data));
        let (is_called, master_options) = (matches!(job.role, Role::Called(_)), dict(Data::MasterOptions));
        let function_grains = dict(Data::FunctionGrains);
        let shares_grains = inputs.release().shares_pillar_and_grains();
        let grains = if is_called && !shares_grains {
            (Data::FunctionGrains, function_grains.clone())
        } else {
            (Data::Grains, dict(Data::Grains))
        };
        let grains_in_options = if shares_grains { &grains.1 } else { &function_grains };
        // In Salt, what is not an SLS file has loaders of its own, which start from the option `pillar`.
        let option = || Dict::backed_by(Fixed(inputs.settings().base_pillar.clone()));
        let pillar = if matches!(job.role, Role::Pillar) { dict(Data::Pillar) } else { option() };
        let function_pillar = match job.role {
            Role::Called(_) => option(),
            _ if !inputs.functions_share_pillar() => dict(Data::FunctionPillar),
            Role::Pillar => pillar.clone(),
            _ => dict(Data::Pillar),
        };
        let of_functions = if inputs.functions_share_pillar() { Data::Pillar } else { Data::FunctionPillar };
        let pillars_to_keep = match job.role {
            Role::Called(_) => Vec::new(),
            Role::Pillar if of_functions != Data::Pillar => {
                vec![(Data::Pillar, pillar.clone()), (of_functions, function_pillar.clone())]
            }
            _ => vec![(of_functions, function_pillar.clone())],
        };
        let context = Self {
            grains_in_options: Dict::backed_by(CopyOf(grains_in_options.clone())),
            cached_paths: RefCell::default(),
            renderer: renderer.clone(),
            inputs: inputs.clone(),
            env: job.env.into(),
            imports: match (job.role, stack_config(job)) {
                (_, Some(config)) => Imports::Folder(path::split(&config).0.to_owned()),
                (Role::Pillar, _) => Imports::PillarRoots,
                _ => Imports::FileRoots,
            },
            grains,
            function_grains,
            pillar,
            function_pillar,
            pillars_to_keep,
            options: match job.role {
                Role::Pillar => (Data::Options, dict(Data::Options)),
                Role::Called(_) => (Data::MasterOptions, master_options.clone()),
                _ => (Data::ExternalOptions, dict(Data::ExternalOptions)),
            },
            master_options,
            gathered: dict(Data::ExtPillarInput),
            stack: dict(Data::Stack),
        };
        context.options.1.preload("grains", Obj::Dict(context.grains_in_options.clone()));
        context.master_options.preload("grains", Obj::Dict(context.grains_in_options.clone()));
        Rc::new(context)
    }

    pub fn is_stack(&self) -> bool {
        matches!(self.imports, Imports::Folder(_))
    }

    /// Of two with one name, the later counts.
    pub(super) fn variables(self: &Rc<Self>, job: &Job) -> Result<Vec<(Text, Obj)>> {
        let (salt, dict) = (Obj::object(Salt::new(self.clone())), |dict: &Rc<Dict>| Obj::Dict(dict.clone()));
        let mut variables = Vec::with_capacity(16);
        let mut add = |more: &[(&'static str, Obj)]| {
            variables.extend(more.iter().map(|(name, value)| (Text::new_static(name), value.clone())));
        };
        if let Some(config) = stack_config(job) {
            let tools =
                [("traverse", Obj::function(traverse_function)), ("cfg_path", config.as_str().into())];
            add(&[
                ("__salt__", salt),
                ("__grains__", dict(&self.grains.1)),
                ("__opts__", dict(&self.options.1)),
                ("__stack__", Obj::record(tools)?),
                ("pillar", dict(&self.gathered)),
                ("stack", dict(&self.stack)),
            ]);
            if matches!(job.role, Role::StackFile { .. }) {
                add(&[("ymlpath", job.file.name.to_string().as_str().into())]);
            }
            return Ok(variables);
        }
        add(&[
            ("salt", salt),
            ("grains", dict(&self.grains.1)),
            ("pillar", dict(&self.pillar)),
            ("opts", dict(&self.options.1)),
            ("proxy", Obj::Dict(Dict::new())),
            ("saltenv", job.env.into()),
            ("sls", job.sls.into()),
        ]);
        variables.extend(
            path_variables(job, self.inputs.release())
                .map(|(name, text)| (Text::new_static(name), Obj::Str(text))),
        );
        Ok(variables)
    }

    pub fn minion_id(&self) -> Result<Text> {
        Ok(self.inputs.key(Data::Options, "minion_id")?.unwrap_or_default().to_string().into())
    }

    /// One of the options that functions see, or None.
    pub fn option(&self, name: &str) -> Result<Obj> {
        Ok(self.master_options.get(&name.into())?.unwrap_or_default())
    }

    /// The grains as `salt[...]` functions see them.
    pub fn function_grains(&self) -> Result<&Rc<Dict>> {
        self.keep_changes_of(self.grains.0, &self.grains.1).map(|()| &self.function_grains)
    }

    /// Passes on what the template changed in place, so that the files after it see it, as in Salt.
    pub fn keep_changes(&self) -> Result<()> {
        self.refuse_diverging_grains()?;
        let dicts = [
            (self.grains.0, &self.grains.1),
            (Data::FunctionGrains, &self.function_grains),
            (self.options.0, &self.options.1),
            (Data::MasterOptions, &self.master_options),
            (Data::ExtPillarInput, &self.gathered),
            (Data::Stack, &self.stack),
        ];
        let pillars = self.pillars_to_keep.iter().map(|(data, dict)| (*data, dict));
        dicts.into_iter().chain(pillars).try_for_each(|(data, dict)| self.keep_changes_of(data, dict))
    }

    /// Salt makes `opts.grains` a copy at the first change through it, which then lasts for the compile.
    fn refuse_diverging_grains(&self) -> Result<()> {
        let copy = &self.grains_in_options;
        let mut is_equal = copy.is_partial() || copy.len()? == self.grains.1.len()?;
        for (name, value) in copy.pairs_read() {
            let original = self.grains.1.get(&name)?.as_ref().map(Obj::freeze).transpose()?;
            is_equal &= original == Some(value.freeze()?);
        }
        if !is_equal {
            fail!(
                Unsupported,
                "pillard does not support changing grains that are read through `opts`; use the variable `grains` alone"
            );
        }
        Ok(())
    }

    fn keep_changes_of(&self, data: Data, dict: &Dict) -> Result<()> {
        let is_own = |(key, _): &(Obj, Obj)| !data.is_options() || key.as_str() != Some("grains");
        let mut now = Map::default();
        for (key, value) in dict.pairs_read().into_iter().filter(is_own) {
            now.insert(key.freeze()?, value.freeze()?);
        }
        let mut is_changed = !dict.is_partial() && !now.is_identical(&*self.inputs.whole(data)?);
        for (key, value) in now.iter().filter(|_| dict.is_partial()) {
            let before = self.inputs.key(data, &key.to_string())?;
            is_changed |= !before.is_some_and(|before| before.is_identical(value));
        }
        if is_changed {
            self.inputs.write(data, Arc::new(now), !dict.is_partial());
        }
        Ok(())
    }
}

impl Host for Context {
    fn release(&self) -> SaltRelease {
        self.inputs.release()
    }

    fn is_plain(&self) -> bool {
        self.is_stack()
    }

    /// These two are not ordinary variables, so that a file which ignores them can be shared between minions.
    fn late_variable(&self, name: &str) -> Result<Option<Obj>> {
        if self.is_stack() && matches!(name, "minion_id" | "pillarenv") {
            self.options.1.get(&name.into())
        } else {
            Ok(None)
        }
    }

    fn read_template(&self, path: &str) -> Result<Option<Arc<File>>> {
        Ok(match &self.imports {
            Imports::Folder(_) if path.split('/').any(|step| step == "..") => None,
            Imports::Folder(folder) => self.inputs.content(&format!("{folder}/{path}"))?,
            Imports::PillarRoots => self.inputs.file(&self.env, path)?,
            Imports::FileRoots => self.inputs.served_file(&self.env, path)?,
        })
    }

    fn template_not_found(&self, name: &str) -> Error {
        let env = &self.env;
        match &self.imports {
            Imports::PillarRoots => error!(
                MissingFile,
                "no root of the environment `{env}` has the template {name:?}; give its path from a root, or from here with `./`"
            ),
            Imports::FileRoots => error!(
                MissingFile,
                "`file_roots` has no template {name:?} in `{env}`, where Salt looks for this file's imports; put it there"
            ),
            Imports::Folder(folder) => {
                error!(
                    MissingFile,
                    "{folder} has no template {name:?}; give its path from there, without `..`"
                )
            }
        }
    }

    fn has_filter(&self, name: &str) -> bool {
        filters::find(name).is_some()
    }

    fn apply_filter(self: Rc<Self>, name: &str, value: Obj, args: Args) -> Result<Obj> {
        let filter = filters::find(name).ok_or_else(|| jinja::filters::missing(name, &*self))?;
        match budget::check_meter().and_then(|()| filter(&self, value.clone(), args.clone())) {
            Err(error) if error.kind == ErrorKind::NeedsPython && self.inputs.has_python() => {
                bridge::call_filter(&self, name, args.after(value))
            }
            result => result.map_err(|error| in_call(name, error)),
        }
    }
}

fn stack_config(job: &Job) -> Option<String> {
    match job.role {
        Role::StackConfig => Some(job.file.name.to_string()),
        Role::StackFile { config } => Some(config.to_owned()),
        Role::Pillar | Role::Called(_) | Role::TreeFile(_) => None,
    }
}

fn path_variables(job: &Job, release: SaltRelease) -> [(&'static str, Text); 8] {
    let (path, full_path) = (job.file.name.path.as_str(), job.file.name.to_smolstr());
    let file = match job.sls {
        "" => path.rsplit('/').next().unwrap_or(path),
        sls if sls.ends_with(['.', '/']) && !release.ignores_last_dot_of_sls_name() => &full_path,
        _ => path,
    };
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let joined_by = |sign| folder.chars().map(|c| if c == '/' { sign } else { c }).collect();
    [
        ("tplpath", full_path.clone()),
        ("tplfile", file.into()),
        ("tpldir", if folder.is_empty() { "." } else { folder }.into()),
        ("tpldot", joined_by('.')),
        ("slspath", folder.into()),
        ("slsdotpath", joined_by('.')),
        ("slscolonpath", joined_by(':')),
        ("sls_path", joined_by('_')),
    ]
}
