"""What kubectl asks of a kubelet."""

import json
import os
import re
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from ..manifests import IDLE
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def logs_with_options(s: Space) -> None:
    s.pod("p", s.container(f"seq 5; {IDLE}"), s.container(f"echo other; {IDLE}", "second"))
    s.printed("p", "5\n")
    s.printed("p", "other\n", "second")
    same(s.kubectl("logs", "p", "-c", "main", "--tail=2"), "4\n5\n", "--tail")
    same(s.kubectl("logs", "p", "-c", "second", "--limit-bytes=3"), "oth", "--limit-bytes")
    same(bool(re.match(r"\d{4}-\S+ 1\n", s.kubectl("logs", "p", "-c", "main", "--timestamps"))), True, "--timestamps")


@case
def logs_follow_to_the_end(s: Space) -> None:
    s.pod("p", s.container("echo a; sleep 8; echo b"), restartPolicy="Never")
    s.wait("p", "to start", lambda p: p["status"]["phase"] != "Pending")
    same(s.kubectl("logs", "-f", "p"), "a\nb\n", "output")


@case
def exec_streams_and_exit_code(s: Space) -> None:
    s.pod("p")
    s.ready("p")
    for websockets in ("true", "false"):
        done = s.attempt(
            "exec",
            "-i",
            "p",
            "--",
            "sh",
            "-c",
            "cat; echo 'a&b=c' >&2; exit 3",
            stdin="in",
            env={**os.environ, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": websockets},
        )
        same(
            (done.returncode, done.stdout, done.stderr.splitlines()[0]), (3, "in", "a&b=c"), f"websockets={websockets}"
        )


@case
def copy_both_ways(s: Space) -> None:
    s.pod("p")
    s.ready("p")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(data := os.urandom(8 << 20))
        s.kubectl("cp", f"{folder}/in", "p:/tmp/blob")
        s.kubectl("cp", "p:/tmp/blob", f"{folder}/out")
        same(Path(folder, "out").read_bytes() == data, True, "the copy equals the file")


@case
def attach_feeds_stdin(s: Space) -> None:
    s.pod("p", s.reporter("read line; echo got $line", stdin=True), restartPolicy="Never")
    s.ready("p")
    s.kubectl("attach", "-i", "p", stdin="hello\n")
    same(s.report("p"), "got hello", "output")


@case
def port_forward_serves_many_connections(s: Space) -> None:
    s.serve("p", "hi", {})
    with subprocess.Popen(s.command("port-forward", "pod/p", ":8080"), stdout=subprocess.PIPE, text=True) as forward:
        try:
            port = re.findall(r"127.0.0.1:(\d+)", forward.stdout.readline() if forward.stdout else "")[0]
            for _ in range(5):
                same(urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=10).read(), b"hi\n", "page")
        finally:
            forward.terminate()


@case
def stats_and_metrics_name_the_tenant_pod(s: Space) -> None:
    s.pod("p")
    pod = s.ready("p")
    node = f"/api/v1/nodes/{pod['spec']['nodeName']}/proxy"
    want = {"name": "p", "namespace": s.name, "uid": pod["metadata"]["uid"]}

    # A busy kubelet fails such a request now and then.
    def page(path: str) -> str:
        return s.attempt("get", "--raw", f"{node}/{path}").stdout

    s.until(
        "the pod in the summary",
        lambda: want in [p["podRef"] for p in json.loads(page("stats/summary") or "{}").get("pods", [])],
    )
    s.until("the pod in the metrics", lambda: f'namespace="{s.name}",pod="p"' in page("metrics/resource"))
