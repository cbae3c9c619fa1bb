//! `--map` and `--map-field`, and their equals in specs.

use serde_json::json;

use crate::support::Folder;

const FEED: &str =
    r#"{"prefixes": [{"ip_prefix": "0.0.0.0/0"}], "more": [{"ipv6_prefix": "::/0"}]}"#;
/// `0.0.0.0-255.255.255.255`, by gzip.
const GZIP: &str = "1f8b080000000000000333d03300415d2353533d24cc05009cc19e0818000000";

#[test]
fn each_list_of_a_map_may_have_its_own_field() {
    let (folder, gzip) = (Folder::new(), hex::decode(GZIP).unwrap());
    folder.write("feed.json", FEED);
    folder.write("all.gz", &gzip);
    folder.write("cut.gz", &gzip[..gzip.len() - 4]);
    let run = |options: &str| format!("run block --generate 10 --mix udp {options}");
    for options in [
        "--map blocked=all.gz",
        "--map blocked=feed.json --map-field blocked=ip_prefix --map-field blocked=ipv6_prefix",
        "--map blocked=all.gz --map blocked=feed.json --map-field blocked=feed.json:ip_prefix",
    ] {
        assert_eq!(folder.summary(&run(options))["verdicts"]["DROP"], json!(10), "{options}");
    }
    folder.run(&run("--map blocked=cut.gz")).refuses("cut short");
    folder.run(&run("--map blocked=feed.json")).refuses("prefixes.ip_prefix");
    folder.run(&run("--map-field blocked=cidr")).refuses("there is no --map blocked");
}

#[test]
fn diff_gives_a_piped_list_to_both_sides() {
    let list: String = (0..20_000).map(|n| format!("10.{}.{}.0/24\n", n / 256, n % 256)).collect();
    let command = "diff block block --generate 10 --map blocked=/dev/stdin";
    Folder::new().run_piped(command, (list + "0.0.0.0/0\n").as_bytes()).exits(0);
}

#[test]
fn a_spec_takes_fields_and_ranges() {
    let folder = Folder::new();
    folder.write("feed.json", FEED);
    let setups = [
        "map_files.blocked = 'feed.json'\nmap_field.blocked = ['ip_prefix', 'ipv6_prefix']",
        "map_files.blocked = [{ file = 'feed.json', field = 'ip_prefix' }]",
        "maps.blocked = ['10.0.0.3 - 10.0.0.9']",
        "maps.blocked = { '10.0.0.3-10.0.0.9' = 1 }",
    ];
    let tests = setups.iter().enumerate().map(|(number, setup)| {
        format!(
            "[[test]]\nname = 'n{number}'\n{setup}\npacket = {{ ipv4.src = '10.0.0.5' }}\n\
             expect.verdict = 'DROP'\n"
        )
    });
    folder
        .write("spec.toml", format!("format = 1\nprogram = 'block'\n{}", String::from_iter(tests)));
    folder.run("test spec.toml --backend interp").exits(0).prints("4 passed, 0 failed");
}
