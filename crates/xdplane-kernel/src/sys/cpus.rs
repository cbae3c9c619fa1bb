//! The machine's CPUs.

use std::sync::OnceLock;

use crate::Errno;

pub const POSSIBLE: &str = "/sys/devices/system/cpu/possible";

/// Every CPU that could ever be online, in order. A per-CPU value has a slot for each, whatever
/// the caller's affinity.
pub fn possible_cpus() -> Result<&'static [usize], Errno> {
    static CPUS: OnceLock<Result<Vec<usize>, Errno>> = OnceLock::new();
    let cpus = CPUS.get_or_init(|| {
        let text = std::fs::read_to_string(POSSIBLE).map_err(|error| Errno::of(&error))?;
        parse_list(&text).ok_or(Errno::EINVAL)
    });
    cpus.as_deref().map_err(|errno| *errno)
}

/// Reads a list such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_may_have_gaps() {
        assert_eq!(parse_list("0\n"), Some(vec![0]));
        assert_eq!(parse_list("0-2,8,10-11\n"), Some(vec![0, 1, 2, 8, 10, 11]));
        assert_eq!(parse_list(""), None);
    }
}
