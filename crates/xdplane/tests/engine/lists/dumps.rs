//! What the real bpftool prints of maps in the kernel.

use xdplane::Backend;

use super::{assert_loads, assert_refused, contents, engine};
use crate::common::{builder, compile};

#[cfg(target_os = "linux")]
#[test]
fn every_json_dump_of_bpftools_loads() {
    const SOURCE: &str = r#"
    enum mood { CALM, BUSY };
    struct flow { union { __be32 src; __u8 src6[16]; }; union { __be16 port; __u16 both[2]; }; };
    struct state { enum mood mood; char name[4]; int delta; _Bool on; __u8 mac[3]; };
    struct flags { int low : 5, high : 27; };
    MAP(flows, HASH, struct flow, struct state, 4);
    MAP(counts, PERCPU_ARRAY, __u32, __u32, 2);
    MAP(bits, HASH, __u32, struct flags, 2);
    SEC("xdp") int pass(struct xdp_md *ctx) { return XDP_PASS; }"#;
    let Some(object) = compile(SOURCE) else { return };
    let Some(pins) = xdplane_testkit::net::BpfFs::new() else { return };
    let Some(_) = xdplane_testkit::tool("bpftool") else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &object).unwrap();
    let bpftool = |arguments: &str| {
        let mut command = std::process::Command::new("bpftool");
        let output = command.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (pins, file) = (pins.path().display(), file.path().display());
    bpftool(&format!("prog load {file} {pins}/program pinmaps {pins}/maps"));
    let key = (1..=20_u8).collect::<Vec<_>>();
    let entries = [
        ("flows", key, vec![1, 0, 0, 0, b'a', b'"', 0, 0, 254, 255, 255, 255, 1, 7, 8, 9]),
        ("counts", vec![1, 0, 0, 0], vec![5, 0, 0, 0]),
        ("bits", vec![1, 2, 3, 4], vec![255, 1, 2, 131]),
    ];
    for (name, key, value) in entries {
        let words = |bytes: &[u8]| bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(" ");
        let map = format!("pinned {pins}/maps/{name}");
        bpftool(&format!("map update {map} key {} value {}", words(&key), words(&value)));
        for (option, workers) in [("-j ", 1), ("-p ", 3), ("", 2)] {
            let dump = bpftool(&format!("{option}map dump {map}"));
            let builder = builder(&object).backend(Backend::Interpreter).workers(workers);
            let ours = builder.build().unwrap().map(name).unwrap();
            match (name, option, ours.load_text("dump", &dump)) {
                ("bits", "", done) => assert!(done.unwrap_err().to_string().contains("-j")),
                ("counts", _, done) => {
                    // What every CPU has is a setting, which every worker gets.
                    let total = 5 * workers as u64;
                    assert_eq!((done.err(), ours.sum(&key).unwrap()), (None, Some(total)));
                }
                (.., done) => {
                    assert_eq!((done.err(), ours.get(&key).unwrap()), (None, Some(value.clone())));
                }
            }
        }
    }
}

#[test]
fn a_dump_must_be_of_one_map_of_the_same_sizes() {
    let entry = r#"{"key":["0x00","0x50"],"value":["0x07","0x00","0x00","0x00"]}"#;
    let map =
        |id, entries| format!(r#"{{"id":{id},"name":"ports","flags":0,"elements":[{entries}]}}"#);
    assert_loads(&[("ports", "", &format!("[{},{}]", map(1, ""), map(2, entry)), "80 7")]);
    assert_refused(&[
        ("ports", "", &format!("[{},{}]", map(1, entry), map(2, entry)), "the ids 1 and 2"),
        ("hosts", "", &format!("[{entry}]"), "its key has 2 bytes"),
        ("ports", "", &format!("[{entry}"), "cut short"),
        (
            "ports",
            "",
            r#"[{"key":["0x00","0x50"],"value":{"error":"No such file"}}]"#,
            "could not read",
        ),
    ]);
    let Some(engine) = engine() else { return };
    let trie = engine.map("v4").unwrap();
    trie.load_text("dump", "[{\n\"key\": {\"prefixlen\": 8, \"data\": 266}, \"value\": 5}]")
        .unwrap();
    assert_eq!(contents(&trie), "10.0.0.0/8 5");
}
