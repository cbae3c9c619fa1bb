//! Versions of Linux.

use std::fmt;
use std::str::FromStr;

/// The most instructions that Linux verifies in one program, where it has such a limit.
pub const INSN_LIMIT: u32 = 1_000_000;

/// A series of Linux releases, such as 6.12. It stands for the latest stable update of the series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Linux {
    /// The number before the dot.
    pub major: u16,
    /// The number after it.
    pub minor: u16,
}

impl Linux {
    /// The oldest version whose rules are known.
    pub const OLDEST: Linux = Linux::new(5, 15);
    /// The newest one. Its rules apply to later versions too.
    pub const LATEST: Linux = Linux::new(7, 3);
    /// The first version that merges paths and bounds loops at run time.
    pub(crate) const MERGING: Linux = Linux::new(7, 3);

    /// The version `major.minor`.
    pub const fn new(major: u16, minor: u16) -> Linux {
        Linux { major, minor }
    }

    /// Every version from [`OLDEST`](Self::OLDEST) to [`LATEST`](Self::LATEST), in order.
    pub fn releases() -> impl DoubleEndedIterator<Item = Linux> {
        let all =
            (5..=Self::LATEST.major).flat_map(|major| (0..20).map(move |n| Self::new(major, n)));
        all.filter(|linux| (Self::OLDEST..=Self::LATEST).contains(linux))
    }

    /// The most instructions that it verifies in one program, if it has a limit.
    pub fn insn_limit(self) -> Option<u32> {
        (self < Self::MERGING).then_some(INSN_LIMIT)
    }
}

impl fmt::Display for Linux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Text that names no version whose rules are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParseLinuxError {
    /// It does not start with two numbers and a dot.
    NotAVersion,
    /// It is older than [`Linux::OLDEST`].
    TooOld(Linux),
}

impl fmt::Display for ParseLinuxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAVersion => f.write_str("expected a version of Linux, such as 6.12"),
            Self::TooOld(linux) => {
                write!(
                    f,
                    "the rules of Linux {linux} are not known; the oldest are {}",
                    Linux::OLDEST
                )
            }
        }
    }
}

impl std::error::Error for ParseLinuxError {}

impl FromStr for Linux {
    type Err = ParseLinuxError;

    /// Reads `6.12`, or a whole release such as `6.1.0-18-amd64`.
    fn from_str(text: &str) -> Result<Linux, ParseLinuxError> {
        let parse = || {
            let (major, rest) = text.trim().trim_start_matches('v').split_once('.')?;
            let minor = rest.split(['.', '-', '+', '_']).next()?;
            Some(Linux::new(major.parse().ok()?, minor.parse().ok()?))
        };
        match parse().ok_or(ParseLinuxError::NotAVersion)? {
            linux if linux < Linux::OLDEST => Err(ParseLinuxError::TooOld(linux)),
            linux => Ok(linux),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_from_the_start_of_a_release() {
        for text in ["6.1", "6.1.0-18-amd64", " v6.1-rc3\n"] {
            assert_eq!(text.parse(), Ok(Linux::new(6, 1)), "{text}");
        }
        for text in ["", "6", "6.x", "6.1x", "latest"] {
            assert_eq!(text.parse::<Linux>(), Err(ParseLinuxError::NotAVersion), "{text}");
        }
        assert_eq!("5.4".parse::<Linux>(), Err(ParseLinuxError::TooOld(Linux::new(5, 4))));
    }
}
