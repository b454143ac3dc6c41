//! Who waits for whom.
//!
//! A handle's close waits for the *scopes* of its member tasks. A scope is a task together with the
//! closes that the task began, and is *settled* when all of them have ended. Those closes can have
//! members of their own, so the whole is a tree, and a close waits for all that is nested in it.
//!
//! Every wait has this one shape. A drain is a member of its handle, a group's tasks are members of
//! the group, and closing a `JoinHandle` makes its task the member of a handle made for the purpose.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;

use super::{Cause, Drain, Kind, Life, Link, Patience, internal};
use crate::raw::Site;
use crate::state::state;
use crate::task::{JoinHandle, Role, Task};

pub(crate) struct Scope {
    serial: u64,
    role: Role,
    /// Until it ends.
    task: RefCell<Option<Task>>,
    closes: RefCell<BTreeMap<u64, Link>>,
    member_of: RefCell<Vec<Link>>,
    /// The close whose result a panic of the task becomes.
    heir: RefCell<Option<Link>>,
    forced: Cell<bool>,
    overdue: Cell<bool>,
}

/// Whether the running code is being unwound by a panic, or cancelled by a deadline.
pub fn is_failing() -> bool {
    let is_overdue =
        |task: Task| task.scope().is_some_and(|it| it.forced.get() || it.overdue.get());
    std::thread::panicking() || state().tasks.current().is_some_and(is_overdue)
}

#[derive(Default)]
pub(super) struct Members {
    awaited: RefCell<BTreeMap<u64, Rc<Scope>>>,
    /// Those that await this handle's close, and so cannot be waited for.
    excused: RefCell<BTreeMap<u64, Excused>>,
}

struct Excused {
    member: Rc<Scope>,
    /// How many futures under it await the close.
    waits: usize,
}

impl Scope {
    pub(crate) fn of(task: &Task) -> Rc<Self> {
        let scope = task.extras().scope.get_or_init(|| {
            Rc::new(Self {
                serial: task.serial(),
                role: task.role(),
                task: RefCell::new((!task.is_done()).then(|| task.clone())),
                closes: RefCell::default(),
                member_of: RefCell::default(),
                heir: RefCell::default(),
                forced: Cell::new(false),
                overdue: Cell::new(false),
            })
        });
        scope.clone()
    }

    /// The scope of the task being polled, if anybody could ever wait for it.
    pub(super) fn current() -> Option<Rc<Self>> {
        let task = state().tasks.current()?;
        let can_be_closed = task.is_joinable() && task.role() != Role::Root;
        (can_be_closed || task.scope().is_some()).then(|| Self::of(&task))
    }

    /// The handle that stands for this task's own close.
    pub(crate) fn watcher(&self, task: &Task) -> Link {
        self.heir().filter(|link| link.life() < Life::Queued).unwrap_or_else(|| {
            let link = internal(|| state().handles.open("task", task.site(), |_| TaskClose));
            self.set_heir(&link);
            link
        })
    }

    pub(crate) fn heir(&self) -> Option<Link> {
        self.heir.borrow().clone().filter(|link| link.life() != Life::Closed)
    }

    pub(super) fn set_heir(&self, link: &Link) {
        self.heir.replace(Some(link.clone()));
    }

    pub(super) fn adopt(self: &Rc<Self>, close: &Link) {
        self.closes.borrow_mut().insert(close.serial(), close.clone());
        close.ties().close.began_in.replace(Some(self.clone()));
    }

    pub(super) fn close_finished(&self, close: &Link) {
        self.closes.borrow_mut().remove(&close.serial());
        self.leave_if_settled();
    }

    pub(crate) fn task_ended(&self) {
        drop(self.task.take());
        self.leave_if_settled();
    }

    fn is_settled(&self) -> bool {
        self.task.borrow().is_none() && self.closes.borrow().is_empty()
    }

    fn leave_if_settled(&self) {
        if self.is_settled() {
            for link in self.member_of.take() {
                let members = &link.ties().members;
                members.awaited.borrow_mut().remove(&self.serial);
                members.excused.borrow_mut().remove(&self.serial);
                link.kind().inspect(|kind| kind.task_left());
                link.advance();
            }
        }
    }

    pub(super) fn task(&self) -> Option<Task> {
        self.task.borrow().clone()
    }

    pub(super) fn is_users(&self) -> bool {
        self.role.is_users()
    }

    pub(super) fn is_forced(&self) -> bool {
        self.forced.get()
    }

    /// Has every later close of this scope aborted.
    pub(super) fn force(&self) {
        self.forced.set(true);
    }

    pub(super) fn closes(&self) -> Vec<Link> {
        self.closes.borrow().values().cloned().collect()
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
        self.each_task(|task| state().tasks.cancel(task));
    }

