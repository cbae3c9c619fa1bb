//! The annotated listing.

use std::slice;

use xdplane::cover::{File, Line};

use super::Runs;
use super::totals::{self, Mark, Totals};
use crate::format::listing::{columns, short_path, source_text};
use crate::format::numbers::grouped;
use crate::process::console::escape;

const NEVER: &str = "never";

pub fn render(files: &[File], runs: &Runs) -> String {
    let totals = Totals::of(files);
    let mut text: String = files.iter().map(|file| listing(file, &totals) + "\n").collect();
    let row = |name: String, totals: &Totals, missed: [Vec<(u32, String)>; 2]| {
        let [never, untaken] =
            missed.map(|lines| Vec::from_iter(lines.into_iter().map(|(_, text)| text)).join(", "));
        [name, totals.lines.to_string(), totals.branches.to_string(), never, untaken]
    };
    let rows = files.iter().map(|file| {
        let missed = [totals::never_run(file), totals::untaken(file)];
        row(short_path(&file.name), &Totals::of(slice::from_ref(file)), missed)
    });
    let heading = ["File", "Lines", "Branches", "Never run", "Untaken branches"].map(String::from);
    let sum = (files.len() > 1).then(|| row("All".into(), &totals, Default::default()));
    text += &columns([heading].into_iter().chain(rows).chain(sum));
    text + &format!(
        "\n{}. * is a hot line; ! never ran; ~ has a branch that went only one way.\n",
        runs.summary()
    )
}

fn listing(file: &File, totals: &Totals) -> String {
    let count = |line: &Line| match line.runs {
        Some(0) => NEVER.into(),
        runs => runs.map(grouped).unwrap_or_default(),
    };
    let width = file.lines.iter().map(|line| count(line).len()).max().unwrap_or(0);
    let digits = file.lines.last().map_or(0, |line| line.number.to_string().len());
    let margin = " ".repeat(width + digits + 4);
    let mut text = escape(&short_path(&file.name));
    text += if file.path.is_some() { "\n" } else { " (only the lines that the object records)\n" };
    for line in totals::shown(file) {
        let Some(line) = line else {
            text += &format!("{margin} ...\n");
            continue;
        };
        let mark = match totals::mark(line) {
            Mark::Never => '!',
            Mark::Partly => '~',
            _ => ' ',
        };
        let (heat, source) = (if totals.is_hot(line) { '*' } else { ' ' }, source_text(&line.text));
        text += format!("{heat}{mark} {:>width$} {:>digits$} | {source}", count(line), line.number)
            .trim_end();
        text.push('\n');
        for branch in totals::branches(line) {
            let indent = " ".repeat(source.len() - source.trim_start().len());
            text += &format!("{margin} : {indent}branch: {}\n", totals::ways(branch));
        }
    }
    text
}
