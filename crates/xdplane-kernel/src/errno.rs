//! Linux's error numbers.

use std::{fmt, io};

/// An error number, exactly as the kernel gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Errno(pub i32);

macro_rules! named {
    ($($name:ident = $number:literal,)*) => {
        impl Errno {
            $(
                #[doc = concat!("`", stringify!($name), "`")]
                pub const $name: Errno = Errno($number);
            )*

            fn name(self) -> Option<&'static str> {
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
    EBUSY = 16,
    EEXIST = 17,
    ENODEV = 19,
    ENOTDIR = 20,
    EINVAL = 22,
    ENOSPC = 28,
    EROFS = 30,
    ERANGE = 34,
    ENOSYS = 38,
    ENOLINK = 67,
    EOPNOTSUPP = 95,
    ENOTSUPP = 524,
}

impl Errno {
    pub(crate) fn of(error: &io::Error) -> Errno {
        error.raw_os_error().map_or(Errno::EINVAL, Errno)
    }

    pub(crate) fn is_denial(self) -> bool {
        matches!(self, Errno::EPERM | Errno::EACCES)
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // ENOTSUPP is meant to stay inside the kernel, so the C library has no words for it.
        let known = if *self == Errno::ENOTSUPP { Errno::EOPNOTSUPP } else { *self };
        let text = io::Error::from_raw_os_error(known.0).to_string();
        match self.name() {
            Some(name) => write!(f, "{} ({name})", text.split(" (os").next().unwrap_or(&text)),
            None => f.write_str(&text),
        }
    }
}
