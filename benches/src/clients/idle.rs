//! Clients that have one line echoed and then fall silent.

use std::io::{self, Write};
use std::net::TcpStream;
use std::thread;

use super::{links, waves};
use crate::driver::{Driver, Unit};
use crate::{fixtures, slice};

/// The server's resident bytes for each idle connection.
pub fn memory(connections: usize) -> Driver {
    Driver::client(Unit::Bytes, move |server| {
        let address = server.read_line()?;
        // The first connection pages in the server's code, which is no cost of the others.
        let _first = idlers(&address, 1)?;
        let before = server.resident_bytes()?;
        let _rest = idlers(&address, connections)?;
        Ok(((server.resident_bytes()? - before) / connections as f64).into())
    })
}

/// The server's CPU time over one slice in which nothing happens.
pub fn cpu(connections: usize) -> Driver {
    Driver::client(Unit::CpuNanos, move |server| {
        let address = server.read_line()?;
        let _idlers = idlers(&address, connections)?;
        thread::sleep(slice::WARM_UP);
        let before = server.cpu_time()?;
        thread::sleep(slice::MEASURED);
        Ok(slice::nanos_each(server.cpu_time()? - before, 1).into())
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
