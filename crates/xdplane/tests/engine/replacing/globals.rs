//! Globals keep their values, and constants their settings.

use xdplane::{Engine, EngineBuilder};

use super::{run, saved};
use crate::chains::everywhere;
use crate::common::{assert_says, builder, compile, words};

fn with(globals: &str, body: &str) -> Option<EngineBuilder> {
    let source = format!(
        r#"const volatile __u64 step = 1; __u64 limit = 10; {globals}
        SEC("xdp") int run(struct xdp_md *ctx) {{ seen += step; {body} return XDP_PASS; }}"#
    );
    compile(&source).map(|object| builder(&object))
}

fn values<const N: usize>(engine: &Engine, names: [&str; N]) -> [u64; N] {
    names.map(|name| words(&engine.global(name).unwrap())[0])
}

#[test]
fn variables_are_shared_and_settings_carry_over_and_new_ones_win() {
    let Some(program) = with("__u64 seen, mode;", "") else { return };
    for mut old in everywhere(&program.clone().set("step", 100).set("limit", 20).set("mode", 1)) {
        let mut new = program.clone().set("mode", 2).replacing(&old).build().unwrap();
        run(&mut old, 1);
        run(&mut new, 1);
        assert_eq!(values(&new, ["seen", "step", "limit", "mode"]), [200, 100, 20, 2]);
        assert_says(new.notes().concat(), &["keep their present values", ": limit;"]);
    }
}

#[test]
fn a_new_variable_leaves_the_others_their_values() {
    let Some(first) = with("__u64 seen, mode;", "") else { return };
    let second = with("__u64 added, mode, seen;", "added++;").unwrap();
    for mut old in everywhere(&first.set("mode", 1)) {
        run(&mut old, 5);
        let mut new = second.clone().set("mode", 2).replacing(&old).build().unwrap();
        run(&mut new, 1);
        assert_eq!(values(&new, ["seen", "added", "mode"]), [6, 1, 2]);
        assert_eq!(values(&old, ["seen", "mode"]), [5, 1]);
        assert_says(new.notes().concat(), &["`.bss`", "copied"]);
    }
}

#[test]
fn a_variable_of_another_type_is_refused_unless_its_section_starts_afresh() {
    let Some(first) = with("__u64 seen;", "") else { return };
    let second = with("__s64 seen;", "").unwrap();
    for mut old in everywhere(&first.set("limit", 20)) {
        run(&mut old, 5);
        let error = second.clone().replacing(&old).build().unwrap_err();
        assert_says(
            error,
            &["`seen` has changed from __u64 to __s64", "`EngineBuilder::fresh_map(.bss)`"],
        );
        let new = second.clone().replacing(&old).fresh_map(".bss").build().unwrap();
        assert_eq!(values(&new, ["seen", "limit"]), [0, 20]);
    }
}

#[test]
fn a_program_that_fails_to_load_changes_nothing() {
    let Some(first) = with("__u64 seen;", "") else { return };
    let broken = with("__u64 seen;", "((void (*)(void))9999)();").unwrap();
    for mut old in everywhere(&first) {
        run(&mut old, 5);
        let before = saved(&old);
        let error = broken.clone().set("seen", 77).replacing(&old).build().unwrap_err();
        assert_says(error, &["9999"]);
        assert_eq!(saved(&old), before);
        run(&mut old, 1);
        assert_eq!(values(&old, ["seen"]), [6]);
    }
}
