//! Inlines the usual case of the tc helpers that use the packet's [`SkbFields`].

use std::mem::offset_of;

use xdplane_abi::helper::Intrinsic;
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::{Errno, verdict};
use xdplane_maps::{Destination, Target};

use super::Context;
use super::inline_packet_helpers::{widest_access, zero};
use super::inline_redirects::to_interface;
use crate::ir::{Block, Builder, CallSite, Fact, Field, Function, Operand, Space, Value};
use crate::isa::Cond;
use crate::runtime::helpers::tc::fields::{OTHER_HOST, level};
use crate::runtime::helpers::tc::resize::{self, Encapsulation, flag};
use crate::runtime::skb::headers::{ETHERNET, IPV4, IPV6, ip_header_len};
use crate::runtime::skb::tunnel::{self, key};
use crate::runtime::skb::{Hash, SkbFields, TunnelKey, Vlan};

/// The offset and the size of a part of [`SkbFields`].
type Part = (usize, u32);

const PROTOCOL: Part = (offset_of!(SkbFields, protocol), 2);
const PACKET_TYPE: Part = (offset_of!(SkbFields, packet_type), 1);
const NETWORK: Part = (offset_of!(SkbFields, network), 4);
const TRANSPORT: Part = (offset_of!(SkbFields, transport), 4);
const IS_ENCAPSULATED: Part = (offset_of!(SkbFields, is_encapsulated), 1);
const VERIFIED_CHECKSUMS: Part = (offset_of!(SkbFields, verified_checksums), 1);
const HAS_NEIGHBOUR: Part = (offset_of!(SkbFields, neighbour.is_given), 1);
const HASH_KIND: Part = (offset_of!(SkbFields, hash), 4);
const HASH: Part = (HASH_KIND.0 + 4, 4);

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    function.replace_calls(|site @ CallSite { b, args, call }| match call.helper.intrinsic? {
        Intrinsic::RedirectNeighbour if site.constant(2)? == 0 && site.constant(3)? == 0 => {
            with_fields(site, |skb| {
                skb.set(HAS_NEIGHBOUR, b.constant(0));
                to_interface(
                    site,
                    Target::new(Destination::Neighbour(0)).0,
                    verdict::tc::REDIRECT as u64,
                )
            })
        }
        _ if call.facts.first() != Some(&Fact::Context) => None,
        Intrinsic::GetHash => with_fields(site, |skb| {
            skb.require(Cond::Eq, skb.get(HASH_KIND), Hash::IS);
            skb.get(HASH)
        }),
        Intrinsic::SetHash => with_fields(site, |skb| skb.set_hash(Hash::IS, args[1])),
        Intrinsic::ClearHash => with_fields(site, |skb| skb.set_hash(Hash::NONE, b.constant(0))),
        Intrinsic::ChangeType => with_fields(site, |skb| {
            skb.require(Cond::Le, args[1], OTHER_HOST);
            skb.set(PACKET_TYPE, args[1]);
            skb.show(sk_buff::PKT_TYPE, args[1]);
            b.constant(0)
        }),
        Intrinsic::CsumLevel => {
            let operation = site.constant(1).filter(|&it| it <= level::RESET)?;
            with_fields(site, |skb| skb.checksum_level(operation))
        }
        Intrinsic::SetTunnelKey => {
            let is_usable = |size: &u32| key::SIZES.contains(size) && site.can_load(1, *size);
            let words = site.load_words(1, 0, site.buffer_size(1).filter(is_usable)?);
            with_fields(site, |skb| skb.set_tunnel_key(words, args[3]))
        }
        Intrinsic::AdjustRoom => {
            let room = Room::of(site.constant(2)?, site.constant(3)?)?;
            with_fields(site, |skb| room.adjust(skb, args[1], widest_access(context)))
        }
        _ => None,
    });
}

/// The running packet's fields.
#[derive(Clone, Copy)]
struct Skb<'a> {
    b: &'a Builder,
    fields: Value,
    /// Calls the helper instead. Nothing may have been changed by then.
    unusual: Block,
}

fn with_fields(site: CallSite<'_>, usual: impl FnOnce(Skb<'_>) -> Value) -> Option<Value> {
    let b = site.b;
    Some(site.with_fast_result(|unusual| {
        // They are outside the arena, so only this test confines the accesses.
        let index = b.read(Field::Packet);
        b.guard(b.compare(Cond::Lt, index, b.read(Field::SkbFieldsLen)), unusual);
        let fields = b.add(b.read(Field::SkbFields), b.mul(index, size_of::<SkbFields>() as u64));
        usual(Skb { b, fields, unusual })
    }))
}

