//! A UDP socket.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use phaseloop_executor::driver::loop_local;
use phaseloop_executor::simulation::Boot;
use rustix::io::Errno;
use tokio::io::ReadBuf;

use super::hosts::Host;
use super::links::send_datagram;
use super::ports::Ports;
use super::readiness::Registration;
use crate::reactor::Ready;

const LARGEST: usize = 65_507;
/// Linux's default buffer, and about what it charges for a datagram beside its bytes.
const BUFFER: usize = 208 << 10;
const OVERHEAD: usize = 768;

loop_local! {
    static PORTS: RefCell<Ports<Udp>> = RefCell::new(Ports::new());
}

pub(super) struct Udp {
    host: Host,
    boot: Boot,
    pub(super) address: SocketAddr,
    pub(super) peer: Cell<Option<SocketAddr>>,
    pub(super) error: Cell<Option<Errno>>,
    received: RefCell<VecDeque<(Vec<u8>, SocketAddr)>>,
    charged: Cell<usize>,
    registration: Rc<Registration>,
}

impl Udp {
    pub(super) fn bind(
        (host, boot): (Host, Boot),
        address: SocketAddr,
        registration: Rc<Registration>,
    ) -> io::Result<Rc<Self>> {
        let address = PORTS.with_borrow_mut(|ports| ports.choose(host, address, false))?;
        let (peer, error, received, charged) = Default::default();
        let socket =
            Rc::new(Self { host, boot, address, peer, error, received, charged, registration });
        PORTS.with_borrow_mut(|ports| ports.bind(host, boot, address, false, &socket));
        Ok(socket)
    }

    pub(super) fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        self.route(peer).map(|(_, peer, _)| self.peer.set(Some(peer)))
    }

    pub(super) fn local_addr(&self) -> SocketAddr {
        self.peer
            .get()
            .and_then(|peer| self.route(peer).ok())
            .map_or(self.address, |(.., from)| from)
    }

    fn route(&self, to: SocketAddr) -> io::Result<(Host, SocketAddr, SocketAddr)> {
        let (host, to, mut ip) = self.host.route(to)?;
        if self.address.ip().is_loopback() && host != self.host {
            return Err(Errno::INVAL.into());
        } else if !self.address.ip().is_unspecified() {
            ip = self.address.ip();
        }
        Ok((host, to, SocketAddr::new(ip, self.address.port())))
    }

    pub(super) fn send(
        self: &Rc<Self>,
        bytes: Vec<u8>,
        to: Option<SocketAddr>,
    ) -> io::Result<usize> {
        let (host, to, from) = self.route(to.or(self.peer.get()).ok_or(Errno::DESTADDRREQ)?)?;
        let size = bytes.len();
        (size > LARGEST)
            .then_some(Errno::MSGSIZE)
            .or_else(|| self.error.take())
            .map_or(Ok(()), Err)?;
        let (sender, senders_host) = (Rc::downgrade(self), self.host);
        let arrive = move || {
            let receiver = PORTS.with_borrow(|ports| ports.find(host, to, from));
            match receiver.filter(|it| it.peer.get().is_none_or(|peer| peer == from)) {
                Some(receiver) => receiver.take(bytes, from),
                None => send_datagram(host, senders_host, 0, move || {
                    _ = sender.upgrade().inspect(|it| it.hear_of_refusal(to))
                }),
            }
        };
        if !self.boot.has_crashed() {
            send_datagram(self.host, host, size, arrive);
        }
        Ok(size)
    }

    fn take(&self, bytes: Vec<u8>, sender: SocketAddr) {
        if self.charged.get() < BUFFER {
            self.charged.update(|charged| charged + bytes.len() + OVERHEAD);
            self.received.borrow_mut().push_back((bytes, sender));
            self.registration.notify();
        }
    }

    fn hear_of_refusal(&self, by: SocketAddr) {
        if self.peer.get() == Some(by) {
            self.error.set(Some(Errno::CONNREFUSED));
            self.registration.notify();
        }
    }

    pub(super) fn recv(
        &self,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> io::Result<(usize, SocketAddr)> {
        self.error.take().map_or(Ok(()), Err)?;
        let mut received = self.received.borrow_mut();
        let (bytes, sender) = received.front().ok_or(Errno::AGAIN)?;
        let (count, sender) = (bytes.len().min(buf.remaining()), *sender);
        buf.put_slice(&bytes[..count]);
        if !peek {
            self.charged.update(|charged| charged - bytes.len() - OVERHEAD);
            received.pop_front();
        }
        Ok((count, sender))
    }

    pub(super) fn ready(&self) -> Ready {
        let is_failed = self.error.get().is_some();
        Ready::new(is_failed || !self.received.borrow().is_empty(), true)
            .with(Ready::ERROR, is_failed)
    }
}

pub(super) fn clear() {
    PORTS.replace(Ports::new());
}
