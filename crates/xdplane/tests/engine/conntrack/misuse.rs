//! What Linux's verifier refuses is a fault.

use xdplane::check::Check;

use super::*;
use crate::common::{compile, marked_line, refusal, run_on_both};

/// `body` has a new connection in `ct`, and `bad` from the packet.
fn source(body: &str) -> String {
    format!(
        r#"struct nf_conn {{ unsigned long status; void *ext; }} __attribute__((preserve_access_index));
        extern struct nf_conn *bpf_xdp_ct_alloc(void *, void *, __u32, void *, __u32) __ksym;
        extern struct nf_conn *bpf_ct_insert_entry(struct nf_conn *) __ksym;
        extern void bpf_ct_release(struct nf_conn *) __ksym;
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(__u32, words, 2);
            __u32 bad = words[0], tuple[3] = {{ words[1] }}, options[4] = {{ -1, 0, 17 }};
            struct nf_conn *ct = bpf_xdp_ct_alloc(ctx, tuple, 12, options, 16);{body}
            return XDP_PASS;
        }}"#
    )
}

const INSERT: &str = "\nif (!ct || !(ct = bpf_ct_insert_entry(ct))) return XDP_DROP;\n";

#[test]
fn a_misused_reference_faults_and_leaves_nothing_behind() {
    for (body, says) in [
        (
            format!(" // here\nif (bad) return XDP_TX;{INSERT}bpf_ct_release(ct);"),
            "connection held",
        ),
        (
            format!("{INSERT}bpf_ct_release(ct);\nif (bad) bpf_ct_release(ct); // here"),
            "has released",
        ),
        (
            format!("{INSERT}if (bad) ct->status = 0;\nbpf_ct_release(ct); // here"),
            "only to `mark`",
        ),
        (
            format!(
                "\nif (ct && bad) bpf_ct_release(ct); // here{INSERT}words[1] = ct->status; bpf_ct_release(ct);"
            ),
            "not in the table",
        ),
    ] {
        let source = source(&body);
        let Some(object) = compile(&source) else { return };
        let outcomes = run_on_both(
            &builder(&object),
            &[1 << 32, 2 << 32 | 1, 3 << 32].map(|it| packet(&[it])),
        );
        assert_eq!([outcomes[0].fault(), outcomes[2].fault()], [None, None]);
        let fault = outcomes[1].fault().expect(says);
        assert_eq!(fault.line(), Some(marked_line(&source)), "{fault}");
        assert_says(fault, &[says]);
    }
}

#[test]
fn check_finds_a_reference_that_is_not_released() {
    let found =
        |builder| format!("{:?}", Check::new(builder).kernel(false).run().unwrap().diagnostics);
    let Some(leaks) = compile(&source(&format!("{INSERT}if (!bad) bpf_ct_release(ct);"))) else {
        return;
    };
    assert_says(found(builder(&leaks)), &["can return with this connection held"]);
    assert_eq!(found(calls(&[]).unwrap()), "[]");
}

#[test]
fn a_field_that_the_engine_lacks_is_refused() {
    let Some(object) = compile(&source("\nif (ct && ct->ext) return XDP_DROP;")) else { return };
    assert_says(
        refusal(&builder(&object)),
        &["test.c:9", "a field of `nf_conn` that xdplane lacks"],
    );
}
