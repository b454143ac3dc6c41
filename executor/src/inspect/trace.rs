//! Recording what the loop does, for Perfetto or for a `tracing` subscriber.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{HandleInfo, TaskInfo, observer};
use crate::id::expect_loop;
use crate::phase::{self, Phase};

/// One thing that the loop did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// When it began, in real time.
    pub start: Instant,
    /// How long it took.
    pub duration: Duration,
    /// The turn that it belongs to.
    pub turn: u64,
    /// The phase that it belongs to.
    pub phase: Option<Phase>,
    /// What it was.
    pub activity: Activity,
}

/// What an [`Event`] was.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Activity {
    /// A whole turn.
    Turn,
    /// One pass of a phase. Apart from poll and timers, a phase with no entries has no pass.
    Pass,
    /// The poll phase's wait.
    Wait,
    /// A stretch in which a hosted tokio ran its tasks.
    Guest,
    /// One poll of this task.
    Poll(TaskInfo),
    /// This handle's close finished.
    Close(HandleInfo),
}

/// A recording of turns, passes, polls and closes. It can be read after the loop has gone.
#[derive(Debug)]
pub struct Trace(Rc<Recording>);

#[derive(Debug)]
pub(super) struct Recording {
    began: Instant,
    capacity: usize,
    on: Cell<bool>,
    events: RefCell<VecDeque<Event>>,
    dropped: Cell<u64>,
}

impl Recording {
    pub(super) fn is_on(&self) -> bool {
        self.on.get()
    }

    pub(super) fn push(&self, event: Event) {
        let mut events = self.events.borrow_mut();
        if events.len() == self.capacity {
            self.dropped.update(|dropped| dropped + 1);
            if events.pop_front().is_none() {
                return;
            }
        }
        events.push_back(event);
    }
}

impl Trace {
    /// Starts recording this thread's loop. The newest `capacity` events are kept.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn start(capacity: usize) -> Self {
        let recording = Rc::new(Recording {
            began: Instant::now(),
            capacity,
            on: Cell::new(true),
            events: RefCell::default(),
            dropped: Cell::new(0),
        });
        expect_loop();
        observer::record_into(&recording);
        Self(recording)
    }

    /// Stops recording, as dropping the trace does.
    pub fn stop(&self) {
        self.0.on.set(false);
        observer::update_hooks();
    }

    /// The events that have been kept, in the order in which they ended.
    pub fn events(&self) -> Vec<Event> {
        self.0.events.borrow().iter().cloned().collect()
    }

    /// How many older events have made way for those.
    pub fn dropped(&self) -> u64 {
        self.0.dropped.get()
    }

    /// Writes the events in Chrome's trace format, which Perfetto opens, with a track per phase.
    pub fn write_chrome_json(&self, out: impl Write) -> io::Result<()> {
        let names =
            ["turns"].into_iter().chain(Phase::ALL.map(Phase::name)).chain(["outside any phase"]);
        let tracks = names.enumerate().map(|(index, name)| {
            let tid = index + 1;
            format!(r#"{{"ph":"M","pid":1,"tid":{tid},"name":"thread_name","args":{{"name":"{name}"}}}}"#)
        });
        let mut events = self.events();
        events.sort_by_key(|event| (event.start, std::cmp::Reverse(event.duration)));
        let events = events.iter().map(|event| event.to_json(self.0.began));

        let mut out = BufWriter::new(out);
        out.write_all(b"{\"traceEvents\":[")?;
        for (index, entry) in tracks.chain(events).enumerate() {
            write!(out, "{}\n{entry}", if index == 0 { "" } else { "," })?;
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Event {
    /// A few words for a timeline.
    pub fn label(&self) -> String {
        match &self.activity {
            Activity::Turn => format!("turn {}", self.turn),
            Activity::Pass => self.phase.map_or("ready tasks", Phase::name).to_owned(),
            Activity::Wait => "wait".to_owned(),
            Activity::Guest => "guest".to_owned(),
            Activity::Poll(task) => {
                task.name.as_deref().map_or_else(|| format!("task {}", task.id), str::to_owned)
            }
            Activity::Close(handle) => format!("close {}", handle.kind),
        }
    }

    /// The place that created the task or the handle, and the handle's details.
    fn subject(&self) -> (Option<String>, Option<&str>) {
        match &self.activity {
            Activity::Poll(task) => (Some(task.site.to_string()), None),
            Activity::Close(handle) => (Some(handle.site.to_string()), Some(&handle.details)),
            _ => (None, None),
        }
    }

    fn to_json(&self, origin: Instant) -> String {
        let since = self.start.saturating_duration_since(origin);
        let [ts, dur] = [since, self.duration].map(|time| time.as_nanos() as f64 / 1e3);
        let tid =
            if matches!(self.activity, Activity::Turn) { 1 } else { 2 + phase::index(self.phase) };
        let (turn, label, (site, details)) = (self.turn, self.label(), self.subject());
        let [name, site, details] = [Some(&*label), site.as_deref(), details].map(json_string);
        let args = format!(r#"{{"turn":{turn},"site":{site},"details":{details}}}"#);
        format!(
            r#"{{"ph":"X","pid":1,"tid":{tid},"name":{name},"ts":{ts},"dur":{dur},"args":{args}}}"#
        )
    }

    pub(super) fn send_to_subscriber(&self) {
        #[cfg(feature = "tracing")]
        tracing::trace!(
            target: "phaseloop",
            turn = self.turn,
            phase = self.phase.map(Phase::name),
            nanos = self.duration.as_nanos() as u64,
            site = self.subject().0,
            details = self.subject().1,
            "{}",
            self.label(),
        );
    }
}

fn json_string(text: Option<&str>) -> String {
    let escape = |character| match character {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", character as u32),
        _ => character.to_string(),
    };
    text.map_or("null".into(), |text| {
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    })
}

#[inline]
pub(super) fn has_subscriber() -> bool {
    #[cfg(feature = "tracing")]
    return tracing::event_enabled!(target: "phaseloop", tracing::Level::TRACE);
    #[cfg(not(feature = "tracing"))]
    false
}
