//! A few thousand templates that stand for any number of flows.
//!
//! The generator emits them in order, pass after pass. With few flows, each has several
//! templates and all passes are alike. With many, a template stands for a new flow on each pass until
//! all have appeared. A flow's number maps one-to-one to its pair of addresses, which is why the
//! count of distinct flows is exact, even for ICMP, with nothing stored for each.

use super::flow::{Flow, Protocol, Shape};
use super::random::Random;
use super::template::Template;
use super::{Mix, Size, TrafficError};

const MIN_TEMPLATES: u32 = 4096;
const FRAME_ALIGNMENT: u32 = 64;

/// 10.0.0.0/8, private.
const CLIENTS: u32 = 0x0a00_0000;
const CLIENT_BITS: u32 = 24;
/// 198.18.0.0/16, set aside for benchmarks.
const SERVERS: u32 = 0xc612_0000;

pub(super) struct TemplateSet {
    pub templates: Vec<Template>,
    /// The packets of one pass. A subset has fewer templates than that.
    pub pass_len: u64,
    /// After this many passes the packets repeat.
    pub passes: u32,
    /// The room that the frames of one pass take.
    pub pass_bytes: u32,
    pub plan: AddressPlan,
}

impl TemplateSet {
    /// Where the mix has headers that the size cannot hold, those flows fall back to IPv4.
    pub fn new(size: Size, mix: &Mix, flows: u32, seed: u64) -> Self {
        let random = &mut Random::new(seed);
        let counts = Counts::new(mix, flows);
        let mut first_flows = first_flows(mix, size, counts.flows, random);
        let mut lens = size.draw(counts.ip, random).into_iter();
        let plan = AddressPlan { flows, flows_per_pass: counts.flows, key: random.u32() };
        let (zeros, mut packet) = (vec![0; size.max().into()], Vec::new());
        let mut templates = Vec::new();
        for turn in counts.packet_order(random) {
            let (flow, number, len) = match turn {
                Some(number) => (&mut first_flows[number as usize], number, lens.next()),
                None => {
                    (&mut Flow::new(Shape::ARP, random), random.below(counts.flows.max(1)), None)
                }
            };
            let len = len.unwrap_or(size.min()).max(flow.shape.headers_len());
            packet.clear();
            flow.write_next(len, &zeros, random, &mut packet);
            let mut template = Template::new(&packet, len, flow, number, templates.len() as u16);
            template.set_addresses(plan.addresses(&template, 0));
            templates.push(template);
        }
        let passes = if counts.flows == 0 { 1 } else { flows.div_ceil(counts.flows) };
        let (pass_len, pass_bytes) = (templates.len() as u64, lay_out(&mut templates));
        Self { templates, pass_len, passes, pass_bytes, plan }
    }

    /// The templates that `wanted` chooses by their headers.
    pub fn part(&self, wanted: impl Fn(&[u8]) -> bool) -> Self {
        let chosen = self.templates.iter().filter(|template| wanted(&template.headers));
        let mut templates: Vec<_> = chosen.cloned().collect();
        Self { pass_bytes: lay_out(&mut templates), templates, ..*self }
    }
}

/// Gives each template its offset, and returns the room that all take.
fn lay_out(templates: &mut [Template]) -> u32 {
    templates.iter_mut().fold(0, |offset, template| {
        template.offset = offset;
        offset + u32::from(template.len).next_multiple_of(FRAME_ALIGNMENT)
    })
}

/// Maps flows to addresses.
#[derive(Clone, Copy)]
pub(super) struct AddressPlan {
    flows: u32,
    flows_per_pass: u32,
    key: u32,
}

impl AddressPlan {
    /// The source and the destination that `template` has on a pass.
    #[inline]
    pub fn addresses(&self, template: &Template, pass: u32) -> (u32, u32) {
        let flow = u64::from(pass) * u64::from(self.flows_per_pass) + u64::from(template.flow);
        // The last pass may run out of new flows; its spare templates repeat their first.
        let flow = if flow < u64::from(self.flows) { flow as u32 } else { template.flow };
        let server = SERVERS | (flow >> CLIENT_BITS) << 8 | u32::from(template.server);
        (CLIENTS | self.scatter(flow), server)
    }

