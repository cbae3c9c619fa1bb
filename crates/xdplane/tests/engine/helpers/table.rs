//! The tables in docs/reference/helpers.md agree with what the engine has.

use xdplane_abi::{Helper, MapType};

/// The names in backquotes in the first column of the table under a heading.
fn listed(heading: &str) -> Vec<String> {
    let page =
        std::fs::read_to_string(xdplane_testkit::checkout().join("docs/reference/helpers.md"))
            .unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let cells = section.lines().filter_map(|row| row.strip_prefix('|')?.split('|').next());
    sorted(cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect())
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

#[test]
fn every_helper_that_is_described_exists() {
    let mut names = listed("Helpers");
    assert!(names.len() > 50);
    names.retain(|name| Helper::callable().all(|helper| helper.name != name));
    assert_eq!(names, [""; 0]);
}

#[test]
fn map_types() {
    assert_eq!(
        listed("Map types"),
        sorted(MapType::supported().map(|it| it.to_string()).collect())
    );
}
