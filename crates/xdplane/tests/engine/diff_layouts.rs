//! Comparing two versions of a program whose maps and globals have changed their layout.

use xdplane::diff::{Answer, Comparison};

use crate::common::kernel::compare;
use crate::common::{assert_says, builder, compile_with, packet};

/// Each version has its declarations and its statements.
fn versions(sides: [(&str, &str); 2], flags: &[&str]) -> Option<Comparison> {
    let [old, new] = sides.map(|(declarations, body)| {
        let source = format!(
            r#"{declarations}
            SEC("xdp") int run(void *ctx) {{ __u32 zero = 0; {body}; return XDP_PASS; }}"#
        );
        Some(builder(&compile_with(&source, flags)?).build().unwrap())
    });
    Some(compare(&mut [old?, new?], &[packet(&[])]))
}

fn lines(comparison: &Comparison) -> Vec<String> {
    let differences = comparison.differences().iter();
    let changes = differences.flat_map(|it| it.changes().iter().map(move |change| (it, change)));
    changes.map(|(difference, change)| format!("{}: {change}", difference.subject())).collect()
}

/// A value of these fields, in a map of `kind` or as a global, with an initialiser for each side.
fn values(kind: &str, sides: [(&str, &str); 2]) -> Option<Comparison> {
    let [old, new] = sides.map(|(fields, values)| {
        let (holder, store) = match kind {
            "global" => ("struct v sums;".into(), "sums = v"),
            _ => (
                format!("MAP(sums, {kind}, __u32, struct v, 2);"),
                "bpf_map_update_elem(&sums, &zero, &v, 0)",
            ),
        };
        (
            format!("struct v {{ {fields} }}; {holder}"),
            format!("struct v v = {{ {values} }}; {store}"),
        )
    });
    versions([(&old.0, &old.1), (&new.0, &new.1)], &[])
}

#[test]
fn the_fields_that_both_layouts_have_are_compared() {
    for (kind, subject) in
        [("PERCPU_ARRAY", "map `sums`, key 0: value"), ("global", "global `sums`: sums")]
    {
        let grown = [("__u64 packets;", "1"), ("__u64 packets, bytes;", "2, 60")];
        let Some(comparison) = values(kind, grown) else { return };
        assert_eq!(comparison.answer(), Answer::Different);
        assert_eq!(lines(&comparison), [format!("{subject}.packets: 1 -> 2")]);
    }
}

#[test]
fn only_what_was_all_compared_is_the_same() {
    let cases = [
        ([("__u32 a, b;", "1, 2"), ("__u32 b, a;", "2, 1")], Answer::Same),
        ([("__u32 a, b;", "1, 2"), ("__u32 b, a;", "1, 2")], Answer::Different),
        ([("int a; __u32 b[2];", "-1, {2}"), ("long a, b[3];", "-1, {2}")], Answer::Same),
        ([("__u32 a;", "1"), ("__u64 a;", "1 | 1L << 32")], Answer::Different),
        ([("__u32 a, pad;", "1"), ("__u32 renamed, unset;", "1")], Answer::Same),
        ([("__u32 a, pad;", "1"), ("__u32 a, b;", "1, 2")], Answer::Inconclusive),
        ([("__u32 a[1];", "{1}"), ("__u32 a[2];", "{1, 2}")], Answer::Inconclusive),
        ([("__u32 a;", "0"), ("struct { __u32 x, y; } a;", "{}")], Answer::Inconclusive),
    ];
    for (index, (sides, answer)) in cases.into_iter().enumerate() {
        let Some(comparison) = values(["HASH", "global"][index % 2], sides) else { return };
        assert_eq!(comparison.answer(), answer, "{sides:?}: {comparison:#?}");
    }
}

#[test]
fn keys_are_paired_by_their_fields() {
    let side = |fields: &str, values: &str| {
        let store =
            format!("struct k k = {{ {values} }}; bpf_map_update_elem(&seen, &k, &zero, 0)");
        (format!("struct k {{ {fields} }}; MAP(seen, HASH, struct k, __u32, 2);"), store)
    };
    let old = side("__u16 a, b;", "1, 2");
    let cases = [
        (side("__u32 b, a;", "2, 1"), Answer::Same),
        (side("__u32 b, a;", "1, 2"), Answer::Different),
        (side("__u16 a, b, c;", "1, 2, 3"), Answer::Inconclusive),
    ];
    for (new, answer) in cases {
        let Some(comparison) = versions([(&old.0, &old.1), (&new.0, &new.1)], &[]) else { return };
        assert_eq!(comparison.answer(), answer, "{new:?}: {comparison:#?}");
    }
}

#[test]
fn what_cannot_be_compared_is_never_the_same() {
    let store = "bpf_map_update_elem(&m, &zero, &(__u32){ 1 }, 0)";
    let (array, hash) = ("MAP(m, ARRAY, __u32, __u32, 1);", "MAP(m, HASH, __u32, __u32, 1);");
    let cases = [
        ([(array, store), (hash, store)], "-g", "map `m` has changed its type"),
        ([(array, store), ("", "")], "-g", "map `m` is only in"),
        ([("", ""), ("int n = 5;", "n = 0")], "-g", "global `n` is only in"),
        ([("int n;", "n = 1"), ("long n;", "n = 1")], "-g0", "has changed the type of `n`"),
    ];
    for (sides, flag, reason) in cases {
        let Some(comparison) = versions(sides, &[flag]) else { return };
        assert_eq!(comparison.answer(), Answer::Inconclusive, "{reason}");
        assert_says(comparison.not_compared().join("\n"), &[reason]);
    }
    let Some(untouched) = versions([(array, ""), ("int n = 5;", "")], &[]) else { return };
    assert_eq!((untouched.answer(), untouched.notes().len()), (Answer::Same, 2));
}
