//! What one compile has put over the world's data. In Salt, a template that changes `grains`, `opts`
//! or `pillar` in place changes it for the files after it.

use std::sync::Arc;

use super::Inputs;
use super::key::{Data, InputKey, InputValue};
use crate::value::{Map, Value};

pub(super) struct Overlays {
    grains: Overlay,
    /// `None` while functions still share the variable's grains.
    function_grains: Option<Overlay>,
    /// `None` while matchers share the variable's grains.
    matched_grains: Option<Overlay>,
    /// `grains` and `function_grains` as they were before a git remote changed the grains.
    before_git: Option<(Overlay, Option<Overlay>)>,
    options: Overlay,
    external_options: Overlay,
    master_options: Overlay,
    pillar: Overlay,
    /// `None` while functions share the variable's pillar.
    function_pillar: Option<Overlay>,
    gathered: Overlay,
    stack: Overlay,
}

#[derive(Clone, Default)]
struct Overlay {
    keys: Arc<Map>,
    hides_the_rest: bool,
}

impl Default for Overlays {
    fn default() -> Self {
        let empty = Overlay { hides_the_rest: true, ..Overlay::default() };
        let untouched = Overlay { hides_the_rest: false, ..empty.clone() };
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
            gathered: empty.clone(),
            stack: empty,
        }
    }
}

impl Overlays {
    pub fn write(&mut self, data: Data, keys: Arc<Map>, hides_the_rest: bool) {
        let overlay = self.overlay(data);
        if hides_the_rest {
            *overlay = Overlay { keys, hides_the_rest };
        } else {
            Arc::make_mut(&mut overlay.keys).update(&keys);
        }
    }

    pub fn take_over_grains(&mut self, earlier: &Self) {
        self.grains = earlier.grains.clone();
    }

    pub fn keys(&mut self, data: Data) -> Arc<Map> {
        self.overlay(data).keys.clone()
    }

    /// The answer, if what was written decides it alone.
    pub fn answer(&mut self, key: &InputKey) -> Option<InputValue> {
        let (InputKey::Key(data, _) | InputKey::Whole(data)) = key else { return None };
        let Overlay { keys, hides_the_rest } = self.overlay(*data);
        let found = match key {
            InputKey::Key(_, name) => keys.field(name).cloned(),
            _ => hides_the_rest.then(|| Value::Map(keys.clone())),
        };
        found.map(InputValue::Value).or(hides_the_rest.then_some(InputValue::Absent))
    }

    /// Puts the written keys into the world's answer, and says whether there were any.
    pub fn amend(&mut self, key: &InputKey, answer: &mut InputValue) -> bool {
        let (
            InputKey::Whole(data),
            InputValue::Value(Value::Map(all)) | InputValue::Partial(Value::Map(all)),
        ) = (key, answer)
        else {
            return false;
        };
        let keys = &self.overlay(*data).keys;
        if !keys.is_empty() {
            Arc::make_mut(all).update(keys);
        }
        !keys.is_empty()
    }

    /// Salt copies the grains for its functions when they are first given one that could be changed.
    pub fn note_applied(&mut self, key: &InputKey, answer: &InputValue) {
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
            Data::MasterOptions => &mut self.master_options,
            Data::Pillar => &mut self.pillar,
            Data::FunctionPillar => self.function_pillar.as_mut().unwrap_or(&mut self.pillar),
            Data::ExtPillarInput => &mut self.gathered,
            Data::Stack => &mut self.stack,
        }
    }
}

impl Inputs {
    /// Gives functions and matchers copies of the grains and the pillar, which templates' changes do not reach.
    pub fn separate_from_templates(&self) {
        let overlays = &mut self.state.borrow_mut().overlays;
        overlays.function_grains = Some(overlays.grains.clone());
        overlays.matched_grains = Some(overlays.grains.clone());
        overlays.function_pillar = Some(overlays.pillar.clone());
    }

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
    pub fn matching_changed_grains<T>(&self, work: impl FnOnce() -> T) -> T {
        let own = self.state.borrow_mut().overlays.matched_grains.take();
        let result = work();
        self.state.borrow_mut().overlays.matched_grains = own;
        result
    }

    /// Runs external pillars. If they have a copy of the grains, it lacks the templates' changes, and ends here.
    pub fn with_grains_of_external_pillars<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(unchanged) = self.state.borrow().overlays.matched_grains.clone() else { return work() };
        let of_templates = std::mem::replace(&mut self.state.borrow_mut().overlays.grains, unchanged);
        let result = work();
        let overlays = &mut self.state.borrow_mut().overlays;
        overlays.grains = of_templates;
        overlays.before_git = None;
        result
    }

    /// Later templates see `opts` without the changes that earlier ones made.
    pub fn forget_changes_to_options(&self) {
        self.state.borrow_mut().overlays.options = Overlay::default();
    }

    /// Salt's external pillars share one copy of the grains, so later ones see what a git `remote` changed.
    /// Functions do not.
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

    /// Nor do the SLS files that are rendered after the external pillars.
    pub fn forget_grains_from_git(&self) {
        let overlays = &mut self.state.borrow_mut().overlays;
        if let Some((grains, function_grains)) = overlays.before_git.take() {
            overlays.grains = grains;
            overlays.function_grains = function_grains;
        }
    }
}
