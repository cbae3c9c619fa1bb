//! What the user is told, and what is counted.

use std::collections::HashSet;

use xdplane::cover::Coverage;
use xdplane_abi::Errno;

/// No more different notices are given, since the command can cause any number.
const MOST_NOTICES: usize = 1000;

/// Something for the user to see while the command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// Something differs from Linux, or could not be done. Each is given once.
    Warning(&'a str),
    /// A fault, with its source line, or the lines of a trace or of `bpf_printk`.
    Text(&'a str),
}

pub(crate) type Listener = Box<dyn FnMut(Message<'_>) + Send>;

pub(crate) struct Report {
    listener: Listener,
    given: HashSet<String>,
    pub coverage: Coverage,
    pub test_runs: u64,
    pub faults: u64,
    /// How often a result could not be known, or a program could not be run.
    pub failures: u64,
    /// The frame number of the packet that is being replayed.
    pub packet: Option<u64>,
}

impl Report {
    pub fn new(listener: Listener) -> Self {
        let (given, coverage, test_runs, faults, failures, packet) = Default::default();
        Self { listener, given, coverage, test_runs, faults, failures, packet }
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        (self.listener)(Message::Text(text.as_ref()));
    }

    fn is_news(&mut self, text: &str) -> bool {
        self.given.len() < MOST_NOTICES && self.given.insert(text.into())
    }

    pub fn once(&mut self, text: String) {
        if self.is_news(&text) {
            (self.listener)(Message::Warning(&text));
        }
    }

    /// Names something that Linux has, and gives back the error for the call that needed it.
    pub fn lacks(&mut self, what: &str, errno: Errno) -> Errno {
        self.once(format!(
            "refused with {}: the engine lacks {what}",
            errno.name().unwrap_or("an error")
        ));
        errno
    }

    /// As [`once`](Self::once), for something that must not end in success.
    pub fn fail(&mut self, text: String) {
        self.failures += 1;
        self.once(text);
    }

    /// Each place is named for its first fault.
    pub fn fault(&mut self, place: String, text: &str) {
        self.faults += 1;
        if self.is_news(&place) {
            self.say(format!("fault: {}: {text}", self.run()));
        }
    }

    /// What is running.
    pub fn run(&self) -> String {
        match self.packet {
            Some(number) => format!("packet {number}"),
            None => format!("test run {}", self.test_runs),
        }
    }
}
