//! Parses and formats dates, for the filter `strftime` and for `status.time`. Reading the time or the host's time
//! zone makes the pillar volatile, so each is read only where it is needed.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::compiler::inputs::Inputs;
use crate::compiler::inputs::python::needs_python;
use crate::compiler::keys::system::Now;
use crate::compiler::render::timestamp;
use crate::jinja::python::{Args, Obj, Optional, Result, budget, error, fail};
use crate::pattern::regex::{Flags, Regex};
use crate::value::Confidential;

pub(super) fn strftime(inputs: &Inputs, date: &Obj, args: Args) -> Result<Obj> {
    if let Some(date) = date.downcast::<timestamp::Timestamp>() {
        if !date.has_time() {
            fail!("Salt takes no date without a time here; call its method, as in `day.strftime('%Y')`");
        }
        return date.format(args.bind([], ["format"])?.1[0].str_or("%Y-%m-%d")?);
    }
    let time = match (date, date.as_str()) {
        (Obj::None, _) => local_now(inputs)?,
        (_, Some(text)) => parse(inputs, text.trim())?,
        _ => local_time(inputs, date.expect_float()?)?,
    };
    format(inputs, time, args.bind([], ["format"])?.1[0].str_or("%Y-%m-%d")?)
}

/// The current time in the host's time zone.
pub fn local_now(inputs: &Inputs) -> Result<DateTime> {
    let (time, zone) = inputs.read_volatile("the clock", Now)?;
    Ok(zone.to_datetime(time))
}

fn utc_now(inputs: &Inputs) -> Result<DateTime> {
    Ok(TimeZone::UTC.to_datetime(inputs.read_volatile("the clock", Now)?.0))
}

fn local_zone(inputs: &Inputs) -> Result<TimeZone> {
    Ok(inputs.read_volatile("the time zone", Now)?.1)
}

fn local_time(inputs: &Inputs, seconds: f64) -> Result<DateTime> {
    let instant = Timestamp::from_microsecond((seconds * 1e6).round_ties_even() as i64)
        .ok()
        .filter(|_| !seconds.is_nan());
    Ok(local_zone(inputs)?
        .to_datetime(instant.ok_or_else(|| error!("the number of seconds is out of range"))?))
}

/// Salt reads dates with PHP's `strtotime`. This covers the usual forms, with offsets such as `+1 day`.
fn parse(inputs: &Inputs, text: &str) -> Result<DateTime> {
    // Nine or ten digits are a Unix time. Shorter runs of digits are dates and times of day.
    if matches!(text.len(), 9 | 10) && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return local_time(inputs, text.parse().unwrap_or_default());
    }
    let unsupported_form =
        || Box::new(needs_python("a date in this form, unlike `2031-03-09 14:05` or `now -2 days`,"));
    let (start, offset) = split_offset(&text.to_lowercase())?.ok_or_else(unsupported_form)?;
    let today = || utc_now(inputs).map(|now| now.date());
    let start = match start.as_str() {
        "now" => utc_now(inputs)?.with().subsec_nanosecond(0).build().ok(),
        "today" | "midnight" => Some(today()?.into()),
        "noon" => Some(today()?.at(12, 0, 0, 0)),
        "tomorrow" => today()?.tomorrow().ok().map(Into::into),
        "yesterday" => today()?.yesterday().ok().map(Into::into),
        other => match other.strip_prefix('@') {
            Some(seconds) => seconds
                .parse()
                .ok()
                .and_then(|seconds| Timestamp::from_second(seconds).ok())
                .map(|at| TimeZone::UTC.to_datetime(at)),
            None => parse_absolute(other),
        },
    };
    start.and_then(|start| offset.after(start)).ok_or_else(unsupported_form)
}

/// The sum of offsets such as `+1 day`. Months are kept apart, since their length varies.
#[derive(Default)]
struct Offset {
    months: i64,
    seconds: i64,
}

impl Offset {
    /// Adds the offset to `start`. A day that the resulting month lacks overflows into the next month.
    fn after(&self, start: DateTime) -> Option<DateTime> {
        let month = start.first_of_month().checked_add(Span::new().try_months(self.months).ok()?).ok()?;
        let seconds = self.seconds.saturating_add(i64::from(start.day() - 1) * 86_400);
        month.checked_add(Span::new().try_seconds(seconds).ok()?).ok()
    }
}

