//! What the tests of several crates share: compiling C, finding outside data, and skipping.
//!
//! A function that returns `None` has already said what is missing, so a test only has to return:
//!
//! ```no_run
//! let Some(capture) = xdplane_testkit::shared("captures/vxlan.pcap") else { return };
//! ```

#[cfg(target_os = "linux")]
pub mod net;
pub mod random_dynptrs;
pub mod random_program;

mod cgroup;
mod oracle;

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

pub use cgroup::Cgroup;
pub use oracle::{KernelOutcome, oracle, oracle_for};

/// A line of C that declares the kernel functions for dynptrs, strings and critical sections.
pub const KFUNCS: &str = concat!("#include \"", env!("CARGO_MANIFEST_DIR"), "/src/kfuncs.h\"\n");

/// Says that the calling test is skipped, and why.
///
/// # Panics
/// Where `XDPLANE_NO_SKIP` is set, as it is in CI.
pub fn skip<T>(why: &str) -> Option<T> {
    assert!(env::var_os("XDPLANE_NO_SKIP").is_none(), "this test may not skip here: {why}");
    let thread = std::thread::current();
    // Not eprintln!, which the test harness hides for tests that pass.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", thread.name().unwrap_or("test"));
    None
}

/// The seeds for a random test: `usual`, unless `XDPLANE_SEEDS` is set to a range such as `0..5000`.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(chosen) = env::var("XDPLANE_SEEDS") else { return usual };
    let (first, end) = chosen.split_once("..").expect("XDPLANE_SEEDS is FIRST..END");
    first.parse().expect("a first seed")..end.parse().expect("an end")
}

/// Whether the running kernel is this version of Linux or a later one.
pub fn linux_is_at_least(major: u32, minor: u32) -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    numbers.take(2).ge([major, minor])
}

/// The root of the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A path in the folder of outside test data: `XDPLANE_SHARED`, or `shared` beside the checkout.
pub fn shared(path: &str) -> Option<PathBuf> {
    existing(folder("XDPLANE_SHARED", "../shared").join(path))
}

/// A path among the compiled real-world objects: `XDPLANE_CORPUS`, or `target/corpus`.
pub fn corpus(path: &str) -> Option<PathBuf> {
    existing(folder("XDPLANE_CORPUS", "target/corpus").join(path))
}

/// A path among the objects from Linux 6.12, whose folder is named like the other with `-6.12`.
pub fn corpus_6_12(path: &str) -> Option<PathBuf> {
    existing(beside_corpus("-6.12").join("programs").join(path))
}

/// The folder of the corpus's preprocessed sources, which `scripts/corpus-sources` fills.
pub fn corpus_sources() -> Option<PathBuf> {
    existing(beside_corpus("-sources"))
}

fn beside_corpus(suffix: &str) -> PathBuf {
    let mut folder =
        folder("XDPLANE_CORPUS", "target/corpus").components().as_path().as_os_str().to_owned();
    folder.push(suffix);
    folder.into()
}

fn folder(variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| checkout().join(default), PathBuf::from)
}

fn existing(path: PathBuf) -> Option<PathBuf> {
    if path.exists() { Some(path) } else { skip(&format!("{} is absent", path.display())) }
}

/// A command for an installed program, such as `tcpdump`.
pub fn tool(name: &str) -> Option<Command> {
    if runs(name) { Some(Command::new(name)) } else { skip(&format!("{name} is not installed")) }
}

fn runs(program: &str) -> bool {
    let folders = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&folders).any(|folder| folder.join(program).is_file())
}

/// A command for clang: `XDPLANE_CLANG`, `clang-19` or `clang`.
pub fn clang() -> Option<Command> {
    static NAME: OnceLock<Option<String>> = OnceLock::new();
    let name = NAME.get_or_init(|| {
        let usual = ["clang-19", "clang"].map(String::from);
        env::var("XDPLANE_CLANG")
            .into_iter()
            .chain(usual)
            .find(|name| knows_every_instruction(name))
    });
    name.as_ref().map(Command::new).or_else(|| skip("clang 18 or later is not installed"))
}

fn knows_every_instruction(clang: &str) -> bool {
    let arguments = ["-target", "bpf", "-mcpu=v4", "-fsyntax-only", "-xc", "/dev/null"];
    Command::new(clang).args(arguments).output().is_ok_and(|output| output.status.success())
}

/// Compiles C to an eBPF object with `-O2 -g`, then `flags`. Its lines are those of `test.c`.
/// The headers of Linux and libbpf can be included.
///
/// # Panics
/// If clang refuses the source.
pub fn compile(source: &str, flags: &[&str]) -> Option<Vec<u8>> {
    let mut clang = clang()?;
    if !Path::new("/usr/include/bpf/bpf_helpers.h").exists() {
        return skip("libbpf's headers are not installed");
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("test.c"), source).expect("room for the source");
    let arch = env::consts::ARCH;
    let output = clang
        .current_dir(folder.path())
        .args(["-target", "bpf", "-O2", "-g", "-c", "test.c", "-o", "-"])
        .arg(format!("-D__{arch}__"))
        .args(["-idirafter", &format!("/usr/include/{arch}-linux-gnu")])
        .args(flags)
        .stdin(Stdio::null())
        .output()
        .expect("clang starts");
    assert!(output.status.success(), "clang: {}", String::from_utf8_lossy(&output.stderr));
    Some(output.stdout)
}
