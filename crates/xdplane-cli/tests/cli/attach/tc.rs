//! tc programs and pipelines, as the commands show them and after a command is killed.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::*;
use crate::live::Started;
use crate::support::wait_for;

const PIPELINE: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u64);
             __uint(max_entries, 1); } sent SEC(".maps");
    XDP(inward) { return XDP_PASS; }
    SEC("tcx/ingress") int arrived(struct __sk_buff *skb) { return 2; }
    SEC("tc") int outward(struct __sk_buff *skb) {
        __u32 zero = 0;
        __u64 *count = bpf_map_lookup_elem(&sent, &zero);
        if (count) __sync_fetch_and_add(count, 1);
        return 2;
    }
    SEC("tc/tail") int theirs(struct __sk_buff *skb) { return -1; }"#;

const WHOLE: &str = "test.o -i v0 --hook outward=tc-egress";

/// The modes that this kernel has, the default first.
fn tc_modes() -> &'static [&'static str] {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse::<u32>().unwrap_or(0));
    &["tcx", "clsact"][usize::from((numbers.next(), numbers.next()) < (Some(6), Some(6)))..]
}

impl Host {
    fn can_send(&self) -> bool {
        self.net.host.sender("v0").try_send(&Udp::default().frame()).is_ok()
    }

    fn has_clsact(&self) -> bool {
        self.net.host.output("tc qdisc show dev v0").contains("clsact")
    }

    fn attachments(&self) -> Vec<Value> {
        let status = self.run("status -i v0 --json").exits(0).json();
        status["attachments"].as_array().unwrap().clone()
    }
}

fn hooks(status: &Value) -> Vec<&str> {
    status["hooks"].as_array().unwrap().iter().map(|it| it["hook"].as_str().unwrap()).collect()
}

