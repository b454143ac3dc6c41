//! A simulated socket, with the calls of a real one.
//!
//! Its options live in a real socket that is never bound or connected. So each can be set and read, as
//! can a lent descriptor's, though only `SO_LINGER`, `SO_REUSEPORT` and TCP's buffer sizes have effect.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use phaseloop_executor::simulation::Boot;
use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockRef, Type};
use tokio::io::ReadBuf;

use super::hosts::Host;
use super::listener::{self, Listener};
use super::readiness::Registration;
use super::tcp::{Buffers, End};
use super::udp::Udp;
use crate::reactor::{Pollable, Ready, Source, Watch, closed_error};

/// The same on every machine, unless a program sets its own.
const BUFFERS: Buffers = Buffers { send: 256 << 10, receive: 128 << 10 };

pub(crate) struct Socket {
    owner: (Host, Boot),
    is_ipv6: bool,
    options: RefCell<Option<Arc<OwnedFd>>>,
    role: RefCell<Role>,
    registration: Rc<Registration>,
}

/// A socket, and the source that waits for it.
pub(crate) type Opened = (Rc<Source>, Rc<Socket>);

#[derive(Clone)]
enum Role {
    /// With its address, if it is a TCP socket that has been bound.
    New(Option<SocketAddr>),
    Listener(Rc<Listener>),
    Stream(End),
    Udp(Rc<Udp>),
    Closed,
}

/// What a TCP socket's bind gives. The port is taken only once it listens.
pub(crate) fn choose_address(
    options: &socket2::Socket,
    address: SocketAddr,
) -> io::Result<SocketAddr> {
    listener::choose_address(Host::current(), address, options.reuse_port()?)
}

impl Socket {
    pub(crate) fn open(
        options: socket2::Socket,
        address: Option<SocketAddr>,
    ) -> io::Result<Opened> {
        Self::with_role((Host::current(), Boot::current()), options, Role::New(address))
    }

    fn with_role(owner: (Host, Boot), options: socket2::Socket, role: Role) -> io::Result<Opened> {
        if owner.1.has_crashed() {
            return Err(Errno::NETDOWN.into());
        }
        let (is_ipv6, mut made) = (options.local_addr()?.is_ipv6(), None);
        let source = Source::on(|source| {
            let (options, registration) =
                (Some(Arc::new(options.into())).into(), Registration::new(source));
            made.insert(Rc::new(Self { owner, is_ipv6, options, role: role.into(), registration }))
                .clone()
        });
        Ok((source, made.expect("it has just been made")))
    }

    fn role(&self) -> Role {
        self.role.borrow().clone()
    }

    fn stream(&self) -> io::Result<End> {
        match self.role() {
            Role::Stream(end) => Ok(end),
            Role::Closed => Err(closed_error()),
            _ => Err(Errno::NOTCONN.into()),
        }
    }

    /// The network has IPv4 addresses in their own form, and an IPv6 socket shows them in its.
    fn show(&self, address: SocketAddr) -> SockAddr {
        match address.ip() {
            IpAddr::V4(ip) if self.is_ipv6 => {
                SocketAddr::from((ip.to_ipv6_mapped(), address.port())).into()
            }
            _ => address.into(),
        }
    }

