//! Keys and values as text, and text files loaded into maps.

use xdplane::{Backend, Engine, ErrorKind, Map};

use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile};

const MAPS: &str = r#"
#include <linux/in6.h>
enum action { ALLOW, DENY, LIMIT };
struct flow { __u32 saddr; struct in6_addr peer; __be16 dport; __u8 mac[6]; __u8 proto, pad[3]; };
struct stats { __u32 packets; __be32 last; enum action action; char name[4];
               int delta : 5, more : 3; __u16 ports[2]; };
struct pair { __u32 low, high; };
struct v4 { __u32 prefixlen, data; };
struct v6 { __u32 prefixlen; __u8 data[16]; };
struct both { __u32 length, ip_version; __be32 address[4]; };
struct routed { __u32 prefixlen; __be32 vrf_id, addr; };
#define TRIE(name, key_type, value_type, entries) struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); \
    __uint(max_entries, entries); __uint(map_flags, 1); __type(key, key_type); \
    __type(value, value_type); } name SEC(".maps")
TRIE(v4, struct v4, __u32, 4); TRIE(v6, struct v6, __u8, 4); TRIE(both, struct both, __u8, 4);
TRIE(routed, struct routed, enum action, 4);
MAP(flows, PERCPU_HASH, struct flow, struct stats, 4);
struct totals { __u32 ipv4, non_ip, src_ip; };
MAP(blocklist, HASH, __u32, struct totals, 4);
MAP(plain, HASH, __u32, struct pair, 4);
MAP(ports, HASH, __u16, enum action, 4);
MAP(actions, HASH, enum action, __u8, 4);
MAP(array, ARRAY, __u32, __u64, 4);
MAP(out, DEVMAP, __u32, __u32, 4);
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4); __uint(key_size, 8);
         __uint(value_size, 2); } raw SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 2); __type(value, __be32); }
    queue SEC(".maps");
SEC("xdp") int pass(struct xdp_md *ctx) { return XDP_PASS; }"#;

fn engine(backend: Backend) -> Option<Engine> {
    static OBJECT: std::sync::OnceLock<Option<Vec<u8>>> = std::sync::OnceLock::new();
    Some(builder(OBJECT.get_or_init(|| compile(MAPS)).as_ref()?).backend(backend).build().unwrap())
}

fn map(name: &str) -> Option<Map> {
    Some(engine(Backend::Interpreter)?.map(name).unwrap())
}

fn contents(map: &Map) -> Vec<String> {
    let entry =
        |key| format!("{} {}", map.key_text(&key), map.value_text(map.get(&key).unwrap().unwrap()));
    let mut entries: Vec<_> = map.keys().unwrap().into_iter().map(entry).collect();
    entries.sort();
    entries
}

#[test]
fn keys_are_read_and_shown_by_their_types() {
    let Some(engine) = engine(Backend::Interpreter) else { return };
    let flow = "c0000201 00000000000000000000000000000001 0050 020000000009 06 000000";
    let shown = "{saddr=192.0.2.1, peer=::1, dport=80, mac=02:00:00:00:00:09, proto=6}";
    let cases = [
        ("v4", "10.1.2.3/8", "08000000 0a000000", "10.0.0.0/8"),
        ("v4", "10.1.2.3", "20000000 0a010203", "10.1.2.3/32"),
        ("v4", "10.1.255.3/255.255.240.0", "14000000 0a01f000", "10.1.240.0/20"),
        ("v4", "prefixlen=9 data=10.255.0.0", "09000000 0a800000", "10.128.0.0/9"),
        ("v6", "2001:DB8::1/32", "20000000 20010db8000000000000000000000000", "2001:db8::/32"),
        ("both", "1.2.3.4/24", "38000000 04000000 01020300000000000000000000000000", "1.2.3.0/24"),
        ("both", "::/0", "20000000 06000000 00000000000000000000000000000000", "::/0"),
        ("routed", "7 1.2.3.4/8", "28000000 00000007 01000000", "{vrf_id=7, addr=1.0.0.0/8}"),
        ("flows", "192.0.2.1,::1,80,02-00-00-00-00-09,6", flow, shown),
        ("flows", "proto = 6 dport=80 peer=::1 mac=0200.0000.0009 saddr=192.0.2.1", flow, shown),
        ("plain", "192.0.2.1", "c0000201", "16908480"),
        ("ports", "htons(80)", "0050", "20480"),
        ("actions", "deny", "01000000", "DENY"),
        ("raw", "0a0b0c0d0e0f1011", "0a0b0c0d0e0f1011", "0a:0b:0c:0d:0e:0f:10:11"),
        ("raw", "258", "0201000000000000", "02:01:00:00:00:00:00:00"),
    ];
    for (name, text, bytes, shown) in cases {
        let (map, bytes) =
            (engine.map(name).unwrap(), hex::decode(bytes.replace(' ', "")).unwrap());
        assert_eq!(map.parse_key(text).unwrap(), bytes, "{text}");
        assert_eq!(map.key_text(&bytes), shown);
        assert_eq!(map.parse_key(shown).unwrap(), bytes, "{shown}");
    }
}

