//! The format of `bpf_snprintf`, which Linux checks when it loads the program.

use super::Walker;
use crate::outcome::Step;

impl Walker<'_> {
    pub(super) fn check_format(&self) -> Step {
        let (format, bytes) =
            (self.text(self.state.reg(3)).unwrap_or_default(), self.state.reg(5).range.bits.ones);
        let message = match conversions(&format) {
            _ if bytes % 8 != 0 => {
                "the size of the arguments of bpf_snprintf is not a multiple of 8".into()
            }
            None => "bpf_snprintf does not support this format".into(),
            Some(count) if count > bytes / 8 => {
                format!("the format takes {count} arguments, and is given {}", bytes / 8)
            }
            Some(_) => return Ok(()),
        };
        Err(self.refuse(
            "argument",
            message,
            "use BPF_SNPRINTF, with plain ASCII and conversions such as %d, %llx, %s and %pI4",
        ))
    }
}

/// The number of conversions in a format, if Linux supports them all.
fn conversions(format: &[u8]) -> Option<u64> {
    const KINDS: &str =
        "d i u x X ld li lu lx lX lld lli llu llx llX c s pI4 pi4 pI6 pi6 pks pus pK px ps pS pB p";
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let text =
        str::from_utf8(format).ok().filter(|_| format.iter().all(is_text))?.replace("%%", "");
    let mut count = 0;
    for conversion in text.split('%').skip(1) {
        let rest = conversion
            .trim_start_matches(['0', '+', '-', ' '])
            .trim_start_matches(|it: char| it.is_ascii_digit());
        let kind = KINDS.split(' ').find(|kind| rest.starts_with(kind))?;
        if matches!(kind, "s" | "p") && rest[1..].starts_with(|it: char| it.is_ascii_alphanumeric())
        {
            return None;
        }
        count += 1;
    }
    Some(count)
}
