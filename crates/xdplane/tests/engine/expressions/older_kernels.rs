//! The translation, by the rules of kernels that are not running here.

use fastrand::Rng;
use xdplane_cbpf::{Context, Program};
use xdplane_verifier::{Linux, Verdict, verify};

use super::{WRITTEN, object_of, random, tool};

#[test]
fn older_verifiers_accept_every_expression() {
    let Some(_) = tool("tcpdump") else { return };
    let random = (0..100).map(|seed| random::expression(&mut Rng::with_seed(seed), 2));
    let random = random.filter_map(|text| Program::compile(&text).ok());
    for expression in WRITTEN.lines().map(|text| Program::compile(text).unwrap()).chain(random) {
        for (context, linux) in [
            (Context::Xdp { frags: false }, Linux::new(5, 15)),
            (Context::Xdp { frags: true }, Linux::new(6, 1)),
            (Context::Skb, Linux::new(6, 1)),
        ] {
            let is_tc = matches!(context, Context::Skb);
            let insns = expression.translate(context).unwrap().insns;
            let object = object_of(insns, is_tc);
            let linked = object.link(0).unwrap();
            let load_type = linked.kind.program_type().load_type(false);
            let program = xdplane_verifier::Program::linked(&linked, load_type, "GPL", None, &[]);
            let verdict = verify(&program, linux).verdict;
            assert!(matches!(verdict, Verdict::Accepted), "{}: {verdict:?}", expression.text());
        }
    }
}
