//! Blocking clients that work in waves: start many things, then see each one finish.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::{Exchange, links, measure};
use crate::driver::{Driver, Unit};
use crate::sample::Sample;
use crate::worker::Worker;
use crate::{ensure, fixtures};

/// Each request is a new connection, one echo and a close.
pub fn short_connections(at_once: usize, size: usize) -> Driver {
    Driver::client(Unit::CpuNanos, move |server| {
        let address = server.read_line()?;
        let message = fixtures::pattern(size);
        measure_waves(server, |latencies| {
            let mut wave = Vec::with_capacity(at_once);
            for _ in 0..at_once {
                let started = Instant::now();
                let mut stream = links::stream(&address)?;
                stream.write_all(&message)?;
                wave.push((started, stream));
            }
            for (started, stream) in wave {
                expect(&stream, &message)?;
                latencies.push(started.elapsed());
            }
            Ok(())
        })
    })
}

/// Each request is one subscriber's copy of a burst. The publisher connects last.
pub fn publisher(subscribers: usize, burst: fn() -> Exchange) -> Driver {
    Driver::client(Unit::CpuNanos, move |server| {
        let address = server.read_line()?;
        let connect = || links::lasting_stream(&address);
        let audience = (0..subscribers).map(|_| connect());
        let audience = audience.collect::<io::Result<Vec<_>>>()?;
        let mut publisher = connect()?;
        let burst = burst();
        measure_waves(server, |latencies| {
            let started = Instant::now();
            publisher.write_all(&burst.request)?;
            for subscriber in &audience {
                expect(subscriber, &burst.reply)?;
                latencies.push(started.elapsed());
            }
            Ok(())
        })
    })
}

/// One connection, whose client never sleeps, so that only the server's waking counts. The figure is the
/// time of a round trip.
pub fn round_trips(size: usize) -> Driver {
    Driver::client(Unit::Nanos, move |server| {
        let mut stream = links::lasting_stream(&server.read_line()?)?;
        let (message, mut reply) = (fixtures::pattern(size), vec![0; size]);
        stream.set_nonblocking(true)?;
        let sample = measure_waves(server, |latencies| {
            let started = Instant::now();
            stream.write_all(&message)?;
            while stream.read(&mut reply).is_err() {
                ensure(started.elapsed() < super::TIME_LIMIT, "the server stopped answering")?;
            }
            latencies.push(started.elapsed());
            ensure(reply == message, "wrong reply")
        });
        sample.map(Sample::by_wall_time)
    })
}

fn measure_waves(
    server: &Worker,
    mut wave: impl FnMut(&mut Vec<Duration>) -> io::Result<()>,
) -> io::Result<Sample> {
    measure(server, |deadline, latencies| {
        while latencies.is_empty() || Instant::now() < deadline {
            wave(latencies)?;
        }
        Ok(())
    })
}

pub(super) fn expect(mut stream: &TcpStream, reply: &[u8]) -> io::Result<()> {
    let mut received = vec![0; reply.len()];
    stream.read_exact(&mut received)?;
    ensure(received == reply, "wrong reply")
}
