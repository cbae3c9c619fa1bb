//! Every workload, in the order of the report.

use anyhow::Result;
use fastrand::Rng;

use super::{Workload, builtin, corpus, own, rules, synproxy, tc};
use crate::peers::clang::Cpu::{V1, V3};
use crate::peers::group::Group::{self, BuiltIns, Helpers, Loops, Programs, Tc};

type Make = fn(&mut Rng) -> Result<Workload>;

pub struct WorkloadSpec {
    pub name: &'static str,
    pub group: Group,
    make: Make,
}

const fn spec(name: &'static str, group: Group, make: Make) -> WorkloadSpec {
    WorkloadSpec { name, group, make }
}

pub const WORKLOADS: &[WorkloadSpec] = &[
    spec("count", BuiltIns, builtin::count),
    spec("bounce", BuiltIns, builtin::bounce),
    spec("flows-64k", BuiltIns, builtin::flows_64k),
    spec("flows-1m", BuiltIns, builtin::flows_1m),
    spec("count-cold", BuiltIns, builtin::count_cold),
    spec("mix32-v1", Loops, |rng| own::mix32(rng, V1)),
    spec("mix32-v3", Loops, |rng| own::mix32(rng, V3)),
    spec("udp-checksum-v1", Loops, |rng| own::udp_checksum(rng, V1)),
    spec("udp-checksum-v3", Loops, |rng| own::udp_checksum(rng, V3)),
    spec("hash-name-v1", Loops, |rng| own::hash_name(rng, V1)),
    spec("hash-name-v3", Loops, |rng| own::hash_name(rng, V3)),
    spec("find-word-v1", Loops, |rng| own::find_word(rng, V1)),
    spec("find-word-v3", Loops, |rng| own::find_word(rng, V3)),
    spec("copy-bytes-v1", Loops, |rng| own::copy_bytes(rng, V1)),
    spec("copy-bytes-v3", Loops, |rng| own::copy_bytes(rng, V3)),
    spec("csum-diff", Helpers, own::csum_diff),
    spec("load-bytes", Helpers, own::load_bytes),
    spec("reserve", Helpers, own::reserve),
    spec("wide-key", Helpers, own::wide_key),
    spec("churn", Helpers, own::churn),
    spec("update", Helpers, own::update),
    spec("block", Programs, builtin::block),
    spec("tunnel", Programs, corpus::tunnel),
    spec("balancer", Programs, corpus::balancer),
    spec("synproxy", Programs, synproxy::synproxy),
    spec("firewall", Programs, corpus::firewall),
    spec("xdp-filter", Programs, corpus::xdp_filter),
    spec("rules-v1", Programs, |rng| rules::rules(rng, V1)),
    spec("rules-v3", Programs, |rng| rules::rules(rng, V3)),
    spec("l4lb", Tc, tc::l4lb),
    spec("cls-redirect", Tc, tc::cls_redirect),
];

impl WorkloadSpec {
    /// The seed is fixed, so that every run gets the same workload.
    pub fn make(&self) -> Result<Workload> {
        Ok(Workload { name: self.name, ..(self.make)(&mut Rng::with_seed(1))? })
    }
}
