//! The variables of one Jinja render: `grains`, `pillar`, `opts`, `salt` and the path variables.
//!
//! Each dict is lazy. It reads a key through [`Inputs`] only when the template asks for it, so a render depends only
//! on the keys that it uses. The template may change these dicts in place. [`TemplateContext::write_back_changes`] finds such
//! changes and writes them back, so that later files see them as in Salt.
//!
//! Which dicts a file gets depends on its [`FileRole`] and on the release of Salt. The context is also Jinja's [`Host`],
//! and so finds the imported templates and the filters that need a source.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use smol_str::ToSmolStr;

use super::{FileRole, RenderJob, Renderer, bridge};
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

/// What a template, and the functions and filters that it calls, can reach.
pub struct TemplateContext {
    pub renderer: Arc<Renderer>,
    pub inputs: Rc<Inputs>,
    pub env: Text,
    pub imports: Imports,
    /// The variable `grains`, and which copy of the grains it reads.
    grains: (Data, Rc<Dict>),
    /// The grains that `salt[...]` functions see.
    function_grains: Rc<Dict>,
    pillar: Rc<Dict>,
    /// The pillar that `salt[...]` functions see.
    pub function_pillar: Rc<Dict>,
    /// Those of `pillar` and `function_pillar` whose changes later files see.
    pillars_to_write_back: Vec<(Data, Rc<Dict>)>,
    /// The variable `opts`, and which copy of the options it reads.
    options: (Data, Rc<Dict>),
    /// The options that `salt[...]` functions see.
    pub master_options: Rc<Dict>,
    /// The variable `pillar` of a stack's files.
    ext_pillar_input: Rc<Dict>,
    stack: Rc<Dict>,
    /// The value of `opts.grains`.
    grains_in_options: Rc<Dict>,
    /// The paths that `cp.cache_file` and `cp.get_url` have returned. Salt would return those of cached copies, so
    /// the template may read these but not print them.
    pub cached_paths: RefCell<Vec<Text>>,
}

/// Where a template's imports and includes are looked up.
pub enum Imports {
    PillarRoots,
    FileRoots,
    /// The folder of a stack's config.
    Folder(String),
}

/// Backs a dict with [`Inputs`], so that each read of it is recorded.
struct RecordedBacking {
    inputs: Rc<Inputs>,
    data: Data,
    /// The last few answers, each with the count of [`Inputs::writes`] for which it holds. A loop often asks for the
    /// same grain in each iteration, and one record of that is enough.
    recent: RefCell<VecDeque<(Text, usize, Option<Value>)>>,
}

impl Backing for RecordedBacking {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        const MAX_RECENT: usize = 4;
        let Self { inputs, data, recent } = self;
        let writes = inputs.writes();
        if let Some((.., value)) = recent.borrow().iter().find(|known| known.0 == name && known.1 == writes) {
            return Ok(value.clone());
        }
        if *data == Data::ExternalOptions && name == "id" {
            inputs.settings().require_master_id()?;
        }
        let value = inputs.key(*data, name)?;
        let mut recent = recent.borrow_mut();
        recent.truncate(MAX_RECENT - 1);
        recent.push_front((name.into(), writes, value.clone()));
        Ok(value)
    }

    fn whole(&self) -> Result<Arc<Map>> {
        if self.data == Data::ExternalOptions {
            self.inputs.settings().require_master_id()?;
        }
        Ok(self.inputs.whole(self.data)?)
    }
}

/// Backs a dict with data that the config fingerprint covers, so that reading it is not recorded.
struct FixedBacking(Arc<Map>);

impl Backing for FixedBacking {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.0.field(name).cloned())
    }

    fn whole(&self) -> Result<Arc<Map>> {
        Ok(self.0.clone())
    }
}

/// Backs a dict with copies of what another dict holds at the time of the read.
struct CopyBacking(Rc<Dict>);

impl Backing for CopyBacking {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        self.0.get(&name.into())?.as_ref().map(Obj::freeze).transpose()
    }

    fn whole(&self) -> Result<Arc<Map>> {
        Ok(Obj::Dict(self.0.clone()).freeze()?.as_map().cloned().unwrap_or_default())
    }
}

