//! Several programs as one: libxdp's rules, on every backend.

mod limits;
mod names;

use xdplane::Verdict::{Aborted, Drop, Pass, Redirect, Tx, Unknown};
use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, Object, Stage, Verdict};

use crate::common::{
    assert_says, builder, builtin, compile, kernel, marked_line, packet, refusal, run_on_both,
    words,
};

/// Returns the packet's word number `which`, and adds that as a digit to word 0.
const OBEDIENT: &str = r#"
    const volatile __u32 which;
    SEC("xdp") int obey(struct xdp_md *ctx) {
        PACKET(__u64, words, 8);
        words[0] = words[0] * 10 + which;
        return words[which & 7];
    }"#;

pub fn chain(members: impl IntoIterator<Item = EngineBuilder>) -> EngineBuilder {
    members.into_iter().reduce(EngineBuilder::then).unwrap()
}

pub fn everywhere(builder: &EngineBuilder) -> impl Iterator<Item = Engine> {
    kernel::all_backends()
        .into_iter()
        .map(|backend| builder.clone().backend(backend).build().unwrap())
}

pub fn stages<T>(engine: &Engine, part: impl Fn(&Stage) -> T) -> Vec<T> {
    engine.stages().unwrap().iter().map(part).collect()
}

/// The final verdict, and the members that ran as digits, when they return these codes.
fn trail(engine: &mut Engine, codes: &[u64]) -> (Verdict, u64) {
    let outcome = engine.run(packet(&[&[0], codes].concat())).unwrap();
    (outcome.verdict(), words(outcome.data())[0])
}

#[test]
fn a_verdict_is_final_unless_it_is_one_of_the_member_s_actions() {
    let Some(object) = compile(OBEDIENT) else { return };
    let [one, two, three] = [1, 2, 3].map(|which| builder(&object).set("which", which));
    for mut engine in everywhere(&one.then(two.chain_on([Drop, Tx])).then(three.chain_on([Drop]))) {
        assert_eq!(trail(&mut engine, &[1]), (Drop, 1));
        assert_eq!(trail(&mut engine, &[2, 2]), (Pass, 12));
        assert_eq!(trail(&mut engine, &[2, 3, 4]), (Redirect, 123));
        // Past the last member the verdict is PASS, whatever that member said.
        assert_eq!(trail(&mut engine, &[2, 1, 1]), (Pass, 123));
        // A shift by this code would wrap round to PASS.
        assert_eq!(trail(&mut engine, &[34]), (Unknown(34), 1));
        assert_eq!(trail(&mut engine, &[1 << 32 | 2, 0]), (Aborted, 12));

        let counts =
            |stage: &Stage| [Aborted, Drop, Pass, Tx, Redirect].map(|it| stage.verdict(it));
        assert_eq!(stages(&engine, counts), [[1, 1, 4, 0, 0], [1, 1, 1, 1, 0], [0, 1, 0, 0, 1]]);
        assert_eq!(stages(&engine, Stage::packets), [6, 4, 2]);
        assert_eq!(stages(&engine, |stage| stage.verdict(Unknown(5))), [1, 0, 0]);
    }
}

#[test]
fn a_member_without_actions_ends_the_chain_and_a_lone_one_keeps_its_verdict() {
    for mut engine in everywhere(&builtin("pass").chain_on([]).then(builtin("drop"))) {
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Pass);
        assert_eq!(stages(&engine, Stage::packets), [1, 0]);
    }
    for mut engine in everywhere(&builtin("drop").chain_on([Drop])) {
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Drop);
        assert_eq!(engine.stages().unwrap(), []);
    }
    let error = refusal(&builtin("pass").chain_on([Unknown(9)]).then(builtin("drop")));
    assert_eq!(error.kind(), ErrorKind::BadArgument);
}

