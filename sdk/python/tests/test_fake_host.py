import unittest
from collections.abc import Callable
from typing import Any

from podferry import Facts, Object, Policy, Reference, Request, at, kind
from podferry.testing import FakeHost, make_object, make_pod
from podferry.testing.selector import matcher


def config_map(name: str, **metadata: Any) -> Object:
    return make_object(kind.CONFIG_MAP, name=name, **metadata)


class Calls(unittest.TestCase):
    def host(self, ask: Callable[[Request[Any]], Any], **world: Any) -> FakeHost:
        """A fake whose every hook leaves in `self.answer` what it got for its question."""
        maps = [kind.CONFIG_MAP]
        policy = Policy("test", reads={"tenant": maps, "host": maps}, emits=maps, imports=[kind.SECRET])
        self.answer: Any = None
        for add in policy.admit, policy.to_host, policy.to_tenant, policy.from_host:
            add(kind.ANY)(lambda request, _: setattr(self, "answer", ask(request)))
        return FakeHost(policy, **world)

    def test_reads_find_objects_by_side_namespace_and_labels(self) -> None:
        a, b, far = config_map("a"), config_map("b", labels={"app": "web"}), config_map("a", namespace="far")

        def ask(request: Request[Any]) -> list[Any]:
            return [
                request.get("tenant", request.sibling(kind.CONFIG_MAP, "a")),
                request.get("host", Reference(kind.CONFIG_MAP, "b")),
                request.list("tenant", kind.CONFIG_MAP),
                request.list("tenant", kind.CONFIG_MAP, "far"),
                request.select("tenant", kind.CONFIG_MAP, "app=web"),
            ]

        self.host(ask, tenant=[b, far, a]).to_host(make_pod())
        self.assertEqual(self.answer, [a, None, [far, a, b], [far], [b]])

    def test_what_a_hook_asks_for_is_recorded(self) -> None:
        def ask(request: Request[Any]) -> list[Any]:
            request.exclusive()
            request.revisit()
            request.emit_named(kind.CONFIG_MAP, "fixed", {})
            request.companion_name(Reference(kind.NAMESPACE, "shop"), kind.CONFIG_MAP, "ca")
            name = request.in_tenant_names(request.host_name(request.sibling(kind.SECRET, "tls")))
            return [name, request.emit(kind.CONFIG_MAP, "links", {"data": {}}), request.token("vault", 600)]

        run = self.host(ask).to_host(make_pod())
        self.assertEqual(self.answer, ["tls", "web-links-companion", ("web-tokens", "token-0")])
        self.assertEqual(run.needed, [(kind.CONFIG_MAP, "shop-ca-companion"), (kind.SECRET, "tls-shop-host")])
        self.assertEqual((run.emitted, run.tokens), ({"fixed": {}, "links": {"data": {}}}, [("vault", 600)]))
        self.assertTrue(run.exclusive and run.revisits)
        run = self.host(lambda it: it.import_(Reference(kind.SECRET, "a"), "b")).to_tenant(make_pod(), make_pod())
        self.assertEqual(run.imported, [("a", "b")])

    def test_a_name_from_another_namespace_comes_back(self) -> None:
        far = Reference(kind.SECRET, "db", namespace="far")
        self.host(lambda it: it.in_tenant_names(it.host_name(far))).to_host(make_pod())
        self.assertEqual(self.answer, "db")
        own = Reference(kind.NAMESPACE, "shop")
        self.host(lambda it: it.in_tenant_names(f"{it.host_name(own)} tls-shop-host")).to_host(make_pod())
        self.assertEqual(self.answer, "shop tls")

    def test_each_hook_gets_its_own_documents(self) -> None:
        pod, copy = make_pod(), make_pod(name="web-shop-host")
        host = self.host(lambda it: (at(it.admission, "operation"), it.counterpart, it.host_copy()), host=[copy])
        host.admit(pod, {"operation": "UPDATE"})
        self.assertEqual(self.answer, ("UPDATE", None, copy))
        host.to_tenant(pod, copy)
        self.assertEqual(self.answer, (None, copy, copy))
        host.from_host(make_object(kind.EVENT), pod)
        self.assertEqual(self.answer, (None, pod, copy))
        host.from_host(make_object(kind.NODE, namespace=None))
        self.assertEqual(self.answer, (None, None, None))

    def test_the_first_draft_has_no_status_uid_or_reserved_key(self) -> None:
        pod = make_object(kind.POD, {"status": {}}, labels={"podferry.io/tenant": "red", "a": "b"})
        metadata = {"name": "web", "namespace": "shop", "labels": {"a": "b"}}
        draft = self.host(lambda it: it.original).to_host(pod).passed()
        self.assertEqual((draft, self.answer), ({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}, pod))

    def test_a_call_that_podferry_would_refuse_fails_the_test(self) -> None:
        cases: dict[str, Callable[[Request[Any]], Any]] = {
            "does not list v1/Secret under reads.host": lambda it: it.list("host", kind.SECRET),
            "does not list v1/Secret under emits": lambda it: it.emit(kind.SECRET, "a", {}),
            "only to-tenant can import": lambda it: it.import_(Reference(kind.SECRET, "a"), "a"),
            "only a pod can have a token": lambda it: it.token(),
        }
        for message, ask in cases.items():
            with self.subTest(message), self.assertRaisesRegex(AssertionError, message):
                self.host(ask).to_host(make_object(kind.SERVICE))

    def test_facts_are_set_by_path_for_one_fake_alone(self) -> None:
        self.host(lambda it: it.facts, facts={"tenant.labels.team": "a"}).to_host(make_pod())
        self.assertEqual((self.answer.tenant_name, self.answer.tenant_labels), ("blue", {"team": "a"}))
        self.host(lambda it: it.facts).to_host(make_pod())
        self.assertEqual(self.answer.tenant_labels, {})


