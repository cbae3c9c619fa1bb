//! `--dump-maps`, `--load-maps`, `--tail-call` and `xdplane diff`.

use crate::support::Folder;

#[test]
fn one_file_carries_maps_from_run_to_run() {
    let folder = Folder::new();
    folder.run("run count --generate 10 --mix udp --workers 2 --dump-maps maps.json").exits(0);
    let again = "run count --generate 5 --mix udp --load-maps maps.json --dump-maps";
    assert_eq!(folder.summary(&format!("{again} maps.json"))["protocols"]["17"], 15);
    assert_eq!(folder.names(), ["maps.json"]);
    let printed = folder.run(&format!("{again} /dev/stdout")).exits(0).json();
    assert_eq!(printed["maps"]["protocols"]["entries"][0]["values"][0], "1400000000000000");
    folder
        .run(&format!("{again} - --packets maps.json"))
        .exits(2)
        .says("would overwrite --load-maps");
    folder.run(&format!("{again} absent/maps.json")).exits(2).says("absent/maps.json");
    folder
        .run("run count -r maps.json --dump-maps maps.json")
        .exits(2)
        .says("would overwrite the input");
}

#[test]
fn diff_answers_with_its_exit_code() {
    let folder = Folder::new();
    folder.run("diff count count --generate 100").exits(0).prints("same: compared 100 packets");
    folder.run("diff pass drop --generate 9").exits(1).prints("packet 1 verdict: PASS -> DROP");
    let nothing = folder.run("diff pass pass --generate 9 -c 0 --json").exits(1).json();
    assert_eq!(nothing["answer"], "inconclusive");
    folder.run("diff pass --generate 1 --backend kernel").exits(2).says("jit or interp");
    folder
        .run("diff count pass --generate 1 --tail-call protocols:0=x")
        .exits(2)
        .says("not a prog_array");
}
