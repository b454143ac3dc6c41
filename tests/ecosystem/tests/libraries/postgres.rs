//! tokio-postgres, against the server that `.ci/ecosystem` starts on loopback.

use std::pin::pin;

use futures_util::future::try_join_all;
use futures_util::{SinkExt, TryStreamExt};
use phaseloop::net::TcpStream;
use phaseloop::time::sleep;
use phaseloop::{JoinHandle, on_close};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error, NoTls};
use tokio_util::bytes::Bytes;

use crate::common::{ms, pattern};

async fn socket() -> TcpStream {
    let port = std::env::var("PHASELOOP_POSTGRES_PORT").expect("a port, from .ci/ecosystem");
    TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap()
}

async fn connect_with(password: &str) -> Result<(Client, JoinHandle<Result<(), Error>>), Error> {
    let mut config = Config::new();
    config.user("phaseloop").password(password).dbname("postgres");
    let (client, connection) = config.connect_raw(socket().await, NoTls).await?;
    Ok((client, phaseloop::spawn(connection)))
}

async fn connect() -> (Client, JoinHandle<Result<(), Error>>) {
    connect_with("phaseloop").await.unwrap()
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn pipelined_queries_get_their_own_answers_and_the_connection_ends_cleanly() {
    let (client, connection) = connect().await;
    let square = client.prepare("SELECT $1::int * $1::int").await.unwrap();
    let queries = (0..200).map(async |n: i32| client.query_one(&square, &[&n]).await);
    let rows = try_join_all(queries).await.unwrap();
    assert!(rows.iter().map(|row| row.get::<_, i32>(0)).eq((0..200).map(|n| n * n)));
    drop((square, client));
    connection.await.unwrap().unwrap();
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn a_large_value_goes_there_and_back() {
    let ((client, _), value) = (connect().await, pattern(8 << 20));
    let row = client.query_one("SELECT $1::bytea", &[&value]).await.unwrap();
    assert!(row.get::<_, &[u8]>(0) == value);
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn copy_streams_both_ways() {
    let (client, _) = connect().await;
    client.batch_execute("CREATE TEMPORARY TABLE numbers (n int)").await.unwrap();
    let lines: Vec<_> = (0..20_000).map(|n| Bytes::from(format!("{n}\n"))).collect();
    let mut sink = pin!(client.copy_in("COPY numbers FROM STDIN").await.unwrap());
    for line in &lines {
        sink.feed(line.clone()).await.unwrap();
    }
    assert_eq!(sink.finish().await.unwrap(), 20_000);
    let copied = client.copy_out("COPY numbers TO STDOUT").await.unwrap();
    assert!(copied.try_collect::<Vec<_>>().await.unwrap() == lines);
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn a_query_is_cancelled_over_a_second_socket() {
    let (client, _) = connect().await;
    // A request to cancel does nothing if it overtakes the query.
    let cancel = async {
        loop {
            client.cancel_token().cancel_query_raw(socket().await, NoTls).await.unwrap();
            sleep(ms(20)).await;
        }
    };
    let error = tokio::select! {
        result = client.batch_execute("SELECT pg_sleep(30)") => result.unwrap_err(),
        error = cancel => error,
    };
    assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED));
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_is_the_servers_error() {
    let error = connect_with("wrong").await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::INVALID_PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_goodbye_query_runs_at_teardown_on_an_unreferenced_connection() {
    let table = format!("goodbye_{}", std::process::id());
    let goodbye = format!("CREATE TABLE {table} ()");
    phaseloop::block_on(async {
        let (client, connection) = connect().await;
        connection.unref();
        let client = on_close(client, async move |client| {
            client.batch_execute(&goodbye).await.map_err(std::io::Error::other)
        });
        phaseloop::spawn(async move { client.closed().await });
    });
    phaseloop::block_on(async {
        connect().await.0.batch_execute(&format!("DROP TABLE {table}")).await.unwrap();
    });
}
