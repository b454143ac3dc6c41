//! Clients that have one line echoed and then fall silent.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Instant;

use super::{links, waves};
use crate::driver::{Driver, Unit};
use crate::fixtures;
use crate::sample::Sample;

/// The server's resident bytes for each idle connection.
pub fn memory(connections: usize) -> Driver {
    Driver::client(Unit::Bytes, move |server| {
        let address = server.read_line()?;
        // The first connection pages in the server's code, which is no cost of the others.
        let _first = idlers(&address, 1)?;
        let (before, cpu, began) = (server.resident_bytes()?, server.cpu_time()?, Instant::now());
        let _rest = idlers(&address, connections)?;
        let sample = Sample::of(connections, server.cpu_time()? - cpu, began.elapsed());
        Ok(sample.with_figure((server.resident_bytes()? - before) / connections as f64))
    })
}

fn idlers(address: &str, count: usize) -> io::Result<Vec<TcpStream>> {
    let line = fixtures::lines(1);
    let idler = |_| {
        let mut stream = links::lasting_stream(address)?;
        stream.write_all(&line)?;
        waves::expect(&stream, &line)?;
        Ok(stream)
    };
    (0..count).map(idler).collect()
}
