//! An SVG bar chart of every ratio against tokio, on a logarithmic scale.

use super::{Figures, Row, format};

const LABEL_WIDTH: f64 = 335.0;
const PLOT_WIDTH: f64 = 150.0;
const COLUMN_WIDTH: f64 = LABEL_WIDTH + PLOT_WIDTH + 50.0;
const ROW_HEIGHT: f64 = 17.0;
const HEADER_HEIGHT: f64 = 72.0;
/// A longer chart is set in two columns.
const SINGLE_COLUMN_ROWS: usize = 30;
/// Bars stop at the first and the last of these; the figure beside a bar is always exact.
const TICKS: [f64; 4] = [0.25, 1.0, 4.0, 16.0];

/// The chart paints its own background, so it is legible even where the page's theme is not the
/// system's.
const STYLE: &str = "
text { font-family: system-ui, sans-serif; font-size: 11px; fill: #1f2328 }
.heading { font-size: 15px; font-weight: 600 }
.win { fill: #2f81f7 } .loss { fill: #e16f24 }
.paper { fill: #ffffff } .grid { stroke: #d1d9e0 } .spread { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 } .grid { stroke: #3d444d } .spread { stroke: #e6edf3 }
}
";

struct Bar<'a> {
    label: String,
    figures: &'a Figures,
}

pub fn svg(rows: &[Row]) -> String {
    let bars: Vec<_> = rows.iter().filter_map(Bar::new).collect();
    let columns = if bars.len() > SINGLE_COLUMN_ROWS { 2 } else { 1 };
    let per_column = bars.len().div_ceil(columns).max(1);
    let width = columns as f64 * COLUMN_WIDTH;
    let height = HEADER_HEIGHT + (per_column + 1) as f64 * ROW_HEIGHT;
    let body: String = bars.chunks(per_column).enumerate().map(column).collect();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>phaseloop against tokio</title>
<style>{STYLE}</style>
<rect class="paper" width="100%" height="100%" rx="6"/>
<text class="heading" x="12" y="24">tokio's cost divided by phaseloop's</text>
<text x="12" y="42">Right of 1x is a win, left is a loss. Bars are medians, lines span the quartiles.</text>
{body}</svg>
"#
    )
}

fn column((index, bars): (usize, &[Bar])) -> String {
    let left = index as f64 * COLUMN_WIDTH;
    let bottom = bars.len() as f64 * ROW_HEIGHT;
    let grid = TICKS.map(|tick| {
        let x = position(tick);
        format!(
            r#"<path class="grid" d="M{x:.1} 0V{bottom}"/><text x="{x:.1}" y="-5" text-anchor="middle">{tick}x</text>"#
        )
    });
    let bars: String = bars.iter().enumerate().map(|(row, bar)| bar.draw(row)).collect();
    format!(
        "<g transform=\"translate({left} {HEADER_HEIGHT})\">\n{}\n{bars}</g>\n",
        grid.join("\n")
    )
}

impl<'a> Bar<'a> {
    fn new(row: &'a Row) -> Option<Self> {
        let label = match row.rival.strip_prefix("tokio")? {
            "" => row.title.clone(),
            _ => format!("{} ({})", row.title, row.rival),
        };
        let label = label.replace('&', "&amp;").replace('<', "&lt;");
        Some(Self { label, figures: row.outcome.as_ref().ok()? })
    }

    fn draw(&self, row: usize) -> String {
        let Figures { ratio, quartiles, .. } = *self.figures;
        let class = if ratio >= 1.0 { "win" } else { "loss" };
        let (even, end) = (position(1.0), position(ratio));
        let [low, high] = quartiles.map(position);
        format!(
            r#"<g transform="translate(0 {middle})">
<text x="{label_end}" y="4" text-anchor="end">{label}</text>
<path class="{class}" d="M{even:.1} -6H{end:.1}V6H{even:.1}Z"/>
<path class="spread" d="M{low:.1} 0H{high:.1}"/>
<text x="{figure_start:.1}" y="4">{figure}</text>
</g>
"#,
            middle = (row as f64 + 0.5) * ROW_HEIGHT,
            label_end = LABEL_WIDTH - 6.0,
            label = self.label,
            figure_start = high.max(even) + 4.0,
            figure = format::ratio(ratio),
        )
    }
}

fn position(ratio: f64) -> f64 {
    let [least, .., most] = TICKS;
    LABEL_WIDTH + PLOT_WIDTH * (ratio.clamp(least, most) / least).log(most / least)
}
