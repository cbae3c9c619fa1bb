//! The text that is written straight into a buffer is that of the tree, for any type and any bytes.

use fastrand::Rng;
use xdplane_object::value::{Layout, show};

use crate::support::build;
use crate::values::random_bytes;

const PRELUDE: &str = "
    enum mode { OFF, AF_INET = 2, INET6 = 10, BROKEN = -1 };
    enum wide { FAR = 1ULL << 40, NEAR = 1 };
    typedef __be16 port_t;
    struct in6_addr { union { __u8 bytes[16]; __be32 words[4]; }; };
    SEC(\"xdp\") int prog(void *c) { return 0; }";
const SCALARS: &str = "__u8,__u16,__u32,__u64,__s8,__s16,int,long,char,bool,__be16,__be32,__be64,\
    port_t,__int128,float,double,void *,enum mode,enum wide,struct in6_addr";
const NAMES: &str = "a b count port saddr daddr addr ip4 ip6 v4 v6 mac name pad reserved family \
    is_ipv6 ip_version données";
const RECORDS: usize = 150;

fn pick<'a>(random: &mut Rng, all: impl Iterator<Item = &'a str>) -> &'a str {
    random.choice(Vec::from_iter(all)).unwrap()
}

/// The members of a struct or union, in braces. `names` are those that its scope has left.
fn members(random: &mut Rng, depth: u32, names: &mut Vec<&'static str>) -> String {
    let mut text = String::from("{");
    for _ in 0..random.usize(1..=5) {
        let keyword = if random.bool() { "struct" } else { "union" };
        let length = random.choice(["", "", "", "", "[0]", "[2]", "[4]", "[6]", "[16]"]).unwrap();
        let Some(name) = names.pop() else { break };
        text += &match random.u8(..12) {
            0 if depth < 3 => format!("{keyword} {};", members(random, depth + 1, names)),
            1 if depth < 3 => {
                let names = &mut shuffled_names(random);
                let inner = members(random, depth + 1, names);
                format!("{keyword} {inner} {name}{};", random.choice(["", "", "[2]"]).unwrap())
            }
            2 => format!("union {{ __be32 {name}_v4; __be32 {name}_v6[4]; }};"),
            3 => {
                let base = pick(random, "__u8,int,enum mode,__be32,__u64".split(','));
                format!("{base} {name}: {};", random.u8(1..=8))
            }
            4 => format!("{} {name}{length};", pick(random, "char __u8".split(' '))),
            _ => format!("{} {name}{length};", pick(random, SCALARS.split(','))),
        };
    }
    text + "}"
}

fn shuffled_names(random: &mut Rng) -> Vec<&'static str> {
    let mut names: Vec<_> = NAMES.split_whitespace().collect();
    random.shuffle(&mut names);
    names
}

/// Globals `v0`, `v1` and so on, each of which can also be the key of a trie.
fn source(random: &mut Rng) -> String {
    let global = |index| {
        let names = &mut shuffled_names(random);
        let body = members(random, 0, names);
        let packing = if random.bool() { "__attribute__((packed))" } else { "" };
        format!("struct {{ __u32 prefixlen; {} {packing} v{index};\n", &body[1..])
    };
    PRELUDE.to_owned() + &(0..RECORDS).map(global).collect::<String>()
}

fn assert_streams_as_tree(layout: &Layout, bytes: &[u8]) {
    assert_eq!(layout.json_text(bytes), layout.json(bytes).to_string());
    let mut line = b"before".to_vec();
    layout.write_plain_json(bytes, &mut line);
    assert_eq!(String::from_utf8(line).unwrap(), format!("before{}", layout.plain_json(bytes)));
}

#[test]
fn random_types_and_bytes_stream_as_their_trees() {
    let random = &mut Rng::with_seed(15);
    let Some(object) = build(&source(random)) else { return };
    for index in 0..RECORDS {
        let global = &object.globals[object.global_index(&format!("v{index}")).unwrap()];
        let (btf, size) = (object.btf.as_ref(), global.size as usize);
        let [value, key] =
            [Layout::new, Layout::of_key].map(|new| new(btf, global.type_id, size, ""));
        let trie_key = key.clone().into_trie_key();
        for _ in 0..10 {
            let mut bytes = random_bytes(random, 2 * size);
            bytes[..4].copy_from_slice(&random.u32(..=(size as u32 - 4) * 8).to_le_bytes());
            let one = &bytes[..size];
            for bytes in [one, &bytes, &bytes[..random.usize(..2 * size)]] {
                assert_streams_as_tree(&value, bytes);
            }
            assert_streams_as_tree(&key, one);
            assert_streams_as_tree(&trie_key, one);
            assert_eq!(value.text(one), show::flatten(&value.part_tree(value.whole(), one)));
        }
    }
}

#[test]
fn the_last_of_two_members_with_one_name_is_shown() {
    let layout = Layout::new(None, None, 3, "").describe("", "a:u8,b:u8,a:u8").unwrap();
    assert_eq!(layout.text(&[1, 2, 3]), "{a=3, b=2}");
    assert_streams_as_tree(&layout, &[1, 2, 3]);
}
