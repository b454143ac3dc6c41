//! The table, for a terminal or as Markdown.

use std::array;

use super::{Figures, Row, format};
use crate::case::Target;
use crate::driver::Unit;
use crate::sample::Sample;

const COLUMNS: usize = 10;
type Cells = [String; COLUMNS];

const HEADINGS: [&str; COLUMNS] = [
    "Workload",
    "Rival",
    "phaseloop",
    "Rival's",
    "Ratio",
    "Quartiles",
    "Target",
    "Result",
    "CPU time",
    "Wall time",
];

pub fn plain(rows: &[Row]) -> String {
    let lines = lines(rows);
    let widths: [usize; COLUMNS] = array::from_fn(|column| {
        let widths = lines.iter().map(|cells| cells[column].chars().count());
        widths.max().unwrap_or(0)
    });
    let padded = |cells: &Cells| {
        let cells = cells.iter().zip(widths);
        let line: String = cells.map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", line.trim_end())
    };
    lines.iter().map(padded).collect()
}

pub fn markdown(rows: &[Row]) -> String {
    let mut lines = lines(rows);
    lines.insert(1, array::from_fn(|_| "---".to_owned()));
    lines.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}

fn lines(rows: &[Row]) -> Vec<Cells> {
    let mut lines = vec![HEADINGS.map(str::to_owned)];
    let mut previous_title = "";
    for row in rows {
        let title = if row.title == previous_title { "" } else { &row.title };
        lines.push(cells(title, row));
        previous_title = &row.title;
    }
    lines
}

fn cells(title: &str, row: &Row) -> Cells {
    let cell =
        |show: &dyn Fn(&Figures) -> String| row.outcome.as_ref().map(show).unwrap_or_default();
    [
        title.to_owned(),
        row.rival.clone(),
        cell(&|figures| format::figure(figures.ours.figure, row.unit)),
        cell(&|figures| format::figure(figures.theirs.figure, row.unit)),
        cell(&|figures| format::ratio(figures.ratio)),
        cell(&|figures| figures.quartiles.map(format::three_digits).join("-")),
        match row.target {
            Target::None => String::new(),
            Target::Ratio(least) => format!("≥ {}", format::ratio(least)),
            Target::AtMost(most) => format!("≤ {}", format::figure(most, row.unit)),
        },
        row.verdict(),
        cell(&|figures| both(figures, |sample| sample.cpu)),
        cell(&|figures| both(figures, |sample| sample.wall)),
    ]
}

/// One time for each side, ours first.
fn both(figures: &Figures, time: impl Fn(Sample) -> f64) -> String {
    [figures.ours, figures.theirs].map(|side| format::figure(time(side), Unit::Nanos)).join(" / ")
}
