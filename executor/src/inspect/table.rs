//! A snapshot, laid out for people.

use std::fmt::{self, Display};

use super::Snapshot;
use crate::id::Site;

const HEADINGS: [&str; 6] = ["ID", "KIND", "STATE", "KEEPS ALIVE", "CREATED AT", "DETAILS"];

type Row = [String; HEADINGS.len()];

fn row(
    id: impl Display,
    kind: &str,
    state: impl Display,
    alive: &str,
    site: Site,
    details: &str,
) -> Row {
    [
        id.to_string(),
        kind.to_owned(),
        state.to_string(),
        alive.to_owned(),
        format!("{}:{}", site.file(), site.line()),
        // A name or a path must not be able to break its row.
        details.replace(char::is_control, "\u{fffd}"),
    ]
}

fn keeps_alive(does: bool, referenced: bool) -> &'static str {
    match (does, referenced) {
        (true, _) => "yes",
        (false, true) => "no",
        (false, false) => "no (unref)",
    }
}

impl Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        rows.extend(self.handles.iter().map(|it| {
            let alive = keeps_alive(it.keeps_loop_alive, it.referenced);
            row(it.id, it.kind, it.state, alive, it.site, &it.details)
        }));
        rows.extend(self.tasks.iter().map(|it| {
            let alive = keeps_alive(it.referenced, it.referenced);
            let waits = (!it.waits_for.is_empty())
                .then(|| format!("waits for {}", it.waits_for.join(", or ")));
            let details: Vec<_> = it.name.as_deref().into_iter().chain(waits.as_deref()).collect();
            row(it.id, "task", it.state, alive, it.site, &details.join(": "))
        }));
        rows.extend(self.requests.iter().map(|it| {
            let alive = keeps_alive(it.keeps_loop_alive, true);
            row(format_args!("#{}", it.id), it.kind, "request", alive, it.site, &it.details)
        }));

        let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
        });
        let lines = rows.iter().map(|row| {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
            cells.collect::<String>().trim_end().to_owned()
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
