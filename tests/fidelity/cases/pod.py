"""The less common fields of a pod, and changes to one that runs."""

import base64
import json
import time

from ..manifests import Json, field, is_ready, mount
from ..nodes import last_node, refused_by_scheduler
from ..registry import case
from ..space import Space
from ..verdict import same

TOKEN_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


def claims(token: str) -> Json:
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


@case
def job_with_sidecar_completes(s: Space) -> None:
    spec = s.template(
        {}, "true", restartPolicy="Never", initContainers=[s.container(name="side", restartPolicy="Always")]
    )
    s.create(
        "Job",
        "work",
        "batch/v1",
        spec={"completions": 2, "parallelism": 2, "completionMode": "Indexed", "template": spec},
    )
    s.until("the Job", lambda: s.get("job", "work")["status"].get("succeeded") == 2)
    s.kubectl("delete", "job", "work")
    s.until("the pods to go", lambda: not s.items("pods"))


@case
def downward_volume_shows_only_tenant_metadata(s: Space) -> None:
    items = [
        {"path": p, "fieldRef": {"fieldPath": f"metadata.{p}"}} for p in ("name", "namespace", "labels", "annotations")
    ]
    got = s.run(
        "for f in name namespace labels; do cat /data/$f; echo; done; grep -v ^kubernetes.io/config /data/annotations",
        mount(),
        name="p",
        metadata={"labels": {"b": "2", "a": "1"}, "annotations": {"note": 'say "hi"\nbye'}},
        volumes=[{"name": "data", "downwardAPI": {"items": items}}],
    )
    same(got, f'p\n{s.name}\na="1"\nb="2"\nnote="say \\"hi\\"\\nbye"', "the files")


@case
def mounted_files_follow_changes(s: Space) -> None:
    s.create("ConfigMap", "c", data={"k": "old"})
    sources = [
        {"configMap": {"name": "c"}},
        {"downwardAPI": {"items": [{"path": "l", "fieldRef": {"fieldPath": "metadata.labels"}}]}},
    ]
    script = "until grep -q new /data/k && grep -q new /data/l; do sleep 1; done; echo seen"
    s.pod(
        "p",
        s.reporter(script, **mount()),
        restartPolicy="Never",
        metadata={"labels": {"v": "old"}},
        volumes=[{"name": "data", "projected": {"sources": sources}}],
    )
    s.ready("p")
    s.patch("configmap", "c", {"data": {"k": "new"}})
    time.sleep(2)
    s.kubectl("label", "pod", "p", "v=new", "--overwrite")
    s.until("the files to change", lambda: s.get("pod", "p")["status"]["phase"] == "Succeeded", factor=2)


@case
def token_is_the_tenants(s: Space) -> None:
    s.create("ServiceAccount", "robot")
    token, namespace = s.run(
        f"cat {TOKEN_DIR}/token; echo; cat {TOKEN_DIR}/namespace", name="p", serviceAccountName="robot"
    ).split()
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
    user = json.loads(s.kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(review)))["status"]["user"]
    same((user.get("username"), namespace), (f"system:serviceaccount:{s.name}:robot", s.name), "identity")
    same(claims(token)["kubernetes.io"]["pod"]["name"], "p", "bound pod")


@case
def token_keeps_audience_and_expiry(s: Space) -> None:
    source = {"serviceAccountToken": {"path": "t", "audience": "vault", "expirationSeconds": 900}}
    got = claims(s.run("cat /data/t", mount(), volumes=[{"name": "data", "projected": {"sources": [source]}}]))
    same((got["aud"], got["exp"] - got["iat"]), (["vault"], 900), "audience and lifetime")


@case
def no_token_when_declined(s: Space) -> None:
    same(s.run(f"test -e {TOKEN_DIR} || echo none", automountServiceAccountToken=False), "none", "token folder")


@case
def hostname_of_a_long_name(s: Space) -> None:
    # The longest name a kubelet can run: its log folder, NAMESPACE_NAME_UID, must fit in 255 bytes.
    name = ("n" * 62 + "-").ljust(255 - len(f"{s.name}__") - 36, "m")
    same(s.run("hostname", name=name), "n" * 62, "hostname")


@case
def subdomain_gives_the_tenant_fqdn(s: Space) -> None:
    said = s.run("grep db-0 /etc/hosts; hostname -f 2>/dev/null || true", name="p", hostname="db-0", subdomain="db")
    status, full = s.get("pod", "p")["status"], f"db-0.db.{s.name}.svc.cluster.local"
    addresses = [it["ip"] for it in status["podIPs"]]
    # busybox looks up its own name by IPv4 only.
    printed = [full] if any("." in address for address in addresses) else []
    same(sorted(said.splitlines()), sorted([f"{address}\t{full}\tdb-0" for address in addresses] + printed), "FQDN")
    same(status.get("initContainerStatuses"), None, "init container statuses")


