"""Pairs podferry's runs with the peer's."""

from dataclasses import dataclass
from pathlib import Path

from .common import Json

RECORDED_PEER = Path(__file__).with_name("recorded")


@dataclass(frozen=True)
class Pair:
    """The same run of both syncers. Either may be missing."""

    ours: Json | None
    peer: Json | None
    is_peer_recorded: bool

    @property
    def syncers(self) -> dict[str, Json]:
        named = {"podferry": self.ours, "vcluster (recorded)" if self.is_peer_recorded else "vcluster": self.peer}
        return {name: record for name, record in named.items() if record}


@dataclass(frozen=True)
class Comparison:
    single: Pair
    bursts: dict[int, Pair]

    @staticmethod
    def of(records: dict[str, Json], recorded: dict[str, Json]) -> "Comparison":
        """A run of the peer among `records` wins over the `recorded` one."""

        def pair(run: str) -> Pair:
            peer = f"vcluster-{run}"
            return Pair(
                records.get(f"podferry-{run}"), (recorded | records).get(peer), peer in recorded.keys() - records
            )

        sizes = {record["pods"] for name, record in (recorded | records).items() if "-burst-" in name}
        return Comparison(pair("single"), {pods: pair(f"burst-{pods}") for pods in sorted(sizes)})


def over_floor(record: Json, key: str) -> float:
    """Each run has a floor of its own, so this compares across runs where times do not."""
    return float(record["syncer"][key] / record["floor"][key])