    /// [`cancel_tasks`](Self::cancel_tasks), because their time is up. See [`is_failing`].
    pub fn time_out_tasks(&self) {
        self.each_task(|task| Scope::of(task).overdue.set(true));
        self.cancel_tasks();
    }

    /// How many of those are running, or still closing what they dropped.
    pub fn task_count(&self) -> usize {
        let count =
            |members: &Members| members.awaited.borrow().len() + members.excused.borrow().len();
        self.ties_if_any().map_or(0, |ties| count(&ties.members))
    }

    #[track_caller]
    pub(super) fn spawn_member<F: Future + 'static>(
        &self,
        role: Role,
        site: Site,
        future: F,
    ) -> JoinHandle<F::Output> {
        let task = JoinHandle::spawn(role, site, future);
        self.wait_for(&Scope::of(&task.local_task()));
        task
    }

    pub(crate) fn wait_for(&self, scope: &Rc<Scope>) {
        let mut member_of = scope.member_of.borrow_mut();
        if !scope.is_settled() && member_of.iter().all(|link| link.serial() != self.serial()) {
            member_of.push(self.clone());
            self.ties().members.awaited.borrow_mut().insert(scope.serial, scope.clone());
        }
    }

    pub(super) fn waits_for_members(&self) -> bool {
        self.ties_if_any().is_some_and(|ties| !ties.members.awaited.borrow().is_empty())
    }

    /// The members that the close waits for, oldest first.
    pub(super) fn members(&self) -> Vec<Rc<Scope>> {
        let list = |members: &Members| members.awaited.borrow().values().cloned().collect();
        self.ties_if_any().map_or_else(Vec::new, |ties| list(&ties.members))
    }

    pub(super) fn each_task(&self, mut visit: impl FnMut(&Task)) {
        let mut scopes = self.members();
        scopes.extend(self.ties().members.excused.borrow().values().map(|it| it.member.clone()));
        scopes.iter().filter_map(|scope| scope.task()).for_each(|task| visit(&task));
    }

    /// The member of this handle that `scope` is, or is nested in.
    pub(super) fn member_above(&self, scope: &Rc<Scope>) -> Option<Rc<Scope>> {
        let members = &self.ties_if_any()?.members;
        let (awaited, excused) = (members.awaited.borrow(), members.excused.borrow());
        // Spares a deep nest of `on_close` bodies a walk to the top from every level.
        let is_bare =
            |member: &Rc<Scope>| member.closes.borrow().is_empty() && member.serial != scope.serial;
        if awaited.len() <= 1 && excused.is_empty() && awaited.values().all(is_bare) {
            return None;
        }
        let mut above = vec![scope.clone()];
        while let Some(scope) = above.pop() {
            if awaited.contains_key(&scope.serial) || excused.contains_key(&scope.serial) {
                return Some(scope);
            }
            let closes = scope.member_of.borrow();
            above.extend(
                closes.iter().filter_map(|link| link.ties().close.began_in.borrow().clone()),
            );
        }
        None
    }

    /// The task being polled awaits this close, so the close must not wait for that task.
    /// Gives the serial number of the member that this excuses.
    pub(super) fn excuse_current_task(&self) -> Option<u64> {
        let member = self.member_above(state().tasks.current()?.scope()?)?;
        let (members, serial) = (&self.ties().members, member.serial);
        members.awaited.borrow_mut().remove(&serial);
        let excused = Excused { member, waits: 0 };
        members.excused.borrow_mut().entry(serial).or_insert(excused).waits += 1;
        self.advance();
        Some(serial)
    }

    /// An excused member has given up a wait. After its last, it is waited for again, and a deadline
    /// that has passed meanwhile applies to it.
    pub(super) fn recall(&self, serial: u64) {
        let members = &self.ties().members;
        let mut all_excused = members.excused.borrow_mut();
        let Entry::Occupied(mut excused) = all_excused.entry(serial) else { return };
        excused.get_mut().waits -= 1;
        if excused.get().waits == 0 && self.life() < Life::Queued {
            members.awaited.borrow_mut().insert(serial, excused.remove().member);
            drop(all_excused);
            if self.is_forced() {
                self.force_members();
            }
        }
    }

    pub(super) fn dismiss_members(&self) {
        for Excused { member, .. } in self.ties().members.excused.take().into_values() {
            member.member_of.borrow_mut().retain(|link| link.serial() != self.serial());
        }
    }
}

/// The kind behind a `JoinHandle`'s `close` and `closed`.
struct TaskClose;

impl Kind for TaskClose {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        Drain::DONE
    }

    fn patience(&self) -> Patience {
        Patience::Unlimited
    }
}
