package podferrytest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"podferry.io/podferry"
	"podferry.io/podferry/internal/contract"
)

// call is the fake's side of one call of a hook.
type call struct {
	fake                            *Host
	hook                            contract.Hook
	manifest, original, counterpart podferry.Object
	run                             Run
	// asked holds the targets of HostName.
	asked []contract.Reference
}

func optional(object podferry.Object) string {
	if object == nil {
		return ""
	}
	return object.String()
}

func hostName(namespace, name string, more ...string) string {
	parts := slices.Concat([]string{name, namespace}, more, []string{"host"})
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
}

func (c *call) require(kind string, list ...string) {
	if !slices.Contains(c.manifest.Texts(list...), kind) {
		c.fake.t.Fatalf("the manifest does not list %s under %s", kind, strings.Join(list, "."))
	}
}

func (c *call) onlyIn(hook contract.Hook, method string) {
	if c.hook != hook {
		c.fake.t.Fatalf("the policy called %s in %s, but only %s may", method, c.hook, hook)
	}
}

// subject is the tenant's object that the call is about.
func (c *call) subject() podferry.Object {
	if c.hook == contract.FromHost {
		return c.counterpart
	}
	return c.original
}

func (c *call) need(kind, name string) string {
	c.run.Needed = append(c.run.Needed, podferry.Reference{Kind: kind, Name: name})
	return name
}

func (c *call) find(side contract.Side, kind, namespace string) []podferry.Object {
	objects, list := c.fake.TenantObjects, "tenant"
	if side == podferry.Host {
		objects, list, namespace = c.fake.HostObjects, "host", ""
	}
	c.require(kind, "reads", list)
	found := slices.DeleteFunc(slices.Clone(objects), func(object podferry.Object) bool {
		return object.Kind() != kind || (namespace != "" && object.Namespace() != namespace)
	})
	slices.SortFunc(found, func(a, b podferry.Object) int {
		return cmp.Or(cmp.Compare(a.Namespace(), b.Namespace()), cmp.Compare(a.Name(), b.Name()))
	})
	return found
}

func (c *call) Draft() string       { return c.run.Draft.String() }
func (c *call) Original() string    { return c.original.String() }
func (c *call) Counterpart() string { return optional(c.counterpart) }
func (c *call) Settings() string    { return c.fake.Settings.Clone().String() }
func (c *call) Facts() string       { return c.fake.Facts.Clone().String() }

func (c *call) Admission() string {
	if c.hook != contract.Admit {
		return ""
	}
	return optional(c.fake.Admission)
}

func (c *call) HostName(target contract.Reference) string {
	c.asked = append(c.asked, target)
	return c.need(target.Kind, hostName(target.Namespace, target.Name))
}

func (c *call) Get(side contract.Side, target contract.Reference) string {
	// As in podferry, a reference without a namespace means the object's own where the kind needs one.
	namespaces := []string{"", cmp.Or(target.Namespace, c.original.Namespace())}
	for _, object := range c.find(side, target.Kind, "") {
		if object.Name() == target.Name && (side == podferry.Host || slices.Contains(namespaces, object.Namespace())) {
			return object.String()
		}
	}
	return ""
}

func (c *call) List(side contract.Side, kind, namespace string) []string {
	return c.Select(side, kind, namespace, "")
}

func (c *call) Select(side contract.Side, kind, namespace, selector string) []string {
	requirements, err := parseSelector(selector)
	if err != nil {
		c.fake.t.Fatal(err)
	}
	var texts []string
	for _, object := range c.find(side, kind, namespace) {
		if !slices.ContainsFunc(requirements, func(r requirement) bool { return !r.holdsFor(object) }) {
			texts = append(texts, object.String())
		}
	}
	return texts
}

func (c *call) Emit(kind, key, object string) string {
	name := hostName(c.original.Namespace(), c.original.Name(), key)
	c.EmitNamed(kind, name, object)
	return name
}

func (c *call) EmitNamed(kind, name, object string) {
	c.onlyIn(contract.ToHost, "Emit")
	c.require(kind, "emits")
	c.run.Emitted[name] = Parse(object)
}

func (c *call) CompanionName(owner contract.Reference, kind, key string) string {
	return c.need(kind, hostName(owner.Namespace, owner.Name, key))
}

func (c *call) Import(source contract.Reference, name string) {
	c.onlyIn(contract.ToTenant, "Import")
	c.require(source.Kind, "imports")
	c.run.Imported[name] = source
}

func (c *call) Token(audience string, lifetimeSeconds uint32) (secret, key string) {
	c.onlyIn(contract.ToHost, "Token")
	if c.original.Kind() != podferry.Pod {
		c.fake.t.Fatal("only a pod can have a token")
	}
	token := Token{audience, time.Duration(lifetimeSeconds) * time.Second}
	if !slices.Contains(c.run.Tokens, token) {
		c.run.Tokens = append(c.run.Tokens, token)
	}
	key = fmt.Sprintf("token-%d", slices.Index(c.run.Tokens, token))
	return hostName(c.original.Namespace(), c.original.Name(), "tokens"), key
}

func (c *call) Warn(message string) {
	c.run.Warnings = append(c.run.Warnings, message)
}

func (c *call) HostCopy() string {
	subject := c.subject()
	for _, object := range c.fake.HostObjects {
		if object.Kind() == subject.Kind() && object.Name() == hostName(subject.Namespace(), subject.Name()) {
			return object.String()
		}
	}
	return ""
}

func (c *call) InTenantNames(text string) string {
	if subject := c.subject(); subject != nil {
		text = strings.ReplaceAll(text, "-"+hostName(subject.Namespace(), ""), "")
		for _, target := range c.asked {
			text = strings.ReplaceAll(text, hostName(target.Namespace, target.Name), target.Name)
		}
	}
	return text
}

func (c *call) Exclusive() {
	c.onlyIn(contract.ToHost, "Exclusive")
	c.run.Exclusive = true
}

func (c *call) Revisit() {
	c.onlyIn(contract.ToHost, "Revisit")
	c.run.Revisits = true
}
