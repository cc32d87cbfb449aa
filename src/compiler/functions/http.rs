//! The function `salt['http.query']`. It builds the request from Salt's options, has the HTTP source send it, and
//! turns the response into Salt's dict.
//!
//! For a request that fails, Salt gives a dict with an `error`, which a template easily takes for no data. pillard
//! refuses the pillar instead. Only "not found" is an answer, and any status if the call has `raise_error=false`.

use http::StatusCode;

use super::{python_required, require_native_options};
use crate::compiler::keys::{HttpRequest, HttpResponse};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::filters::html::query_string;
use crate::jinja::python::methods::text::capitalize;
use crate::jinja::python::{Args, Obj, Optional, Result, access, error, fail, placeholder, print};
use crate::value::{Confidential, ParseError, Value, json, with_binary_as_text, yaml};

/// The options that are native. The first four may also be given by position.
const OPTIONS: [&str; 18] = [
    "url",
    "method",
    "params",
    "data",
    "header_dict",
    "header_list",
    "username",
    "password",
    "verify_ssl",
    "agent",
    "decode",
    "decode_type",
    "status",
    "headers",
    "text",
    "raise_error",
    "decode_body",
    "hide_fields",
];

pub fn query(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    require_native_options(&mut args, &OPTIONS)?;
    if context.inputs.is_under_review() && has_safe_method(&args) {
        return as_placeholder(&args);
    }
    let mut options = Args { named: args.take_all_but(&OPTIONS[..4]), ..Args::default() };
    let mut option = |name: &str| options.take(name).filter(|value| !value.is_none());
    let ([url], [method, parameters, data]) = args.bind(["url"], ["method", "params", "data"])?;
    let mut url = url.expect_str()?.to_owned();
    if let Some(parameters) = parameters.filter(|given| !matches!(given.is_truthy(), Ok(false))) {
        url = format!(
            "{url}{}{}",
            if url.contains('?') { '&' } else { '?' },
            query_string(&parameters)?.expect_str()?
        );
    }
    let body = data
        .map(|data| if matches!(data, Obj::Dict(_)) { query_string(&data) } else { Ok(data) })
        .transpose()?;
    let result_options = ResultOptions::read(&mut option)?;
    let mut request = HttpRequest {
        method: method.str_or("GET")?.parse().map_err(|_| error!("the method is not valid; write `GET`"))?,
        body: body.as_ref().map_or(Ok(&[][..]), Obj::expect_bytes)?.to_vec(),
        verifies_tls: option("verify_ssl").map(|flag| flag.is_truthy()).transpose()?,
        wants_headers: result_options.has_headers,
        accepts_server_errors: !result_options.reports_http_errors,
        ..HttpRequest::get(url)
    };
    add_headers(&mut request, &mut option)?;
    let url = request.shown_url();
    let result = result_options.result_of(&request.send(&context.inputs)?)?;
    context.inputs.note_origin(|| (url, result.freeze().unwrap_or_default()));
    Ok(result)
}

/// The text at a URL, for `cp.get_url`.
pub(super) fn download(context: &TemplateContext, url: &str) -> Result<Obj> {
    let result = query(context, Args::of([url.into()]))?;
    if !placeholder::is_placeholder(&result)
        && let Some(cause) = result.expect_dict()?.get(&"error".into())?
    {
        fail!(LookupFailed, "the download failed: {}; check the URL", Confidential(print::text(&cause)?));
    }
    access::item(&result, &"body".into())
}

/// An argument that was given by its position or by its name.
fn argument<'a>(args: &'a Args, position: usize, name: &str) -> Option<&'a Obj> {
    let by_name = || args.named.iter().find(|(given, _)| given == name).map(|(_, value)| value);
    args.positional.get(position).or_else(by_name)
}

fn has_safe_method(args: &Args) -> bool {
    argument(args, 1, "method").is_none_or(|method| matches!(method.as_str(), Some("GET" | "HEAD")))
}

/// The arguments may hold credentials, so only their hash is shown.
fn as_placeholder(args: &Args) -> Result<Obj> {
    let all = print::text(&placeholder::of_call("", args)?)?;
    let url = argument(args, 0, "url").map(print::text).transpose()?.unwrap_or_default();
    let shown = HttpRequest::get(url.into()).shown_url().replace("://", "/");
    Ok(placeholder::recognize(Obj::Str(placeholder::new(&[
        "http.query",
        &shown,
        &placeholder::short_hash(all),
    ]))))
}

