//! The usual client: each link has one request in flight, and sends the next on the reply.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use super::links::{Connect, Link};
use super::{Exchange, TIME_LIMIT, measure};
use crate::driver::{Driver, Unit};
use crate::ensure;
use crate::fixtures::{self, KIB};

/// Sends messages of `size` bytes, which must come back unchanged.
pub fn echoes(connect: Connect, links: usize, size: usize) -> Driver {
    closed_loop(connect, links, move || Exchange::echo(fixtures::pattern(size)))
}

/// `exchange` is built on demand, since every worker constructs its group's drivers too.
pub fn closed_loop(
    connect: Connect,
    links: usize,
    exchange: impl Fn() -> Exchange + Sync + 'static,
) -> Driver {
    Driver::client(Unit::CpuNanos, move |server| {
        let address = server.read_line()?;
        let mut client = Client::new(exchange())?;
        for _ in 0..links {
            client.add(connect(server, &address)?)?;
        }
        measure(server, |deadline, latencies| client.run(deadline, latencies))
    })
}

struct Client {
    poller: OwnedFd,
    exchange: Exchange,
    flights: Vec<Flight>,
    buffer: Vec<u8>,
}

/// A link, and how far its current exchange has got.
struct Flight {
    link: Link,
    started: Instant,
    sent: usize,
    received: usize,
    awaits_room: bool,
}

impl Client {
    fn new(exchange: Exchange) -> io::Result<Self> {
        Ok(Self {
            poller: epoll::create(CreateFlags::CLOEXEC)?,
            exchange,
            flights: Vec::new(),
            buffer: vec![0; 256 * KIB],
        })
    }

    fn add(&mut self, link: Link) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&link.requests, true)?;
        rustix::io::ioctl_fionbio(&link.replies, true)?;
        epoll::add(&self.poller, &link.replies, key(self.flights.len()), EventFlags::IN)?;
        self.flights.push(Flight {
            link,
            started: Instant::now(),
            sent: 0,
            received: 0,
            awaits_room: false,
        });
        Ok(())
    }

    fn run(&mut self, deadline: Instant, latencies: &mut Vec<Duration>) -> io::Result<()> {
        let time_limit = Timespec::try_from(TIME_LIMIT).map_err(io::Error::other)?;
        let mut events = Vec::with_capacity(2 * self.flights.len());
        let mut in_flight = self.flights.len();
        (0..in_flight).try_for_each(|index| self.begin(index))?;
        while in_flight > 0 {
            epoll::wait(&self.poller, spare_capacity(&mut events), Some(&time_limit))?;
            ensure(!events.is_empty(), "the server stopped answering")?;
            for epoll::Event { flags, data, .. } in events.drain(..) {
                let index = data.u64() as usize;
                if flags.contains(EventFlags::OUT) {
                    self.send(index)?;
                } else if self.receive(index)? {
                    let now = Instant::now();
                    latencies.push(now - self.flights[index].started);
                    if now < deadline {
                        self.begin(index)?;
                    } else {
                        in_flight -= 1;
                    }
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, index: usize) -> io::Result<()> {
        let flight = &mut self.flights[index];
        (flight.started, flight.sent, flight.received) = (Instant::now(), 0, 0);
        self.send(index)
    }

    /// Sends what fits, and watches for room only while some of the request is left.
    fn send(&mut self, index: usize) -> io::Result<()> {
        let (flight, request) = (&mut self.flights[index], &self.exchange.request);
        match flight.link.write(&request[flight.sent..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            written => flight.sent += written?,
        }
        let needs_room = flight.sent < request.len();
        if needs_room && !flight.awaits_room {
            epoll::add(&self.poller, &flight.link.requests, key(index), EventFlags::OUT)?;
        } else if flight.awaits_room && !needs_room {
            epoll::delete(&self.poller, &flight.link.requests)?;
        }
        flight.awaits_room = needs_room;
        Ok(())
    }

    /// Checks what has arrived, and says whether the reply is now whole.
    fn receive(&mut self, index: usize) -> io::Result<bool> {
        let (flight, reply) = (&mut self.flights[index], &self.exchange.reply);
        let length = flight.link.read(&mut self.buffer)?;
        ensure(reply[flight.received..].starts_with(&self.buffer[..length]), "wrong reply")?;
        flight.received += length;
        Ok(flight.received == reply.len())
    }
}

fn key(index: usize) -> EventData {
    EventData::new_u64(index as u64)
}
