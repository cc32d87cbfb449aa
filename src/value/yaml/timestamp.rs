//! YAML 1.1's timestamps. An SLS file keeps them as text, and Salt's serializer reads them as dates.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use regex::Regex;

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x-u)^ (?<year>\d{4}) - (?<month>\d\d?) - (?<day>\d\d?)
        (?: (?:[Tt]|[\ \t]+) (?<hour>\d\d?) : (?<minute>\d\d) : (?<second>\d\d) (?:\.(?<fraction>\d*))?
            (?: [\ \t]* (?<zone> Z | (?<sign>[-+]) (?<zone_hours>\d\d?) (?::(?<zone_minutes>\d\d))? ) )?
        )? $",
    )
    .expect("the pattern is fixed")
});

/// Whether unquoted text is read as a timestamp. A date without a time needs all its eight digits.
pub(super) fn is_timestamp(text: &str) -> bool {
    text.len() >= "2031-04-05".len() && TIMESTAMP.is_match(text)
}

/// The date, the time and the zone, or `None` if there is no such day or time.
pub fn parse_timestamp(text: &str) -> Option<(Date, Option<Time>, Option<Offset>)> {
    let found = TIMESTAMP.captures(text)?;
    let part = |name: &str| found.name(name).map_or("", |part| part.as_str());
    let number = |name: &str| part(name).parse::<i8>().unwrap_or(0);
    let year = part("year").parse().ok().filter(|&year| year > 0)?;
    let date = Date::new(year, number("month"), number("day")).ok()?;
    if part("hour").is_empty() {
        return Some((date, None, None));
    }
    let microseconds: i32 = format!("{:0<6.6}", part("fraction")).parse().ok()?;
    let time = Time::new(number("hour"), number("minute"), number("second"), microseconds * 1000).ok()?;
    if part("zone").is_empty() {
        return Some((date, Some(time), None));
    }
    let minutes = i32::from(number("zone_hours")) * 60 + i32::from(number("zone_minutes"));
    if minutes >= 24 * 60 {
        return None;
    }
    let sign = if part("sign") == "-" { -1 } else { 1 };
    Some((date, Some(time), Some(Offset::from_seconds(sign * minutes * 60).ok()?)))
}
