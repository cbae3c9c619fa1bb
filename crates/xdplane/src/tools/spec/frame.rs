//! Compares the bytes that a packet was left with against what the spec expects.

use xdplane_object::value::short_hex;

use super::build;
use super::comparison::Comparison;
use super::expect::Checker;
use super::headers::{self, Named};
use super::node::Node;
use crate::engine::Captured;
use crate::packet::checksums::{self, Invalid};
use crate::packet::headers::changes;
use crate::packet::layers::Layers;
use crate::{Outcome, Result, Verdict};

const PACKET_KEYS: &str = "payload text length hex unchanged";
const SNAPPED: &str = "the capture's snap length cut the packet";

/// What a spec asks of a packet's checksums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Checksums {
    /// They stay valid if they were.
    Kept,
    Valid,
    Invalid,
    Ignored,
}

impl Checksums {
    pub fn read(node: &Node) -> Result<Self> {
        use Checksums::*;
        let all = [("kept", Kept), ("valid", Valid), ("invalid", Invalid), ("ignored", Ignored)];
        let found = all.into_iter().find(|(name, _)| *name == node.text()).map(|(_, it)| it);
        found.ok_or_else(|| node.unknown("choice", &node.text(), all.into_iter().map(|it| it.0)))
    }
}

impl Checker<'_> {
    pub fn fields(&mut self, packet: &Node, which: &str, frames: [Captured<'_>; 2]) -> Result<()> {
        let [Captured { bytes: sent, len: sent_len }, Captured { bytes: frame, len }] = frames;
        let layers = Layers::of(frame);
        let payload = layers.tunnel_payload.filter(|_| self.format == 1).unwrap_or(layers.payload);
        for (path, node) in packet.leaves() {
            let what = format!("{which}{path}");
            match path.as_str() {
                "length" => self.number(node, &what, len.into())?,
                "hex" | "text" | "payload" if frame.len() < len as usize => {
                    self.cannot_tell(node, &what, SNAPPED);
                }
                "unchanged" if sent == frame && sent_len != len && node.flag()? => {
                    self.fail(node, &what, true, false);
                }
                "hex" => self.frames(node, which, &build::bytes(node)?, frame),
                "unchanged" if node.flag()? => self.frames(node, which, sent, frame),
                "unchanged" if sent == frame && sent_len == len => {
                    self.fail(node, &what, false, true)
                }
                "unchanged" => {}
                "text" if node.string()?.as_bytes() != payload => {
                    let found = String::from_utf8_lossy(payload);
                    self.fail(node, &what, format!("{:?}", node.text()), format!("{found:?}"));
                }
                "payload" if build::bytes(node)? != payload => {
                    self.fail(node, &what, short_hex(&build::bytes(node)?), short_hex(payload));
                }
                "text" | "payload" => {}
                _ => self.field(node, &path, &what, &layers)?,
            }
        }
        Ok(())
    }

    fn field(&mut self, node: &Node, path: &str, what: &str, layers: &Layers<'_>) -> Result<()> {
        let Named { name, field, .. } = headers::find(path, node, PACKET_KEYS)?;
        let layer = layers.find(name);
        let mut holds = true;
        let shown =
            layer.and_then(|it| it.fields.iter().find(|it| Some(it.0) == field.map(|it| it.0)));
        let found = shown.map_or("", |(_, text)| text);
        if let Some(&(_, _, form)) = field {
            let unless_same = |text: &str| {
                let read =
                    form.read(text).map_err(|problem| node.error(format!("{path}: {problem}")))?;
                let is_same = form.read(found).ok() == Some(read) || layer.is_none();
                Ok((!is_same).then(|| [text, found].map(String::from)))
            };
            holds = match Comparison::of(node) {
                Some(comparison) => comparison.holds(node, unless_same)?,
                None => unless_same(&node.text())?.is_none(),
            };
        }
        match layer {
            None => self.fail(node, what, node.text(), format!("no {name} header")),
            Some(_) if !holds => self.fail(node, what, node.text(), found),
            Some(_) => {}
        }
        Ok(())
    }

    fn frames(&mut self, node: &Node, which: &str, expected: &[u8], found: &[u8]) {
        for change in if expected == found { Vec::new() } else { changes([expected, found]) } {
            self.fail(node, &format!("{which}{}", change.field), change.left, change.right);
        }
    }

    /// Checks the packet unless it goes nowhere, and its clones.
    pub fn checksums(
        &mut self,
        step: &Node,
        which: &str,
        sent: Captured<'_>,
        outcome: &Outcome,
    ) -> Result<()> {
        let own = step.get("expect").and_then(|expect| expect.get("checksums"));
        let given = own.or_else(|| self.scopes.iter().find_map(|scope| scope.get("checksums")));
        let unless_given = if self.format == 1 { Checksums::Ignored } else { Checksums::Kept };
        let wanted = given.map_or(Ok(unless_given), Checksums::read)?;
        let at = own.or(step.get("packet")).unwrap_or(step);
        let (frame, is_whole) = (outcome.data(), sent.bytes.len() == sent.len as usize);
        let goes_on = !matches!(outcome.verdict(), Verdict::Drop | Verdict::Aborted);
        let clones =
            (1..).zip(outcome.clones()).map(|(nth, it)| (format!("clone {nth}: "), &it.data[..]));
        let all =
            (goes_on || own.is_some()).then(|| (String::new(), frame)).into_iter().chain(clones);
        for (copy, frame) in all {
            let what = |field: &str| format!("{which}{copy}{field}");
            match wanted {
                Checksums::Ignored => {}
                Checksums::Kept if frame == sent.bytes || !is_whole => {}
                _ if !is_whole => self.cannot_tell(at, &what("checksums"), SNAPPED),
                Checksums::Invalid if checksums::invalid(frame).is_empty() => {
                    self.fail(at, &what("checksums"), "invalid", "valid");
                }
                Checksums::Invalid => {}
                Checksums::Kept | Checksums::Valid => {
                    let wrong = match wanted {
                        Checksums::Kept => checksums::broken(sent.bytes, frame),
                        _ => checksums::invalid(frame),
                    };
                    for Invalid { field, expected, found, .. } in wrong {
                        self.fail(
                            at,
                            &what(&field),
                            expected,
                            format!("{found}, which a receiver would reject"),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}
