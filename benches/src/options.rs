//! The command line.

use std::env;
use std::num::NonZeroUsize;
use std::path::{self, PathBuf};

use lexopt::prelude::*;
use lexopt::{Error, Parser};

use crate::catalog::{Group, MAIN, OTHERS};
use crate::worker::Assignment;

const DEFAULT_ROUNDS: usize = 12;

pub enum Mode {
    Help,
    Compare(Options),
    /// This process is one slice of a comparison that its parent runs.
    Work(Assignment),
}

pub struct Options {
    pub groups: Vec<&'static Group>,
    pub rounds: usize,
    pub markdown: bool,
    pub chart: Option<PathBuf>,
}

pub fn usage() -> String {
    format!(
        "Usage: cargo bench -p phaseloop-benches [--features peers,hosting,sim] -- [OPTIONS] [WORKLOAD]...

  --rounds N    slices of about 0.1 s for each side of a row (default {DEFAULT_ROUNDS})
  --markdown    print the table as Markdown
  --chart FILE  also draw the main ratios against tokio, as SVG

{}",
        workload_list()
    )
}

pub fn parse(mut parser: Parser) -> Result<Mode, Error> {
    let mut options =
        Options { groups: Vec::new(), rounds: DEFAULT_ROUNDS, markdown: false, chart: None };
    while let Some(argument) = parser.next()? {
        match argument {
            Value(word) if word == "all" => options.groups.extend(MAIN.iter().chain(OTHERS)),
            Value(word) => options.groups.push(group(&word.string()?)?),
            Long("rounds") => options.rounds = parser.value()?.parse::<NonZeroUsize>()?.get(),
            Long("markdown") => options.markdown = true,
            Long("chart") => options.chart = Some(output_path(parser.value()?.into())?),
            Long("help") | Short('h') => return Ok(Mode::Help),
            Long("worker") => return assignment(&mut parser).map(Mode::Work),
            Long("bench") => {} // Cargo adds this to every run.
            _ => return Err(argument.unexpected()),
        }
    }
    if options.groups.is_empty() {
        options.groups.extend(MAIN);
    }
    Ok(Mode::Compare(options))
}

fn assignment(parser: &mut Parser) -> Result<Assignment, Error> {
    Ok(Assignment {
        group: group(&parser.value()?.string()?)?,
        case: parser.value()?.parse()?,
        entrant: parser.value()?.parse()?,
    })
}

fn group(word: &str) -> Result<&'static Group, Error> {
    let group = MAIN.iter().chain(OTHERS).find(|group| group.word == word);
    group.ok_or_else(|| format!("unknown workload {word:?}\n\n{}", workload_list()).into())
}

fn workload_list() -> String {
    let [main, others] = [MAIN, OTHERS].map(|groups| {
        let words: Vec<_> = groups.iter().map(|group| group.word).collect();
        words.chunks(8).map(|line| line.join(" ")).collect::<Vec<_>>().join("\n  ")
    });
    format!("Workloads, by default:\n  {main}\nAnd with `all`:\n  {others}")
}

/// Resolves `path` as the user meant it, and rejects a bad one before minutes of measuring.
fn output_path(path: PathBuf) -> Result<PathBuf, Error> {
    // Cargo runs a benchmark in its package's directory, but leaves the shell's PWD alone.
    let typed_in = PathBuf::from(env::var_os("PWD").unwrap_or_default());
    match path::absolute(typed_in.join(&path)) {
        Ok(path) if !path.is_dir() && path.parent().is_some_and(|dir| dir.is_dir()) => Ok(path),
        _ => Err(format!("cannot write a file at {}", path.display()).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(arguments: &[&str]) -> String {
        let outcome = parse(Parser::from_args(arguments));
        outcome.err().expect("an error").to_string()
    }

    #[test]
    fn an_unknown_word_lists_the_known_ones() {
        let complaint = complaint(&["spawn", "spwan"]);
        assert!(complaint.contains("\"spwan\""));
        assert!(MAIN.iter().chain(OTHERS).all(|group| complaint.contains(group.word)));
    }

    #[test]
    fn bad_values_are_refused_before_the_run() {
        assert!(complaint(&["--rounds", "0"]).contains("zero"));
        assert!(complaint(&["--chart", "no/such/dir.svg"]).contains("cannot write"));
    }
}
