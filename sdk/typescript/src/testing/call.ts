/** The fake's side of one call of a hook. */

import type { Host, Reference, Side, TokenLocation } from "../host.ts";
import { parse, serialize } from "../json.ts";
import * as kinds from "../kind.ts";
import type { HookName, Manifest } from "../manifest.ts";
import type { Fields, KubeObject } from "../objects.ts";
import type { Run } from "./run.ts";
import { matcher } from "./selector.ts";

/** What the call can read. */
export interface Documents extends Record<Side, KubeObject[]> {
  original: KubeObject;
  settings: Fields;
  facts: Fields;
  counterpart?: KubeObject | undefined;
  admission?: Fields;
}

/** A `Host` that fails the test where podferry would fail the object. */
export class Call implements Host {
  /** Each answer of `hostName`, with the name that it was given. */
  private readonly asked = new Map<string, string>();

  constructor(
    private readonly hook: HookName,
    private readonly manifest: Manifest,
    private readonly documents: Documents,
    private readonly run: Run,
  ) {}

  draft(): string {
    return serialize(this.run.draft);
  }

  original(): string {
    return serialize(this.documents.original);
  }

  counterpart(): string | undefined {
    return optional(this.documents.counterpart);
  }

  settings(): string {
    return serialize(this.documents.settings);
  }

  facts(): string {
    return serialize(this.documents.facts);
  }

  admission(): string | undefined {
    return optional(this.documents.admission);
  }

  hostName({ kind, namespace, name }: Reference): string {
    this.asked.set(hostName(namespace, name), name);
    return this.need(kind, hostName(namespace, name));
  }

  get(side: Side, { kind, namespace, name }: Reference): string | undefined {
    const named = this.find(side, kind, undefined).filter(({ metadata }) => metadata.name === name);
    return optional(named.find(({ metadata }) => side === "host" || metadata.namespace === namespace));
  }

  list(side: Side, kind: string, namespace: string | undefined): string[] {
    return this.find(side, kind, namespace).map(serialize);
  }

  select(side: Side, kind: string, namespace: string | undefined, selector: string): string[] {
    return this.find(side, kind, namespace).filter(matcher(selector)).map(serialize);
  }

  hostCopy(): string | undefined {
    if (this.hook === "to-tenant") return this.counterpart();
    const subject = this.subject();
    if (!subject) return undefined;
    const name = hostName(subject.metadata.namespace, subject.metadata.name ?? "");
    return optional(this.documents.host.find((it) => kinds.of(it) === kinds.of(subject) && it.metadata.name === name));
  }

  inTenantNames(text: string): string {
    const subject = this.subject();
    if (!subject) return text;
    const stripped = text.replaceAll(hostName(subject.metadata.namespace, ""), "");
    return [...this.asked].reduce((rest, [onHost, name]) => rest.replaceAll(onHost, name), stripped);
  }

  emit(kind: string, key: string, object: string): string {
    this.onlyIn("to-host", "emit");
    requireListed(kind, this.manifest.emits, "emits");
    this.run.emitted[key] = parse(object);
    return `${this.documents.original.metadata.name}-${key}-companion`;
  }

  emitNamed(kind: string, name: string, object: string): void {
    this.emit(kind, name, object);
  }

  companionName(owner: Reference, kind: string, key: string): string {
    return this.need(kind, `${owner.name}-${key}-companion`);
  }

  import(source: Reference, name: string): void {
    this.onlyIn("to-tenant", "import");
    requireListed(source.kind, this.manifest.imports, "imports");
    this.run.imported.push({ source: source.name, name });
  }

  token(audience: string | undefined, lifetimeSeconds: number): TokenLocation {
    this.onlyIn("to-host", "ask for a token");
    if (kinds.of(this.documents.original) !== kinds.POD) throw new Error("only a pod can have a token");
    const count = this.run.tokens.push({ audience, lifetimeSeconds });
    return { secret: `${this.documents.original.metadata.name}-tokens`, key: `token-${count - 1}` };
  }

  exclusive(): void {
    this.onlyIn("to-host", "be exclusive");
    this.run.exclusive = true;
  }

  revisit(): void {
    this.onlyIn("to-host", "revisit");
    this.run.revisits = true;
  }

  warn(message: string): void {
    this.run.warnings.push(message);
  }

  private onlyIn(hook: HookName, action: string): void {
    if (this.hook !== hook) throw new Error(`only ${hook} can ${action}`);
  }

  private subject(): KubeObject | undefined {
    return this.hook === "from-host" ? this.documents.counterpart : this.documents.original;
  }

  private need(kind: string, name: string): string {
    this.run.needed.push({ kind, name });
    return name;
  }

  private find(side: Side, kind: string, namespace: string | undefined): KubeObject[] {
    requireListed(kind, this.manifest.reads?.[side], `reads.${side}`);
    const place = ({ metadata }: KubeObject) => `${metadata.namespace ?? ""}\0${metadata.name}`;
    return this.documents[side]
      .filter((it) => kinds.of(it) === kind && (namespace === undefined || it.metadata.namespace === namespace))
      .sort((a, b) => (place(a) < place(b) ? -1 : 1));
  }
}

function requireListed(kind: string, listed: string[] | undefined, path: string): void {
  if (!listed?.includes(kind)) throw new Error(`the manifest does not list ${kind} under ${path}`);
}

function hostName(namespace: string | undefined, name: string): string {
  return namespace ? `${name}-${namespace}-host` : `${name}-host`;
}

function optional(document: Fields | undefined): string | undefined {
  return document && serialize(document);
}
