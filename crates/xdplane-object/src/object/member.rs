//! The programs that an object was joined from. In a chain `member:name` always names a map, a
//! global or a program, and so does `name` if only one member has it.

use std::ops::Range;

use xdplane_abi::Hook;
use xdplane_abi::verdict::xdp;

use crate::{Object, value};

const MAX_LISTED: usize = 20;

/// One of the programs that an object was joined from. Those that came as one
/// [`Part`](crate::chain::Part) have the same maps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// Its function's name; for the second of that name `name#2`, and so on.
    pub name: String,
    /// What messages call its object.
    pub source: String,
    /// Its place in the order that the programs were given.
    pub position: usize,
    /// Where it runs. A `cgroup_skb` program has the default.
    pub hook: Hook,
    /// Its priority and chain-call actions.
    pub config: RunConfig,
    /// The key of its [`Counts`](crate::chain::Counts) in the map of counters.
    pub slot: u32,
    /// Its index in [`Object::programs`].
    pub program: usize,
    /// All the programs that came from its object.
    pub programs: Range<usize>,
    /// The indices of its maps. One that is pinned by name may be other members' too.
    pub maps: Vec<usize>,
    /// Its object's licence.
    pub license: String,
    /// Present if it was put in front of programs that were running already.
    pub added: Option<Added>,
    /// Whether it may return [`ALLOW`](Self::ALLOW).
    pub is_allow: bool,
}

/// What is special about a member that was added. Such members run first, the latest of them before
/// the others.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub struct Added {
    /// The value of `bpf_ktime_get_ns` from which packets no longer meet it.
    pub until: Option<u64>,
}

/// A set of the five return codes that Linux knows: code `n` is bit `n`.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub struct Actions(pub u8);

impl Actions {
    /// The codes, in order.
    pub fn codes(self) -> impl Iterator<Item = u32> {
        (0..xdp::NAMES.len() as u32).filter(move |code| self.0 >> code & 1 == 1)
    }
}

/// How a program takes part in a chain.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub struct RunConfig {
    /// Lower numbers run first.
    pub priority: u32,
    /// The verdicts after which the next program runs.
    pub actions: Actions,
}

impl Default for RunConfig {
    fn default() -> Self {
        RunConfig { priority: 50, actions: Actions(1 << xdp::PASS) }
    }
}

impl Member {
    /// The code with which an `allow` rule tells the wrapper to pass a packet and end the chain.
    pub const ALLOW: u32 = 0x100 | xdp::PASS;

    /// The time at which it expires, as [`Added::until`] gives it.
    pub fn until(&self) -> Option<u64> {
        self.added?.until
    }

    /// The name of one of its maps, globals or programs, as its own object has it.
    pub fn plain<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix(':')).unwrap_or(name)
    }

    /// The name of one of its maps, globals or programs that no other member's can have.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}:{}", self.name, self.plain(name))
    }

    /// The name of its function.
    pub fn function(&self) -> &str {
        self.name.split('#').next().unwrap_or_default()
    }
}

impl Object {
    /// The members before the tc programs, which run as one program.
    pub fn chain(&self) -> &[Member] {
        &self.members[..self.members.partition_point(|member| !member.hook.is_tc())]
    }

    /// Whether the [`chain`](Self::chain) needs a wrapper to run.
    pub fn is_chain(&self) -> bool {
        self.chain().len() > 1 || self.chain().iter().any(|member| member.added.is_some())
    }

    /// The tc programs among the members: those for ingress, then those for egress.
    pub fn tc_members(&self) -> &[Member] {
        &self.members[self.chain().len()..]
    }

    /// Says so if `name` is ambiguous because several members have it. `known` has all of its kind.
    pub fn ambiguity<'a>(
        &self,
        kind: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        let is_meant = |known: &&str| self.split_name(known).is_some_and(|(_, rest)| rest == name);
        let meant: Vec<_> = known.filter(is_meant).collect();
        (!meant.is_empty()).then(|| {
            let choices = value::list(meant.into_iter(), MAX_LISTED);
            format!("several programs of the chain have a {kind} `{name}`; say which: {choices}")
        })
    }

    /// The member that a qualified name starts with, and the rest.
    pub(crate) fn split_name<'a>(&self, name: &'a str) -> Option<(&Member, &'a str)> {
        let (member, rest) = name.split_once(':')?;
        Some((self.members.iter().find(|known| known.name == member)?, rest))
    }
}
