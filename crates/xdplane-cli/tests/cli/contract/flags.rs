//! The binary accepts what the manual shows, and the manual shows all that the binary accepts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use xdplane_testkit::{checkout, skip};

use crate::support::{Folder, Run};

/// The flags in the help of each command, such as `run` or `map load`. The binary itself is ``.
fn commands() -> BTreeMap<String, BTreeSet<String>> {
    let (folder, mut all, mut pending) = (Folder::new(), BTreeMap::new(), vec![String::new()]);
    while let Some(command) = pending.pop() {
        let help = folder.run(&format!("{command} -h")).exits(0).text();
        let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listing.take_while(|line| !line.is_empty()).filter_map(|line| {
            line.strip_prefix("  ")?.split(' ').next().filter(|name| !["", "help"].contains(name))
        });
        pending.extend(names.map(|name| format!("{command} {name}").trim().to_owned()));
        let options =
            help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let names = options.flat_map(|line| flags(line.trim().split("  ").next().unwrap()));
        all.insert(command, names.map(String::from).collect());
    }
    all
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| it.is_whitespace() || "[]()|,=`".contains(it));
    words.filter(|word| {
        word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
    })
}

/// The README and every page of the manual, each with its code: blocks by line, and inline spans.
fn pages() -> Option<Vec<(PathBuf, Vec<String>)>> {
    fn walk(path: &Path, found: &mut Vec<PathBuf>) {
        match fs::read_dir(path) {
            Ok(entries) => entries.for_each(|entry| walk(&entry.unwrap().path(), found)),
            Err(_) => found.extend((path.extension() == Some("md".as_ref())).then(|| path.into())),
        }
    }
    if !checkout().join("docs").is_dir() {
        return skip("a package has no docs folder");
    }
    let mut paths = vec![checkout().join("README.md")];
    walk(&checkout().join("docs"), &mut paths);
    Some(
        paths
            .into_iter()
            .map(|path| (path.clone(), code(&fs::read_to_string(path).unwrap())))
            .collect(),
    )
}

fn code(page: &str) -> Vec<String> {
    let (mut code, mut prose) = (Vec::new(), String::new());
    for (index, part) in page.replace("\\\n", " ").split("```").enumerate() {
        for line in part.lines() {
            if index % 2 == 1 || line.starts_with("    ") && !line.contains('`') {
                code.push(line.trim().to_owned());
            } else {
                prose += &format!("{line} ");
            }
        }
    }
    code.extend(prose.split('`').skip(1).step_by(2).map(String::from));
    code
}

/// The arguments of each `xdplane` in a line of shell.
fn invocations(line: &str) -> impl Iterator<Item = &str> {
    let line = line.split(" # ").next().unwrap();
    line.match_indices("xdplane ").filter_map(move |(at, name)| {
        let before = line[..at].trim_end();
        let is_command = before.is_empty()
            || before.contains("=\"")
            || ["$", "sudo", "|", "(", "--", "&&", "record"].iter().any(|it| before.ends_with(it));
        let mut arguments = &line[at + name.len()..];
        let is_synopsis = arguments.contains("[OPTIONS]") || arguments.contains("TARGET");
        for end in [" | ", " > ", " &", ")", "   "].into_iter().filter(|_| !is_synopsis) {
            arguments = arguments.split(end).next().unwrap();
        }
        is_command.then_some(arguments)
    })
}

/// Splits at spaces, except between single quotes.
fn words(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let pieces = line.split(|it: char| {
        is_quoted ^= it == '\'';
        it.is_whitespace() && !is_quoted
    });
    pieces.filter(|piece| !piece.is_empty()).map(|piece| piece.replace('\'', "")).collect()
}

#[test]
fn the_commands_and_flags_are_those_of_the_snapshot() {
    let line = |(command, flags)| {
        format!("{}: {}\n", format!("xdplane {command}").trim(), Vec::from_iter(flags).join(" "))
    };
    super::compare("flags", &commands().into_iter().map(line).collect::<String>());
}

#[test]
fn every_command_and_flag_is_documented() {
    let Some(pages) = pages() else { return };
    let code: Vec<_> = pages.iter().flat_map(|(_, code)| code).collect();
    let shown: BTreeSet<_> = code.iter().flat_map(|line| flags(line)).collect();
    for (command, flags) in commands() {
        let shows_it = |arguments: &str| {
            let words: Vec<_> = arguments.split(' ').collect();
            command.split_whitespace().all(|word| words.contains(&word))
        };
        assert!(code.iter().flat_map(|line| invocations(line)).any(shows_it), "{command}");
        for flag in flags.iter().filter(|flag| !["-h", "-V"].contains(&flag.as_str())) {
            assert!(shown.contains(flag.as_str()), "{command} {flag} is undocumented");
        }
    }
}

#[test]
fn every_documented_command_line_is_accepted() {
    let (Some(pages), commands, folder) = (pages(), commands(), Folder::new()) else { return };
    let mut parsed = 0;
    for (page, code) in &pages {
        for arguments in code.iter().flat_map(|line| invocations(line)) {
            let context = format!("{}: xdplane {arguments}", page.display());
            let name = arguments.split(' ').next().filter(|it| !it.starts_with('-')).unwrap_or("");
            if name == "COMMAND" {
                continue;
            }
            assert!(commands.contains_key(name), "{context}");
            // What follows is another program's command line.
            let arguments = arguments.split(" -- ").next().unwrap();
            let own =
                commands.iter().filter(|(command, _)| command.split(' ').next() == Some(name));
            let known: BTreeSet<_> = own.flat_map(|(_, flags)| flags).map(String::as_str).collect();
            assert!(flags(arguments).all(|flag| known.contains(flag)), "{context}");

            // A whole example is parsed too, with its values. `--help` keeps it from running.
            let is_sketch = |word: &str| {
                word.starts_with(['[', '(', '"'])
                    || word.contains(['|', '$'])
                    || word.as_bytes().windows(2).any(|it| it.iter().all(u8::is_ascii_uppercase))
                    || word == "N"
            };
            let last = arguments.rsplit(' ').next().unwrap();
            if !arguments.split(' ').any(is_sketch) && flags(last).next().is_none() {
                // A devmap's key may name an interface, which would be looked up.
                let arguments = arguments.replace(":eth", ":1");
                let run = Run::of(folder.command("").args(words(&arguments)).arg("--help"));
                assert_eq!(run.code, Some(0), "{context}\n{}", run.stderr);
                parsed += 1;
            }
        }
    }
    assert!(parsed > 50, "only {parsed} examples were found");
}

#[test]
fn every_flag_that_the_manual_mentions_exists() {
    let (Some(pages), commands) = (pages(), commands()) else { return };
    for (page, code) in &pages {
        // A page may also describe the flags of another program that it shows.
        let is_other =
            |line: &&String| !line.starts_with('-') && invocations(line).next().is_none();
        let others: BTreeSet<_> = code.iter().filter(is_other).flat_map(|it| flags(it)).collect();
        for flag in code.iter().filter(|span| span.starts_with("--")).flat_map(|span| flags(span)) {
            let exists = commands.values().any(|flags| flags.contains(flag));
            assert!(exists || others.contains(flag), "{}: {flag}", page.display());
        }
    }
}
