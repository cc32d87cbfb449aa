//! The function `salt['http.query']`. It builds the request from Salt's options, has the HTTP source send it, and
//! turns the response into Salt's dict. As in Salt, a request that fails gives a dict with an `error`, and raises
//! nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue, Request, Response};

use super::{python_required, require_native_options};
use crate::compiler::keys::HttpRequest;
use crate::compiler::render::context::TemplateContext;
use crate::jinja::filters::html::query_string;
use crate::jinja::filters::serializers::with_binary_as_text;
use crate::jinja::python::methods::text::capitalize;
use crate::jinja::python::{Args, Obj, Optional, Result, access, error, fail, print};
use crate::value::{Confidential, json, yaml};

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
    let mut request = Request::builder().method(method.str_or("GET")?).uri(url);
    let mut headers = headers(&mut option)?;
    if method.str_or("GET")? == "POST"
        && !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
    {
        headers.push(("Content-Type".into(), "application/x-www-form-urlencoded".into()));
    }
    for (name, value) in headers {
        request = request.header(name, value);
    }
    let request = request.body(body.as_ref().map_or(Ok(&[][..]), Obj::expect_bytes)?.to_vec());
    let request = request.map_err(|error| {
        error!("the request is not valid: {}; check the URL and the headers", Confidential(error))
    })?;
    let result_options = ResultOptions::read(&mut option)?;
    match send(context, request, option("verify_ssl"))? {
        Ok(response) => result_options.result_of(&response),
        Err(cause) => {
            let status = result_options.has_status.then_some(("status", Obj::Int(0)));
            Obj::record(status.into_iter().chain([("error", Obj::text(cause)?)]))
        }
    }
}

/// The text at a URL, for `cp.get_url`.
pub(super) fn download(context: &TemplateContext, url: &str) -> Result<Obj> {
    let result = query(context, Args::of([url.into()]))?;
    match result.expect_dict()?.get(&"error".into())? {
        Some(cause) => {
            fail!(LookupFailed, "the download failed: {}; check the URL", Confidential(print::text(&cause)?))
        }
        None => access::item(&result, &"body".into()),
    }
}

fn headers(option: &mut impl FnMut(&str) -> Option<Obj>) -> Result<Vec<(String, String)>> {
    let mut headers = Vec::new();
    for (name, value) in option("header_dict").map_or(Ok(Vec::new()), |dict| dict.expect_dict()?.pairs())? {
        headers.push((name.expect_str()?.to_owned(), value.expect_str()?.to_owned()));
    }
    for line in option("header_list").map_or(Ok(Vec::new()), |lines| lines.to_vec())? {
        // Salt splits the line at every colon and keeps two parts, so a value ends at its first colon.
        let mut parts = line.expect_str()?.split(':').map(|part| part.trim().to_owned());
        headers.extend(parts.next().zip(parts.next()));
    }
    if let Some(user) = option("username") {
        let login = format!("{}:{}", user.expect_str()?, option("password").str_or("")?);
        headers.push(("Authorization".into(), format!("Basic {}", BASE64_STANDARD.encode(login))));
    }
    headers.push((
        "User-Agent".into(),
        option("agent").str_or(concat!("pillard/", env!("CARGO_PKG_VERSION")))?.into(),
    ));
    Ok(headers)
}

/// The response, or why there is none.
fn send(
    context: &TemplateContext,
    request: Request<Vec<u8>>,
    verifies: Option<Obj>,
) -> Result<Result<Response<Vec<u8>>, String>> {
    for name in ["proxy_host", "ca_bundle", "cert"] {
        if context.option(name)?.is_truthy()? {
            return Err(python_required(format!("the master's option `{name}`")));
        }
    }
    let verifies =
        verifies.or(Some(context.option("verify_ssl")?).filter(|value| !value.is_none())).flag_or(true)?;
    Ok(context.inputs.run("http.query", HttpRequest { request, verifies_tls: verifies }, str::to_owned)?)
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

    fn result_of(&self, response: &Response<Vec<u8>>) -> Result<Obj> {
        let status = response.status();
        let bytes = response.body();
        let text = || {
            str::from_utf8(bytes)
                .map_err(|_| error!("the response is not UTF-8 text; pass `decode_body=false`"))
        };
        let body = if self.is_body_text { Obj::text(text()?)? } else { Obj::bytes(bytes)? };
        let code = Obj::Int(status.as_u16().into());
        if self.reports_http_errors && !status.is_success() {
            let error = Obj::text(format!(
                "HTTP {}: {}",
                status.as_u16(),
                status.canonical_reason().unwrap_or("Unknown")
            ))?;
            return Obj::record([("status", code), ("error", error), ("body", body)]);
        }
        let mut result = vec![("body", body.clone())];
        if self.has_status {
            result.push(("status", code));
        }
        if self.has_headers {
            let pair = |(name, value): (&HeaderName, &HeaderValue)| {
                Ok((
                    Obj::text(name.as_str().split_inclusive('-').map(capitalize).collect::<String>())?,
                    Obj::text(String::from_utf8_lossy(value.as_bytes()))?,
                ))
            };
            result.push(("headers", Obj::dict(response.headers().iter().map(pair))?));
        }
        let content_type =
            response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or("json");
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
            result.push(("dict", Obj::thaw(&parsed.map_err(|error| error.in_text("the response"))?)?));
        }
        if self.has_text || format == Some("plain") {
            result.push(("text", body));
        }
        Obj::record(result)
    }
}
