//! The options for packets on real interfaces.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use xdplane::attach::Mode;
use xdplane::live::{Pass, Plane, PlaneBuilder};

use super::filter::FilterArgs;
use super::target::ModeName;
use super::{EngineArgs, Keep, MetricArgs, values};

pub const CAPTURE_ABOUT: &str = "\
Write an interface's packets to a file, by direct receive

Captured packets DO NOT REACH THE HOST. Unlike tcpdump, this command takes them away, so it needs \
--exclusive on an interface that has an address. To keep the host reachable, capture only some \
queues, or give a program: the packets that it passes go to the host, and the rest are captured.";

pub const CAPTURE_EXAMPLES: &str = "\
Examples:
  xdplane capture -i eth1 -w all.pcapng --duration 10s
  xdplane capture -i eth0 --queue 3 -c 1M -w steered.pcap
  xdplane capture filter.o -i eth0 -w dropped.pcap";

#[derive(Args)]
#[command(next_help_heading = "Interfaces")]
pub struct LiveArgs {
    /// Receive packets from this interface (repeatable). With -r or --generate, send the packets
    /// out of it instead
    #[arg(short, long = "interface", value_name = "IFACE")]
    pub interfaces: Vec<String>,

    /// Where the engine sends packets that get PASS: to the host, nowhere, or out of an interface
    #[arg(long, value_name = "host|drop|IFACE", value_parser = pass)]
    pub pass: Option<Pass>,

    /// Send no more than N packets a second
    #[arg(long, value_name = "N", value_parser = values::positive::<u64>)]
    pub rate: Option<u64>,

    /// Serve Prometheus metrics at HOST:PORT, or at PORT on the loopback address
    #[arg(long, value_name = "ADDRESS", value_parser = values::address, conflicts_with_all = ["read", "generate"])]
    pub metrics: Option<SocketAddr>,

    #[command(flatten)]
    pub exported: MetricArgs,

    /// In the kernel, share the maps that are pinned by name through this directory of a BPF file
    /// system [default: they are not shared]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with_all = ["read", "generate"])]
    pub pin_dir: Option<PathBuf>,

    /// Pin the programs as attach does, replacing any that are pinned already, and leave them
    /// attached when this command exits
    #[arg(long, conflicts_with_all = ["read", "generate", "count", "dump_maps"])]
    pub persist: bool,

    /// Allow programs that pass none of the interface's traffic to the host
    #[arg(long)]
    pub exclusive: bool,

    #[command(flatten)]
    pub ports: PortArgs,
}

pub(super) fn pass(text: &str) -> Result<Pass, String> {
    Ok(match text {
        "host" => Pass::Host,
        "drop" => Pass::Drop,
        name => Pass::Interface(name.into()),
    })
}

#[derive(Args)]
#[command(next_help_heading = "AF_XDP")]
pub struct PortArgs {
    /// How to attach: native or generic for XDP programs, tcx or clsact for tc programs. Each kind
    /// otherwise gets the first of the two that works
    #[arg(long, value_enum, default_value_t = ModeName::Auto)]
    mode: ModeName,

    /// Put the interface in promiscuous mode; capture, forward and --pass IFACE always do
    #[arg(long)]
    pub promiscuous: bool,

    /// Require zero-copy mode [default: use it if the driver supports it]
    #[arg(long, conflicts_with = "copy")]
    zero_copy: bool,

    /// Use copy mode, even if the driver supports zero-copy
    #[arg(long)]
    copy: bool,

    /// Busy-poll the driver from the workers, which then never sleep
    #[arg(long)]
    busy_poll: bool,

    /// Put the UMEM in transparent huge pages
    #[arg(long)]
    huge_pages: bool,

    /// The size of a UMEM frame, from 2048 to 4096, of which 256 bytes are headroom [default: 4096]
    #[arg(long, value_name = "BYTES", value_parser = values::positive::<u32>)]
    frame_size: Option<u32>,

    /// Use unaligned chunks, so that the frame size need not be a power of two
    #[arg(long)]
    unaligned: bool,

