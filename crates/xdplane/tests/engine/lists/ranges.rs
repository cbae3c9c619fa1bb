//! Ranges of keys, large tables and lists that do not fit.

use std::io::{self, Read};
use std::net::Ipv4Addr;

use xdplane::{ErrorKind, List};

use super::{assert_loads, assert_refused, contents, engine, maps};
use crate::common::assert_says;
use crate::common::kernel::all_backends;

#[test]
fn a_range_becomes_prefixes_or_keys() {
    let prefixes = "10.0.0.1/32 5; 10.0.0.2/31 5; 10.0.0.4/30 5";
    assert_loads(&[
        ("v4", "", "10.0.0.1-10.0.0.7 5", prefixes),
        ("v4", "", "10.0.0.1 - 10.0.0.7, 5 # seven", prefixes),
        ("v4", "", "10.0.0.1 – 10.0.0.7\t5", prefixes),
        ("v4", "", "Start IP,End IP,value\n10.0.0.1,10.0.0.7,5", prefixes),
        ("v4", "", "0.0.0.0-255.255.255.255", "0.0.0.0/0 1"),
        ("both", "", "::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "::/0 1"),
        ("both", "", "2001:db8:: - 2001:db8::2", "2001:db8::/127 1; 2001:db8::2/128 1"),
        ("hosts", "", "10.0.0.255-10.0.1.0 2", "10.0.0.255 2; 10.0.1.0 2"),
        ("hosts", "", "10.0.0.2/31", "10.0.0.2 1; 10.0.0.3 1"),
        ("ports", "", "80-81\n255 - 256 7", "255 7; 256 7; 80 1; 81 1"),
        ("ports", "", "1-3 repeat [8, 9]", "1 8; 2 9; 3 8"),
        ("ring", "", "1-4 repeat [7, 1-2]\n2 1", "1 7; 2 1; 3 2; 4 7"),
        ("services", "", "1.1.1.1 8-9", "{addr=1.1.1.1, port=8} 1; {addr=1.1.1.1, port=9} 1"),
        ("services", "", "{port=8-8, addr=1.1.1.1} 2", "{addr=1.1.1.1, port=8} 2"),
    ]);
    assert_refused(&[
        ("v4", "", "10.0.0.9-10.0.0.1", "ends before it starts"),
        ("v4", "", "10.0.0.1-9", "whole address"),
        ("both", "", "10.0.0.1-::1", "whole address"),
        ("v4", "", "10.0.0.0-10.0.0.9 1\n10.0.0.4-10.0.0.20 2", "list:2: line 1 gives"),
        ("hosts", "", "10.0.0.0/8", "`EngineBuilder::map_size`"),
        ("hosts6", "", "::/0", "`EngineBuilder::map_size`"),
        ("hosts", "", "10.0.0.5/30", "host bits"),
        ("ports", "", "65535-65536", "65536"),
        ("ring", "", "0-70000 1", "`EngineBuilder::map_size`"),
        ("ring", "", "0-9999 repeat [1, 2]\n9000-19999 1", "key, 9001, another"),
        ("ring", "", "0-1 repeat [1, 2, 3]", "up to 2 values"),
    ]);
}

#[test]
fn a_range_in_a_trie_matches_exactly_its_addresses() {
    let Some(engine) = engine() else { return };
    let (map, mut random) = (engine.map("v4").unwrap(), fastrand::Rng::with_seed(3));
    for _ in 0..200 {
        let first = random.u32(1..1 << 31);
        let last = first + (random.u32(..1 << 31) >> random.u32(..31));
        let text = format!("{}-{}", Ipv4Addr::from(first), Ipv4Addr::from(last));
        map.replace_with_text("list", &text).unwrap();
        for address in [first - 1, first, random.u32(first..=last), last, last + 1] {
            let found = map.get([[32, 0, 0, 0], address.to_be_bytes()].concat()).unwrap();
            assert_eq!(found.is_some(), (first..=last).contains(&address), "{text}");
        }
    }
}

#[test]
fn one_line_fills_a_ring_or_an_inner_map() {
    let Some(maps) = maps() else { return };
    for backend in all_backends() {
        let mut engine = maps.clone().backend(backend).build().unwrap();
        let ring = engine.map("ring").unwrap();
        ring.load_text("old", "0 9\n69999 9").unwrap();
        let done = ring.replace_with_text("ring", "1-65537 repeat [1-3]\n4-9000 repeat [1, 2, 3]");
        assert_eq!(done.map(|done| (done.entries(), done.removed())), Ok((65537, 2)));
        for (index, value) in [(0_u32, 0), (1, 1), (9002, 2), (65537, 2), (65538, 0), (69999, 0)] {
            assert_eq!(ring.sum(index.to_le_bytes()).unwrap(), Some(value), "{backend} {index}");
        }

        engine.map_or_insert("outer[80]").unwrap().load_text("a", "0-1 7").unwrap();
        engine.map_or_insert("outer[80]").unwrap().load_text("b", "5 1").unwrap();
        let inner = engine.inner_map("outer", [0, 80]).unwrap().unwrap();
        assert_eq!(contents(&inner), "0 7; 1 7; 5 1");
        assert_eq!(contents(&engine.map("outer[80]").unwrap()), contents(&inner));
        assert_says(inner.load_text("c", "8 1").unwrap_err(), &["`EngineBuilder::inner_size`"]);
        assert_says(engine.map("outer[81]").unwrap_err(), &["no map under the key 81"]);
    }
}

/// Entries without end.
struct Endless {
    pattern: &'static str,
    count: u32,
    unread: io::Cursor<String>,
}

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() as usize == self.unread.get_ref().len() {
            self.count += 1;
            let address = Ipv4Addr::from(self.count).to_string();
            self.unread = io::Cursor::new(self.pattern.replace('@', &address));
        }
        self.unread.read(buffer)
    }
}

