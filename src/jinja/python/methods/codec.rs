//! Python's `str.encode` and `bytes.decode`. Only UTF-8 and ASCII are supported.

use crate::jinja::python::{Args, Obj, Optional, Result, budget, error, fail};
use crate::value::Confidential;

pub struct Codec {
    is_ascii: bool,
    /// Python's `errors`, which says what to do with an invalid character or byte: `strict`, `ignore` or `replace`.
    on_error: String,
}

impl Codec {
    pub fn from_args(args: Args) -> Result<Self> {
        let ([], [name, on_error]) = args.bind([], ["encoding", "errors"])?;
        let is_ascii = match name.str_or("utf-8")?.to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => false,
            "ascii" | "usascii" => true,
            other => fail!(
                Unsupported,
                "pillard does not support the encoding `{}`; use UTF-8",
                Confidential(other)
            ),
        };
        Ok(Self { is_ascii, on_error: on_error.str_or("strict")?.into() })
    }

    pub fn encode(&self, text: &str) -> Result<Obj> {
        budget::spend_on_text(text.len())?;
        Ok(Obj::Bytes(
            self.join_valid_runs(text.split(|c: char| self.is_ascii && !c.is_ascii()), "?")?
                .into_bytes()
                .into(),
        ))
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Obj> {
        let runs: Vec<&str> = if self.is_ascii {
            bytes.split(|byte| !byte.is_ascii()).flat_map(str::from_utf8).collect()
        } else {
            let has_invalid_end = bytes.utf8_chunks().last().is_some_and(|chunk| !chunk.invalid().is_empty());
            bytes.utf8_chunks().map(|chunk| chunk.valid()).chain(has_invalid_end.then_some("")).collect()
        };
        Obj::text(self.join_valid_runs(runs.into_iter(), "\u{fffd}")?)
    }

    /// Joins the valid runs of the input. Between each two there was something invalid, which `on_error` deals with.
    fn join_valid_runs<'a>(&self, runs: impl Iterator<Item = &'a str>, replacement: &str) -> Result<String> {
        let runs: Vec<_> = runs.collect();
        match self.on_error.as_str() {
            _ if runs.len() < 2 => Ok(runs.concat()),
            "ignore" => Ok(runs.concat()),
            "replace" => Ok(runs.join(replacement)),
            "strict" => {
                Err(error!("part of it does not fit the encoding; use UTF-8, or pass `errors='ignore'`"))
            }
            other => Err(error!(
                Unsupported,
                "pillard does not support `errors='{}'`; use strict, ignore or replace",
                Confidential(other)
            )),
        }
    }
}
