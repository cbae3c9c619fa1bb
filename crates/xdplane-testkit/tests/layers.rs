//! The layering of the source: no crate's top-level modules import each other in a cycle.
//!
//! Imports are read as text. A path that starts with `crate::`, or that reaches the crate's root by
//! `super::`, counts as an import of the module that it names. If it names something that the root
//! re-exports, it counts for the module that defines that. Unit tests may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use xdplane_testkit::checkout;

/// The source of each file, by its path below `src`.
type Sources = BTreeMap<PathBuf, String>;

/// For each module, the modules that it imports, each with one file that does so.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a Path>>;

#[test]
fn no_crate_has_an_import_cycle() {
    let mut crates = children(&checkout().join("crates"));
    crates.push(checkout().join("bench"));
    assert!(crates.len() > 8, "the crates were not found");
    let mut found = Vec::new();
    for src in crates.iter().map(|path| path.join("src")) {
        found.extend(cycle(&read_sources(&src)).map(|it| format!("{}: {it}", src.display())));
    }
    assert!(found.is_empty(), "imports must point down:\n{}", found.join("\n"));
}

#[test]
fn the_library_has_at_most_16_entries_at_its_top_level() {
    let entries = children(&checkout().join("crates/xdplane/src"));
    assert!(entries.len() <= 16, "group some of these: {entries:#?}");
}

#[test]
fn each_form_of_import_can_close_a_cycle() {
    let with_import = |path: &str, code: &str| {
        let root = "mod a;\npub mod b;\nmod c;\npub use a::inner::{Other, Thing as Renamed};";
        let files = [("lib.rs", root), ("a/mod.rs", "use crate::b::B;"), ("b.rs", "use crate::c;")];
        let files = files.into_iter().chain([(path, code)]);
        cycle(&files.map(|(path, code)| (path.into(), without_comments_and_tests(code))).collect())
    };
    let shown = with_import("c.rs", "use crate::a::A;");
    assert_eq!(shown.as_deref(), Some("a/mod.rs imports b, b.rs imports c, c.rs imports a"));
    for (path, code, is_cycle) in [
        ("c.rs", "fn f() { crate::a::g() }", true),
        ("c.rs", "use crate::{\n    Error,\n    a::A,\n};", true),
        ("c.rs", "use crate::Renamed;", true),
        ("c.rs", "use super::a;", true),
        ("c/mod.rs", "use super::Other;", true),
        ("c/d/e.rs", "use super::super::super::a;", true),
        ("c.rs", "#[cfg(test)]\nfn f() {}\nuse crate::a;", true),
        ("c/d.rs", "use super::a;", false),
        ("c.rs", "use crate::c::a; // crate::a", false),
        ("c.rs", "#[cfg(test)]\nmod tests {\n    use crate::a;\n}", false),
    ] {
        assert_eq!(with_import(path, code).is_some(), is_cycle, "{path}: {code}");
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read_sources(src: &Path) -> Sources {
    let (mut sources, mut pending) = (Sources::new(), vec![src.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(children(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let code = without_comments_and_tests(&fs::read_to_string(&path).unwrap());
            sources.insert(path.strip_prefix(src).unwrap().into(), code);
        }
    }
    sources
}

fn without_comments_and_tests(source: &str) -> String {
    let lines = source.lines().take_while(|line| *line != "mod tests {");
    lines.flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|it| !is_in_word(it)).filter(|word| !word.is_empty())
}

/// For each name at the crate's root, the module that defines it.
fn definitions(root: &str) -> BTreeMap<&str, &str> {
    let statements = Vec::from_iter(root.split(';').map(|it| Vec::from_iter(words(it))));
    let declared = statements.iter().filter_map(|statement| match statement[..] {
        [.., "mod", module] => Some((module, module)),
        _ => None,
    });
    let mut homes = BTreeMap::from_iter(declared);
    let modules = BTreeSet::from_iter(homes.keys().copied());
    for statement in &statements {
        let path = statement.iter().skip_while(|&&word| word != "use").skip(1);
        let mut path = path.filter(|word| !["self", "crate", "as"].contains(word));
        if let Some(module) = path.next().filter(|word| modules.contains(*word)) {
            homes.extend(path.filter(|name| !modules.contains(*name)).map(|name| (*name, *module)));
        }
    }
    homes
}

/// The names that a file takes from the crate's root.
fn names_from_root<'a>(path: &Path, code: &'a str) -> Vec<&'a str> {
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let mut names = Vec::new();
    for prefix in ["crate::".into(), "super::".repeat(depth)] {
        for (at, _) in code.match_indices(&prefix) {
            let rest = &code[at + prefix.len()..];
            match rest.starts_with('{') {
                _ if code[..at].ends_with(is_in_word) => {}
                true => {
                    let paths = rest.split(';').next().unwrap().split([',', '{']);
                    names.extend(paths.filter_map(|path| words(path).next()));
                }
                false => names.extend(rest.split(|it| !is_in_word(it)).next()),
            }
        }
    }
    names
}

/// Describes one cycle among a crate's top-level modules, if it has any.
fn cycle(sources: &Sources) -> Option<String> {
    let root = ["lib.rs", "main.rs"].iter().find_map(|name| sources.get(Path::new(name)));
    let (homes, mut graph) = (definitions(root.unwrap()), Graph::new());
    for (path, code) in sources {
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let imported = names_from_root(path, code).into_iter().filter_map(|name| homes.get(name));
        let others = imported.filter(|&&other| other != module).map(|&other| (other, &**path));
        graph.entry(module).or_default().extend(others);
    }
    // Remove the lowest layer until none is left. Each remaining module imports another of them.
    while let Some((&lowest, _)) =
        graph.iter().find(|(_, imports)| !imports.keys().any(|it| graph.contains_key(it)))
    {
        graph.remove(lowest);
    }
    let (mut module, mut steps) = (*graph.keys().next()?, Vec::new());
    while steps.iter().all(|(visited, _)| *visited != module) {
        let (next, file) = graph[module].iter().find(|(it, _)| graph.contains_key(*it)).unwrap();
        steps.push((module, format!("{} imports {next}", file.display())));
        module = next;
    }
    let cycle = steps.into_iter().skip_while(|(visited, _)| *visited != module);
    Some(Vec::from_iter(cycle.map(|(_, step)| step)).join(", "))
}
