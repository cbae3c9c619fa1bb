//! A folder in which commands run as an ordinary user under xdplane, or as root in Linux.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use xdplane_io::{CHUNK_LEN, Precision, Reader, Source, Writer};
use xdplane_testkit::{skip, tool};

const NOBODY: u32 = 65534;
const BPF: &str = "321";

/// What is around xdplane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Plain,
    /// A seccomp filter that refuses `bpf` with `EPERM`.
    Confined,
}

pub const HOSTS: [Host; 2] = [Host::Plain, Host::Confined];

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    /// Its standard output, once it is known to have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn says(self, code: i32, text: &str) -> Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(text),
            "{:?}: {}",
            self.code,
            self.stderr
        );
        self
    }
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exec").join(name)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub struct Folder(TempDir);

impl Folder {
    /// With a copy of xdplane, since the user may not be able to reach the checkout.
    pub fn new() -> Option<Self> {
        let this = Self(TempDir::new().unwrap());
        fs::set_permissions(&this.0, PermissionsExt::from_mode(0o777)).unwrap();
        let binary = Path::new(env!("CARGO_BIN_EXE_xdplane"));
        if fs::hard_link(binary, this.path("xdplane")).is_err() {
            this.copy(binary);
        }
        this.build("confine", &[])?;
        Some(this)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Another process copies, since a file that this one has had open for writing may fail to start.
    pub fn copy(&self, from: &Path) {
        Ran::of(Command::new("cp").arg("-rL").arg(from).arg(self.0.path())).ok();
    }

    /// Compiles one of the C programs.
    pub fn build(&self, name: &str, flags: &[&str]) -> Option<()> {
        let mut compiler = tool("cc")?;
        compiler.current_dir(&self.0).arg(source(&format!("programs/{name}.c")));
        Ran::of(compiler.args(["-w", "-I.", "-o", name]).args(flags)).ok();
        Some(())
    }

    /// Compiles C for BPF to `NAME.o`, from `test.c`.
    pub fn object(&self, name: &str, text: &str) -> Option<()> {
        fs::write(self.path(&format!("{name}.o")), xdplane_testkit::compile(text, &[])?).unwrap();
        fs::write(self.path("test.c"), text).unwrap();
        Some(())
    }

    /// With `filter.o`, and the loader `skeleton` for it.
    pub fn with_filter() -> Option<Self> {
        let this = Self::new()?;
        this.object("filter", include_str!("programs/filter.bpf.c"))?;
        let header =
            Ran::of(tool("bpftool")?.args(["gen", "skeleton"]).arg(this.path("filter.o"))).ok();
        fs::write(this.path("filter.skel.h"), header).unwrap();
        this.build("skeleton", &["-lbpf"]).map(|()| this)
    }

    /// A command that runs in the folder, as an ordinary user.
    pub fn as_user(&self, program: &str) -> Command {
        let mut command = Command::new(self.path(program));
        command
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// `xdplane exec OPTIONS -- sh -ec SCRIPT`
    pub fn command(&self, host: Host, options: &str, script: &str) -> Command {
        let mut command = self.as_user(if host == Host::Plain { "xdplane" } else { "confine" });
        command.args([BPF, "./xdplane"].iter().filter(|_| host == Host::Confined));
        command.arg("exec").args(options.split_whitespace()).args(["--", "sh", "-ec", script]);
        command
    }

    pub fn exec(&self, host: Host, options: &str, script: &str) -> Ran {
        Ran::of(&mut self.command(host, options, script))
    }

    /// What a script prints as root in Linux, with interfaces and a BPF file system of its own.
    pub fn in_linux(&self, script: &str) -> Option<String> {
        if !is_root() {
            return skip("comparing with the kernel needs root");
        }
        let (mut command, script) =
            (tool("unshare")?, format!("mount -t bpf bpf /sys/fs/bpf\n{script}"));
        command.current_dir(&self.0).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        Some(Ran::of(command.args(["--mount", "--net", "sh", "-ec", &script])).ok())
    }

    /// Checks that a script prints the same on both hosts as in Linux, and returns that.
    #[track_caller]
    pub fn same_as_linux(&self, script: &str) -> Option<String> {
        let ours = HOSTS.map(|host| self.exec(host, "", script).ok());
        assert_same(&ours[1], &ours[0]);
        let linux = self.in_linux(script)?;
        assert_same(&ours[0], &linux);
        Some(linux)
    }

    /// Writes a capture whose packets are `gap` nanoseconds apart.
    pub fn write_capture(&self, name: &str, gap: u64, packets: impl IntoIterator<Item = Vec<u8>>) {
        let mut writer = Writer::create(self.path(name), Precision::Micro).unwrap();
        (0..).zip(packets).for_each(|(at, packet)| writer.write(at * gap, &packet, 0).unwrap());
        writer.finish().unwrap();
    }
}

pub fn read_capture(path: &Path) -> Vec<Vec<u8>> {
    let (mut reader, mut packets) = (Reader::open(path).unwrap(), Vec::new());
    let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
    while reader.next_chunk(&mut buffer, &mut records).unwrap() {
        packets.extend(records.iter().map(|record| buffer[record.range()].to_vec()));
    }
    packets
}

/// Shows only the first line that differs.
#[track_caller]
pub fn assert_same(found: &str, expected: &str) {
    for (number, (found, expected)) in (1..).zip(found.lines().zip(expected.lines())) {
        assert_eq!(found, expected, "line {number}");
    }
    assert_eq!(found.lines().count(), expected.lines().count());
}
