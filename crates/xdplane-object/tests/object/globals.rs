//! Setting variables from text.

use crate::support::*;

const SOURCE: &str = r#"
    const volatile __u8 small; const volatile short delta = 1; __u64 big; unsigned __int128 huge;
    bool enabled; __be16 port; __be32 peer; __u32 address; double ratio; char letter;
    enum mode { OFF, STRICT = 5, BROKEN = -1 } mode; enum { FAR = 1ULL << 40 } wide;
    char name[6] = "xxxxx"; __u8 mac[6], key[4], ip6[16]; __u32 words[4]; __be16 ports[3];
    __u8 grid[2][2];
    struct config { __u8 low: 3; signed char high: 5; __u8 level; union { __be16 port; };
                    struct { __u8 id[2]; } peers[2]; } config = { .level = 9 };
    SEC("xdp") int prog(void *c) { static volatile int calls; return calls++; }"#;

#[test]
fn text_becomes_the_bytes_of_its_type() {
    let ip6 = [0x20, 1, 0xd, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];
    let cases: &[(&str, &str, &[u8])] = &[
        ("small", "255", &[255]),
        ("small", "true", &[1]),
        ("delta", "-32_768", &[0, 0x80]),
        ("big", "0xffffffffffffffff", &[0xff; 8]),
        ("huge", "340282366920938463463374607431768211455", &[0xff; 16]),
        ("enabled", "on", &[1]),
        ("port", "443", &[1, 187]),
        ("peer", "0x0a000001", &[10, 0, 0, 1]),
        ("peer", "10.0.0.2", &[10, 0, 0, 2]),
        ("address", "192.0.2.1", &[192, 0, 2, 1]),
        ("ratio", "0.5", &0.5f64.to_le_bytes()),
        ("letter", "'q'", b"q"),
        ("mode", "STRICT", &[5, 0, 0, 0]),
        ("mode", "broken", &[0xff; 4]),
        ("wide", "FAR", &(1u64 << 40).to_le_bytes()),
        ("name", "eth0", b"eth0\0\0"),
        ("name", "\"a, b\"", b"a, b\0\0"),
        ("name", "02:00:00:00:00:01", &[2, 0, 0, 0, 0, 1]),
        ("mac", "02:00:5e:10:00:ff", &[2, 0, 0x5e, 0x10, 0, 0xff]),
        ("key", "deadbeef", &[0xde, 0xad, 0xbe, 0xef]),
        ("key", "0x0102", &[1, 2, 0, 0]),
        ("key", "10", &[10, 0, 0, 0]),
        ("key", "1, 2, 0xff", &[1, 2, 255, 0]),
        ("key", "10.1.2.3", &[10, 1, 2, 3]),
        ("ip6", "2001:db8::1", &ip6),
        ("words", "2001:db8::1", &ip6),
        ("ports", "80,443", &[0, 80, 1, 187, 0, 0]),
        ("grid", "[[1,2],[3]]", &[1, 2, 3, 0]),
        ("config", "{port=80, peers[1].id=[7,8]}", &[0, 0, 0, 80, 0, 0, 7, 8]),
        ("config", "0x0102030405060708", &[1, 2, 3, 4, 5, 6, 7, 8]),
        ("prog.calls", "3", &[3, 0, 0, 0]),
    ];
    let Some(mut object) = build(SOURCE) else { return };
    for &(name, text, bytes) in cases {
        object.set_global(name, text).unwrap_or_else(|error| panic!("{name}={text}: {error}"));
        assert_eq!(object.global_bytes(name).unwrap(), bytes, "{name}={text}");
    }
}

#[test]
fn a_path_changes_only_its_part() {
    let Some(mut object) = build(SOURCE) else { return };
    for (name, text) in [("config.low", "5"), ("config.high", "-1"), ("config.port", "53")] {
        object.set_global(name, text).unwrap();
    }
    object.set_global_bytes("config.peers[1].id[0]", &[7]).unwrap();
    let expected = [0xfd, 9, 0, 53, 0, 0, 7, 0];
    let global = object.globals.iter().find(|global| global.name == "config").unwrap();
    let data = object.maps[global.map].data.as_ref().unwrap();
    assert_eq!(data[global.offset as usize..][..8], expected);
}

#[test]
fn a_bad_setting_is_explained_and_changes_nothing() {
    let cases = [
        ("small", "256", "256 is outside its range, 0 to 255"),
        ("small", "-1", "0 to 255"),
        ("delta", "32768", "-32768 to 32767"),
        ("port", "10.0.0.1", "not a value of `__be16`"),
        ("enabled", "2", "neither true nor false"),
        ("mode", "LAX", "OFF, STRICT, BROKEN"),
        ("name", "much too long", "room for 6 bytes"),
        ("ports", "1,2,3,4", "room for 3 elements"),
        ("ports", "1,x", "`x`"),
        ("ports[3]", "1", "past the end of `__be16[3]`"),
        ("ports[", "1", "`]`"),
        ("small[0]", "1", "not an array"),
        ("config", "5", "name its members"),
        ("config", "{level=1, low=8}", "`low`: 8 is outside its range, 0 to 7"),
        ("config.levl", "1", "did you mean `level`?"),
        ("adress", "1", "did you mean `address`?"),
        ("calls", "1", "did you mean `prog.calls`?"),
        ("nothing_like_it", "1", "the object has "),
    ];
    let Some(mut object) = build(SOURCE) else { return };
    let before = object.maps.clone();
    for (name, text, expected) in cases {
        assert_says(&object.set_global(name, text).unwrap_err().to_string(), expected);
    }
    let error = object.set_global_bytes("port", &[1]).unwrap_err();
    assert_says(&error.to_string(), "has 2 bytes, not 1");
    assert_eq!(object.maps, before);
}

#[test]
fn without_btf_the_size_decides() {
    let Some(mut object) = build_with(SOURCE, &["-g0"]) else { return };
    let cases: [(&str, &str, &[u8]); 4] = [
        ("delta", "-1", &[255, 255]),
        ("delta", "65534", &[254, 255]),
        ("address", "10.0.0.1", &[10, 0, 0, 1]),
        ("mac", "1:2:3:4:5:6", &[1, 2, 3, 4, 5, 6]),
    ];
    for (name, text, bytes) in cases {
        object.set_global(name, text).unwrap();
        assert_eq!(object.global_bytes(name).unwrap(), bytes, "{name}={text}");
    }
    assert_says(&object.set_global("small", "256").unwrap_err().to_string(), "-128 to 255");
    assert_says(&object.set_global("config.port", "1").unwrap_err().to_string(), "build with -g");
}