#[test]
fn any_key_reads_back_from_its_text() {
    let Some(engine) = engine(Backend::Interpreter) else { return };
    let mut random = fastrand::Rng::with_seed(7);
    for name in ["flows", "plain", "ports", "actions", "raw"].repeat(200) {
        let map = engine.map(name).unwrap();
        let byte = |_| if random.bool() { random.u8(..) } else { 0 };
        let key: Vec<_> = (0..map.key_size()).map(byte).collect();
        assert_eq!(map.parse_key(&map.key_text(&key)).unwrap(), key);
    }
}

#[test]
fn copies_add_up_field_by_field() {
    let Some(flows) = map("flows") else { return };
    let copies = [
        "packets=4000000000 delta=-3 ports=[1, 2]",
        r#"{packets=4000000000, last=10.0.0.1, action=LIMIT, name="a b", ports[1]=5}"#,
        "last=10.0.0.2 delta=-16 more=1",
    ];
    let copies = copies.map(|text| flows.parse_value(text).unwrap()).concat();
    assert_eq!(
        flows.value_json(&copies),
        r#"{"packets":8000000000,"last":"10.0.0.1","action":"LIMIT","name":"a b","delta":-19,"more":1,"ports":[1,7]}"#
    );
}

#[test]
fn names_show_an_address_but_leave_a_counter_alone() {
    let Some(map) = map("blocklist") else { return };
    map.load_text("list", "192.0.2.1 1 2 10.0.0.1").unwrap();
    assert_eq!(contents(&map), ["192.0.2.1 {ipv4=1, non_ip=2, src_ip=10.0.0.1}"]);
}

#[test]
fn the_user_can_say_what_a_field_is() {
    let Some(mut engine) = engine(Backend::Interpreter) else { return };
    let types = [
        ("plain.key", "ipv4"),
        ("plain.value.high", "be32"),
        ("raw.key", "source:ipv4,port:port,pad:hex2"),
        ("v6.key", "ip"),
    ];
    types.iter().for_each(|(field, name)| engine.set_map_type(field, name).unwrap());
    for (name, line) in [("plain", "192.0.2.1 1 2"), ("raw", "10.0.0.1 80"), ("v6", "10.0.0.0/8")] {
        engine.map(name).unwrap().load_text("list", line).unwrap();
    }
    let mut dump = Vec::new();
    engine.write_maps(&mut dump).unwrap();
    let expected = [
        r#""c0000201","value":"0100000000000002","comment":{"key":"192.0.2.1","value":{"low":1,"high":2}}"#,
        r#""0a00000100500000","value":"0100","comment":{"key":{"source":"10.0.0.1","port":80}"#,
        r#""6800000000000000000000000000ffff0a000000","value":"01","comment":{"key":"10.0.0.0/8""#,
    ];
    assert_says(String::from_utf8(dump).unwrap(), &expected);
    assert_says(engine.set_map_type("plain.key", "mac").unwrap_err(), &["4 bytes", "has 6"]);
    assert_says(engine.set_map_type("plain.value.hih", "u32").unwrap_err(), &["mean `high`"]);
}

