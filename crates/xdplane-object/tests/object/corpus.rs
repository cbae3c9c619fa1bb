//! Real programs, written by other people.

use std::path::PathBuf;

use xdplane_object::{Object, ProgramKind};
use xdplane_testkit::{corpus, shared};

fn objects_under(folder: PathBuf) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let nested =
        paths.flat_map(|path| if path.is_dir() { objects_under(path) } else { vec![path] });
    nested.filter(|path| path.extension().is_some_and(|extension| extension == "o")).collect()
}

fn open(path: &PathBuf) -> Object {
    Object::parse(&std::fs::read(path).unwrap()).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

#[test]
fn every_program_links_with_nothing_missing() {
    let Some(folder) = corpus("") else { return };
    let paths = objects_under(folder);
    assert!(!paths.is_empty());
    for path in paths {
        let object = open(&path);
        assert!(!object.programs.is_empty(), "{path:?}");
        for index in 0..object.programs.len() {
            let program = object.link(index).unwrap();
            // Tracing programs and these two read the kernel's structures, whose types are not given.
            let inspects = object.programs[index].kind == ProgramKind::Other
                || ["map_ptr_kern.o", "test_sock_fields.o"].iter().any(|it| path.ends_with(it));
            let lacks_types = |reason: &str| inspects && reason.contains("`EngineBuilder::btf(");
            let missing = program.poisoned.iter().find(|it| !lacks_types(&it.reason));
            assert_eq!(missing, None, "{path:?}");
            assert!(program.functions.iter().all(|function| function.type_id.is_some()));
            assert!(program.line_at(program.insns.len() - 1).is_some(), "{path:?}");
        }
    }
}

#[test]
fn programs_are_as_the_index_lists_them() {
    let (Some(folder), Some(index)) = (corpus(""), shared("corpus/programs.tsv")) else { return };
    for row in std::fs::read_to_string(index).unwrap().lines().skip(1) {
        let [file, name, kind, section, insns, ..] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("a short row: {row}")
        };
        let object = open(&folder.join(file));
        let index = object.program_index(name).unwrap_or_else(|| panic!("{row}"));
        let found = match object.programs[index].kind {
            ProgramKind::Xdp { .. } | ProgramKind::Unknown => "xdp",
            ProgramKind::Skb { program_type, .. } => program_type.name,
            ProgramKind::Other => "other",
        };
        assert_eq!((found, object.programs[index].section.as_str()), (kind, section), "{row}");
        assert_eq!(object.link(index).unwrap().insns.len().to_string(), insns, "{row}");
    }
}
