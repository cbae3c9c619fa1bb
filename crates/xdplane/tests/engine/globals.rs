//! Global data, and setting it before load.

use xdplane::ErrorKind;

use crate::common::{
    assert_says, builder, column, compile, compile_with, engines, packet, refusal, run_everywhere,
    run_on_both, words,
};

const SOURCE: &str = r#"
    const volatile __u32 step = 3;
    const volatile struct { __u8 on; __u16 ports[3]; } config = { 1, { 53, 80, 443 } };
    static const __u16 squares[4] = { 0, 1, 4, 9 };
    __u64 total = 100;
    __u64 packets;
    static __u64 previous;
    __u64 custom SEC(".data.custom") = 7;

    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(__u64, words, 6);
        __u64 index = words[0];
        words[0] = previous;
        words[1] = total += step;
        words[2] = ++packets;
        words[3] = squares[index & 3];
        words[4] = config.on ? config.ports[2] : 0;
        words[5] = custom *= 2;
        previous = index;
        return XDP_PASS;
    }"#;

#[test]
fn every_section_starts_right_and_keeps_its_state() {
    let Some(object) = compile(SOURCE) else { return };
    let outcomes = run_everywhere(&object, &[packet(&[3]), packet(&[2])]);
    assert_eq!(words(outcomes[0].data())[..6], [0, 103, 1, 9, 443, 14]);
    assert_eq!(words(outcomes[1].data())[..6], [3, 106, 2, 4, 443, 28]);
}

#[test]
fn globals_need_no_debug_information() {
    let Some(object) = compile_with(SOURCE, &["-g0"]) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[]), packet(&[])]), 1), [103, 106]);
    let builder = builder(&object).set_bytes("step", 10_u32.to_ne_bytes());
    assert_eq!(column(&run_on_both(&builder, &[packet(&[])]), 1), [110]);
}

#[test]
fn set_reaches_constants_data_and_bss() {
    let Some(object) = compile(SOURCE) else { return };
    let builder = builder(&object).set("step", "0x10").set("total", 1).set("packets", 41);
    for mut engine in engines(&builder.set("config.ports[2]", 8443)) {
        let outcome = engine.run(packet(&[])).unwrap();
        assert_eq!(words(outcome.data())[1..5], [17, 42, 0, 8443]);
        assert_eq!(engine.global("total").unwrap(), 17_u64.to_ne_bytes());
        assert_eq!(engine.global("step").unwrap(), 16_u32.to_ne_bytes());
    }
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let Some(object) = compile(SOURCE) else { return };
    let misspelt = refusal(&builder(&object).set("stepp", 1));
    assert_eq!(misspelt.kind(), ErrorKind::NotFound);
    assert_says(misspelt, &["stepp"]);
    let too_large = refusal(&builder(&object).set("config.on", 256));
    assert_eq!(too_large.kind(), ErrorKind::BadArgument);
    assert_says(too_large, &["config.on", "256"]);
    assert_eq!(refusal(&builder(&object).set_bytes("step", [1])).kind(), ErrorKind::BadArgument);
}

#[test]
fn data_can_change_after_load_but_constants_cannot() {
    let Some(object) = compile(SOURCE) else { return };
    for mut engine in engines(&builder(&object)) {
        engine.map(".data").unwrap().insert([0; 4], 500_u64.to_ne_bytes()).unwrap();
        let constants = engine.map(".rodata").unwrap();
        let error = constants.insert([0; 4], vec![0; constants.value_size()]).unwrap_err();
        assert_says(error, &[".rodata", "constant"]);
        assert_eq!(words(engine.run(packet(&[])).unwrap().data())[1], 503);
    }
}