    fn any_address(&self) -> SocketAddr {
        SocketAddr::new(
            if self.is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() },
            0,
        )
    }

    fn read(&self, address: &SockAddr) -> io::Result<SocketAddr> {
        Ok(address
            .as_socket()
            .filter(|it| self.is_ipv6 || it.is_ipv4())
            .ok_or(Errno::AFNOSUPPORT)?)
    }

    pub(crate) fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        use_them(&SockRef::from(self.options.borrow().as_ref().ok_or_else(closed_error)?))
    }

    fn buffers(&self) -> io::Result<Buffers> {
        let sizes = |it: &socket2::Socket| Ok((it.send_buffer_size()?, it.recv_buffer_size()?));
        static UNSET: LazyLock<Option<(usize, usize)>> = LazyLock::new(|| {
            let new = socket2::Socket::new(Domain::IPV4, Type::STREAM, None).ok()?;
            new.send_buffer_size().ok().zip(new.recv_buffer_size().ok())
        });
        let (send, receive) = self.with_options(sizes)?;
        let unset = UNSET.unwrap_or((send, receive));
        Ok(Buffers {
            send: if send == unset.0 { BUFFERS.send } else { send },
            receive: if receive == unset.1 { BUFFERS.receive } else { receive },
        })
    }

    /// Only a UDP socket is bound this late.
    pub(crate) fn bind(&self, address: &SockAddr) -> io::Result<()> {
        self.role.replace(Role::Udp(Udp::bind(
            self.owner,
            self.read(address)?,
            self.registration.clone(),
        )?));
        Ok(())
    }

    pub(crate) fn listen(&self, backlog: u32) -> io::Result<()> {
        let Role::New(address) = self.role() else { return Err(Errno::INVAL.into()) };
        let address = (
            address.unwrap_or(self.any_address()),
            self.with_options(socket2::Socket::reuse_port)?,
        );
        let listener = Listener::new(
            self.owner,
            address,
            backlog as usize,
            self.buffers()?,
            self.registration.clone(),
        )?;
        self.role.replace(Role::Listener(listener));
        Ok(())
    }

    pub(crate) fn accept(&self) -> io::Result<(Opened, SockAddr)> {
        let Role::Listener(listener) = self.role() else { return Err(closed_error()) };
        let end = listener.waiting.borrow().front().cloned().ok_or(Errno::AGAIN)?;
        let options =
            socket2::Socket::new(Domain::for_address(self.any_address()), Type::STREAM, None)?;
        self.with_options(|ours| {
            options.set_tcp_nodelay(ours.tcp_nodelay()?)?;
            options.set_keepalive(ours.keepalive()?)?;
            options.set_linger(ours.linger()?)
        })?;
        let (source, socket) = Self::with_role(self.owner, options, Role::Stream(end.clone()))?;
        listener.waiting.borrow_mut().pop_front();
        end.register(socket.registration.clone());
        Ok(((source, socket), self.show(end.remote_addr())))
    }

    pub(crate) fn connect(&self, peer: &SockAddr) -> io::Result<()> {
        let (here, peer) = (self.owner.0, self.read(peer)?);
        let bound = match self.role() {
            Role::Udp(socket) => return socket.connect(peer),
            Role::New(bound) => bound,
            _ => return Err(Errno::ISCONN.into()),
        };
        let (there, peer, ip) = here.route(peer)?;
        let mut from =
            bound.map_or_else(|| listener::choose_address(here, self.any_address(), false), Ok)?;
        if from.ip().is_unspecified() {
            from.set_ip(ip);
        }
        let end = End::connect((here, from), (there, peer), self.buffers()?, listener::answer);
        end.register(self.registration.clone());
        self.role.replace(Role::Stream(end));
        Err(Errno::INPROGRESS.into())
    }

    pub(crate) fn local_addr(&self) -> io::Result<SockAddr> {
        Ok(self.show(match self.role() {
            Role::New(address) => address.unwrap_or(self.any_address()),
            Role::Listener(listener) => listener.address,
            Role::Udp(socket) => socket.local_addr(),
            _ => self.stream()?.local_addr(),
        }))
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SockAddr> {
        Ok(self.show(match self.role() {
            Role::Udp(socket) => socket.peer.get().ok_or(Errno::NOTCONN)?,
            _ => self.stream()?.peer_addr()?,
        }))
    }

    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        let error = match self.role() {
            Role::Udp(socket) => socket.error.take(),
            Role::Stream(end) => end.take_error(),
            _ => None,
        };
        Ok(error.map(Into::into))
    }

    pub(crate) fn recv(&self, buf: &mut ReadBuf<'_>, peek: bool) -> io::Result<usize> {
        self.stream()?.recv(buf, peek)
    }

    pub(crate) fn recv_from(
        &self,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> io::Result<(usize, SockAddr)> {
        let Role::Udp(socket) = self.role() else { return Err(closed_error()) };
        socket.recv(buf, peek).map(|(count, sender)| (count, self.show(sender)))
    }

    pub(crate) fn send(&self, slices: &[IoSlice<'_>], hold: bool) -> io::Result<usize> {
        match self.role() {
            Role::Udp(socket) => {
                socket.send(slices.iter().flat_map(|it| it.iter().copied()).collect(), None)
            }
            _ => self.stream()?.send(slices, hold),
        }
    }

    pub(crate) fn send_to(&self, bytes: &[u8], peer: &SockAddr) -> io::Result<usize> {
        let Role::Udp(socket) = self.role() else { return Err(closed_error()) };
        socket.send(bytes.into(), Some(self.read(peer)?))
    }

    pub(crate) fn push(&self) -> io::Result<()> {
        self.stream().map(|end| end.transmit())
    }

    pub(crate) fn bytes_in_send_queue(&self) -> io::Result<usize> {
        self.stream().map(|end| end.bytes_in_send_queue())
    }

    pub(crate) fn is_peer_silent(&self) -> bool {
        self.stream().is_ok_and(|end| end.is_cut_off())
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.stream()?.shutdown(how)
    }

    pub(crate) fn close(&self) {
        if let Role::Stream(end) = self.role.replace(Role::Closed) {
            end.close(
                self.with_options(socket2::Socket::linger)
                    .is_ok_and(|it| it == Some(Duration::ZERO)),
            );
        }
        self.options.take();
    }
}

impl Pollable for Socket {
    fn change(&self, _: Watch, to: Watch) -> io::Result<()> {
        self.registration.change(to);
        Ok(())
    }

    fn ready_now(&self) -> io::Result<Ready> {
        match self.role() {
            Role::Listener(listener) => {
                Ok(Ready::new(!listener.waiting.borrow().is_empty(), false))
            }
            Role::Udp(socket) => Ok(socket.ready()),
            _ => self.stream().map(|end| end.ready()),
        }
    }

    fn lend(&self) -> Option<Arc<OwnedFd>> {
        self.options.borrow().clone()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}
