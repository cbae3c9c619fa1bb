//! Gives an object's `__kconfig` variables the running kernel's values.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;
use xdplane_object::{KconfigState, Object};

use crate::sys;

/// Sets each variable whose value is not yet known and can be found, as libbpf would.
pub fn read_kconfig(object: &mut Object) {
    let config = LazyCell::new(read_config);
    for (index, variable) in object.kconfig().to_vec().into_iter().enumerate() {
        let value = match variable.name.as_str() {
            _ if variable.state != KconfigState::Unknown => continue,
            "LINUX_KERNEL_VERSION" => match version_code(&release()) {
                0 => continue,
                code => Some(code.to_string()),
            },
            // libbpf probes for these two, which any recent 64-bit kernel has.
            "LINUX_HAS_BPF_COOKIE" | "LINUX_HAS_SYSCALL_WRAPPER" => Some("1".into()),
            name if name.starts_with("CONFIG_") => match &*config {
                Ok(config) => value_of(config, name).map(String::from),
                Err(_) => continue,
            },
            _ => None,
        };
        // In a chain it has its program's name before its own.
        let global = object.globals[variable.global].name.clone();
        match value {
            // A value that does not suit the declared type leaves it unknown.
            Some(value) => _ = object.set_global(&global, &value),
            None => object.mark_kconfig_absent(index),
        }
    }
}

/// Ubuntu and Debian keep the number of an interface in their kernels' releases, and give the
/// version elsewhere.
fn release() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (signature, build) = (read("/proc/version_signature"), read("/proc/sys/kernel/version"));
    let debian = || Some(build.split_once("Debian ")?.1);
    let named = signature.split_whitespace().nth(2).or_else(debian);
    named.filter(|text| version_code(text) != 0).map_or_else(sys::release, String::from)
}

fn read_config() -> io::Result<String> {
    File::open("/proc/config.gz")
        .and_then(|file| io::read_to_string(GzDecoder::new(file)))
        .or_else(|_| fs::read_to_string(format!("/boot/config-{}", sys::release())))
}

fn value_of<'a>(config: &'a str, name: &str) -> Option<&'a str> {
    config.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
}

/// What C's `KERNEL_VERSION` macro gives for a release.
fn version_code(release: &str) -> u32 {
    let mut parts = release.split(|c: char| !c.is_ascii_digit());
    let mut next = || parts.next().and_then(|part| part.parse::<u32>().ok()).unwrap_or(0).min(255);
    next() << 16 | next() << 8 | next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_lived_release_does_not_overflow_into_the_next() {
        assert_eq!(version_code("6.12.3-1-amd64"), 0x06_0c_03);
        assert_eq!(version_code("4.19.325"), 0x04_13_ff);
        assert_eq!(version_code("7.1-rc2"), 0x07_01_00);
    }

    #[test]
    fn an_option_is_not_mistaken_for_a_longer_one() {
        let config = "CONFIG_HZ_250=y\n# CONFIG_SMP is not set\nCONFIG_HZ=250\n";
        assert_eq!(value_of(config, "CONFIG_HZ"), Some("250"));
        assert_eq!(value_of(config, "CONFIG_SMP"), None);
    }
}
