//! `lookup_host`. Every name here is answered or refused without asking a name server.

use std::io::ErrorKind;
use std::net::SocketAddr;

use futures_util::FutureExt;
use futures_util::future::join_all;
use phaseloop::net::lookup_host;
use phaseloop::{Phase, inspect};

use crate::support::*;

#[test]
fn many_lookups_at_once_are_answered_in_poll_while_file_work_is_stuck() {
    with_one_file_thread().run(async {
        let _hold = hold_the_file_thread();
        let answers = join_all((0..40).map(|port| lookup_host(("localhost", port)))).await;
        assert_eq!(Phase::current(), Some(Phase::Poll));
        for (port, answer) in (0..).zip(answers) {
            let first = answer.unwrap().next().unwrap();
            assert!(first.ip().is_loopback() && first.port() == port, "{first}");
        }
    });
}

#[phaseloop::test]
async fn an_address_needs_no_lookup() {
    for text in ["127.0.0.1:80", "[::1]:443"] {
        let found: Vec<_> = lookup_host(text).now_or_never().unwrap().unwrap().collect();
        assert_eq!(found, [text.parse::<SocketAddr>().unwrap()]);
    }
}

#[phaseloop::test]
async fn the_error_for_a_bad_name_quotes_it() {
    for name in ["", "localhost", "localhost:65536", "local\0host:80"] {
        let error = lookup_host(name).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().starts_with(&format!("{name:?}: ")), "{error}");
    }
}

#[phaseloop::test]
async fn a_dropped_lookup_holds_nothing_up() {
    start_and_drop(lookup_host("localhost:80"));
    assert!(inspect::requests().is_empty());
}
