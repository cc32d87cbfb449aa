//! The kinds of error, by which code tells one [`Diagnostic`](super::Diagnostic) from another.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ErrorKind {
    /// No code needs to tell this error from others.
    Other,
    /// A YAML, JSON or TOML text cannot be parsed.
    DataSyntax,
    /// Only a warning: YAML 1.1 reads a value otherwise than its author is likely to expect.
    YamlLint,
    /// A target is wrong, or cannot match anybody.
    Target,
    /// Salt can do this, and pillard cannot.
    Unsupported,
    /// Only Salt's own code can do this. If the site has set `python`, the call is repeated there.
    NeedsPython,
    /// A branch under review has asked for something that only trusted files may have.
    DeniedInReview,
    /// A file's writer has not closed it yet. The error ends by itself, and is no mistake in the file.
    UnfinishedWrite,
    /// A source cannot be reached, or does not answer. The read is refused with a 503.
    SourceUnavailable,
    /// The compile needs a source that is asked only for a read, and nobody is reading.
    Deferred,
    /// The disk has changed since the snapshot was made, so the read has to start again.
    SnapshotOutdated,
    /// A source is too busy to take the compile. This says nothing about the pillar.
    Overloaded,
    /// pillard has a bug.
    Internal,
}
