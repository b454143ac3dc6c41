//! Servers with no runtime: the least that epoll and a call for each read and write cost.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

use crate::fixtures::{self, KIB};
use crate::listen;

pub fn echo() -> io::Result<Infallible> {
    serve(|stream, request| stream.write_all(request))
}

/// Answers each request by opening a file and sending it.
pub fn send_file(size: usize) -> io::Result<Infallible> {
    let path = fixtures::file_of(size)?;
    serve(|stream, _| {
        let file = File::open(&path)?;
        let mut left = file.metadata()?.len() as usize;
        while left > 0 {
            left -= rustix::fs::sendfile(&*stream, &file, None, left)?;
        }
        Ok(())
    })
}

/// The streams are blocking, which is safe here: each has input, and the client never stops reading.
fn serve(answer: impl Fn(&mut TcpStream, &[u8]) -> io::Result<()>) -> io::Result<Infallible> {
    let listener = listen::tcp()?;
    let poller = epoll::create(CreateFlags::CLOEXEC)?;
    let key = |socket: &dyn AsRawFd| socket.as_raw_fd() as usize;
    let data = |key: usize| EventData::new_u64(key as u64);
    epoll::add(&poller, &listener, data(key(&listener)), EventFlags::IN)?;

    let mut streams: Vec<Option<TcpStream>> = Vec::new();
    let mut events = Vec::with_capacity(1024);
    let mut buffer = vec![0; 64 * KIB];
    loop {
        epoll::wait(&poller, spare_capacity(&mut events), None)?;
        for ready in events.drain(..).map(|event| event.data.u64() as usize) {
            if ready == key(&listener) {
                let (stream, _) = listener.accept()?;
                let slot = key(&stream);
                epoll::add(&poller, &stream, data(slot), EventFlags::IN)?;
                streams.resize_with(streams.len().max(slot + 1), || None);
                streams[slot] = Some(stream);
            } else {
                streams[ready].take_if(|stream| match stream.read(&mut buffer) {
                    Ok(length @ 1..) => answer(stream, &buffer[..length]).is_err(),
                    _ => true,
                });
            }
        }
    }
}
