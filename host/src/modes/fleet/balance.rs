//! How replicas share the tenants out. They know of each other only by the tenants' Leases.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// How long a replica leaves a free Lease to one that has fewer tenants.
const COURTESY: Duration = Duration::from_secs(1);

/// One tenant, as one replica sees it.
#[derive(Clone, Copy, Debug)]
pub struct Assignment<'a> {
    pub tenant: &'a str,
    /// None while the Lease is free.
    pub holder: Option<&'a str>,
    /// The replica that has asked the holder for it.
    pub heir: Option<&'a str>,
    pub free_for: Duration,
    pub local: LocalState,
    /// When this replica last tried to take it.
    pub tried: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalState {
    Idle,
    /// Its last term here failed, so it is taken only if nobody else serves it.
    Doubtful,
    /// It is pausing after a term, or ending one.
    Unavailable,
    Serving,
}

#[derive(Debug, PartialEq)]
pub enum Move<'a> {
    Take(&'a str),
    Ask(&'a str),
    Yield(&'a str),
}

/// The next step towards every tenant being served, and no replica having two more than another.
pub fn next_move<'a>(me: &str, assignments: &[Assignment<'a>]) -> Option<Move<'a>> {
    let mut loads: HashMap<&str, usize> = HashMap::new();
    for owner in assignments.iter().filter_map(|assignment| assignment.owner(me)) {
        *loads.entry(owner).or_default() += 1;
    }
    let mine = loads.remove(me).unwrap_or_default();
    let has_fewest = loads.values().all(|load| mine <= *load);
    let is_mine = |assignment: &&Assignment| assignment.holder == Some(me);

    let is_wanted = |it: &&Assignment| it.local == LocalState::Serving && it.heir.is_some_and(|heir| heir != me);
    if let Some(wanted) = assignments.iter().filter(is_mine).find(is_wanted) {
        return Some(Move::Yield(wanted.tenant));
    }

    let is_open = |it: &&Assignment| is_mine(it) || (it.holder.is_none() && (has_fewest || it.free_for >= COURTESY));
    let is_idle = |it: &&Assignment| matches!(it.local, LocalState::Idle | LocalState::Doubtful);
    // In turns, or a few that keep failing would use up all the moves.
    let urgency = |it: &&Assignment| (is_mine(it), Reverse(it.tried));
    if let Some(open) = assignments.iter().filter(is_idle).filter(is_open).max_by_key(urgency) {
        return Some(Move::Take(open.tenant));
    }

    // One at a time, and none while tenants wait for anybody: a handover interrupts its tenant.
    let is_pending = |it: &Assignment| match it.holder {
        None => it.local == LocalState::Idle,
        Some(_) => it.heir == Some(me),
    };
    if !has_fewest || assignments.iter().any(is_pending) {
        return None;
    }
    let load = |it: &&Assignment| it.holder.and_then(|holder| loads.get(holder)).copied().unwrap_or_default();
    let busiest = assignments.iter().filter(|it| it.local == LocalState::Idle && it.heir.is_none()).max_by_key(load)?;
    (load(&busiest) >= mine + 2).then_some(Move::Ask(busiest.tenant))
}

impl<'a> Assignment<'a> {
    /// The replica that serves it, or is about to.
    fn owner(&self, me: &'a str) -> Option<&'a str> {
        match self.holder {
            None => (self.local == LocalState::Serving).then_some(me),
            Some(holder) => self.heir.or(Some(holder)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assignment<'a>(tenant: &'a str, holder: &'a str, local: LocalState) -> Assignment<'a> {
        Assignment { tenant, holder: named(holder), heir: None, free_for: Duration::ZERO, local, tried: None }
    }

    fn named(replica: &str) -> Option<&str> {
        Some(replica).filter(|replica| !replica.is_empty())
    }

    #[test]
    fn a_free_tenant_goes_to_the_least_busy_and_then_to_anybody() {
        let mut assignments = [
            assignment("1", "a", LocalState::Serving),
            assignment("2", "a", LocalState::Serving),
            assignment("3", "b", LocalState::Idle),
            assignment("4", "", LocalState::Idle),
        ];
        assert_eq!(next_move("a", &assignments), None);
        assignments[3].free_for = COURTESY;
        assert_eq!(next_move("a", &assignments), Some(Move::Take("4")));
        assignments[3].local = LocalState::Unavailable;
        assert_eq!(next_move("a", &assignments), None);
    }

    #[test]
    fn a_tenant_that_failed_here_is_not_asked_away_from_a_replica_that_serves_it() {
        assert_eq!(
            next_move("b", &[assignment("1", "a", LocalState::Doubtful), assignment("2", "a", LocalState::Doubtful)]),
            None
        );
        assert_eq!(
            next_move("b", &[assignment("1", "a", LocalState::Idle), assignment("2", "a", LocalState::Doubtful)]),
            Some(Move::Ask("1"))
        );
    }

    #[test]
    fn from_any_start_the_replicas_end_level_and_then_rest() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let replicas = &["a", "b", "c", "d"][..random.usize(1..=4)];
            let names: Vec<_> = (0..random.usize(0..30)).map(|number| number.to_string()).collect();
            // The holder, the heir, and who serves.
            let mut leases: Vec<_> =
                names.iter().map(|_| ["", "a"][random.usize(..2)]).map(|one| (one, "", one)).collect();
            let mut moves = 0;
            for round in 0..2000 {
                let me = replicas[random.usize(..replicas.len())];
                let view = |(name, &(holder, heir, server)): (_, &(_, _, &str))| Assignment {
                    heir: named(heir),
                    free_for: COURTESY * random.u32(..2),
                    ..assignment(
                        String::as_str(name),
                        holder,
                        if server == me { LocalState::Serving } else { LocalState::Idle },
                    )
                };
                let Some(step) = next_move(me, &names.iter().zip(&leases).map(view).collect::<Vec<_>>()) else {
                    continue;
                };
                assert!(round < 1500, "seed {seed} never rests");
                let (Move::Take(name) | Move::Ask(name) | Move::Yield(name)) = step;
                let lease = &mut leases[name.parse::<usize>().unwrap()];
                *lease = match step {
                    Move::Take(_) => (me, "", me),
                    Move::Ask(_) => (lease.0, me, lease.2),
                    Move::Yield(_) => (lease.1, "", ""),
                };
                moves += 1;
            }
            let loads: Vec<_> =
                replicas.iter().map(|one| leases.iter().filter(|lease| lease.2 == *one).count()).collect();
            assert_eq!(loads.iter().sum::<usize>(), names.len(), "seed {seed}");
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "seed {seed}: {loads:?}");
            assert!(moves <= names.len() * 5, "seed {seed}: {moves} moves");
        }
    }
}
