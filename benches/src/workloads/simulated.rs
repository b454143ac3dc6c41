//! One scenario on two simulators: a client, and four hosts that echo its messages over TCP.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::sample::Sample;
use crate::{ensure, slice};

const SERVERS: [&str; 4] = ["a", "b", "c", "d"];
const LATENCY: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Scenario {
    pub connections_each: usize,
    pub round_trips: usize,
    pub pause: Duration,
}

impl Scenario {
    fn messages(self) -> usize {
        2 * SERVERS.len() * self.connections_each * self.round_trips
    }

    async fn client<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        connect: impl AsyncFn(&'static str) -> io::Result<S>,
        sleep: impl AsyncFn(Duration),
    ) -> io::Result<()> {
        let converse = async |server| {
            let (mut stream, mut reply) = (connect(server).await?, [0; 64]);
            for round in 0..self.round_trips {
                stream.write_all(&[round as u8; 64]).await?;
                stream.read_exact(&mut reply).await?;
                ensure(reply == [round as u8; 64], "wrong reply")?;
                if !self.pause.is_zero() {
                    sleep(self.pause).await;
                }
            }
            io::Result::Ok(())
        };
        try_join_all(SERVERS.repeat(self.connections_each).into_iter().map(converse))
            .await
            .map(drop)
    }
}

async fn echo(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut message = [0; 64];
    loop {
        stream.read_exact(&mut message).await?;
        stream.write_all(&message).await?;
    }
}

pub fn on_phaseloop(scenario: Scenario) -> io::Result<Sample> {
    use phaseloop::net::{TcpListener, TcpStream};
    use phaseloop::sim;
    let run = async {
        sim::every_link().latency(LATENCY);
        for name in SERVERS {
            sim::host(name, async || {
                let listener = TcpListener::bind("0.0.0.0:80").await?;
                loop {
                    phaseloop::spawn(echo(listener.accept().await?.0));
                }
            });
        }
        scenario
            .client(
                async |name| TcpStream::connect((name, 80)).await,
                async |it| phaseloop::time::sleep(it).await,
            )
            .await
    };
    futures_lite::future::block_on(slice::cpu_of(scenario.messages(), async { sim::run(1, run) }))
}

pub fn on_turmoil(scenario: Scenario) -> io::Result<Sample> {
    use turmoil::net::{TcpListener, TcpStream};
    let mut builder = turmoil::Builder::new();
    builder.min_message_latency(*LATENCY.start()).max_message_latency(*LATENCY.end());
    let mut sim = builder.simulation_duration(Duration::from_secs(86_400)).rng_seed(1).build();
    for name in SERVERS {
        sim.host(name, || async {
            let listener = TcpListener::bind("0.0.0.0:80").await?;
            loop {
                tokio::task::spawn_local(echo(listener.accept().await?.0));
            }
        });
    }
    sim.client("main", async move {
        Ok(scenario
            .client(
                async |name| TcpStream::connect((name, 80)).await,
                async |it| tokio::time::sleep(it).await,
            )
            .await?)
    });
    let run = async { sim.run().map_err(|error| io::Error::other(error.to_string())) };
    futures_lite::future::block_on(slice::cpu_of(scenario.messages(), run))
}
