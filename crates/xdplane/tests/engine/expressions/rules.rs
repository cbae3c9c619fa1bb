//! `drop:` and `allow:` in chains, and adding and removing programs.

use std::time::Duration;

use xdplane::{Engine, EngineBuilder, ErrorKind, Expression, Hook, MapFile, Object};
use xdplane::{ProgramSource, Verdict};
use xdplane_testkit::tool;

use super::{compiled, random};
use crate::common::{assert_says, builder, builtin, compile, kernel};

fn rule(name: &str) -> Option<EngineBuilder> {
    tool("tcpdump").map(|_| ProgramSource::open(name).unwrap().builder())
}

fn of_length(len: usize) -> Vec<u8> {
    vec![0; len]
}

fn verdicts<const N: usize>(engine: &mut Engine, lengths: [usize; N]) -> [Verdict; N] {
    lengths.map(|len| engine.run(of_length(len)).unwrap().verdict())
}

fn names(engine: &Engine) -> Vec<String> {
    engine.stages().unwrap().iter().map(|stage| stage.name().into()).collect()
}

#[test]
fn allow_passes_a_packet_and_ends_the_chain() {
    let Some((allow, drop)) = rule("allow:less 70").zip(rule("drop:less 100")) else { return };
    for backend in kernel::all_backends() {
        let chain = allow.clone().then(drop.clone()).then(builtin("bounce"));
        let mut engine = chain.backend(backend).build().unwrap();
        let expected = [Verdict::Pass, Verdict::Drop, Verdict::Tx];
        assert_eq!(verdicts(&mut engine, [60, 80, 200]), expected);
        assert_eq!(names(&engine)[..2], ["allow_less_70", "drop_less_100"]);
        let stages = engine.stages().unwrap();
        let counts = Vec::from_iter(stages.iter().map(|it| (it.packets(), it.allowed())));
        assert_eq!(counts, [(3, Some(1)), (2, None), (1, None)]);

        let mut alone = allow.clone().backend(backend).build().unwrap();
        assert_eq!(verdicts(&mut alone, [60, 80]), [Verdict::Pass; 2]);
    }
}

#[test]
fn protochain_ends_on_every_packet() {
    let Some(udp) = compiled("ip6 protochain 17") else { return };
    // An authentication header that libpcap's code reads again and again.
    let mut endless = random::with_extension_headers(1);
    (endless[20], endless[54], endless[55]) = (51, 51, 8);
    let [longest, too_long] = [32, 33].map(random::with_extension_headers);
    let frames = [longest, too_long, endless];
    assert_eq!(frames.each_ref().map(|frame| udp.matches(frame)), [true, false, false]);
    for backend in kernel::all_backends() {
        let builder = Engine::builder(&Object::dropping(&udp).unwrap()).backend(backend);
        let outcomes = builder.build().unwrap().run_batch(&frames).unwrap();
        let found = Vec::from_iter(outcomes.iter().map(|outcome| outcome.verdict()));
        assert_eq!(found, [Verdict::Drop, Verdict::Pass, Verdict::Pass]);
    }
}