/// Splits the text into a start and the offsets at its end. If there are only offsets, the start is `now`.
fn split_offset(text: &str) -> Result<Option<(String, Offset)>> {
    let last_offset = Regex::new(
        r"(?:^|\s)([-+]?) *(\d{1,9}) *(sec|second|min|minute|hour|day|week|fortnight|month|year)s?( ago)?$",
        Flags::default(),
    )?;
    let mut rest = text;
    let mut offset = Offset::default();
    // `ago` also reverses the offsets before it, which this loop meets later.
    let mut is_past = false;
    while let Some(found) = last_offset.search(rest, 0)? {
        budget::spend(rest.len())?;
        let part = |at| found.get(at).map_or("", |part| part.as_str());
        is_past |= !part(4).is_empty();
        let count =
            part(2).parse::<i64>().unwrap_or_default() * if (part(1) == "-") != is_past { -1 } else { 1 };
        let (total, unit) = match part(3) {
            "year" => (&mut offset.months, 12),
            "month" => (&mut offset.months, 1),
            "fortnight" => (&mut offset.seconds, 14 * 86_400),
            "week" => (&mut offset.seconds, 7 * 86_400),
            "day" => (&mut offset.seconds, 86_400),
            "hour" => (&mut offset.seconds, 3600),
            "min" | "minute" => (&mut offset.seconds, 60),
            _ => (&mut offset.seconds, 1),
        };
        *total = total.saturating_add(count * unit);
        rest = rest[..rest.len() - part(0).len()].trim_end();
    }
    if text.is_empty() {
        return Ok(None);
    }
    let start = if rest.is_empty() { "now" } else { rest };
    Ok(Some((start.to_owned(), offset)))
}

fn parse_absolute(text: &str) -> Option<DateTime> {
    const DATES: [&str; 10] = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %B %Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%b %d, %Y",
        "%a, %d %b %Y",
        "%Y%m%d",
    ];
    // A zone is read and then ignored, as in Salt.
    static TIME: LazyLock<::regex::bytes::Regex> = LazyLock::new(|| {
        ::regex::bytes::Regex::new(
            r"(?-u)[t ](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:z|utc|gmt|[-+]\d\d:?\d\d)?$",
        )
        .expect("the pattern is fixed")
    });
    let (date, time) = match TIME.captures(text.as_bytes()) {
        Some(found) => {
            let [hour, minute, second] = [1, 2, 3]
                .map(|at| found.get(at).and_then(|part| text[part.range()].parse().ok()).unwrap_or(0));
            (&text[..found.get_match().start()], Time::new(hour, minute, second, 0).ok()?)
        }
        None => (text, Time::midnight()),
    };
    // `strtotime` has rules of its own for two-digit years and for other runs of digits, so those are left to Python.
    let is_unambiguous = |found: &Date| {
        found.year() >= 1000 && (date.len() == 8 || date.contains(|c: char| !c.is_ascii_digit()))
    };
    let may_apply = |form: &&&str| **form != "%Y%m%d" || date.bytes().all(|byte| byte.is_ascii_digit());
    Some(
        DATES
            .iter()
            .filter(may_apply)
            .find_map(|form| Date::strptime(form, date).ok().filter(is_unambiguous))?
            .to_datetime(time),
    )
}

/// Formats as Python's `strftime` does a time that has no zone. An unknown directive stays as it is.
pub fn format(inputs: &Inputs, time: DateTime, pattern: &str) -> Result<Obj> {
    let config = Config::new().custom(PosixCustom::new());
    let mut out = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        let mut chars = after.trim_start_matches(|c: char| c.is_ascii_digit() || "-_^#".contains(c)).chars();
        let letter = chars.next();
        let directive = &rest[before.len()..rest.len() - chars.as_str().len()];
        out += &match letter {
            Some('f') => format!("{:06}", time.subsec_nanosecond() / 1000),
            Some('z' | 'Z') => String::new(),
            Some('s') => local_zone(inputs)?
                .to_timestamp(time)
                .map_err(|error| error!("the date is not valid: {}", Confidential(error)))?
                .as_second()
                .to_string(),
            Some(letter) if "aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%".contains(letter) => {
                BrokenDownTime::from(time)
                    .to_string_with_config(&config, directive)
                    .unwrap_or_else(|_| directive.into())
            }
            _ => directive.into(),
        };
        budget::check_text(out.len())?;
        rest = chars.as_str();
    }
    Obj::text(out + rest)
}
