import assert from "node:assert/strict";
import { test } from "node:test";
import { allows, hostVersion, isGranted, kind, labelKey, type Metadata, Policy, type Request } from "podferry";
import { FakeHost, makeObject, makePod, type World } from "podferry/testing";
import { matcher } from "../src/testing/selector.ts";

/** A fake whose every hook adds to `answers` what it got for its question. */
function asking<T>(ask: (request: Request) => T, world: World = {}) {
  const maps = [kind.CONFIG_MAP];
  const policy = new Policy({ name: "test", reads: { tenant: maps, host: maps }, emits: maps, imports: [kind.SECRET] });
  const answers: T[] = [];
  for (const hook of ["admit", "toHost", "toTenant", "fromHost"] as const) {
    policy[hook](kind.ANY, (request) => void answers.push(ask(request)));
  }
  return { host: new FakeHost(policy, world), answers };
}

function answer<T>(ask: (request: Request) => T, world: World): T | undefined {
  const { host, answers } = asking(ask, world);
  host.toHost(makePod());
  return answers[0];
}

test("reads find objects by side, namespace and labels", () => {
  const map = (metadata: Metadata) => makeObject(kind.CONFIG_MAP, { metadata });
  const [a, b, far] = [
    map({ name: "a" }),
    map({ name: "b", labels: { app: "web" } }),
    map({ name: "a", namespace: "far" }),
  ];
  const ask = (request: Request) => [
    request.get("tenant", request.sibling(kind.CONFIG_MAP, "a")),
    request.get("host", { kind: kind.CONFIG_MAP, name: "b" }),
    request.list("tenant", kind.CONFIG_MAP),
    request.list("tenant", kind.CONFIG_MAP, "far"),
    request.select("tenant", kind.CONFIG_MAP, "app=web"),
  ];
  assert.deepEqual(answer(ask, { tenant: [b, far, a] }), [a, undefined, [far, a, b], [far], [b]]);
});

test("what a hook asks for is recorded", () => {
  const { host, answers } = asking((request) => {
    request.exclusive();
    request.revisit();
    request.emitNamed(kind.CONFIG_MAP, "fixed", {});
    request.companionName({ kind: kind.NAMESPACE, name: "shop" }, kind.CONFIG_MAP, "ca");
    const name = request.inTenantNames(request.hostName(request.sibling(kind.SECRET, "tls")));
    return [name, request.emit(kind.CONFIG_MAP, "links", { data: {} }), request.token("vault", 600)];
  });
  const run = host.toHost(makePod());
  assert.deepEqual(answers, [["tls", "web-links-companion", { secret: "web-tokens", key: "token-0" }]]);
  assert.equal(run.needed.map(({ name }) => name).join(), "shop-ca-companion,tls-shop-host");
  assert.deepEqual(run.emitted, { fixed: {}, links: { data: {} } });
  assert.deepEqual(
    [run.tokens, run.exclusive, run.revisits],
    [[{ audience: "vault", lifetimeSeconds: 600 }], true, true],
  );
  const importing = asking((request) => request.import({ kind: kind.SECRET, name: "a" }, "b")).host;
  assert.deepEqual(importing.toTenant(makePod(), makePod()).imported, [{ source: "a", name: "b" }]);
});

test("a name from another namespace comes back", () => {
  const far = { kind: kind.SECRET, namespace: "far", name: "db" };
  const { host, answers } = asking((request) => request.inTenantNames(request.hostName(far)));
  host.toHost(makePod());
  assert.deepEqual(answers, ["db"]);
  const own = asking((it) => it.inTenantNames(`${it.hostName({ kind: kind.NAMESPACE, name: "shop" })} tls-shop-host`));
  own.host.toHost(makePod());
  assert.deepEqual(own.answers, ["shop tls"]);
});

test("each hook gets its own documents", () => {
  const [pod, copy] = [makePod(), makePod({}, { name: "web-shop-host" })];
  const { host, answers } = asking((it) => [it.admission?.operation, it.counterpart, it.hostCopy()], { host: [copy] });
  host.admit(pod, { operation: "UPDATE" });
  host.toTenant(pod, copy);
  host.fromHost(makeObject(kind.EVENT), pod);
  host.fromHost(makeObject(kind.NODE));
  const none = undefined;
  assert.deepEqual(answers, [
    ["UPDATE", none, copy],
    [none, copy, copy],
    [none, pod, copy],
    [none, none, none],
  ]);
});

test("the first draft has no status, UID or reserved key", () => {
  const pod = makeObject(kind.POD, { status: {}, metadata: { labels: { "podferry.io/tenant": "red", a: "b" } } });
  const { host, answers } = asking((request) => request.original);
  const metadata = { name: "web", namespace: "shop", labels: { a: "b" } };
  assert.deepEqual([host.toHost(pod).passed(), answers], [{ apiVersion: "v1", kind: "Pod", metadata }, [pod]]);
});

test("a call that podferry would refuse fails the test", () => {
  const cases: Record<string, (request: Request) => unknown> = {
    "does not list v1/Secret under reads.host": (it) => it.list("host", kind.SECRET),
    "does not list v1/Secret under emits": (it) => it.emit(kind.SECRET, "a", {}),
    "only to-tenant can import": (it) => it.import({ kind: kind.SECRET, name: "a" }, "a"),
    "only a pod can have a token": (it) => it.token(),
    "-1 is not a lifetime": (it) => it.token("vault", -1),
  };
  for (const [message, ask] of Object.entries(cases)) {
    assert.throws(() => asking(ask).host.toHost(makeObject(kind.SERVICE)), new RegExp(message));
  }
});

test("facts are merged into the defaults", () => {
  const facts = { host: { version: "v1.35+" }, allowed: { runtimeClasses: ["kata-*", "gvisor"] }, granted: { a: [1] } };
  const ask = ({ facts }: Request) => [
    facts.host.namespace,
    hostVersion(facts),
    ["kata-a", "gvisor", "gvisor2"].map((name) => allows(facts, "runtimeClasses", name)),
    [isGranted(facts, "a", 1), isGranted(facts, "b", 1)],
  ];
  assert.deepEqual(answer(ask, { facts }), [
    "tenant-blue",
    { major: 1, minor: 35 },
    [true, true, false],
    [true, false],
  ]);
});

test("a label has the key that podferry gives it", () => {
  const ask = ({ facts }: Request) => ["example.com/team", "app.kubernetes.io/name"].map((key) => labelKey(facts, key));
  assert.deepEqual(answer(ask, {}), ["policy.podferry.io/label.team-bec0c69d07e9c335", "app.kubernetes.io/name"]);
  assert.equal(answer(ask, { facts: { host: { keepsLabels: true } } })?.[0], "example.com/team");
});

test("every operator selects as kubectl does", () => {
  const pod = makePod({}, { labels: { pool: "tenants", "example.com/zone": "a" } });
  for (const text of ["pool == tenants, example.com/zone in (a, b)", "gpu!=yes,!gpu,pool"])
    assert.ok(matcher(text)(pod), text);
  for (const text of ["pool!=tenants", "example.com/zone notin (a,b)", "pool,gpu", "gpu="])
    assert.ok(!matcher(text)(pod), text);
  for (const text of ["", "a=b,", "=b", "a in (b", "a is (b)", "a b", "a=b=c", "a/b/c"]) {
    assert.throws(() => matcher(text), /is not a label requirement/, text);
  }
});
