//! The captures after one `-r`, as a shell's glob leaves them.
//!
//! A PROG may follow them, so clap cannot count them. They are joined into one argument beforehand,
//! by the one byte that no argument can hold.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xdplane::Object;
use xdplane::replay::Input;

#[derive(Clone)]
pub struct Captures(Vec<PathBuf>);

impl From<OsString> for Captures {
    fn from(joined: OsString) -> Self {
        let names = joined.as_bytes().split(|&byte| byte == 0);
        Self(names.map(|name| OsStr::from_bytes(name).into()).collect())
    }
}

impl AsRef<[PathBuf]> for Captures {
    fn as_ref(&self) -> &[PathBuf] {
        &self.0
    }
}

impl Captures {
    pub fn paths(sets: &[Self]) -> impl Iterator<Item = &Path> {
        sets.iter().flat_map(|set| &set.0).map(PathBuf::as_path)
    }
}

pub fn join_captures(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let (mut arguments, mut joined) = (arguments.peekable(), Vec::new());
    while let Some(mut argument) = arguments.next_if(|argument| argument != "--") {
        if argument == "-r" || argument == "--read" {
            let Some(first) = arguments.next() else { return [joined, vec![argument]].concat() };
            joined.push(std::mem::replace(&mut argument, first));
            while let Some(next) = arguments.next_if(|next| is_capture(next)) {
                argument.push("\0");
                argument.push(next);
            }
        }
        joined.push(argument);
    }
    joined.into_iter().chain(arguments).collect()
}

/// Judges by the content. A missing or damaged file is judged by its name, so that it gets the
/// right error.
fn is_capture(argument: &OsStr) -> bool {
    let (path, name) = (Path::new(argument), argument.to_string_lossy().to_ascii_lowercase());
    if name.starts_with('-') || Object::builtins().any(|builtin| argument == builtin) {
        return false;
    }
    let plain =
        [".gz", ".zst", ".xz", ".lz4", ".bz2"].iter().find_map(|end| name.strip_suffix(end));
    let stem = plain.unwrap_or(&name).trim_end_matches(|c: char| c.is_ascii_digit());
    [".pcap", ".pcapng", ".cap"].iter().any(|end| stem.ends_with(end))
        || path.is_file() && Input::open(path).is_ok()
}