#[test]
fn a_file_gives_the_same_entries_however_it_was_saved() {
    let clean = "10.0.0.0/8 5\n192.0.2.1 1\n";
    let utf16: Vec<_> = "\u{feff}10.0.0.0/8\t5\r\n192.0.2.1\t1".encode_utf16().collect();
    let utf16: Vec<_> = utf16.into_iter().flat_map(u16::to_le_bytes).collect();
    let files = [
        clean,
        "10.0.0.0/8,5.0\n192.0.2.1,1.0",
        "\u{feff}# list\r\n\r\n  10.9.9.9/8   5 # five\r\n; old\r\n192.0.2.1#one\r\n",
        "10.0.0.0/8,5\r192.0.2.1,1,,\r,,\r",
        "10.0.0.0/8;5\n192.0.2.1;1 ; a host\n",
        "192.0.2.1 ; SBL 1\n10.0.0.0/8 5 ; 2024\n",
        "192.0.2.1;SBL1\n10.0.0.0/8=5\n10.1.0.0/8 = 5\n",
        "\"10.0.0.0/8\",\"5\"\n'192.0.2.1', “1”\n",
        "Blocked networks, 2024-05-01\n\nNetwork;Score\n10.0.0.0/8;5\n192.0.2.1;1\n",
        "sep=;\nvalue ; prefix\n5 ; 10.0.0.0/8\n1 ; 192.0.2.1\n",
        ",ip,mask,weight,comment\n0,10.0.0.0,255.0.0.0,5,\"big, bad\"\n1,192.0.2.1,32,1,Bob's host\n",
        "IP/CIDR,Value\n10.0.0.0/8,5\n192.0.2.1,1\n",
        "cidr,reason,score,added\n10.0.0.0/8,bot net,5,2024-01-02\n192.0.2.1,,1,\n",
        "prefix,reason\n10.0.0.0/8,5\n192.0.2.1,1\n",
        "ip\tcount\n10.0.0.0/8\t\t5\nip\tcount\n192.0.2.1\t1\n",
    ];
    for file in files.iter().map(|file| file.as_bytes()).chain([&utf16[..]]) {
        let Some(map) = map("v4") else { return };
        let text = String::from_utf8_lossy(file);
        let loaded = map.load_text("list.txt", file).unwrap_or_else(|e| panic!("{text}: {e}"));
        assert_eq!(contents(&map), ["10.0.0.0/8 5", "192.0.2.1/32 1"], "{text}");
        assert_eq!(loaded.entries(), 2);
    }
}

#[test]
fn values_that_only_resemble_a_part_of_the_key_are_values() {
    for file in ["ip,value\n10.0.0.0,8", "10.0.0.0 8\n10.0.0.1 8", "10.0.0.0/32 8.0.0.0"] {
        let Some(map) = map("v4") else { return };
        map.load_text("list", file).unwrap();
        assert_eq!(contents(&map)[0], "10.0.0.0/32 8", "{file}");
    }
}

#[test]
fn a_header_may_put_fields_in_any_order() {
    let Some(map) = map("plain") else { return };
    let loaded = map.load_text("list.csv", "High,Key,Low\n3,1,2\n").unwrap();
    assert_eq!(contents(&map), ["1 {low=2, high=3}"]);
    assert_says(&loaded.notes()[0], &["list.csv:1", "heading"]);
}

