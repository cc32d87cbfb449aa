//! The one way in which pillard starts other programs: git, gpg, Python and the commands of templates.
//!
//! Each program gets a process group of its own, so that a timeout ends all that it has started. [`run`] feeds
//! a program and collects its output on the calling thread, always with a deadline and a limit on the output.
//! [`Child`] is for the few programs that the caller has to talk to, or wait for, in its own way.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, kill_process_group};

const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// The longest that [`run`] goes without looking at its deadlines, and at whether the program has ended.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The process groups of the programs that [`run`] is waiting for. A signal to pillard does not reach them.
static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Asks those programs to end. pillard calls this before it exits.
pub fn terminate_all() {
    for &group in RUNNING.lock().iter() {
        _ = kill_process_group(group, Signal::TERM);
    }
}

/// A running program. Dropping it before it has ended kills its whole process group.
pub struct Child {
    process: std::process::Child,
    status: Option<ExitStatus>,
}

impl Child {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::spawn_group_leader(command.process_group(0))
    }

    /// The command must become the leader of a new process group.
    fn spawn_group_leader(command: &mut Command) -> io::Result<Self> {
        // With this variable, a program could tell systemd that pillard is ready or stopping.
        Ok(Self { process: command.env_remove("NOTIFY_SOCKET").spawn()?, status: None })
    }

    /// The exit status, if the program has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.status = self.process.try_wait()?;
        Ok(self.status)
    }

    /// Ends the program and all that it has started. A program that had already ended keeps its exit status.
    pub fn kill(&mut self) -> io::Result<ExitStatus> {
        // Once a process has been waited for, its id may be another's, and must get no signal.
        if let Some(status) = self.status {
            return Ok(status);
        }
        _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        // A program that makes its own group may not have done so yet.
        _ = self.process.kill();
        Ok(*self.status.insert(self.process.wait()?))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.kill();
    }
}

pub struct Options<'a> {
    pub stdin: &'a [u8],
    /// Sends standard error where standard output goes.
    pub merges_stderr: bool,
    pub timeout: Duration,
    /// Gives up on a program that prints nothing for this long.
    pub idle_timeout: Duration,
    /// Returns once the program has ended, although a process that it left behind still holds its output open.
    pub ignores_orphans: bool,
    /// The program makes its own process group, as `setsid` does.
    pub makes_own_group: bool,
}

impl Options<'_> {
    pub fn with_timeout(timeout: Duration) -> Self {
        Self {
            stdin: &[],
            merges_stderr: false,
            timeout,
            idle_timeout: Duration::MAX,
            ignores_orphans: false,
            makes_own_group: false,
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub pid: u32,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Each message completes a sentence that begins with the program's name.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("could not be started: {0}")]
    NotStarted(io::Error),
    #[error("was stopped after {} s", .0.as_secs_f32())]
    TimedOut(Duration),
    #[error("printed more than {} MiB", MAX_OUTPUT_BYTES >> 20)]
    TooMuchOutput,
    #[error("could not be read: {0}")]
    Io(#[from] io::Error),
}

/// Runs a program to its end. An exit status other than 0 is not an error here.
pub fn run(command: Command, options: &Options) -> Result<Output, RunError> {
    let (mut child, pipes) = start(command, options).map_err(RunError::NotStarted)?;
    let group = Pid::from_child(&child.process);
    RUNNING.lock().push(group);
    let result = collect_output(&mut child, pipes, options);
    RUNNING.lock().retain(|&running| running != group);
    result
}

fn collect_output(child: &mut Child, mut pipes: Pipes, options: &Options) -> Result<Output, RunError> {
    let started = Instant::now();
    let mut last_output = started;
    // A program closes its output a moment before it ends, so the first pause is very short.
    let mut pause = Duration::from_micros(20);
    loop {
        let mut may_have_ended = !pipes.has_open_output();
        if may_have_ended {
            std::thread::sleep(pause);
            pause = CHECK_INTERVAL.min(pause * 2);
        } else if pipes.transfer(CHECK_INTERVAL)? {
            last_output = Instant::now();
        } else {
            may_have_ended = options.ignores_orphans;
        }
        if may_have_ended && let Some(status) = child.try_wait()? {
            while pipes.transfer(Duration::ZERO)? {}
            let [stdout, stderr] = pipes.outputs.map(|output| output.bytes);
            return Ok(Output { pid: child.process.id(), status, stdout, stderr });
        }
        if started.elapsed() >= options.timeout {
            return Err(RunError::TimedOut(options.timeout));
        }
        if last_output.elapsed() >= options.idle_timeout {
            return Err(RunError::TimedOut(options.idle_timeout));
        }
    }
}

/// Takes the command by value, because a `Command` keeps the program's ends of the pipes open while it lives.
fn start<'a>(mut command: Command, options: &Options<'a>) -> io::Result<(Child, Pipes<'a>)> {
    let (stdout, stdout_writer) = io::pipe()?;
    let (stderr, stderr_writer) = io::pipe()?;
    command.stderr(if options.merges_stderr { stdout_writer.try_clone()? } else { stderr_writer });
    command.stdout(stdout_writer);
    let stdin = if options.stdin.is_empty() {
        command.stdin(Stdio::null());
        None
    } else {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        command.stdin(reader);
        Some(writer)
    };
    let child = if options.makes_own_group {
        Child::spawn_group_leader(&mut command)?
    } else {
        Child::spawn(&mut command)?
    };
    let outputs = [stdout, stderr].map(|pipe| Collected { pipe: Some(pipe), bytes: Vec::new() });
    Ok((child, Pipes { stdin, unsent: options.stdin, outputs }))
}

/// pillard's ends of a program's pipes. Each becomes `None` when it is closed.
struct Pipes<'a> {
    stdin: Option<PipeWriter>,
    unsent: &'a [u8],
    outputs: [Collected; 2],
}

