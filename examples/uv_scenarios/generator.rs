//! Random scenarios that cannot flake or hang. That holds by construction: there is no model of the
//! loop here, which could share a mistake with it.
//!
//! A scenario is a few episodes, each with handles and rules of its own.
//!
//! | Danger | Why it cannot happen |
//! |---|---|
//! | A timer races the machine | A `busy` follows each start and each repeat, before the clock is next read |
//! | Two descriptors race | An episode sends either to its asyncs or to one poll handle |
//! | Poll blocks for ever | A *pacer*, which no random action touches, gives each turn a reason not to |
//! | A run never ends | The pacer stops the loop every few turns |
//!
//! Poll does block in a *nap*, which comes before an episode has any rules.

use std::ops::RangeInclusive;

use fastrand::Rng;

/// In milliseconds.
const LONGEST_TIMEOUT: u32 = 3;
/// The faces of the die that chooses an action.
const ACTIONS: u8 = 32;
const MOST_RUNS: usize = 5;
const MOST_TURNS_IN_A_RUN: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Timer,
    Idle,
    Prepare,
    Check,
    Async,
    Poll,
    Writer,
}

const KINDS: [(Kind, &str); 7] = [
    (Kind::Timer, "timer"),
    (Kind::Idle, "idle"),
    (Kind::Prepare, "prepare"),
    (Kind::Check, "check"),
    (Kind::Async, "async"),
    (Kind::Poll, "poll"),
    (Kind::Writer, "writer"),
];

#[derive(Clone)]
struct Handle {
    name: String,
    kind: Kind,
    /// Whether `send` may name it.
    receives: bool,
    /// Whether it may have a repeat that comes due.
    repeats: bool,
}

/// The scenario for `seed`.
pub(crate) fn scenario(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut lines = vec![format!("# Generated from seed {seed}.")];
    let episodes = rng.u8(1..=3);
    for number in 1..=episodes {
        let tag = char::from(b'a' + number - 1);
        let habits = [(); 3].map(|()| rng.u8(..ACTIONS) >> rng.u8(..3));
        let (cast, crew) = Default::default();
        let mut episode = Episode { rng: &mut rng, lines: &mut lines, tag, habits, cast, crew };
        episode.declare_cast();
        if episode.rng.u8(..3) == 0 {
            episode.nap();
        }
        episode.play();
        if number < episodes || episode.rng.bool() {
            episode.close_all();
        }
    }
    lines.join("\n") + "\n"
}

struct Episode<'a> {
    rng: &'a mut Rng,
    lines: &'a mut Vec<String>,
    /// Ends the name of each of its handles.
    tag: char,
    /// Faces of the die that come up often, so that rare actions meet each other.
    habits: [u8; 3],
    /// The handles that random actions may name.
    cast: Vec<Handle>,
    /// The others.
    crew: Vec<String>,
}

