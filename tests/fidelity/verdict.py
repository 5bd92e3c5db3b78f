"""How a case fails."""


class Mismatch(Exception):
    """The cluster did something other than plain Kubernetes does."""


def same(got: object, want: object, what: str) -> None:
    if got != want:
        raise Mismatch(f"{what}: got {got!r}, want {want!r}")