fn add_headers(request: &mut HttpRequest, option: &mut impl FnMut(&str) -> Option<Obj>) -> Result<()> {
    let headers = &mut request.headers;
    for (name, value) in option("header_dict").map_or(Ok(Vec::new()), |dict| dict.expect_dict()?.pairs())? {
        headers.push((name.expect_str()?.to_owned(), value.expect_str()?.to_owned()));
    }
    for line in option("header_list").map_or(Ok(Vec::new()), |lines| lines.to_vec())? {
        // Salt splits the line at every colon and keeps two parts, so a value ends at its first colon.
        let mut parts = line.expect_str()?.split(':').map(|part| part.trim().to_owned());
        headers.extend(parts.next().zip(parts.next()));
    }
    if request.method == "POST" && !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
    {
        headers.push(("Content-Type".into(), "application/x-www-form-urlencoded".into()));
    }
    if let Some(agent) = option("agent") {
        headers.push(("User-Agent".into(), agent.expect_str()?.into()));
    }
    if let Some(user) = option("username") {
        request.log_in(user.expect_str()?, option("password").str_or("")?);
    }
    Ok(())
}

/// The options that say which parts of the response go into the result, and in what form.
struct ResultOptions {
    has_status: bool,
    has_headers: bool,
    has_text: bool,
    is_body_text: bool,
    /// Whether a status other than 2xx gives a result with an `error`.
    reports_http_errors: bool,
    /// The format to parse, or `auto`.
    decodes_as: Option<String>,
}

impl ResultOptions {
    fn read(option: &mut impl FnMut(&str) -> Option<Obj>) -> Result<Self> {
        let format = option("decode_type").str_or("auto")?.to_owned();
        if !["auto", "json", "yaml", "plain"].contains(&format.as_str()) {
            return Err(python_required(format!("`decode_type={format}`")));
        }
        Ok(Self {
            has_status: option("status").flag_or(false)?,
            has_headers: option("headers").flag_or(false)?,
            has_text: option("text").flag_or(false)?,
            is_body_text: option("decode_body").flag_or(true)?,
            reports_http_errors: option("raise_error").flag_or(true)?,
            decodes_as: option("decode").flag_or(false)?.then_some(format),
        })
    }

    fn result_of(&self, response: &HttpResponse) -> Result<Obj> {
        let HttpResponse { status, headers, body: bytes } = response;
        let is_error = self.reports_http_errors && !status.is_success();
        if is_error && !matches!(*status, StatusCode::NOT_FOUND | StatusCode::GONE) {
            fail!(
                LookupFailed,
                "the server answered {}; correct the request, or pass `raise_error=false` to handle that here",
                response.status_line()
            );
        }
        let text = || {
            str::from_utf8(bytes)
                .map_err(|_| error!("the response is not UTF-8 text; pass `decode_body=false`"))
        };
        let body = if self.is_body_text { Obj::text(text()?)? } else { Obj::bytes(bytes)? };
        let code = Obj::Int(status.as_u16().into());
        if is_error {
            return Obj::record([
                ("status", code),
                ("error", Obj::text(response.status_line())?),
                ("body", body),
            ]);
        }
        let mut result = vec![("body", body.clone())];
        if self.has_status {
            result.push(("status", code));
        }
        if self.has_headers {
            let pair = |(name, value): (&Value, &Value)| {
                let name: String = name.to_string().split_inclusive('-').map(capitalize).collect();
                Ok((Obj::text(name)?, Obj::thaw(value)))
            };
            result.push(("headers", Obj::dict(headers.iter().map(pair))?));
        }
        let content_type = headers.field("content-type").and_then(Value::as_str).unwrap_or("json");
        let format = self.decodes_as.as_deref().map(|format| match format {
            "auto" => ["xml", "json", "yaml"]
                .into_iter()
                .find(|format| content_type.contains(format))
                .unwrap_or("plain"),
            format => format,
        });
        let parsed = match format {
            Some("json") => Some(json::load(text()?, &|_| None)),
            Some("yaml") => Some(yaml::load(text()?, &|_| None).map(|data| with_binary_as_text(&data))),
            Some("xml") => fail!(
                Unsupported,
                "the response is XML, which only Python decodes; set `python`, and pass `decode_type='xml'`"
            ),
            _ => None,
        };
        if let Some(parsed) = parsed {
            let data = parsed.map_err(|error| {
                let cause = format!("it is not valid: {}", Confidential(&error.cause));
                ParseError { cause, ..error }.in_text("the response")
            })?;
            result.push(("dict", Obj::thaw(&data)));
        }
        if self.has_text || format == Some("plain") {
            result.push(("text", body));
        }
        Obj::record(result)
    }
}
