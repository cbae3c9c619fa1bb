//! The mistakes that people make, as edits of a program's source.

use std::ops::Range;

use crate::slice::{Item, items};
use crate::tokens::{Span, Tokens};

const EXITS: [&str; 4] = ["return", "goto", "break", "continue"];
const ENDS: [&str; 4] = ["data_end", "end", "tail", "pkt_end"];
const RELEASES: [&str; 5] = ["submit", "discard", "unlock", "release", "destroy"];

/// A kind of mistake, and how often it is drawn compared with the others.
pub type Kind = (&'static str, f64);

const CHECK_REMOVED: Kind = ("check removed", 12.0);
const CHECK_WEAKENED: Kind = ("check weakened", 5.0);
const CHECK_MOVED: Kind = ("check moved", 4.0);
const CONDITION: Kind = ("other condition changed", 0.3);
const SIZE: Kind = ("wrong size", 0.8);
const NUMBER: Kind = ("wrong number", 0.3);
const TYPE: Kind = ("wrong type", 0.25);
const MASK: Kind = ("mask removed", 0.6);
const RELEASE: Kind = ("release missing, repeated or early", 20.0);
const STATEMENT: Kind = ("statement missing", 0.3);
const STALE: Kind = ("pointer not reloaded", 1.5);
const ARGUMENT: Kind = ("wrong argument", 0.7);
const LOOP: Kind = ("wrong loop bound", 0.6);
const LINKAGE: Kind = ("function not static or not inlined", 1.5);
const CALL: Kind = ("call added", 0.15);
const MAP: Kind = ("wrong map definition", 0.25);
const SECTION: Kind = ("wrong licence or section", 0.4);

pub struct Mistake {
    pub kind: Kind,
    bytes: Range<usize>,
    replacement: String,
}

impl Mistake {
    pub fn apply(&self, source: &str) -> String {
        [&source[..self.bytes.start], &self.replacement, &source[self.bytes.end..]].concat()
    }

    pub fn describe(&self, source: &str) -> String {
        let line = source[..self.bytes.start].matches('\n').count() + 1;
        let short = |text: &str| text.split_whitespace().take(16).collect::<Vec<_>>().join(" ");
        let (old, new) = (short(&source[self.bytes.clone()]), short(&self.replacement));
        format!("{}: line {line}: `{old}` became `{new}`", self.kind.0)
    }
}

/// Every mistake that can be made in a source, and how many tokens its functions have.
pub fn all(source: &str) -> (Vec<Mistake>, usize) {
    let tokens = &Tokens::new(source);
    let (mut editor, mut size) = (Editor { tokens, mistakes: Vec::new() }, 0);
    for item in items(tokens) {
        match (item.function, item.section(tokens)) {
            (Some((name, brace)), _) => {
                size += item.span.len();
                editor.function(&item, name, brace);
            }
            (None, Some(section)) if tokens.at(section) == "\".maps\"" => editor.map(item.span),
            (None, Some(section)) if tokens.at(section) == "\"license\"" => {
                editor.add(SECTION, item.span.clone(), "");
                editor.add(SECTION, item.span.end - 2..item.span.end - 1, "\"MIT\"");
            }
            // A struct that is only the program's own, or a global.
            _ if item.span.len() < 60 && tokens.at(item.span.start) != "typedef" => {
                item.span.for_each(|index| editor.array_size(index));
            }
            _ => {}
        }
    }
    (editor.mistakes, size)
}

struct Editor<'a> {
    tokens: &'a Tokens<'a>,
    mistakes: Vec<Mistake>,
}