impl TemplateContext {
    pub(super) fn new(renderer: &Arc<Renderer>, inputs: &Rc<Inputs>, job: &RenderJob) -> Rc<Self> {
        let dict = |data| {
            Dict::backed_by(RecordedBacking { inputs: inputs.clone(), data, recent: RefCell::default() })
        };
        let is_slsutil_render = matches!(job.role, FileRole::SlsutilRenderer(_));
        let master_options = dict(Data::FunctionOptions);
        let function_grains = dict(Data::FunctionGrains);
        let shares_grains = inputs.release().shares_pillar_and_grains();
        let grains = if is_slsutil_render && !shares_grains {
            (Data::FunctionGrains, function_grains.clone())
        } else {
            (Data::Grains, dict(Data::Grains))
        };
        let grains_in_options = if shares_grains { &grains.1 } else { &function_grains };
        // Salt renders anything but a top file or an SLS file with new loaders, whose pillar is the option `pillar`.
        let base_pillar = || Dict::backed_by(FixedBacking(inputs.settings().base_pillar.clone()));
        let pillar = if matches!(job.role, FileRole::Pillar) { dict(Data::Pillar) } else { base_pillar() };
        let function_pillar = match job.role {
            FileRole::SlsutilRenderer(_) => base_pillar(),
            _ if !inputs.functions_share_pillar() => dict(Data::FunctionPillar),
            FileRole::Pillar => pillar.clone(),
            _ => dict(Data::Pillar),
        };
        let function_pillar_data =
            if inputs.functions_share_pillar() { Data::Pillar } else { Data::FunctionPillar };
        let pillars_to_write_back = match job.role {
            FileRole::SlsutilRenderer(_) => Vec::new(),
            FileRole::Pillar if function_pillar_data != Data::Pillar => {
                vec![(Data::Pillar, pillar.clone()), (function_pillar_data, function_pillar.clone())]
            }
            _ => vec![(function_pillar_data, function_pillar.clone())],
        };
        let context = Self {
            grains_in_options: Dict::backed_by(CopyBacking(grains_in_options.clone())),
            cached_paths: RefCell::default(),
            renderer: renderer.clone(),
            inputs: inputs.clone(),
            env: job.env.into(),
            imports: match (job.role, stack_config(job)) {
                (_, Some(config)) => Imports::Folder(path::split(&config).0.to_owned()),
                (FileRole::Pillar, _) => Imports::PillarRoots,
                _ => Imports::FileRoots,
            },
            grains,
            function_grains,
            pillar,
            function_pillar,
            pillars_to_write_back,
            options: match job.role {
                FileRole::Pillar => (Data::Options, dict(Data::Options)),
                FileRole::SlsutilRenderer(_) => (Data::FunctionOptions, master_options.clone()),
                _ => (Data::ExternalOptions, dict(Data::ExternalOptions)),
            },
            master_options,
            ext_pillar_input: dict(Data::ExtPillarInput),
            stack: dict(Data::Stack),
        };
        context.options.1.preload("grains", Obj::Dict(context.grains_in_options.clone()));
        context.master_options.preload("grains", Obj::Dict(context.grains_in_options.clone()));
        Rc::new(context)
    }

    pub fn is_stack(&self) -> bool {
        matches!(self.imports, Imports::Folder(_))
    }

