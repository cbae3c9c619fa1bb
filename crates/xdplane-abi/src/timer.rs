//! The constants of `struct bpf_timer` and its helpers.

/// Bytes in a timer. It is aligned to 8.
pub const SIZE: u32 = 16;

/// The flag `BPF_F_TIMER_ABS`: the time is a reading of the timer's clock, and not a delay.
pub const ABSOLUTE: u64 = 1;
/// The flag `BPF_F_TIMER_CPU_PIN`: the callback runs on the CPU that starts the timer.
pub const CPU_PIN: u64 = 2;

/// A clock that a timer can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// `CLOCK_REALTIME`
    Real,
    /// `CLOCK_MONOTONIC`
    Monotonic,
    /// `CLOCK_BOOTTIME`
    Boot,
}

impl Clock {
    /// The clock that the flags of `bpf_timer_init` name.
    pub fn from_flags(flags: u64) -> Option<Self> {
        match flags {
            0 => Some(Self::Real),
            1 => Some(Self::Monotonic),
            7 => Some(Self::Boot),
            _ => None,
        }
    }
}