fn configured(fields: &str) -> Option<Vec<u8>> {
    compile(&format!(r#"{OBEDIENT} struct {{ {fields} }} _obey SEC(".xdp_run_config");"#))
}

#[test]
fn the_run_config_orders_members_and_the_builder_overrides_it() {
    let Some(plain) = compile(OBEDIENT) else { return };
    let early = configured("__uint(priority, 10); __uint(XDP_DROP, 1);").unwrap();
    let strict = configured("__uint(XDP_PASS, 0); __uint(XDP_TX, 1);").unwrap();
    let members =
        [builder(&plain), builder(&strict), builder(&early), builder(&early).priority(60)];
    let members = (1..).zip(members).map(|(which, member)| member.set("which", which));
    for mut engine in everywhere(&chain(members)) {
        assert_eq!(trail(&mut engine, &[2, 3, 1, 2]), (Pass, 3124));
        assert_eq!(stages(&engine, Stage::priority), [10, 50, 50, 60]);
        assert_eq!(stages(&engine, Stage::position), [2, 0, 1, 3]);
        let actions = stages(&engine, |stage| stage.chain_on().collect::<Vec<_>>());
        assert_eq!(actions, [vec![Drop, Pass], vec![Pass], vec![Tx], vec![Drop, Pass]]);
    }
}

#[test]
fn a_bad_run_config_matters_only_in_a_chain() {
    for (fields, problem) in [("__uint(XDP_PAS, 1);", "`XDP_PAS`"), ("int priority;", "__uint")] {
        let Some(object) = configured(fields) else { return };
        builder(&object).build().unwrap();
        let error = refusal(&builder(&object).then(builtin("pass")));
        assert_says(error, &["XDP_RUN_CONFIG(obey)", problem]);
    }
}

#[test]
fn xdp_filter_goes_first_and_its_variants_share_their_pinned_maps() {
    let Some(folder) = xdplane_testkit::corpus("xdp-tools") else { return };
    let open = |name| Engine::builder(&Object::open(folder.join(name)).unwrap());
    let members = [builtin("count"), open("xdpfilt_alw_tcp.o"), open("xdpfilt_dny_udp.o")];
    for mut engine in everywhere(&chain(members)) {
        let names = stages(&engine, |stage| (stage.name().to_owned(), stage.priority()));
        let names: Vec<_> = names.iter().map(|(name, priority)| (&**name, *priority)).collect();
        assert_eq!(names, [("xdpfilt_alw_tcp", 10), ("xdpfilt_dny_udp", 10), ("count", 50)]);
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Drop);
        let stats = engine.map("xdp_stats_map").unwrap();
        let packets = |code: u32| words(&stats.get(code.to_ne_bytes()).unwrap().unwrap())[0];
        assert_eq!([Pass, Drop].map(|verdict| packets(verdict.code())), [1, 1]);
    }
}

#[test]
fn a_fault_names_its_member_s_line_and_counts_as_its_abort() {
    let source = r#"
        static __noinline int peek(struct xdp_md *ctx) {
            return ((volatile __u8 *)DATA)[70]; // here
        }
        SEC("xdp") int careless(struct xdp_md *ctx) { return peek(ctx) + 2; }"#;
    let Some(object) = compile(source) else { return };
    let builder = chain([builtin("flows"), builder(&object), builtin("drop")]);
    let packets = [vec![0; 60], vec![0; 80], vec![0; 60]];
    let outcomes = run_on_both(&builder, &packets);
    assert_says(outcomes[0].fault().unwrap(), &[&format!("test.c:{}:", marked_line(source))]);
    for backend in [Backend::Jit, Backend::Interpreter] {
        let mut engine = builder.clone().backend(backend).workers(2).build().unwrap();
        engine.workers()[1].run_batch(&packets).unwrap();
        let counts = stages(&engine, |stage| (stage.packets(), stage.verdict(Aborted)));
        assert_eq!(counts, [(3, 0), (3, 2), (1, 0)]);
    }
}

#[test]
fn a_member_s_tail_call_returns_to_the_chain_and_the_next_sees_a_resized_packet() {
    let source = r#"
        MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
        SEC("xdp") int start(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 0); return XDP_DROP; }
        SEC("xdp") int grow(struct xdp_md *ctx) { return bpf_xdp_adjust_tail(ctx, 8) + XDP_PASS; }
        SEC("xdp") int size(struct xdp_md *ctx) { return DATA_END - DATA; }"#;
    let Some(object) = compile(source) else { return };
    let members = ["start", "start", "size"].map(|name| builder(&object).program(name));
    for mut engine in everywhere(&chain(members)) {
        engine.insert_program("start:jumps", 0, "grow").unwrap();
        assert_eq!(engine.run([0; 64]).unwrap().verdict(), Drop);
        engine.insert_program("start#2:jumps", 0, "grow").unwrap();
        assert_eq!(engine.run([0; 64]).unwrap().verdict(), Unknown(80));
        assert_eq!(stages(&engine, |stage| stage.verdict(Pass)), [2, 1, 0]);
    }
}

#[test]
fn relocations_of_later_members_find_their_own_types_and_options() {
    let source = r#"
        struct xdp_md___mine { __u32 ingress_ifindex; } __attribute__((preserve_access_index));
        extern int CONFIG_HZ __kconfig;
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
        SEC("xdp") int asks(struct xdp_md *ctx) {
            __u64 answer = CONFIG_HZ + ((struct xdp_md___mine *)ctx)->ingress_ifindex;
            return bpf_ringbuf_output(&ring, &answer, 8, 0) + XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let at_rate = |hz: u32| builder(&object).set("CONFIG_HZ", hz);
    let members = [builtin("flows"), at_rate(1000), at_rate(300)];
    for mut engine in everywhere(&chain(members)) {
        let outcome = engine.run([0; 64]).unwrap();
        let events = outcome.events().iter().map(|it| (it.map().unwrap(), words(it.data())[0]));
        assert_eq!(events.collect::<Vec<_>>(), [("asks:ring", 1001), ("asks#2:ring", 301)]);
    }
}
