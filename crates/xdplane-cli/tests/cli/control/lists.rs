//! Lists through the control socket.

use super::Host;

const PROGRAM: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __be32); __type(value, __u8);
             __uint(max_entries, 4); } hosts SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __type(key, __u32); __uint(max_entries, 2);
             __array(values, struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32);
                                      __type(value, __u32); __uint(max_entries, 4); }); } rings SEC(".maps");
    XDP(pass) { return XDP_PASS; }"#;

#[test]
fn a_run_takes_a_chosen_field_and_fills_inner_maps() {
    let Some(host) = Host::with(PROGRAM) else { return };
    host.folder.write("feed.json", r#"{"all": [{"net": "192.0.2.0/31"}], "big": ["10.0.0.0/8"]}"#);
    host.folder.write("ring.txt", "0-2 repeat [7, 8]\n");
    host.folder.write("last.txt", "3 9\n");
    let ring = host.folder.path("ring.txt");
    let _run = host.start(&format!("run test.o -i v0 --map rings[1]={}", ring.display()));
    let dump = |name: &str| host.ask(&format!("map dump {name}")).exits(0).text();

    host.ask("map load hosts feed.json --map-field net").exits(0);
    host.ask("map load hosts feed.json --map-field hosts=big --replace").refuses("--map-size");
    assert_eq!(dump("hosts"), "192.0.2.0 1\n192.0.2.1 1\n");

    host.ask("map load rings[1] last.txt").exits(0);
    assert_eq!(dump("rings[1]"), "0 7\n1 8\n2 7\n3 9\n");
    host.ask("map load rings[0] last.txt").refuses("no map under the key 0");
    host.ask("replace test.o --map rings[0]=last.txt").exits(0);
    assert_eq!(dump("rings[0]"), "3 9\n");
}
