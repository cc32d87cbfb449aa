//! Python's `date` and `datetime`, which `slsutil.deserialize` makes of YAML's timestamps.

use std::cmp::Ordering;
use std::rc::Rc;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::compiler::filters::time;
use crate::compiler::inputs::Inputs;
use crate::jinja::python::{Args, Obj, Object, Optional, Result, error, fail};
use crate::value::{Text, yaml};

#[derive(Clone)]
pub struct Timestamp {
    inputs: Rc<Inputs>,
    date: Date,
    /// This is `None` for a `date`.
    time: Option<Time>,
    offset: Option<Offset>,
}

/// The other attributes that Python has. They are refused, so that none is taken as undefined.
const UNSUPPORTED: &str = "astimezone combine ctime dst fold fromisocalendar fromisoformat fromordinal fromtimestamp \
    isocalendar max min now replace resolution strptime time timestamp timetuple timetz today toordinal tzinfo tzname \
    utcfromtimestamp utcnow utcoffset utctimetuple";

impl Timestamp {
    pub fn parse(inputs: &Rc<Inputs>, text: &str) -> Result<Self> {
        let (date, time, offset) = yaml::parse_timestamp(text).ok_or_else(|| {
            error!(DataSyntax, "a date in the text does not exist; correct it, or quote it")
        })?;
        Ok(Self { inputs: inputs.clone(), date, time, offset })
    }

    pub fn has_time(&self) -> bool {
        self.time.is_some()
    }

    /// Python's `strftime`. The zone's directives are replaced here, since [`time::format`] knows no zone.
    pub fn format(&self, pattern: &str) -> Result<Obj> {
        let zone = self.offset.map(|offset| match offset.seconds() {
            0 => "UTC".to_owned(),
            _ => format!("UTC{}", self.offset_text()),
        });
        let with_zone = |piece: &str| {
            piece
                .replace("%z", &self.offset_text().replace(':', ""))
                .replace("%Z", zone.as_deref().unwrap_or_default())
        };
        let pieces: Vec<_> = pattern.split("%%").map(with_zone).collect();
        time::format(&self.inputs, self.civil_datetime(), &pieces.join("%%"))
    }

    /// The date and time as written, without the offset. A `date` counts as midnight.
    fn civil_datetime(&self) -> DateTime {
        self.date.to_datetime(self.time.unwrap_or_default())
    }

    fn iso_format(&self, separator: &str) -> String {
        let Some(time) = self.time else { return self.date.to_string() };
        let fraction = match time.subsec_nanosecond() / 1000 {
            0 => String::new(),
            microseconds => format!(".{microseconds:06}"),
        };
        format!("{}{separator}{time:.0}{fraction}{}", self.date, self.offset_text())
    }

    fn offset_text(&self) -> String {
        let Some(offset) = self.offset else { return String::new() };
        let minutes = offset.seconds().abs() / 60;
        format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
    }

    /// Python has no order between a date and a time, or between times with and without a zone.
    fn compare(&self, other: &Self) -> Option<Ordering> {
        let shape = |it: &Self| (it.time.is_some(), it.offset.is_some());
        if shape(self) != shape(other) {
            return None;
        }
        let civil_difference = self.civil_datetime().duration_since(other.civil_datetime());
        let offset_difference =
            self.offset.unwrap_or(Offset::UTC).duration_since(other.offset.unwrap_or(Offset::UTC));
        Some(civil_difference.cmp(&offset_difference))
    }
}

impl Object for Timestamp {
    fn kind(&self) -> &'static str {
        "a date"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        let number = |number: i32| Obj::Int(number.into());
        let weekday = i32::from(self.date.weekday().to_monday_zero_offset());
        Ok(Some(match (name, self.time) {
            ("year", _) => number(self.date.year().into()),
            ("month", _) => number(self.date.month().into()),
            ("day", _) => number(self.date.day().into()),
            ("hour", Some(time)) => number(time.hour().into()),
            ("minute", Some(time)) => number(time.minute().into()),
            ("second", Some(time)) => number(time.second().into()),
            ("microsecond", Some(time)) => number(time.subsec_nanosecond() / 1000),
            ("weekday", _) => Obj::function(move |args| args.none().map(|()| number(weekday))),
            ("isoweekday", _) => Obj::function(move |args| args.none().map(|()| number(weekday + 1))),
            ("strftime", _) => Obj::function(move |args| self.format(args.one("format")?.expect_str()?)),
            ("isoformat", _) => Obj::function(move |args| {
                let ([], [separator]) = args.bind([], ["sep"])?;
                Obj::text(self.iso_format(separator.str_or("T")?))
            }),
            ("date", Some(_)) => Obj::function(move |args| {
                args.none()?;
                Ok(Obj::object(Self { time: None, offset: None, ..Self::clone(&self) }))
            }),
            _ if UNSUPPORTED.split(' ').any(|unsupported| unsupported == name) => {
                fail!(
                    Unsupported,
                    "pillard does not support `{name}` of a date; use `strftime`, or quote the date to keep it text"
                )
            }
            _ => return Ok(None),
        }))
    }

    fn delegate(&self, kind: &str, name: &str, args: &dyn Fn() -> Args) -> Option<Result<Obj>> {
        if kind != "operator" {
            return None;
        }
        let [left, right] = &args().positional[..] else { return None };
        let order = left.downcast::<Self>()?.compare(right.downcast()?);
        match name {
            "eq" => Some(Ok(Obj::Bool(order == Some(Ordering::Equal)))),
            "lt" => order.map(|order| Ok(Obj::Bool(order.is_lt()))),
            _ => None,
        }
    }

    fn yaml_spelling(&self) -> Option<String> {
        Some(self.iso_format(" "))
    }

    fn text(&self) -> Result<Text> {
        Ok(self.iso_format(" ").into())
    }
}
