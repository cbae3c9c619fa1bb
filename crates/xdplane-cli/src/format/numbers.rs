//! Formats numbers for reading.

use std::time::Duration;

pub use xdplane::unstable::terminal::{counted, grouped};

/// `14,600,000 pkt/s`
pub fn rate(packets: u64, time: Duration) -> String {
    format!("{} pkt/s", grouped((packets as f64 / time.as_secs_f64()).round() as u64))
}

/// `12.5%`
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}
