//! Reading a scenario. It is bytes, not text, and words after the last one needed are ignored.

use std::error::Error;
use std::time::Duration;

use phaseloop::RunMode;

use super::subject::Kind;

const NEVER: Duration = Duration::from_secs(3600);

/// A word, unless the line ended before it.
pub(super) type Word<'a> = Option<&'a [u8]>;

pub(super) type Problem = Box<dyn Error>;

pub(super) fn problem(what: &str, word: Word<'_>) -> Problem {
    format!("{what}: {}", String::from_utf8_lossy(word.unwrap_or(b"(nothing)"))).into()
}

pub(super) enum Statement<'a> {
    Blank,
    Declare(Kind, Vec<&'a [u8]>),
    On { name: Word<'a>, when: When, actions: &'a [u8] },
    Do(&'a [u8]),
    Run(&'a [u8], RunMode),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Tick(i32),
    EveryTick,
    Close,
}

impl<'a> Statement<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Result<Self, Problem> {
        // In C, a NUL ends the line too.
        let (code, _comment) = cut(line, |byte| matches!(byte, b'#' | 0));
        let Some(start) = code.iter().position(|byte| !is_blank(byte)) else {
            return Ok(Self::Blank);
        };
        let (keyword, rest) = cut(&code[start..], is_blank);
        let rest = rest.unwrap_or_default();
        match keyword {
            b"on" => Self::rule(rest),
            b"do" => Ok(Self::Do(rest)),
            b"run" => match words(rest).next() {
                Some(name @ b"default") => Ok(Self::Run(name, RunMode::Default)),
                Some(name @ b"once") => Ok(Self::Run(name, RunMode::Once)),
                Some(name @ b"nowait") => Ok(Self::Run(name, RunMode::NoWait)),
                other => Err(problem("unknown run mode", other)),
            },
            _ => match Kind::named(keyword) {
                Some(kind) => Ok(Self::Declare(kind, words(rest).collect())),
                None => Err(problem("unknown statement", Some(keyword))),
            },
        }
    }

    fn rule(text: &'a [u8]) -> Result<Self, Problem> {
        let (head, actions) = cut(text, |byte| *byte == b':');
        let mut head = words(head);
        let name = head.next();
        let when = head.next().and_then(|when| match when {
            b"*" => Some(When::EveryTick),
            b"close" => Some(When::Close),
            number => Some(atoi(number)).filter(|tick| *tick > 0).map(When::Tick),
        });
        let (when, actions) = when.zip(actions).ok_or_else(|| problem("bad rule for", name))?;
        Ok(Self::On { name, when, actions })
    }
}

/// The verb and operands of each action that is not empty.
pub(super) fn actions(text: &[u8]) -> impl Iterator<Item = (&[u8], [Word<'_>; 3])> {
    text.split(|byte| *byte == b';').filter_map(|action| {
        let mut words = words(action);
        Some((words.next()?, [words.next(), words.next(), words.next()]))
    })
}

pub(super) fn duration(word: Word<'_>) -> Result<Duration, Problem> {
    match word {
        Some(b"never") => Ok(NEVER),
        Some(digits) if digits.iter().all(u8::is_ascii_digit) => {
            Ok(Duration::from_millis(leading_number(digits)))
        }
        _ => Err(problem("not a duration", word)),
    }
}

/// C's `atoi` on 64-bit Linux: it stops at the first non-digit, saturates as a `long`, and then
/// keeps the low 32 bits.
fn atoi(word: &[u8]) -> i32 {
    let number = match word {
        [b'\x0b' | b'\x0c', rest @ ..] => return atoi(rest),
        [b'-', digits @ ..] => 0i64.saturating_sub_unsigned(leading_number(digits)),
        [b'+', digits @ ..] | digits => 0i64.saturating_add_unsigned(leading_number(digits)),
    };
    number as i32
}

/// Saturates.
fn leading_number(word: &[u8]) -> u64 {
    let digits = word.iter().map_while(|byte| char::from(*byte).to_digit(10));
    digits.fold(0, |number: u64, digit| number.saturating_mul(10).saturating_add(digit.into()))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_blank).filter(|word| !word.is_empty())
}

/// What comes before the first separator, and after it if there is one.
fn cut(text: &[u8], is_separator: impl Fn(&u8) -> bool) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, is_separator);
    (parts.next().unwrap_or_default(), parts.next())
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}