#[test]
fn an_oversized_list_is_refused_without_being_read_to_its_end() {
    let Some(engine) = engine() else { return };
    let forms = [
        ("", "@\n", None),
        ("id,ip\n", "7,@\n", Some("ip")),
        ("", "{\"ip\": \"@\"}\n", Some("ip")),
        ("{\"ips\": [", "\"@\",", Some("ips")),
        ("[", "{\"key\": \"@\", \"value\": 1},", None),
    ];
    for (start, pattern, field) in forms {
        for name in ["v4", "hosts", "recent"] {
            let mut source = Endless { pattern, count: 0, unread: io::Cursor::new(start.into()) };
            let list = field.into_iter().fold(List::from_reader("big", &mut source), List::field);
            let map = engine.map(name).unwrap();
            let error = map.load_list(list).unwrap_err();
            assert_eq!((error.kind(), contents(&map)), (ErrorKind::Limit, "".into()), "{error}");
            assert_says(error, &["big", "`EngineBuilder::map_size`"]);
            assert!(source.count < 10_000, "{pattern}: {}", source.count);
        }
    }
    let repeats = "10.0.0.0-10.0.1.43\n".repeat(50);
    assert_eq!(engine.map("hosts").unwrap().load_text("list", repeats).unwrap().entries(), 300);
}

#[test]
fn an_lru_map_keeps_all_of_a_list_or_refuses_it() {
    let Some(maps) = maps() else { return };
    for backend in all_backends() {
        let map = maps.clone().backend(backend).build().unwrap().map("recent").unwrap();
        map.load_text("first", "10.0.0.1-10.0.0.20").unwrap();
        let before = contents(&map);
        assert_says(
            map.load_text("more", "11.0.0.0-11.0.1.24").unwrap_err(),
            &["`EngineBuilder::map_size`"],
        );
        assert_eq!(contents(&map), before);
        match map.load_text("just enough", "11.0.0.0-11.0.1.23") {
            Ok(_) => assert_eq!(map.keys().unwrap().len(), 300, "{backend}"),
            Err(error) => {
                assert_says(error, &["evicted", "`EngineBuilder::map_size`"]);
                assert_eq!(contents(&map), before);
            }
        }
    }
}
