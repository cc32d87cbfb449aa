//! Lets `select`, `selectattr` and their opposites skip the items of imported data that they would reject.

use crate::jinja::python::scan::{Reached, Scan, SharedItem, are_equal, is_in};
use crate::jinja::python::{Iter, Obj};
use crate::value::Value;

/// The items of `scan`, less those for which the shared tree shows that the test does not give `wanted`. `test` is its
/// name and its arguments.
pub(super) fn without_rejected(mut scan: Scan, path: Vec<Value>, test: Vec<Obj>, wanted: bool) -> Iter {
    Box::new(std::iter::from_fn(move || {
        // The arguments are looked at anew each time, since the template may have changed them meanwhile.
        let arguments: Option<Vec<_>> = test.iter().map(Obj::to_comparable).collect();
        let test = arguments.as_deref().and_then(SharedTest::of);
        let is_rejected = |item: SharedItem| Some(test.as_ref()?.apply(item.follow(&path)?)? != wanted);
        let skipped = scan.skip_shared_while(|item| is_rejected(item) == Some(true));
        skipped.and_then(|_| scan.next().transpose()).transpose()
    }))
}

/// The tests that can be applied to a part of a shared item.
enum SharedTest<'a> {
    IsTruthy,
    IsDefined(bool),
    Equals(&'a Value, bool),
    IsIn(&'a Value),
}

impl<'a> SharedTest<'a> {
    fn of(name_and_arguments: &'a [Value]) -> Option<Self> {
        let Some((name, arguments)) = name_and_arguments.split_first() else { return Some(Self::IsTruthy) };
        Some(match (name.as_str()?, arguments) {
            ("defined", []) => Self::IsDefined(true),
            ("undefined", []) => Self::IsDefined(false),
            ("==" | "eq" | "equalto", [other]) => Self::Equals(other, true),
            ("!=" | "ne", [other]) => Self::Equals(other, false),
            ("in", [container]) => Self::IsIn(container),
            _ => return None,
        })
    }

    fn apply(&self, tested: Reached) -> Option<bool> {
        match (self, tested) {
            (Self::IsDefined(outcome), _) => Some(matches!(tested, Reached::Value(_)) == *outcome),
            (_, Reached::MissingKey) => None,
            (Self::IsTruthy, Reached::Value(value)) => Some(value.is_truthy()),
            (Self::Equals(other, outcome), Reached::Value(value)) => {
                Some(are_equal(value, other)? == *outcome)
            }
            (Self::IsIn(container), Reached::Value(value)) => is_in(value, container),
        }
    }
}
