//! A listening TCP socket, and the ports that TCP uses.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use phaseloop_executor::driver::loop_local;
use phaseloop_executor::simulation::Boot;

use super::hosts::Host;
use super::ports::Ports;
use super::readiness::Registration;
use super::tcp::{Answer, Buffers, End};

/// Linux's default `somaxconn`.
const LONGEST_BACKLOG: usize = 4096;

loop_local! {
    static PORTS: RefCell<Ports<Listener>> = RefCell::new(Ports::new());
}

pub(super) struct Listener {
    pub(super) address: SocketAddr,
    pub(super) waiting: RefCell<VecDeque<End>>,
    backlog: usize,
    buffers: Buffers,
    registration: Rc<Registration>,
}

pub(super) fn choose_address(
    host: Host,
    address: SocketAddr,
    is_shared: bool,
) -> io::Result<SocketAddr> {
    PORTS.with_borrow_mut(|ports| ports.choose(host, address, is_shared))
}

impl Listener {
    pub(super) fn new(
        (host, boot): (Host, Boot),
        (address, is_shared): (SocketAddr, bool),
        backlog: usize,
        buffers: Buffers,
        registration: Rc<Registration>,
    ) -> io::Result<Rc<Self>> {
        let (address, backlog) =
            (choose_address(host, address, is_shared)?, backlog.min(LONGEST_BACKLOG));
        let listener =
            Rc::new(Self { address, waiting: RefCell::default(), backlog, buffers, registration });
        PORTS.with_borrow_mut(|ports| ports.bind(host, boot, address, is_shared, &listener));
        Ok(listener)
    }
}

/// What `host` does when `client` asks for a connection to `address`.
pub(super) fn answer(host: Host, address: SocketAddr, client: SocketAddr) -> Answer {
    let Some(listener) = PORTS.with_borrow(|ports| ports.find(host, address, client)) else {
        return Answer::Refuse;
    };
    if listener.waiting.borrow().len() > listener.backlog {
        return Answer::Ignore;
    }
    let (buffers, listener) = (listener.buffers, Rc::downgrade(&listener));
    let enqueue = move |end: End| match listener.upgrade() {
        Some(listener) => {
            listener.waiting.borrow_mut().push_back(end);
            listener.registration.notify();
        }
        None => end.close(true),
    };
    Answer::Accept(buffers, Box::new(enqueue))
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.waiting.take().iter().for_each(|end| end.close(true));
    }
}

pub(super) fn clear() {
    PORTS.replace(Ports::new());
}
