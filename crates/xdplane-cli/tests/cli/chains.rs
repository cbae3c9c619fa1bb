//! Several programs on one command line.

use serde_json::{Value, json};

use crate::support::{BACKENDS, Folder};

fn column(summary: &Value, key: &str) -> Value {
    summary["programs"].as_array().unwrap().iter().map(|program| program[key].clone()).collect()
}

#[test]
fn each_program_has_its_counts_and_the_built_ins_their_tables() {
    let folder = Folder::new();
    for backend in BACKENDS {
        let run = format!(
            "run flows count count drop --chain-on count=drop --generate 100 --workers 2 \
             --flows 3 --backend {backend}"
        );
        let summary = folder.summary(&run);
        assert_eq!(summary["verdicts"]["DROP"], 100);
        assert_eq!(column(&summary, "object"), json!(["flows", "count", "count", "drop"]));
        let expected = json!({
            "name": "count#2", "object": "count", "priority": 50, "chain_on": ["DROP"],
            "packets": 100,
            "verdicts": {"ABORTED": 0, "DROP": 100, "PASS": 0, "TX": 0, "REDIRECT": 0},
        });
        assert_eq!(summary["programs"][2], expected);
        let alone = folder.summary("run count --generate 100 --flows 3");
        assert_eq!((&summary["protocols"], alone.get("programs")), (&alone["protocols"], None));
        let text = folder.run(&run).exits(0).prints("Program Priority Chains on Packets DROP PASS");
        text.prints("count#2 50 DROP 100 100 0").prints("count#2: Protocol").prints("Largest");
    }
}

#[test]
fn options_name_a_program_as_given_by_function_or_by_position() {
    let source =
        "const volatile int code; XDP(first) { return code; } XDP(second) { return code; }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    let summary = folder.summary(
        "run test.o:first test.o:second pass pass --generate 5 --set first:code=3 \
         --set second:code=2 --priority test.o:first=70 --priority second=60 --priority 4=0 \
         --chain-on pass#2=XDP_TX,pass --chain-on 3=all --chain-on first=none",
    );
    assert_eq!(column(&summary, "priority"), json!([0, 50, 60, 70]));
    let all = ["ABORTED", "DROP", "PASS", "TX", "REDIRECT"];
    assert_eq!(column(&summary, "chain_on"), json!([["PASS", "TX"], all, ["PASS"], []]));
    assert_eq!(summary["verdicts"]["TX"], 5);

    let run =
        |options| folder.run(&format!("run test.o:first test.o:second --generate 1 {options}"));
    run("--set code=1").refuses("say which: first:code, second:code");
    run("--priority 3=1").refuses("its position from 1 to 2");
    run("--chain-on first=accept").refuses("`accept` is none of");
}

#[test]
fn no_output_overwrites_any_program_of_a_chain() {
    let Some(folder) = Folder::new().with_program("XDP(run) { return XDP_PASS; }") else { return };
    let before = folder.read("test.o");
    folder.run("run pass test.o --generate 1 --packets test.o").refuses("the program");
    assert_eq!(folder.read("test.o"), before);
}
