//! The kinds of error, by which code tells one [`Diagnostic`](super::Diagnostic) from another.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ErrorKind {
    /// No kind has been set. Most warnings have none, but every error that ends a compile has one.
    Other,

    // Mistakes in the site, and failures of what it calls.
    /// The master configuration is wrong, as in the options of an `ext_pillar` entry.
    Config,
    /// The renderers of a shebang, or of the option `renderer`, cannot run in that order or with those arguments.
    RenderPipe,
    /// A Jinja template cannot be parsed.
    TemplateSyntax,
    /// A template does something that fails, such as adding text to a number or giving a filter a wrong argument.
    TemplateRuntime,
    /// A template uses a variable, attribute, key, function, filter or test that does not exist.
    UndefinedName,
    /// A YAML, JSON or TOML text cannot be parsed.
    DataSyntax,
    /// Data has the wrong type or structure for its place, such as an SLS file that is a list.
    DataShape,
    /// Only a warning: YAML 1.1 reads a value otherwise than its author is likely to expect.
    YamlLint,
    /// Only a warning: a JSON Schema has a keyword that checks nothing.
    SchemaLint,
    /// The pillar has compiled, and breaks one of the site's JSON Schemas.
    SchemaViolation,
    /// A target of a top file, or the list under it, is wrong or cannot match anybody.
    Target,
    /// An SLS file, a template or another file that is asked for does not exist.
    MissingFile,
    /// A file or a folder exists and cannot be read, or is not the UTF-8 text that it should be.
    UnreadableFile,
    /// A pillar root, or the mirror, branch or folder of a git remote, is not there.
    MissingSource,
    /// A command cannot be started, takes too long or exits with an error.
    CommandFailed,
    /// An HTTP request, a DNS query or a question to another source has failed.
    LookupFailed,
    /// A source has denied this minion what it asked for.
    AccessDenied,
    /// A PGP message cannot be decrypted.
    DecryptionFailed,
    /// Python has raised an exception, or its worker has failed.
    PythonFailed,
    /// The site fails on purpose, with `raise` in a template or with the key `_errors`.
    Raised,
    /// The pillar has compiled, and lacks the key that `--key` asks for.
    NoSuchKey,

    // What pillard will not do.
    /// The work takes too much time or memory, or something is too large or nests too deeply.
    LimitExceeded,
    /// A minion's id, environment or grain could steer a command, a template or a path.
    InjectionRefused,
    /// Salt can do this, and pillard cannot.
    Unsupported,
    /// Only Salt's own code can do this. If the site has set `python`, the call is repeated there.
    NeedsPython,
    /// A branch under review has asked for something that only trusted files may have.
    DeniedInReview,
    /// What a template does next depends on a value for which it only has a placeholder.
    ValueUnknown,

    // Conditions that are no mistake in the site.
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
