"""Events."""

from ..manifests import mount
from ..registry import case
from ..space import Space
from ..verdict import same


@case
def failures_are_told_in_tenant_names(s: Space) -> None:
    pod = s.pod("p", s.container(**mount()), volumes=[{"name": "data", "secret": {"secretName": "absent"}}])
    selector = f"involvedObject.uid={pod['metadata']['uid']},reason=FailedMount"

    def messages() -> list[str]:
        # A busy kubelet first reports that its own cache is late.
        said = (event["message"] for event in s.items("events", "--field-selector", selector))
        return [message for message in said if "failed to sync secret cache" not in message]

    message = s.until("a FailedMount event", messages)[0]
    same('"absent"' in message, True, f"the Secret's name in {message!r}")
