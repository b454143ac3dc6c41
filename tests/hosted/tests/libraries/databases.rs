//! Pools and clients, against real servers.

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use redis::AsyncCommands;

use crate::common::{TIME_LIMIT, pattern};

fn port_of(server: &str) -> String {
    std::env::var(format!("PHASELOOP_{server}_PORT")).expect("a port, from .ci/ecosystem")
}

fn postgres_url() -> String {
    format!("postgres://phaseloop:phaseloop@127.0.0.1:{}/postgres", port_of("POSTGRES"))
}

#[phaseloop::test]
#[ignore = "needs PostgreSQL"]
async fn deadpool_shares_a_few_connections_among_many_queries() {
    use deadpool_postgres::{Config, PoolConfig, Runtime, Timeouts, tokio_postgres::NoTls};
    let timeouts = Timeouts::wait_millis(TIME_LIMIT.as_millis() as u64);
    let pool = Some(PoolConfig { timeouts, ..PoolConfig::new(3) });
    let config = Config { url: Some(postgres_url()), pool, ..Config::new() };
    let pool = config.create_pool(Some(Runtime::Tokio1), NoTls).unwrap();
    let square =
        async |n: i32| pool.get().await.unwrap().query_one("SELECT $1::int * $1::int", &[&n]).await;
    let rows = try_join_all((0..100).map(square)).await.unwrap();
    assert!(rows.iter().map(|row| row.get::<_, i32>(0)).eq((0..100).map(|n| n * n)));
    assert_eq!(pool.status().size, 3);
}

#[test]
#[cfg(feature = "slow")]
#[ignore = "needs PostgreSQL"]
fn an_sqlx_pool_is_used_and_closed_by_a_body_at_teardown() {
    let (table, log) = (format!("goodbye_{}", std::process::id()), crate::common::Log::default());
    let connect = async || {
        sqlx::postgres::PgPoolOptions::new()
            .max_connections(3)
            .connect(&postgres_url())
            .await
            .unwrap()
    };
    let (create, bodys) = (format!("CREATE TABLE {table} ()"), log.clone());
    log.hooked().block_on(async {
        let pool = phaseloop::on_close(connect().await, async move |pool| {
            sqlx::query(&create).execute(&pool).await.map_err(std::io::Error::other)?;
            pool.close().await;
            bodys.push(pool.is_closed());
            Ok(())
        });
        let square =
            |n: i32| sqlx::query_scalar::<_, i32>("SELECT $1 * $1").bind(n).fetch_one(&*pool);
        let squares = try_join_all((0..100).map(square)).await.unwrap();
        assert!(squares.into_iter().eq((0..100).map(|n| n * n)));
    });
    assert_eq!(log.take(), ["true"]);
    phaseloop::block_on(async {
        sqlx::query(&format!("DROP TABLE {table}")).execute(&connect().await).await
    })
    .unwrap();
}

#[phaseloop::test]
#[ignore = "needs Redis"]
async fn redis_multiplexes_and_publishes() -> redis::RedisResult<()> {
    let client = redis::Client::open(format!("redis://127.0.0.1:{}/", port_of("REDIS")))?;
    let config = redis::AsyncConnectionConfig::new()
        .set_response_timeout(Some(TIME_LIMIT))
        .set_connection_timeout(Some(TIME_LIMIT));
    let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
    let key = format!("phaseloop {}", std::process::id());
    let increments = (0..100).map(async |_| connection.clone().incr::<_, _, u32>(&key, 1).await);
    assert_eq!(try_join_all(increments).await?.into_iter().max(), Some(100));

    let mut subscriber = client.get_async_pubsub().await?;
    subscriber.subscribe(&key).await?;
    assert_eq!(connection.publish::<_, _, u32>(&key, pattern(1 << 20)).await?, 1);
    assert!(subscriber.on_message().next().await.unwrap().get_payload_bytes() == pattern(1 << 20));
    Ok(())
}
