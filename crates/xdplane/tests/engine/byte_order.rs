//! Text for a key, a value or a global gets the byte order that the program's code has it in.

use xdplane::spec::Spec;
use xdplane::{Backend, Engine, Verdict};

use crate::common::{assert_says, builder, compile_with, kernel};

const HEADERS: [&str; 5] =
    ["linux/if_ether.h", "linux/ip.h", "linux/ipv6.h", "linux/udp.h", "bpf/bpf_endian.h"];
const MACROS: [&str; 3] = [
    "-DFIND(key)=return bpf_map_lookup_elem(&m, key) ? XDP_DROP : XDP_PASS",
    "-DKEY(type, value)=type key = value; FIND(&key)",
    "-DPARSE=__u8 *p = DATA; if ((void *)(p + 64) > DATA_END) return XDP_ABORTED; \
     struct iphdr *ip = (void *)(p + 14); struct udphdr *udp = (void *)(ip + 1)",
];

fn source(declarations: &str, body: &str) -> String {
    format!("{declarations}\nSEC(\"xdp\") int run(struct xdp_md *ctx) {{ PARSE;\n{body}; }}")
}

fn compile(source: &str, more: &[&str]) -> Option<Vec<u8>> {
    let headers = HEADERS.into_iter().flat_map(|header| ["-include", header]);
    let flags: Vec<_> = headers.chain(MACROS).chain(["-w"]).chain(more.iter().copied()).collect();
    compile_with(source, &flags)
}

/// UDP from 192.0.2.1 port 4660 to 198.51.100.7 port 53. Its payload is 2001:db8::1.
fn packet() -> Vec<u8> {
    let ip = etherparse::PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(
        [192, 0, 2, 1],
        [198, 51, 100, 7],
        64,
    );
    let (mut frame, address) = (Vec::new(), "2001:db8::1".parse::<std::net::Ipv6Addr>().unwrap());
    ip.udp(0x1234, 53).write(&mut frame, &[&address.octets()[..], &[0; 8]].concat()).unwrap();
    frame
}

fn engine(declarations: &str, body: &str) -> Option<Engine> {
    let object = compile(&source(declarations, body), &[])?;
    Some(builder(&object).program("run").backend(Backend::Interpreter).build().unwrap())
}

/// With `key` in the map `m` the packet is dropped, and the key shows as it was written.
#[track_caller]
fn assert_matches(engine: &mut Engine, key: &str, context: &str) {
    let map = engine.map("m").unwrap();
    map.load_text("list", key).unwrap();
    assert_eq!(engine.run(packet()).unwrap().verdict(), Verdict::Drop, "{key}: {context}");
    assert_eq!(map.key_text(map.parse_key(key).unwrap()), key, "{context}");
}

#[test]
fn a_key_is_read_in_the_order_that_the_program_builds_it_in() {
    let types = "struct flow { __u32 saddr; __u16 sport, dport; }; struct six { __u32 addr[4]; };";
    for (key_type, body, key) in [
        ("__be32", "KEY(__u32, bpf_ntohl(ip->saddr))", "192.0.2.1"),
        ("__be32", "KEY(__u32, ip->saddr)", "192.0.2.1"),
        ("__be32", "KEY(__u32, bpf_ntohl(ip->saddr) & 0xffffff00)", "192.0.2.0"),
        ("__be32", "KEY(__u32, p[26] << 24 | p[27] << 16 | p[28] << 8 | p[29])", "192.0.2.1"),
        ("__u16", "KEY(__u16, udp->dest)", "53"),
        ("__u16", "KEY(__u16, bpf_ntohs(udp->dest))", "53"),
        ("__be16", "KEY(__u16, bpf_ntohs(udp->dest))", "53"),
        ("__be16", "KEY(__u16, bpf_ntohs(udp->source) & 0xfff)", "564"),
        ("__u16", "KEY(__u16, udp->source & bpf_htons(0xfff))", "564"),
        ("__u16", "FIND(&udp->dest)", "53"),
        ("__u16", "__u16 key; __builtin_memcpy(&key, p + 36, 2); FIND(&key)", "53"),
        ("__u16", "__u16 key = 0; bpf_xdp_load_bytes(ctx, 36, &key, 2); FIND(&key)", "53"),
        (
            "__u16",
            "KEY(__u16, ip->protocol == 17 ? udp->dest : ip->protocol == 6 ? udp->source : 0)",
            "53",
        ),
        ("__u32", "KEY(__u32, udp->dest)", "53"),
        (
            "__u16",
            "udp = (void *)ip + ((long)ip->ihl << (p[0] / 2)); \
             if ((void *)(udp + 1) > DATA_END) return 0; KEY(__u16, udp->dest)",
            "53",
        ),
        ("__u32", "__u32 key = 0; __builtin_memcpy(&key, p + 35, 3); FIND(&key)", "3407925"),
        ("__u64", "KEY(__u64, *(__u64 *)(p + 50))", "1"),
        (
            "struct flow",
            "struct flow key = { bpf_ntohl(ip->saddr), bpf_ntohs(udp->source), udp->dest }; FIND(&key)",
            "{saddr=192.0.2.1, sport=4660, dport=53}",
        ),
        (
            "struct six",
            "struct six key; for (int i = 0; i < 4; i++) key.addr[i] = bpf_ntohl(((__u32 *)(udp + 1))[i]); FIND(&key)",
            "{addr=2001:db8::1}",
        ),
    ] {
        let source = source(&format!("{types} MAP(m, HASH, {key_type}, __u8, 8);"), body);
        for flags in [["-mcpu=v1", "-O1"], ["-mcpu=v3", "-O2"]] {
            let Some(object) = compile(&source, &flags) else { return };
            let mut engine = builder(&object).backend(Backend::Interpreter).build().unwrap();
            assert_matches(&mut engine, key, &format!("{body} with {flags:?}"));
        }
    }
}

