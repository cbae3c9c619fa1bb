//! Reads the parts that have no parts of their own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::integer::{self, encode_with_sign};
use super::{Form, Layout, Part, Problem, show, text, words};

impl Layout {
    /// Reads `quoted` as `form` into `out`, which is the part's bytes. Says whether the text was a
    /// number or an address, whose byte order is still open, and not the bytes themselves.
    pub(super) fn scalar(
        &self,
        part: Part<'_>,
        form: &Form,
        quoted: &str,
        out: &mut [u8],
    ) -> Result<bool, Problem> {
        let text = self.bare_text(part, form, quoted);
        let typed = |id, out: &mut [u8]| {
            integer::encode(self.btf.as_ref().ok_or("it has no type")?, id, part, text, out)
        };
        let is_whole = part.bitfield().is_none();
        match *form {
            Form::Text => return characters(quoted, out).map(|()| false),
            _ if text.is_empty() => return Err("it is empty".into()),
            _ if is_whole && let Some(number) = swapped(text, out.len()) => {
                return integer(number, false, true, out).map(|()| false);
            }
            Form::Typed { id, .. } => typed(id, out).or_else(|problem| {
                copy(text::address(text).filter(|_| is_whole), out).ok_or(problem)
            })?,
            Form::Number { signed, network_order } => integer(text, signed, network_order, out)?,
            Form::Ipv4(Some(id)) if !text.contains(['.', ':']) => {
                typed(id, out).or_else(|_| self.ip_address(form, text, out))?
            }
            Form::Ipv4(_) | Form::Ipv6 | Form::Ip => self.ip_address(form, text, out)?,
            Form::Mac => {
                let mac = text::separated_hex(text).or_else(|| text::hex(&text.replace('.', "")));
                let mac = mac.filter(|_| text.parse::<IpAddr>().is_err());
                copy(mac, out).ok_or_else(|| format!("`{text}` is not a MAC address"))?
            }
            Form::Interface => integer(text, false, false, out).or_else(|_| {
                let index = (self.interface_index)(text).map(u32::to_le_bytes);
                copy(index, out).ok_or_else(|| format!("this host has no interface `{text}`"))
            })?,
            _ => return self.bytes(part, quoted, text, out),
        }
        Ok(!text.starts_with("0x"))
    }

    /// Without its quotes, unless they make it a character, and without a fraction of zero.
    fn bare_text<'t>(&self, part: Part<'_>, form: &Form, quoted: &'t str) -> &'t str {
        let text = words::unquote(quoted);
        let has_names = match (form, &self.btf) {
            (&Form::Typed { id, .. }, Some(btf)) => !btf.enumerators(id).is_empty(),
            (Form::Number { .. } | Form::Hex, _) => false,
            _ => return text,
        };
        match quoted.as_bytes() {
            [b'\'', b'0'..=b'9', b'\''] if !self.has_characters(part) => text,
            [b'\'', _, b'\''] if !has_names => quoted,
            _ if matches!(form, Form::Hex) && self.is_key => text,
            // Spreadsheets and data frames write whole numbers so.
            _ => text.strip_suffix(".0").filter(|it| it.parse::<i128>().is_ok()).unwrap_or(text),
        }
    }

