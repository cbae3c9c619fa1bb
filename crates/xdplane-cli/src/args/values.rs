//! Parsers for the values of options.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::{Duration, SystemTime};

/// A whole number, as in `1500`, `1_500`, `1.5k`, `10M` or `1G`.
pub fn count(text: &str) -> Result<u64, String> {
    const UNITS: [(char, usize); 4] = [('k', 3), ('m', 6), ('g', 9), ('t', 12)];
    let text = text.to_ascii_lowercase().replace('_', "");
    let with_unit = UNITS.iter().find_map(|&(unit, zeros)| Some((text.strip_suffix(unit)?, zeros)));
    let (number, zeros) = with_unit.unwrap_or((&text, 0));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction:0<zeros$}");
    if whole.is_empty() || fraction.len() > zeros || !digits.bytes().all(|b| b.is_ascii_digit()) {
        return Err("give a whole number, such as 500, 10k, 2.5M or 1G".into());
    }
    digits.parse().map_err(|_| "that is too large".into())
}

/// A [`count`] of at least one, which `T` can hold.
pub fn positive<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    match count(text)? {
        0 => Err("it must be at least 1".into()),
        count => count.try_into().map_err(|_| format!("it must fit {} bits", size_of::<T>() * 8)),
    }
}

/// A span of time. A number alone is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or_else(|| "give a time such as 10s, 500ms, 20us or 2m".into())
}

/// A point in time, in RFC 3339 or as seconds since 1970.
pub fn moment(text: &str) -> Result<SystemTime, String> {
    let since_1970 = || {
        let seconds = text.trim_start_matches('@').parse().ok()?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    };
    let with_offset = || {
        let (local, offset) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
        let (hours, minutes) = offset.strip_prefix(['+', '-'])?.split_once(':')?;
        let ahead =
            Duration::from_mins(hours.parse::<u64>().ok()? * 60 + minutes.parse::<u64>().ok()?);
        let local = humantime::parse_rfc3339_weak(local).ok()?;
        if offset.starts_with('+') { local.checked_sub(ahead) } else { local.checked_add(ahead) }
    };
    humantime::parse_rfc3339(text).ok().or_else(since_1970).or_else(with_offset).ok_or_else(|| {
        "give seconds since 1970, or a time with its zone, such as 2025-01-31T08:00:00Z; \
         on the host, `date -Is -d \"$(uptime -s)\"` prints one"
            .into()
    })
}

/// `NAME=VALUE`
pub fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("give a name, then `=`, then its value".into()),
    }
}

/// `NAME=N`
pub fn map_size(text: &str) -> Result<(String, u32), String> {
    let (name, size) = assignment(text)?;
    Ok((name, positive(&size)?))
}

/// `MAP:KEY=FUNCTION`
pub fn tail_call(text: &str) -> Result<(String, u32, String), String> {
    let parts = text.split_once('=').and_then(|(place, function)| {
        let (map, key) = place.rsplit_once(':')?;
        Some((map.into(), key.parse().ok()?, function.into()))
    });
    parts.ok_or_else(|| "give a program array, an index and a function, as in jumps:0=parse".into())
}

/// An address to listen on. A bare port means loopback, so that other hosts must be allowed
/// explicitly.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or_else(|| "give a port, or an address such as 0.0.0.0:9464 or [::1]:9464".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_decimal_units() {
        let good = [("0", 0), ("1_500", 1500), ("1k", 1000), ("2.5M", 2_500_000)];
        for (text, number) in good.into_iter().chain([("1G", 1_000_000_000)]) {
            assert_eq!(count(text), Ok(number), "{text}");
        }
        for text in ["", "k", "-1", "+1", "1.5", "1.0001k", "1e6", "10MB", "99999999T", "é"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_without_a_unit_is_seconds() {
        for (text, millis) in [("2", 2000), ("0.5", 500), ("1.5s", 1500), ("1m 1ms", 60_001)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "inf", "nan", "soon", "1e400"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
