//! The listing as one web page, which has no script and loads nothing.

use std::slice;

use xdplane::cover::{File, Line};

use super::Runs;
use super::totals::{self, Mark, Ratio, Totals};
use crate::format::listing::{markup_text as text, short_path, source_text};
use crate::format::numbers::grouped;

const STYLE: &str = include_str!("page.css");

pub fn page(program: &str, files: &[File], runs: &Runs) -> String {
    let (title, totals) = (format!("Coverage of {}", text(program)), Totals::of(files));
    let rows: String =
        files.iter().enumerate().map(|(index, file)| overview(index, file)).collect();
    let listings: String =
        files.iter().enumerate().map(|(index, file)| listing(index, file, &totals)).collect();
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p>{}. Lines: {}. Branches: {}.</p>
<table class="overview">
<tr><th>File</th><th>Lines</th><th>Branches</th><th>Never run</th><th>Untaken branches</th></tr>
{rows}</table>
<p class="legend"><span class="ran">ran</span> <span class="partly">a branch went only one way</span>
<span class="never">never ran</span> The bar behind a count shows how hot the line is.</p>
{listings}</body>
</html>
"#,
        runs.summary(),
        totals.lines,
        totals.branches,
    )
}

fn overview(index: usize, file: &File) -> String {
    let totals = Totals::of(slice::from_ref(file));
    let cell = |ratio: Ratio| {
        format!(r#"<td><meter max="{}" value="{}"></meter> {ratio}</td>"#, ratio.all, ratio.run)
    };
    let link = |(first, range)| format!(r##"<a href="#f{index}-{first}">{range}</a>"##);
    let [never, untaken] = [totals::never_run(file), totals::untaken(file)]
        .map(|lines| Vec::from_iter(lines.into_iter().map(link)).join(", "));
    let name = text(&short_path(&file.name));
    let (lines, branches) = (cell(totals.lines), cell(totals.branches));
    format!(
        "<tr><td><a href=\"#f{index}\">{name}</a></td>{lines}{branches}<td>{never}</td><td>{untaken}</td></tr>\n"
    )
}

fn listing(index: usize, file: &File, totals: &Totals) -> String {
    let gap = || "<tr><td></td><td></td><td class=\"line\">&hellip;</td><td></td></tr>\n".into();
    let rows = totals::shown(file)
        .into_iter()
        .map(|line| line.map_or_else(gap, |line| row(index, line, totals)));
    let caveat = if file.path.is_some() {
        ""
    } else {
        " <small>only the lines that the object records</small>"
    };
    format!(
        "<h2 id=\"f{index}\">{}{caveat}</h2>\n<div class=\"listing\"><table>\n\
         <tr><th>Runs</th><th>Branches</th><th>Line</th><th>Source</th></tr>\n{}</table></div>\n",
        text(&short_path(&file.name)),
        rows.collect::<String>(),
    )
}

fn row(index: usize, line: &Line, totals: &Totals) -> String {
    let (class, runs) = match totals::mark(line) {
        Mark::NoCode => ("plain", String::new()),
        Mark::Never => ("never", "never".into()),
        Mark::Partly => ("partly", line.runs.map(grouped).unwrap_or_default()),
        Mark::Ran => ("ran", grouped(line.runs.unwrap_or(0))),
    };
    let ways = totals::branches(line).iter().map(totals::ways);
    let branches: Vec<_> =
        ways.map(|ways| ways.replace("never", "<span class=\"never\">never</span>")).collect();
    format!(
        "<tr id=\"f{index}-{number}\" class=\"{class}\"><td class=\"runs\" style=\"--heat:{:.0}%\">{runs}</td>\
         <td class=\"ways\">{}</td><td class=\"line\">{number}</td><td class=\"source\">{}</td></tr>\n",
        100.0 * totals.heat(line),
        branches.join("<br>"),
        text(&source_text(&line.text)),
        number = line.number,
    )
}
