//! The child process: clients of every temper, which check each byte that comes back.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{try_join, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use phaseloop::net::{TcpSocket, TcpStream};
use phaseloop::prelude::*;
use phaseloop::time::{sleep, timeout};
use rustix::process::Resource;

use crate::{Options, require, vitals};

/// No exchange takes this long unless something is lost.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Once a round, this many connect at once. The server has descriptors for half of them.
pub(crate) const FLOOD: u64 = 512;
const FLOOD_LASTS: Duration = Duration::from_millis(200);
const AT_ONCE: usize = 64;
/// Connections come from this many addresses in 127.0.0.0/8, since each has only so many ports.
const SOURCES: u64 = 1 << 16;
/// The count that has the server echo up to the FIN.
const ENDLESS: u32 = u32::MAX;

#[derive(Default)]
struct Clients {
    port: u16,
    made: Cell<u64>,
    reset: Cell<u64>,
    slow: Cell<u64>,
    bytes_checked: Cell<u64>,
}

pub(crate) async fn run(options: Options, port: u16) -> io::Result<()> {
    vitals::limit(Resource::Nofile, options.held + 2 * FLOOD)?;
    let clients = Clients { port, ..Clients::default() };
    let mut held = Vec::new();
    while (held.len() as u64) < options.held {
        held.push(clients.connect(ENDLESS, None).await?);
    }

    let mut go_on = phaseloop::io::stdin().lines();
    for round in 1..=options.rounds {
        let seeds =
            options.churn * (round - 1) / options.rounds..options.churn * round / options.rounds;
        let churn = several_at_once(seeds.map(|seed| clients.visit(Rng::with_seed(seed))));
        let chatter = several_at_once(held.iter_mut().map(|stream| clients.ping(stream)));
        let flood = try_join_all((0..FLOOD).map(|_| patiently(clients.loiter())));
        try_join(try_join(churn, chatter), flood).await?;
        let Clients { made, slow, bytes_checked, .. } = &clients;
        let mib = bytes_checked.get() >> 20;
        println!("{} connections, {} slow, {mib} MiB checked", made.get(), slow.get());
        require(go_on.next_line().await?.is_some(), "the server has gone")?;
    }

    several_at_once(held.into_iter().map(|stream| clients.hang_up(stream))).await?;
    println!("{} {}", clients.made.get(), clients.reset.get());
    Ok(())
}

async fn patiently(exchange: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    timeout(TIME_LIMIT, exchange)
        .await
        .map_err(|_| io::Error::other("a client was left waiting"))?
}

async fn several_at_once(
    exchanges: impl Iterator<Item: Future<Output = io::Result<()>>>,
) -> io::Result<()> {
    stream::iter(exchanges).map(Ok).try_for_each_concurrent(AT_ONCE, patiently).await
}

fn random_bytes(rng: &mut Rng, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rng.fill(&mut bytes);
    bytes
}

impl Clients {
    async fn connect(&self, count: u32, receive_buffer: Option<u32>) -> io::Result<TcpStream> {
        let number = self.made.replace(self.made.get() + 1);
        let source = Ipv4Addr::new(127, 1, 0, 0).to_bits() + (number % SOURCES) as u32;
        let socket = TcpSocket::new_v4()?;
        socket.bind(SocketAddr::from((Ipv4Addr::from_bits(source), 0)))?;
        receive_buffer.map(|size| socket.set_recv_buffer_size(size)).transpose()?;
        let mut stream = socket.connect((Ipv4Addr::LOCALHOST, self.port).into()).await?;
        stream.write_u32(count).await?;
        Ok(stream)
    }

    /// One connection of the churn.
    async fn visit(&self, mut rng: Rng) -> io::Result<()> {
        let bits = rng.u32(1..=16);
        let size = rng.usize(1..1 << bits);
        match rng.u32(..2000) {
            0 => self.read_slowly(random_bytes(&mut rng, 8 << 20)).await,
            1..100 => self.leave_abruptly(random_bytes(&mut rng, size)).await,
            100..1000 => self.let_the_server_close(random_bytes(&mut rng, size)).await,
            _ => {
                let mut stream = self.connect(ENDLESS, None).await?;
                self.echo(&mut stream, &random_bytes(&mut rng, size)).await?;
                self.hang_up(stream).await
            }
        }
    }

    /// Sends more than the kernel's buffers hold, so that the server's writes have to wait.
    async fn read_slowly(&self, bytes: Vec<u8>) -> io::Result<()> {
        self.slow.update(|count| count + 1);
        let (mut reader, mut writer) = self.connect(ENDLESS, Some(128 << 10)).await?.split();
        let sending = async {
            writer.write_all(&bytes).await?;
            writer.end().await
        };
        let receiving = async {
            for piece in bytes.chunks(256 << 10) {
                sleep(Duration::from_millis(10)).await;
                self.expect(&mut reader, piece).await?;
            }
            expect_the_end(&mut reader).await
        };
        try_join(sending, receiving).await.map(drop)
    }

    /// Resets the connection with an echo on its way.
    async fn leave_abruptly(&self, bytes: Vec<u8>) -> io::Result<()> {
        let mut stream = self.connect(ENDLESS, None).await?;
        self.ping(&mut stream).await?;
        stream.write_all(&bytes).await?;
        stream.flush().await?;
        self.reset.update(|count| count + 1);
        stream.reset().await
    }

    async fn let_the_server_close(&self, bytes: Vec<u8>) -> io::Result<()> {
        let mut stream = self.connect(bytes.len() as u32, None).await?;
        self.echo(&mut stream, &bytes).await?;
        expect_the_end(&mut stream).await?;
        stream.close().await
    }

    /// One connection of a flood.
    async fn loiter(&self) -> io::Result<()> {
        let mut stream = self.connect(ENDLESS, None).await?;
        self.ping(&mut stream).await?;
        sleep(FLOOD_LASTS).await;
        self.hang_up(stream).await
    }

    async fn ping(&self, stream: &mut TcpStream) -> io::Result<()> {
        self.echo(stream, &fastrand::u128(..).to_be_bytes()).await
    }

    async fn hang_up(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.end().await?;
        expect_the_end(&mut stream).await?;
        stream.close().await
    }

    async fn echo(&self, stream: &mut TcpStream, bytes: &[u8]) -> io::Result<()> {
        stream.write_all(bytes).await?;
        self.expect(stream, bytes).await
    }

    async fn expect(
        &self,
        reader: &mut (impl AsyncReadExt + Unpin),
        sent: &[u8],
    ) -> io::Result<()> {
        let mut echoed = vec![0; sent.len()];
        reader.read_exact(&mut echoed).await?;
        self.bytes_checked.update(|count| count + sent.len() as u64);
        require(echoed == sent, "a wrong byte came back")
    }
}

async fn expect_the_end(reader: &mut (impl AsyncReadExt + Unpin)) -> io::Result<()> {
    require(reader.read(&mut [0]).await? == 0, "a byte came back that was never sent")
}
