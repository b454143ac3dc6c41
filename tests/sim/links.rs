//! Latency, bandwidth, loss and partitions.

use std::io::{self, ErrorKind};

use futures_util::future::join;
use phaseloop::net::{TcpStream, UdpSocket};
use phaseloop::prelude::*;
use phaseloop::sim;
use phaseloop::time::{Instant, sleep, timeout};

use crate::common::{ms, pattern};
use crate::{HOUR, SECOND, echo, serve};

#[phaseloop::test(seeds = 10)]
async fn a_connect_and_a_request_each_take_a_round_trip() -> io::Result<()> {
    serve("db", echo).await;
    sim::link("main", "db").latency(ms(40)..=ms(40));
    let began = Instant::now();
    let mut stream = TcpStream::connect("db:80").await?;
    assert_eq!(began.elapsed(), ms(80));
    stream.write_u8(1).await?;
    stream.read_u8().await?;
    assert_eq!(began.elapsed(), ms(160));
    Ok(())
}

#[phaseloop::test(seeds = 3)]
async fn bandwidth_is_shared() -> io::Result<()> {
    sim::every_link().bandwidth(100_000);
    serve("db", async |mut stream| stream.write_all(&pattern(500_000)).await).await;
    let download = async || TcpStream::connect("db:80").await?.read_to_end(&mut Vec::new()).await;
    let (began, (first, second)) = (Instant::now(), join(download(), download()).await);
    assert_eq!((first? + second?, began.elapsed().as_secs()), (1_000_000, 10));
    Ok(())
}

#[phaseloop::test(seeds = 50)]
async fn a_partition_stalls_a_connection_and_loses_no_byte() -> io::Result<()> {
    serve("db", echo).await;
    let ((mut reader, mut writer), bytes) =
        (TcpStream::connect("db:80").await?.into_split(), pattern(1 << 20));
    let mut read = Vec::new();
    let mut exchange = Box::pin(join(
        async { writer.write_all(&bytes).await.and(writer.shutdown().await) },
        reader.read_to_end(&mut read),
    ));
    for cut in
        [sim::partition, sim::partition_oneway, |a: &str, b: &str| sim::partition_oneway(b, a)]
    {
        assert!(timeout(ms(sim::random(3)), &mut exchange).await.is_err());
        cut("main", "db");
        assert!(timeout(HOUR, &mut exchange).await.is_err());
        sim::repair("main", "db");
    }
    let (written, count) = exchange.await;
    written.and(count).map(|_| assert!(read == bytes))
}

#[phaseloop::test(seeds = 3)]
async fn a_connect_across_a_partition_times_out_and_other_links_work() {
    serve("db", echo).await;
    serve("cache", echo).await;
    sim::partition("db", "main");
    let began = Instant::now();
    assert_eq!(TcpStream::connect("db:80").await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(began.elapsed(), 127 * SECOND);
    TcpStream::connect("cache:80").await.unwrap();
}

#[phaseloop::test(seeds = 5)]
async fn datagrams_are_lost_by_chance_or_a_partition_and_overtake_each_other() -> io::Result<()> {
    sim::host("mirror", async || {
        let (socket, mut room) = (UdpSocket::bind("[::]:53").await?, [0]);
        loop {
            let (_, sender) = socket.recv_from(&mut room).await?;
            socket.send_to(&room, sender).await?;
        }
    });
    let socket = UdpSocket::bind("0.0.0.0:0").await?;
    let echoes = async || {
        for number in 0..200 {
            socket.send_to(&[number], "mirror:53").await.unwrap();
        }
        sleep(SECOND).await;
        let mut room = [0];
        std::iter::from_fn(|| socket.try_recv(&mut room).ok().map(|_| room[0])).collect::<Vec<_>>()
    };
    let all = echoes().await;
    assert!(all.len() == 200 && !all.is_sorted());
    sim::link("mirror", "main").loss(0.3);
    assert!((50..150).contains(&echoes().await.len()));
    sim::partition("main", "mirror");
    assert_eq!(echoes().await, []);
    Ok(())
}

#[phaseloop::test(seeds = 1)]
async fn a_loop_that_never_waits_does_not_stop_time() -> io::Result<()> {
    serve("db", echo).await;
    let mut stream = TcpStream::connect("db:80").await?;
    stream.write_u8(1).await?;
    while stream.try_read(&mut [0]).is_err() {
        phaseloop::yield_now().await;
    }
    Ok(())
}
