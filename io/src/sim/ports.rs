//! Which socket has which port, in one protocol.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};

use phaseloop_executor::simulation::{Boot, with_rng};
use rustix::io::Errno;

use super::hosts::Host;

/// Linux's default range.
const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;

/// A port is free again once its socket has been dropped, or its host has crashed.
pub(super) struct Ports<T> {
    bound: BTreeMap<(Host, u16), Vec<Binding<T>>>,
    /// Ephemeral ports are given in turn, so that those of connections need no record.
    last_given: BTreeMap<Host, u16>,
}

struct Binding<T> {
    ip: IpAddr,
    /// `SO_REUSEPORT`.
    is_shared: bool,
    boot: Boot,
    socket: Weak<T>,
}

impl<T> Binding<T> {
    fn is_live(&self) -> bool {
        self.socket.strong_count() > 0 && !self.boot.has_crashed()
    }
}

/// Whether a socket that is bound to `bound` gets what is sent to `ip`.
fn covers(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || bound.is_unspecified() && (bound.is_ipv6() || ip.is_ipv4())
}

impl<T> Ports<T> {
    pub(super) const fn new() -> Self {
        Self { bound: BTreeMap::new(), last_given: BTreeMap::new() }
    }

    fn on(&self, host: Host, port: u16) -> impl Iterator<Item = &Binding<T>> {
        self.bound.get(&(host, port)).into_iter().flatten().filter(|binding| binding.is_live())
    }

    /// What binding to `address` would give, or why it would fail.
    pub(super) fn choose(
        &mut self,
        host: Host,
        address: SocketAddr,
        is_shared: bool,
    ) -> io::Result<SocketAddr> {
        let ip = address.ip().to_canonical();
        let clashes = |it: &Binding<T>| {
            !(is_shared && it.is_shared) && (covers(ip, it.ip) || covers(it.ip, ip))
        };
        let port = match address.port() {
            _ if !host.has(ip) => return Err(Errno::ADDRNOTAVAIL.into()),
            0 => {
                let last = *self
                    .last_given
                    .entry(host)
                    .or_insert_with(|| with_rng(|rng| rng.u16(EPHEMERAL)));
                let mut ports = (last + 1..=*EPHEMERAL.end()).chain(*EPHEMERAL.start()..=last);
                let free = ports.find(|port| self.on(host, *port).next().is_none());
                free.inspect(|port| _ = self.last_given.insert(host, *port))
            }
            port => (!self.on(host, port).any(clashes)).then_some(port),
        };
        Ok(SocketAddr::new(ip, port.ok_or(Errno::ADDRINUSE)?))
    }

    /// `address` is one that [`choose`](Self::choose) has just given.
    pub(super) fn bind(
        &mut self,
        host: Host,
        boot: Boot,
        address: SocketAddr,
        is_shared: bool,
        socket: &Rc<T>,
    ) {
        let bindings = self.bound.entry((host, address.port())).or_default();
        bindings.retain(Binding::is_live);
        bindings.push(Binding { ip: address.ip(), is_shared, boot, socket: Rc::downgrade(socket) });
    }

    /// Who gets what `sender` sends to `address`. Of several, always the same one.
    pub(super) fn find(
        &self,
        host: Host,
        address: SocketAddr,
        sender: SocketAddr,
    ) -> Option<Rc<T>> {
        let all = || self.on(host, address.port()).filter(|it| covers(it.ip, address.ip()));
        all().nth(usize::from(sender.port()).checked_rem(all().count())?)?.socket.upgrade()
    }
}
