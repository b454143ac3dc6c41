//! The commands. Nothing in this module names a runtime, so the benchmark runs it on tokio too.

mod resp;
mod store;

use std::io;
use std::pin::pin;
use std::rc::Rc;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use resp::{Command, ReadError, Reply};
pub(crate) use store::Store;
use store::Subscriber;

/// Why a connection is over.
pub(crate) enum Parting {
    /// The client left, quit or broke the protocol, or the server is stopping.
    Orderly,
    /// The client is a subscriber with too many messages waiting.
    FellBehind,
}

/// Answers commands until the client is done, or is between commands once `stopping` is ready.
pub(crate) async fn serve(
    stream: &mut (impl AsyncBufRead + AsyncWrite + Unpin),
    store: &Store,
    stopping: impl Future<Output = ()>,
) -> io::Result<Parting> {
    let subscriber = Subscriber::new(store);
    tokio::select! {
        biased;
        result = converse(stream, store, &subscriber, stopping) => result.map(|()| Parting::Orderly),
        () = subscriber.fell_behind() => Ok(Parting::FellBehind),
    }
}

async fn converse(
    stream: &mut (impl AsyncBufRead + AsyncWrite + Unpin),
    store: &Store,
    subscriber: &Subscriber<'_>,
    stopping: impl Future<Output = ()>,
) -> io::Result<()> {
    let mut stopping = pin!(stopping);
    let (mut command, mut reply) = (Command::default(), Reply::default());
    loop {
        while let Some(message) = subscriber.take_message() {
            stream.write_all(&message).await?;
        }
        // Only this wait is ever given up, so no command is left half read.
        tokio::select! {
            biased;
            input = stream.fill_buf() => if input?.is_empty() { return Ok(()) },
            () = subscriber.message_arrived(), if subscriber.channels() > 0 => continue,
            () = &mut stopping => return Ok(()),
        }
        let next = match command.read(stream).await {
            Ok(()) => execute(&command, store, subscriber, &mut reply),
            Err(ReadError::Io(error)) => return Err(error),
            Err(ReadError::Protocol(problem)) => {
                reply.error(format_args!("Protocol error: {problem}"));
                Next::Close
            }
        };
        stream.write_all(reply.bytes()).await?;
        if let Next::Close = next {
            return Ok(());
        }
        command.clear();
        reply.clear();
    }
}

enum Next {
    Continue,
    Close,
}

fn execute(
    command: &Command,
    store: &Store,
    subscriber: &Subscriber<'_>,
    reply: &mut Reply,
) -> Next {
    let is_subscribed = subscriber.channels() > 0;
    let arguments = command.arguments();
    match (command.name(), arguments.len()) {
        (None, _) => {}
        (Some(b"QUIT"), _) => {
            reply.status("OK");
            return Next::Close;
        }
        (Some(b"SUBSCRIBE"), 1..) => arguments.for_each(|name| subscribe(subscriber, name, reply)),
        (Some(b"UNSUBSCRIBE"), 1..) => {
            arguments.for_each(|name| unsubscribe(subscriber, name, reply));
        }
        (Some(b"UNSUBSCRIBE"), 0) if is_subscribed => {
            subscriber.channel_names().iter().for_each(|name| unsubscribe(subscriber, name, reply));
        }
        (Some(b"UNSUBSCRIBE"), 0) => reply.notice("unsubscribe", None, 0),
        (Some(b"PING"), 0) if is_subscribed => reply.strings(&[b"pong", b""]),
        (Some(b"PING"), 1) if is_subscribed => reply.strings(&[b"pong", &command[1]]),
        _ if is_subscribed => reply.error("a subscriber can only (UN)SUBSCRIBE, PING and QUIT"),

        (Some(b"PING"), 0) => reply.status("PONG"),
        (Some(b"PING" | b"ECHO"), 1) => reply.string(Some(&command[1])),
        (Some(b"GET"), 1) => reply.string(store.get(&command[1]).as_deref()),
        (Some(b"SET"), 2) => {
            store.set(&command[1], &command[2]);
            reply.status("OK");
        }
        (Some(b"INCR"), 1) => match store.increment(&command[1]) {
            Some(count) => reply.integer(count),
            None => reply.error("value is not an integer or out of range"),
        },
        (Some(b"DEL"), 1..) => reply.integer(arguments.filter(|key| store.remove(key)).count()),
        (Some(b"PUBLISH"), 2) => {
            let mut message = Reply::default();
            message.strings(&[b"message", &command[1], &command[2]]);
            reply.integer(store.publish(&command[1], &Rc::from(message.bytes())));
        }

        // redis-cli asks for help texts, and redis-benchmark whether the data is kept on disk.
        (Some(b"COMMAND"), _) => reply.strings(&[]),
        (Some(b"CONFIG"), 2) if command[1].eq_ignore_ascii_case(b"GET") => match &command[2] {
            name @ b"save" => reply.strings(&[name, b""]),
            name @ b"appendonly" => reply.strings(&[name, b"no"]),
            _ => reply.strings(&[]),
        },
        (Some(name), count) => {
            let name = name[..name.len().min(32)].escape_ascii();
            reply.error(format_args!("unknown command '{name}' with {count} arguments"));
        }
    }
    Next::Continue
}

fn subscribe(subscriber: &Subscriber<'_>, channel: &[u8], reply: &mut Reply) {
    match subscriber.join(channel) {
        Ok(()) => reply.notice("subscribe", Some(channel), subscriber.channels()),
        Err(problem) => reply.error(problem),
    }
}

fn unsubscribe(subscriber: &Subscriber<'_>, channel: &[u8], reply: &mut Reply) {
    subscriber.leave(channel);
    reply.notice("unsubscribe", Some(channel), subscriber.channels());
}
