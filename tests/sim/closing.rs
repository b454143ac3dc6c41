//! Lingering and graceful shutdown, on slow links that are cut now and then.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use futures_util::future::{join, join_all};
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::prelude::*;
use phaseloop::time::{Duration, Instant, sleep};
use phaseloop::{Server, sim, spawn};

use crate::common::{ms, pattern};
use crate::{HOUR, SECOND, serve};

fn any_size() -> usize {
    sim::random(1 << sim::random(19)) as usize + 1
}

/// Slows the link, and cuts it a few times for up to `longest`.
fn bad_weather(longest: Duration) {
    let latency = ms(sim::random(1 << sim::random(10)));
    sim::link("main", "db").latency(latency..=2 * latency).bandwidth(20_000 << sim::random(10));
    drop(spawn(async move {
        for _ in 0..sim::random(4) {
            sleep(ms(sim::random(1 << sim::random(13)))).await;
            match sim::random(3) {
                0 => sim::partition("main", "db"),
                1 => sim::partition_oneway("main", "db"),
                _ => sim::partition_oneway("db", "main"),
            }
            sleep(ms(sim::random(longest.as_millis() as u64))).await;
            sim::repair("main", "db");
        }
    }));
}

/// What was read, and whether it ended cleanly.
async fn read_slowly(
    mut reader: impl phaseloop::io::AsyncRead + Unpin,
) -> (Vec<u8>, io::Result<()>) {
    let mut read = Vec::new();
    loop {
        sleep(ms(sim::random(1 << sim::random(8)))).await;
        match (&mut reader).take(16 << 10).read_to_end(&mut read).await {
            Ok(1..) => {}
            ended => return (read, ended.map(drop)),
        }
    }
}

#[phaseloop::test(seeds = 200)]
async fn a_reply_arrives_whole_though_the_upload_is_never_read() -> io::Result<()> {
    let (reply, closed) = (Rc::new(pattern(any_size())), Rc::new(RefCell::new(None)));
    let (its_reply, its_result) = (reply.clone(), closed.clone());
    serve("db", async move |mut stream| {
        stream.set_queueing(sim::random(2) == 0);
        stream.write_all(&its_reply).await?;
        its_result.replace(Some(stream.close().await));
        Ok(())
    })
    .await;
    let (reader, mut writer) = TcpStream::connect("db:80").await?.into_split();
    bad_weather(15 * SECOND);
    let upload = async {
        for _ in 0..sim::random(20) {
            sleep(ms(sim::random(500))).await;
            writer.write_all(&vec![0; any_size() / 8]).await?;
        }
        io::Result::Ok(())
    };
    let (_, (read, _)) = join(upload, read_slowly(reader)).await;
    assert!(read == *reply, "{} of {} bytes", read.len(), reply.len());
    sleep(HOUR).await;
    closed.take().expect("the close has ended")
}

#[phaseloop::test(seeds = 200)]
async fn a_close_that_says_ok_has_lost_nothing_however_long_the_partition() -> io::Result<()> {
    let (request, outcome) = (pattern(any_size()), Rc::new(RefCell::new(None)));
    let its_outcome = outcome.clone();
    serve("db", async move |stream| {
        let (reader, mut writer) = stream.into_split();
        let chatter = async {
            for _ in 0..sim::random(3) {
                sleep(ms(sim::random(100_000))).await;
                writer.write_all(b"still here").await?;
            }
            io::Result::Ok(())
        };
        its_outcome.replace(Some(join(read_slowly(reader), chatter).await.0));
        Ok(())
    })
    .await;
    let mut stream = TcpStream::connect("db:80").await?;
    bad_weather(300 * SECOND);
    stream.set_queueing(sim::random(2) == 0);
    stream.write_all(&request).await?;
    let closed = stream.close().await;
    sleep(HOUR).await;
    let (read, ended) = outcome.take().expect("the peer has heard of the end");
    assert!(
        read == request || closed.is_err(),
        "Ok, after {} of {} bytes",
        read.len(),
        request.len()
    );
    assert!(
        read == request || ended.is_err(),
        "a clean end, after {} of {} bytes",
        read.len(),
        request.len()
    );
    Ok(())
}

#[phaseloop::test(seeds = 200)]
async fn a_graceful_shutdown_keeps_its_deadline_and_no_client_is_deceived() {
    let (size, deadline) = (any_size(), ms(sim::random(1 << sim::random(17))));
    let closed = Rc::new(Cell::new(None));
    let its_result = closed.clone();
    sim::host("db", async move || {
        let server =
            Server::start(TcpListener::bind("0.0.0.0:80").await?, async move |mut stream, _| {
                stream.read_u8().await?;
                sleep(ms(sim::random(2000))).await;
                stream.write_all(&pattern(size)).await
            });
        sleep(ms(sim::random(3000))).await;
        let began = Instant::now();
        its_result.set(Some(server.close().within(deadline).await.is_ok()));
        assert!(began.elapsed() <= deadline + 3 * SECOND, "{:?} for {deadline:?}", began.elapsed());
        Ok(())
    });
    bad_weather(100 * SECOND);
    let client = async |_| {
        sleep(ms(sim::random(3000))).await;
        let mut stream = TcpStream::connect("db:80").await.ok()?;
        stream.write_u8(0).await.ok()?;
        Some(read_slowly(stream).await)
    };
    let replies = join_all((0..4).map(client)).await;
    sleep(HOUR).await;
    for (read, ended) in replies.into_iter().flatten() {
        let is_whole = read == pattern(size);
        assert!(
            is_whole || ended.is_err_and(|it| it.kind() == ErrorKind::ConnectionReset),
            "{} of {size}",
            read.len()
        );
        assert!(
            is_whole || read.is_empty() || closed.get() == Some(false),
            "Ok, after {} of {size}",
            read.len()
        );
    }
}

#[cfg(feature = "hyper")]
#[phaseloop::test(seeds = 100)]
async fn hyper_finishes_the_requests_that_it_has_begun() {
    let begun = Rc::new(Cell::new(0));
    let its_count = begun.clone();
    sim::host("db", async move || {
        let begun = its_count.clone();
        let service = hyper::service::service_fn(move |_| {
            begun.update(|count| count + 1);
            async {
                sleep(ms(sim::random(2000))).await;
                io::Result::Ok(hyper::Response::new("x".repeat(any_size()) + "!"))
            }
        });
        let server = phaseloop::hyper::serve(TcpListener::bind("0.0.0.0:80").await?, service);
        sleep(ms(sim::random(3000))).await;
        server.close().await
    });
    bad_weather(10 * SECOND);
    let client = async |_| {
        sleep(ms(sim::random(3000))).await;
        let mut stream = TcpStream::connect("db:80").await.ok()?;
        stream.write_all(b"GET / HTTP/1.1\r\nhost: db\r\n\r\n").await.ok()?;
        read_slowly(stream).await.0.ends_with(b"!").then_some(())
    };
    assert_eq!(join_all((0..4).map(client)).await.into_iter().flatten().count(), begun.get());
}
