//! `xdplane cover`

use serde_json::{Value, json};

use crate::packets::{Packet, encode, with_ttls};
use crate::support::Folder;
use crate::trace::{LIMITER, TAIL_CALLER};

fn line(report: &Value, number: u32) -> &Value {
    let files = report["files"].as_array().unwrap();
    let file =
        files.iter().find(|file| file["name"].as_str().unwrap().ends_with("test.c")).unwrap();
    file["lines"].as_array().unwrap().iter().find(|line| line["line"] == number).unwrap()
}

fn runs<const N: usize>(report: &Value, lines: [u32; N]) -> [u64; N] {
    lines.map(|number| line(report, number)["runs"].as_u64().unwrap())
}

#[test]
fn lines_and_branches_are_counted_over_captures_and_workers() {
    let Some(folder) = Folder::with_capture(&with_ttls([64; 5])).with_program(LIMITER) else {
        return;
    };
    let report = folder.summary("cover test.o -r in.pcap");
    assert_eq!(runs(&report, [5, 7, 9, 11, 13]), [5, 0, 5, 1, 4]);
    let ways = &line(&report, 10)["branches"][0]["runs"];
    assert!(*ways == json!([1, 4]) || *ways == json!([4, 1]), "{ways}");
    assert_eq!(report["lines"]["run"].as_u64().unwrap() + 1, report["lines"]["all"]);
    assert_eq!(folder.summary("cover test.o -r in.pcap --workers 3"), report);

    // Each capture starts afresh, so its first packet misses again.
    folder.write("more.pcap", encode(&with_ttls([64, 9])));
    let both =
        folder.run("cover test.o -r in.pcap -r more.pcap --json").exits(1).says("test.c:7: read");
    assert_eq!(runs(&both.json(), [5, 7, 11]), [7, 1, 2]);

    let listing =
        folder.run("cover test.o -r in.pcap").exits(0).prints("! never 7 | calls = DATA[999];");
    listing
        .prints("*~ 5 6 | if (DATA[22] == 9) : branch: never to line 7, 5 ")
        .prints("5 packets.");
    folder.run("cover test.o -r in.pcap --fail-under 100").exits(1).says("under 100%");
    folder.run("cover test.o -r in.pcap --fail-under 80").exits(0);
}

#[test]
fn loops_tail_calls_and_chains_are_counted() {
    let Some(folder) = Folder::with_capture(&with_ttls([64; 2])).with_program(TAIL_CALLER) else {
        return;
    };
    let report = folder.summary("cover test.o:first --tail-call jumps:0=second -r in.pcap");
    assert_eq!(runs(&report, [5, 7, 8, 9, 11]), [6, 2, 2, 0, 2]);
    assert_eq!(report["branches"]["all"], 0, "what the engine adds is not the program's");
    let chain = folder.summary("cover test.o:second count -r in.pcap");
    assert_eq!(runs(&chain, [11]), [2]);
    assert!(chain.to_string().contains("count.c"));
}

#[test]
fn lcov_has_the_same_counts() {
    let Some(folder) = Folder::with_capture(&with_ttls([64; 5])).with_program(LIMITER) else {
        return;
    };
    let report = folder.summary("cover test.o -r in.pcap --lcov lcov.info");
    let lcov = folder.run("cover test.o -r in.pcap --lcov -").exits(0).text();
    assert_eq!(lcov.as_bytes(), folder.read("lcov.info"));
    let count = |start| lcov.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!(
        [count("DA:"), count("BRDA:")],
        [&report["lines"]["all"], &report["branches"]["all"]]
            .map(|all| all.as_u64().unwrap() as usize)
    );
    let hit = format!("\nLH:{}\nend_of_record\n", report["lines"]["run"]);
    assert!(
        lcov.contains("\nDA:7,0\n") && lcov.contains("\nDA:13,4\n") && lcov.ends_with(&hit),
        "{lcov}"
    );
}

#[test]
fn the_page_keeps_source_as_text_and_a_changed_source_is_not_used() {
    let source = "// only in the file\nXDP(run) { return DATA < END; /* </td><script>alert('&')</script> */ }";
    let Some(folder) = Folder::with_capture(&with_ttls([64])).with_program(source) else { return };
    let page = || folder.run("cover test.o -r in.pcap --html -").exits(0).text();
    folder.write("test.c", format!("\n{source}").replace('\n', "\r\n"));
    let whole = page();
    assert!(
        whole.contains("&lt;/td&gt;&lt;script&gt;alert(&#39;&amp;&#39;)")
            && whole.contains("only in the file")
    );
    assert!(!["<script", "src=", "url(", "://"].iter().any(|text| whole.contains(text)), "{whole}");
    folder
        .run("cover test.o -r in.pcap --html test.c")
        .refuses("would overwrite the program's source");
    folder.write("test.c", format!("\n\n{source}"));
    assert!(
        page().contains("only the lines that the object records")
            && !page().contains("only in the file")
    );
}

#[test]
fn nothing_is_overwritten_and_a_cut_capture_still_counts() {
    let folder = Folder::with_capture(&with_ttls([64; 3]));
    let capture = folder.read("in.pcap");
    folder.run("cover count -r in.pcap --lcov ./in.pcap").refuses("would overwrite a capture");
    folder.run("cover count -r in.pcap --lcov out --html out").refuses("would overwrite --html");
    folder.run("cover count -r in.pcap --lcov - --json").refuses("standard output");
    folder.run("cover count -r missing.pcap --lcov out").refuses("missing.pcap");
    assert_eq!((folder.names(), folder.read("in.pcap")), (vec!["in.pcap".into()], capture.clone()));
    folder.write("cut.pcap", &capture[..capture.len() - 5]);
    assert_eq!(
        folder.run("cover count -r cut.pcap --json").exits(2).says("cut.pcap").json()["packets"],
        2
    );
}

#[test]
fn specs_add_to_captures() {
    let Some(folder) = Folder::with_capture(&with_ttls([64])).with_program(LIMITER) else { return };
    let spec = |verdict| {
        let packet = Packet::udp(0, 64).hex();
        let step = |verdict| {
            format!("[[test.step]]\npacket.hex = '{packet}'\nexpect.verdict = '{verdict}'\n")
        };
        format!(
            "format = 1\nprogram = 'test.o'\n[[test]]\nname = 'twice'\n{}{}",
            step("PASS"),
            step(verdict)
        )
    };
    folder.write("good.toml", spec("PASS"));
    let alone = folder.summary("cover good.toml");
    assert_eq!((runs(&alone, [5, 11, 13]), &alone["tests"]), ([2, 1, 1], &json!(1)));
    assert_eq!(runs(&folder.summary("cover test.o -r in.pcap --spec ."), [5, 11, 13]), [3, 2, 1]);
    folder.write("bad.toml", spec("DROP"));
    folder
        .run("cover good.toml bad.toml")
        .exits(1)
        .says("failed: twice: bad.toml:")
        .prints("2 tests, 1 failed test.");
    folder.run("cover good.toml --html test.o").refuses("would overwrite test.o");
    folder.run("cover good.toml -r in.pcap").refuses("name the program");
    folder.run("cover test.o").refuses("nothing to run");
}