    /// The template's variables. If a caller adds one with the same name, the later one counts.
    pub(super) fn variables(self: &Rc<Self>, job: &RenderJob) -> Result<Vec<(Text, Obj)>> {
        let salt = Obj::object(Salt::new(self.clone()));
        let dict = |dict: &Rc<Dict>| Obj::Dict(dict.clone());
        let mut variables = Vec::with_capacity(16);
        let mut add = |more: &[(&'static str, Obj)]| {
            variables.extend(more.iter().map(|(name, value)| (Text::new_static(name), value.clone())));
        };
        if let Some(config) = stack_config(job) {
            let stack_helpers =
                [("traverse", Obj::function(traverse_function)), ("cfg_path", config.as_str().into())];
            add(&[
                ("__salt__", salt),
                ("__grains__", dict(&self.grains.1)),
                ("__opts__", dict(&self.options.1)),
                ("__stack__", Obj::record(stack_helpers)?),
                ("pillar", dict(&self.ext_pillar_input)),
                ("stack", dict(&self.stack)),
            ]);
            if matches!(job.role, FileRole::StackFile { .. }) {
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

    /// The grains as `salt[...]` functions see them. The template's changes to `grains` are written back first, since
    /// functions may share that dict.
    pub fn function_grains(&self) -> Result<&Rc<Dict>> {
        self.write_back_changes_of(self.grains.0, &self.grains.1)?;
        Ok(&self.function_grains)
    }

    /// Passes on what the template changed in place, so that the files after it see it, as in Salt.
    pub fn write_back_changes(&self) -> Result<()> {
        self.refuse_diverging_grains()?;
        let dicts = [
            (self.grains.0, &self.grains.1),
            (Data::FunctionGrains, &self.function_grains),
            (self.options.0, &self.options.1),
            (Data::FunctionOptions, &self.master_options),
            (Data::ExtPillarInput, &self.ext_pillar_input),
            (Data::Stack, &self.stack),
        ];
        let pillars = self.pillars_to_write_back.iter().map(|(data, dict)| (*data, dict));
        for (data, dict) in dicts.into_iter().chain(pillars) {
            self.write_back_changes_of(data, dict)?;
        }
        Ok(())
    }

    /// Refuses a render in which `opts.grains` has come to differ from `grains`. Salt makes `opts.grains` a copy at
    /// the first change through it, which lasts for the compile, and pillard does not imitate that.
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

    /// Writes `dict` back to the overlay of `data`, if the template has changed it.
    fn write_back_changes_of(&self, data: Data, dict: &Dict) -> Result<()> {
        // `opts.grains` is added by this context, and is not one of the options.
        let is_real_key = |(key, _): &(Obj, Obj)| !data.is_options() || key.as_str() != Some("grains");
        let mut pairs = dict.pairs_read();
        pairs.retain(is_real_key);
        let freeze = |(key, value): &(Obj, Obj)| Ok((key.freeze()?, value.freeze()?));
        let is_same = |value: &Obj, before: &Value| {
            Ok::<_, Error>(value.is_thawed_from(before) || before.is_identical(&value.freeze()?))
        };
        let mut is_changed = false;
        if dict.is_partial() {
            for (key, value) in &pairs {
                let before = self.inputs.key(data, &key.freeze()?.to_string())?;
                is_changed |= !before.map_or(Ok(false), |before| is_same(value, &before))?;
            }
        } else {
            let before = self.inputs.whole(data)?;
            is_changed = pairs.len() != before.len();
            for ((key, value), (key_before, before)) in pairs.iter().zip(before.iter()) {
                is_changed |= !is_same(key, key_before)? || !is_same(value, before)?;
            }
        }
        if is_changed {
            let current = pairs.iter().map(freeze).collect::<Result<_>>()?;
            self.inputs.write(data, Arc::new(current), !dict.is_partial());
        }
        Ok(())
    }
}

impl Host for TemplateContext {
    fn release(&self) -> SaltRelease {
        self.inputs.release()
    }

    fn is_plain(&self) -> bool {
        self.is_stack()
    }

    /// A stack's `minion_id` and `pillarenv` are read only on use, so that a file which ignores them can be shared
    /// between minions.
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
        match budget::check_limits().and_then(|()| filter(&self, value.clone(), args.clone())) {
            Err(error) if error.kind == ErrorKind::NeedsPython && self.inputs.has_python() => {
                bridge::call_filter(&self, name, args.after(value))
            }
            result => result.map_err(|error| in_call(name, error)),
        }
    }
}

/// The path of the stack config that the file belongs to, if it is part of a stack.
fn stack_config(job: &RenderJob) -> Option<String> {
    match job.role {
        FileRole::StackConfig => Some(job.file.name.to_string()),
        FileRole::StackFile { config } => Some(config.to_owned()),
        FileRole::Pillar | FileRole::SlsutilRenderer(_) | FileRole::FileTreeTemplate(_) => None,
    }
}

/// `tplpath`, `slspath` and the other variables that Salt derives from a file's path.
fn path_variables(job: &RenderJob, release: SaltRelease) -> [(&'static str, Text); 8] {
    let path = job.file.name.path.as_str();
    let full_path = job.file.name.to_smolstr();
    let file = match job.sls {
        "" => path.rsplit('/').next().unwrap_or(path),
        sls if sls.ends_with(['.', '/']) && !release.ignores_last_dot_of_sls_name() => &full_path,
        _ => path,
    };
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let joined_by = |separator| folder.chars().map(|c| if c == '/' { separator } else { c }).collect();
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