impl Episode<'_> {
    fn declare_cast(&mut self) {
        // Few kinds make for many meetings within a phase, and many kinds for meetings across them.
        let mut kinds = KINDS;
        self.rng.shuffle(&mut kinds);
        let kinds = match self.rng.u8(..5) {
            // The order of timers is the only witness to when the loop reads its clock.
            0 => &KINDS[..1],
            _ => &kinds[..self.rng.usize(1..=kinds.len())],
        };
        for number in 0..kinds.len() + self.rng.usize(1..=6) {
            let (kind, keyword) = kinds.get(number).copied().unwrap_or_else(|| self.pick(kinds));
            let name = format!("{keyword}{number}{}", self.tag);
            self.lines.push(format!("{keyword} {name}"));
            let receives = match kind {
                Kind::Async => !self.sends_to(Kind::Poll),
                Kind::Poll => !self.sends_to(Kind::Poll) && !self.sends_to(Kind::Async),
                _ => kind == Kind::Writer,
            };
            let repeats = kind == Kind::Timer && self.rng.u8(..3) == 0;
            if repeats {
                self.lines.push(format!("on {name} *: busy {LONGEST_TIMEOUT}"));
            }
            self.cast.push(Handle { name, kind, receives, repeats });
        }
    }

    fn sends_to(&self, kind: Kind) -> bool {
        self.cast.iter().any(|handle| handle.kind == kind && handle.receives)
    }

    fn declare_crew(&mut self, keyword: &str, role: &str) -> String {
        let name = format!("{role}-{}", self.tag);
        self.lines.push(format!("{keyword} {name}"));
        self.crew.push(name.clone());
        name
    }

    /// Stirs the handles up, lets them settle, and has poll wait for the only finite timer.
    fn nap(&mut self) {
        let alarm = self.declare_crew("timer", "alarm");
        let lull = self.declare_crew("prepare", "lull");
        let stir = self.actions(2..=8);
        let restless = self.cast.iter().filter(|it| matches!(it.kind, Kind::Idle | Kind::Timer));
        let calm: String = restless.map(|handle| format!("stop {}; ", handle.name)).collect();
        let (timeout, mode) = (self.rng.u32(1..=LONGEST_TIMEOUT), self.pick(&["default", "once"]));
        self.lines.extend([
            format!("do {stir}"),
            format!("do {calm}start {alarm} never"),
            // A `stoploop` can use up the first, and one from a late close the second.
            "run nowait\nrun nowait\nrun nowait".to_owned(),
            format!("on {lull} 1: start {alarm} {timeout}"),
            format!("on {alarm} 1: stop {lull}; stoploop"),
            format!("do start {lull}"),
            format!("run {mode}"),
        ]);
    }

    fn play(&mut self) {
        let modes = self.declare_pacer();
        let opening = self
            .cast
            .clone()
            .into_iter()
            .filter_map(|handle| (self.rng.u8(..4) > 0).then(|| self.rouse(&handle)));
        let opening = with_busy(opening.collect());
        self.lines.push(format!("do {opening}"));
        for run in 0..self.rng.usize(1..=MOST_RUNS) {
            for _ in 0..self.rng.usize(if run == 0 { 2..=2 * self.cast.len() } else { 0..=2 }) {
                let name = self.pick_handle().name;
                let when = self.pick(&["1", "1", "1", "2", "2", "3", "5", "*", "*", "close"]);
                let actions = self.actions(1..=4);
                self.lines.push(format!("on {name} {when}: {actions}"));
            }
            let (actions, mode) = (self.actions(0..=4), self.pick(modes));
            self.lines.push(format!("do {actions}"));
            if self.rng.u8(..6) == 0 {
                self.run_while_dead(mode);
            }
            self.lines.push(format!("run {mode}"));
        }
    }

    /// Chance alone seldom leaves a loop dead while it has started handles.
    fn run_while_dead(&mut self, mode: &str) {
        let on_each = |verb| -> String {
            self.cast.iter().map(|handle| format!("{verb} {}; ", handle.name)).collect()
        };
        let (unrefs, refs) = (on_each("unref"), on_each("ref"));
        let (last, actions) = (self.pick(&["alive", "stoploop"]), self.actions(1..=3));
        self.lines.extend([
            format!("do {unrefs}{last}"),
            format!("run {mode}"),
            format!("do {refs}{actions}"),
        ]);
    }

    /// Gives the run modes that are safe with it. Its handles are unreferenced, so that aliveness is
    /// left to chance.
    fn declare_pacer(&mut self) -> &'static [&'static str] {
        let (keyword, verb) = match self.rng.u8(..6) {
            0 => return &["nowait"],
            1 => ("idle", "start"),
            2 => ("writer", "send"),
            3 if !self.sends_to(Kind::Poll) => ("async", "send"),
            _ => ("timer", "start"),
        };
        let pacer = self.declare_crew("prepare", "pacer");
        let beat = self.declare_crew(keyword, "beat");
        let timeout = if keyword == "timer" { " 0" } else { "" };
        self.lines.push(format!("on {pacer} *: {verb} {beat}{timeout}"));
        for run in 1..=2 * MOST_RUNS {
            self.lines.push(format!("on {pacer} {}: stoploop", run * MOST_TURNS_IN_A_RUN));
        }
        self.lines.push(format!("do start {pacer}; unref {pacer}; unref {beat}"));
        &["default", "default", "once", "nowait"]
    }

    fn close_all(&mut self) {
        let names = self.cast.iter().map(|handle| &handle.name).chain(&self.crew);
        let mut closes: Vec<_> = names.map(|name| format!("close {name}")).collect();
        self.rng.shuffle(&mut closes);
        self.lines.extend([format!("do {}", closes.join("; ")), "run default".to_owned()]);
    }

    fn actions(&mut self, count: RangeInclusive<usize>) -> String {
        with_busy((0..self.rng.usize(count)).map(|_| self.action()).collect())
    }

    fn action(&mut self) -> Action {
        let handle = self.pick_handle();
        let on_it = |verb| Action::instant(format!("{verb} {}", handle.name));
        let habit = self.habits.get(self.rng.usize(..8)).copied();
        match (habit.unwrap_or_else(|| self.rng.u8(..ACTIONS)), handle.kind) {
            (0, _) => Action::instant("stoploop"),
            (1, _) => Action::instant("updatetime"),
            (2, _) => Action::instant("walk"),
            (3..=5, _) => Action::instant("alive"),
            (6..=8, _) => on_it("query"),
            (9..=10, _) => on_it("close"),
            (11..=13, _) => on_it("unref"),
            (14, _) => on_it("ref"),
            (15..=19, kind) if !matches!(kind, Kind::Async | Kind::Writer) => on_it("stop"),
            (20..=21, Kind::Timer) => Action {
                due_in: if handle.repeats { LONGEST_TIMEOUT } else { 0 },
                ..on_it("again")
            },
            (22, Kind::Timer) => {
                Action::instant(format!("repeat {} {}", handle.name, self.repeat(&handle)))
            }
            _ => self.rouse(&handle),
        }
    }

    /// An action that leads towards a tick, if the handle may have any.
    fn rouse(&mut self, handle: &Handle) -> Action {
        let name = &handle.name;
        Action::instant(match handle.kind {
            Kind::Timer => {
                let (timeout, due_in) = self.timeout();
                let text = format!("start {name} {timeout} {}", self.repeat(handle));
                return Action { text, due_in };
            }
            Kind::Poll if handle.receives => match self.rng.u8(..3) {
                0 => format!("start {name}"),
                1 => format!("send {name}"),
                _ => format!("start {name}; send {name}"),
            },
            _ if handle.receives => format!("send {name}"),
            Kind::Async => format!("ref {name}"),
            _ => format!("start {name}"),
        })
    }

    fn timeout(&mut self) -> (String, u32) {
        let millis = match self.rng.u8(..8) {
            0 => return ("never".to_owned(), 0),
            1..=4 => 0,
            _ => self.rng.u32(1..=LONGEST_TIMEOUT),
        };
        (millis.to_string(), millis)
    }

    fn repeat(&mut self, timer: &Handle) -> String {
        if timer.repeats {
            self.rng.u32(..=LONGEST_TIMEOUT).to_string()
        } else {
            self.pick(&["0", "0", "0", "never"]).to_owned()
        }
    }

    fn pick_handle(&mut self) -> Handle {
        self.cast[self.rng.usize(..self.cast.len())].clone()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

struct Action {
    text: String,
    /// How many milliseconds must pass for the timer that it starts to be due.
    due_in: u32,
}

impl Action {
    fn instant(text: impl Into<String>) -> Self {
        Self { text: text.into(), due_in: 0 }
    }
}

/// Joins `actions`, with a `busy` wherever the clock could be read before a timer is due.
fn with_busy(actions: Vec<Action>) -> String {
    let mut texts = Vec::new();
    for stretch in actions.chunk_by(|_, next| next.text != "updatetime") {
        texts.extend(stretch.iter().map(|action| action.text.clone()));
        let longest = stretch.iter().map(|action| action.due_in).max().filter(|millis| *millis > 0);
        texts.extend(longest.map(|millis| format!("busy {millis}")));
    }
    texts.join("; ")
}
