//! Who waits for whom.
//!
//! A handle's close waits for the *scopes* of its member tasks. A scope is a task together with the
//! closes that the task began, and is *settled* when all of them have ended. Those closes can have
//! members of their own, so the whole is a tree, and a close waits for all that is nested in it.
//!
//! Every wait has this one shape. A drain is a member of its handle, a group's tasks are members of
//! the group, and closing a `JoinHandle` makes its task the member of a handle made for the purpose.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use super::{JoinHandle, Life, Link};
use crate::id::Site;
use crate::task::{Parent, Role, Task};

#[derive(Default)]
pub(super) struct Scope {
    serial: u64,
    pub(super) role: Role,
    /// Until it ends.
    task: RefCell<Option<Task>>,
    closes: RefCell<BTreeMap<u64, Link>>,
    member_of: RefCell<Vec<Link>>,
    /// The close whose result a panic of the task becomes.
    pub(super) parent_close: RefCell<Option<Link>>,
    /// Whether a deadline has passed, so that every later close of this scope is aborted.
    pub(super) is_forced: Cell<bool>,
    is_timed_out: Cell<bool>,
}

#[derive(Default)]
pub(super) struct Members {
    /// Each with the number of its futures that await this handle's close. While it has any, it cannot
    /// be waited for.
    all: RefCell<BTreeMap<u64, (Rc<Scope>, usize)>>,
    awaiting_us: Cell<usize>,
}

loop_local! {
    static IS_DROPPING_AS_FAILED: Cell<bool> = Cell::new(false);
}

/// Drops `value` as a panic would, so that a stream inside it tells its peer of the failure.
pub fn drop_as_failed<T>(value: T) {
    IS_DROPPING_AS_FAILED.during(true, || drop(value));
}

/// Whether the running code is being unwound by a panic, cancelled by a deadline, or called by
/// [`drop_as_failed`].
pub fn is_failing() -> bool {
    let is_late = |scope: Rc<Scope>| scope.is_forced.get() || scope.is_timed_out.get();
    std::thread::panicking()
        || IS_DROPPING_AS_FAILED.get()
        || Task::current().and_then(|it| Scope::existing(&it)).is_some_and(is_late)
}

impl Scope {
    pub(super) fn of(task: &Task) -> Rc<Self> {
        task.extras().parent.get_or_init(|| {
            let running = (!task.is_done()).then(|| task.clone());
            Rc::new(Self {
                serial: task.serial,
                role: task.role(),
                task: running.into(),
                ..Self::default()
            })
        });
        Self::existing(task).expect("only a scope is ever a parent")
    }

    fn existing(task: &Task) -> Option<Rc<Self>> {
        (task.parent()?.clone() as Rc<dyn Any>).downcast().ok()
    }

    /// The scope of the task being polled, if anybody could ever wait for it.
    pub(super) fn current() -> Option<Rc<Self>> {
        let task = Task::current()?;
        let can_be_closed = task.is_joinable() && task.role() != Role::Root;
        if can_be_closed { Some(Self::of(&task)) } else { Self::existing(&task) }
    }

    pub(super) fn add_close(self: &Rc<Self>, close: &Link) {
        self.closes.borrow_mut().insert(close.id().serial, close.clone());
        close.extras().close.began_in.replace(Some(self.clone()));
    }

    pub(super) fn close_finished(&self, close: &Link) {
        self.closes.borrow_mut().remove(&close.id().serial);
        self.leave_if_settled();
    }

    fn is_settled(&self) -> bool {
        self.task.borrow().is_none() && self.closes.borrow().is_empty()
    }

    fn leave_if_settled(&self) {
        for link in if self.is_settled() { self.member_of.take() } else { Vec::new() } {
            link.extras().members.set_waits(self.serial, |_| 0);
            link.extras().members.all.borrow_mut().remove(&self.serial);
            link.kind().inspect(|kind| kind.task_left());
            link.advance();
        }
    }

    pub(super) fn task(&self) -> Option<Task> {
        self.task.borrow().clone()
    }

    pub(super) fn closes(&self) -> Vec<Link> {
        self.closes.borrow().values().cloned().collect()
    }
}

impl Parent for Scope {
    fn task_ended(&self) {
        drop(self.task.take());
        self.leave_if_settled();
    }

    fn take_failure(&self, panic: io::Error) -> Result<(), io::Error> {
        let close = self.parent_close.borrow().clone().filter(|link| link.life() != Life::Closed);
        let Some(close) = close else { return Err(panic) };
        close.fail(panic);
        Ok(())
    }
}

impl Members {
    fn set_waits(&self, serial: u64, change: impl FnOnce(usize) -> usize) {
        if let Some((_, waits)) = self.all.borrow_mut().get_mut(&serial) {
            let before = std::mem::replace(waits, change(*waits));
            self.awaiting_us
                .update(|count| count + usize::from(*waits > 0) - usize::from(before > 0));
        }
    }
}

