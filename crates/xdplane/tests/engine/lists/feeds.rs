//! JSON and JSON Lines feeds.

use super::{assert_loads, assert_refused};

const V4: &str = "10.0.0.0/8 1";
const BOTH: &str = "10.0.0.0/8 1; 2001:db8::/32 1";
const LINES: &str = r#"{"cidr":"10.0.0.0/8","sblid":"SBL1","rir":"arin"}
{"cidr":"2001:db8::/32","sblid":"SBL2","rir":"ripencc"}
{"type":"metadata","timestamp":1,"records":2,"terms":"https://example.com/"}
"#;
const TWO_ARRAYS: &str = r#"{"syncToken": "1", "prefixes": [
    {"ip_prefix": "10.0.0.0/8", "service": "A"}, {"ip_prefix": "10.0.0.0/8", "service": "B"}],
    "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32"}]}"#;
const ONE_ARRAY: &str =
    r#"{"prefixes": [{"ipv4Prefix": "10.0.0.0/8"}, {"ipv6Prefix": "2001:db8::/32"}]}"#;

#[test]
fn a_member_is_chosen_by_its_name() {
    let nested = r#"{"values": [{"name": "a", "properties": {"addressPrefixes": []}},
        {"name": "b", "properties": {"addressPrefixes": ["10.0.0.0/8", "2001:db8::/32"]}}]}"#;
    let meta =
        r#"{"web": ["11.0.0.0/8"], "actions": ["10.0.0.0/8"], "domains": {"actions": ["a.b"]}}"#;
    assert_loads(&[
        ("both", "cidr", LINES, BOTH),
        ("v4", "ip_prefix", TWO_ARRAYS, V4),
        ("both", "prefixes.ip_prefix,ipv6_prefix", TWO_ARRAYS, BOTH),
        ("v4", "ipv4Prefix", ONE_ARRAY, V4),
        ("both", "ipv4Prefix,ipv6Prefix", ONE_ARRAY, BOTH),
        ("both", "addressPrefixes", nested, BOTH),
        ("v4", "actions", meta, V4),
        ("v4", "cidr", r#"[{"cidrs": []}, {"cidrs": [{"cidr": "10.0.0.0/8"}]}]"#, V4),
        ("both", "", r#"["10.0.0.0/8", "2001:db8::/32"]"#, BOTH),
        ("ports", "", "[80, \"8-9\"]", "8 1; 80 1; 9 1"),
        ("both", "*.net", r#"{"a": {"net": "10.0.0.0/8"}, "b": {"net": "2001:db8::/32"}}"#, BOTH),
        ("v4", "nets,value=score", r#"[{"nets": ["10.0.0.0/8"], "score": 5}]"#, "10.0.0.0/8 5"),
        ("v4", "a..b", r#"[{"b": "10.0.0.3", "a": "10.0.0.0"}]"#, "10.0.0.0/30 1"),
        ("ports", "key,value=value", r#"[{"key": 80, "value": 2}]"#, "80 2"),
    ]);
}

#[test]
fn no_record_vanishes() {
    assert_refused(&[
        (
            "both",
            "",
            LINES,
            "`List::field` must say which field has the keys; the candidates are cidr",
        ),
        ("both", "", TWO_ARRAYS, "prefixes.ip_prefix, ipv6_prefixes.ipv6_prefix"),
        ("both", "ip_prefix,ipv6_prefx", TWO_ARRAYS, "no record has the field `ipv6_prefx`"),
        ("v4", "cidr", r#"{"message": "rate limit"}"#, "its fields are message"),
        ("v4", "ip", "{\"ip\": \"10.0.0.1\"}\n{\"IP\": \"10.0.0.2\"}", "record 2 has no ip"),
        (
            "v4",
            "ip",
            r#"{"all": [{"ip": null, "tags": []}, {"ip": "10.0.0.2"}]}"#,
            "record 1 of `all`",
        ),
        ("v4", "ip", r#"[{"ip": "10.0.0.1"}, "10.0.0.2"]"#, "record 2"),
        (
            "v4",
            "ip",
            r#"{"src": {"ip": "10.0.0.1"}, "dst": {"ip": "10.0.0.2"}}"#,
            "`.src.ip` and `.dst.ip`",
        ),
        ("v4", "cidr", LINES, "entry 2"),
        ("ports", "", "[[80, 1]]", "arrays inside"),
        ("ports", "", r#"[{"key": 80, "value": 2}]"#, "byte order"),
    ]);
}
