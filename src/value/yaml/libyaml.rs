//! A safe wrapper around libyaml's C-style parser and emitter.
//!
//! All the `unsafe` code for YAML is here. The parser copies each event into an owned [`Event`], so no pointer into
//! libyaml's memory leaves this module.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

use libyaml_rs as sys;

use crate::value::{ParseError, Text, line_at};

pub enum Event {
    DocumentStart,
    DocumentEnd,
    StreamEnd,
    Alias(Text),
    /// `is_plain` says that the text's spelling decides its type.
    Scalar {
        properties: Properties,
        text: Text,
        is_plain: bool,
    },
    SequenceStart(Properties),
    MappingStart(Properties),
    CollectionEnd,
}

#[derive(Default)]
pub struct Properties {
    pub anchor: Option<Text>,
    pub tag: Option<Text>,
}

pub struct Parser<'a> {
    // Boxed because libyaml keeps a pointer to the parser inside it.
    raw: Box<MaybeUninit<sys::yaml_parser_t>>,
    input: &'a str,
}

impl<'a> Parser<'a> {
    pub fn new(input: &'a str) -> Self {
        let mut raw = Box::new_uninit();
        // SAFETY: `raw` is initialised before use and never moves; `input` outlives it.
        unsafe {
            assert!(sys::yaml_parser_initialize(raw.as_mut_ptr()).ok, "libyaml cannot fail to start");
            sys::yaml_parser_set_encoding(raw.as_mut_ptr(), sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(raw.as_mut_ptr(), input.as_ptr(), input.len() as u64);
        }
        Self { raw, input }
    }

    /// The next event and its line.
    pub fn next_event(&mut self) -> Result<(Event, u32), ParseError> {
        let mut slot = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: a successful parse fills `slot`. Each arm reads the union member that the event's
        // type names, and copies its strings before the event is deleted.
        unsafe {
            if !sys::yaml_parser_parse(self.raw.as_mut_ptr(), slot.as_mut_ptr()).ok {
                return Err(self.error());
            }
            let raw = slot.assume_init_ref();
            let properties = |anchor, tag| Properties { anchor: c_text(anchor), tag: c_text(tag) };
            let event = match raw.type_ {
                sys::YAML_STREAM_START_EVENT => return self.next_event(),
                sys::YAML_DOCUMENT_START_EVENT => Event::DocumentStart,
                sys::YAML_DOCUMENT_END_EVENT => Event::DocumentEnd,
                sys::YAML_ALIAS_EVENT => Event::Alias(c_text(raw.data.alias.anchor).unwrap_or_default()),
                sys::YAML_SCALAR_EVENT => {
                    let scalar = &raw.data.scalar;
                    let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                    Event::Scalar {
                        properties: properties(scalar.anchor, scalar.tag),
                        text: Text::new(String::from_utf8_lossy(bytes)),
                        is_plain: scalar.plain_implicit,
                    }
                }
                sys::YAML_SEQUENCE_START_EVENT => Event::SequenceStart(properties(
                    raw.data.sequence_start.anchor,
                    raw.data.sequence_start.tag,
                )),
                sys::YAML_MAPPING_START_EVENT => {
                    Event::MappingStart(properties(raw.data.mapping_start.anchor, raw.data.mapping_start.tag))
                }
                sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => Event::CollectionEnd,
                _ => Event::StreamEnd,
            };
            let line = raw.start_mark.line as u32 + 1;
            sys::yaml_event_delete(slot.as_mut_ptr());
            Ok((event, line))
        }
    }

    fn error(&self) -> ParseError {
        // SAFETY: the parser is initialised, and its messages are null or static C strings.
        let (parser, problem, context) = unsafe {
            let parser = self.raw.assume_init_ref();
            (parser, c_text(parser.problem.cast()).unwrap_or_default(), c_text(parser.context.cast()))
        };
        let last_line = line_at(self.input.trim_end().as_bytes(), usize::MAX);
        let line = if parser.error == sys::YAML_READER_ERROR {
            line_at(self.input.as_bytes(), parser.problem_offset as usize)
        } else if problem.contains("end of stream") || problem.contains("expected ':'") {
            // libyaml notices an unclosed quote or a missing colon late. The line to fix is the one where the scalar
            // began.
            parser.context_mark.line as u32 + 1
        } else {
            parser.problem_mark.line as u32 + 1
        };
        let context = context.map(|context| format!(" {context}")).unwrap_or_default();
        let line = line.min(last_line);
        let hint = super::hint(&problem, self.input.lines().nth(line as usize - 1).unwrap_or_default());
        ParseError::new(line, format!("invalid YAML: {problem}{context}; {hint}"))
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: initialised in `new`, and deleted only here.
        unsafe { sys::yaml_parser_delete(self.raw.as_mut_ptr()) }
    }
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn c_text(pointer: *const u8) -> Option<Text> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| Text::new(unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy()))
}

#[derive(Clone, Copy)]
pub enum ScalarStyle {
    /// Unquoted if YAML's syntax allows.
    Plain,
    /// Text that would be read as another type if it had no quotes.
    Quoted,
    DoubleQuoted,
    /// Text whose spelling gives it a type. Where it needs quotes, it gets the tag `!` to keep that.
    Typed,
    /// Base64 under the tag `!!binary`.
    Binary,
}

/// Writes one document into a buffer.
pub struct Emitter<'a> {
    raw: Box<MaybeUninit<sys::yaml_emitter_t>>,
    out: PhantomData<&'a mut Vec<u8>>,
}

