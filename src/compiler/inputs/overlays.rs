//! Holds what one compile has written over the data of its context.
//!
//! In Salt, a template that changes `grains`, `opts` or `pillar` in place changes it for the files after it.
//! pillard's data is shared between minions and never changes, so such changes go into an overlay for each dict,
//! which later reads consult first. The pillar and the stack exist only as overlays.
//!
//! Salt's releases differ in which readers share a dict and which have a copy. A reader that shares one has `None`
//! here, and gets an overlay of its own at the point where Salt makes the copy.

use std::sync::Arc;

use super::Inputs;
use super::key::{Data, InputKey, InputValue};
use crate::value::{Map, Value};

pub(super) struct Overlays {
    grains: Overlay,
    /// This is `None` while functions share the grains with templates.
    function_grains: Option<Overlay>,
    /// This is `None` while matchers share the grains with templates.
    matched_grains: Option<Overlay>,
    /// `grains` and `function_grains` as they were before a git remote changed the grains.
    before_git: Option<(Overlay, Option<Overlay>)>,
    options: Overlay,
    external_options: Overlay,
    master_options: Overlay,
    pillar: Overlay,
    /// This is `None` while functions share the pillar with templates.
    function_pillar: Option<Overlay>,
    ext_pillar_input: Overlay,
    stack: Overlay,
}

#[derive(Clone, Default)]
struct Overlay {
    keys: Arc<Map>,
    /// Whether `keys` is the whole dict, so that the context is not asked for any other key.
    replaces_all: bool,
}

impl Default for Overlays {
    fn default() -> Self {
        let empty = Overlay { replaces_all: true, ..Overlay::default() };
        let untouched = Overlay { replaces_all: false, ..empty.clone() };
        Self {
            grains: untouched.clone(),
            function_grains: None,
            matched_grains: None,
            function_pillar: None,
            before_git: None,
            options: untouched.clone(),
            external_options: untouched.clone(),
            master_options: untouched,
            pillar: empty.clone(),
            ext_pillar_input: empty.clone(),
            stack: empty,
        }
    }
}

impl Overlays {
    pub fn write(&mut self, data: Data, keys: Arc<Map>, replaces_all: bool) {
        let overlay = self.overlay(data);
        if replaces_all {
            *overlay = Overlay { keys, replaces_all };
        } else {
            Arc::make_mut(&mut overlay.keys).update(&keys);
        }
    }

    pub fn inherit_grains(&mut self, earlier: &Self) {
        self.grains = earlier.grains.clone();
    }

    pub fn keys(&mut self, data: Data) -> Arc<Map> {
        self.overlay(data).keys.clone()
    }

    /// The answer to `key`, if the overlay decides it without the context.
    pub fn answer(&mut self, key: &InputKey) -> Option<InputValue> {
        let (InputKey::Key(data, _) | InputKey::Whole(data)) = key else { return None };
        let Overlay { keys, replaces_all } = self.overlay(*data);
        match key {
            InputKey::Key(_, name) => match keys.field(name) {
                Some(value) => Some(InputValue::Value(value.clone())),
                None if *replaces_all => Some(InputValue::Absent),
                None => None,
            },
            _ if *replaces_all => Some(InputValue::Value(Value::Map(keys.clone()))),
            _ => None,
        }
    }

    /// Puts the written keys into the context's answer for a whole dict, and says whether there were any.
    pub fn amend(&mut self, key: &InputKey, answer: &mut InputValue) -> bool {
        let (
            InputKey::Whole(data),
            InputValue::Value(Value::Map(all))
            | InputValue::Partial(Value::Map(all))
            | InputValue::MultilineGrain(_, Value::Map(all)),
        ) = (key, answer)
        else {
            return false;
        };
        let keys = &self.overlay(*data).keys;
        if keys.is_empty() {
            return false;
        }
        Arc::make_mut(all).update(keys);
        true
    }

    /// Salt copies the grains for its functions when they first read a list or a dict, which a template could change.
    pub fn copy_function_grains_if_mutable(&mut self, key: &InputKey, answer: &InputValue) {
        if let InputKey::Key(Data::FunctionGrains, _) | InputKey::Whole(Data::FunctionGrains) = key
            && let InputValue::Value(Value::List(_) | Value::Map(_)) = answer
        {
            self.function_grains.get_or_insert_with(|| self.grains.clone());
        }
    }

