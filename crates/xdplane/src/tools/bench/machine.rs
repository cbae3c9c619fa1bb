//! The properties of the machine that a figure depends on.

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

const VULNERABILITIES: &str = "/sys/devices/system/cpu/vulnerabilities";

/// The processor and the kernel. It displays as a few lines.
#[derive(Debug)]
pub struct Machine {
    cpu: String,
    cores: usize,
    kernel: String,
    /// Each vulnerability of the processor, and how the kernel mitigates it.
    mitigations: Vec<(String, String)>,
    /// Whether the kernel's eBPF JIT is on, if that can be read.
    jit: Option<bool>,
    hardens_jit: bool,
    /// The load average over the last minute.
    load: f64,
}

impl Machine {
    /// Describes the machine that this process runs on.
    pub fn this() -> Self {
        let cpus = read("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let flaws = fs::read_dir(VULNERABILITIES).into_iter().flatten().flatten();
        let mut mitigations: Vec<_> = flaws
            .filter_map(|flaw| Some((flaw.file_name().into_string().ok()?, read(flaw.path())?)))
            .filter(|(_, state)| state != "Not affected")
            .collect();
        mitigations.sort();
        let release = read("/proc/sys/kernel/osrelease").unwrap_or("unknown".into());
        Self {
            cpu: format!("{}, {ARCH}", model.map_or("unknown model", |(_, name)| name)),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            kernel: format!("{OS} {release}"),
            mitigations,
            jit: read("/proc/sys/net/core/bpf_jit_enable").map(|state| state != "0"),
            hardens_jit: read("/proc/sys/net/core/bpf_jit_harden").is_some_and(|it| it == "2"),
            load: read("/proc/loadavg")
                .and_then(|it| it.split(' ').next()?.parse().ok())
                .unwrap_or(0.0),
        }
    }

    /// Settings and conditions that would make the figures misleading.
    pub fn warnings(&self) -> Vec<String> {
        let debug = "this is a debug build, so its figures mislead; use a release build";
        let no_jit = "the kernel's JIT is off, so its figures are an interpreter's and no fair \
                      baseline; set net.core.bpf_jit_enable to 1";
        let hardened = "the kernel's JIT blinds every constant, which slows its programs; set \
                        net.core.bpf_jit_harden to 0 or 1";
        let busy = format!("the load average is {}, so threads will wait for a CPU", self.load);
        let all = [
            (cfg!(debug_assertions), debug),
            (self.jit == Some(false), no_jit),
            (self.hardens_jit, hardened),
            (self.load > 1.0, &busy),
        ];
        all.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }

    /// The description for scripts.
    pub fn json(&self) -> Value {
        let mitigations: Map<_, _> =
            self.mitigations.iter().map(|(flaw, state)| (flaw.clone(), json!(state))).collect();
        json!({
            "cpu": self.cpu,
            "cores": self.cores,
            "kernel": self.kernel,
            "kernel_jit": self.jit,
            "spectre_v2": read(format!("{VULNERABILITIES}/spectre_v2")).unwrap_or("unknown".into()),
            "mitigations": mitigations,
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let jit = self.jit.map_or("unknown", |on| if on { "on" } else { "off" });
        writeln!(f, "CPU:         {}, {} cores", self.cpu, self.cores)?;
        writeln!(f, "Kernel:      {}, eBPF JIT {jit}", self.kernel)?;
        let labels = ["Mitigations:"].into_iter().chain(std::iter::repeat(""));
        labels.zip(&self.mitigations).try_for_each(|(label, (flaw, state))| {
            writeln!(f, "{label:13}{flaw}: {}", state.trim_start_matches("Mitigation: "))
        })
    }
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowed_kernel_is_warned_of() {
        let warned = |jit, hardens_jit| {
            let warnings = Machine { jit, hardens_jit, ..Machine::this() }.warnings().concat();
            ["bpf_jit_enable", "bpf_jit_harden"].map(|name| warnings.contains(name))
        };
        assert_eq!(warned(Some(true), false), [false, false]);
        assert_eq!(warned(None, false), [false, false]);
        assert_eq!(warned(Some(false), false), [true, false]);
        assert_eq!(warned(Some(true), true), [false, true]);
    }
}
