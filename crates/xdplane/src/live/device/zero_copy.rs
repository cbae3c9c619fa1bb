//! When a socket may be zero-copy.
//!
//! Such a socket sends on the rings that a driver makes for its XDP program. Without one, i40e, ice
//! and ixgbe answer a wake-up with `EINVAL` and mlx5 with `ENETDOWN`, and nothing is sent.

/// What is known when a queue is bound.
#[derive(Clone, Copy, Debug)]
pub(super) struct Conditions {
    /// What the user requires.
    pub asked: Option<bool>,
    /// Nothing rules it out for this driver and these frames.
    pub is_possible: bool,
    /// The plane keeps a native program on the interface.
    pub has_program: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Choice {
    Copy,
    Either,
    ZeroCopy,
    /// Zero-copy, after attaching a program that passes everything.
    AttachFirst,
}

pub(super) fn choose(Conditions { asked, is_possible, has_program }: Conditions) -> Choice {
    match asked {
        // If it is impossible, Linux reports the error.
        Some(true) if has_program || !is_possible => Choice::ZeroCopy,
        Some(true) => Choice::AttachFirst,
        None if has_program && is_possible => Choice::Either,
        _ => Choice::Copy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_socket_is_zero_copy_without_a_program() {
        let choices = |has_program| {
            [None, Some(false), Some(true)]
                .map(|asked| choose(Conditions { asked, is_possible: true, has_program }))
        };
        assert_eq!(choices(false), [Choice::Copy, Choice::Copy, Choice::AttachFirst]);
        assert_eq!(choices(true), [Choice::Either, Choice::Copy, Choice::ZeroCopy]);
    }
}