#[test]
fn each_command_says_what_it_does_to_the_hooks() {
    let (Some(host), Some(_)) = (Host::with(PIPELINE), tool("tc")) else { return };
    host.run("attach test.o -i v0").refuses("--hook outward=tc-ingress or tc-egress");
    host.run("attach test.o:outward -i v0").refuses("gives no direction");
    for (option, mode) in [("", tc_modes()[0]), ("--mode clsact", "clsact")] {
        let tc = format!("tc-ingress ({mode}) and tc-egress ({mode})");
        host.run(&format!("attach {WHOLE} {option} --dry-run"))
            .exits(0)
            .prints(&format!("at xdp, {tc}"));
        assert!(host.status().is_null() && !host.has_clsact());
        host.run(&format!("attach {WHOLE} {option}"))
            .exits(0)
            .prints(&format!("at xdp (native), {tc}"));
        assert!(!host.can_send());
        let status = host.send(2);
        assert_eq!(hooks(&status), ["xdp", "tc-ingress", "tc-egress"]);
        assert_eq!((&status["verdicts"]["DROP"], host.attachments().len()), (&json!(3), 1));
        let egress = &status["programs"][2];
        assert_eq!((&egress["hook"], &egress["packets"]), (&json!("tc-egress"), &json!(1)));
        host.run("status")
            .exits(0)
            .prints("v0: test.o, attached by xdplane")
            .prints(&format!("At tc-egress: {mode} mode"))
            .prints("Settings: --hook outward=tc-egress");
        host.run("status --metrics").exits(0).prints(r#"program="outward",verdict="DROP"} 1"#);

        host.run("replace test.o -i v0").exits(0).prints("carried over: --hook outward=tc-egress");
        let before = host.status();
        let shrink = "replace test.o:outward -i v0";
        let said = format!("v0 at tc-egress ({mode}), pinned");
        host.run(&format!("{shrink} --dry-run"))
            .exits(0)
            .prints(&said)
            .prints("hooks removed: xdp, tc-ingress");
        assert_eq!(host.status(), before);
        host.run(shrink).exits(0).prints(&said);
        assert!(!host.can_send());
        assert_eq!(
            (hooks(&host.status()), &host.status()["mode"]),
            (vec!["tc-egress"], &json!(mode))
        );
        host.run("map get sent 0 -i v0").exits(0).prints("2");
        host.run("attach pass -i v0").refuses("already exists");

        let detached =
            host.run("detach -i v0").exits(0).prints(&format!("tc-egress ({mode}) are removed"));
        assert_eq!(detached.text().contains("so is the clsact qdisc"), mode == "clsact");
        assert!(host.can_send() && !host.has_clsact());
        assert_eq!((host.status(), host.pins()), (Value::Null, vec!["xdplane".into()]));
    }
}

#[test]
fn another_tool_s_filter_is_shown_and_left_alone() {
    let (Some(host), Some(_)) = (Host::with(PIPELINE), tool("tc")) else { return };
    let source = r#"SEC("tc") int theirs(void *skb) { return -1; }"#;
    let other = Folder::new().with_program(source).unwrap();
    let object = other.path("test.o");
    host.net.host.output("tc qdisc add dev v0 clsact");
    let add = format!("tc filter add dev v0 egress pref 9 bpf da obj {} sec tc", object.display());
    host.net.host.output(&add);
    let before = host.attachments();
    assert_eq!(
        [&before[0]["owner"], &before[0]["name"], &before[0]["mode"]],
        ["other", "theirs", "clsact"]
    );
    host.run("status")
        .exits(0)
        .prints("v0: theirs, attached by another tool, at tc-egress, clsact mode, priority 9");
    host.run("detach -i v0").refuses("`theirs` (id");
    for mode in tc_modes() {
        host.run(&format!("attach {WHOLE} --mode {mode}")).exits(0).says("`theirs` (id");
        assert!(!host.can_send());
        assert_eq!(host.attachments()[1..], before);
        host.run("detach -i v0").exits(0);
        assert_eq!(host.attachments(), before);
    }
}

#[test]
fn the_programs_of_a_killed_run_stop_even_on_a_clsact_qdisc() {
    let (Some(host), Some(_)) = (Host::with(PIPELINE), tool("tc")) else { return };
    for mode in tc_modes() {
        let mut child = host.command(&format!("run {WHOLE} --mode {mode}")).spawn().unwrap();
        let ready = wait_for(&mut child.stderr, "ready: ");
        let run = Started(Some(child), ready);
        assert!(run.1.contains(&format!("tc-egress through {mode}")), "{}", run.1);
        assert!(!host.can_send());
        let all = host.attachments();
        assert_eq!((all.len(), &all[0]["owner"], hooks(&all[0]).len()), (1, &json!("run"), 3));
        host.run("replace test.o:outward -i v0").exits(0).prints("hooks removed");
        run.stop(Signal::KILL);
        assert!(wait_until(PATIENCE, || host.can_send()));
    }
    host.run("status").exits(0).prints("left this filter behind");
    host.run("detach -i v0").says("restored").refuses("nothing is attached");
    assert!(!host.has_clsact());
}

/// Runs a command once for each step that changes a hook or a mark, and kills it there. `before`
/// sets the scene each time. Returns each list of hooks that the next command found.
fn outcomes_of_killing(host: &Host, arguments: &str, before: impl Fn()) -> BTreeSet<String> {
    let steps: [(&str, &[&str]); 3] = [
        (
            "bpf",
            &["LINK_CREATE", "LINK_UPDATE", "LINK_DETACH", "MAP_DELETE", "/link\"", "/filter\""],
        ),
        ("sendto", &["RTM_NEWQDISC", "RTM_DELQDISC", "RTM_NEWTFILTER", "RTM_DELTFILTER"]),
        ("?mkdir,mkdirat", &["/pending"]),
    ];
    let mut outcomes = BTreeSet::new();
    for (calls, words) in steps {
        before();
        let strace = format!("strace -s 200 -o trace -e {calls}");
        Run::of(&mut host.wrapped(&strace, arguments)).exits(0);
        let trace = String::from_utf8(host.folder.read("trace")).unwrap();
        let lines = (1..).zip(trace.lines().filter(|line| line.contains('(')));
        let changes =
            |line: &str| !line.contains("OBJ_GET") && words.iter().any(|it| line.contains(it));
        for (step, line) in lines.filter(|(_, line)| changes(line)) {
            before();
            let strace = format!("{strace} -e inject={calls}:signal=KILL:when={step}");
            assert_eq!(Run::of(&mut host.wrapped(&strace, arguments)).code, None, "{line}");
            // The links of a killed process go a moment after it.
            let mut all = Vec::new();
            let has_settled = || {
                all = host.attachments();
                all.iter().all(|it| it["owner"] == "attach")
            };
            assert!(wait_until(PATIENCE, has_settled), "{line}: {all:?}");
            let hooks = all.first().map_or(Vec::new(), hooks);
            assert!(all.iter().all(|it| it["notes"] == json!([])), "{line}: {all:?}");
            assert_eq!(host.can_send(), !hooks.contains(&"tc-egress"), "{line}");
            let has_filter = all.iter().any(|it| it["hooks"].to_string().contains("clsact"));
            assert_eq!(host.has_clsact(), has_filter, "{line}");
            let records = host.pins().into_iter().filter(|path| path.ends_with("/record"));
            assert_eq!(records.count(), hooks.len(), "{line}");
            outcomes.insert(hooks.join(" "));
        }
    }
    outcomes
}

#[test]
fn a_killed_command_has_changed_every_hook_or_none() {
    let (Some(host), Some(_)) = (Host::with(PIPELINE), tool("strace").and(tool("tc"))) else {
        return;
    };
    let either = |one: &str, other: &str| BTreeSet::from([one.to_owned(), other.to_owned()]);
    let clear = || _ = host.run("detach -i v0");
    for mode in tc_modes() {
        let attach = format!("attach test.o:inward -i v0 --hook outward=tc-egress --mode {mode}");
        let attached = || {
            clear();
            host.run(&attach).exits(0);
        };
        let outcomes = outcomes_of_killing(&host, &attach, clear);
        assert!(outcomes.is_subset(&either("", "xdp tc-egress")), "{outcomes:?}");
        let replace = "replace test.o:inward -i v0 --hook arrived=tc-ingress";
        let outcomes = outcomes_of_killing(&host, replace, attached);
        assert_eq!(outcomes, either("xdp tc-egress", "xdp tc-ingress"));
        let outcomes = outcomes_of_killing(&host, "detach -i v0", attached);
        assert_eq!(outcomes, either("", "xdp tc-egress"));
    }
}
