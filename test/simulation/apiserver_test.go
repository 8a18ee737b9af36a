package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
)

type object = map[string]any

// api answers as much of Kubernetes' API as the executor uses.
func (c *cluster) api() http.Handler {
	const apps, core = "/apis/apps/v1/namespaces/{install}/", "/api/v1/namespaces/{install}/"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+apps+"deployments/{name}", c.answer(c.get))
	mux.HandleFunc("PATCH "+apps+"deployments/{name}", c.answer(c.patch))
	mux.HandleFunc("GET "+core+"pods", c.answer(c.listPods))
	mux.HandleFunc("GET "+core+"pods/{name}/log", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, lastWords)
	})
	mux.HandleFunc("GET /api/v1", func(w http.ResponseWriter, _ *http.Request) {
		var served []object
		for _, kind := range []string{"Pod", "Secret", "PersistentVolumeClaim", "Namespace"} {
			served = append(
				served,
				object{"kind": kind, "name": strings.ToLower(kind) + "s", "namespaced": kind != "Namespace"},
			)
		}
		_, _ = w.Write(encode(object{"resources": served}))
	})
	nothingElse := c.answer(func(*install, *http.Request) (int, object) { return http.StatusOK, list(nil) })
	mux.HandleFunc("GET "+core+"{kind}", nothingElse)
	mux.HandleFunc("GET /apis/{group}/v1/namespaces/{install}/{kind}", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			c.watch(w, r)
		} else {
			nothingElse(w, r)
		}
	})
	return mux
}

const lastWords = "panic: no such table"

func (c *cluster) answer(handle func(*install, *http.Request) (int, object)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // Nothing may wait under the lock.
		r.Body = io.NopCloser(bytes.NewReader(body))
		c.Lock()
		code, answer := handle(c.install(r.PathValue("install")), r)
		c.Unlock()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write(encode(answer))
	}
}

func encode(o object) []byte {
	encoded, err := json.Marshal(o)
	if err != nil {
		panic(err)
	}
	return encoded
}

func list(items []object) object { return object{"apiVersion": "v1", "kind": "List", "items": items} }

func failure(code int, reason string) (int, object) {
	return code, object{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason}
}

func (i *install) workload(name string) *workload {
	return i.workloads[slices.IndexFunc(i.workloads, func(w *workload) bool { return w.name == name })]
}

func (*cluster) get(i *install, r *http.Request) (int, object) {
	w := i.workload(r.PathValue("name"))
	if w.deleted {
		return failure(http.StatusNotFound, "NotFound")
	}
	return http.StatusOK, deployment(i, w)
}

func (c *cluster) patch(i *install, r *http.Request) (int, object) {
	body, _ := io.ReadAll(r.Body)
	asked := gjson.ParseBytes(body)
	w := i.workload(r.PathValue("name"))
	switch {
	case w.deleted:
		return failure(http.StatusNotFound, "NotFound")
	case asked.Get("metadata.resourceVersion").Str != strconv.Itoa(w.version):
		return failure(http.StatusConflict, "Conflict")
	}
	w.action = asked.Get("metadata.annotations").Map()[kube.ActionAnnotation].Str
	made := patch{at: time.Now(), install: i, workload: slices.Index(i.workloads, w), to: w.image, before: truthOf(i)}
	made.action, made.wayBack = strings.CutSuffix(w.action, "-back")
	if to := asked.Get("spec.template.spec.containers.0.image"); to.Exists() {
		made.to = image.Parse(to.Str)
	}
	c.patches = append(c.patches, made)
	w.rollOut(made.to, made.at)
	c.publish(i)
	return http.StatusOK, deployment(i, w)
}

func (*cluster) listPods(i *install, r *http.Request) (int, object) {
	var items []object
	for _, w := range i.workloads {
		if asked := r.URL.Query().Get("labelSelector"); asked != "" && asked != "app="+w.name {
			continue
		}
		for _, p := range w.pods() {
			items = append(items, podObject(i, p))
		}
	}
	return http.StatusOK, list(items)
}