struct Collected {
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Pipes<'_> {
    fn has_open_output(&self) -> bool {
        self.outputs.iter().any(|output| output.pipe.is_some())
    }

    /// Waits until a pipe is ready, and writes or reads what it can. Returns whether any was ready in time.
    fn transfer(&mut self, timeout: Duration) -> Result<bool, RunError> {
        let readers = self.outputs.iter().flat_map(|output| &output.pipe);
        let readers = readers.map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let writer = self.stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT));
        let mut polled: Vec<_> = readers.chain(writer).collect();
        let timeout = Timespec::try_from(timeout).unwrap_or_default();
        let ready_count = rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&timeout)));
        if ready_count.map_err(io::Error::from)? == 0 {
            return Ok(false);
        }
        let is_ready: Vec<_> = polled.iter().map(|pipe| !pipe.revents().is_empty()).collect();
        let open = self.outputs.iter_mut().filter(|output| output.pipe.is_some());
        for (output, _) in open.zip(is_ready).filter(|(_, is_ready)| *is_ready) {
            output.read()?;
        }
        self.write();
        Ok(true)
    }

    fn write(&mut self) {
        let Some(pipe) = &mut self.stdin else { return };
        match pipe.write(self.unsent) {
            Ok(count) => self.unsent = &self.unsent[count..],
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // A program need not read all of its input.
            Err(_) => self.unsent = &[],
        }
        if self.unsent.is_empty() {
            self.stdin = None;
        }
    }
}

impl Collected {
    fn read(&mut self) -> Result<(), RunError> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        let mut chunk = [0; 16 << 10];
        match pipe.read(&mut chunk)? {
            0 => self.pipe = None,
            count => self.bytes.extend(&chunk[..count]),
        }
        if self.bytes.len() > MAX_OUTPUT_BYTES { Err(RunError::TooMuchOutput) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    fn shell(script: &str, options: Options) -> Result<Output, RunError> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, &options)
    }

    #[test]
    fn a_program_that_hangs_or_floods_is_stopped() {
        let short = Duration::from_millis(50);
        for script in ["sleep 600 & wait", "sleep 600 &", "exec >&- 2>&-; sleep 600"] {
            assert!(matches!(shell(script, Options::with_timeout(short)), Err(RunError::TimedOut(_))));
        }
        let silent = shell("sleep 600", Options { idle_timeout: short, ..Options::with_timeout(LONG) });
        assert!(matches!(silent, Err(RunError::TimedOut(limit)) if limit == short));
        for script in ["yes", "yes >&2"] {
            assert!(matches!(shell(script, Options::with_timeout(LONG)), Err(RunError::TooMuchOutput)));
        }
    }

    #[test]
    fn more_input_and_output_than_a_pipe_holds_passes_without_a_deadlock() {
        let input = vec![b'x'; 1 << 20];
        let options = || Options { stdin: &input, ..Options::with_timeout(LONG) };
        let copied = shell("tee /dev/stderr; exit 3", options()).unwrap();
        assert!(copied.stdout == input && copied.stderr == input && copied.status.code() == Some(3));
        assert_eq!(shell("echo unread", options()).unwrap().stdout, b"unread\n");
    }

    #[test]
    fn a_process_that_is_left_behind_need_not_be_waited_for() {
        let options = Options { ignores_orphans: true, ..Options::with_timeout(LONG) };
        let output = shell("sleep 600 & echo $!", options).unwrap();
        let orphan = Pid::from_raw(String::from_utf8(output.stdout).unwrap().trim().parse().unwrap());
        rustix::process::kill_process(orphan.unwrap(), Signal::KILL).expect("it was still running");
    }
}
