//! Reads and writes JSON, as Python's `json` module does.

mod dump;
mod load;

pub use dump::{SharingWriter, Style, dump, served_text, sorted_entries};
pub use load::{load, load_records};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Map, Value, parsed};

    #[test]
    fn served_json_writes_keys_and_bytes_as_text() {
        let value = parsed("{1: !!binary aGk=, true2: !!binary /w==, ~: 1.0, 2.5: 123456789012345678901}");
        let expected = r#"{"1":"hi","true2":"/w==","null":1.0,"2.5":123456789012345678901}"#;
        assert_eq!(dump(&value, Style::SERVED).unwrap(), expected);
    }

    #[test]
    fn served_json_refuses_what_it_would_lose() {
        assert!(dump(&parsed("{80: a, '80': b}"), Style::SERVED).unwrap_err().cause.contains("\"80\""));
        assert!(dump(&parsed("[.inf]"), Style::SERVED).unwrap_err().cause.contains("infinity"));
    }

    #[test]
    fn a_series_writes_each_document_as_it_would_be_alone() {
        let series = SharingWriter::default();
        let shared = parsed("{a: [1, 2]}");
        for round in 0..100 {
            // Each round's own part is shared too, and freed, so the next could get its address.
            let own = parsed(&format!("[{round}]"));
            let document = vec![shared.clone(), own.clone(), own].into();
            assert_eq!(series.dump(&document).unwrap(), format!(r#"[{{"a":[1,2]}},[{round}],[{round}]]"#));
        }
        let refused = parsed("[1, .inf]");
        assert!((0..2).all(|_| series.dump(&refused.clone()).is_err()));
    }

    #[test]
    fn records_that_repeat_a_list_are_read_as_any_others() {
        let records = r#"{"a": {"l": [1, 2], "n": 1},
            "b": {"l": [1, 2], "n": [1]}, "c": {"m": [1, 2, 3], "n": [1] },
            "d": {"m": [1, 2, 3]}"#;
        let mut read = Map::default();
        let whole = format!("{records}}}");
        load_records(&whole, &|_| None, &mut |id, entry| read.insert(id.clone(), entry.value.clone()))
            .unwrap();
        assert!(Value::from(read).is_identical(&load(&whole, &|_| None).unwrap()));
        assert_eq!(load_records(&format!("{records}\n]"), &|_| None, &mut |_, _| {}).unwrap_err().line, 4);
    }

    #[test]
    fn errors_name_their_line() {
        assert_eq!(load("{\n\"a\": 1,\n}", &|_| None).unwrap_err().line, 3);
        assert!(load(&"[".repeat(100_000), &|_| None).unwrap_err().cause.contains("nest"));
    }
}
