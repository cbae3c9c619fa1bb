//! Linux's error numbers, which are the same whatever the host is.

use std::{fmt, io};

/// A positive error number, from a system call, a helper or a map operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Errno(pub i32);

macro_rules! named {
    ($($name:ident = $number:literal,)*) => {
        impl Errno {
            $(
                #[doc = concat!("`", stringify!($name), "`")]
                pub const $name: Errno = Errno($number);
            )*

            /// The name in C, such as `ENOENT`, if this is one of the constants.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

named! {
    EPERM = 1,
    ENOENT = 2,
    EINTR = 4,
    E2BIG = 7,
    EBADF = 9,
    EAGAIN = 11,
    ENOMEM = 12,
    EACCES = 13,
    EFAULT = 14,
    EBUSY = 16,
    EEXIST = 17,
    ENODEV = 19,
    ENOTDIR = 20,
    EINVAL = 22,
    ENOSPC = 28,
    EROFS = 30,
    ERANGE = 34,
    EDEADLK = 35,
    ENOSYS = 38,
    ENODATA = 61,
    ENONET = 64,
    ENOLINK = 67,
    EPROTO = 71,
    EOVERFLOW = 75,
    EOPNOTSUPP = 95,
    EAFNOSUPPORT = 97,
    EALREADY = 114,
    ENOTSUPP = 524,
}

impl Errno {
    /// What a helper returns for this error.
    #[inline]
    pub const fn negated(self) -> u64 {
        -(self.0 as i64) as u64
    }

    /// What a helper returns for an operation that has no other result.
    #[inline]
    pub fn status(result: Result<(), Self>) -> u64 {
        result.map_or_else(Self::negated, |()| 0)
    }

    /// The number in a system call's error, or `EINVAL` if it has none.
    pub fn of(error: &io::Error) -> Errno {
        error.raw_os_error().map_or(Errno::EINVAL, Errno)
    }

    /// Whether this is `EPERM` or `EACCES`.
    pub fn is_denial(self) -> bool {
        matches!(self, Errno::EPERM | Errno::EACCES)
    }
}

/// The host's description and the name, such as `File exists (EEXIST)`.
impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // ENOTSUPP is meant to stay inside the kernel, so the C library has no text for it.
        let known = if *self == Errno::ENOTSUPP { Errno::EOPNOTSUPP } else { *self };
        let text = io::Error::from_raw_os_error(known.0).to_string();
        match self.name() {
            Some(name) => write!(f, "{} ({name})", text.split(" (os").next().unwrap_or(&text)),
            None => f.write_str(&text),
        }
    }
}

impl std::error::Error for Errno {}