impl Link {
    /// Spawns a task that this handle's close waits for, with the closes that the task starts.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, site: Site, future: F) -> JoinHandle<F::Output> {
        let task = self.spawn_member(Role::Spawned, site, future);
        task.set_ref(self.wants_referenced_tasks());
        task
    }

    /// [`spawn`](Self::spawn), for a task that is part of the handle: unlisted and unreferenced.
    pub fn spawn_internal<F: Future + 'static>(&self, future: F) -> JoinHandle<F::Output> {
        self.spawn_member(Role::Internal, self.site(), future)
    }

    /// Cancels the tasks that were spawned through this link.
    pub fn cancel_tasks(&self) {
        self.tasks().iter().for_each(Task::cancel);
    }

    /// [`cancel_tasks`](Self::cancel_tasks), because their time is up. See [`is_failing`].
    pub fn time_out_tasks(&self) {
        self.tasks().iter().for_each(|task| Scope::of(task).is_timed_out.set(true));
        self.cancel_tasks();
    }

    /// How many of those are running, or still closing what they dropped.
    pub fn task_count(&self) -> usize {
        self.extras_if_any().map_or(0, |extras| extras.members.all.borrow().len())
    }

    #[track_caller]
    pub(super) fn spawn_member<F: Future + 'static>(
        &self,
        role: Role,
        site: Site,
        future: F,
    ) -> JoinHandle<F::Output> {
        let task = JoinHandle::spawn(role, site, future);
        self.add_member(&Scope::of(&task.local_task()));
        task
    }

    pub(super) fn add_member(&self, scope: &Rc<Scope>) {
        let mut member_of = scope.member_of.borrow_mut();
        if !scope.is_settled() && member_of.iter().all(|link| link.id() != self.id()) {
            member_of.push(self.clone());
            self.extras().members.all.borrow_mut().insert(scope.serial, (scope.clone(), 0));
        }
    }

    pub(super) fn waits_for_members(&self) -> bool {
        self.extras_if_any().is_some_and(|it| self.task_count() > it.members.awaiting_us.get())
    }

    /// The members that the close waits for, oldest first.
    pub(super) fn members(&self) -> Vec<Rc<Scope>> {
        let all = self.extras().members.all.borrow();
        all.values().filter(|(_, waits)| *waits == 0).map(|(scope, _)| scope.clone()).collect()
    }

    pub(super) fn tasks(&self) -> Vec<Task> {
        self.extras().members.all.borrow().values().filter_map(|(scope, _)| scope.task()).collect()
    }

    /// The serial number of the member of this handle that `scope` is, or is nested in.
    ///
    /// A nest can be deep above, or wide below. Searching both ways by turns costs only as much as the
    /// shorter does.
    pub(super) fn member_above(&self, scope: &Rc<Scope>) -> Option<u64> {
        let members = self.extras_if_any()?.members.all.borrow();
        let (mut above, mut unsearched) = (vec![scope.clone()], members.values());
        let (mut below, mut member) = (Vec::new(), 0);
        loop {
            let up = above.pop()?;
            if members.contains_key(&up.serial) {
                return Some(up.serial);
            }
            let closes = up.member_of.borrow();
            above.extend(
                closes.iter().filter_map(|link| link.extras().close.began_in.borrow().clone()),
            );

            let down: Rc<Scope> = match below.pop() {
                Some(nested) => nested,
                None => unsearched
                    .next()
                    .map(|(next, _)| next.clone())
                    .inspect(|it| member = it.serial)?,
            };
            if down.serial == scope.serial {
                return Some(member);
            }
            for link in down.closes.borrow().values() {
                below.extend(link.extras().members.all.borrow().values().map(|(it, _)| it.clone()));
            }
        }
    }

    /// The task being polled awaits this close, so the close must not wait for that task. Gives the
    /// serial number of the member that this concerns.
    pub(super) fn stop_waiting_for_current_task(&self) -> Option<u64> {
        let member = self.member_above(&Scope::existing(&Task::current()?)?)?;
        self.extras().members.set_waits(member, |waits| waits + 1);
        self.advance();
        Some(member)
    }

    /// That member has given up a wait. After its last, it is waited for again, and a deadline that has
    /// passed meanwhile applies to it.
    pub(super) fn wait_again_for(&self, member: u64) {
        if self.life() < Life::Queued {
            self.extras().members.set_waits(member, |waits| waits - 1);
            if self.is_forced() {
                self.force_members();
            }
        }
    }

    pub(super) fn dismiss_members(&self) {
        for (member, _) in self.extras().members.all.take().into_values() {
            member.member_of.borrow_mut().retain(|link| link.id() != self.id());
        }
    }
}
