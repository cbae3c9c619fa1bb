//! The programs that come with xdplane. `programs/build` compiles them from the C beside it.

macro_rules! objects {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../programs/", $name, ".o")))),*]
    };
}

pub(crate) static OBJECTS: &[(&str, &[u8])] =
    objects!["drop", "pass", "count", "bounce", "forward", "flows", "block", "meter"];
