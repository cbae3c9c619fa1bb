//! `/tmp/perf-PID.map`, from which `perf report` names generated code.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

/// `perf` sets the first for the commands that it starts.
const VARIABLES: [&str; 2] = ["PERF_BUILDID_DIR", "XDPLANE_PERF_MAP"];

static IS_WANTED: LazyLock<AtomicBool> = LazyLock::new(|| {
    let is_set =
        |name| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
    AtomicBool::new(VARIABLES.into_iter().any(is_set))
});

static SYMBOLS: Mutex<Symbols> = Mutex::new(Symbols(BTreeMap::new()));

/// Each one's end and name, by its start. Freed code stays until its addresses are used again.
struct Symbols(BTreeMap<usize, (usize, String)>);

/// Names the code that is compiled from now on, whatever the environment says.
pub fn write_perf_map() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Names parts of the code at `address`.
pub(super) fn add<'a>(address: usize, parts: impl IntoIterator<Item = (Range<usize>, &'a str)>) {
    if !IS_WANTED.load(Ordering::Relaxed) {
        return;
    }
    let mut symbols = SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner);
    for (part, name) in parts.into_iter().filter(|(part, _)| !part.is_empty()) {
        symbols.insert(address + part.start..address + part.end, name);
    }
    // A profile without names is no reason to refuse a program.
    let _ = replace_file(&symbols.text());
}

impl Symbols {
    fn insert(&mut self, code: Range<usize>, name: &str) {
        self.0.retain(|&start, (end, _)| *end <= code.start || code.end <= start);
        self.0.insert(code.start, (code.end, name.replace(char::is_control, "?")));
    }

    fn text(&self) -> String {
        let symbols = self.0.iter();
        symbols
            .map(|(start, (end, name))| format!("{start:x} {:x} xdp:{name}\n", end - start))
            .collect()
    }
}

/// Anew each time: Cranelift appends nameless lines, and `/tmp` may hold another user's link.
fn replace_file(text: &str) -> io::Result<()> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let _ = fs::remove_file(&path);
    File::create_new(&path)?.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_code_displaces_what_it_overlaps_and_a_name_is_one_line() {
        let mut symbols = Symbols(BTreeMap::new());
        symbols.insert(0x100..0x140, "kept");
        symbols.insert(0x140..0x200, "freed");
        symbols.insert(0x180..0x280, "a\nb");
        assert_eq!(symbols.text(), "100 40 xdp:kept\n180 100 xdp:a?b\n");
    }
}