class Selectors(unittest.TestCase):
    def test_every_operator_selects_as_kubectl_does(self) -> None:
        cases = {"pool == tenants, example.com/zone in (a, b)": True, "gpu!=yes,!gpu,pool": True}
        cases |= {"pool!=tenants": False, "example.com/zone notin (a,b)": False, "pool,gpu": False, "gpu=": False}
        labels = {"pool": "tenants", "example.com/zone": "a"}
        self.assertEqual({text: matcher(text)(labels) for text in cases}, cases)

    def test_a_malformed_or_empty_selector_is_refused(self) -> None:
        for text in "", "a=b,", "=b", "a in (b", "a is (b)", "a b", "a=b=c", "a/b/c":
            with self.subTest(text), self.assertRaisesRegex(ValueError, "is not a label requirement"):
                matcher(text)


class FactsOfAHost(unittest.TestCase):
    def test_a_vendors_suffix_does_not_hide_the_version(self) -> None:
        versions = [Facts({"host": {"version": it}}).host_version for it in ("v1.34.1-eks-113", "v1.35+", "unknown")]
        self.assertEqual(versions, [(1, 34), (1, 35), None])

    def test_an_allow_list_may_hold_prefixes(self) -> None:
        facts = Facts({"allowed": {"runtimeClasses": ["kata-*", "gvisor"]}, "granted": {"runtimeClasses": ["runc"]}})
        self.assertEqual([facts.allows("runtimeClasses", it) for it in ("kata-a", "gvisor", "gvisor2")], [1, 1, 0])
        self.assertEqual([facts.is_granted(it, "runc") for it in ("runtimeClasses", "schedulerNames")], [True, False])

    def test_a_label_has_the_key_that_podferry_gives_it(self) -> None:
        self.assertEqual(Facts({}).label_key("example.com/team"), "policy.podferry.io/label.team-bec0c69d07e9c335")
        for key in "app", "app.kubernetes.io/name", "podferry.io/tenant":
            self.assertEqual(Facts({}).label_key(key), key)
        self.assertEqual(Facts({"host": {"keepsLabels": True}}).label_key("a/b"), "a/b")
