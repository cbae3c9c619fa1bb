//! Tries whose keys are more than an address, and the prefix that a lookup matched.

use xdplane::{Backend, Engine};

use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile, packet};

const SOURCE: &str = r#"
    struct header { __u32 prefixlen; __u8 data[0]; };
    union v6addr { struct { __u32 p1, p2, p3, p4; }; __u8 addr[16]; };
    struct plain { __u32 bits; __u8 pad[3], family; union { __be32 ip4; __u8 ip6[16]; }; };
    struct cache { struct header lpm; __u16 cluster_id; __u8 pad1, family;
                   union { struct { __u32 ip4, pad4, pad5, pad6; }; union v6addr ip6; }; };
    struct named { __u32 bits; struct { __u32 af; union { __u32 v4; __u32 v6[4]; } addr; } to; };
    struct bare { __u32 bits; union { __be32 v4; __be32 v6[4]; }; };
    struct service { __u32 bits; __be32 addr; __u8 proto, pad; __be16 port; };
    #define TRIE(name) struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(max_entries, 8); \
        __uint(map_flags, 1); __type(key, struct name); __type(value, __u32); } name SEC(".maps")
    TRIE(plain); TRIE(cache); TRIE(named); TRIE(bare); TRIE(service);
    SEC("xdp") int guard(struct xdp_md *ctx) {
        PACKET(__be32, words, 1);
        struct plain key = { .bits = 64, .family = 1, .ip6 = {} };
        key.ip4 = words[0];
        __u32 *hits = bpf_map_lookup_elem(&plain, &key);
        return hits && ++*hits ? XDP_DROP : XDP_PASS;
    }"#;

fn engine(backend: Backend) -> Option<Engine> {
    static OBJECT: std::sync::OnceLock<Option<Vec<u8>>> = std::sync::OnceLock::new();
    Some(
        builder(OBJECT.get_or_init(|| compile(SOURCE)).as_ref()?).backend(backend).build().unwrap(),
    )
}

#[test]
fn the_length_counts_the_bytes_before_the_address() {
    let cases = [
        ("plain", "{family=1, ip4=192.0.2.0/24}", 56, ""),
        ("plain", "1 192.0.2.0/24", 56, "{family=1, ip4=192.0.2.0/24}"),
        ("plain", "{family=1, ip4=192.0.2.1}", 64, "{family=1, ip4=192.0.2.1/32}"),
        ("plain", "{family=1, ip4=0.0.0.0/0}", 32, ""),
        ("plain", "{family=2, ip4=192.0.2.0/24}", 56, ""),
        ("plain", "{family=2, ip6=2001:db8::/32}", 64, ""),
        ("plain", "{family=2, ip6=::/0}", 32, ""),
        ("plain", "{bits=160, family=1, ip4=192.0.2.1}", 160, ""),
        ("cache", "{cluster_id=7, family=1, ip4=10.0.0.0/8}", 40, ""),
        ("cache", "{cluster_id=0, family=2, ip6=fd00::/8}", 40, ""),
        ("named", "to.af=2 to.addr.v4=42.0.0.0/8", 40, "{to={af=2, addr={v4=42.0.0.0/8}}}"),
        ("named", "{to={af=10, addr={v6=2001:db8::/48}}}", 80, ""),
        ("bare", "192.0.2.0/24", 24, ""),
        ("bare", "2001:db8::/32", 32, ""),
        ("service", "10.0.0.0/8", 8, "{addr=10.0.0.0/8}"),
        ("service", "10.0.0.1 6 443", 64, "{addr=10.0.0.1, proto=6, port=443/16}"),
        ("service", "proto=6 addr=10.0.0.1", 40, "{bits=40, addr=10.0.0.1, proto=6, port=0}"),
    ];
    let Some(engine) = engine(Backend::Interpreter) else { return };
    for (name, text, length, shown) in cases {
        let map = engine.map(name).unwrap();
        let key = map.parse_key(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(key[..4], u32::to_le_bytes(length), "{text}");
        assert_eq!(map.key_text(&key), if shown.is_empty() { text } else { shown });
    }
}

#[test]
fn a_key_that_could_never_match_is_refused() {
    let cases = [
        ("plain", "192.0.2.0/24", "write {family=N, ip4=192.0.2.0/24}"),
        ("plain", "192.0.2.0/24 5", "write {family=N, ip4=192.0.2.0/24}"),
        ("cache", "{ip6=2001:db8::/32}", "write {family=N, ip6=2001:db8::/32}"),
        ("named", "to.addr.v4=10.0.0.0/8", "`to.af` is missing"),
        ("plain", "{family=1, ip4=192.0.2.0/33}", "from 0 to 32"),
        ("service", "{addr=10.0.0.0/8, port=80}", "the fields after a prefix"),
    ];
    let Some(engine) = engine(Backend::Interpreter) else { return };
    for (name, line, advice) in cases {
        assert_says(engine.map(name).unwrap().load_text("list", line).expect_err(line), &[advice]);
    }
}

#[test]
fn a_lookup_tells_which_prefix_matched() {
    let list = "{family=1, ip4=192.0.0.0/16} 1\n{family=1, ip4=192.0.2.0/24} 1";
    for backend in all_backends() {
        let Some(mut engine) = engine(backend) else { return };
        let map = engine.map("plain").unwrap();
        map.load_text("list", list).unwrap();
        let matched = |address: &str| {
            let key = map.parse_key(&format!("1 {address}")).unwrap();
            map.matched_prefix(key).unwrap().map(|prefix| map.key_text(prefix))
        };
        assert_eq!(matched("192.0.2.9").unwrap(), "{family=1, ip4=192.0.2.0/24}");
        assert_eq!(matched("192.0.2.0/23").unwrap(), "{family=1, ip4=192.0.0.0/16}");
        assert_eq!(matched("192.1.0.0"), None);
        let verdicts =
            [0x0902_00c0, 0x0902_01c0].map(|it| engine.run(packet(&[it])).unwrap().verdict());
        assert_eq!(verdicts.map(|verdict| verdict.name()), ["DROP", "PASS"], "{backend}");
    }
}
