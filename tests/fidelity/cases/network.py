"""Services."""

import time

from ..manifests import bracketed, fetch, field
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def service_stays_in_its_namespace(s: Space) -> None:
    s.sibling().serve("p", "theirs", {"app": "web"})
    s.serve("p", "ours", {"app": "web"})
    address = s.service("web", {"app": "web"})
    same(s.run(f"for n in `seq 12`; do {fetch(bracketed(address))}; done | sort -u"), "ours", "answers")


@case
def service_links_in_env(s: Space) -> None:
    address = s.service("my-db", {"app": "db"})
    time.sleep(2)
    script = "echo ${MY_DB_SERVICE_HOST-unset} ${MY_DB_SERVICE_PORT_WEB-unset} ${MY_DB_PORT_80_TCP-unset}"
    same(s.run(script), f"{address} 80 tcp://{bracketed(address)}:80", "links")
    same(s.run(script, enableServiceLinks=False), "unset unset unset", "links turned off")


@case
def service_without_selector(s: Space) -> None:
    s.serve("p", "manual", {})
    address = s.service("web", None)
    s.create(
        "EndpointSlice",
        "web-1",
        "discovery.k8s.io/v1",
        {"labels": {"kubernetes.io/service-name": "web"}},
        addressType="IPv6" if ":" in address else "IPv4",
        ports=[{"name": "web", "port": 8080}],
        endpoints=[{"addresses": [s.get("pod", "p")["status"]["podIP"]]}],
    )
    same(s.run(fetch(bracketed(address))), "manual", "answer")


@case
def node_port_is_the_one_shown(s: Space) -> None:
    s.serve("p", "hi", {"app": "web"})
    s.service("web", {"app": "web"}, type="NodePort")
    time.sleep(2)
    port = s.get("service", "web")["spec"]["ports"][0]["nodePort"]
    script = "case $HOST in *:*) HOST=[$HOST] ;; esac; " + fetch(f"$HOST:{port}")
    same(s.run(script, {"env": [field("HOST", "status.hostIP")]}), "hi", "answer")
