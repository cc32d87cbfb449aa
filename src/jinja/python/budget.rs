//! Bounds the work, memory and recursion of one render, and frees its values when it ends.
//!
//! The state is per thread, so that every operation on a value can reach it without a parameter.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::{Error, Result, error, fail};
use crate::limits;
use crate::limits::Exceeded;

/// A step is one expression, one statement, one item compared or 16 bytes built.
const MAX_STEPS: usize = 60_000_000;
const MAX_TEXT: usize = 64 << 20;
const MAX_ITEMS: usize = 4_000_000;
/// Of macro calls, imports and nested data together. Python gives up at about the same depth.
const MAX_DEPTH: usize = 300;

/// A value that may come to hold itself, which counting references would never free.
pub trait Cyclic {
    fn clear(&self);
}

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static ALLOWS_UNDEFINED: Cell<bool> = const { Cell::new(false) };
    static CYCLIC: RefCell<Vec<Weak<dyn Cyclic>>> = const { RefCell::new(Vec::new()) };
}

/// Runs one file's render on a fresh budget. No template value may outlive it.
pub fn with_fresh<T>(render: impl FnOnce() -> T) -> T {
    // Under `pillar.items()`, another render is waiting for this one.
    let outer = (STEPS_LEFT.replace(MAX_STEPS), DEPTH.replace(0), CYCLIC.take());
    let result = with_stack(render);
    CYCLIC.replace(outer.2).iter().filter_map(Weak::upgrade).for_each(|value| value.clear());
    STEPS_LEFT.set(outer.0);
    DEPTH.set(outer.1);
    result
}

pub fn allowing_undefined<T>(is_allowed: bool, render: impl FnOnce() -> T) -> T {
    let outer = ALLOWS_UNDEFINED.replace(is_allowed);
    let result = render();
    ALLOWS_UNDEFINED.set(outer);
    result
}

pub(super) fn allows_undefined() -> bool {
    ALLOWS_UNDEFINED.get()
}

pub fn clear_at_end<T: Cyclic + 'static>(value: &Rc<T>) {
    let value: Weak<T> = Rc::downgrade(value);
    CYCLIC.with_borrow_mut(|values| {
        if !values.last().is_some_and(|last| std::ptr::addr_eq(last.as_ptr(), value.as_ptr())) {
            values.push(value);
        }
    });
}

pub fn spend(steps: usize) -> Result<()> {
    let left = STEPS_LEFT.get().checked_sub(steps);
    STEPS_LEFT.set(left.unwrap_or(0));
    if left.is_none() {
        fail!(
            LimitExceeded,
            "the template takes more than 60 million steps; look for an endless or deeply nested loop"
        );
    }
    Ok(limits::tick(steps)?)
}

/// Call it before work whose cost steps cannot tell, such as a search or a file's hash.
pub fn check_meter() -> Result<()> {
    Ok(limits::check()?)
}

impl From<Exceeded> for Error {
    fn from(limit: Exceeded) -> Self {
        error!(LimitExceeded, "{limit}")
    }
}

/// Pays for text of this many bytes. Call it first wherever an argument sets the size.
pub fn make_text(bytes: usize) -> Result<()> {
    check_text(bytes)?;
    spend(bytes / 16)
}

pub fn check_text(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT {
        fail!(LimitExceeded, "this makes more than 64 MiB of text; look for text that doubles in a loop");
    }
    Ok(())
}

pub fn make_items(count: usize) -> Result<()> {
    check_items(count)?;
    spend(count * 2)
}

pub fn check_items(count: usize) -> Result<()> {
    if count > MAX_ITEMS {
        fail!(
            LimitExceeded,
            "this makes a list of more than 4 million items; look for a list that grows without end"
        );
    }
    Ok(())
}

/// Goes one level into a call or a value.
pub fn descend<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    spend(1)?;
    if DEPTH.get() == MAX_DEPTH {
        fail!(
            LimitExceeded,
            "calls or data nest more than {MAX_DEPTH} deep; look for a macro, import or list that contains itself"
        );
    }
    DEPTH.set(DEPTH.get() + 1);
    let result = with_stack(step);
    DEPTH.set(DEPTH.get() - 1);
    result
}

/// Moves to a new stack segment when this one runs low, so that no template can overflow it.
pub fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 4 << 20, step)
}
