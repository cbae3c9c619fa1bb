//! Compiles many small files in few processes, and keeps the objects under the hash of their source.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

/// The processor time for one run of clang, which usually takes a few seconds.
const MOST_SECONDS: u64 = 40;

/// What the driver passes for `-target bpf -O2 -g -w -c`. Only this interface compiles several
/// files in one process, and starting clang takes longer than compiling one of them.
const FLAGS: &str = "-cc1 -triple bpf -emit-obj -O2 -w -debug-info-kind=constructor \
    -dwarf-version=5 -fdebug-compilation-dir=. -fgnuc-version=4.2.1 -fms-extensions \
    -mrelocation-model static -mframe-pointer=all -vectorize-loops -vectorize-slp \
    -disable-llvm-verifier -discard-value-names -Wno-int-conversion";

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn preprocess(path: &Path) -> Option<String> {
    let arch = std::env::consts::ARCH;
    let output = xdplane_testkit::clang()?
        .args(["-target", "bpf", "-O2", "-E", "-P", &format!("-D__{arch}__")])
        .args(["-idirafter", &format!("/usr/include/{arch}-linux-gnu")])
        .arg(path)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

/// The object of each source, with that source beside it. An empty one means that clang refused.
pub fn compile(folder: &Path, cpu: &str, sources: &[String]) -> Vec<PathBuf> {
    let objects: Vec<_> = sources
        .iter()
        .map(|source| folder.join(format!("{:016x}.o", hash((FLAGS, cpu, source)))))
        .collect();
    let mut missing = Vec::new();
    for (source, object) in sources.iter().zip(&objects) {
        if !object.exists() && !missing.contains(&object) {
            fs::write(object.with_extension("c"), source).unwrap();
            missing.push(object);
        }
    }
    while !missing.is_empty() {
        run(folder, cpu, &missing);
        // After one failure, clang writes no more objects.
        missing.retain(|object| !object.metadata().is_ok_and(|file| file.len() > 0));
        if !missing.is_empty() {
            fs::write(missing.remove(0), "").unwrap();
        }
    }
    objects
}

fn run(folder: &Path, cpu: &str, objects: &[&PathBuf]) {
    let names = objects.iter().map(|it| Path::new(it.file_name().unwrap()).with_extension("c"));
    let mut clang = xdplane_testkit::clang().unwrap();
    clang.current_dir(folder).args(FLAGS.split_whitespace()).args(["-target-cpu", cpu]);
    let mut child = clang.args(names).stderr(Stdio::null()).spawn().unwrap();
    // A rare mutant keeps clang busy for minutes, and then counts as one that does not compile.
    let limit = Rlimit { current: Some(MOST_SECONDS), maximum: Some(MOST_SECONDS) };
    prlimit(Some(Pid::from_child(&child)), Resource::Cpu, limit).unwrap();
    child.wait().unwrap();
}
