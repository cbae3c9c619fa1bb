//! The command line's names for the remedies that the library's messages recommend.

use xdplane::unstable::Remedy;

/// Spells a remedy as a flag or a command. Without arguments, only the flag or command is shown.
pub fn spell(remedy: Remedy, arguments: &[String]) -> String {
    let form = match remedy {
        Remedy::Detach if arguments.is_empty() => "`xdplane detach`",
        Remedy::BothDirections => "--outgoing",
        Remedy::Btf => "--btf {}",
        Remedy::ChainOn => "--chain-on {}={}",
        Remedy::Conntrack => "--conntrack {}",
        Remedy::CopyMode => "--copy",
        Remedy::Detach => "`xdplane detach -i {}`",
        Remedy::DetachFilter => "`xdplane detach`",
        Remedy::Discard => "--discard {}",
        Remedy::DumpJson => "`xdplane map dump --json`",
        Remedy::DumpMaps => "--dump-maps",
        Remedy::FrameSize => "--frame-size",
        Remedy::FreshMap => "--fresh-map {}",
        Remedy::Fuel => "--fuel {}",
        Remedy::GenericMode => "--mode generic",
        Remedy::Hook => "--hook {}={}",
        Remedy::Ifindex => "--ifindex {}",
        Remedy::InnerMap => "--inner-map {}={}",
        Remedy::InnerMapByKey => "the name `OUTER[KEY]`",
        Remedy::InnerSize => "--inner-size {}={}",
        Remedy::ListField => "--map-field",
        Remedy::LoadList => "--map {}={}",
        Remedy::LoadMaps => "--load-maps",
        Remedy::Local => "--local {}",
        Remedy::MapSize => "--map-size {}={}",
        Remedy::MapType => "--map-type {}={}",
        Remedy::MultiBuffer => "--multi-buffer",
        Remedy::NativeMode => "--mode native",
        Remedy::NoSockets => "--no-sockets",
        Remedy::PassDrop => "`--pass drop`",
        Remedy::PassInterface => "`--pass IFACE`",
        Remedy::PinDir => "--pin-dir",
        Remedy::Priority => "--priority {}={}",
        Remedy::Push => "`xdplane map load`",
        Remedy::Queue => "--queue {}",
        Remedy::Replace => "`xdplane replace`",
        Remedy::ReplaceEntries => "`xdplane map load --replace`",
        Remedy::ReplaceFilters => "`xdplane replace`",
        Remedy::Reset => "--reset {}",
        Remedy::RingSize => "--ring-size",
        Remedy::Routes => "--routes {}",
        Remedy::Seed => "--seed {}",
        Remedy::Set => "--set {}={}",
        Remedy::Status => "`xdplane status -i {}`",
        Remedy::TailCall => "--tail-call {}:{}={}",
        Remedy::TransientAttachment => "`xdplane run`",
        Remedy::Unaligned => "--unaligned",
        Remedy::Workers => "--workers",
        Remedy::ZeroCopy => "--zero-copy",
    };
    match form.split_once(" {}") {
        Some((flag, _)) if arguments.is_empty() => flag.into(),
        _ => {
            let mut arguments = arguments.iter().map(String::as_str);
            form.split("{}").flat_map(|part| [part, arguments.next().unwrap_or("")]).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use super::*;

    #[test]
    fn arguments_fill_the_form_and_stay_as_they_are() {
        for (remedy, arguments, shown) in [
            (Remedy::MapSize, &[][..], "--map-size"),
            (Remedy::Set, &["c", "{}, `Map::push`"], "--set c={}, `Map::push`"),
            (Remedy::TailCall, &["jumps", "KEY", "F"], "--tail-call jumps:KEY=F"),
            (Remedy::Detach, &["eth0"], "`xdplane detach -i eth0`"),
            (Remedy::Detach, &[], "`xdplane detach`"),
        ] {
            let arguments = Vec::from_iter(arguments.iter().map(ToString::to_string));
            assert_eq!(spell(remedy, &arguments), shown);
        }
    }

    #[test]
    fn every_remedy_is_in_the_public_api() {
        let api = fs::read_to_string(crates().join("../api/xdplane.txt")).unwrap();
        let api = api.replace("<'a>", "");
        for name in Remedy::ALL.iter().filter_map(|remedy| remedy.api().split('(').next()) {
            let is_listed = |end| api.contains(&format!("::{name}{end}"));
            assert!(['(', '<', '\n'].into_iter().any(is_listed), "{name}");
        }
    }

    #[test]
    fn the_libraries_name_no_flag() {
        let is_flag = |rest: &str| rest.starts_with(|c: char| c.is_lowercase() || c == '{');
        let lines = code(|name| !["xdplane-cli", "xdplane-testkit"].contains(&name));
        // That file runs valgrind.
        for (path, line) in lines.iter().filter(|(path, _)| !path.ends_with("callgrind.rs")) {
            let has_flag = line.split("--").skip(1).any(is_flag);
            assert!(!has_flag, "{}: use a Remedy: {line}", path.display());
        }
    }

    #[test]
    fn only_a_remedy_names_a_method() {
        // Only a Rust caller can make the mistakes that these two solve.
        const LIBRARY_ONLY: [&str; 2] = ["Plane::load", "EngineBuilder::for_attachment"];
        for (path, line) in code(|name| name != "xdplane-testkit") {
            let is_method = |it: &&str| it.starts_with(char::is_uppercase) && it.contains("::");
            let quoted = line.split('`').skip(1).step_by(2);
            let method = quoted.filter(is_method).find(|it| !LIBRARY_ONLY.contains(it));
            assert_eq!(method, None, "{}: use a Remedy", path.display());
        }
    }

    fn crates() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
    }

    /// Every line of the chosen crates, except for comments and unit tests.
    fn code(is_chosen: fn(&str) -> bool) -> Vec<(PathBuf, String)> {
        let children = |folder: &Path| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
        let is_chosen = |it: &PathBuf| is_chosen(it.file_name().unwrap().to_str().unwrap());
        let mut pending =
            Vec::from_iter(children(&crates()).filter(is_chosen).map(|it| it.join("src")));
        let mut lines = Vec::new();
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(children(&path));
            } else if path.extension().is_some_and(|it| it == "rs") {
                let source = fs::read_to_string(&path).unwrap();
                let code = source.lines().take_while(|line| *line != "mod tests {");
                let code = code.filter(|line| !line.trim_start().starts_with("//"));
                lines.extend(code.map(|line| (path.clone(), line.into())));
            }
        }
        assert!(lines.len() > 1000, "the source was not found");
        lines
    }
}
