//! Compares return codes, marks and destinations with what the spec expects.

use super::expect::Checker;
use super::node::Node;
use crate::{Outcome, Redirect, Result};

/// Linux's names for the return codes of tc programs, without `TC_ACT_` or `TCX_`.
const CODES: [(&str, i32); 13] = [
    ("UNSPEC", -1),
    ("NEXT", -1),
    ("OK", 0),
    ("PASS", 0),
    ("RECLASSIFY", 1),
    ("SHOT", 2),
    ("DROP", 2),
    ("PIPE", 3),
    ("STOLEN", 4),
    ("QUEUED", 5),
    ("REPEAT", 6),
    ("REDIRECT", 7),
    ("TRAP", 8),
];

/// Finds the mistakes that show without a program.
pub(super) fn check(expect: &Node) -> Result<()> {
    expect.get("code").map(code).transpose()?;
    let numbers = ["mark", "priority", "redirect"].into_iter().filter_map(|key| expect.get(key));
    let clones = expect.get("clones").map_or(&[][..], Node::items);
    numbers.chain(clones).try_for_each(|node| node.number().map(drop))
}

fn code(node: &Node) -> Result<i32> {
    let (text, names) = (node.text().to_uppercase(), CODES.into_iter().map(|(name, _)| name));
    let name = text.trim_start_matches("TC_ACT_").trim_start_matches("TCX_");
    let named = CODES.into_iter().find(|&(known, _)| known == name).map(|(_, code)| code);
    let number = || node.number().ok().and_then(|it| u32::try_from(it).ok()).map(u32::cast_signed);
    named
        .or(text.parse().ok())
        .or_else(number)
        .ok_or_else(|| node.unknown("code", &node.text(), names))
}

/// The index of the interface, or else the destination in words.
fn interface(redirect: &Redirect) -> String {
    redirect.destination.ifindex().map_or_else(|| redirect.to_string(), |index| index.to_string())
}

impl Checker<'_> {
    pub fn tc_results(&mut self, expect: &Node, which: &str, outcome: &Outcome) -> Result<()> {
        let number = |node: &Node| node.number().map(|number| number.to_string());
        for node in expect.entries()? {
            let (expected, found) = match node.key.as_str() {
                "code" => (code(node)?.to_string(), outcome.code().map(|code| code.to_string())),
                "mark" => (number(node)?, Some(outcome.mark().to_string())),
                "priority" => (number(node)?, Some(outcome.priority().to_string())),
                "redirect" => (number(node)?, outcome.redirect().map(interface)),
                "clones" => {
                    let expected = node.items().iter().map(number).collect::<Result<Vec<_>>>()?;
                    let found =
                        Vec::from_iter(outcome.clones().iter().map(|it| interface(&it.redirect)));
                    (format!("[{}]", expected.join(", ")), Some(format!("[{}]", found.join(", "))))
                }
                _ => continue,
            };
            if found.as_ref() != Some(&expected) {
                self.fail(
                    node,
                    &format!("{which}{}", node.key),
                    expected,
                    found.unwrap_or("none".into()),
                );
            }
        }
        Ok(())
    }
}
