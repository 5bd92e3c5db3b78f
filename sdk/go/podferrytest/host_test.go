package podferrytest

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"podferry.io/podferry"
)

type request = podferry.Request[podferry.NoSettings]

func hostFor(t testing.TB, hook func(*request, podferry.Object) error) *Host {
	maps, on := []string{podferry.ConfigMap}, podferry.On(hook, podferry.Pod)
	return New(t, podferry.Policy[podferry.NoSettings]{Name: "test", Admit: on, ToHost: on, ReadsTenant: maps, Emits: maps})
}

func want[T any](t *testing.T, found, expected T) {
	t.Helper()
	if !reflect.DeepEqual(found, expected) {
		t.Errorf("found %v, expected %v", found, expected)
	}
}

func TestUnknownFieldsSurviveAndAnEqualDraftIsUnchanged(t *testing.T) {
	const future = `{"big":9007199254740993,"empty":[],"none":null,"ratio":0.1,"text":"<é&>"}`
	pod := Pod()
	pod.Set(Parse(future), "spec", "future")
	pod.Set(1, "spec", "priority")
	host := hostFor(t, func(_ *request, pod podferry.Object) error {
		pod.Object("spec")["priority"] = 1
		return nil
	})
	want(t, host.ToHost(pod).Changed, false)
	pod.Set(2, "spec", "priority")
	run := host.ToHost(pod)
	want(t, run.Changed, true)
	want(t, run.Draft.Object("spec", "future").String(), future)
}

func TestAWrappedStopIsStillOneAndDiscardsTheDraft(t *testing.T) {
	run := hostFor(t, func(_ *request, pod podferry.Object) error {
		pod.SetLabel("a", "b")
		return fmt.Errorf("spec: %w", podferry.Wait("for %d", 1))
	}).ToHost(Pod())
	want(t, run.Waits, "spec: for 1")
	want(t, run.Draft, Pod())
}

func TestCallsAreRecorded(t *testing.T) {
	run := hostFor(t, func(r *request, _ podferry.Object) error {
		r.Warn(r.InTenantNames(r.HostName(r.Sibling(podferry.Secret, "tls")) + " is missing"))
		r.Emit(podferry.ConfigMap, "notes", podferry.Object{"immutable": true})
		r.Token("vault", time.Hour)
		return nil
	}).ToHost(Pod())
	want(t, run.Warnings, []string{"tls is missing"})
	want(t, run.Needed, []podferry.Reference{{Kind: podferry.Secret, Name: "tls-default-host"}})
	want(t, run.Emitted, map[string]podferry.Object{"web-default-notes-host": {"immutable": true}})
	want(t, run.Tokens, []Token{{"vault", time.Hour}})
}

func TestANameFromAnotherNamespaceComesBack(t *testing.T) {
	run := hostFor(t, func(r *request, _ podferry.Object) error {
		r.Warn(r.InTenantNames(r.HostName(podferry.Reference{Kind: podferry.Secret, Namespace: "far", Name: "db"})))
		r.HostName(podferry.Reference{Kind: podferry.Namespace, Name: "default"})
		r.Warn(r.InTenantNames("tls-default-host"))
		return nil
	}).ToHost(Pod())
	want(t, run.Warnings, []string{"db", "tls"})
}

func TestSelectorsPickAsKubernetesDoes(t *testing.T) {
	for selector, names := range map[string]string{
		"": "abc", "app": "ab", "!app": "c", "app=a": "a", "app != a": "bc", "app in (a, b),app notin (a)": "b",
	} {
		host := hostFor(t, func(r *request, _ podferry.Object) error {
			for _, object := range r.Select(podferry.Tenant, podferry.ConfigMap, "", selector) {
				r.Warn(object.Name())
			}
			return nil
		})
		for _, metadata := range []string{`"c"`, `"b", "labels": {"app": "b"}`, `"a", "labels": {"app": "a"}`} {
			object := Parse(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": ` + metadata + `}}`)
			host.TenantObjects = append(host.TenantObjects, object)
		}
		want(t, strings.Join(host.ToHost(Pod()).Warnings, ""), names)
	}
}

// failing turns the failure of a test into a panic.
type failing struct{ testing.TB }

func (failing) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (failing) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestWhatWouldFailTheObjectFailsTheTest(t *testing.T) {
	for failure, misuse := range map[string]func(*request) error{
		"the manifest does not list v1/Secret under reads.host": func(r *request) error {
			r.List(podferry.Host, podferry.Secret, "")
			return nil
		},
		"the policy called Exclusive in admit, but only to-host may": func(r *request) error {
			r.Exclusive()
			return nil
		},
		"admit returned an error: broken": func(*request) error { return errors.New("broken") },
	} {
		func() {
			defer func() { want[any](t, recover(), failure) }()
			hostFor(failing{t}, func(r *request, _ podferry.Object) error { return misuse(r) }).Admit(Pod())
		}()
	}
}