#[test]
fn the_order_is_seen_through_calls_scratch_values_and_any_sort_of_map() {
    let ports = "MAP(m, HASH, __u16, __u8, 8);";
    let function =
        format!("{ports} static __noinline int find(__u16 port) {{ KEY(__u16, port); }}");
    let scratch = format!("{ports} MAP(scratch, PERCPU_ARRAY, __u32, __u16, 1);");
    let target = format!(
        "{ports} SEC(\"xdp\") int next(struct xdp_md *ctx) {{ PARSE; KEY(__u16, udp->dest); }}
         struct {{ __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32);
            __array(values, int (void *)); }} jumps SEC(\".maps\") = {{ .values = {{ (void *)next }} }};"
    );
    let nested = "struct inner { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 8);
            __type(key, __u16); __type(value, __u8); } m SEC(\".maps\");
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 1); __type(key, __u32);
            __array(values, struct inner); } outer SEC(\".maps\") = { .values = { &m } };";
    let trie = "struct prefix { __u32 length, addr; };
        struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(max_entries, 8); __uint(map_flags, 1);
            __type(key, struct prefix); __type(value, __u8); } m SEC(\".maps\");";
    for (declarations, body, key) in [
        (&*function, "return find(udp->dest)", "53"),
        (
            &scratch,
            "__u32 zero = 0; __u16 *key = bpf_map_lookup_elem(&scratch, &zero); if (!key) return 0; *key = udp->dest; FIND(key)",
            "53",
        ),
        (&target, "bpf_tail_call(ctx, &jumps, 0); return XDP_PASS", "53"),
        (
            nested,
            "__u32 zero = 0; void *inner = bpf_map_lookup_elem(&outer, &zero); return inner && bpf_map_lookup_elem(inner, &udp->dest) ? XDP_DROP : XDP_PASS",
            "53",
        ),
        (
            "MAP(m, ARRAY, __u32, __u8, 65536);",
            "__u32 key = udp->dest; __u8 *on = bpf_map_lookup_elem(&m, &key); return on && *on ? XDP_DROP : XDP_PASS",
            "53",
        ),
        (trie, "struct prefix key = { 32, bpf_ntohl(ip->saddr) }; FIND(&key)", "192.0.2.1/32"),
    ] {
        let Some(mut engine) = engine(declarations, body) else { return };
        assert_matches(&mut engine, key, body);
        if declarations == trie {
            assert_says(
                engine.map("m").unwrap().parse_key("192.0.2.0/24").unwrap_err(),
                &["can never match"],
            );
        }
    }
}

#[test]
fn a_bloom_filter_has_an_order_and_hides_none_from_the_map_behind_it() {
    let maps = "MAP(m, HASH, __u16, __u8, 8); struct { __uint(type, BPF_MAP_TYPE_BLOOM_FILTER);
        __type(value, __u16); __uint(max_entries, 8); } bloom SEC(\".maps\");";
    let body =
        "__u16 key = udp->dest; if (bpf_map_peek_elem(&bloom, &key)) return XDP_PASS; FIND(&key)";
    let Some(mut engine) = engine(maps, body) else { return };
    engine.map("bloom").unwrap().load_text("list", "53").unwrap();
    assert_matches(&mut engine, "53", body);
}

#[test]
fn a_map_without_types_has_an_order_too_and_so_has_one_in_linux() {
    let untyped = "struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 8);
        __uint(key_size, 2); __uint(value_size, 1); } m SEC(\".maps\");";
    let Some(object) = compile(&source(untyped, "KEY(__u16, udp->dest)"), &[]) else { return };
    for backend in [Backend::Jit].into_iter().chain(kernel::available().map(|()| Backend::Kernel)) {
        let mut engine = builder(&object).backend(backend).build().unwrap();
        let map = engine.map("m").unwrap();
        assert_says(
            &map.load_text("list", "53").unwrap().notes()[0],
            &["network order", "test.c:4"],
        );
        assert_eq!(map.parse_key("00:35").unwrap(), [0, 53]);
        assert_eq!(engine.run(packet()).unwrap().verdict(), Verdict::Drop);
    }
}