impl Skb<'_> {
    fn get(self, (offset, size): Part) -> Value {
        self.b.load(Space::Host, (self.fields, offset as i32), size)
    }

    fn set(self, (offset, size): Part, value: Value) {
        self.b.store(Space::Host, (self.fields, offset as i32), size, value);
    }

    /// Brings a field of the context up to date.
    fn show(self, offset: u32, value: Value) {
        self.b.store(Space::Context, self.b.in_image(offset), 4, value);
    }

    fn require(self, cond: Cond, left: Value, right: impl Operand) {
        self.b.guard(self.b.compare(cond, left, right), self.unusual);
    }

    fn set_protocol(self, protocol: u16) {
        self.set(PROTOCOL, self.b.constant(u32::from(protocol)));
        self.show(sk_buff::PROTOCOL, self.b.constant(u32::from(protocol.to_be())));
    }

    fn set_hash(self, kind: u32, hash: Value) -> Value {
        self.set(HASH_KIND, self.b.constant(kind));
        self.set(HASH, hash);
        self.show(sk_buff::HASH, hash);
        self.b.constant(0)
    }

    fn checksum_level(self, operation: u64) -> Value {
        let (b, count) = (self.b, self.get(VERIFIED_CHECKSUMS));
        let new = match operation {
            level::QUERY => return b.select(count, b.sub(count, 1), Errno::EACCES.negated()),
            level::INCREASE => b.min(b.add(count, 1), u32::from(level::MOST)),
            level::DECREASE => b.sub(b.max(count, 1), 1),
            _ => b.constant(0),
        };
        self.set(VERIFIED_CHECKSUMS, new);
        b.constant(0)
    }

    fn set_tunnel_key(self, mut words: Vec<Value>, flags: Value) -> Value {
        let b = self.b;
        words.resize(TunnelKey::WORDS, b.constant(0));
        let field = |at: u32, bits| b.truncate(b.shr(words[at as usize / 8], 8 * (at % 8)), bits);
        let is_ipv6 = b.and(flags, u32::from(tunnel::flag::IPV6));
        let stray_label = b.select(is_ipv6, 0, field(key::LABEL, 32));
        self.require(Cond::Le, flags, u32::from(tunnel::flag::ALL));
        self.require(Cond::Eq, b.or(field(key::FLAGS, 16), stray_label), 0);
        let state = b.or(b.shl(flags, TunnelKey::FLAGS_SHIFT), TunnelKey::IS_SET);
        words[TunnelKey::WORDS - 1] = b.or(words[TunnelKey::WORDS - 1], state);
        let offsets = (offset_of!(SkbFields, tunnel.words)..).step_by(8);
        offsets.zip(words).for_each(|(offset, word)| self.set((offset, 8), word));
        b.constant(0)
    }
}

/// What the mode and the flags of `bpf_skb_adjust_room` ask for.
struct Room {
    is_after_network: bool,
    flags: u64,
    inner: Option<u16>,
    outer: Option<Encapsulation>,
}

impl Room {
    fn of(mode: u64, flags: u64) -> Option<Self> {
        let is_valid = mode <= u64::from(resize::AFTER_LINK) && flags & !flag::ALL == 0;
        let (inner, outer) = (resize::inner_protocol(flags).ok()?, Encapsulation::of(flags).ok()?);
        let is_after_network = mode == u64::from(resize::AFTER_NETWORK);
        is_valid.then_some(Self { is_after_network, flags, inner, outer })
    }

    /// For an IP packet that is in one piece, has no metadata, and has kept its link header.
    fn adjust(&self, skb @ Skb { b, unusual, .. }: Skb<'_>, change: Value, widest: u32) -> Value {
        let unusual_parts =
            [b.read(Field::Metadata), b.read(Field::Fragments), skb.get(IS_ENCAPSULATED)];
        let other_network = b.xor(skb.get(NETWORK), ETHERNET);
        skb.require(
            Cond::Eq,
            unusual_parts.into_iter().fold(other_network, |a, it| b.or(a, it)),
            0,
        );
        let (protocol, done) = (skb.get(PROTOCOL), b.block());
        let change = b.sign_extend(change, 32);
        for (ip, header) in [IPV4, IPV6].into_iter().filter_map(|ip| Some((ip, ip_header_len(ip)?)))
        {
            let other = if ip == IPV6 { unusual } else { b.block() };
            b.guard(b.compare(Cond::Eq, protocol, u32::from(ip)), other);
            self.resize(skb, header, change, widest);
            b.jump(done);
            b.enter(other);
        }
        b.enter(done);
        if self.flags & flag::KEEP_CHECKSUM == 0 {
            skb.set(VERIFIED_CHECKSUMS, b.constant(0));
        }
        skb.show(sk_buff::LEN, b.sub(b.read(Field::End), b.read(Field::Data)));
        b.constant(0)
    }

    fn resize(&self, skb @ Skb { b, .. }: Skb<'_>, header: u32, change: Value, widest: u32) {
        let (data, grows, done) = (b.read(Field::Data), b.block(), b.block());
        let (new, at) = (b.sub(data, change), ETHERNET + header * u32::from(self.is_after_network));
        let size = b.sub(b.read(Field::End), new);
        let move_headers = || {
            b.store_words(Space::Packet, new, at, &b.load_words(Space::Packet, (data, 0), at));
            b.write(Field::Data, new);
        };
        b.guard(b.compare(Cond::SignedLt, change, 0), grows);
        let left = self.inner.and_then(ip_header_len).unwrap_or(header);
        skb.require(Cond::Eq, b.constant(self.flags & !flag::FOR_SHRINKING), 0);
        skb.require(Cond::SignedGe, change, -i64::from(resize::MAX_CHANGE));
        skb.require(Cond::SignedGe, size, at.max(ETHERNET + left));
        move_headers();
        self.inner.inspect(|&inner| skb.set_protocol(inner));
        b.jump(done);

        b.enter(grows);
        skb.require(Cond::Eq, b.constant(u32::from(self.inner.is_some())), 0);
        skb.require(Cond::Le, change, resize::MAX_CHANGE);
        skb.require(Cond::Ge, change, self.outer.map_or(0, |outer| outer.inner_link));
        skb.require(Cond::Le, size, resize::MAX_LEN);
        skb.require(Cond::Le, b.add(data, at), b.read(Field::End));
        skb.require(Cond::SignedGe, new, b.add(b.read(Field::Head), Vlan::BYTES));
        move_headers();
        zero(b, b.add(new, at), change, widest);
        if let Some(Encapsulation { protocol, transport, .. }) = self.outer {
            skb.set_protocol(protocol);
            skb.set(IS_ENCAPSULATED, b.constant(1));
            skb.set(TRANSPORT, b.constant(transport.map_or(0, |header| ETHERNET + header)));
        }
        b.jump(done);
        b.enter(done);
    }
}
