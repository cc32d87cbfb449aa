//! One version of a file: its name and its content.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;

use super::SlsFile;
use crate::value::{FileName, Fingerprint, ParseError, SharedText, Text, borrow_text};

pub struct File {
    pub name: Arc<FileName>,
    pub bytes: Bytes,
    /// A hash of the name and the bytes.
    pub fingerprint: Fingerprint,
    /// The text, and whether it has the very same bytes. It is decoded when a template first needs it.
    decoded: OnceLock<(Arc<SharedText>, bool)>,
    shared_bytes: OnceLock<Arc<[u8]>>,
    liveness_token: Arc<()>,
}

impl File {
    pub fn new(name: Arc<FileName>, bytes: Vec<u8>) -> Self {
        Self::of_shared(name, bytes.into_boxed_slice().into())
    }

    /// The same content under another name.
    pub(super) fn renamed(&self, name: FileName) -> Self {
        Self::of_shared(Arc::new(name), self.bytes.clone())
    }

    fn of_shared(name: Arc<FileName>, bytes: Bytes) -> Self {
        let fingerprint = Fingerprint::of((&name, Fingerprint::of_bytes(&bytes)));
        Self {
            name,
            bytes,
            fingerprint,
            decoded: OnceLock::new(),
            shared_bytes: OnceLock::new(),
            liveness_token: Arc::default(),
        }
    }

    /// Returns a copy without the content, to free its memory. The copy keeps the fingerprint, and so equals this
    /// file.
    pub(crate) fn without_bytes(&self) -> Self {
        Self {
            name: self.name.clone(),
            bytes: Bytes::new(),
            fingerprint: self.fingerprint,
            decoded: OnceLock::new(),
            shared_bytes: OnceLock::new(),
            liveness_token: Arc::default(),
        }
    }

    /// The content as a value holds it. It is copied once, and only for the few files that become values.
    pub fn shared_bytes(&self) -> Arc<[u8]> {
        self.shared_bytes.get_or_init(|| self.bytes[..].into()).clone()
    }

    /// The text as an editor shows it: without a byte order mark, and with plain line ends.
    pub fn text(&self) -> Result<&Arc<SharedText>, ParseError> {
        self.decoded().map(|(text, _)| text)
    }

    /// The text with its byte order mark and its line ends as they are, or `None` if it is not UTF-8.
    pub fn verbatim_text(&self) -> Option<Text> {
        match self.decoded().ok()? {
            (text, true) => Some(text.to_text()),
            (_, false) => str::from_utf8(&self.bytes).ok().map(Text::from),
        }
    }

    fn decoded(&self) -> Result<&(Arc<SharedText>, bool), ParseError> {
        if let Some(decoded) = self.decoded.get() {
            return Ok(decoded);
        }
        let text = borrow_text(&self.bytes)?;
        Ok(self.decoded.get_or_init(|| (SharedText::new(&text), *text.as_bytes() == *self.bytes)))
    }

    /// Returns a weak reference that stays alive for as long as some snapshot has this version of the file.
    pub fn liveness_token(&self) -> Weak<()> {
        Arc::downgrade(&self.liveness_token)
    }

    /// The file's SLS name, which is `a.b` if its path in the root is `a/b.sls` or `a/b/init.sls`.
    pub fn sls_name(&self) -> Option<Text> {
        SlsFile::at(&self.name.path).map(|file| file.name)
    }
}

// This prints only the name, because the content may have secrets.
impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl std::hash::Hash for File {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}
