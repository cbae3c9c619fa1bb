//! The figures as an SVG picture: a panel of bars for each workload, in rows by group.

use super::row::Row;

/// The peers that are variants of another, and only explain its figure.
const LEFT_OUT: [&str; 2] = ["dpdk-fitted", "native-ours"];
const COLUMNS: usize = 3;
const WIDTH: usize = 300;
const LINE: usize = 17;
const LABELS: usize = 96;
const LONGEST_BAR: f64 = 150.0;

pub fn draw(rows: &[Row]) -> String {
    let rows = Vec::from_iter(rows.iter().filter(|row| bars(row).next().is_some()));
    let (mut body, mut y) = (String::new(), 2 * LINE);
    for group in rows.chunk_by(|a, b| a.group == b.group) {
        let name = group[0].group.name();
        body += &format!("<text x='12' y='{}' font-size='16'>{name}</text>\n", y + LINE);
        y += 5 * LINE / 2;
        for line in group.chunks(COLUMNS) {
            for (row, x) in line.iter().zip((0..).step_by(WIDTH)) {
                body += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(row));
            }
            y += LINE * (2 + line.iter().map(|row| bars(row).count()).max().unwrap_or_default());
        }
        y -= LINE / 2;
    }
    let width = COLUMNS * WIDTH;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{y}' \
         font-family='sans-serif' font-size='13'>\n\
         <rect width='{width}' height='{y}' fill='white'/>\n\
         <text x='12' y='22'>Shorter is faster. Each panel has its own scale.</text>\n{body}</svg>\n"
    )
}

fn bars(row: &Row) -> impl Iterator<Item = (&str, f64)> {
    row.medians().filter(|(name, _)| !LEFT_OUT.contains(name))
}

/// A contender's label and colour.
fn style(name: &str) -> (&str, &'static str) {
    const GREY: &str = "#98a2ad";
    match name {
        "xdplane" => (name, "#0b62c4"),
        "dpdk" => ("DPDK", GREY),
        "llvm" => ("LLVM", GREY),
        "native" => ("native C", "#d3d9df"),
        _ => (name, GREY),
    }
}

fn panel(row: &Row) -> String {
    let slowest = bars(row).map(|(_, figure)| figure).fold(f64::MIN_POSITIVE, f64::max);
    let (workload, unit) = (row.workload, row.unit.label());
    let mut text =
        format!("<text x='12'><tspan font-weight='bold'>{workload}</tspan>, {unit}</text>\n");
    for ((name, figure), y) in bars(row).zip((LINE..).step_by(LINE)) {
        let ((label, colour), bar) = (style(name), LONGEST_BAR * figure / slowest);
        let (top, end, decimals) = (y - 11, LABELS as f64 + bar + 5.0, usize::from(figure < 10.0));
        text += &format!(
            "<text x='12' y='{y}'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{bar:.0}' height='13' fill='{colour}'/>\
             <text x='{end:.0}' y='{y}'>{figure:.decimals$}</text>\n"
        );
    }
    text
}