    fn overlay(&mut self, data: Data) -> &mut Overlay {
        match data {
            Data::Grains => &mut self.grains,
            Data::FunctionGrains => self.function_grains.as_mut().unwrap_or(&mut self.grains),
            Data::MatchedGrains => self.matched_grains.as_mut().unwrap_or(&mut self.grains),
            Data::Options => &mut self.options,
            Data::ExternalOptions => &mut self.external_options,
            Data::FunctionOptions => &mut self.master_options,
            Data::Pillar => &mut self.pillar,
            Data::FunctionPillar => self.function_pillar.as_mut().unwrap_or(&mut self.pillar),
            Data::ExtPillarInput => &mut self.ext_pillar_input,
            Data::Stack => &mut self.stack,
        }
    }
}

impl Inputs {
    /// Gives functions and matchers copies of the grains and the pillar, which templates' changes do not reach.
    pub fn copy_data_for_functions_and_matchers(&self) {
        let overlays = &mut self.state.borrow_mut().overlays;
        overlays.function_grains = Some(overlays.grains.clone());
        overlays.matched_grains = Some(overlays.grains.clone());
        overlays.function_pillar = Some(overlays.pillar.clone());
    }

    /// Drops the functions' copy of the pillar, so that they see the same one as templates.
    pub fn share_pillar_with_functions(&self) {
        self.state.borrow_mut().overlays.function_pillar = None;
    }

    pub fn functions_share_pillar(&self) -> bool {
        self.state.borrow().overlays.function_pillar.is_none()
    }

    /// The grains that matchers read.
    pub(super) fn matched_grains(&self) -> Data {
        if self.state.borrow().overlays.matched_grains.is_some() { Data::MatchedGrains } else { Data::Grains }
    }

    /// Lets matchers see the templates' grains during `work`, which must not render.
    pub fn with_template_grains_for_matchers<T>(&self, work: impl FnOnce() -> T) -> T {
        let matchers_copy = self.state.borrow_mut().overlays.matched_grains.take();
        let result = work();
        self.state.borrow_mut().overlays.matched_grains = matchers_copy;
        result
    }

    /// Runs `work`, which runs the external pillars. In a release that gives them a copy of the grains, they do not
    /// see the changes that templates have made, and their own changes are dropped afterwards.
    pub fn with_grains_of_external_pillars<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(unchanged) = self.state.borrow().overlays.matched_grains.clone() else { return work() };
        let template_grains = std::mem::replace(&mut self.state.borrow_mut().overlays.grains, unchanged);
        let result = work();
        let overlays = &mut self.state.borrow_mut().overlays;
        overlays.grains = template_grains;
        overlays.before_git = None;
        result
    }

    /// Makes later templates see `opts` without the changes that earlier ones made.
    pub fn forget_changes_to_options(&self) {
        self.state.borrow_mut().overlays.options = Overlay::default();
    }

    /// Takes over the changes that the templates of a git `remote` made to the grains. Salt's external pillars share
    /// one copy of the grains, so later ones see those changes. Functions do not.
    pub fn keep_grains_from_git(&self, remote: &Self) {
        let changed = remote.state.borrow().overlays.grains.clone();
        let overlays = &mut self.state.borrow_mut().overlays;
        if Arc::ptr_eq(&changed.keys, &overlays.grains.keys) {
            return;
        }
        let before = std::mem::replace(&mut overlays.grains, changed);
        overlays.before_git.get_or_insert_with(|| (before.clone(), overlays.function_grains.clone()));
        overlays.function_grains.get_or_insert(before);
    }

    /// Undoes [`Inputs::keep_grains_from_git`], since SLS files that are rendered after the external pillars do not
    /// see those changes either.
    pub fn forget_grains_from_git(&self) {
        let overlays = &mut self.state.borrow_mut().overlays;
        if let Some((grains, function_grains)) = overlays.before_git.take() {
            overlays.grains = grains;
            overlays.function_grains = function_grains;
        }
    }
}