    fn ip_address(&self, form: &Form, text: &str, out: &mut [u8]) -> Result<(), Problem> {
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
            // Eight digits may be a decimal number.
            _ if text.parse::<u32>().is_ok() => None,
            _ => copy(text::hex(text).or_else(|| text::separated_hex(text)), out),
        };
        done.ok_or_else(|| not_an_address(address, if out.len() == 4 { "IPv4" } else { "IPv6" }))
    }

    /// Bytes in hex, an address of that size, `"text"`, or a number if an integer has that size.
    /// Outside a key an array may be given in part, down to a number for its first element.
    fn bytes(
        &self,
        part: Part<'_>,
        quoted: &str,
        text: &str,
        out: &mut [u8],
    ) -> Result<bool, Problem> {
        let (size, is_array) = (out.len(), part.plain().elements().len() > 1);
        let (is_integer, may_be_short) = (matches!(size, 1 | 2 | 4 | 8), is_array && !self.is_key);
        let fits = |bytes: &Vec<u8>| bytes.len() == size || may_be_short && bytes.len() < size;
        let (in_hex, is_marked) = (text::hex(text).filter(fits), text.starts_with("0x"));
        let is_surely_bytes = is_array && is_marked && text.len() > 4
            || in_hex.as_ref().is_some_and(|bytes| bytes.len() == size && !is_marked)
                && (text.starts_with('0') || may_be_short);
        let width = if is_integer { size } else { usize::from(may_be_short) };
        out.fill(0);
        let number = match integer::number_or_boolean(text) {
            Some(_) if width > 0 && !is_surely_bytes => {
                Some(encode_with_sign(text, None, &mut out[..width]))
            }
            _ => None,
        };
        let is_element = may_be_short && text.parse::<u8>().is_ok();
        match (number, in_hex) {
            (Some(Ok(())), Some(bytes)) if !is_marked && !is_element && bytes != out => {
                Err(format!(
                    "`{text}` may be a number or bytes in hex; write +{text} or {}",
                    show::hex(&bytes)
                ))
            }
            (Some(Ok(())), _) => Ok(!is_marked),
            (Some(Err(problem)), None) => Err(problem),
            (_, Some(bytes)) => start_with(&bytes, out).map(|()| false),
            _ if let Some(bytes) = text::separated_hex(text).filter(fits) => {
                start_with(&bytes, out).map(|()| false)
            }
            _ if copy(text::address(text), out).is_some() => Ok(true),
            _ if quoted.starts_with('"') && !self.is_key && text::address(text).is_none() => {
                characters(quoted, out).map(|()| false)
            }
            _ => {
                let number = if is_integer { ", nor a number that fits them" } else { "" };
                Err(format!("`{text}` is not {size} bytes in hex{number}"))
            }
        }
    }
}

fn copy(bytes: Option<impl AsRef<[u8]>>, out: &mut [u8]) -> Option<()> {
    let bytes = bytes.filter(|bytes| bytes.as_ref().len() == out.len())?;
    out.copy_from_slice(bytes.as_ref());
    Some(())
}

fn start_with(bytes: &[u8], out: &mut [u8]) -> Result<(), Problem> {
    let Some((start, rest)) = out.split_at_mut_checked(bytes.len()) else {
        return Err(format!("it has room for {} bytes, not {}", out.len(), bytes.len()));
    };
    start.copy_from_slice(bytes);
    rest.fill(0);
    Ok(())
}

/// The number in `htons(80)` or `bpf_htonl(80)`.
fn swapped(text: &str, size: usize) -> Option<&str> {
    let call = match size {
        2 => "htons(",
        4 => "htonl(",
        _ => return None,
    };
    Some(text.strip_prefix("bpf_").unwrap_or(text).strip_prefix(call)?.strip_suffix(')')?.trim())
}

fn integer(text: &str, signed: bool, network_order: bool, out: &mut [u8]) -> Result<(), Problem> {
    encode_with_sign(text, Some(signed), out)?;
    if network_order {
        out.reverse();
    }
    Ok(())
}

/// People keep addresses and keys in `char` arrays too. Those are longer written out than the
/// array, so they cannot be mistaken for text that fits.
fn characters(quoted: &str, out: &mut [u8]) -> Result<(), Problem> {
    let text = match words::inside_quotes(quoted) {
        Some(inside) => inside.replace("\"\"", "\""),
        None if quoted.starts_with('"') => return Err(format!("`{quoted}` has no closing quote")),
        None => quoted.trim().into(),
    };
    start_with(text.as_bytes(), out).or_else(|problem| {
        let bytes = text.strip_prefix("0x").and_then(text::hex).or_else(|| text::address(&text));
        copy(bytes, out).ok_or_else(|| format!("`{text}` is too long: {problem}"))
    })
}

pub(super) fn not_an_address(text: &str, family: &str) -> Problem {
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
