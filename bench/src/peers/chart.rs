//! The figures as an SVG picture: a panel of bars for each workload.

use super::end_to_end;
use super::row::Row;

/// Each peer's name, label and colour.
const PEERS: [(&str, &str, &str); 5] = [
    ("xdplane", "xdplane", "#0b62c4"),
    ("dpdk", "DPDK", "#98a2ad"),
    ("rbpf", "rbpf", "#98a2ad"),
    ("kernel", "kernel", "#98a2ad"),
    ("native", "native C", "#d3d9df"),
];
const WIDTH: usize = 400;
const LINE: usize = 18;
const PANEL: usize = (PEERS.len() + 2) * LINE;
const LABELS: usize = 84;
const LONGEST_BAR: f64 = 250.0;

pub fn draw(rows: &[Row]) -> String {
    let rows: Vec<_> =
        rows.iter().filter(|row| !end_to_end::NAMES.contains(&row.workload)).collect();
    let (width, height) = (2 * WIDTH, 2 * LINE + rows.len().div_ceil(2) * PANEL);
    let panels = rows.iter().enumerate().map(|(index, row)| {
        let (x, y) = (index % 2 * WIDTH, 3 * LINE + index / 2 * PANEL);
        format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(row))
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         font-family='sans-serif' font-size='13'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n\
         <text x='12' y='22'>Nanoseconds a packet; shorter is faster. \
         Each panel has its own scale.</text>\n{}</svg>\n",
        panels.collect::<String>()
    )
}

fn panel(row: &Row) -> String {
    let slowest = PEERS.iter().filter_map(|(name, ..)| row.median(name)).fold(0.0, f64::max);
    let mut text = format!("<text x='12' font-weight='bold'>{}</text>\n", row.workload);
    for ((name, label, colour), y) in PEERS.into_iter().zip((LINE..).step_by(LINE)) {
        let (bar, figure) = match row.median(name) {
            Some(time) if time < 10.0 => (LONGEST_BAR * time / slowest, format!("{time:.1}")),
            Some(time) => (LONGEST_BAR * time / slowest, format!("{time:.0}")),
            None => (0.0, "not run".into()),
        };
        let (top, end) = (y - 11, LABELS as f64 + bar + 5.0);
        text += &format!(
            "<text x='12' y='{y}'>{label}</text>\
             <rect x='{LABELS}' y='{top}' width='{bar:.0}' height='13' fill='{colour}'/>\
             <text x='{end:.0}' y='{y}'>{figure}</text>\n"
        );
    }
    text
}
