//! Tells the lines of the different `ip` commands apart.

use crate::types::bail;
use std::borrow::Cow;

use super::links::{self, Links};
use super::route::{self, RouteLine};
use super::rules::{self, Rule, Rules};
use super::words::{Problem, Words, quoted};
use super::{Host, json, neighbours, settings};
use crate::{Error, ErrorKind, Result, text_file};

const NO_LINK_ABOVE: &str = "it belongs under an interface; put a line such as `2: eth0:` above it";
const WHAT_TO_PASTE: &str = "paste the output of `ip addr`, `ip route`, `ip -6 route`, `ip neigh`, \
    `ip rule` or `ip netconf`, and start a comment with #";

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    /// Blank, or the prompt and command that were pasted with the output.
    Nothing,
    Link,
    /// More about the link above.
    LinkDetail,
    Route,
    /// One path of the route above.
    NextHop,
    Neighbour,
    Rule,
    Settings,
    Unknown,
}

/// Links are read first, since the other lines name them.
pub(super) fn parse(text: &str) -> Result<Host> {
    let text = without_colours(text);
    let lines: Vec<_> =
        sorted_lines(plain_lines(&text)?).filter(|line| line.sort != Sort::Nothing).collect();
    if lines.is_empty() {
        bail!(BadFile, "it has no interface and no route; {WHAT_TO_PASTE}");
    }
    let mut host = Host::default();
    add_links(&lines, &mut host.links)?;
    let of_sort = |sort| lines.iter().filter(move |line| line.sort == sort);
    for line in of_sort(Sort::Settings) {
        line.read(|words| host.settings.add(words, &host.links))?;
    }
    let rules = of_sort(Sort::Rule).map(|line| line.read(|words| Rule::new(words, &host.links)));
    host.rules = Rules::new(&rules.collect::<Result<Vec<_>>>()?);
    host.tables.keeps_local_apart = host.rules.are_custom_for_ipv4();
    host.links.own_prefixes().for_each(|(prefix, link)| host.tables.add_local(prefix, Some(link)));
    add_routes(&lines, &mut host)?;
    Ok(host)
}

/// `ip -color`, a common alias, colours its output even in a file.
fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        let after_numbers = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        after_numbers.strip_prefix('m').unwrap_or(piece)
    });
    [first].into_iter().chain(rest).collect()
}

fn add_links(lines: &[Line<'_>], links: &mut Links) -> Result<()> {
    let mut link = None;
    lines.iter().try_for_each(|line| {
        line.read(|words| match line.sort {
            Sort::Link => links.add(words).map(|index| link = Some(index)),
            Sort::LinkDetail => links.add_details(link.ok_or(NO_LINK_ABOVE)?, words),
            Sort::Unknown => {
                Err(format!("this is no interface, route or neighbour; {WHAT_TO_PASTE}"))
            }
            _ => Ok(()),
        })
    })
}

fn add_routes(lines: &[Line<'_>], host: &mut Host) -> Result<()> {
    let mut lines = lines.iter().peekable();
    while let Some(line) = lines.next() {
        match line.sort {
            Sort::Route => {
                let mut route = line.read(|words| RouteLine::new(words, &host.links))?;
                while let Some(hop) = lines.next_if(|next| next.sort == Sort::NextHop) {
                    hop.read(|words| route.extend(words, &host.links))?;
                }
                line.read(|_| route.add_to(&mut host.tables, &host.links, &host.settings))?;
            }
            Sort::NextHop => line.read(|_| Err("a `nexthop` belongs under a route".into()))?,
            Sort::Neighbour => {
                host.neighbours.extend(line.read(|words| neighbours::parse(words, &host.links))?);
            }
            _ => {}
        }
    }
    Ok(())
}

struct Line<'a> {
    number: usize,
    text: Cow<'a, str>,
    sort: Sort,
}

impl Line<'_> {
    fn read<'a, T>(&'a self, parse: impl FnOnce(Words<'a>) -> Result<T, Problem>) -> Result<T> {
        parse(Words::new(&self.text)).map_err(|problem| {
            let place = format!("line {}, {}", self.number, quoted(&self.text));
            Error::new(ErrorKind::BadFile, problem).about(place)
        })
    }
}

/// The lines with their numbers. The entries of a JSON array all get that of its first line.
fn plain_lines(text: &str) -> Result<Vec<(usize, Cow<'_, str>)>> {
    let (mut lines, mut json_end) = (Vec::new(), 0);
    for (number, line) in text_file::lines(text) {
        let at = line.as_ptr().addr() - text.as_ptr().addr();
        if at >= json_end && json::starts(line) {
            let (entries, len) = json::lines(&text[at..]).map_err(|error| {
                let problem =
                    format!("this is not what `ip -j` prints: {error}, counted from there");
                Error::new(ErrorKind::BadFile, problem).about(format_args!("line {number}"))
            })?;
            lines.extend(entries.into_iter().map(|entry| (number, entry.into())));
            json_end = at + len;
        } else if at >= json_end {
            lines.push((number, line.into()));
        }
    }
    Ok(lines)
}

/// `ip` prints much else under a link, always indented, and none of it matters here.
fn sorted_lines(lines: Vec<(usize, Cow<'_, str>)>) -> impl Iterator<Item = Line<'_>> {
    let mut link_indent = None;
    lines.into_iter().map(move |(number, text)| {
        let indent = text.len() - text.trim_start().len();
        let sort = match sort(Words::new(&text)) {
            Sort::Unknown if link_indent.is_some_and(|link| indent > link) => Sort::Nothing,
            sort => sort,
        };
        match sort {
            Sort::Link => link_indent = Some(indent),
            Sort::Route | Sort::Neighbour | Sort::Rule | Sort::Settings => link_indent = None,
            _ => {}
        }
        Line { number, text, sort }
    })
}

fn sort(words: Words<'_>) -> Sort {
    match words.peek() {
        // `ip -d` repeats a route's next hop so.
        None | Some("nh_info") => Sort::Nothing,
        Some("nexthop") => Sort::NextHop,
        _ if rules::is_rule(words.clone()) => Sort::Rule,
        _ if settings::are_settings(words.clone()) => Sort::Settings,
        Some(first) if links::index(first).is_some() => Sort::Link,
        Some(first) if links::is_detail(first) => Sort::LinkDetail,
        Some(first) if !route::can_start_with(first) => {
            if is_command(words) {
                Sort::Nothing
            } else {
                Sort::Unknown
            }
        }
        Some(first) if first.contains('/') => Sort::Route,
        _ if words.clone().any(neighbours::is_telltale) => Sort::Neighbour,
        _ => Sort::Route,
    }
}

/// A command that changes something is an error, because its author would expect it to apply.
fn is_command(mut words: Words<'_>) -> bool {
    let changes = words.clone().any(|word| matches!(word, "add" | "replace" | "set"));
    let has_prompt = words.clone().take(2).any(|word| word.ends_with(['$', '#', '%']));
    !changes && (words.peek() == Some("ip") || has_prompt && words.all(|word| word != "dev"))
}
