"""The kubelet's work."""

import json

from ...api import MERGE, STRATEGIC, api, edit, send, websocket
from ...manifests import IDLE, Json, field, is_ready
from ...nodes import on_node
from ...registry import case, needs
from ...space import Space
from ...verdict import same
from ...workloads import condition, running, volume_mount


def hook_reaches_another_pod(s: Space, moment: str) -> None:
    s.pod(
        "ear",
        s.container(
            f"mkdir /tmp/w; touch /tmp/w/knock; httpd -f -vv -p 8080 -h /tmp/w 2>&1 & {IDLE}",
            readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        ),
    )
    ear = running(s, "ear")
    hook = {moment: {"httpGet": {"host": ear["status"]["podIP"], "port": 8080, "path": "/knock"}}}
    s.pod(
        "p",
        s.container(lifecycle=hook),
        terminationGracePeriodSeconds=15,
        affinity=on_node("metadata.name", ear["spec"]["nodeName"], "matchFields"),
    )
    running(s, "p")
    send(s, "DELETE", "pods/p")
    s.until("the knock", lambda: b"/knock" in send(s, "GET", "pods/ear/log")[1])


def resized(s: Space, want: Json) -> None:
    def is_done(pod: Json) -> bool:
        pending = condition(pod, "PodResizePending") or condition(pod, "PodResizeInProgress")
        shown = {c["name"]: c.get("resources", {}) for c in pod["status"]["containerStatuses"]}
        return (
            shown == want and not pending and pod["status"].get("observedGeneration") == pod["metadata"]["generation"]
        )

    same(
        {c["restartCount"] for c in s.wait("p", "to be resized", is_done)["status"]["containerStatuses"]},
        {0},
        "restarts",
    )


def sized(low: str, high: str = "") -> Json:
    return {"requests": {"cpu": low, "memory": "20Mi"}, **({"limits": {"cpu": high}} if high else {})}


@case
def start_hook_calls_another_pod(s: Space) -> None:
    hook_reaches_another_pod(s, "postStart")


@case
def stop_hook_calls_another_pod(s: Space) -> None:
    hook_reaches_another_pod(s, "preStop")


@case
def hosts_file_is_managed_unless_mounted(s: Space) -> None:
    volumes = [{"name": "own", "hostPath": {"path": f"/var/lib/{s.name}", "type": "FileOrCreate"}}]
    script = "grep -c 'managed hosts file' /etc/hosts"
    same(s.run(script, volumes=volumes), "1", "a plain container")
    same(
        s.run(script, {"volumeMounts": [{"name": "own", "mountPath": "/etc/hosts"}]}, volumes=volumes),
        "0",
        "one that mounts its own",
    )
    same(s.run("grep -c '(host network)' /etc/hosts", hostNetwork=True), "1", "one on the node's network")


@needs("lab-images")
@case
def each_change_of_spec_is_observed(s: Space) -> None:
    s.pod("p", initContainers=[s.container("true", "first")])
    running(s, "p")
    changes = [
        lambda p: p["spec"]["tolerations"].append({"key": "new", "value": "x", "effect": "NoSchedule"}),
        lambda p: p["spec"].update(activeDeadlineSeconds=5000),
        lambda p: p["spec"]["containers"][0].update(image="localhost/pause:lab"),
        lambda p: p["spec"]["initContainers"][0].update(image="localhost/pause:lab"),
    ]
    for generation, change in enumerate(changes, 2):
        same(edit(s, "pods/p", change)["metadata"]["generation"], generation, "generation")
        s.wait("p", f"to show generation {generation}", lambda p: p["status"].get("observedGeneration") == generation)


@case
def five_hundred_generations_converge(s: Space) -> None:
    s.pod("p", activeDeadlineSeconds=5000)
    running(s, "p")
    for left in range(4999, 4500, -1):
        api(s, "PATCH", "pods/p", {"spec": {"activeDeadlineSeconds": left}}, MERGE)
    s.wait("p", "to show generation 500", lambda p: p["status"].get("observedGeneration") == 500)


