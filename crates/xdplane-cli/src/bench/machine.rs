//! What a figure depends on, besides the code.

use std::env::consts::{ARCH, OS};
use std::fs;

pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub kernel: String,
    /// How the kernel defends its own indirect calls.
    pub spectre_v2: String,
}

impl Machine {
    pub fn this() -> Self {
        let read = |path| {
            fs::read_to_string(path).map_or("unknown".into(), |text| text.trim().to_string())
        };
        let cpus = read("/proc/cpuinfo");
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Self {
            cpu: format!("{}, {ARCH}", model.map_or("unknown model", |(_, name)| name)),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            kernel: format!("{OS} {}", read("/proc/sys/kernel/osrelease")),
            spectre_v2: read("/sys/devices/system/cpu/vulnerabilities/spectre_v2"),
        }
    }
}

/// How many threads have wanted a CPU over the last minute.
pub fn load() -> Option<f64> {
    fs::read_to_string("/proc/loadavg").ok()?.split(' ').next()?.parse().ok()
}
