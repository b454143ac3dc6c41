//! A request, and the reply that it must get.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use crate::fixtures;
use crate::workloads::GREETING;

pub struct Exchange {
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
}

impl Exchange {
    pub fn echo(request: Vec<u8>) -> Self {
        Self { reply: request.clone(), request }
    }

    pub fn lines(count: usize) -> Self {
        Self::echo(fixtures::lines(count))
    }

    /// The same lines, as WebSocket messages.
    pub fn frames(count: usize) -> Self {
        let [request, reply] = [Role::Client, Role::Server].map(|role| {
            let mut socket = WebSocket::from_raw_socket(Cursor::new(Vec::new()), role, None);
            for line in fixtures::lines(count).chunks(16) {
                socket.send(Message::binary(line.to_vec())).expect("memory takes any write");
            }
            socket.get_ref().get_ref().clone()
        });
        Self { request, reply }
    }

    pub fn gets(count: usize) -> Self {
        let reply =
            format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{GREETING}", GREETING.len());
        Self {
            request: b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n".repeat(count),
            reply: reply.repeat(count).into(),
        }
    }
}
