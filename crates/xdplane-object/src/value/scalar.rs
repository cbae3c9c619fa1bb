//! Reads the parts that have no parts of their own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::value::{self, Place};

use super::shape::{Form, Layout};
use super::{Problem, words};

/// `out` is exactly the part's bytes.
pub fn read(layout: &Layout, form: &Form, quoted: &str, out: &mut [u8]) -> Result<(), Problem> {
    let text = words::unquote(quoted);
    // Spreadsheets and data frames write whole numbers so.
    let whole = text.strip_suffix(".0").filter(|digits| digits.parse::<i128>().is_ok());
    let is_number = matches!(form, Form::Typed { .. } | Form::Number { .. });
    let text = whole.filter(|_| is_number).unwrap_or(text);
    let typed = |type_id, shift: u8, bitfield_size, out: &mut [u8]| {
        let place = Place { type_id, bit_offset: shift.into(), bitfield_size };
        value::encode_at(layout.btf.as_ref().ok_or("it has no type")?, place, text, out)
            .map_err(|error| error.0)
    };
    match *form {
        Form::Text => characters(words::inside_quotes(quoted), text, out),
        _ if text.is_empty() => Err("it is empty".into()),
        Form::Typed { bits: 0, .. } | Form::Number { .. } | Form::Hex
            if let Some(number) = swapped(text, out.len()) =>
        {
            integer(number, false, true, out)
        }
        Form::Typed { id, shift, bits } => typed(id, shift, bits, out),
        Form::Number { signed, network_order } => integer(text, signed, network_order, out),
        Form::Ipv4(Some(id)) if !text.contains(['.', ':']) => {
            typed(id, 0, 0, out).or_else(|_| ip_address(form, text, out))
        }
        Form::Ipv4(_) | Form::Ipv6 | Form::Ip => ip_address(form, text, out),
        Form::Mac => {
            let mac = value::separated_hex(text).or_else(|| value::hex(&text.replace('.', "")));
            let mac = mac.filter(|mac| mac.len() == out.len() && text.parse::<IpAddr>().is_err());
            copy(mac, out).ok_or_else(|| format!("`{text}` is not a MAC address"))
        }
        Form::Interface => {
            integer(text, false, false, out).or_else(|_| interface(layout, text, out))
        }
        _ => bytes(text, out),
    }
}

fn copy(bytes: Option<impl AsRef<[u8]>>, out: &mut [u8]) -> Option<()> {
    let bytes = bytes.filter(|bytes| bytes.as_ref().len() == out.len())?;
    out.copy_from_slice(bytes.as_ref());
    Some(())
}

/// The number in `htons(80)` or `htonl(80)`.
fn swapped(text: &str, size: usize) -> Option<&str> {
    let call = match size {
        2 => "htons(",
        4 => "htonl(",
        _ => return None,
    };
    text.strip_prefix(call)?.strip_suffix(')')
}

fn integer(text: &str, signed: bool, network_order: bool, out: &mut [u8]) -> Result<(), Problem> {
    value::encode_integer(text, signed, out).map_err(|error| error.0)?;
    if network_order {
        out.reverse();
    }
    Ok(())
}

fn ip_address(form: &Form, text: &str, out: &mut [u8]) -> Result<(), Problem> {
    let (address, length) = text.split_once('/').unwrap_or((text, ""));
    let parsed = address.parse::<IpAddr>();
    let whole = if matches!(parsed, Ok(IpAddr::V4(_))) { "32" } else { "128" };
    if parsed.is_ok() && text.contains('/') && length != whole {
        return Err(format!("`{text}` is a prefix, and only an LPM trie's key can be one"));
    }
    let done = match (parsed, form) {
        (Ok(IpAddr::V4(v4)), Form::Ip) => copy(Some(v4.to_ipv6_mapped().octets()), out),
        (Ok(IpAddr::V4(v4)), _) => copy(Some(v4.octets()), out),
        (Ok(IpAddr::V6(v6)), _) => copy(Some(v6.octets()), out),
        (Err(_), _) => copy(text.strip_prefix("0x").and_then(value::hex), out),
    };
    done.ok_or_else(|| not_an_address(address, if out.len() == 4 { "IPv4" } else { "IPv6" }))
}

pub fn not_an_address(text: &str, family: &str) -> Problem {
    let has_zeros = || text.split('.').any(|part| part.len() > 1 && part.starts_with('0'));
    let advice = if text.parse::<Ipv4Addr>().is_ok() {
        format!("; if the program maps IPv4 into IPv6, write ::ffff:{text} or give the type `ip`")
    } else if text.parse::<Ipv6Addr>().is_ok() {
        "; IPv6 needs a map of its own".into()
    } else if text.contains('-') && text.contains('.') {
        "; write a range as prefixes".into()
    } else if text.contains('.') && has_zeros() {
        "; remove the leading zeros, which some tools read as octal".into()
    } else {
        String::new()
    };
    format!("`{text}` is not an {family} address{advice}")
}

fn characters(quoted: Option<&str>, text: &str, out: &mut [u8]) -> Result<(), Problem> {
    if quoted.is_none() && copy(text.strip_prefix("0x").and_then(value::hex), out).is_some() {
        return Ok(());
    }
    if quoted.is_none() && text.starts_with('"') {
        return Err(format!("`{text}` has no closing quote"));
    }
    let text = quoted.map_or(text.into(), |inside| inside.replace("\"\"", "\""));
    let room = out.len();
    let start = out.get_mut(..text.len());
    let start = start.ok_or_else(|| format!("`{text}` is longer than its {room} bytes"))?;
    start.copy_from_slice(text.as_bytes());
    Ok(())
}

/// Bytes in hex, an address of that size, or a number if an integer has that size.
fn bytes(text: &str, out: &mut [u8]) -> Result<(), Problem> {
    let size = out.len();
    let is_integer = matches!(size, 1 | 2 | 4 | 8);
    let in_hex = value::hex(text).filter(|bytes| bytes.len() == size);
    let is_padded = in_hex.is_some() && text.starts_with('0') && !text.starts_with("0x");
    if is_integer && !is_padded && integer(text, text.starts_with('-'), false, out).is_ok() {
        return match in_hex.filter(|bytes| bytes != out && !text.starts_with("0x")) {
            Some(bytes) => Err(format!(
                "`{text}` may be a number or bytes in hex; write +{text} or {}",
                super::show::hex(&bytes)
            )),
            None => Ok(()),
        };
    }
    let fits = |bytes: &Vec<u8>| bytes.len() == size;
    let bytes = in_hex.or_else(|| value::separated_hex(text).filter(fits));
    copy(bytes.or_else(|| value::address(text)), out).ok_or_else(|| {
        let number = if is_integer { ", nor a number that fits them" } else { "" };
        format!("`{text}` is not {size} bytes in hex{number}")
    })
}

fn interface(layout: &Layout, name: &str, out: &mut [u8]) -> Result<(), Problem> {
    let index = (layout.interface_index)(name).map(u32::to_le_bytes);
    copy(index, out).ok_or_else(|| format!("this host has no interface `{name}`"))
}
