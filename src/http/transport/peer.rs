//! Finds out who is at the other end of a connection, since a server without tokens admits callers by their uid.
//!
//! A Unix socket carries its peer's credentials. For TCP on loopback, the peer's socket is on this host too,
//! so the kernel's socket diagnostics (`man 7 sock_diag`) can name the user who opened it.

use std::io;
use std::net::{IpAddr, SocketAddr};

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_sys::Socket;
use netlink_sys::protocols::NETLINK_SOCK_DIAG;

/// Asks for the socket with these addresses, whatever its cookie.
const ANY_COOKIE: [u8; 8] = [0xff; 8];

#[derive(Clone, Copy)]
pub struct Peer {
    /// `None` on a Unix socket.
    pub address: Option<IpAddr>,
    /// `None` if it is not known, or not needed.
    pub uid: Option<u32>,
}

/// Returns the uid of the user whose socket has the address `peer` and is connected to `own`.
pub fn uid_of(peer: SocketAddr, own: SocketAddr) -> io::Result<u32> {
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family: if peer.ip().to_canonical().is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: peer.ip().to_canonical(),
            source_port: peer.port(),
            destination_address: own.ip().to_canonical(),
            destination_port: own.port(),
            interface_id: 0,
            cookie: ANY_COOKIE,
        },
    }));
    request.header.flags = NLM_F_REQUEST;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);

    // The kernel has queued its reply when `send` returns, so this does not block.
    let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
    kernel.send(&bytes, 0)?;
    let (reply, _) = kernel.recv_from_full()?;
    match NetlinkMessage::deserialize(&reply).map_err(io::Error::other)?.payload {
        // A socket that its process has closed has no inode and shows as root's. And where no connection
        // matches, the kernel answers with a listener on that port, which has no destination.
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found))
            if found.header.inode != 0 && found.header.socket_id.destination_port == own.port() =>
        {
            Ok(found.header.uid)
        }
        NetlinkPayload::Error(error) => Err(error.to_io()),
        _ => Err(io::ErrorKind::NotConnected.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;

    use super::*;

    #[test]
    fn an_open_socket_has_a_user() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = listener.local_addr().unwrap();
        let _client = TcpStream::connect(own).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert_eq!(uid_of(peer, own).unwrap(), rustix::process::geteuid().as_raw());
    }

    #[test]
    fn a_closed_socket_and_a_listener_have_no_user() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = listener.local_addr().unwrap();
        // The client is another process, because a child that another test forks would hold our own socket open.
        let connect = format!(": <>/dev/tcp/127.0.0.1/{}", own.port());
        assert!(Command::new("bash").args(["-c", &connect]).status().unwrap().success());
        let (_accepted, peer) = listener.accept().unwrap();
        uid_of(peer, own).unwrap_err();
        uid_of(own, "127.0.0.1:1".parse().unwrap()).unwrap_err();
    }
}