@case
def readiness_gate_is_honoured(s: Space) -> None:
    s.pod("p", readinessGates=[{"conditionType": "example.com/lb"}])
    pod = s.wait("p", "to run", lambda p: p["status"].get("containerStatuses", [{}])[0].get("ready"))
    same(is_ready(pod), False, "Ready before the gate opens")
    s.patch(
        "pod", "p", {"status": {"conditions": [{"type": "example.com/lb", "status": "True"}]}}, "--subresource=status"
    )
    s.until("Ready", lambda: is_ready(s.get("pod", "p")), factor=2)


@case
def scheduling_gate_holds_the_pod(s: Space) -> None:
    s.pod("p", schedulingGates=[{"name": "example.com/wait"}])
    time.sleep(6)
    same(s.get("pod", "p")["status"].get("containerStatuses"), None, "containers while gated")
    s.patch("pod", "p", {"spec": {"schedulingGates": None}}, "--type=merge")
    s.ready("p")


@case
def deadline_added_later(s: Space) -> None:
    s.pod("p", restartPolicy="Never")
    s.ready("p")
    time.sleep(2)
    s.patch("pod", "p", {"spec": {"activeDeadlineSeconds": 1}})
    same(s.ended("p")["status"].get("reason"), "DeadlineExceeded", "reason")


@case
def ephemeral_container_runs(s: Space) -> None:
    s.pod("p")
    s.ready("p")
    debugger = s.container('test "$NAME" = p', "debug", env=[field("NAME", "metadata.name")])
    s.patch("pod", "p", {"spec": {"ephemeralContainers": [debugger]}}, "--subresource=ephemeralcontainers")
    pod = s.wait(
        "p",
        "to be debugged",
        lambda p: "terminated" in p["status"].get("ephemeralContainerStatuses", [{"state": {}}])[0]["state"],
    )
    same(pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0, "exit code")


@case
def resize_in_place(s: Space) -> None:
    s.pod("p", s.container(resources={"requests": {"cpu": "10m"}, "limits": {"cpu": "200m"}}))
    s.ready("p")
    s.patch(
        "pod",
        "p",
        {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "20m"}}}]}},
        "--subresource=resize",
    )
    pod = s.wait(
        "p",
        "to be resized",
        lambda p: p["status"]["containerStatuses"][0].get("allocatedResources", {}).get("cpu") == "20m",
    )
    same(pod["status"]["containerStatuses"][0]["restartCount"], 0, "restarts")


@case
def anti_affinity_stops_at_the_namespace(s: Space) -> None:
    term = {"labelSelector": {"matchLabels": {"app": "solo"}}, "topologyKey": "kubernetes.io/hostname"}
    for space in (s, s.sibling()):
        space.pod(
            "p",
            metadata={"labels": {"app": "solo"}},
            affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        )
        space.ready("p")


@case
def own_sources_beat_the_api_servers_variables(s: Space) -> None:
    s.create("ConfigMap", "own", data={"KUBERNETES_SERVICE_HOST": "proxy"})
    got = s.run(
        "echo $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT", {"envFrom": [{"configMapRef": {"name": "own"}}]}
    )
    same(got, "proxy 443", "variables")


@case
def user_reads_a_token_that_is_closed_to_others(s: Space) -> None:
    volume = {"name": "data", "projected": {"defaultMode": 0o400, "sources": [{"serviceAccountToken": {"path": "t"}}]}}
    same(s.run("head -c 2 /data/t", mount(), volumes=[volume], securityContext={"runAsUser": 1000}), "ey", "the token")


@case
def large_annotation_is_mounted_whole(s: Space) -> None:
    items = [{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]
    items.append({"path": "one", "fieldRef": {"fieldPath": "metadata.annotations['big']"}})
    got = s.run(
        "wc -c </data/one; grep -c '^big=' /data/all",
        mount(),
        metadata={"annotations": {"big": "x" * 200_000}},
        volumes=[{"name": "data", "downwardAPI": {"items": items}}],
    )
    same(got.split(), ["200000", "1"], "the files")


@case
def healthy_pod_has_no_warning_and_every_condition_a_generation(s: Space) -> None:
    s.pod("p", s.container(resources={"requests": {"cpu": "300m"}}))
    conditions = s.ready("p")["status"]["conditions"]
    same(
        {c["type"]: c.get("observedGeneration") for c in conditions}, {c["type"]: 1 for c in conditions}, "generations"
    )
    s.until("its events", lambda: s.items("events", "--field-selector=reason=Started"))
    # A busy kubelet may be slow to see the ConfigMap with the cluster's authority.
    warnings = [
        e["message"] for e in s.items("events") if e["type"] == "Warning" and "configmap cache" not in e["message"]
    ]
    same(warnings, [], "warnings")


@case
def pod_that_is_too_large_stays_unbound_or_is_rejected_by_the_node_it_names(s: Space) -> None:
    large = s.container(resources={"requests": {"cpu": "100000"}})
    s.pod("free", large)
    s.pod("named", large, nodeName=last_node(s))
    refused_by_scheduler(s, "free")
    same(s.ended("named")["status"]["reason"], "OutOfcpu", "the reason")
