//! The external pillars `http_json` and `http_yaml`, which take a mapping from a URL. Where Salt logs a failure and
//! adds nothing, these refuse the pillar.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::external::{arguments, failed, unknown_data};
use crate::compiler::inputs::python::needs_python;
use crate::compiler::inputs::{Data, Inputs, Sink};
use crate::compiler::keys::HttpRequest;
use crate::config::ExtPillar;
use crate::jinja::python::placeholder;
use crate::value::{
    Confidential, Diagnostic, ErrorKind, Map, Value, decode_text, json, lookup, with_binary_as_text, yaml,
};

/// What Python's `urllib.parse.quote` escapes.
const QUOTED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'.').remove(b'-').remove(b'~');

pub(super) fn fetch(inputs: &Inputs, entry: &ExtPillar) -> Result<Value, Diagnostic> {
    let names = ["url", "with_grains", "header_dict", "auth", "username", "password", "namespace"];
    let [url, with_grains, headers, auth, user, password, namespace] = arguments(entry, names)?;
    let Value::Str(pattern) = url else {
        return Err(failed(
            entry,
            ErrorKind::Config,
            "it has no URL; write `url: https://HOST/PATH` below it",
        ));
    };
    if auth.is_truthy() {
        return Err(needs_python(format!("the option `auth` of `{}`", entry.name)));
    }
    let mut url = pattern.replace("%s", &quote(inputs.id()));
    if with_grains.is_truthy() {
        url = fill_in_grains(inputs, entry, &url)?;
    }
    inputs.check_injection(&url, Sink::Path)?;
    let mut request = HttpRequest::get(url);
    let given_headers = headers.as_map().into_iter().flat_map(|headers| headers.iter());
    request.headers.extend(given_headers.map(|(name, value)| (name.to_string(), value.to_string())));
    if user.is_truthy() {
        request.log_in(
            &user.to_string(),
            &if password.is_truthy() { password.to_string() } else { String::new() },
        );
    }
    let data = if inputs.is_under_review() {
        unknown_data(entry, &pattern, &[&request.shown_url(), &placeholder::short_hash(&request.url)]).into()
    } else {
        download(inputs, entry, request)?
    };
    Ok(if namespace.is_truthy() { Map::from_iter([(namespace, data)]).into() } else { data })
}

fn download(inputs: &Inputs, entry: &ExtPillar, request: HttpRequest) -> Result<Value, Diagnostic> {
    let origin = request.shown_url();
    let url = request.confidential_url();
    let response = request.send(inputs)?;
    if !response.status.is_success() {
        let cause = format!(
            "{url} answered {}; have it answer `{{}}` for a minion without data, or correct the entry",
            response.status_line()
        );
        return Err(failed(entry, ErrorKind::LookupFailed, &cause));
    }
    let parsed = decode_text(&response.body).and_then(|text| match entry.name.as_str() {
        "http_json" => json::load(&text, &|_| None),
        _ => yaml::load(&text, &|_| None).map(|data| with_binary_as_text(&data)),
    });
    let data = parsed.map_err(|error| {
        let cause = Confidential(error.cause);
        failed(
            entry,
            error.kind,
            &format!("line {} of the response from {url} is not valid: {cause}", error.line),
        )
    })?;
    // Nearly any page is valid YAML, as one long text.
    let content_type = response.headers.field("content-type").and_then(Value::as_str).unwrap_or_default();
    if data.as_str().is_some() && content_type.starts_with("text/html") {
        let cause = format!("{url} answered with a web page; check that server, and any proxy before it");
        return Err(failed(entry, ErrorKind::LookupFailed, &cause));
    }
    inputs.note_origin(|| (origin, data.clone()));
    Ok(data)
}

/// Replaces each `<NAME>` with that grain.
fn fill_in_grains(inputs: &Inputs, entry: &ExtPillar, mut url: &str) -> Result<String, Diagnostic> {
    let mut filled = String::new();
    while let Some((before, rest)) = url.split_once('<')
        && let Some((name, after)) = rest.split_once('>')
    {
        let top = name.split(':').next().unwrap_or(name);
        let grains = Map::from_iter(inputs.key(Data::FunctionGrains, top)?.map(|grain| (top, grain))).into();
        let Some(grain) = lookup::find(&grains, name, ":").filter(|grain| grain.is_truthy()) else {
            let cause = format!("its URL needs the grain `{name}`, which this minion lacks; set the grain");
            return Err(failed(entry, ErrorKind::UndefinedName, &cause));
        };
        filled += before;
        filled += &quote(&grain.to_string());
        url = after;
    }
    Ok(filled + url)
}

fn quote(text: &str) -> String {
    utf8_percent_encode(text, QUOTED).to_string()
}