impl Editor<'_> {
    fn add(&mut self, kind: Kind, span: Span, replacement: impl Into<String>) {
        let (bytes, replacement) = (self.tokens.bytes(span), replacement.into());
        self.mistakes.push(Mistake { kind, bytes, replacement });
    }

    fn replace(&mut self, kind: Kind, index: usize, choices: &[impl ToString]) {
        choices.iter().for_each(|choice| self.add(kind, index..index + 1, choice.to_string()));
    }

    fn map(&mut self, span: Span) {
        let tokens = self.tokens;
        for index in span.clone() {
            self.integer_type(MAP, index);
            let value = index + 2;
            match (tokens.at(index), tokens.at(value)) {
                // Hash, array, per-CPU array, LRU hash, LPM trie and queue.
                ("type", "[") => {
                    for number in [1, 2, 6, 9, 11, 22] {
                        self.add(MAP, tokens.inside(value), number.to_string());
                    }
                }
                ("max_entries", "[") => {
                    self.add(MAP, tokens.inside(value), "1000");
                    let end = tokens.partner[value] + 2;
                    if tokens.find(span.clone(), &["map_flags"]).is_none() {
                        self.add(MAP, end..end, "int (*map_flags)[1]; ");
                    }
                }
                ("map_flags", "[") => self.add(MAP, tokens.inside(value), "0"),
                ("key_size" | "value_size", "[") => {
                    self.add(MAP, tokens.inside(value), "2");
                    self.add(MAP, tokens.inside(value), "16");
                }
                ("struct", ")") => self.add(MAP, index..value, "unsigned int"),
                _ => {}
            }
        }
    }

    fn function(&mut self, item: &Item, name: usize, brace: usize) {
        let tokens = self.tokens;
        let head = item.span.start..name;
        if let Some(section) = item.section(tokens) {
            let other =
                if tokens.at(section) == "\"tc\"" { "\"cgroup_skb/egress\"" } else { "\"tc\"" };
            self.replace(SECTION, section, &[other]);
        } else {
            let is_type = |&index: &usize| {
                !["static", "inline", "__inline__", "__attribute__", "("]
                    .contains(&tokens.at(index))
            };
            let result = tokens.outermost(head.clone()).filter(is_type).map(|it| tokens.at(it));
            let result = result.collect::<Vec<_>>().join(" ");
            for linkage in ["", "static "] {
                self.add(
                    LINKAGE,
                    head.clone(),
                    format!("{linkage}__attribute__((noinline)) {result}"),
                );
            }
        }
        let context = tokens.find(name..brace, &["xdp_md", "__sk_buff"]);
        self.block(brace, context);
        let mut index = name;
        while index < item.span.end {
            // What `bpf_htons` expands to, and assembly, is not the author's own text.
            if tokens.at(index) == "(" && tokens.at(index + 1) == "__builtin_constant_p" {
                index = tokens.partner[index];
            }
            self.expression(index);
            index += 1;
        }
    }

    /// The mistakes that start at one token.
    fn expression(&mut self, index: usize) {
        let tokens = self.tokens;
        self.integer_type(TYPE, index);
        self.array_size(index);
        match (tokens.at(index), tokens.at(index + 1)) {
            ("sizeof", "(") => {
                let whole = index..tokens.partner[index + 1] + 1;
                let size = tokens.source(whole.clone());
                for wrong in ["8".into(), format!("({size} - 1)"), format!("({size} * 2)")] {
                    self.add(SIZE, whole.clone(), wrong);
                }
            }
            ("&" | "%" | "&=" | "%=", _) if tokens.number(index + 1).is_some() => {
                let nothing = if tokens.at(index).ends_with('=') { "+= 0" } else { "" };
                self.add(MASK, index..index + 2, nothing);
                self.add(MASK, index + 1..index + 2, format!("({} * 2 + 1)", tokens.at(index + 1)));
            }
            (helper, "(") if helper.starts_with("bpf_") => self.arguments(index + 1),
            (pragma, _) if pragma.starts_with('#') && pragma.contains("unroll") => {
                self.replace(LOOP, index, &["", "#pragma nounroll"]);
            }
            ("for", "(") => self.loop_bound(index + 1),
            _ => {}
        }
    }

    fn integer_type(&mut self, kind: Kind, index: usize) {
        let others: &[&str] = match self.tokens.at(index).trim_start_matches('_') {
            "u8" | "uint8_t" => &["signed char", "unsigned int"],
            "u16" | "be16" | "uint16_t" => &["short", "unsigned int"],
            "u32" | "be32" | "uint32_t" => &["int", "unsigned short", "unsigned long"],
            "u64" | "uint64_t" => &["unsigned int"],
            _ => &[],
        };
        self.replace(kind, index, others);
    }

    /// The size of an array, or a constant index.
    fn array_size(&mut self, index: usize) {
        let tokens = self.tokens;
        if let ("[", Some(size @ 1..)) = (tokens.before(index), tokens.number(index)) {
            self.replace((SIZE.0, SIZE.1 / 4.0), index, &[size / 2, size + 1, size * 40]);
        }
    }

    fn arguments(&mut self, parenthesis: usize) {
        let tokens = self.tokens;
        let arguments = self.split(tokens.inside(parenthesis), &[","]);
        for argument in arguments.iter().filter(|argument| !argument.is_empty()) {
            let first = argument.start;
            match tokens.number(first) {
                Some(number) => self.replace(NUMBER, first, &[number * 2 + 1, 0]),
                None if tokens.at(first) == "&" && *argument != arguments[0] => {
                    self.add(ARGUMENT, first..first + 1, "(void *)*(long *)&");
                }
                None if argument.len() == 1 && tokens.at(first).starts_with(char::is_lowercase) => {
                    self.add(ARGUMENT, first..first, "&");
                }
                None => {}
            }
        }
        for pair in arguments.windows(2) {
            let [first, second] = [0, 1].map(|it| tokens.source(pair[it].clone()));
            let kind = (ARGUMENT.0, ARGUMENT.1 / 3.0);
            self.add(kind, pair[0].start..pair[1].end, format!("{second}, {first}"));
        }
    }

    fn loop_bound(&mut self, parenthesis: usize) {
        let tokens = self.tokens;
        let [_, test, _] = &self.split(tokens.inside(parenthesis), &[";"])[..] else { return };
        for clause in self.split(test.clone(), &["&&"]) {
            if let Some(less) = tokens.find(clause.clone(), &["<"]) {
                self.replace((LOOP.0, LOOP.1 * 3.0), less, &["<=", "< 2 *"]);
                self.add((LOOP.0, LOOP.1 / 2.0), clause, "1");
            }
        }
    }

    fn split(&self, span: Span, separators: &[&str]) -> Vec<Span> {
        let cuts = self.tokens.outermost(span.clone());
        let cuts = cuts.filter(|&index| separators.contains(&self.tokens.at(index)));
        let mut start = span.start;
        cuts.chain([span.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// The mistakes in a block's statements. `context` is the type of a parameter that is one.
    fn block(&mut self, brace: usize, context: Option<usize>) {
        let (tokens, end) = (self.tokens, self.tokens.partner[brace]);
        let (mut statements, mut start) = (Vec::new(), brace + 1);
        while start < end {
            let next = self.statement(start, end, context);
            statements.push(std::mem::replace(&mut start, next)..next);
        }
        for (index, this) in statements.iter().cloned().enumerate() {
            let text = tokens.source(this.clone());
            let mut moves = Vec::new();
            if self.is_check(this.start) && tokens.find(this.clone(), &EXITS).is_some() {
                moves.extend([1, 2, 3, -1, -2].map(|distance| (CHECK_MOVED, distance)));
            } else if tokens.at(this.start + 1) == "(" && is_release(tokens.at(this.start)) {
                self.add(RELEASE, this.clone(), format!("{text} {text}"));
                self.add(RELEASE, this.clone(), "");
                moves.extend([1, -1, -2].map(|distance| (RELEASE, distance)));
            } else if self.is_expression(this.start) {
                let is_reload = text.contains("->data") || text.contains("= data");
                self.add(if is_reload { (STALE.0, 10.0) } else { STATEMENT }, this.clone(), "");
            } else if let Some(equals) =
                tokens.find(this.start..this.end.min(this.start + 6), &["="])
                && ["{", "0"].contains(&tokens.at(equals + 1))
                && tokens.find(this.start..equals, &["for", "if", "do", "["]).is_none()
            {
                self.add(STATEMENT, equals..this.end - 1, "");
            }
            for (kind, distance) in moves {
                let Some(other) = statements.get(index.wrapping_add_signed(distance)) else {
                    continue;
                };
                if distance > 0 {
                    let passed = tokens.source(this.end..other.end);
                    self.add(kind, this.start..other.end, format!("{passed}\n{text}"));
                } else if self.is_expression(other.start) {
                    let passed = tokens.source(other.start..this.start);
                    self.add(kind, other.start..this.end, format!("{text}\n{passed}"));
                }
            }
            if index > 0 && !tokens.before(this.start).starts_with('#') {
                self.call_before(this.start, context);
            }
        }
    }

    /// A line for debugging, or a helper that moves the packet.
    fn call_before(&mut self, index: usize, context: Option<usize>) {
        self.add((CALL.0, CALL.1 / 3.0), index..index, "((long (*)(char *, int))6)(\"here\", 5); ");
        if let Some(context) = context {
            let helper = if self.tokens.at(context) == "xdp_md" { 65 } else { 39 };
            let name = self.tokens.at(context + 2);
            self.add(CALL, index..index, format!("((long (*)(void *, int)){helper})({name}, 0); "));
        }
    }

    /// Notes the mistakes within the statement at `start`, and returns where the next one starts.
    fn statement(&mut self, start: usize, end: usize, context: Option<usize>) -> usize {
        let tokens = self.tokens;
        match tokens.at(start) {
            "{" => {
                self.block(start, context);
                tokens.partner[start] + 1
            }
            "if" => {
                let body = tokens.partner[start + 1] + 1;
                let next = self.statement(body, end, context);
                self.condition(start, tokens.find(body..next, &EXITS).is_some());
                if tokens.at(next) == "else" {
                    self.statement(next + 1, end, context)
                } else {
                    next
                }
            }
            "for" | "while" | "switch" => {
                self.statement(tokens.partner[start + 1] + 1, end, context)
            }
            "do" => tokens.partner[self.statement(start + 1, end, context) + 1] + 2,
            pragma if pragma.starts_with('#') => self.statement(start + 1, end, context),
            first => {
                let is_label = first == "case" || tokens.at(start + 1) == ":";
                let last = if is_label { ":" } else { ";" };
                tokens
                    .outermost(start..end)
                    .find(|&it| tokens.at(it) == last)
                    .map_or(end, |it| it + 1)
            }
        }
    }

    fn is_expression(&self, start: usize) -> bool {
        let (first, second) = (self.tokens.at(start), self.tokens.at(start + 1));
        let is_keyword = ["if", "for", "while", "switch", "return", "typeof"].contains(&first);
        first == "*"
            || !is_keyword && ["=", "+=", "-=", "++", "(", "->", ".", "["].contains(&second)
    }

    /// Whether this is an `if` that looks like a test of bounds or for NULL.
    fn is_check(&self, start: usize) -> bool {
        let tokens = self.tokens;
        tokens.at(start) == "if" && {
            let test = tokens.inside(start + 1);
            let words: Vec<_> = test.clone().map(|index| tokens.at(index)).collect();
            tokens.find(test.clone(), &ENDS).is_some()
                || matches!(words[..], [_] | ["!", _] | ["!", _, "||", ..] | [_, "&&", ..])
                || matches!(words[..], [_, ">" | ">=" | "<", _, ..])
                || tokens.source(test).contains("(void*)0")
        }
    }

    fn condition(&mut self, start: usize, leaves: bool) {
        let (tokens, test) = (self.tokens, self.tokens.inside(start + 1));
        let (removed, weakened) = match self.is_check(start) {
            true => (CHECK_REMOVED, CHECK_WEAKENED),
            false => (CONDITION, CONDITION),
        };
        let is_positive = test.len() == 1 && tokens.find(test.end..test.end + 3, &EXITS).is_none();
        self.add(removed, test.clone(), if leaves && !is_positive { "0" } else { "1" });
        let rarer = (weakened.0, weakened.1 / 3.0);
        self.add(rarer, test.clone(), format!("!({})", tokens.source(test.clone())));
        for (joint, other, neutral) in [("||", "&&", "0"), ("&&", "||", "1")] {
            let clauses = self.split(test.clone(), &[joint]);
            for clause in clauses.iter().filter(|_| clauses.len() > 1) {
                self.add(weakened, clause.clone(), neutral);
            }
            self.split(test.clone(), &[joint])[1..].iter().for_each(|clause| {
                self.replace(weakened, clause.start - 1, &[other]);
            });
        }
        if tokens.find(test.clone(), &["__builtin_constant_p"]).is_some() {
            return;
        }
        for index in test {
            match (tokens.at(index), tokens.number(index)) {
                (">", _) => self.replace(rarer, index, &[">=", "==", "- 1 >"]),
                (">=", _) => self.replace(weakened, index, &[">"]),
                ("<", _) => self.replace(weakened, index, &["<="]),
                ("<=", _) => self.replace(weakened, index, &["- 1 <="]),
                (_, Some(1)) if tokens.before(index) == "+" => self.replace(weakened, index, &[0]),
                (_, Some(number @ 2..)) => {
                    self.replace(rarer, index, &[number / 2, number.saturating_mul(2)]);
                }
                ("sizeof", _) if tokens.at(index + 2) == "*" => {
                    self.add(weakened, index + 2..index + 3, "");
                }
                _ => {}
            }
        }
    }
}

fn is_release(name: &str) -> bool {
    name.starts_with("bpf_") && RELEASES.iter().any(|word| name.contains(word))
}
