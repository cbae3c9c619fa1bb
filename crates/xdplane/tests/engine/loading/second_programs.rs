//! Programs in devmaps and cpumaps, which a replay does not run.

use crate::common::{BACKENDS, assert_says, builder, compile, packet};

#[test]
fn a_packet_that_reaches_one_has_an_unknown_result() {
    let source = r#"
        MAP(ports, DEVMAP, __u32, struct bpf_devmap_val, 2);
        SEC("xdp") int steer(struct xdp_md *ctx) { PACKET(__u32, key, 1); return bpf_redirect_map(&ports, *key, 0); }
        SEC("xdp/devmap") int leave(struct xdp_md *ctx) { return XDP_DROP; }"#;
    let Some(object) = compile(source) else { return };
    for backend in BACKENDS {
        let mut engine = builder(&object).backend(backend).build().unwrap();
        engine.insert_interface("ports", 0, 1, None).unwrap();
        engine.insert_interface("ports", 1, 1, Some("leave")).unwrap();
        let outcomes = engine.run_batch([packet(&[0]), packet(&[1])]).unwrap();
        assert_eq!(outcomes[0].unknowns().len(), 0, "{backend}");
        assert_says(&outcomes[1].unknowns()[0], &["runs only on live traffic"]);
    }
}
