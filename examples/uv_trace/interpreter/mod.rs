//! The scenario language, with a task for each handle.
//!
//! The turn, the phase, aliveness and the state of each handle are all asked of the loop.

mod subject;
mod syntax;
mod writer;

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead};
use std::rc::Rc;
use std::{fmt, thread};

use phaseloop::{Loop, Phase, inspect, time};

use subject::{Kind, Subject};
use syntax::{Problem, Statement, When, Word, duration, problem};

/// The C interpreter's limits, so that the two refuse the same scenarios.
const MOST_HANDLES: usize = 64;
const MOST_RULES: usize = 1024;

/// Why a scenario could not go on.
#[derive(Debug)]
pub(crate) struct Error {
    line: usize,
    problem: Problem,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.problem)
    }
}

/// Runs `scenario` on a new loop, and gives each line of its trace to `print` as it happens.
pub(crate) fn interpret(
    scenario: impl BufRead,
    print: impl Fn(&[u8]) -> io::Result<()> + 'static,
) -> Result<(), Error> {
    let event_loop = Loop::new().map_err(|error| Error { line: 1, problem: error.into() })?;
    let interpreter = Rc::new(Interpreter {
        subjects: RefCell::default(),
        rules: RefCell::default(),
        print: Box::new(print),
        failure: RefCell::default(),
        is_over: Cell::new(false),
    });
    for (line, text) in (1..).zip(scenario.split(b'\n')) {
        interpreter.attempt(line, || interpreter.execute(&event_loop, line, &text?));
        if interpreter.is_over.get() {
            break;
        }
    }
    // Dropping the loop closes what is left, which is no part of the trace.
    interpreter.is_over.set(true);
    interpreter.failure.take().map_or(Ok(()), Err)
}

type Print = dyn Fn(&[u8]) -> io::Result<()>;

struct Interpreter {
    subjects: RefCell<Vec<Rc<Subject>>>,
    rules: RefCell<Vec<Rule>>,
    print: Box<Print>,
    failure: RefCell<Option<Error>>,
    is_over: Cell<bool>,
}

struct Rule {
    line: usize,
    subject: Rc<Subject>,
    when: When,
    /// Read only as they run, since they may name handles that are declared later.
    actions: Vec<u8>,
}

impl Interpreter {
    /// Takes one step, unless the scenario is over. A failure ends it, and is blamed on `line`.
    fn attempt(&self, line: usize, step: impl FnOnce() -> Result<(), Problem>) {
        if !self.is_over.get()
            && let Err(problem) = step()
        {
            self.failure.replace(Some(Error { line, problem }));
            self.is_over.set(true);
            phaseloop::stop();
        }
    }

    fn execute(
        self: &Rc<Self>,
        event_loop: &Loop,
        line: usize,
        text: &[u8],
    ) -> Result<(), Problem> {
        match Statement::parse(text)? {
            Statement::Blank => Ok(()),
            Statement::Declare(kind, names) => {
                names.into_iter().try_for_each(|name| self.declare(line, kind, name))
            }
            Statement::On { name, when, actions } => {
                let (subject, mut rules) = (self.find(name)?, self.rules.borrow_mut());
                if rules.len() == MOST_RULES {
                    return Err(problem("too many rules for", name));
                }
                rules.push(Rule { line, subject, when, actions: actions.to_vec() });
                Ok(())
            }
            Statement::Do(actions) => self.perform(actions),
            Statement::Run(name, mode) => {
                let more = format!("more={}", u8::from(event_loop.run(mode)));
                self.attempt(line, || self.trace(&[b"ran", name, more.as_bytes()]));
                Ok(())
            }
        }
    }

    fn declare(self: &Rc<Self>, line: usize, kind: Kind, name: &[u8]) -> Result<(), Problem> {
        if self.subjects.borrow().len() == MOST_HANDLES {
            return Err(problem("too many handles", Some(name)));
        }
        if self.find(Some(name)).is_ok() {
            return Err(problem("declared twice", Some(name)));
        }
        let subject = Rc::new(Subject::open(kind, name)?);
        self.subjects.borrow_mut().push(subject.clone());
        // Only the handle may keep the loop alive, as in libuv.
        phaseloop::spawn(self.clone().follow(line, subject)).unref();
        Ok(())
    }

    /// A handle's task. `line` is where the handle was declared.
    async fn follow(self: Rc<Self>, line: usize, subject: Rc<Subject>) {
        let mut ticks = 0;
        while subject.tick().await {
            ticks += 1;
            let count = ticks.to_string();
            self.attempt(line, || self.trace(&[b"tick", &subject.name, count.as_bytes()]));
            self.run_rules(&subject, |when| when == When::EveryTick || when == When::Tick(ticks));
        }
        let result = subject.closed().await;
        self.attempt(line, || {
            result?;
            self.trace(&[b"closed", &subject.name])
        });
        self.run_rules(&subject, |when| when == When::Close);
    }

    fn run_rules(&self, subject: &Rc<Subject>, applies: impl Fn(When) -> bool) {
        for rule in self.rules.borrow().iter() {
            if Rc::ptr_eq(&rule.subject, subject) && applies(rule.when) {
                self.attempt(rule.line, || self.perform(&rule.actions));
            }
        }
    }

    fn perform(&self, actions: &[u8]) -> Result<(), Problem> {
        syntax::actions(actions).try_for_each(|(verb, operands)| self.act(verb, operands))
    }

    fn act(&self, verb: &[u8], [first, second, third]: [Word<'_>; 3]) -> Result<(), Problem> {
        match verb {
            b"stoploop" => phaseloop::stop(),
            b"updatetime" => time::update_turn_time(),
            b"busy" => thread::sleep(duration(first)?),
            b"alive" => self.trace(&[b"alive", if phaseloop::is_alive() { b"1" } else { b"0" }])?,
            b"walk" => self.walk()?,
            _ => {
                if let Some(event) = self.find(first)?.act(verb, [second, third])? {
                    self.trace(&[&event])?;
                }
            }
        }
        Ok(())
    }

    fn walk(&self) -> Result<(), Problem> {
        let subjects = self.subjects.borrow();
        let mut words = vec![&b"walk"[..]];
        for handle in inspect::handles() {
            let subject = subjects.iter().find(|subject| subject.id == handle.id);
            words.push(subject.map_or(handle.kind.as_bytes(), |subject| &subject.name));
        }
        self.trace(&words)
    }

    fn find(&self, name: Word<'_>) -> Result<Rc<Subject>, Problem> {
        let subjects = self.subjects.borrow();
        let subject = subjects.iter().find(|subject| Some(&subject.name[..]) == name);
        subject.cloned().ok_or_else(|| problem("unknown handle", name))
    }

    fn trace(&self, words: &[&[u8]]) -> Result<(), Problem> {
        let phase = Phase::current().map_or("main", Phase::name);
        let place = format!("{} {phase} ", phaseloop::turn());
        Ok((self.print)(&[place.as_bytes(), &words.join(&b' '), b"\n"].concat())?)
    }
}