    /// A permutation of the low 24 bits: xor, odd multipliers and xor-shifts can all be undone.
    #[inline]
    fn scatter(&self, flow: u32) -> u32 {
        const MASK: u32 = (1 << CLIENT_BITS) - 1;
        let bits = (flow ^ self.key).wrapping_mul(0x9e_3779) & MASK;
        let bits = (bits ^ bits >> 12).wrapping_mul(0x85_ebcb) & MASK;
        bits ^ bits >> 12
    }
}

/// What one pass holds.
struct Counts {
    flows: u32,
    /// IP packets: the same number for each flow.
    ip: u32,
    arp: u32,
}

impl Counts {
    fn new(mix: &Mix, flows: u32) -> Self {
        let (ip_weight, arp_weight) = (u64::from(mix.ip_weight()), u64::from(mix.arp));
        if ip_weight == 0 {
            return Self { flows: 0, ip: 0, arp: MIN_TEMPLATES };
        }
        let least_ip =
            (u64::from(MIN_TEMPLATES) * ip_weight).div_ceil(ip_weight + arp_weight) as u32;
        let flows = flows.min(least_ip);
        let ip = least_ip.next_multiple_of(flows);
        let arp = (u64::from(ip) * arp_weight).div_ceil(ip_weight);
        Self { flows, ip, arp: arp.min(2 * u64::from(MIN_TEMPLATES)) as u32 }
    }

    /// The flow of each packet, or `None` for ARP. Every flow has one turn before any
    /// has its next. The first round needs no shuffle, as flows are created in random order, and must
    /// have none, so that the last pass's new flows come before its repeats.
    fn packet_order(&self, random: &mut Random) -> Vec<Option<u32>> {
        let mut turns: Vec<u32> = (0..self.ip).map(|turn| turn % self.flows).collect();
        for round in turns.chunks_mut(self.flows.max(1) as usize).skip(1) {
            random.shuffle(round);
        }
        let mut turns = turns.into_iter();
        let is_ip =
            random.weighted_shuffle(self.ip + self.arp, &[(true, self.ip), (false, self.arp)]);
        is_ip.into_iter().map(|is_ip| if is_ip { turns.next() } else { None }).collect()
    }
}

fn protocols(mix: &Mix) -> [(Protocol, u32); 3] {
    [(Protocol::Tcp, mix.tcp), (Protocol::Udp, mix.udp), (Protocol::Icmp, mix.icmp)]
}

/// The flows of the first pass.
fn first_flows(mix: &Mix, size: Size, count: u32, random: &mut Random) -> Vec<Flow> {
    if count == 0 {
        return Vec::new();
    }
    let protocols = random.weighted_shuffle(count, &protocols(mix));
    let ipv6 = random.weighted_shuffle(count, &[(true, mix.ipv6), (false, 100 - mix.ipv6)]);
    let vlan = random.weighted_shuffle(count, &[(true, mix.vlan), (false, 100 - mix.vlan)]);
    let flows = protocols.into_iter().zip(ipv6).zip(vlan).map(|((protocol, ipv6), vlan)| {
        let shape = Shape { protocol, ipv6, vlan };
        Flow::new(Shape { ipv6: ipv6 && shape.headers_len() <= size.max(), ..shape }, random)
    });
    flows.collect()
}

/// Refuses a mix that the size would force away from what it says.
pub(super) fn check_fit(mix: &Mix, size: Size) -> Result<(), TrafficError> {
    for (protocol, weight) in protocols(mix) {
        let longest = Shape { protocol, ipv6: mix.ipv6 > 0, vlan: mix.vlan > 0 };
        let (needed, size) = (longest.headers_len(), size.max());
        if weight > 0 && needed > size {
            return Err(TrafficError::HeadersDoNotFit {
                headers: longest.describe(),
                needed,
                size,
            });
        }
    }
    Ok(())
}
