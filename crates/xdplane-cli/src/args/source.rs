//! The options that say where packets come from.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args, ValueHint};
use xdplane::replay::{Input, Traffic};

use super::filter::FilterArgs;
use super::{Captures, values};

#[derive(Args)]
#[command(next_help_heading = "Source")]
#[command(group(ArgGroup::new("source").required(true).args(["read", "generate"])))]
pub struct SourceArgs {
    /// Read pcap or pcapng files, which may be compressed; - is standard input. Several files after
    /// one -r run in order of time, and repeated -r options run in the order given
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub read: Vec<Captures>,

    #[command(flatten)]
    directions: DirectionArgs,

    #[command(flatten)]
    pub filter: FilterArgs,

    /// Generate N packets, such as 1000, 10k, 10M or 1G
    #[arg(long, value_name = "N", value_parser = values::count, conflicts_with = "read")]
    generate: Option<u64>,

    /// Go through the input N times, with later timestamps on each pass
    #[arg(long = "loop", value_name = "N", default_value = "1")]
    #[arg(value_parser = values::positive::<u64>)]
    passes: u64,

    #[command(flatten)]
    traffic: TrafficArgs,
}

#[derive(Args)]
#[group(skip)]
pub struct DirectionArgs {
    /// Also run the packets that the capture marks as sent, which XDP never sees
    #[arg(long, requires = "read")]
    outgoing: bool,

    /// Take packets from this IP address, prefix or MAC address as outgoing and all others as
    /// incoming, where the capture marks no direction (repeatable)
    #[arg(long, value_name = "PREFIX|MAC", value_delimiter = ',', conflicts_with = "outgoing")]
    local: Vec<String>,
}

impl DirectionArgs {
    pub fn apply(&self, input: Input) -> Result<Input> {
        let input = if self.outgoing { input.both_directions() } else { input };
        self.local.iter().try_fold(input, |input, source| input.local(source)).context("--local")
    }
}

#[derive(Args)]
#[command(next_help_heading = "Generator")]
pub struct TrafficArgs {
    /// Frame lengths: 64, 64-1514 or imix [default: imix]
    #[arg(long, value_name = "BYTES", conflicts_with = "read")]
    size: Option<String>,

    /// Weights of tcp, udp, icmp and arp; percentages of ipv6 and vlan
    /// [default: tcp=60,udp=35,icmp=4,arp=1,ipv6=20,vlan=10]
    #[arg(long, value_name = "LIST", conflicts_with = "read")]
    mix: Option<String>,

    /// The number of distinct 5-tuples [default: 1000]
    #[arg(long, value_name = "N", value_parser = values::count, conflicts_with = "read")]
    flows: Option<u64>,

    /// The time between timestamps, which does not slow the run [default: 1us]
    #[arg(long, value_name = "TIME", value_parser = values::duration, conflicts_with = "read")]
    interval: Option<Duration>,
}

impl SourceArgs {
    /// Whether there is a capture or a generator.
    pub fn is_given(&self) -> bool {
        !self.read.is_empty() || self.generate.is_some()
    }

    /// Without a source, generates enough packets to include every flow.
    pub fn open_or_generate(&self, seed: u64) -> Result<Input> {
        if self.is_given() {
            return self.open(seed, || false);
        }
        let packets = self.traffic.flows.unwrap_or(0).max(4096);
        let input = Input::generate(&self.traffic.describe(seed), packets)?;
        self.shape(input)
    }

    /// Whether any of these options was given.
    pub fn is_used(&self) -> bool {
        let TrafficArgs { size, mix, flows, interval } = &self.traffic;
        let shapes = size.is_some() || mix.is_some() || flows.is_some() || interval.is_some();
        let chooses = self.has_local() || self.filter.text().is_some();
        self.is_given() || self.passes > 1 || shapes || chooses
    }

    pub fn has_local(&self) -> bool {
        !self.directions.local.is_empty()
    }

    /// `stop` is polled while a pipe has not sent anything yet.
    pub fn open(&self, seed: u64, stop: impl Fn() -> bool) -> Result<Input> {
        let input = match &self.read[..] {
            [] => Input::generate(&self.traffic.describe(seed), self.generate.unwrap_or(0))?,
            sets => Input::open_sets(sets, stop)?,
        };
        self.shape(input)
    }

    fn shape(&self, input: Input) -> Result<Input> {
        self.filter.apply(self.directions.apply(input)?)?.repeat(self.passes).context("--loop")
    }
}

impl TrafficArgs {
    pub fn describe(&self, seed: u64) -> Traffic {
        let traffic = Traffic::new().seed(seed);
        let traffic = self.size.as_deref().into_iter().fold(traffic, Traffic::size);
        let traffic = self.mix.as_deref().into_iter().fold(traffic, Traffic::mix);
        let traffic = self.flows.into_iter().fold(traffic, Traffic::flows);
        self.interval.into_iter().fold(traffic, Traffic::interval)
    }
}
