"""The fake's side of one call of a hook."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .. import kind as kinds
from ..host import Reference, Side, TokenLocation
from ..manifest import HookName
from ..objects import Object, at
from ..wire import serialize
from .run import Run
from .selector import matcher


@dataclass
class Call:
    """A `Host` that fails the test where podferry would fail the object."""

    hook: HookName
    manifest: Object
    documents: Mapping[str, Object]
    """`original`, `settings` and `facts`, and where the hook has one, `counterpart` or `admission`."""
    objects: Mapping[Side, Sequence[Object]]
    run: Run
    asked: list[Reference] = field(default_factory=list)
    """The targets of `host_name`."""

    def draft(self) -> str:
        return serialize(self.run.draft)

    def original(self) -> str:
        return serialize(self.documents["original"])

    def counterpart(self) -> str | None:
        return _optional(self.documents.get("counterpart"))

    def settings(self) -> str:
        return serialize(self.documents["settings"])

    def facts(self) -> str:
        return serialize(self.documents["facts"])

    def admission(self) -> str | None:
        return _optional(self.documents.get("admission"))

    def host_name(self, target: Reference) -> str:
        self.asked.append(target)
        return self._need(target.kind, _host_name(target.namespace, target.name))

    def get(self, side: Side, target: Reference) -> str | None:
        found = (it for it in self._find(side, target.kind, None) if _place(it)[1] == target.name)
        return _optional(
            next((it for it in found if side == "host" or _place(it)[0] == (target.namespace or "")), None)
        )

    def list(self, side: Side, kind: str, namespace: str | None) -> Sequence[str]:
        return [serialize(it) for it in self._find(side, kind, namespace)]

    def select(self, side: Side, kind: str, namespace: str | None, selector: str) -> Sequence[str]:
        matches = matcher(selector)
        return [serialize(it) for it in self._find(side, kind, namespace) if matches(at(it, "metadata.labels", {}))]

    def host_copy(self) -> str | None:
        if self.hook == "to-tenant":
            return self.counterpart()
        if (subject := self._subject()) is None:
            return None
        wanted = kinds.of(subject), _host_name(*_place(subject))
        return _optional(next((it for it in self.objects["host"] if (kinds.of(it), _place(it)[1]) == wanted), None))

    def in_tenant_names(self, text: str) -> str:
        subject = self._subject()
        if subject is None:
            return text
        text = text.replace(_host_name(_place(subject)[0], ""), "")
        for target in self.asked:
            text = text.replace(_host_name(target.namespace, target.name), target.name)
        return text

    def emit(self, kind: str, key: str, obj: str) -> str:
        self._only_in("to-host", "emit")
        self._require("emits", kind)
        self.run.emitted[key] = json.loads(obj)
        return f"{self._name()}-{key}-companion"

    def emit_named(self, kind: str, name: str, obj: str) -> None:
        self.emit(kind, name, obj)

    def companion_name(self, owner: Reference, kind: str, key: str) -> str:
        return self._need(kind, f"{owner.name}-{key}-companion")

    def import_(self, source: Reference, name: str) -> None:
        self._only_in("to-tenant", "import")
        self._require("imports", source.kind)
        self.run.imported.append((source.name, name))

    def token(self, audience: str | None, lifetime_seconds: int) -> TokenLocation:
        self._only_in("to-host", "ask for a token")
        if kinds.of(self.documents["original"]) != kinds.POD:
            raise AssertionError("only a pod can have a token")
        self.run.tokens.append((audience, lifetime_seconds))
        return TokenLocation(f"{self._name()}-tokens", f"token-{len(self.run.tokens) - 1}")

    def exclusive(self) -> None:
        self._only_in("to-host", "be exclusive")
        self.run.exclusive = True

    def revisit(self) -> None:
        self._only_in("to-host", "revisit")
        self.run.revisits = True

    def warn(self, message: str) -> None:
        self.run.warnings.append(message)

    def _only_in(self, hook: HookName, action: str) -> None:
        if self.hook != hook:
            raise AssertionError(f"only {hook} can {action}")

    def _require(self, path: str, kind: str) -> None:
        if kind not in at(self.manifest, path, []):
            raise AssertionError(f"the manifest does not list {kind} under {path}")

    def _name(self) -> str:
        return _place(self.documents["original"])[1]

    def _subject(self) -> Object | None:
        return self.documents.get("counterpart" if self.hook == "from-host" else "original")

    def _need(self, kind: str, name: str) -> str:
        self.run.needed.append((kind, name))
        return name

    def _find(self, side: Side, kind: str, namespace: str | None) -> Sequence[Object]:
        self._require(f"reads.{side}", kind)
        found = (it for it in self.objects[side] if kinds.of(it) == kind and namespace in (None, _place(it)[0]))
        return sorted(found, key=_place)


def _place(obj: Object) -> tuple[str, str]:
    return at(obj, "metadata.namespace", ""), at(obj, "metadata.name", "")


def _host_name(namespace: str | None, name: str) -> str:
    return f"{name}-{namespace}-host" if namespace else f"{name}-host"


def _optional(obj: Object | None) -> str | None:
    return None if obj is None else serialize(obj)
