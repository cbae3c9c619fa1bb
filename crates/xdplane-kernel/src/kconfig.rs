//! Gives an object's `__kconfig` variables the running kernel's values.

use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;
use xdplane_object::{KconfigState, Object};

use crate::{Result, sys};

/// Sets each variable that the caller has not. Returns a note if the values could not be found.
pub fn apply(object: &mut Object) -> Result<Option<String>> {
    let mut variables = object.kconfig().to_vec();
    variables.retain(|variable| variable.state != KconfigState::Set);
    for variable in variables.iter().filter(|variable| variable.name == "LINUX_KERNEL_VERSION") {
        let global = object.globals[variable.global].name.clone();
        object.set_global(&global, &version_code(&sys::release()).to_string())?;
    }
    variables.retain(|variable| variable.name.starts_with("CONFIG_"));
    if variables.is_empty() {
        return Ok(None);
    }
    let Ok(config) = read_config() else {
        let note = "the kernel's configuration is in neither /proc/config.gz nor /boot, \
                    so CONFIG_ variables keep xdplane's defaults";
        return Ok(Some(note.into()));
    };
    for variable in variables {
        // In a chain it has its program's name before its own.
        let global = object.globals[variable.global].name.clone();
        match value_of(&config, &variable.name) {
            Some(value) => object.set_global(&global, value)?,
            None if variable.state == KconfigState::Default => {
                let zeros = vec![0; object.globals[variable.global].size as usize];
                object.set_global_bytes(&global, &zeros)?;
            }
            None => {}
        }
    }
    Ok(None)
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
