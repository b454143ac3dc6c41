//! The feature `tracing`.

use std::fmt::{Debug, Write};
use std::sync::mpsc;

use phaseloop::inspect::Trace;
use phaseloop::time::Timer;
use phaseloop::{Loop, Phase, yield_now};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::{Subscriber, set_default};

use crate::common::alone;

/// Sends each event as its fields, in a line.
struct Lines(mpsc::Sender<String>);

impl Subscriber for Lines {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        (metadata.target(), *metadata.level()) == ("phaseloop", tracing::Level::TRACE)
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, "{field}={value:?} ").unwrap();
        });
        self.0.send(line).unwrap();
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        unreachable!("the loop opens no spans")
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

// These run alone because `tracing` caches, for the whole process, who is interested in an event.

#[test]
fn a_subscriber_gets_the_same_events_as_a_trace() {
    alone(|| {
        let (sender, lines) = mpsc::channel();
        let (_subscribed, event_loop) = (set_default(Lines(sender)), Loop::new().unwrap());
        let trace = Trace::start(1000);
        event_loop.block_on(Timer::new().close()).unwrap();

        let lines: Vec<_> = lines.try_iter().collect();
        assert_eq!(lines.len(), trace.events().len());
        for (line, event) in lines.iter().zip(trace.events()) {
            assert!(line.starts_with(&format!("message={} turn={}", event.label(), event.turn)));
        }
        let close = lines.iter().find(|line| line.contains("close Timer")).unwrap();
        assert!(close.contains("phase=\"closing\"") && close.contains(file!()), "{close}");
    });
}

#[test]
fn a_subscriber_that_arrives_during_a_run_is_noticed_by_the_next_turn() {
    alone(|| {
        phaseloop::block_on(async {
            yield_now().await;
            let (sender, lines) = mpsc::channel();
            let _subscribed = set_default(Lines(sender));
            yield_now().await;
            Phase::Check.next().await;
            assert!(lines.try_iter().any(|line| line.starts_with("message=pending turn=2")));
        });
    });
}
