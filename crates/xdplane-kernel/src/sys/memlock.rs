//! Before Linux 5.11, maps and programs count against `RLIMIT_MEMLOCK`, whose default fits few.

/// Whether a kernel of this release counts them so.
pub fn applies_to(release: &str) -> bool {
    let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < (5, 11))
}

/// Lifts the limit where it applies, or without `CAP_SYS_RESOURCE` raises it as far as allowed.
#[cfg(target_os = "linux")]
pub fn raise_for(release: &str) {
    use rustix::process::{Resource::Memlock, Rlimit, getrlimit, setrlimit};
    let set = |limit| setrlimit(Memlock, Rlimit { current: limit, maximum: limit });
    if applies_to(release) {
        // A map that still does not fit says so.
        let _ = set(None).or_else(|_| set(getrlimit(Memlock).maximum));
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::process::{Resource::Memlock, Rlimit, getrlimit, setrlimit};

    use super::*;

    #[test]
    fn the_limit_is_raised_only_before_5_11() {
        setrlimit(Memlock, Rlimit { current: Some(0), ..getrlimit(Memlock) }).unwrap();
        ["5.11.0", "6.1.0-28-amd64", ""].into_iter().for_each(raise_for);
        assert_eq!(getrlimit(Memlock).current, Some(0));
        raise_for("5.10.0-33-arm64");
        assert_eq!(getrlimit(Memlock).current, getrlimit(Memlock).maximum);
    }
}