impl<'a> Emitter<'a> {
    /// Lines fold past `width`, or never if it is negative.
    pub fn new(out: &'a mut Vec<u8>, width: c_int, escapes_unicode: bool) -> Self {
        unsafe fn append(out: *mut c_void, bytes: *mut u8, len: u64) -> c_int {
            // SAFETY: `out` is the vector that the emitter borrows, and libyaml passes its own buffer.
            unsafe {
                (*out.cast::<Vec<u8>>()).extend_from_slice(std::slice::from_raw_parts(bytes, len as usize))
            };
            1
        }
        let mut raw = Box::new_uninit();
        // SAFETY: `raw` is initialised before use and never moves; `out` outlives it.
        unsafe {
            assert!(sys::yaml_emitter_initialize(raw.as_mut_ptr()).ok, "libyaml cannot fail to start");
            sys::yaml_emitter_set_output(raw.as_mut_ptr(), append, ptr::from_mut(out).cast());
            sys::yaml_emitter_set_unicode(raw.as_mut_ptr(), !escapes_unicode);
            sys::yaml_emitter_set_width(raw.as_mut_ptr(), width);
        }
        let mut emitter = Self { raw, out: PhantomData };
        // SAFETY: these initialise the event from no borrowed data.
        emitter.emit(|event| unsafe {
            sys::yaml_stream_start_event_initialize(event, sys::YAML_UTF8_ENCODING).ok
        });
        emitter.emit(|event| unsafe {
            sys::yaml_document_start_event_initialize(
                event,
                ptr::null_mut(),
                ptr::null_mut(),
                ptr::null_mut(),
                true,
            )
            .ok
        });
        emitter
    }

    pub fn scalar(&mut self, text: &str, style: ScalarStyle) {
        let (tag, plain, quoted, style) = match style {
            ScalarStyle::Plain => (None, true, true, sys::YAML_PLAIN_SCALAR_STYLE),
            ScalarStyle::Quoted => (None, false, true, sys::YAML_PLAIN_SCALAR_STYLE),
            ScalarStyle::Typed => (None, true, false, sys::YAML_PLAIN_SCALAR_STYLE),
            ScalarStyle::DoubleQuoted => (None, false, true, sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE),
            ScalarStyle::Binary => {
                (Some(c"tag:yaml.org,2002:binary"), false, false, sys::YAML_LITERAL_SCALAR_STYLE)
            }
        };
        let tag = c_pointer(tag);
        let len = text.len() as c_int;
        // SAFETY: libyaml copies the tag, a C string, and `len` bytes of `text`.
        self.emit(|event| unsafe {
            sys::yaml_scalar_event_initialize(
                event,
                ptr::null(),
                tag,
                text.as_ptr(),
                len,
                plain,
                quoted,
                style,
            )
            .ok
        });
    }

    pub fn alias(&mut self, anchor: &CStr) {
        // SAFETY: libyaml copies the C string.
        self.emit(|event| unsafe { sys::yaml_alias_event_initialize(event, anchor.as_ptr().cast()).ok });
    }

    pub fn sequence(&mut self, anchor: Option<CString>, flow: bool, items: impl FnOnce(&mut Self)) {
        let style = if flow { sys::YAML_FLOW_SEQUENCE_STYLE } else { sys::YAML_BLOCK_SEQUENCE_STYLE };
        let anchor = c_pointer(anchor.as_deref());
        // SAFETY: libyaml copies the anchor, which is null or a C string.
        self.emit(|event| unsafe {
            sys::yaml_sequence_start_event_initialize(event, anchor, ptr::null(), true, style).ok
        });
        items(self);
        // SAFETY: initialises the event from no borrowed data.
        self.emit(|event| unsafe { sys::yaml_sequence_end_event_initialize(event).ok });
    }

    pub fn mapping(&mut self, anchor: Option<CString>, flow: bool, pairs: impl FnOnce(&mut Self)) {
        let style = if flow { sys::YAML_FLOW_MAPPING_STYLE } else { sys::YAML_BLOCK_MAPPING_STYLE };
        let anchor = c_pointer(anchor.as_deref());
        // SAFETY: libyaml copies the anchor, which is null or a C string.
        self.emit(|event| unsafe {
            sys::yaml_mapping_start_event_initialize(event, anchor, ptr::null(), true, style).ok
        });
        pairs(self);
        // SAFETY: initialises the event from no borrowed data.
        self.emit(|event| unsafe { sys::yaml_mapping_end_event_initialize(event).ok });
    }

    /// Ends the document, which flushes it to the buffer.
    pub fn finish(mut self) {
        // SAFETY: initialises the event from no borrowed data.
        self.emit(|event| unsafe { sys::yaml_document_end_event_initialize(event, true).ok });
    }

    fn emit(&mut self, initialise: impl FnOnce(*mut sys::yaml_event_t) -> bool) {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the event is emitted only once initialised, and the emitter then owns it.
        let emitted = initialise(event.as_mut_ptr())
            && unsafe { sys::yaml_emitter_emit(self.raw.as_mut_ptr(), event.as_mut_ptr()).ok };
        assert!(emitted, "events are balanced, text is UTF-8, and a vector takes every write");
    }
}

impl Drop for Emitter<'_> {
    fn drop(&mut self) {
        // SAFETY: initialised in `new`, and deleted only here.
        unsafe { sys::yaml_emitter_delete(self.raw.as_mut_ptr()) }
    }
}

fn c_pointer(text: Option<&CStr>) -> *const u8 {
    text.map_or(ptr::null(), |text| text.as_ptr().cast())
}
