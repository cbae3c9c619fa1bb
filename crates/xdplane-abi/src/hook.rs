//! The places on an interface where programs run.

use std::fmt;
use std::str::FromStr;

/// Where on an interface a program runs. An incoming packet meets the hooks in this order.
///
/// It displays and parses as `xdp`, `tc-ingress` or `tc-egress`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Hook {
    /// XDP, which sees incoming packets first.
    #[default]
    Xdp,
    /// tc ingress, which sees the incoming packets that XDP passes.
    TcIngress,
    /// tc egress, which sees outgoing packets.
    TcEgress,
}

impl Hook {
    /// Whether it runs tc programs.
    pub fn is_tc(self) -> bool {
        self != Self::Xdp
    }

    /// Whether it sees outgoing packets.
    pub fn is_egress(self) -> bool {
        self == Self::TcEgress
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Xdp => "xdp",
            Self::TcIngress => "tc-ingress",
            Self::TcEgress => "tc-egress",
        })
    }
}

impl FromStr for Hook {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = [Self::Xdp, Self::TcIngress, Self::TcEgress].into_iter();
        all.find(|hook| hook.to_string() == text)
            .ok_or_else(|| format!("`{text}` is not a hook; give tc-ingress, tc-egress or xdp"))
    }
}
