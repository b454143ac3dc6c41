//! An SVG bar chart of the main ratios against tokio, on a logarithmic scale.

use super::{Figures, Row, format};

const LABEL_WIDTH: f64 = 290.0;
const PLOT_WIDTH: f64 = 400.0;
const WIDTH: f64 = LABEL_WIDTH + PLOT_WIDTH + 50.0;
const ROW_HEIGHT: f64 = 26.0;
const HEADER_HEIGHT: f64 = 88.0;
/// Bars stop at the first and the last of these; the figure beside a bar is always exact.
const TICKS: [f64; 7] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];

/// The chart paints its own background, so it is legible even where the page's theme is not the
/// system's.
const STYLE: &str = "
text { font-family: system-ui, sans-serif; font-size: 11px; fill: #1f2328 }
.heading { font-size: 15px; font-weight: 600 }
.win { fill: #2f81f7 } .loss { fill: #e16f24 }
.by-hand { fill: #ffffff; stroke: #1f2328 }
.paper { fill: #ffffff } .grid { stroke: #d1d9e0 } .spread { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .paper { fill: #0d1117 } .grid { stroke: #3d444d } .spread { stroke: #e6edf3 }
}
";

struct Bar<'a> {
    label: String,
    figures: &'a Figures,
    /// The ratio against the best that tokio does by hand.
    by_hand: Option<f64>,
}

pub fn svg(rows: &[Row]) -> String {
    let charted: Vec<_> = rows.iter().filter(|row| row.is_charted).collect();
    let bars: Vec<_> = charted.chunk_by(|a, b| a.title == b.title).filter_map(Bar::new).collect();
    let (width, height) = (WIDTH, HEADER_HEIGHT + (bars.len() as f64 + 0.5) * ROW_HEIGHT);
    let body = plot(&bars);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>phaseloop against tokio</title>
<style>{STYLE}</style>
<rect class="paper" width="100%" height="100%" rx="6"/>
<text class="heading" x="12" y="24">tokio's cost divided by phaseloop's</text>
<text x="12" y="42">Right of 1x is a win, left is a loss. Bars are medians, lines span the quartiles.</text>
<text x="12" y="57">A dot is the ratio against tokio once its program has been tuned by hand.</text>
{body}</svg>
"#
    )
}

fn plot(bars: &[Bar]) -> String {
    let bottom = bars.len() as f64 * ROW_HEIGHT;
    let grid = TICKS.map(|tick| {
        let x = position(tick);
        format!(
            r#"<path class="grid" d="M{x:.1} 0V{bottom}"/><text x="{x:.1}" y="-5" text-anchor="middle">{tick}x</text>"#
        )
    });
    let bars: String = bars.iter().enumerate().map(|(row, bar)| bar.draw(row)).collect();
    format!("<g transform=\"translate(0 {HEADER_HEIGHT})\">\n{}\n{bars}</g>\n", grid.join("\n"))
}

impl<'a> Bar<'a> {
    fn new(rows: &[&'a Row]) -> Option<Self> {
        let label = rows[0].title.replace('&', "&amp;").replace('<', "&lt;");
        let by_hand = rows.get(1).and_then(|row| row.outcome.as_ref().ok()).map(|it| it.ratio);
        Some(Self { label, figures: rows[0].outcome.as_ref().ok()?, by_hand })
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
<text x="{figure_start:.1}" y="4">{figure}</text>{dot}
</g>
"#,
            middle = (row as f64 + 0.5) * ROW_HEIGHT,
            label_end = LABEL_WIDTH - 6.0,
            label = self.label,
            figure_start = high.max(even) + 4.0,
            dot = self.by_hand.map_or(String::new(), |ratio| format!(
                r#"<circle class="by-hand" cx="{:.1}" r="4"/>"#,
                position(ratio)
            )),
            figure = format::ratio(ratio),
        )
    }
}

fn position(ratio: f64) -> f64 {
    let [least, .., most] = TICKS;
    LABEL_WIDTH + PLOT_WIDTH * (ratio.clamp(least, most) / least).log(most / least)
}
