//! Cuts a preprocessed file into one small file for each program, with only the declarations that
//! the program needs. Such a file compiles many times faster.

use std::collections::{BTreeSet, HashMap};

use crate::tokens::{Span, Tokens};

const TAGS: [&str; 3] = ["struct", "union", "enum"];
const NOT_NAMES: [&str; 6] = ["__attribute__", "typeof", "__typeof__", "asm", "__asm__", "void"];

/// A name, and whether it is the tag of a struct, a union or an enum.
type Name<'a> = (&'a str, bool);

/// A declaration or a definition at file scope.
pub struct Item {
    pub span: Span,
    /// For a function, its name and its opening brace.
    pub function: Option<(usize, usize)>,
}

impl Item {
    /// The string that names its section.
    pub fn section(&self, tokens: &Tokens<'_>) -> Option<usize> {
        let end = self.function.map_or(self.span.end, |(_, brace)| brace);
        let word = tokens.find(self.span.start..end, &["section"])?;
        tokens.at(word + 2).starts_with('"').then_some(word + 2)
    }

    fn defines<'a>(&self, tokens: &Tokens<'a>) -> Vec<Name<'a>> {
        if let Some((name, _)) = self.function {
            return vec![(tokens.at(name), false)];
        }
        let mut names = Vec::new();
        for keyword in self.span.clone().filter(|&index| TAGS.contains(&tokens.at(index))) {
            let brace = keyword + 1 + usize::from(tokens.is_name(keyword + 1));
            if brace > keyword + 1 && matches!(tokens.at(brace), "{" | ";") {
                names.push((tokens.at(keyword + 1), true));
            }
            if tokens.at(keyword) == "enum" && tokens.at(brace) == "{" {
                let members = tokens.outermost(tokens.inside(brace));
                let members = members.filter(|&index| matches!(tokens.before(index), "{" | ","));
                names.extend(members.map(|index| (tokens.at(index), false)));
            }
        }
        for index in tokens.outermost(self.span.clone()).take_while(|&it| tokens.at(it) != "=") {
            let is_pointer_to_function = (tokens.at(index), tokens.at(index + 1)) == ("(", "*");
            let is_last =
                [";", ",", "=", "[", "(", "__attribute__"].contains(&tokens.at(index + 1));
            if is_pointer_to_function {
                return vec![(tokens.before(tokens.partner[index]), false)];
            } else if is_last && tokens.is_name(index) && !NOT_NAMES.contains(&tokens.at(index)) {
                names.push(name(tokens, index));
            }
        }
        names.retain(|(name, _)| !["extern", "static", "const", "struct", "int"].contains(name));
        names
    }
}

fn name<'a>(tokens: &Tokens<'a>, index: usize) -> Name<'a> {
    (tokens.at(index), TAGS.contains(&tokens.before(index)))
}

pub fn items(tokens: &Tokens<'_>) -> Vec<Item> {
    let (mut items, mut start, mut called) = (Vec::new(), 0, None);
    for index in tokens.outermost(0..tokens.len()) {
        let function = match tokens.at(index) {
            "(" if tokens.is_name(index - 1) && !NOT_NAMES.contains(&tokens.before(index)) => {
                called = Some(index - 1);
                continue;
            }
            "{" if tokens.before(index) == ")" && called.is_some() => called.zip(Some(index)),
            ";" => None,
            pragma if pragma.starts_with('#') => None,
            _ => continue,
        };
        let end = tokens.partner[index] + 1;
        items.push(Item { span: start..end, function });
        (start, called) = (end, None);
    }
    items
}

/// The name and the source of each program for XDP, tc or `cgroup_skb`.
pub fn programs(text: &str) -> Vec<(String, String)> {
    // `SEC` leaves these in the middle of a declaration.
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("#pragma GCC"));
    let text = &lines.collect::<Vec<_>>().join("\n");
    let tokens = &Tokens::new(text);
    let items = items(tokens);
    let mut definitions = HashMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate() {
        item.defines(tokens)
            .into_iter()
            .for_each(|it| definitions.entry(it).or_default().push(index));
    }
    // In vmlinux.h, every struct leads through pointers to most of the others.
    let has_kernel_types = text.contains("#pragma clang attribute push");
    let is_always_kept = |item: &Item| {
        tokens.at(item.span.start).starts_with("#pragma clang attribute")
            || item.section(tokens).is_some_and(|it| tokens.at(it) == "\"license\"")
    };
    let common: Vec<_> = (0..items.len()).filter(|&it| is_always_kept(&items[it])).collect();
    let slice = |(root, item): (usize, &Item)| {
        let ((function, brace), section) = item.function.zip(item.section(tokens))?;
        let renamed = modern_section(tokens.at(section), tokens.source(function..brace))?;
        let (mut kept, mut waiting) = (BTreeSet::new(), [&common[..], &[root]].concat());
        while let Some(index) = waiting.pop() {
            if !kept.insert(index) {
                continue;
            }
            let Item { span, function } = &items[index];
            let is_followed = |&it: &usize| {
                let is_header = tokens.at(it).ends_with("hdr");
                let is_pointer = name(tokens, it).1 && tokens.at(it + 1) == "*" && !is_header;
                let is_member = matches!(tokens.before(it), "." | "->");
                !(is_member || has_kernel_types && function.is_none() && is_pointer)
            };
            let used = span.clone().filter(is_followed).map(|it| name(tokens, it));
            waiting.extend(used.filter_map(|it| definitions.get(&it)).flatten());
        }
        let source = |index: usize| {
            let source = tokens.source(items[index].span.clone());
            if index == root {
                source.replacen(tokens.at(section), renamed, 1)
            } else {
                source.into()
            }
        };
        let source: Vec<_> = kept.into_iter().map(source).collect();
        Some((tokens.at(function).to_owned(), with_small_maps(&(source.join("\n") + "\n"))))
    };
    items.iter().enumerate().filter_map(slice).collect()
}

/// libbpf no longer knows names such as `xdp_fwd`.
fn modern_section<'a>(section: &'a str, parameters: &str) -> Option<&'a str> {
    let starts = |starts: &[&str]| starts.iter().any(|start| section[1..].starts_with(start));
    if starts(&["xdp/", "xdp.frags", "cgroup_skb/"]) {
        Some(section)
    } else if parameters.contains("xdp_md") {
        Some("\"xdp\"")
    } else {
        (parameters.contains("__sk_buff") && !starts(&["cgroup"])).then_some("\"tc\"")
    }
}

/// Linux would spend longer on allocating a large map than on verifying the program.
fn with_small_maps(text: &str) -> String {
    let tokens = Tokens::new(text);
    let mut text = text.to_owned();
    for index in (0..tokens.len()).rev() {
        if [0, 1, 2].map(|it| tokens.at(index + it)) == ["max_entries", ")", "["] {
            let size = tokens.inside(index + 2);
            let smaller = format!("({0}) > 4096 ? 4096 : ({0})", tokens.source(size.clone()));
            text.replace_range(tokens.bytes(size), &smaller);
        }
    }
    text
}
