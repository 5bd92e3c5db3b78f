//! Counts the connections on all ports of a process, and chooses which to close when there are too many.
//!
//! A newcomer is never turned away, or whoever filled the places first could lock out the API server and the probes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use http::Extensions;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(super) const MAX_STRANGERS: usize = 256;
pub(super) const MAX_KNOWN: usize = 1024;

/// Strangers are counted apart, so that no number of them closes the connection of a caller who is known.
#[derive(Default)]
pub(super) struct Connections {
    strangers: Pool,
    known: Pool,
    last_turn: u64,
}

/// What closes each connection, by the caller's address and by its turn.
#[derive(Default)]
struct Pool(BTreeMap<IpAddr, BTreeMap<u64, CancellationToken>>);

impl Pool {
    /// Beyond the limit, the address that has the most connections loses its oldest.
    fn insert(&mut self, peer: IpAddr, turn: u64, close: CancellationToken, limit: usize) {
        self.0.entry(peer).or_default().insert(turn, close);
        if self.0.values().map(BTreeMap::len).sum::<usize>() <= limit {
            return;
        }
        let oldest = self.0.iter().filter_map(|(peer, own)| Some((own.len(), Reverse(*own.keys().next()?), *peer)));
        if let Some(close) = oldest.max().and_then(|(_, Reverse(turn), peer)| self.remove(peer, turn)) {
            close.cancel();
        }
    }

    fn remove(&mut self, peer: IpAddr, turn: u64) -> Option<CancellationToken> {
        let own = self.0.get_mut(&peer)?;
        let close = own.remove(&turn);
        if own.is_empty() {
            self.0.remove(&peer);
        }
        close
    }
}

/// One connection. Each of its requests carries it, and it is counted until the last of them is dropped.
pub struct Connection {
    all: Arc<Mutex<Connections>>,
    peer: IpAddr,
    state: Mutex<ConnectionState>,
    pub(super) evicted: CancellationToken,
}

#[derive(Clone, Copy)]
enum ConnectionState {
    Stranger { turn: u64 },
    Known { turn: u64 },
    Uncounted,
}

impl Connection {
    pub(super) fn open(all: &Arc<Mutex<Connections>>, peer: IpAddr) -> Arc<Self> {
        let state = Mutex::new(ConnectionState::Uncounted);
        let connection = Self { all: all.clone(), peer, state, evicted: CancellationToken::new() };
        connection.change_to(|turn| ConnectionState::Stranger { turn });
        Arc::new(connection)
    }

    /// To be called when a request has shown credentials. Its connection may stay, and counts as the newest.
    pub fn trust(request: &Extensions) {
        if let Some(connection) = request.get::<Arc<Self>>() {
            connection.change_to(|turn| ConnectionState::Known { turn });
        }
    }

    /// Keeps a request's connection from being evicted, for a stream that has a limit of its own.
    pub fn spare(request: &Extensions) -> Option<Spared> {
        let connection = request.get::<Arc<Self>>()?;
        connection.change_to(|_| ConnectionState::Uncounted);
        Some(Spared(Arc::downgrade(connection)))
    }

    pub(super) fn is_stranger(&self) -> bool {
        matches!(*self.state.lock(), ConnectionState::Stranger { .. })
    }

    fn change_to(&self, next: impl FnOnce(u64) -> ConnectionState) {
        let (mut all, mut state) = (self.all.lock(), self.state.lock());
        match *state {
            ConnectionState::Stranger { turn } => drop(all.strangers.remove(self.peer, turn)),
            ConnectionState::Known { turn } => drop(all.known.remove(self.peer, turn)),
            ConnectionState::Uncounted => {}
        }
        all.last_turn += 1;
        *state = next(all.last_turn);
        match *state {
            ConnectionState::Stranger { turn } => {
                all.strangers.insert(self.peer, turn, self.evicted.clone(), MAX_STRANGERS)
            }
            ConnectionState::Known { turn } => all.known.insert(self.peer, turn, self.evicted.clone(), MAX_KNOWN),
            ConnectionState::Uncounted => {}
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.change_to(|_| ConnectionState::Uncounted);
    }
}

/// When it is dropped, a connection that is still open counts again.
pub struct Spared(Weak<Connection>);

impl Drop for Spared {
    fn drop(&mut self) {
        if let Some(connection) = self.0.upgrade() {
            connection.change_to(|turn| ConnectionState::Known { turn });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(all: &Arc<Mutex<Connections>>, last_byte: u8) -> Arc<Connection> {
        Connection::open(all, IpAddr::from([127, 0, 0, last_byte]))
    }

    fn request_on(connection: &Arc<Connection>) -> Extensions {
        let mut request = Extensions::new();
        request.insert(connection.clone());
        request
    }

    fn evicted(connections: &[Arc<Connection>]) -> Vec<usize> {
        (0..connections.len()).filter(|index| connections[*index].evicted.is_cancelled()).collect()
    }

    #[test]
    fn a_flood_from_one_address_closes_only_its_own_oldest() {
        let all = Arc::default();
        let mut connections = vec![open(&all, 1)];
        connections.extend((0..MAX_STRANGERS + 1).map(|_| open(&all, 2)));
        assert_eq!(evicted(&connections), [1, 2]);
        drop(connections);
        assert!(all.lock().strangers.0.is_empty());
    }

    #[test]
    fn of_known_callers_the_longest_unused_goes_unless_it_streams() {
        let all = Arc::default();
        let known = || {
            let connection = open(&all, 1);
            Connection::trust(&request_on(&connection));
            connection
        };
        let mut connections: Vec<_> = (0..MAX_KNOWN).map(|_| known()).collect();
        let stream = Connection::spare(&request_on(&connections[0]));
        Connection::trust(&request_on(&connections[1]));
        connections.extend([known(), known()]);
        assert_eq!(evicted(&connections), [2]);
        drop(stream);
        assert_eq!(evicted(&connections), [2, 3]);
    }
}
