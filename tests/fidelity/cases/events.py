"""Events."""

from ..manifests import mount
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def failures_are_told_in_tenant_names(s: Space) -> None:
    pod = s.pod("p", s.container(**mount()), volumes=[{"name": "data", "secret": {"secretName": "absent"}}])
    selector = f"involvedObject.uid={pod['metadata']['uid']},reason=FailedMount"
    message = s.until("a FailedMount event", lambda: s.items("events", "--field-selector", selector))[0]["message"]
    same('"absent"' in message, True, f"the Secret's name in {message!r}")
