//! Turns samples into rows, and rows into a table or a chart.

pub mod chart;
mod format;
pub mod table;

use crate::case::{Case, Comparison, Metric, Rival, Target};
use crate::driver::Unit;
use crate::quantile::{median, quantile};
use crate::sample::Sample;

pub struct Row {
    title: String,
    rival: String,
    unit: Unit,
    target: Target,
    is_charted: bool,
    outcome: Result<Figures, Absence>,
}

/// Why a row has no figures.
#[derive(Clone)]
pub enum Absence {
    Skipped(String),
    Failed(String),
}

struct Figures {
    /// The medians of each side.
    ours: Sample,
    theirs: Sample,
    /// The median of the rounds' ratios, each the rival's figure over ours.
    ratio: f64,
    quartiles: [f64; 2],
}

/// The rows of `case`, given each entrant's samples.
pub fn rows(case: &Case, samples: &Result<Vec<Vec<Sample>>, Absence>) -> Vec<Row> {
    let samples = samples.as_deref().map_err(Absence::clone);
    let comparisons = case.comparisons.iter();
    comparisons.map(|comparison| Row::new(case, comparison, samples.clone())).collect()
}

pub fn summary(rows: &[Row]) -> String {
    let count = |verdict| rows.iter().filter(|row| row.meets_target() == verdict).count();
    format!(
        "A ratio is the rival's figure over phaseloop's, so more is better. \
         Targets: {} met, {} missed. Rows without figures: {}.",
        count(Some(true)),
        count(Some(false)),
        rows.iter().filter(|row| row.outcome.is_err()).count(),
    )
}

impl Row {
    fn new(case: &Case, comparison: &Comparison, samples: Result<&[Vec<Sample>], Absence>) -> Self {
        let (title, unit) = match comparison.metric {
            Metric::Cost => (case.title.clone(), case.driver.unit),
            Metric::TailLatency => (format!("{}: p99", case.title), Unit::Nanos),
        };
        let opponent = samples.and_then(|samples| match comparison.rival {
            Rival::Entrant(index) => Ok((samples, index)),
            Rival::BestPeer => Ok((samples, best_peer(case, samples)?)),
        });
        let rival = match (comparison.rival, &opponent) {
            (Rival::Entrant(index), _) => case.entrants[index].name.to_owned(),
            (Rival::BestPeer, Ok((_, index))) => {
                format!("best peer: {}", case.entrants[*index].name)
            }
            (Rival::BestPeer, Err(_)) => "best peer".to_owned(),
        };
        let outcome = opponent.map(|(samples, index)| {
            Figures::new(&samples[Case::OURS], &samples[index], comparison.metric)
        });
        let is_charted = case.is_charted
            && matches!(comparison.metric, Metric::Cost)
            && rival.starts_with("tokio");
        Self { title, rival, unit, target: comparison.target, is_charted, outcome }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Err(Absence::Failed(_)))
    }

    /// A few words for the progress line.
    pub fn brief(&self) -> String {
        match &self.outcome {
            Ok(figures) => format::ratio(figures.ratio),
            Err(_) => self.verdict(),
        }
    }

    fn meets_target(&self) -> Option<bool> {
        let figures = self.outcome.as_ref().ok()?;
        match self.target {
            Target::None => None,
            Target::Ratio(least) => Some(figures.ratio >= least),
            Target::AtMost(most) => Some(figures.ours.figure <= most),
        }
    }

    fn verdict(&self) -> String {
        match (&self.outcome, self.meets_target()) {
            (Err(Absence::Skipped(reason)), _) => format!("skipped: {reason}"),
            (Err(Absence::Failed(reason)), _) => format!("FAILED: {reason}"),
            (Ok(_), Some(true)) => "met".to_owned(),
            (Ok(_), Some(false)) => "MISSED".to_owned(),
            (Ok(_), None) => String::new(),
        }
    }
}

fn best_peer(case: &Case, samples: &[Vec<Sample>]) -> Result<usize, Absence> {
    if case.peer_count == 0 {
        return Err(Absence::Skipped("needs --features peers".to_owned()));
    }
    let cost = |&index: &usize| medians(&samples[index], Metric::Cost).figure;
    let runtimes = Case::BASELINE..=Case::BASELINE + case.peer_count;
    Ok(runtimes.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(Case::BASELINE))
}

impl Figures {
    fn new(ours: &[Sample], theirs: &[Sample], metric: Metric) -> Self {
        let ratios = ours.iter().zip(theirs).map(|(ours, theirs)| {
            let (ours, theirs) = (figure(ours, metric), figure(theirs, metric));
            // Two idle loops both cost nothing, which is a tie.
            if ours == theirs { 1.0 } else { theirs / ours }
        });
        Self {
            ours: medians(ours, metric),
            theirs: medians(theirs, metric),
            ratio: median(ratios.clone()),
            quartiles: [0.25, 0.75].map(|fraction| quantile(ratios.clone(), fraction)),
        }
    }
}

fn medians(samples: &[Sample], metric: Metric) -> Sample {
    let of = |part: &dyn Fn(&Sample) -> f64| median(samples.iter().map(part));
    Sample {
        figure: of(&|sample| figure(sample, metric)),
        cpu: of(&|sample| sample.cpu),
        wall: of(&|sample| sample.wall),
        p99: samples.iter().map(|sample| sample.p99).collect::<Option<Vec<_>>>().map(median),
    }
}

fn figure(sample: &Sample, metric: Metric) -> f64 {
    match metric {
        Metric::Cost => sample.figure,
        Metric::TailLatency => sample.p99.expect("only servers have a tail latency"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_taken_within_each_round() {
        let sample = |figure| Sample { figure, cpu: 0.0, wall: 0.0, p99: None };
        let ours = [1.0, 10.0, 100.0].map(sample);
        let theirs = [2.0, 50.0, 200.0].map(sample);
        let figures = Figures::new(&ours, &theirs, Metric::Cost);
        assert_eq!(figures.ratio, 2.0, "the ratio of the medians would be 5");
        assert_eq!(figures.quartiles, [2.0, 3.5]);
    }
}
