//! The release build of the `xdplane` command, and captures made with it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use xdplane::unstable::bench::timed;

pub struct Binary {
    path: PathBuf,
    captures: TempDir,
}

impl Binary {
    /// Builds it if it is missing or stale.
    pub fn build() -> Result<Self> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--release", "--workspace", "--bin", "xdplane"]);
        cargo.arg("--message-format=json-render-diagnostics");
        let messages =
            output(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()))?;
        let executable = |line| {
            let message: Value = serde_json::from_str(line).ok()?;
            message["executable"].as_str().map(PathBuf::from)
        };
        let path = messages.lines().rev().find_map(executable).context("cargo built no binary")?;
        Self::at(path)
    }

    pub fn at(path: PathBuf) -> Result<Self> {
        // Not the system's temporary folder, which may be too small.
        let captures = tempfile::tempdir_in(path.parent().unwrap_or(Path::new(".")))?;
        Ok(Self { path, captures })
    }

    pub fn command(&self) -> Command {
        Command::new(&self.path)
    }

    /// `xdplane run PROGRAM --json`, for a source to be added.
    pub fn run(&self, program: &str) -> Command {
        let mut command = self.command();
        command.args(["run", program, "--json"]);
        command
    }

    /// A pcap file of 64-byte packets in the generator's default mix.
    pub fn capture(&self, packets: u64) -> Result<PathBuf> {
        self.capture_of(packets, &[])
    }

    /// The same, with more options for the generator.
    pub fn capture_of(&self, packets: u64, options: &[&str]) -> Result<PathBuf> {
        let path = self.captures.path().join(format!("{packets}{}.pcap", options.concat()));
        if !path.exists() {
            let mut generate = self.run("pass");
            generate.args(["--generate", &packets.to_string(), "--size", "64", "-w"]).arg(&path);
            generate.args(options);
            summary(&output(&mut generate)?, packets)?;
            // Otherwise the disk would still be busy with it while it is being read.
            std::fs::File::open(&path)?.sync_all()?;
        }
        Ok(path)
    }
}

/// What a command that must succeed prints.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output =
        command.output().with_context(|| format!("cannot run {name}; is it installed?"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{name} failed ({}): {errors}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The nanoseconds from the start of a command that must succeed to its exit.
pub fn time(command: &mut Command) -> Result<f64> {
    let (printed, time) = timed(|| output(command));
    printed.map(|_| time.as_nanos() as f64)
}

/// The JSON of a run that must have seen `packets` packets.
pub fn summary(printed: &str, packets: u64) -> Result<Value> {
    let summary: Value = serde_json::from_str(printed)?;
    ensure!(summary["packets"] == packets, "a run of {packets} packets printed {printed}");
    Ok(summary)
}
