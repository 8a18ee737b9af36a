package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/fleetlane/fleetlane/agent"
	"github.com/fleetlane/fleetlane/agent/nodestore"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

// Instance is a sample application with an embedded agent. It runs until ctx or the demo ends.
func Instance(ctx context.Context, demo home.Dir, id string) error {
	dir := instanceDir(demo, id)
	running := flock.New(filepath.Join(dir, runningFile))
	if err := running.Lock(); err != nil {
		return err
	}
	defer running.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		// The demo's lock is released however the demo ends.
		lock := flock.New(demo.Path(lockFile), flock.SetFlag(os.O_RDONLY))
		_, _ = lock.RLock(), lock.Close()
		stop()
	}()

	settings, err := agent.LoadSettings(filepath.Join(dir, "agent.yaml"), "")
	if err != nil {
		return err
	}
	store, err := nodestore.Open(filepath.Join(dir, nodesFile))
	if err != nil {
		return err
	}
	defer store.Close()
	a, err := agent.New(agent.Config{Dir: dir, Operations: store.Operations()})
	if err != nil {
		return err
	}
	defer a.Close()
	address := strings.TrimPrefix(settings.Get("Hosting:InstanceUrl"), "http://")
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", a.APIHandler())
	mux.Handle(wire.LanePath, a.LaneHandler())
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		version := settings.Get("SelfUpdate:CurrentVersion")
		_ = json.NewEncoder(w).Encode(page{Deployment: id, Version: version, Process: os.Getpid()})
	})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.Run(ctx) })
	group.Go(func() error { return web.Serve(ctx, listener, mux) })
	return group.Wait()
}

const (
	nodesFile = "nodes.db"
	// oldSpace is what the demo offers to delete.
	oldSpace = "Trial"
)

// furnish gives an install a space with a type, some pages, a grant and a GitSync node.
func furnish(ctx context.Context, dir string) error {
	store, err := nodestore.Open(filepath.Join(dir, nodesFile))
	if err != nil {
		return err
	}
	nodes := []nodestore.Node{
		{Path: oldSpace, Type: "Space", Creator: "admin"},
		{Path: oldSpace + "/Page", Type: nodestore.TypeNodeType},
		{Path: oldSpace + "/_Access/admin", Type: nodestore.TypeGrant, Content: []byte(`{"role":"Owner"}`)},
		{Path: oldSpace + "/_GitSync", Type: nodestore.TypeGitSync},
	}
	for i := range 250 {
		nodes = append(nodes, nodestore.Node{Path: fmt.Sprint(oldSpace, "/Pages/", i), Type: oldSpace + "/Page"})
	}
	return errors.Join(store.Put(ctx, nodes...), store.Close())
}
