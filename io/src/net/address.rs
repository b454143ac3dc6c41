//! Addresses, and looking up host names on the pool.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net as unix;
use std::panic::Location;
use std::path::{Path, PathBuf};

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::{Job, JobClass, Site};
use socket2::SockAddr;

use sealed::{Sealed, Target};

/// What [`std::net::ToSocketAddrs`] accepts. A host name is looked up on the thread pool.
pub trait ToSocketAddrs: Sealed {}

impl<T: Sealed + ?Sized> ToSocketAddrs for T {}

#[allow(unreachable_pub)]
mod sealed {
    use std::net::SocketAddr;

    pub trait Sealed {
        fn target(&self) -> Target;
    }

    /// An address argument that borrows nothing.
    #[derive(Debug)]
    pub enum Target {
        One(SocketAddr),
        Several(Vec<SocketAddr>),
        /// Without a port here, the text has one.
        Name(String, Option<u16>),
    }
}

macro_rules! known_address {
    ($($type:ty),*) => {$(
        impl Sealed for $type {
            fn target(&self) -> Target {
                Target::One((*self).into())
            }
        }
    )*};
}

known_address!(
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6,
    (IpAddr, u16),
    (Ipv4Addr, u16),
    (Ipv6Addr, u16)
);

impl Sealed for [SocketAddr] {
    fn target(&self) -> Target {
        Target::Several(self.to_vec())
    }
}

impl Sealed for str {
    fn target(&self) -> Target {
        self.parse().map_or_else(|_| Target::Name(self.to_owned(), None), Target::One)
    }
}

impl Sealed for String {
    fn target(&self) -> Target {
        self.as_str().target()
    }
}

impl Sealed for (&str, u16) {
    fn target(&self) -> Target {
        let (host, port) = *self;
        host.parse().map_or_else(
            |_| Target::Name(host.to_owned(), Some(port)),
            |ip: IpAddr| (ip, port).target(),
        )
    }
}

impl Sealed for (String, u16) {
    fn target(&self) -> Target {
        (self.0.as_str(), self.1).target()
    }
}

impl<T: Sealed + ?Sized> Sealed for &T {
    fn target(&self) -> Target {
        (**self).target()
    }
}

impl Target {
    pub(super) async fn resolve(self, site: Site) -> io::Result<Vec<SocketAddr>> {
        use std::net::ToSocketAddrs as _;
        consume_budget().await;
        let (name, port) = match self {
            Self::One(address) => return Ok(vec![address]),
            Self::Several(addresses) => return Ok(addresses),
            Self::Name(name, port) => (name, port),
        };
        #[cfg(feature = "sim")]
        if crate::sim::is_running() {
            return crate::sim::look_up(&name, port).map(|address| vec![address]);
        }
        let look_up = move || {
            let found = port
                .map_or_else(|| name.to_socket_addrs(), |port| (&*name, port).to_socket_addrs());
            found
                .map(Vec::from_iter)
                .map_err(|error| io::Error::new(error.kind(), format!("{name:?}: {error}")))
        };
        Job::spawn(JobClass::Lookup, "lookup_host", site, look_up).await?
    }

    pub(super) async fn first(self, site: Site) -> io::Result<SocketAddr> {
        match self {
            Self::One(address) => Ok(address),
            other => other.try_each(site, Ok).await,
        }
    }

    /// Tries each address in turn, and gives the first success or the last error.
    pub(super) async fn try_each<T>(
        self,
        site: Site,
        mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut result = Err(no_address());
        for address in self.resolve(site).await? {
            result = result.or_else(|_| attempt(address));
        }
        result
    }
}

pub(super) fn no_address() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "there is no address to try")
}

pub(super) fn to_ip(address: SockAddr) -> io::Result<SocketAddr> {
    address.as_socket().ok_or_else(|| io::Error::other("this is not an IP socket"))
}

pub(super) fn to_unix(address: SockAddr) -> io::Result<unix::SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = address.as_abstract_namespace() {
        use std::os::linux::net::SocketAddrExt;
        return unix::SocketAddr::from_abstract_name(name);
    }
    unix::SocketAddr::from_pathname(address.as_pathname().unwrap_or(Path::new("")))
}

/// The address of a Unix socket: a path, or after a zero byte, an abstract name.
pub(super) fn from_path(path: &Path) -> io::Result<SockAddr> {
    let refuse = |why| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    match path.as_os_str().as_bytes() {
        // Linux would make up a name for the one, and use only the start of the other.
        [] => refuse("a socket's path cannot be empty"),
        [1..=u8::MAX, rest @ ..] if rest.contains(&0) => {
            refuse("a socket's path cannot have a zero byte in it")
        }
        _ => SockAddr::unix(path),
    }
}

/// What [`from_path`] takes for this address.
pub(super) fn path_of(address: &unix::SocketAddr) -> PathBuf {
    #[cfg(target_os = "linux")]
    if let Some(name) = std::os::linux::net::SocketAddrExt::as_abstract_name(address) {
        return std::ffi::OsStr::from_bytes(&[b"\0", name].concat()).into();
    }
    address.as_pathname().unwrap_or(Path::new("")).into()
}

/// The addresses of a host, such as `"localhost:80"`. The lookup runs on threads of its own, so a
/// slow one holds up no file work.
///
/// # Cancelling
///
/// Dropping the future abandons the lookup.
#[track_caller]
pub fn lookup_host(
    host: impl ToSocketAddrs,
) -> impl Future<Output = io::Result<std::vec::IntoIter<SocketAddr>>> {
    let addresses = host.target().resolve(Location::caller());
    async { addresses.await.map(Vec::into_iter) }
}