#[test]
fn a_mistake_names_its_line_and_loads_nothing() {
    let cases: [(&str, &str, &[&str]); 29] = [
        ("v4", "10.0.0.1,10.0.0.9", &[":1:", "a line of its own"]),
        ("v4", "ip,last\n10.0.0.1,10.0.0.9", &[":2:", "a line of its own"]),
        ("v4", "ip,subnet\n10.0.0.0,255.0.0.0", &[":2:", "10.0.0.0/255.0.0.0"]),
        ("v4", "1.1.1.1,32\n10.0.0.0,8", &[":2:", "write 10.0.0.0/8, or 10.0.0.0/32"]),
        ("v6", "ip;cidr\n2001:db8::;32", &[":2:", "lengths or values"]),
        ("v4", "10.0.0.0/8\n10.0.0.256\n", &["list.txt:2:", "`10.0.0.256` is not an IPv4"]),
        ("v4", "1O.0.0.0/8\n10.0.0.1\n", &["list.txt:1:", "1O.0.0.0"]),
        ("v4", "l0.0.0.0/8\n10.0.0.1\n", &["list.txt:1:"]),
        ("v4", "10.0.0.0/33", &["from 0 to 32"]),
        ("v4", "1.1.1.1\n::1", &[":2:", "IPv6 needs a map of its own"]),
        ("v4", "010.0.0.1", &["leading zeros"]),
        ("v4", "10.0.0.0 255.0.0.0", &["10.0.0.0/255.0.0.0"]),
        ("v4", "10.0.0.0/8 ; 5", &["a comment or a value"]),
        ("v4", "1.1.1.1;2\n10.0.0.0/8;x", &[":2:", "`x`"]),
        ("v4", "10.0.0.0/8 1\n10.1.0.0/8 2", &[":2:", "line 1 gives the same key"]),
        ("v4", "ip,count\n1.1.1.1,\n", &[":2:", "empty"]),
        ("v4", "1.1.1.1,#N/A", &["#N/A"]),
        ("v4", "1.1.1.1,\n2.2.2.2,5", &[":1:", "cell is empty"]),
        ("v4", "1.1.1.1;5\n2.2.2.2;about 5", &[":2:", "about"]),
        ("v4", "1.1.1.1;n/a\n2.2.2.2;5", &[":2:", "an earlier line"]),
        ("v4", "1.1.1.1;1.000", &["1.000"]),
        ("flows", "saddr,packets\n1.1.1.1,5", &["no column for key.peer"]),
        ("v4", "Not Found", &[":1:", "Not Found"]),
        ("v6", "10.0.0.0/8", &["::ffff:10.0.0.0"]),
        ("actions", "DENI\nALLOW", &[":1:", "one of ALLOW, DENY"]),
        ("plain", "1 lo=2", &["did you mean `low`"]),
        ("plain", "1,2", &["`high` is missing"]),
        ("raw", "1 8080", &["+8080 or 80:80"]),
        ("out", "0 lo\n1 nowhere0", &[":2:", "no interface `nowhere0`"]),
    ];
    for (name, file, parts) in cases {
        let Some(map) = map(name) else { return };
        assert_says(map.load_text("list.txt", file).expect_err(file), parts);
        assert_eq!(map.keys().unwrap().len(), 0, "{file}");
    }
}

#[test]
fn a_load_that_the_map_refuses_is_undone() {
    for backend in all_backends() {
        let Some(engine) = engine(backend) else { return };
        let [array, trie, queue] = ["array", "v4", "queue"].map(|name| engine.map(name).unwrap());
        array.load_text("a", "0 7").unwrap();
        assert_says(array.load_text("b", "0 1\n1 1\n4 1").unwrap_err(), &["b:3:", "max_entries"]);
        assert_eq!(contents(&array), ["0 7", "1 0", "2 0", "3 0"], "{backend}");

        trie.load_text("a", "1.0.0.0/8 1\n1.1.0.0/16 2\n2.0.0.0/8 3").unwrap();
        let (before, newer) = (contents(&trie), "1.0.0.0/8 9\n3.0.0.0/8\n4.0.0.0/8");
        assert_eq!(trie.load_text("b", newer).unwrap_err().kind(), ErrorKind::Limit);
        assert_eq!(contents(&trie), before);
        assert_eq!(trie.replace_with_text("b", newer).unwrap().removed(), 2);
        assert_eq!(contents(&trie), ["1.0.0.0/8 9", "3.0.0.0/8 1", "4.0.0.0/8 1"]);

        assert!(queue.load_text("q", "1.1.1.1\n2.2.2.2\n3.3.3.3").is_err());
        queue.load_text("q", "1.1.1.1\n2.2.2.2").unwrap();
        assert_eq!(queue.items().unwrap(), [[1; 4], [2; 4]]);
    }
}

#[test]
fn a_port_in_host_order_gets_a_note_and_a_devmap_takes_names() {
    let Some((ports, out)) = map("ports").zip(map("out")) else { return };
    assert_says(&ports.load_text("p", "53 DENY").unwrap().notes()[0], &["(ports.key, port)"]);
    assert_eq!(out.parse_value("lo").unwrap(), [1, 0, 0, 0]);
}

#[test]
fn no_text_makes_the_reader_panic() {
    let Some(engine) = engine(Backend::Interpreter) else { return };
    let pieces =
        "1|0x|10.0.0.1|/|8|::|=|{|}|[|]|,|;| |\n|\"|'|#|é|“|key|value|.|ip|ports|low|\t|mask";
    let (pieces, mut random) = (pieces.split('|').collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    let maps = ["v4", "both", "routed", "flows", "plain", "raw"].map(|name| engine.map(name));
    let mut loaded = 0;
    for map in maps.iter().flatten().cycle().take(30_000) {
        let text: String =
            (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        loaded += map.replace_with_text("f", &text).map_or(0, |load| load.entries());
    }
    assert!(loaded > 0);
}
