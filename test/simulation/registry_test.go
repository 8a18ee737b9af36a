package simulation

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"slices"

	memory "github.com/google/go-containerregistry/pkg/registry"
)

// registry answers which tags there are, and their digests. A tag's content never changes.
func (c *cluster) registry() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/{$}", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/v2/product/", memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	mux.HandleFunc("GET /v2/portal/tags/list", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(encode(object{"tags": c.pushed()}))
	})
	mux.HandleFunc("HEAD /v2/portal/manifests/{reference}", func(w http.ResponseWriter, r *http.Request) {
		for _, tag := range c.pushed() {
			digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(tag)))
			if asked := r.PathValue("reference"); asked == tag || asked == digest {
				w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
				w.Header().Set("Content-Length", "1")
				w.Header().Set("Docker-Content-Digest", digest)
				return
			}
		}
		http.NotFound(w, r)
	})
	return mux
}

func (c *cluster) pushed() []string {
	c.Lock()
	defer c.Unlock()
	return slices.Sorted(maps.Keys(c.lifetimes))
}
