//! Checks of the packet's bounds, and the accesses that they allow.

use super::Walker;
use super::branches::Fact;
use super::memory::Access;
use crate::code::Reg;
use crate::number::{Condition, Range};
use crate::outcome::{Finding, Step, bytes};
use crate::rules::Rule;
use crate::state::{Check, History, Kind, Memory, Note, Position, Source, Value, Window};
use crate::tables::Hook;

/// Linux learns nothing from a check of a pointer that may lie further into the packet.
const FURTHEST_CHECK: u64 = 0xffff;

impl Value {
    /// A pointer to the start of the packet or of its metadata.
    pub(super) fn packet(is_metadata: bool) -> Value {
        Value::new(Kind::Packet(Window {
            is_metadata,
            proven: 0,
            min_len: 0,
            position: Position::Unknown,
        }))
    }

    /// Whether this is the end that a packet pointer is checked against.
    pub(super) fn is_end_for(&self, pointer: &Value) -> bool {
        match (pointer.kind, self.kind) {
            (Kind::Packet(window), Kind::PacketEnd) => !window.is_metadata,
            (Kind::Packet(window), Kind::Packet(own)) => {
                window.is_metadata
                    && !own.is_metadata
                    && (self.id, self.offset, self.range) == (0, 0, Range::ZERO)
            }
            _ => false,
        }
    }
}

