//! The `service` example.

#[allow(dead_code)] // Its `main`.
#[path = "../../../../examples/service.rs"]
mod example;

use futures_util::{SinkExt, StreamExt};
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::{Server, prelude::*, spawn};
use rustix::process::{Signal, getpid, kill_process};
use tokio_tungstenite::tungstenite::Message;

use crate::client;
use crate::common::{Log, alone, until};

/// Counts as Redis would, but answers only once `answer` is open.
async fn slow_database(log: &Log, answer: tokio::sync::watch::Receiver<bool>) -> (Server, String) {
    let (listener, log) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), log.clone());
    let address = listener.local_addr().unwrap().to_string();
    let server = Server::start(listener, async move |mut stream: TcpStream, _| {
        let mut command = String::new();
        while stream.read_line(&mut command).await? > 0 {
            log.push(std::mem::take(&mut command).trim());
            answer.clone().wait_for(|is_open| *is_open).await.unwrap();
            stream.write_all(b":1\r\n").await?;
        }
        Ok(())
    });
    (server, address)
}

#[test]
fn on_sigterm_it_drains_its_requests_and_sockets_and_then_closes_its_pool() {
    alone(|| {
        phaseloop::Test::new().run(async {
            let (log, (open, answer)) = (Log::default(), tokio::sync::watch::channel(false));
            let (_database, database) = slow_database(&log, answer).await;
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let service = spawn(example::serve(listener, database));

            let client = client().build().unwrap();
            let (mut socket, _) =
                tokio_tungstenite::connect_async(format!("ws://{address}/echo")).await.unwrap();
            socket.send(Message::text("hello")).await.unwrap();
            assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("hello"));
            let clock = client.get(format!("http://{address}/clock")).send().await.unwrap();
            let hit = spawn(client.post(format!("http://{address}/hits")).send());
            until(|| log.take() == ["INCR hits"]).await;

            kill_process(getpid(), Signal::TERM).unwrap();
            assert!(clock.text().await.is_ok(), "the endless response ends whole");
            assert!(socket.next().await.unwrap().unwrap().is_close());
            assert!(!service.is_finished() && log.take().is_empty());
            open.send(true).unwrap();
            assert_eq!(hit.await.unwrap().unwrap().text().await.unwrap(), "1\n");
            service.await.unwrap().unwrap();
            assert_eq!(log.take(), ["QUIT"]);
        });
    });
}