    /// Allow a packet to span several frames [default: if the MTU needs it]
    #[arg(long)]
    multi_buffer: bool,

    /// The number of descriptors in each receive and transmit ring [default: 2048, or fewer with
    /// very many queues]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>)]
    ring_size: Option<u32>,

    /// Pin the workers to these CPUs in order, such as 2,3 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    cpus: Vec<usize>,
}

impl PortArgs {
    pub fn mode(&self) -> Option<Mode> {
        self.mode.forced()
    }

    /// The first option that was given and that applies only to AF_XDP.
    pub fn only_for_sockets(&self) -> Option<&'static str> {
        let given = [
            ("--zero-copy", self.zero_copy),
            ("--copy", self.copy),
            ("--busy-poll", self.busy_poll),
            ("--huge-pages", self.huge_pages),
            ("--frame-size", self.frame_size.is_some()),
            ("--unaligned", self.unaligned),
            ("--multi-buffer", self.multi_buffer),
            ("--ring-size", self.ring_size.is_some()),
            ("--cpus", !self.cpus.is_empty()),
        ];
        given.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }

    pub fn plane(&self, interfaces: &[String]) -> PlaneBuilder {
        let mut plane = interfaces.iter().fold(Plane::builder(), PlaneBuilder::interface);
        plane =
            plane.busy_poll(self.busy_poll).huge_pages(self.huge_pages).unaligned(self.unaligned);
        plane = self.frame_size.into_iter().fold(plane, PlaneBuilder::frame_size);
        plane = self.ring_size.into_iter().fold(plane, PlaneBuilder::ring_size);
        plane = self.mode().into_iter().fold(plane, PlaneBuilder::mode);
        if self.zero_copy || self.copy {
            plane = plane.zero_copy(self.zero_copy);
        }
        if self.multi_buffer {
            plane = plane.multi_buffer(true);
        }
        plane.promiscuous(self.promiscuous).cpus(self.cpus.iter().copied())
    }
}

// Here `--queue` chooses real queues, so the option for a replay gives up that name.
#[derive(Args)]
#[command(mut_arg("queue", |option| option.long("replay-queue").hide(true)))]
pub struct CaptureArgs {
    /// A program or chain that selects the packets: those that it passes go to the host, and the
    /// rest are captured
    #[arg(value_name = "PROG", value_hint = ValueHint::FilePath)]
    pub programs: Vec<OsString>,

    /// The interface to capture from (repeatable)
    #[arg(short, long = "interface", value_name = "IFACE", required = true)]
    pub interfaces: Vec<String>,

    /// The file to write: .pcap or .pcapng, optionally with .gz; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub write: PathBuf,

    /// Capture only these queues, such as 0,3, and leave the others to the host [default: all]
    #[arg(long = "queue", value_name = "LIST", value_delimiter = ',')]
    pub queues: Vec<u32>,

    /// Capture the packets that get these verdicts; other verdicts take effect as usual
    #[arg(long, value_name = "LIST", default_value = "aborted,drop,tx,redirect")]
    #[arg(value_enum, value_delimiter = ',', ignore_case = true)]
    pub keep: Vec<Keep>,

    #[command(flatten)]
    pub filter: FilterArgs,

    /// Allow the capture to take all traffic away from a host that has an address on the interface
    #[arg(long)]
    pub exclusive: bool,

    /// Stop after writing N packets
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub count: Option<u64>,

    /// Stop after this much time, such as 10s, 500ms or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,

    /// Print the summary as one JSON object
    #[arg(long)]
    pub json: bool,

    /// Serve Prometheus metrics at HOST:PORT, or at PORT on the loopback address
    #[arg(long, value_name = "ADDRESS", value_parser = values::address)]
    pub metrics: Option<SocketAddr>,

    #[command(flatten)]
    pub exported: MetricArgs,

    #[command(flatten)]
    pub ports: PortArgs,

    #[command(flatten)]
    pub engine: EngineArgs,
}
