//! Runs each pass on the cases in `filetests/PASS.ir`.
//!
//! A case is a comment that starts with `#`, any settings, a function, a line `=>`, and the function
//! that the pass must make of it. `XDPLANE_UPDATE_SNAPSHOTS=1` rewrites the expected functions.

use std::path::Path;
use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags;
use xdplane_arena::Arena;
use xdplane_maps::{Definition, Map};

use super::{Context, PIPELINE, Pass, Purpose};
use crate::ir::Form;
use crate::ir::parse::parse;
use crate::runtime::{CodeGenerator, Resources};

/// The settings are `workers N`, `target`, `prefetch MAP` and `map TYPE KEY VALUE ENTRIES`.
fn run(pass: &Pass, case: &str) -> String {
    let (header, input) = case.split_at(case.find("\nblock0").expect(case));
    let mut resources = Resources::new(Arena::new().unwrap(), 1);
    // Nothing is compiled, so the passes can have vectors on any processor.
    resources.code_generator = CodeGenerator::X86;
    let (mut form, mut prefetched) = (Form::Batch, Vec::new());
    for line in header.lines().filter(|line| !line.starts_with('#')) {
        let number = |text: &str| text.parse::<u32>().expect(line);
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["workers", count] => resources.workers = number(count),
            ["target"] => form = Form::Target { program: 7 },
            ["prefetch", map] => prefetched.push(number(map)),
            ["map", name, key, value, entries] => {
                let kind = MapType::supported().find(|it| it.to_string() == name).expect(line);
                let [key_size, value_size, max_entries] = [key, value, entries].map(number);
                let flags = if kind.has_prefix_keys() { flags::NO_PREALLOC } else { 0 };
                let sizes = Definition { key_size, value_size, max_entries, ..Default::default() };
                let map = Map::new(
                    &resources.arena,
                    Definition { kind, flags, ..sizes },
                    resources.workers,
                );
                resources.add_map(Ok(Arc::new(map.unwrap())));
            }
            _ => panic!("{line}"),
        }
    }
    let purpose = if prefetched.is_empty() { Purpose::Run } else { Purpose::Prefetch(&prefetched) };
    let mut function = parse(input, form);
    (pass.run)(&mut function, Context { resources: &resources, purpose });
    function.text(|_| String::new())
}

#[test]
fn every_pass_gives_what_its_file_expects() {
    for pass in PIPELINE {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("filetests/{}.ir", pass.name));
        let file = std::fs::read_to_string(&path).expect(pass.name);
        let cases = file.split("\n\n").map(|case| case.split_once("=>").expect(case));
        let results = cases.map(|(case, expected)| (case, expected, run(pass, case)));
        if std::env::var_os("XDPLANE_UPDATE_SNAPSHOTS").is_some() {
            let cases: Vec<_> =
                results.map(|(case, _, found)| format!("{case}=>\n{found}")).collect();
            std::fs::write(&path, cases.join("\n")).unwrap();
            continue;
        }
        for (case, expected, found) in results {
            assert!(found.trim() == expected.trim(), "{}:\n{case}gave\n{found}", path.display());
        }
    }
}
