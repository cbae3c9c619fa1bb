//! Events in a replay, and their lines of JSON.

use std::time::Duration;

use serde_json::{Value, json};
use xdplane::replay::{EventFormat, Input, Replay, Traffic};
use xdplane::{Engine, ErrorKind};

use crate::common::{assert_says, builder, compile, compile_with, engines};

const RING: &str = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 16); } out SEC(".maps");"#;

fn written(engine: &mut Engine, format: &EventFormat, packets: u64) -> String {
    let traffic = Traffic::new().interval(Duration::from_nanos(1500));
    let mut text = Vec::new();
    let replay = Replay::new(Input::generate(&traffic, packets).unwrap());
    let report = replay.on_packet(|packet| format.write(packet, &mut text)).run(engine).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert_eq!((report.faults(), report.events()), (0, text.lines().count() as u64));
    text
}

fn parsed(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The line for the first `len` bytes of the global `sample`, whose type is `struct record`.
fn decoded(declarations: &str, len: &str) -> Option<Value> {
    let source = format!(
        r#"{RING} {declarations}
        SEC("xdp") int test(void *ctx) {{ return bpf_ringbuf_output(&out, &sample, {len}, 0); }}"#
    );
    let mut engine = builder(&compile(&source)?).build().unwrap();
    let format = EventFormat::new(&engine).record_type("out", "struct record").unwrap();
    parsed(&written(&mut engine, &format, 1)).pop()
}

#[test]
fn events_come_in_packet_order_with_any_number_of_workers() {
    let source = format!(
        r#"{RING}
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(__u8, bytes, 40);
            if (bytes[35] & 1) bpf_ringbuf_output(&out, bytes + 26, 12, 0);
            if (bytes[35] & 2) bpf_printk("at %llu", bpf_ktime_get_ns());
            return XDP_PASS;
        }}"#
    );
    let Some(object) = compile(&source) else { return };
    let all = [1, 3].into_iter().flat_map(|workers| engines(&builder(&object).workers(workers)));
    let run = |mut engine| {
        let format = EventFormat::new(&engine);
        written(&mut engine, &format, 10_000)
    };
    let texts: Vec<_> = all.map(run).collect();
    assert!(texts.iter().all(|text| *text == texts[0]));
    let lines = parsed(&texts[0]);
    assert!(lines.len() > 5000 && lines.is_sorted_by_key(|line| line["n"].as_u64()));
    for line in lines.iter().filter(|line| line["kind"] == "printk") {
        let nanoseconds: u64 = line["time"].as_str().unwrap().replace('.', "").parse().unwrap();
        assert_eq!(line["text"], format!("at {nanoseconds}"));
    }
}

#[test]
fn every_kind_of_member_is_decoded() {
    let declarations = r#"
        enum why { FINE, BLOCKED = -2 };
        typedef struct { __be16 port; __be32 address; } end;
        struct record {
            __s8 small; __u64 large; _Bool yes; enum why named, unnamed;
            char name[8]; __u8 mac[2]; __s16 grid[2][2]; end ends[1];
            union { __u16 both; __u8 half; };
            union { __u32 word; float real; } either;
            __u32 flag: 1, wide: 20; int negative: 5; enum why packed: 3;
            void *pointer; unsigned __int128 huge;
        } sample = {
            -3, -1, 1, BLOCKED, 7, "a\"b\0c", { 1, 255 }, { { 1, -2 }, { 3, 4 } },
            { { 0x3500, 0x0100000a } }, { 0x0102 }, { .real = 1.5 }, 1, 0xabcde, -9, BLOCKED,
            (void *)16, (unsigned __int128)1 << 64,
        };"#;
    let Some(line) = decoded(declarations, "sizeof(sample)") else { return };
    let expected = json!({
        "small": -3, "large": u64::MAX, "yes": true, "named": "BLOCKED", "unnamed": 7,
        "name": "a\"b", "mac": [1, 255], "grid": [[1, -2], [3, 4]],
        "ends": [{"port": 53, "address": 0x0a00_0001}],
        "both": 0x0102, "half": 2, "either": {"word": 0x3fc0_0000, "real": 1.5},
        "flag": 1, "wide": 0xabcde, "negative": -9, "packed": "BLOCKED",
        "pointer": 16, "huge": "0x10000000000000000",
    });
    assert_eq!((&line["value"], &line["type"]), (&expected, &json!("struct record")));
    assert_eq!(line.get("rest"), None);
}