#[test]
fn a_long_list_of_addresses_loads_everywhere() {
    let hosts = |count| {
        let all = (0..count).map(|n: u32| format!("10.0.{}.{}", n / 256, n % 256));
        format!("ip src {}", Vec::from_iter(all).join(" or "))
    };
    let Some(listed) = compiled(&hosts(500)) else { return };
    let mut frame = of_length(60);
    (frame[12], frame[26], frame[28], frame[29]) = (8, 10, 1, 243);
    for backend in kernel::all_backends() {
        let builder = Engine::builder(&Object::dropping(&listed).unwrap()).backend(backend);
        assert_eq!(builder.build().unwrap().run(&frame).unwrap().verdict(), Verdict::Drop);
    }
    assert_eq!(Expression::new(&hosts(5000)).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn no_name_is_looked_up_in_the_dns() {
    let Some(_) = compiled("port domain or (http or ssh) or ip proto gre or host localhost") else {
        return;
    };
    for (text, name) in [
        ("host example.invalid", "example.invalid"),
        ("tpc", "tpc"),
        ("port 53 or src nowhere", "nowhere"),
        ("host 10.0.0.1 and (port 53) or domain", "domain"),
        ("tcp[0]=1&&dst \\odd_one", "odd_one"),
    ] {
        let error = Expression::new(text).unwrap_err();
        assert_says(error, &[&format!("`{name}` is neither a keyword nor a name in /etc/hosts")]);
    }
    assert_says(Expression::new("udp prot 53").unwrap_err(), &["`prot`"]);
    assert_says(Expression::new("udp and").unwrap_err(), &["`udp and`", "syntax error"]);
    assert_says(Expression::new("ip and ip6").unwrap_err(), &["rejects all packets"]);
    assert_says(Expression::new("inbound").unwrap_err(), &["not supported"]);
    assert_says(ProgramSource::open("drop: ").unwrap_err(), &["has no expression"]);
}

#[test]
fn pasted_text_means_the_same() {
    let Some(pasted) = compiled("\u{feff} udp\u{a0}port\t53\r\n") else { return };
    assert_eq!(pasted.to_string(), "udp port 53");
}

#[test]
fn a_stored_rule_is_checked_and_needs_no_compiler() {
    let stored = |code: &[[u32; 4]]| {
        let fields = |[code, jt, jf, k]: &[u32; 4]| serde_json::json!({"code": code, "jt": jt, "jf": jf, "k": k});
        let expression =
            serde_json::json!({"text": "less 64", "code": Vec::from_iter(code.iter().map(fields))});
        let rule = format!("xdplane rule 1\n{{\"action\":\"drop\",\"expression\":{expression}}}");
        Object::from_bytes(rule.as_bytes())
    };
    let less = [[0x80, 0, 0, 0], [0x25, 0, 1, 64], [6, 0, 0, 0], [6, 0, 0, 1]];
    let mut engine = Engine::builder(&stored(&less).unwrap()).build().unwrap();
    assert_eq!(verdicts(&mut engine, [64, 65]), [Verdict::Drop, Verdict::Pass]);

    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..3000 {
        let mut code = less;
        code[rng.usize(..4)] =
            [rng.u32(..0xb2), rng.u32(..3), rng.u32(..3), rng.i32(-3..40) as u32];
        let Ok(object) = stored(&code) else { continue };
        let mut engine = Engine::builder(&object).backend(xdplane::Backend::Interpreter).build();
        assert_eq!(engine.as_mut().unwrap().run([1; 60]).unwrap().fault(), None, "{code:?}");
        accepted += 1;
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn added_programs_run_first_and_outlast_a_replacement() {
    let Some((drop, allow)) = rule("drop:less 100").zip(rule("allow:less 70")) else { return };
    for backend in kernel::all_backends() {
        // Alone, a program keeps its verdict whatever it chains on.
        let bounce = builtin("bounce").priority(0).chain_on([Verdict::Tx]);
        let first = bounce.backend(backend).build().unwrap();
        let second = drop.clone().in_front().replacing(&first).build().unwrap();
        let mut third = allow.clone().in_front().replacing(&second).build().unwrap();
        let expected = [Verdict::Pass, Verdict::Drop, Verdict::Tx];
        assert_eq!(verdicts(&mut third, [60, 80, 200]), expected);

        let mut fourth = builtin("count").replacing(&third).build().unwrap();
        assert_eq!(names(&fourth), ["allow_less_70", "drop_less_100", "count"]);
        assert_eq!(verdicts(&mut fourth, [60, 80]), [Verdict::Pass, Verdict::Drop]);
        let fifth = fourth.without("allow: less  70").unwrap().build().unwrap();
        assert_eq!(fifth.stages().unwrap()[0].verdict(Verdict::Drop), 2);

        let mut last = fifth.without("count").unwrap().build().unwrap();
        assert_eq!(verdicts(&mut last, [60, 200]), [Verdict::Drop, Verdict::Pass]);
        assert_says(last.without("drop_less_100").unwrap_err(), &["the only program"]);
        assert_says(last.without("drop").unwrap_err(), &["choose from: drop_less_100"]);
        let timed = drop.clone().in_front_for(Duration::from_secs(1)).replacing(&last);
        assert_says(timed.build().unwrap_err(), &["only live programs"]);
    }
}

#[test]
fn an_added_twin_keeps_its_own_maps_and_settings() {
    let first = builtin("block").set("rate", 5).map_size("buckets", 4096).build().unwrap();
    let twin = builtin("block").set("rate", 7).in_front();
    let both = twin.clone().replacing(&first).build().unwrap();
    assert_says(twin.replacing(&both).build().unwrap_err(), &["added already"]);
    let key = [32, 0, 0, 0, 192, 0, 2, 1];
    let map = |engine: &Engine, name| engine.map(name).unwrap();
    let key = [&key[..], &vec![0; map(&first, "blocked").key_size() - key.len()]].concat();
    map(&first, "blocked").insert(&key, vec![1; map(&first, "blocked").value_size()]).unwrap();

    let rest = builtin("pass").replacing(&both).build().unwrap();
    assert_eq!(map(&rest, "blocked").keys().unwrap().len(), 0);
    let active = rest.settings().into_iter().filter(|setting| setting.is_active());
    assert_eq!(Vec::from_iter(active.map(|setting| setting.value())), ["7"]);
}

#[test]
fn adding_keeps_what_a_map_file_gave_the_others() {
    let mut dump = Vec::new();
    let dumped = builtin("block").set("rate", 5).map_size("buckets", 4096).build().unwrap();
    dumped.write_maps(&mut dump).unwrap();
    let first = builtin("block").maps(&MapFile::from_reader(&dump[..]).unwrap()).build().unwrap();
    let second = builtin("pass").in_front().replacing(&first).build().unwrap();
    assert_eq!(second.changes(), ["programs added: pass"]);
}

#[test]
fn adding_keeps_every_hook_of_the_others() {
    let source = r#"SEC("xdp") int first(struct xdp_md *ctx) { return XDP_PASS; }
        SEC("tc") int out(struct __sk_buff *skb) { return 0; }"#;
    let Some(object) = compile(source) else { return };
    let first = builder(&object).program("first").hook("out", Hook::TcEgress).build().unwrap();
    let second = builtin("drop").in_front().replacing(&first).build().unwrap();
    assert_eq!(names(&second), ["drop", "first", "out"]);
    assert_says(second.without("out").unwrap_err(), &["`out` came with `first`"]);
    assert_eq!(names(&second.without("drop").unwrap().build().unwrap()), ["first", "out"]);
}
