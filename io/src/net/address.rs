//! Addresses, and looking up host names on the pool.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::panic::Location;

use phaseloop_executor::raw::{Job, JobClass, Site};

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
    async fn resolve(self, site: Site) -> io::Result<Vec<SocketAddr>> {
        use std::net::ToSocketAddrs as _;
        crate::reactor::pay_for_a_syscall().await;
        let (name, port) = match self {
            Self::One(address) => return Ok(vec![address]),
            Self::Several(addresses) => return Ok(addresses),
            Self::Name(name, port) => (name, port),
        };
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
            other => other.try_each(site, |address| std::future::ready(Ok(address))).await,
        }
    }

    /// Tries each address in turn, and gives the first success or the last error.
    pub(super) async fn try_each<T, F>(
        self,
        site: Site,
        mut attempt: impl FnMut(SocketAddr) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        let mut last_error = None;
        for address in self.resolve(site).await? {
            match attempt(address).await {
                Ok(value) => return Ok(value),
                Err(error) => last_error = Some(error),
            }
        }
        Err(last_error.unwrap_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "there is no address to try")
        }))
    }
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
