//! The Redis protocol, version 2: commands in, replies out.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::{Index, Range};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const LONGEST_LINE: u64 = 64 << 10;
const MOST_ARGUMENTS: usize = 1024;
const LARGEST_COMMAND: usize = 1 << 20;
/// What a buffer keeps between commands, so that one large value does not cost memory for good.
const KEPT_CAPACITY: usize = 16 << 10;

const CRLF: &[u8] = b"\r\n";
const CUT_SHORT: ReadError = ReadError::Protocol("the input ends inside a command");

pub(super) enum ReadError {
    Io(io::Error),
    Protocol(&'static str),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// A name and its arguments, which are indexed from 1. It is reused, to spare the allocator.
#[derive(Default)]
pub(super) struct Command {
    bytes: Vec<u8>,
    words: Vec<Range<usize>>,
}

impl Command {
    /// In upper case. A blank line has none.
    pub(super) fn name(&self) -> Option<&[u8]> {
        (!self.words.is_empty()).then(|| &self[0])
    }

    pub(super) fn arguments(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (1..self.words.len()).map(|index| &self[index])
    }

    pub(super) fn clear(&mut self) {
        self.words.clear();
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
    }

    /// Reads an array of strings, or an inline command: a line of words, without quoting.
    pub(super) async fn read(
        &mut self,
        input: &mut (impl AsyncBufRead + Unpin),
    ) -> Result<(), ReadError> {
        self.read_line(input).await?;
        if self.bytes.starts_with(b"*") {
            let count = self.take_length(0, b'*').ok_or(ReadError::Protocol("invalid array"))?;
            check_word_count(count)?;
            for _ in 0..count {
                self.read_string(input).await?;
            }
        } else {
            self.split_line();
            check_word_count(self.words.len())?;
        }
        if let Some(name) = self.words.first() {
            self.bytes[name.clone()].make_ascii_uppercase();
        }
        Ok(())
    }

    async fn read_line(
        &mut self,
        input: &mut (impl AsyncBufRead + Unpin),
    ) -> Result<(), ReadError> {
        let length = input.take(LONGEST_LINE).read_until(b'\n', &mut self.bytes).await?;
        match self.bytes[self.bytes.len() - length..] {
            [.., b'\n'] => Ok(()),
            _ if length as u64 == LONGEST_LINE => Err(ReadError::Protocol("the line is too long")),
            _ => Err(CUT_SHORT),
        }
    }

    async fn read_string(
        &mut self,
        input: &mut (impl AsyncBufRead + Unpin),
    ) -> Result<(), ReadError> {
        let start = self.bytes.len();
        self.read_line(input).await?;
        let length = self.take_length(start, b'$').ok_or(ReadError::Protocol("invalid string"))?;
        if length > LARGEST_COMMAND - start {
            return Err(ReadError::Protocol("the command is too large"));
        }
        // The buffer grows with the bytes that come, not with the length that was announced.
        let end = start + length;
        while let missing @ 1.. = end + CRLF.len() - self.bytes.len() {
            let available = input.fill_buf().await?;
            let count = available.len().min(missing);
            if count == 0 {
                return Err(CUT_SHORT);
            }
            self.bytes.extend_from_slice(&available[..count]);
            input.consume(count);
        }
        if !self.bytes.ends_with(CRLF) {
            return Err(ReadError::Protocol("a string is longer than it said"));
        }
        self.bytes.truncate(end);
        self.words.push(start..end);
        Ok(())
    }

    /// Takes the line at `start`, such as `$5\r\n`, off the buffer, and gives its number.
    fn take_length(&mut self, start: usize, marker: u8) -> Option<usize> {
        let digits = self.bytes[start..].strip_prefix(&[marker])?.strip_suffix(CRLF)?;
        let length = str::from_utf8(digits).ok()?.parse().ok();
        self.bytes.truncate(start);
        length
    }

    fn split_line(&mut self) {
        let mut start = 0;
        for word in self.bytes.split(u8::is_ascii_whitespace) {
            if !word.is_empty() {
                self.words.push(start..start + word.len());
            }
            start += word.len() + 1;
        }
    }
}

fn check_word_count(count: usize) -> Result<(), ReadError> {
    if count > 1 + MOST_ARGUMENTS { Err(ReadError::Protocol("too many arguments")) } else { Ok(()) }
}

impl Index<usize> for Command {
    type Output = [u8];

    fn index(&self, index: usize) -> &[u8] {
        &self.bytes[self.words[index].clone()]
    }
}

/// The answer to one command.
#[derive(Default)]
pub(super) struct Reply(Vec<u8>);

impl Reply {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(KEPT_CAPACITY);
    }

    pub(super) fn status(&mut self, text: &str) {
        self.line(b"+", text.as_bytes());
    }

    pub(super) fn error(&mut self, text: impl Display) {
        self.line(b"-ERR ", text.to_string().as_bytes());
    }

    pub(super) fn integer(&mut self, value: usize) {
        self.number(b":", value);
    }

    pub(super) fn string(&mut self, bytes: Option<&[u8]>) {
        let Some(bytes) = bytes else { return self.line(b"$", b"-1") };
        self.number(b"$", bytes.len());
        self.line(b"", bytes);
    }

    pub(super) fn strings(&mut self, strings: &[&[u8]]) {
        self.number(b"*", strings.len());
        strings.iter().for_each(|bytes| self.string(Some(bytes)));
    }

    /// Confirms a change of subscriptions, with how many are left.
    pub(super) fn notice(&mut self, change: &str, channel: Option<&[u8]>, subscriptions: usize) {
        self.number(b"*", 3);
        self.string(Some(change.as_bytes()));
        self.string(channel);
        self.integer(subscriptions);
    }

    fn number(&mut self, marker: &[u8], value: usize) {
        self.0.extend_from_slice(marker);
        write!(self.0, "{value}\r\n").expect("a vector takes any write");
    }

    fn line(&mut self, marker: &[u8], text: &[u8]) {
        for part in [marker, text, CRLF] {
            self.0.extend_from_slice(part);
        }
    }
}
