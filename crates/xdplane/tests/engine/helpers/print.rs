//! `bpf_trace_printk` and `bpf_trace_vprintk`. Linux is asked only for the length of the text.

use xdplane::EventKind;

use super::{EINVAL, Probe};

const DATA: &str = r#"char word[] = "word";
    __u8 address[16] = { 10, 0, 2, 15, [15] = 0xab };"#;

/// Each case is a format, its arguments, and the text unless the format is refused.
fn check(call: impl Fn(&str) -> String, cases: &[(&str, &str, Option<&str>)]) {
    let arms = cases.iter().enumerate().map(|(index, (format, arguments, _))| {
        let call = call(arguments);
        format!("if (a == {index}) {{ static const char format[] = \"{format}\"; {call} }}\n")
    });
    let Some(probe) = Probe::new(DATA, &(arms.collect::<String>() + "return 0;")) else { return };
    let length = |text: Option<&str>| text.map_or(EINVAL, |text| text.len() as i64);
    let lengths: Vec<_> = (0..).zip(cases).map(|(at, case)| ([at], length(case.2))).collect();
    for (outcome, (format, _, text)) in probe.check(&lengths).iter().zip(cases) {
        let event = outcome.events().first();
        assert_eq!(event.map(|event| str::from_utf8(event.data()).unwrap()), *text, "{format}");
        assert!(event.is_none_or(|event| (event.kind(), event.map()) == (EventKind::Printk, None)));
    }
}

fn printk(arguments: &str) -> String {
    format!("return bpf_trace_printk(format, sizeof(format), {arguments});")
}

#[test]
fn numbers() {
    check(
        printk,
        &[
            ("plain 100%%\\n", "0", Some("plain 100%\n")),
            ("%d %i %u", "-1, 1L << 32, -1", Some("-1 0 4294967295")),
            ("%ld %llu %llx", "-5L, -1L, 1L << 40", Some("-5 18446744073709551615 10000000000")),
            ("%x %X %c", "0xbeef, 0xbeef, 'A'", Some("beef BEEF A")),
            ("[%5d] [%-5d] [%05d]", "42, 42, -42", Some("[   42] [42   ] [-0042]")),
            ("%+d % d %02x", "1, 2, 0x123", Some("+1  2 123")),
        ],
    );
}

#[test]
fn strings_and_addresses() {
    let ipv6 = "0a00:020f:0000:0000:0000:0000:0000:00ab";
    check(
        printk,
        &[
            ("%s|%6s|%-6s|", "word, word, word", Some("word|  word|word  |")),
            ("<%s>", "\"literal\"", Some("<literal>")),
            ("<%s>", "0L", Some("<>")),
            ("%pI4 %pi4", "address, address", Some("10.0.2.15 010.000.002.015")),
            ("%pI6", "address", Some(ipv6)),
            ("%pi6", "address", Some(&ipv6.replace(':', ""))),
            ("%pI4:%d", "address, 80", Some("10.0.2.15:80")),
            ("%p", "word", Some("(____ptrval____)")),
        ],
    );
}

#[test]
fn formats_that_linux_refuses() {
    let formats = ["%f", "%.2d", "%hd", "%zu", "%#x", "%o", "%", "%d %d %d %d", "%pZ", "\\x01"];
    check(printk, &formats.map(|format| (format, "1, 2, 3", None)));
}

#[test]
fn up_to_twelve_arguments_in_an_array() {
    let vprintk = |arguments: &str| {
        format!(
            "__u64 all[] = {{ {arguments} }};
            return bpf_trace_vprintk(format, sizeof(format), all, sizeof(all));"
        )
    };
    let twelve = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12";
    check(
        vprintk,
        &[
            ("%d %s %pI4 %d", "1, (long)word, (long)address, 4 + b", Some("1 word 10.0.2.15 4")),
            (&"%x".repeat(12), twelve, Some("123456789abc")),
            ("%d", &format!("{twelve}, 13"), None),
            ("%d %d", "1", None),
        ],
    );
}

#[test]
fn a_string_on_the_stack_and_a_line_that_is_too_long() {
    let body = r#"char text[4] = { 'a' + b, 'b' };
        return a ? bpf_trace_printk("%2000d", 7, 1) : bpf_trace_printk("%s", 3, text);"#;
    let Some(probe) = Probe::new("", body) else { return };
    let outcomes = probe.check(&[([0, 2], 2), ([1, 0], 2000)]);
    assert_eq!(outcomes[0].events()[0].data(), b"cb");
    assert_eq!(outcomes[1].events()[0].data().len(), 1023);
}
