//! The loop's side of watching a tree: it waits for the kernel and for the reader, and has the pool do
//! the rest. A tree has an inotify instance of its own, so a slow reader leaves events in the kernel.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use futures_channel::oneshot::Sender;
use phaseloop_executor::JoinHandle;
use phaseloop_executor::raw::{Job, JobClass, spawn_internal};

use super::event::{FsEvent, Skip};
use super::inbox::Inbox;
use super::inotify;
use super::tree::{State, Tree};
use crate::eviction::making_room;
use crate::reactor::{Direction, Source};

pub(super) struct TreeWatch {
    inbox: Rc<Inbox>,
    source: Rc<Source>,
    /// Only jobs lock it.
    tree: Arc<Mutex<Option<Tree>>>,
    task: Cell<Option<JoinHandle<()>>>,
}

impl TreeWatch {
    /// `started` hears once every folder is watched.
    pub(super) fn start(
        inbox: Rc<Inbox>,
        skip: Skip,
        started: Sender<io::Result<()>>,
    ) -> io::Result<Rc<Self>> {
        let (source, (tree, task)) = (Source::new(inotify::open()?), Default::default());
        let watch = Rc::new(Self { inbox, source, tree, task });
        let this = watch.clone();
        watch.task.set(Some(spawn_internal(async move {
            let scanned = this.scan(skip).await;
            if scanned.is_ok() & started.send(scanned).is_ok() {
                this.forward().await.unwrap_or_else(|error| this.inbox.push(Err(error)));
            }
            this.inbox.end();
        })));
        Ok(watch)
    }

    /// A folder that we may not read is reported, but does not stop it.
    async fn scan(&self, skip: Skip) -> io::Result<()> {
        let instance = making_room(|| self.source.with_fd(|fd| fd.try_clone_to_owned()))?;
        let (shown, absolute) = (self.inbox.path.clone(), std::path::absolute(&self.inbox.path)?);
        let make =
            |slot: &mut _| Tree::new(instance, shown, absolute, skip).map(|it| *slot = Some(it));
        self.on_pool(make).await??;
        let mut state = State::Scanning;
        while state == State::Scanning {
            let events;
            (events, state) = self.step().await?;
            for event in events {
                match event {
                    Err(error) if error.kind() != io::ErrorKind::PermissionDenied => {
                        return Err(error);
                    }
                    event => self.inbox.push(event),
                }
            }
        }
        Ok(())
    }

    async fn forward(&self) -> io::Result<()> {
        let is_readable = || match self.source.ready_now()?.has(Direction::Read) {
            true => Ok(()),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        let mut state = State::Idle;
        while state != State::Ended {
            if state == State::Idle {
                poll_fn(|cx| self.source.poll_io(cx, Direction::Read, is_readable)).await?;
            }
            poll_fn(|cx| self.inbox.poll_room(cx)).await;
            let events;
            (events, state) = self.step().await?;
            events.into_iter().for_each(|event| self.inbox.push(event));
        }
        Ok(())
    }

    async fn step(&self) -> io::Result<(Vec<io::Result<FsEvent>>, State)> {
        self.on_pool(|tree| tree.as_mut().map_or((Vec::new(), State::Ended), Tree::step)).await
    }

    async fn on_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Option<Tree>) -> T + Send + 'static,
    ) -> io::Result<T> {
        let tree = self.tree.clone();
        let work = move || work(&mut tree.lock().unwrap_or_else(PoisonError::into_inner));
        Job::spawn(JobClass::Query, "FsEvents", self.inbox.link.site(), work).await
    }

    /// Gives what closes the instance.
    pub(super) fn stop(&self) -> impl FnOnce() + Send + use<> {
        self.task.take().inspect(JoinHandle::abort);
        let (instance, tree) = (self.source.release(), self.tree.clone());
        move || drop((instance, tree.lock().unwrap_or_else(PoisonError::into_inner).take()))
    }
}
