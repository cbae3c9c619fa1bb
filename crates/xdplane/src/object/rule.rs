//! `drop:EXPR` and `allow:EXPR`, the programs that are made from a tcpdump expression.
//!
//! Such an object's bytes hold the expression's classic BPF and no eBPF. The right eBPF depends on
//! the kernel and on the rest of the chain, so it is generated for each engine.

use serde::{Deserialize, Serialize};
use xdplane_abi::verdict::xdp;
use xdplane_cbpf::{Context, Translation};
use xdplane_object::chain::{Generated, Member};

use crate::types::bail;
use crate::{Error, ErrorKind, Expression, Object, Result};

/// What the bytes start with. JSON follows.
const HEADER: &str = "xdplane rule 1\n";

#[derive(Serialize, Deserialize)]
pub(crate) struct Rule {
    pub action: Action,
    expression: Expression,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Drop,
    Allow,
}

impl Action {
    pub fn name(self) -> &'static str {
        if self == Self::Drop { "drop" } else { "allow" }
    }
}

impl Object {
    /// An XDP program that drops the packets that match, and passes the others.
    pub fn dropping(expression: &Expression) -> Result<Self> {
        Self::from_rule(Action::Drop, expression)
    }

    /// An XDP program that passes every packet. For one that matches, it also ends the chain.
    pub fn allowing(expression: &Expression) -> Result<Self> {
        Self::from_rule(Action::Allow, expression)
    }

    pub(crate) fn from_rule(action: Action, expression: &Expression) -> Result<Self> {
        let name = format!("{}:{expression}", action.name());
        if expression.program().text().is_empty() {
            bail!(
                BadArgument,
                "{name} has no expression; give one in quotes, as in '{name}udp src port 123'"
            );
        }
        let rule = serde_json::json!(Rule { action, expression: expression.clone() });
        Self::named(&name, format!("{HEADER}{rule}").as_bytes())
    }

    pub(crate) fn rule(&self) -> Option<Rule> {
        Rule::parse(self.bytes())?.ok()
    }
}

impl Rule {
    /// `None` if the bytes are of some other kind.
    pub fn parse(bytes: &[u8]) -> Option<Result<Self>> {
        let damaged = |why| Error::new(ErrorKind::BadFile, format!("damaged rule: {why}"));
        Some(serde_json::from_slice(bytes.strip_prefix(HEADER.as_bytes())?).map_err(damaged))
    }

    /// `frags` says whether Linux has multi-buffer frames, and `is_chained` whether a wrapper will
    /// call the program.
    pub fn generate(&self, frags: bool, is_chained: bool) -> Result<xdplane_object::Object> {
        let (program, action) = (self.expression.program(), self.action);
        let matched = match action {
            Action::Drop => xdp::DROP,
            Action::Allow if is_chained => Member::ALLOW,
            Action::Allow => xdp::PASS,
        };
        let Translation { insns, origins } = program
            .translate_returning(Context::Xdp { frags }, matched, xdp::PASS)
            .map_err(|error| Error::of_expression(program.text(), &error))?;
        let (name, lines) = (&function_name(action, program.text()), &program.listing());
        Ok(Generated { name, frags, insns, file: name, lines, origins: &origins }.into())
    }
}

/// Such as `drop_udp_src_port_123`. A checksum stands in for any characters that a name cannot have,
/// so that a rule's name does not depend on which other rules there are.
fn function_name(action: Action, text: &str) -> String {
    const LONGEST: usize = 48;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut name = Vec::from_iter([action.name()].into_iter().chain(words)).join("_");
    let is_plain = |it: char| it.is_ascii_alphanumeric() || " ./".contains(it);
    if name.len() > LONGEST || !text.chars().all(is_plain) {
        let sum = text.bytes().fold(0_u16, |sum, it| sum.wrapping_mul(31).wrapping_add(it.into()));
        name.truncate(LONGEST);
        name = format!("{}_{sum:04x}", name.trim_end_matches('_'));
    }
    name
}
