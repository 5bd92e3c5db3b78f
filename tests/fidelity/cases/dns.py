"""Names, as a pod resolves them."""

import re

from ..manifests import fetch
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def service_and_headless_names_resolve(s: Space) -> None:
    s.serve("p", "hi", {"app": "web"}, hostname="web-0", subdomain="peers")
    s.service("web", {"app": "web"})
    s.service("peers", {"app": "web"}, clusterIP="None")
    same(s.run(f"{fetch('web')}; {fetch(f'web-0.peers.{s.name}.svc.cluster.local:8080')}"), "hi\nhi", "answers")


@case
def own_dns_options_are_merged(s: Space) -> None:
    got = s.run(
        "cat /etc/resolv.conf", dnsConfig={"searches": ["corp.example"], "options": [{"name": "ndots", "value": "2"}]}
    )
    search = re.findall(r"^search (.*)", got, re.M)[0].split()
    same(
        (search[0], search[-1], re.findall(r"ndots:\d", got)),
        (f"{s.name}.svc.cluster.local", "corp.example", ["ndots:2"]),
        "resolv.conf",
    )
