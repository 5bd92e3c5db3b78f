"""Claims."""

from ..manifests import mount
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def claim_keeps_data_between_pods(s: Space) -> None:
    s.create(
        "PersistentVolumeClaim",
        "disk",
        spec={
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": s.options.storage_class,
            "resources": {"requests": {"storage": "1Mi"}},
        },
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "disk"}}]
    s.run("echo kept >/data/f", mount(), volumes=volumes)
    same(s.run("cat /data/f", mount(), volumes=volumes), "kept", "the file")
    claim = s.get("pvc", "disk")
    same(
        (claim["status"]["phase"], bool(s.get("pv", claim["spec"]["volumeName"]))), ("Bound", True), "claim and volume"
    )


@case
def ephemeral_volume_has_one_claim(s: Space) -> None:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": s.options.storage_class,
        "resources": {"requests": {"storage": "1Mi"}},
    }
    s.pod("p", s.container(**mount()), volumes=[{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}])
    s.ready("p")
    s.until("the claim to be Bound", lambda: s.get("pvc", "p-data")["status"]["phase"] == "Bound")
    s.kubectl("delete", "pod", "p")
    s.until("the claim to go", lambda: not s.items("pvc"))
