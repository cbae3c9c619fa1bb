//! A few thousand templates that stand for any number of flows.
//!
//! The generator deals the deck in order, lap after lap. With few flows, each has several
//! templates and all laps are alike. With many, a template stands for a new flow on each lap until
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

pub(super) struct Deck {
    pub templates: Vec<Template>,
    /// The packets of one lap. Part of a deck has fewer templates than that.
    pub lap_len: u64,
    /// After this many laps the packets repeat.
    pub laps: u32,
    /// The room that the frames of one lap take.
    pub lap_bytes: u32,
    pub plan: AddressPlan,
}

impl Deck {
    /// Where the mix has headers that the size cannot hold, those flows fall back to IPv4.
    pub fn new(size: Size, mix: &Mix, flows: u32, seed: u64) -> Self {
        let random = &mut Random::new(seed);
        let counts = Counts::new(mix, flows);
        let mut cast = cast(mix, size, counts.flows, random);
        let mut lens = size.draw(counts.ip, random).into_iter();
        let plan = AddressPlan { flows, flows_per_lap: counts.flows, key: random.u32() };
        let (zeros, mut packet) = (vec![0; size.max().into()], Vec::new());
        let mut templates = Vec::new();
        for turn in counts.running_order(random) {
            let (flow, number, len) = match turn {
                Some(number) => (&mut cast[number as usize], number, lens.next()),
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
        let laps = if counts.flows == 0 { 1 } else { flows.div_ceil(counts.flows) };
        let (lap_len, lap_bytes) = (templates.len() as u64, lay_out(&mut templates));
        Self { templates, lap_len, laps, lap_bytes, plan }
    }

    /// The templates that `wanted` chooses by their headers.
    pub fn part(&self, wanted: impl Fn(&[u8]) -> bool) -> Self {
        let chosen = self.templates.iter().filter(|template| wanted(&template.headers));
        let mut templates: Vec<_> = chosen.cloned().collect();
        Self { lap_bytes: lay_out(&mut templates), templates, ..*self }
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
    flows_per_lap: u32,
    key: u32,
}

impl AddressPlan {
    /// The source and the destination that `template` has on a lap.
    #[inline]
    pub fn addresses(&self, template: &Template, lap: u32) -> (u32, u32) {
        let flow = u64::from(lap) * u64::from(self.flows_per_lap) + u64::from(template.flow);
        // The last lap may run out of new flows; its spare templates repeat their first.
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

/// What one lap holds.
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

    /// Whose turn each packet is: a flow's, or `None` for ARP. Every flow has one turn before any
    /// has its next. The first round needs no shuffle, as flows are cast in random order, and must
    /// have none, so that the last lap's new flows come before its repeats.
    fn running_order(&self, random: &mut Random) -> Vec<Option<u32>> {
        let mut turns: Vec<u32> = (0..self.ip).map(|turn| turn % self.flows).collect();
        for round in turns.chunks_mut(self.flows.max(1) as usize).skip(1) {
            random.shuffle(round);
        }
        let mut turns = turns.into_iter();
        let is_ip = random.deal(self.ip + self.arp, &[(true, self.ip), (false, self.arp)]);
        is_ip.into_iter().map(|is_ip| if is_ip { turns.next() } else { None }).collect()
    }
}

fn protocols(mix: &Mix) -> [(Protocol, u32); 3] {
    [(Protocol::Tcp, mix.tcp), (Protocol::Udp, mix.udp), (Protocol::Icmp, mix.icmp)]
}

/// The flows of the first lap.
fn cast(mix: &Mix, size: Size, count: u32, random: &mut Random) -> Vec<Flow> {
    if count == 0 {
        return Vec::new();
    }
    let protocols = random.deal(count, &protocols(mix));
    let ipv6 = random.deal(count, &[(true, mix.ipv6), (false, 100 - mix.ipv6)]);
    let vlan = random.deal(count, &[(true, mix.vlan), (false, 100 - mix.vlan)]);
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
