//! What one file's render is given: `grains`, `pillar`, `opts`, `salt` and the path variables.

use std::rc::Rc;
use std::sync::Arc;

use super::Job;
use super::functions::Salt;
use super::python::{Backing, Dict, Obj, Result};
use crate::inputs::{Data, Inputs};
use crate::value::{Map, Text, Value};

pub struct Context {
    pub inputs: Rc<Inputs>,
    pub env: Text,
    grains: Rc<Dict>,
    function_grains: Rc<Dict>,
    pub pillar: Rc<Dict>,
    options: Rc<Dict>,
    own_variables: Map,
}

struct Recorded(Rc<Inputs>, Data);

impl Backing for Recorded {
    fn key(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.0.key(self.1, name)?)
    }

    fn whole(&self) -> Result<Arc<Map>> {
        Ok(self.0.whole(self.1)?)
    }
}

impl Context {
    pub(super) fn new(inputs: &Rc<Inputs>, job: &Job) -> Rc<Self> {
        let [grains, function_grains, pillar, options] =
            [Data::Grains, Data::FunctionGrains, Data::Pillar, Data::Options]
                .map(|data| Dict::backed_by(Recorded(inputs.clone(), data)));
        options.preload("grains", Obj::Dict(grains.clone()));
        let mut own_variables = Map::from_iter([("saltenv", job.env.into()), ("sls", job.sls.into())]);
        job.defaults.iter().for_each(|defaults| own_variables.update(defaults));
        own_variables.update(&path_variables(job));
        Rc::new(Self {
            inputs: inputs.clone(),
            env: job.env.into(),
            grains,
            function_grains,
            pillar,
            options,
            own_variables,
        })
    }

    pub(super) fn variables(self: &Rc<Self>) -> Result<Vec<(Text, Obj)>> {
        let shared = [
            ("salt", Obj::object(Salt::new(self.clone()))),
            ("grains", Obj::Dict(self.grains.clone())),
            ("pillar", Obj::Dict(self.pillar.clone())),
            ("opts", Obj::Dict(self.options.clone())),
            ("proxy", Obj::Dict(Dict::new())),
        ];
        let own =
            self.own_variables.iter().map(|(name, value)| Ok((name.to_string().into(), Obj::thaw(value)?)));
        shared.into_iter().map(|(name, value)| Ok((name.into(), value))).chain(own).collect()
    }

    /// The grains as `salt[...]` functions see them.
    pub fn function_grains(&self) -> Result<&Rc<Dict>> {
        self.keep_changes_of(Data::Grains, &self.grains).map(|()| &self.function_grains)
    }

    /// Passes on what the template changed in place, so that the files after it see it, as in Salt.
    pub(super) fn keep_changes(&self) -> Result<()> {
        self.keep_changes_of(Data::Grains, &self.grains)?;
        self.keep_changes_of(Data::FunctionGrains, &self.function_grains)?;
        self.keep_changes_of(Data::Pillar, &self.pillar)?;
        self.keep_changes_of(Data::Options, &self.options)
    }

    fn keep_changes_of(&self, data: Data, dict: &Dict) -> Result<()> {
        let is_own = |(key, _): &(Obj, Obj)| data != Data::Options || key.as_str() != Some("grains");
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

fn path_variables(job: &Job) -> Map {
    let path = job.file.name.path.as_str();
    let file = if job.sls.is_empty() { path.rsplit('/').next().unwrap_or(path) } else { path };
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let variables = [
        ("tplpath", job.file.name.to_string()),
        ("tplfile", file.into()),
        ("tpldir", if folder.is_empty() { "." } else { folder }.into()),
        ("tpldot", folder.replace('/', ".")),
        ("slspath", folder.into()),
        ("slsdotpath", folder.replace('/', ".")),
        ("slscolonpath", folder.replace('/', ":")),
        ("sls_path", folder.replace('/', "_")),
    ];
    variables.into_iter().map(|(name, text)| (name, text.as_str().into())).collect()
}