#[test]
fn a_short_record_has_gaps_and_a_long_one_keeps_its_rest() {
    let declarations = "struct record { __u8 first, pair[2], last; };
        struct { struct record record; __u8 more[2]; } sample = { { 1, { 2, 3 }, 4 }, { 5, 6 } };";
    let (Some(short), Some(long)) = (decoded(declarations, "2"), decoded(declarations, "6")) else {
        return;
    };
    assert_eq!(short["value"], json!({"first": 1, "pair": [2], "last": null}));
    assert_eq!((&long["data"], &long["rest"]), (&json!("010203040506"), &json!("0506")));
}

#[test]
fn a_type_that_explodes_is_cut_short() {
    let level = |n| format!("union u{} {{ union u{n} left, right; }};", n + 1);
    let unions: String = (0..40).map(level).collect();
    let declarations =
        format!("union u0 {{ int n; }}; {unions} struct record {{ union u40 all; }} sample;");
    let Some(line) = decoded(&declarations, "4") else { return };
    assert!(line["value"].to_string().len() < 2 << 20);
    assert_eq!(line["data"], "00000000");
}

#[test]
fn a_declared_type_is_used_and_text_cannot_steer_a_terminal() {
    let source = r#"
        struct seen { __u16 len; };
        struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __type(value, struct seen); } typed SEC(".maps");
        MAP(plain, PERF_EVENT_ARRAY, int, int, 0);
        char hostile[] = "\x1b[2J\n\xc2\x9b\xff";
        SEC("xdp") int test(struct xdp_md *ctx) {
            struct seen seen = { 9 };
            bpf_perf_event_output(ctx, &typed, 1L << 32 | BPF_F_CURRENT_CPU, &seen, 2);
            bpf_perf_event_output(ctx, &plain, BPF_F_CURRENT_CPU, &seen, 2);
            bpf_printk("%s", hostile);
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let mut engine = builder(&object).build().unwrap();
    let format = EventFormat::new(&engine);
    let text = written(&mut engine, &format, 1);
    assert!(text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~')), "{text}");
    let [typed, plain, printed] = &parsed(&text)[..] else { panic!("{text}") };
    assert_eq!((&typed["value"], &typed["rest"]), (&json!({"len": 9}), &json!("02")));
    let time = &plain["time"];
    let bare =
        json!({"format": 1, "n": 1, "time": time, "kind": "perf", "map": "plain", "data": "0900"});
    assert_eq!(*plain, bare);
    assert_eq!(printed["text"], "\x1b[2J\n\u{9b}\u{fffd}");
    assert_eq!(printed["data"], "1b5b324a0ac29bff");
}

#[test]
fn an_unknown_type_or_map_gets_candidates_and_advice() {
    let source = format!(
        r#"{RING} const struct kept {{ int n; }} *unused_kept __attribute__((unused));
        SEC("xdp") int test(void *ctx) {{
            struct lost {{ int n; }} lost = {{ 1 }};
            return bpf_ringbuf_output(&out, &lost, sizeof(lost), 0);
        }}"#
    );
    let Some(object) = compile(&source) else { return };
    let format = EventFormat::new(&builder(&object).build().unwrap());
    let error = format.clone().record_type("out", "lost").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert_says(error, &["no type `lost`", "are: kept.", "const struct lost *unused_lost"]);
    assert_says(format.record_type("uot", "kept").unwrap_err(), &["`uot`", "choose from: out"]);

    let old = r#"__u32 out[5] SEC("maps") = { BPF_MAP_TYPE_RINGBUF, 0, 0, 4096 };
        SEC("xdp") int test(void *ctx) { return XDP_PASS; }"#;
    let Some(object) = compile_with(old, &["-g0"]) else { return };
    let format = EventFormat::new(&builder(&object).build().unwrap());
    assert_says(format.record_type("out", "kept").unwrap_err(), &["build it with -g"]);
}
