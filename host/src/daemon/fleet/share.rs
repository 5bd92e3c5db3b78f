//! How replicas share the tenants out. They know of each other only by the tenants' Leases.

use std::collections::HashMap;
use std::time::Duration;

/// How long a replica leaves a free Lease to one that has fewer tenants.
const COURTESY: Duration = Duration::from_secs(1);

/// One tenant, as one replica sees it.
#[derive(Clone, Copy, Debug)]
pub struct Seat<'a> {
    pub tenant: &'a str,
    /// Empty while the Lease is free.
    pub holder: &'a str,
    /// The replica that has asked the holder for it, or empty.
    pub heir: &'a str,
    pub free_for: Duration,
    pub here: Here,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Here {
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
pub fn next_move<'a>(me: &str, seats: &[Seat<'a>]) -> Option<Move<'a>> {
    let owner = |seat: &Seat<'a>| match seat {
        Seat { holder: "", here: Here::Serving, .. } => me,
        Seat { holder: "", .. } | Seat { heir: "", .. } => seat.holder,
        _ => seat.heir,
    };
    let mut loads: HashMap<&str, usize> = HashMap::new();
    seats.iter().for_each(|seat| *loads.entry(owner(seat)).or_default() += 1);
    loads.remove("");
    let mine = loads.remove(me).unwrap_or_default();
    let has_fewest = loads.values().all(|load| mine <= *load);

    let is_wanted = |seat: &&Seat| seat.here == Here::Serving && seat.holder == me && !["", me].contains(&seat.heir);
    let can_take = |seat: &&Seat| {
        matches!(seat.here, Here::Idle | Here::Doubtful)
            && (seat.holder == me || seat.holder.is_empty() && (has_fewest || seat.free_for >= COURTESY))
    };
    // One at a time, and none while tenants wait for anybody: a handover interrupts its tenant.
    let may_ask = has_fewest
        && !seats.iter().any(|seat| if seat.holder.is_empty() { seat.here == Here::Idle } else { seat.heir == me });
    let load = |seat: &&Seat| loads.get(seat.holder).copied().unwrap_or_default();
    let asked = seats.iter().filter(|seat| may_ask && seat.here == Here::Idle && seat.heir.is_empty());
    let asked = asked.max_by_key(load).filter(|seat| load(seat) >= mine + 2);

    (seats.iter().find(is_wanted).map(|seat| Move::Yield(seat.tenant)))
        .or_else(|| {
            seats.iter().filter(can_take).max_by_key(|seat| seat.holder == me).map(|seat| Move::Take(seat.tenant))
        })
        .or_else(|| asked.map(|seat| Move::Ask(seat.tenant)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seat<'a>(tenant: &'a str, holder: &'a str, here: Here) -> Seat<'a> {
        Seat { tenant, holder, heir: "", free_for: Duration::ZERO, here }
    }

    #[test]
    fn a_free_tenant_goes_to_the_least_busy_and_then_to_anybody() {
        let mut seats = [
            seat("1", "a", Here::Serving),
            seat("2", "a", Here::Serving),
            seat("3", "b", Here::Idle),
            seat("4", "", Here::Idle),
        ];
        assert_eq!(next_move("a", &seats), None);
        seats[3].free_for = COURTESY;
        assert_eq!(next_move("a", &seats), Some(Move::Take("4")));
        seats[3].here = Here::Unavailable;
        assert_eq!(next_move("a", &seats), None);
    }

    #[test]
    fn a_tenant_that_failed_here_is_not_asked_away_from_a_replica_that_serves_it() {
        assert_eq!(next_move("b", &[seat("1", "a", Here::Doubtful), seat("2", "a", Here::Doubtful)]), None);
        assert_eq!(next_move("b", &[seat("1", "a", Here::Idle), seat("2", "a", Here::Doubtful)]), Some(Move::Ask("1")));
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
                let view = |(name, &(holder, heir, server)): (_, &(_, _, &str))| Seat {
                    heir,
                    free_for: COURTESY * random.u32(..2),
                    ..seat(String::as_str(name), holder, if server == me { Here::Serving } else { Here::Idle })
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
