//! The hosts, with their names and addresses.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use phaseloop_executor::driver::loop_local;
use phaseloop_executor::simulation::Boot;

/// RFC 2544 sets this range aside for tests, so no real host has it.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// A simulated machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host(u32);

struct Machine {
    name: String,
    program: Rc<dyn Fn()>,
    /// `None` while it is down.
    boot: Option<Boot>,
}

loop_local! {
    static HOSTS: RefCell<Vec<Machine>> = RefCell::new(Vec::new());
    static BOOTS: RefCell<Vec<Host>> = RefCell::new(Vec::new());
}

impl Host {
    /// A new one, which is down. `program` spawns its first task.
    pub fn add(name: &str, program: impl Fn() + 'static) -> Self {
        HOSTS.with_borrow_mut(|hosts| {
            hosts.push(Machine { name: name.to_owned(), program: Rc::new(program), boot: None });
            Self(hosts.len() as u32 - 1)
        })
    }

    /// The one with this name, in either case.
    pub fn named(name: &str) -> Option<Self> {
        let index = HOSTS
            .with_borrow(|hosts| hosts.iter().position(|it| it.name.eq_ignore_ascii_case(name)));
        index.map(|index| Self(index as u32))
    }

    /// The one whose code is running.
    pub fn current() -> Self {
        BOOTS.with_borrow(|boots| boots[Boot::current().0 as usize])
    }

    /// Brings it up, and starts its program.
    pub fn boot(self) {
        let boot = Boot(BOOTS.with_borrow(Vec::len) as u32);
        BOOTS.with_borrow_mut(|boots| boots.push(self));
        let program = HOSTS.with_borrow_mut(|hosts| {
            hosts[self.0 as usize].boot = Some(boot);
            hosts[self.0 as usize].program.clone()
        });
        boot.enter(&*program);
    }

    /// Drops the programs, and with them whatever handles they hold, ahead of teardown.
    pub fn drop_programs() {
        let take = |host: &mut Machine| std::mem::replace(&mut host.program, Rc::new(|| {}));
        drop(HOSTS.with_borrow_mut(|hosts| hosts.iter_mut().map(take).collect::<Vec<_>>()));
    }

    pub(super) fn go_down(self) -> Option<Boot> {
        HOSTS.with_borrow_mut(|hosts| hosts[self.0 as usize].boot.take())
    }

    pub(super) fn address(self) -> IpAddr {
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.0).into()
    }

    /// Whether a socket here can be bound to `ip`.
    pub(super) fn has(self, ip: IpAddr) -> bool {
        ip.is_loopback() || ip.is_unspecified() || ip == self.address()
    }

    /// Where a packet from here for `to` goes, the address that it has there, and that which it is from.
    pub(super) fn route(self, to: SocketAddr) -> io::Result<(Self, SocketAddr, IpAddr)> {
        let with_port = |ip| SocketAddr::new(ip, to.port());
        match to.ip().to_canonical() {
            IpAddr::V4(ip) if ip.is_loopback() || ip.is_unspecified() => {
                let here = IpAddr::V4(Ipv4Addr::LOCALHOST);
                Ok((self, with_port(if ip.is_loopback() { ip.into() } else { here }), here))
            }
            IpAddr::V6(ip) if ip.is_loopback() || ip.is_unspecified() => {
                let here = IpAddr::V6(std::net::Ipv6Addr::LOCALHOST);
                Ok((self, with_port(here), here))
            }
            IpAddr::V4(ip)
                if ip.to_bits().wrapping_sub(FIRST_ADDRESS.to_bits())
                    < HOSTS.with_borrow(Vec::len) as u32 =>
            {
                Ok((
                    Self(ip.to_bits() - FIRST_ADDRESS.to_bits()),
                    with_port(ip.into()),
                    self.address(),
                ))
            }
            _ => Err(escape(format_args!("{to} is no simulated host's address"))),
        }
    }
}

/// `name` has the port in it, unless that is given.
pub(crate) fn look_up(name: &str, port: Option<u16>) -> io::Result<SocketAddr> {
    let split = || name.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
    let no_port =
        || io::Error::new(io::ErrorKind::InvalidInput, format!("{name:?}: invalid socket address"));
    let (name, port) = port.map(|port| (name, port)).or_else(split).ok_or_else(no_port)?;
    match Host::named(name) {
        Some(host) => Ok((host.address(), port).into()),
        None if name.eq_ignore_ascii_case("localhost") => Ok((Ipv4Addr::LOCALHOST, port).into()),
        None => Err(escape(format_args!("no simulated host is named {name:?}"))),
    }
}

pub(crate) fn escape(why: impl std::fmt::Display) -> io::Error {
    let message = format!("{why}, so this would escape the simulation to the real network");
    io::Error::new(io::ErrorKind::NetworkUnreachable, message)
}

pub(super) fn clear() {
    drop((HOSTS.take(), BOOTS.take()));
}
