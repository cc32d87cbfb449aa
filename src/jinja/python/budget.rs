//! Bounds the work, memory and recursion of one render, and frees its values when it ends.
//!
//! Operations on values call [`spend`] for their work, and check the size of a string or list before or while they
//! build it. Steps are counted the same on every machine. What they cannot measure is left to [`limits`], which
//! watches CPU time and memory, and which [`spend`] also polls.
//!
//! Values are reference counted, and a template can make a cycle, as with `a.append(a)`. So whatever could be a part
//! of one is registered with [`clear_at_end`], and emptied when the render ends.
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
/// Macro calls, imports and nested data all count towards this. Python's recursion limit is reached at about the same
/// depth.
const MAX_DEPTH: usize = 300;

/// A value that can be a part of a reference cycle. `clear` drops its contents, which breaks the cycle.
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
    // Renders can nest, as when a template calls `pillar.items()`, so the outer one's state is put back afterwards.
    let outer_steps_left = STEPS_LEFT.replace(MAX_STEPS);
    let outer_depth = DEPTH.replace(0);
    let outer_cyclic = CYCLIC.take();
    let result = with_stack(render);
    for value in CYCLIC.replace(outer_cyclic).iter().filter_map(Weak::upgrade) {
        value.clear();
    }
    STEPS_LEFT.set(outer_steps_left);
    DEPTH.set(outer_depth);
    result
}

/// Runs `render` with lenient undefined values if `is_allowed`, as under Salt's `allow_undefined`, or else with
/// strict ones.
pub fn allowing_undefined<T>(is_allowed: bool, render: impl FnOnce() -> T) -> T {
    let outer = ALLOWS_UNDEFINED.replace(is_allowed);
    let result = render();
    ALLOWS_UNDEFINED.set(outer);
    result
}

pub fn allows_undefined() -> bool {
    ALLOWS_UNDEFINED.get()
}

/// Registers a value to be cleared when the render ends.
pub fn clear_at_end<T: Cyclic + 'static>(value: &Rc<T>) {
    let value: Weak<T> = Rc::downgrade(value);
    CYCLIC.with_borrow_mut(|values| {
        // A loop often changes the same value again and again, and one entry is enough for that.
        if !values.last().is_some_and(|last| std::ptr::addr_eq(last.as_ptr(), value.as_ptr())) {
            values.push(value);
        }
    });
}

pub fn steps_left() -> usize {
    STEPS_LEFT.get()
}

pub fn spend(steps: usize) -> Result<()> {
    let left = STEPS_LEFT.get().checked_sub(steps);
    STEPS_LEFT.set(left.unwrap_or(0));
    if left.is_none() {
        fail!(
            LimitExceeded,
            "the template takes more than {} million steps; look for an endless or deeply nested loop",
            MAX_STEPS / 1_000_000
        );
    }
    Ok(limits::tick(steps)?)
}

/// Checks the limits on CPU time and memory now. Call it before work that steps do not measure, such as a regular
/// expression's search or hashing a file.
pub fn check_limits() -> Result<()> {
    Ok(limits::check()?)
}

impl From<Exceeded> for Error {
    fn from(limit: Exceeded) -> Self {
        error!(LimitExceeded, "{limit}")
    }
}

/// Checks the size of a new string, and spends the steps for building it. If an argument sets the size, call this
/// before allocating.
pub fn spend_on_text(bytes: usize) -> Result<()> {
    check_text(bytes)?;
    spend(bytes / 16)
}

pub fn check_text(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT {
        fail!(
            LimitExceeded,
            "this makes more than {} MiB of text; look for text that doubles in a loop",
            MAX_TEXT >> 20
        );
    }
    Ok(())
}

/// Checks the length of a new list, and spends the steps for building it.
pub fn spend_on_items(count: usize) -> Result<()> {
    check_items(count)?;
    spend(count * 2)
}

pub fn check_items(count: usize) -> Result<()> {
    if count > MAX_ITEMS {
        fail!(
            LimitExceeded,
            "this makes a list of more than {} million items; look for a list that grows without end",
            MAX_ITEMS / 1_000_000
        );
    }
    Ok(())
}

/// Runs `step` one level deeper in a call or in nested data, and fails if that is too deep.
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

/// Moves to a new stack segment when this one runs low, so that no template can overflow it. The segment counts
/// towards the limit on memory, because deep calls of a deeply nested macro can take gigabytes of stack.
pub fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    const MIN_FREE_BYTES: usize = 512 << 10;
    const SEGMENT_BYTES: usize = 4 << 20;
    if stacker::remaining_stack().is_some_and(|free| free >= MIN_FREE_BYTES) {
        return step();
    }
    limits::holding(SEGMENT_BYTES, || stacker::grow(SEGMENT_BYTES, step))
}