impl Walker<'_> {
    /// What follows if a packet pointer is in some order to the end, unless it cannot be.
    pub(super) fn compare_with_end(
        &self,
        reg: Reg,
        pointer: &Value,
        condition: Condition,
    ) -> Option<Fact> {
        let Kind::Packet(Window { position, .. }) = pointer.kind else {
            return Some(Fact::Nothing);
        };
        match (condition, position) {
            (Condition::Less { signed: false, .. }, Position::PastEnd) => None,
            (Condition::Less { signed: false, or_equal: false }, Position::AtOrPastEnd) => None,
            (
                Condition::Less { signed: false, .. } | Condition::Greater { signed: false, .. },
                _,
            ) => Some(Fact::Packet { reg, condition }),
            _ => Some(Fact::Nothing),
        }
    }

    pub(super) fn learn_of_packet(&mut self, reg: Reg, condition: Condition) {
        let pointer = *self.state.reg(reg);
        let Kind::Packet(window) = pointer.kind else { return };
        let is_strict = matches!(
            condition,
            Condition::Less { or_equal: false, .. } | Condition::Greater { or_equal: false, .. }
        );
        let passed = matches!(condition, Condition::Less { .. });
        let reach = pointer.offset as i32 + i32::from(passed && is_strict);
        self.state.history.add(Check { at: self.state.pc as u32, id: pointer.id, reach, passed });
        if !passed {
            let position = if is_strict { Position::PastEnd } else { Position::AtOrPastEnd };
            self.state.reg_mut(reg).kind =
                Kind::Packet(Window { position, proven: Window::UNPROVEN, ..window });
            return;
        } else if !self.check_counts(&pointer, is_strict) {
            return;
        }
        let min_len = if pointer.id == 0 { reach } else { 0 };
        for other in self.state.values_mut().filter(|other| other.id == pointer.id) {
            if let Kind::Packet(other) = &mut other.kind
                && other.is_metadata == window.is_metadata
            {
                (other.proven, other.min_len) =
                    (other.proven.max(reach), other.min_len.max(min_len));
                other.position = Position::Unknown;
            }
        }
    }

    /// Whether Linux learns from a check of this pointer.
    fn check_counts(&self, pointer: &Value, is_strict: bool) -> bool {
        let furthest = pointer.range.whole.umax.saturating_add_signed(pointer.offset.max(0));
        if furthest <= FURTHEST_CHECK && pointer.offset >= i64::from(is_strict) {
            return true;
        }
        let furthest = pointer.whole_offset().whole.umax;
        (u64::from(is_strict)..=FURTHEST_CHECK).contains(&furthest)
            && self.rules.has(Rule::WholeOffsets)
    }

    pub(super) fn check_packet(&self, pointer: &Value, window: Window, access: Access) -> Step {
        if access.writes && self.code.hook == Hook::CgroupSkb {
            return Err(self.refuse(
                "read-only",
                "a cgroup_skb program cannot write to the packet",
                "do that in a tc program",
            ));
        }
        let (start, variable) = (pointer.offset + access.offset, pointer.range.whole);
        let end = start + access.size;
        let is_proven = end <= window.proven.into();
        if is_proven && start >= 0 && variable.smin >= 0 {
            return Ok(());
        }
        let is_within = is_proven || variable.smax.saturating_add(end) <= window.min_len.into();
        let is_inside = variable.smin.saturating_add(start.min(pointer.offset)) >= 0;
        if is_within
            && is_inside
            && window.position == Position::Unknown
            && self.rules.has(Rule::WholeOffsets)
        {
            return Ok(());
        }
        Err(if variable.smin < 0 || start < 0 {
            let help = "keep the offset in an unsigned variable, and bound it before adding it";
            self.refuse("packet-bounds", "the offset into the packet may be negative", help)
        } else if window.is_metadata {
            self.refuse(
                "packet-bounds",
                "no check covers these bytes of metadata",
                "compare their end with ctx->data",
            )
        } else {
            let end = end + self.code.rest_of_field(self.state.pc);
            let mut finding = self.unproven(pointer, end);
            finding.packet_bytes = u32::try_from(end).ok();
            finding
        })
    }

    /// The finding for an access that `needs` more bytes than any check has proven.
    fn unproven(&self, pointer: &Value, needs: i64) -> Box<Finding> {
        let History { checks, moved } = self.state.history;
        let find = |wanted: &dyn Fn(&Check) -> bool| checks.into_iter().flatten().find(wanted);
        let failed = find(&|check| {
            check.id == pointer.id && !check.passed && i64::from(check.reach) >= needs
        });
        let best = find(&|check| check.id == pointer.id && check.passed);
        let is_enough = best.is_some_and(|check| i64::from(check.reach) >= needs);
        if let Some(check) = best.filter(|check| {
            is_enough
                && pointer.range.whole.umax.saturating_add_signed(check.reach.into())
                    > FURTHEST_CHECK
        }) {
            let message = "the offset into the packet may pass 65,535, where checks do not count";
            let finding =
                self.refuse("packet-bounds", message, "bound the offset before adding it");
            return finding.because(check.at as usize, "this check does not count");
        }
        let usual = "check the whole header first, as in `if ((void *)(header + 1) > data_end) return XDP_DROP;`";
        let (check, finding, help) = match (failed, best, find(&|check| check.passed)) {
            (Some(check), ..) => (
                Some(check),
                "has failed on the way there".into(),
                "return where the check fails, or turn it round",
            ),
            (_, Some(check), _) if is_enough => (
                Some(check),
                "came before ctx->data was read again".into(),
                "keep the checked pointer in a variable, or check the new one too",
            ),
            (_, Some(check), _) => (Some(check), format!("proves {}", check.reach), usual),
            (.., Some(check)) if pointer.id != 0 => {
                (Some(check), "does not cover that offset".into(), usual)
            }
            (.., Some(check)) => (Some(check), "is of another pointer".into(), usual),
            _ if moved.is_some() => (
                None,
                String::new(),
                "checks do not outlast a move of the packet; read both ends and check again",
            ),
            _ => (None, String::new(), usual),
        };
        let beyond = if pointer.id == 0 { "" } else { " past a variable offset" };
        let label = format!("needs {}{beyond}", bytes(needs));
        let refuse = |proof: &str| {
            self.refuse(
                "packet-bounds",
                format!("{} {label}; {proof}", self.name(self.state.pc)),
                help,
            )
            .labelled(&label)
        };
        match check.map(|check| check.at as usize) {
            Some(at) => refuse(&format!("the check on {} {finding}", self.name(at)))
                .because(at, format!("this check {finding}")),
            None => refuse("no check against data_end comes first"),
        }
    }

    /// Makes every pointer into the packet stale.
    pub(super) fn move_packet(&mut self) {
        let at = self.state.pc as u32;
        for value in self.state.values_mut() {
            let is_slice =
                matches!(value.kind, Kind::Memory(Memory { source: Source::PacketSlice, .. }));
            if is_slice || matches!(value.kind, Kind::Packet(_) | Kind::PacketEnd) {
                value.void(Note::Stale { at, is_slice });
            }
        }
        self.state.history = History { moved: Some(at), ..History::default() };
    }

    /// The loads of classic BPF, which end the program if the packet is too short.
    pub(super) fn load_packet(&mut self, index: Option<Reg>) -> Step {
        if !matches!(self.code.hook, Hook::Tc | Hook::SocketFilter) {
            let message = format!(
                "{} cannot use load_byte, load_half or load_word",
                self.code.hook.program()
            );
            return Err(self.refuse("instruction", message, "read the packet through ctx->data"));
        }
        if !self.read(6)?.is_context() {
            return Err(self.refuse(
                "argument",
                "this load is not given the context",
                "pass `ctx` as it came",
            ));
        }
        index.map(|reg| self.read(reg)).transpose()?;
        self.require_nothing_held("end at a failed load", "this can end it")?;
        self.finish_call(Value::ANY);
        Ok(())
    }
}
