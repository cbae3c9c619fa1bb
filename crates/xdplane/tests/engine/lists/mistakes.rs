//! Lists that are cut, mistyped, ambiguous or of a form that is not read.

use super::{assert_loads, assert_refused, engine};
use crate::common::assert_says;

#[test]
fn a_second_address_is_no_value_unless_the_value_is_an_address() {
    let own = "a line of its own";
    assert_refused(&[
        ("hosts", "", "192.0.2.1,192.0.2.2", own),
        ("hosts", "", "192.0.2.1 192.0.2.2 192.0.2.3", own),
        ("hosts", "", "192.0.2.9\n\"192.0.2.1\";\"192.0.2.2\"", own),
        ("hosts", "", "ip,other\n192.0.2.1,192.0.2.2", own),
        ("hosts", "", "192.0.2.0/30\t192.0.2.9", own),
        ("hosts", "", "192.0.2.0 255.255.255.0", "join the mask"),
        ("hosts6", "", "2001:db8::1,2001:db8::2", own),
        ("macs", "", "02:00:00:00:00:01,02:00:00:00:00:02", own),
        ("v4", "", "10.0.0.0/8,192.0.2.1", own),
        ("ports", "", "80,443", own),
        ("ports", "", "22\n80, 443\n", own),
    ]);
    assert_loads(&[
        ("swaps", "", "192.0.2.1,192.0.2.2", "192.0.2.1 192.0.2.2"),
        ("nat_table", "", "192.0.2.1,2.0.0.0", "192.0.2.1 2"),
        ("targets", "", "192.0.2.1 2.0.0.0 80", "192.0.2.1 {ip=2, port=80}"),
        ("hosts", "", "192.0.2.1=2.0.0.0", "192.0.2.1 2"),
        ("hosts", "", "ip,value\n192.0.2.1,2.0.0.0", "192.0.2.1 2"),
        ("hosts", "", "ip,backend\n192.0.2.1,2.0.0.0", "192.0.2.1 2"),
        ("v4", "", "10.0.0.0/8 2.0.0.0", "10.0.0.0/8 2"),
        ("ports", "", "80 443", "80 443"),
        ("ports", "", "53,1", "53 1"),
        ("ports", "", "80,100\n443,200", "443 200; 80 100"),
    ]);
}

#[test]
fn a_download_that_was_cut_is_refused() {
    let many: String = (0..20).map(|third| format!("10.0.{third}.0/24\n")).collect();
    assert_refused(&[
        ("v4", "", "10.0.0.0/8\n198.51.100.0/2", "host bits"),
        ("v4", "", "prefixlen=2 data=198.51.100.0", "host bits"),
        ("both", "", "198.51.100.0/7\n", "host bits"),
        ("both", "", "2001:db8::/3\n", "host bits"),
        ("both", "", "2001:db8::/12\n", "host bits"),
        ("v4", "", "10.0.0.0/8\n198.51.1", "`198.51.1` is not"),
        ("v4", "", &format!("{many}198.51.100.0"), "cut short"),
        ("hosts", "", "10.0.0.1\n198", "cut short"),
        ("v4", "", "[\"10.0.0.0/8\", \"11.", "cut short"),
        ("v4", "ip", "{\"ip\": \"10.0.0.1\"}\n{\"ip\": \"10.0.0.2\"", "cut short"),
        ("v4", "ip", "ip,note\n10.0.0.1,a\n10.0.0.2", "cut short"),
        ("v4", "ip", "ip,note\n10.0.0.1,\"a\n10.0.0.2,b\n", "list:2: a quote"),
    ]);
    assert_loads(&[(
        "both",
        "",
        "224.0.0.0/4\n2000::/3\n10.1.2.3/8",
        "10.0.0.0/8 1; 2000::/3 1; 224.0.0.0/4 1",
    )]);
    let Some(engine) = engine() else { return };
    assert_says(engine.map("v4").unwrap().parse_key("198.51.100.0/2").unwrap_err(), &["host bits"]);
}

#[test]
fn a_form_that_is_not_read_is_named() {
    let forms = [
        ("create bad hash:net family inet\nadd bad 10.0.0.0/8\n", "ipset save"),
        ("Name: bad\nType: hash:net\nRevision: 7\nMembers:\n10.0.0.0/8\n", "ipset list"),
        ("table inet filter {\n set bad {\n  elements = { 10.0.0.1,\n10.0.0.2 }\n", "nftables"),
        ("# Generated\n*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -s 10.0.0.1 -j DROP\n", "iptables"),
        ("127.0.0.1 localhost\n0.0.0.0 ads.example.com\n", "hosts file"),
        ("! Title: ads\n||ads.example.com^\n", "Adblock"),
        ("/ip firewall address-list\nadd list=bad address=10.0.0.1\n", "RouterOS"),
        ("!\nip prefix-list BAD seq 5 deny 10.0.0.0/8\n", "Cisco"),
        ("Some Company:10.0.0.0-10.0.0.255\n", "P2P"),
        ("<?xml version=\"1.0\"?>\n<ip>10.0.0.1</ip>", "XML"),
        ("<!DOCTYPE html>\n<title>404</title>", "HTML page"),
        ("---\nblocked:\n  - 10.0.0.1\n", "YAML"),
        ("PK\x03\x04\x14\0", "zip"),
        ("{\"format\":1,\"maps\":{}}", "`EngineBuilder::maps`"),
        ("key: 08 00 00 00 0a 00 00 00  value: 01 00 00 00\nFound 1 element\n", "bpftool -j"),
        ("1\0.\x001\0.\x001\0.\x001\0", "UTF-16 without a byte-order mark"),
    ];
    assert_refused(&forms.map(|(text, name)| ("v4", "", text, name)));
    let Some(engine) = engine() else { return };
    assert_says(
        engine.map("v4").unwrap().load_text("geo.mmdb", [0, 0, 1]).unwrap_err(),
        &["MaxMind"],
    );
}

#[test]
fn a_title_never_hides_an_entry() {
    assert_refused(&[
        ("ports", "", "ssh\n80\n", "`ssh`"),
        ("ports", "", "http 1\n443 1\n", "`http`"),
        ("ports", "", "port 80\n443\n", "list:1"),
        ("ports", "", "O80\n443\n", "list:1"),
        ("macs", "", "aa-bb-cc-dd-ee-fg\n02:00:00:00:00:01\n", "list:1"),
        ("v4", "", "localhost\n10.0.0.1\n", "list:1"),
        ("v4", "", "Block this (10.0.0.9)\n10.0.0.1\n", "list:1"),
        ("v4", "", "ip;value\n10.0.0.1;1\n;5\n", "list:3"),
    ]);
    assert_loads(&[
        ("ports", "", "Ports\n-----\n80\n", "80 1"),
        ("v4", "", "Attackers\n;10.0.0.9 ; gone\n10.0.0.1\n", "10.0.0.1/32 1"),
    ]);
}