@case
def resize_raises_lowers_and_adds(s: Space) -> None:
    before = {"a": sized("20m", "300m"), "b": sized("20m", "300m"), "c": sized("20m"), "d": {}}
    after = {"a": sized("30m", "400m"), "b": sized("10m", "200m"), "c": sized("20m", "300m"), "d": sized("10m")}
    s.pod("p", *(s.container(name=name, resources=size) for name, size in before.items()))
    running(s, "p")
    for want in (after, {**after, "a": before["a"], "b": before["b"]}):
        api(
            s,
            "PATCH",
            "pods/p/resize",
            {"spec": {"containers": [{"name": n, "resources": r} for n, r in want.items()]}},
            STRATEGIC,
        )
        resized(s, want)


@case
def resize_by_replacing_to_an_equivalent(s: Space) -> None:
    s.pod("p", s.container(resources=sized("2m", "300m")))
    running(s, "p")
    edit(s, "pods/p/resize", lambda pod: pod["spec"]["containers"][0].update(resources=sized("1m", "300m")))
    resized(s, {"main": sized("1m", "300m")})


@case
def second_ephemeral_container_joins_the_first(s: Space) -> None:
    s.pod("p")
    running(s, "p")
    for count, name in enumerate(("one", "two"), 1):
        extra = s.container(f"echo {name}; {IDLE}", name, stdin=True, tty=True)
        edit(
            s,
            "pods/p",
            lambda pod: pod["spec"].setdefault("ephemeralContainers", []).append(extra),
            "/ephemeralcontainers",
        )
        s.wait(
            "p",
            f"to run {name}",
            lambda p: sum("running" in c["state"] for c in p["status"].get("ephemeralContainerStatuses", [])) == count,
        )
        s.until("its log", lambda: name.encode() in send(s, "GET", f"pods/p/log?container={name}")[1])


@case
def status_can_be_written_by_hand(s: Space) -> None:
    s.pod("p")
    running(s, "p")
    said = api(s, "PATCH", "pods/p/status", {"status": {"reason": "Hand", "message": "by hand"}}, MERGE)["status"]
    same((said["reason"], said["message"]), ("Hand", "by hand"), "the answer")
    same(
        is_ready(edit(s, "pods/p", lambda pod: condition(pod, "Ready").update(status="False"), "/status")),
        False,
        "Ready",
    )
    api(s, "DELETE", "pods?gracePeriodSeconds=1")
    s.until("the pod to go", lambda: not s.items("pods"))


@case
def exec_and_logs_over_the_first_websocket_protocols(s: Space) -> None:
    s.pod("p", s.container(f"echo awake; {IDLE}"))
    s.printed("p", "awake\n")
    frames = websocket(s, "pods/p/exec?stdout=1&stderr=1&command=echo&command=far%20away", "channel.k8s.io")
    same(b"".join(f[1:] for f in frames if f[:1] == b"\1"), b"far away\n", "exec")
    same(b"".join(websocket(s, "pods/p/log", "binary.k8s.io")), b"awake\n", "log")


@case
def bad_subpath_is_mended_by_an_annotation(s: Space) -> None:
    s.pod(
        "p",
        s.container(
            env=[field("PART", "metadata.annotations['part']")], volumeMounts=[volume_mount(subPathExpr="$(PART)/x")]
        ),
        metadata={"annotations": {"part": "/absolute"}},
        volumes=[{"name": "data", "emptyDir": {}}],
    )
    s.wait("p", "to be held", lambda p: "CreateContainerConfigError" in json.dumps(p["status"]))
    s.patch("pod", "p", {"metadata": {"annotations": {"part": "relative"}}})
    running(s, "p")


@case
def odd_env_prefixes_and_a_safe_sysctl(s: Space) -> None:
    s.create("ConfigMap", "c", data={"k": "1"})
    s.create("Secret", "c", stringData={"k": "2"})
    sources = [{"prefix": "9_", "configMapRef": {"name": "c"}}, {"prefix": "$_-.", "secretRef": {"name": "c"}}]
    got = s.run(
        r"tr '\0' '\n' </proc/1/environ | grep k= | sort; cat /proc/sys/kernel/shm_rmid_forced",
        {"envFrom": sources},
        securityContext={"sysctls": [{"name": "kernel.shm_rmid_forced", "value": "1"}]},
    )
    same(got, "$_-.k=2\n9_k=1\n1", "output")