func (c *cluster) watch(out http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	events := make(chan []byte, 100)
	c.Lock()
	i := c.install(r.PathValue("install"))
	w := i.workload(strings.TrimPrefix(query.Get("fieldSelector"), "metadata.name="))
	switch since := query.Get("resourceVersion"); {
	case since == "" && !w.deleted:
		events <- event("ADDED", i, w)
	case since != "" && since != strconv.Itoa(w.version):
		events <- event("MODIFIED", i, w)
	}
	w.watchers[events] = true
	c.Unlock()
	defer func() {
		c.Lock()
		defer c.Unlock()
		delete(w.watchers, events)
	}()

	seconds, _ := strconv.Atoi(cmp.Or(query.Get("timeoutSeconds"), "3600"))
	out.Header().Set("Content-Type", "application/json")
	for end := time.After(time.Duration(seconds) * time.Second); http.NewResponseController(out).Flush() == nil; {
		select {
		case next := <-events:
			_, _ = out.Write(next)
		case <-end:
			return
		case <-r.Context().Done():
			return
		}
	}
}

// announce gives a workload that has changed a new version, and sends it to its watchers.
func (c *cluster) announce(i *install, w *workload) {
	served := servedState{w.deleted, w.generation, len(w.pods()), w.available()}
	if served == w.served {
		return
	}
	kind := "MODIFIED"
	if w.served.deleted {
		kind = "ADDED"
	}
	w.served = served
	c.version++
	w.version = c.version
	for events := range w.watchers {
		events <- event(kind, i, w)
	}
}

// servedState is all that can change in what the API server says of a workload.
type servedState struct {
	deleted                     bool
	generation, pods, available int
}

func event(kind string, i *install, w *workload) []byte {
	if w.deleted {
		kind = "DELETED"
	}
	return encode(object{"type": kind, "object": deployment(i, w)})
}

func podSpec(i *install, ref image.Ref) object {
	container := object{"name": "portal", "image": ref.String()}
	if i.probed {
		container["readinessProbe"] = object{}
	}
	return object{"containers": []object{container}}
}

func deployment(i *install, w *workload) object {
	return object{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"metadata": object{
			"name":            w.name,
			"generation":      w.generation,
			"resourceVersion": strconv.Itoa(w.version),
			"annotations":     object{kube.ActionAnnotation: w.action},
		},
		"spec": object{
			"replicas": w.replicas(),
			"selector": object{"matchLabels": object{"app": w.name}},
			"template": object{"spec": podSpec(i, w.image)},
		},
		"status": object{
			"observedGeneration":  w.generation,
			"replicas":            len(w.pods()),
			"updatedReplicas":     w.replicas(),
			"availableReplicas":   w.available(),
			"terminatingReplicas": 0,
		},
	}
}

func podObject(i *install, p *pod) object {
	status := object{"name": "portal", "restartCount": p.restarts}
	switch {
	case !p.started.IsZero():
		status["state"] = object{"running": object{"startedAt": p.started}}
	case p.exited.IsZero():
		status["state"] = object{"waiting": object{"reason": "ContainerCreating"}}
	default:
		status["state"] = object{"waiting": object{"reason": "CrashLoopBackOff"}}
	}
	if !p.exited.IsZero() {
		status["lastState"] = object{"terminated": object{"exitCode": 3, "reason": "Error", "finishedAt": p.exited}}
	}
	ready := object{"type": "Ready", "status": map[bool]string{true: "True", false: "False"}[p.ready]}
	return object{
		"apiVersion": "v1",
		"kind":       "Pod",
		"metadata":   object{"name": p.name, "uid": p.name, "creationTimestamp": p.created},
		"spec":       podSpec(i, p.image),
		"status":     object{"conditions": []object{ready}, "containerStatuses": []object{status}},
	}
}
