//! The few functions of `log`, `test` and `status` that pillar files call.

use super::Function;
use crate::compiler::filters::time;
use crate::jinja::python::{Obj, Optional, fail, print};
use crate::value::Confidential;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        // The message is dropped, since it may hold pillar values, which must never reach the log.
        "log.debug" | "log.info" | "log.warning" | "log.error" | "log.critical" | "log.exception" => {
            |_, args| args.one("message").map(|_| true.into())
        }
        "test.ping" | "test.true" => |_, args| args.none().map(|()| true.into()),
        "test.false" => |_, args| args.none().map(|()| false.into()),
        "test.echo" => |_, args| args.one("text"),
        "test.kwarg" => |_, mut args| {
            let named = args.take_all_but(&[]);
            args.none()?;
            Obj::record(named.iter().map(|(name, value)| (name.as_str(), value.clone())))
        },
        "test.arg" | "test.arg_clean" => |_, args| {
            let named = Obj::record(args.named.iter().map(|(name, value)| (name.as_str(), value.clone())))?;
            Obj::record([("args", Obj::tuple(args.positional)?), ("kwargs", named)])
        },
        "test.exception" => |_, args| {
            let ([], [message]) = args.bind([], ["message"])?;
            fail!(
                Raised,
                "the template raised an error: {}",
                Confidential(print::text(&message.unwrap_or_default())?)
            )
        },
        "status.time" => |context, args| {
            let ([], [pattern]) = args.bind([], ["format"])?;
            time::format(
                &context.inputs,
                time::local_now(&context.inputs)?,
                pattern.str_or("%A, %d. %B %Y %I:%M%p")?,
            )
        },
        _ => return None,
    })
}
