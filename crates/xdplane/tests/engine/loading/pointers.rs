//! Globals whose first value holds an address.

use xdplane::Verdict;

use super::assert_verdict;
use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile};

const GLOBALS: &str = r#"
    struct alert { int code; };
    const struct alert *unused_alert __attribute__((unused));
    MAP(table, ARRAY, __u32, __u32, 1);
    int before = XDP_TX, level = 1;
    __noinline int function(void) { return level; }
    const char *text = "text";
    int *to_global = &level;
    void *to_map = &table, *to_function = function;
    const char *const names[] = { "one", "two" };
    static volatile struct { long size; int *at; } nested[2] = { [1] = { 4, &level } };
    int after = 0;
    const volatile int enabled;
"#;

fn program(body: &str) -> Option<Vec<u8>> {
    compile(&format!("{GLOBALS} SEC(\"xdp\") int test(struct xdp_md *ctx) {{ {body} }}"))
}

#[test]
fn a_global_with_a_pointer_is_refused_by_name() {
    let uses = [
        ("`text`", "return *text;"),
        ("`to_global`", "return *to_global;"),
        ("`to_map`", "return !to_map;"),
        ("`to_function`", "return !to_function;"),
        ("`names`", "return *names[ctx->rx_queue_index & 1];"),
        ("`nested`", "return *nested[1].at;"),
        (
            "a constant table",
            r#"const char *local[] = { "a", "b", "c", "d" }; return *local[ctx->rx_queue_index & 3];"#,
        ),
    ];
    for (name, body) in uses {
        let Some(object) = program(body) else { return };
        for backend in all_backends() {
            let error = builder(&object).backend(backend).build().expect_err(name);
            assert!(!error.to_string().contains("unknown helper"), "{error}");
            assert_says(error, &[name, "initialised with a pointer"]);
        }
    }
}

#[test]
fn one_that_cannot_be_reached_is_no_obstacle() {
    let body = "return enabled ? *text : before + after + !!unused_alert;";
    let Some(object) = program(body) else { return };
    assert_verdict(&builder(&object), Verdict::Tx);
}