#[test]
fn a_range_of_ports_fills_the_slots_of_xdp_filter() {
    let Some(path) = xdplane_testkit::corpus("xdp-tools/xdpfilt_alw_udp.o") else { return };
    let engine = Engine::builder(&xdplane::Object::open(path).unwrap()).build().unwrap();
    let ports = engine.map("filter_ports").unwrap();
    ports.load_text("list", "257-32896 10").unwrap();
    let is_set =
        |port: u16| ports.get([port.to_be_bytes(), [0; 2]].concat()).unwrap().unwrap()[0] == 10;
    assert_eq!(
        [53, 256, 257, 511, 32896, 32897].map(is_set),
        [false, false, true, true, true, false]
    );
}

#[test]
fn hex_htons_and_a_given_type_override_the_order() {
    let Some(engine) = engine("MAP(m, HASH, __u16, __u8, 8);", "KEY(__u16, udp->dest)") else {
        return;
    };
    let map = engine.map("m").unwrap();
    for text in ["53", "htons(53)", "0x3500"] {
        assert_eq!(map.parse_key(text).unwrap(), [0, 53], "{text}");
    }
    assert_eq!(map.load_text("list", "htons(53)").unwrap().notes(), [""; 0]);
    assert_eq!(map.with_type("key", "u16").unwrap().parse_key("53").unwrap(), [53, 0]);
}

#[test]
fn a_plain_number_is_refused_where_uses_disagree() {
    let body = "if (bpf_map_lookup_elem(&m, &udp->source)) return XDP_TX;\nKEY(__u16, bpf_ntohs(udp->dest))";
    let Some(engine) = engine("MAP(m, HASH, __u16, __u8, 8);", body) else { return };
    let map = engine.map("m").unwrap();
    assert_says(
        map.parse_key("53").unwrap_err(),
        &["test.c:3", "test.c:4", "htons()", "`Engine::set_map_type`"],
    );
    assert_eq!(map.parse_key(&map.key_text([0, 53])).unwrap(), [0, 53]);
}

#[test]
fn values_that_meet_the_packet_have_its_order_and_counters_do_not() {
    let declarations = "struct backend { __u32 addr; __u16 port, match; __u32 bytes, hash; };
        MAP(m, ARRAY, __u32, struct backend, 1);";
    let body = "__u32 zero = 0; struct backend *to = bpf_map_lookup_elem(&m, &zero);
        if (!to || udp->dest != to->match) return XDP_PASS;
        to->bytes += bpf_ntohs(ip->tot_len); to->hash ^= ip->saddr;
        ip->daddr = bpf_htonl(to->addr); udp->dest = to->port; return XDP_TX";
    let Some(mut engine) = engine(declarations, body) else { return };
    let map = engine.map("m").unwrap();
    map.load_text("list", "0 {addr=10.0.0.2, port=8080, match=53, bytes=1}").unwrap();
    let outcome = engine.run(packet()).unwrap();
    assert_eq!(
        (&outcome.data()[30..34], &outcome.data()[36..38]),
        (&[10, 0, 0, 2][..], &[0x1f, 0x90][..])
    );
    let shown = map.value_text(map.get([0; 4]).unwrap().unwrap());
    assert_eq!(shown, "{addr=10.0.0.2, port=8080, match=53, bytes=53, hash=16908480}");
}

#[test]
fn a_global_that_is_compared_with_the_packet_has_its_order_in_a_spec() {
    let declarations = "const volatile __u16 port; __u16 seen; MAP(m, HASH, __u16, __u16, 8);";
    let body = "if (!port || udp->dest != port) return XDP_PASS;
        seen = udp->dest; bpf_map_update_elem(&m, &udp->dest, &udp->dest, 0); return XDP_DROP";
    let Some(object) = compile(&source(declarations, body), &[]) else { return };
    for number in ["53", "0x3500", "'htons(53)'"] {
        let text = format!(
            "format = 1\nprogram = 'pass'\n[[test]]\nname = ''\nset.port = {number}\n\
             packet = {{ udp.dst_port = 53, text = '{:032}' }}\nexpect.verdict = 'DROP'\nexpect.globals.seen = {number}\n\
             expect.maps.m = {{ {number} = {number} }}",
            0
        );
        let spec = Spec::from_text(&text).unwrap();
        let test = &spec.tests()[0];
        assert_eq!(test.run(&mut test.engine(builder(&object)).unwrap()).unwrap(), [], "{number}");
    }
}
