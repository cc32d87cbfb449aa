//! The key that runs a command for a template or an external pillar.

use std::path::PathBuf;
use std::time::Duration;

use crate::compiler::Key;
use crate::value::ErrorKind;

const MAX_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Program {
    pub line: CommandLine,
    pub stdin: Vec<u8>,
    /// Whether standard error goes where standard output does.
    pub merges_stderr: bool,
    /// The working directory, which by default is the user's home, as in Salt.
    pub folder: Option<PathBuf>,
    /// Whether the command starts without pillard's environment variables.
    pub clears_environment: bool,
    pub variables: Vec<(String, String)>,
    /// Folders to put at the start of `PATH`.
    pub first_in_path: Option<String>,
    pub timeout: Duration,
}

pub enum CommandLine {
    /// A program that is run without a shell.
    Words { program: String, arguments: Vec<String> },
    /// Without a `shell`, the one in `$SHELL` runs the script.
    Script { shell: Option<String>, script: String },
}

/// The result of a command that has ended, whatever its exit code.
#[derive(Debug)]
pub struct Finished {
    pub pid: u32,
    /// The exit code, or minus the number of the signal that ended it, as in Python.
    pub code: i32,
    /// The exit status as text for a message, such as `exit status: 1`.
    pub status: String,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// An error of this key, or of a constructor below, completes a sentence that begins with "the command".
impl Key for Program {
    type Answer = Finished;
    const ERROR_KIND: ErrorKind = ErrorKind::CommandFailed;
}

impl Program {
    fn new(line: CommandLine) -> Self {
        Self {
            line,
            stdin: Vec::new(),
            merges_stderr: false,
            folder: None,
            clears_environment: false,
            variables: Vec::new(),
            first_in_path: None,
            timeout: MAX_TIMEOUT,
        }
    }

    /// A program and its arguments.
    pub fn from_words(words: &[String]) -> Result<Self, String> {
        let (program, arguments) = words.split_first().ok_or("is empty")?;
        Ok(Self::new(CommandLine::Words { program: program.clone(), arguments: arguments.to_vec() }))
    }

    /// A line that is split into words as a shell would, with nothing expanded.
    pub fn from_line(line: &str) -> Result<Self, String> {
        Self::from_words(&split_words(line).ok_or("has a quote that is not closed")?)
    }

    pub fn in_shell(shell: Option<&str>, script: &str) -> Self {
        Self::new(CommandLine::Script { shell: shell.map(str::to_owned), script: script.to_owned() })
    }
}

/// Splits a line as Python's `shlex.split` does. Unlike a shell it has no comments, and `\$` in double quotes keeps
/// its backslash. Gives `None` if a quote is not closed or the line ends in a backslash.
fn split_words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => {
                quote = Some(c);
                // A pair of quotes with nothing between them is a word too.
                word.get_or_insert_default();
            }
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next()?;
                let keeps_backslash = quote.is_some() && !matches!(escaped, '"' | '\\');
                let word = word.get_or_insert_default();
                if keeps_backslash {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
