//! Formats numbers for reading.

use std::time::Duration;

use indicatif::HumanCount;

/// `14,600,000`
pub fn grouped(number: u64) -> String {
    HumanCount(number).to_string()
}

/// `1 packet`, `2,000 packets`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `14,600,000 pkt/s`
pub fn rate(packets: u64, time: Duration) -> String {
    format!("{} pkt/s", grouped((packets as f64 / time.as_secs_f64()).round() as u64))
}

/// `12.5%`
pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}
