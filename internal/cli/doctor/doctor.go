// Package doctor checks a live set-up from where its user stands, with their
// kubeconfig and keychain, and names the remedy for what is wrong. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/home"
	"github.com/fleetlane/fleetlane/internal/config/hooks"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/wire"
)

const (
	checkTimeout = 30 * time.Second
	parallel     = 16
)

// Config says where the set-up's parts are.
type Config struct {
	Dir  home.Dir
	Keys keyring.Store
	// Identity returns the files of a service's certificate, by name.
	Identity func(ctx context.Context, service string) (keyring.Keys, error)
	// Plan returns why no Roll of a record can be planned.
	Plan func(context.Context, *fleet.Record) error
	// Remotes are the operators that dial out, whose clusters cannot be tried from here.
	Remotes []*pb.RemoteOperator
	// Absent has the ids of the installs that are retired or not yet installed.
	Absent []string
	// Status asks the running control plane.
	Status func(context.Context) (*pb.GetStatusResponse, error)
}

// Finding is the result of one check of one thing.
type Finding struct {
	Check   string `json:"check"`
	Subject string `json:"subject"`
	// Problem, with its remedy, is empty if all is well.
	Problem string `json:"problem"`
	// Note is worth knowing, and no failure.
	Note string `json:"note,omitzero"`
}

type check struct {
	name, subject string
	run           func(context.Context) error
}

// Run makes all checks.
func Run(ctx context.Context, cfg Config) ([]Finding, error) {
	records, badRecords := fleet.Load(cfg.Dir.Fleet())
	targets, badTargets := hooks.Load(cfg.Dir.Hooks())
	keys, badKeys := cfg.Keys.All(ctx)
	if err := errors.Join(badRecords, badTargets, badKeys); err != nil {
		return nil, err
	}
	checks := []check{
		{"control plane", "records in force", func(ctx context.Context) error { return inForce(ctx, cfg, records) }},
	}
	for _, name := range service.All {
		checks = append(
			checks,
			check{"certificate", name, func(ctx context.Context) error { return certificate(ctx, cfg, name) }},
		)
	}
	for _, name := range slices.Sorted(maps.Keys(targets.Targets)) {
		if secret := targets.Targets[name].Secret; secret != "" {
			checks = append(checks, check{"keys", name, func(context.Context) error { return present(keys, secret) }})
		}
	}
	checks = append(checks, recordChecks(cfg, records, keys)...)

	findings := make([]Finding, len(checks))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, c := range checks {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, checkTimeout)
			defer cancel()
			findings[i] = Finding{Check: c.name, Subject: c.subject, Problem: status.Convert(c.run(ctx)).Message()}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(
		findings,
		unrollable(records),
		absent(cfg.Absent),
		remoteFindings(cfg.Remotes),
		unusedKeys(keys, records, targets),
	), err
}

func unrollable(records *fleet.Fleet) []Finding {
	ids := records.WithoutExecutor()
	if len(ids) == 0 {
		return nil
	}
	note := "These have no executor, so they cannot be rolled: " + text.List(ids, 300) + "."
	return []Finding{{Check: "executor", Subject: "records", Note: note}}
}

func absent(ids []string) []Finding {
	if len(ids) == 0 {
		return nil
	}
	note := "These are retired or not installed, so only their keys were checked: " + text.List(ids, 300) + "."
	return []Finding{{Check: "installed", Subject: "records", Note: note}}
}

func unusedKeys(keys keyring.Keys, records *fleet.Fleet, targets *hooks.Config) (findings []Finding) {
	unused := maps.Clone(keys)
	delete(unused, keyring.Fleet)
	for _, target := range targets.Targets {
		delete(unused, target.Secret)
	}
	for _, r := range records.Records {
		for _, name := range r.Keys() {
			delete(unused, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if _, idle := unused[strings.TrimSuffix(name, ".previous")]; idle {
			note := fmt.Sprintf("No record uses the key %s. If an install has it, that needs a record, and "+
				"`fleetlane refusals` shows whether it calls. If none has, `fleetlane key revoke %[1]s` removes it.", name)
			findings = append(findings, Finding{Check: "keys", Subject: name, Note: note})
		}
	}
	return findings
}

func inForce(ctx context.Context, cfg Config, records *fleet.Fleet) error {
	s, err := cfg.Status(ctx)
	switch {
	case err != nil:
		return err
	case len(s.LedgerProblems) > 0:
		return fmt.Errorf("%s; make room, or mend the database", strings.Join(s.LedgerProblems, "; "))
	case len(s.Problems) > 0:
		return fmt.Errorf("an edit is broken: %s", strings.Join(s.Problems, "; "))
	case s.FleetHash != records.Hash():
		return fmt.Errorf("it has other records than %s; bring one of them up to date", cfg.Dir.Fleet())
	}
	for _, c := range s.Channels {
		if c.Problem != "" {
			return fmt.Errorf("the channel %s may be missing tags: %s", c.Name, c.Problem)
		}
	}
	return nil
}

// certificate checks a service's certificate as the router would.
func certificate(ctx context.Context, cfg Config, name string) error {
	files, err := cfg.Identity(ctx, name)
	peer, _ := cfg.Identity(ctx, service.Router) // Its own check says if that fails.
	if err == nil {
		err = pki.CheckIdentity(
			name,
			[]byte(files[pki.CertificateFile]),
			[]byte(files[pki.KeyFile]),
			[]byte(cmp.Or(peer[pki.AuthorityFile], files[pki.AuthorityFile])),
			time.Now(),
		)
	}
	if err != nil {
		return fmt.Errorf("%w; issue it again with `fleetlane cert issue %s`, `fleetlane cert secrets` or cert-manager",
			err, name)
	}
	return nil
}

func present(keys keyring.Keys, name string) error {
	if keys[name] == "" {
		return fmt.Errorf("the key %s has no value; `fleetlane key generate %[1]s` mints one", name)
	}
	return nil
}

// remoteFindings takes being away for no failure.
func remoteFindings(remotes []*pb.RemoteOperator) (findings []Finding) {
	for _, o := range remotes {
		finding := Finding{Check: "remote operator", Subject: o.Name, Problem: o.Problem}
		switch {
		case o.JoinTime == nil && o.InvitationExpireTime.AsTime().Before(time.Now()):
			finding.Problem = "its invitation has expired; run `fleetlane operator invite " + o.Name + "` again"
		case o.JoinTime == nil:
			finding.Note = o.Name + " is invited, and has not joined."
		case o.Offline:
			finding.Note = fmt.Sprintf(
				"%s has no network. Its last receipt is of %s.",
				o.Name,
				wire.Stamp(o.LastSeenTime.AsTime()),
			)
		case o.Connected:
			finding.Note = fmt.Sprintf(
				"%s is connected, with version %s. To try one of its installs, run `fleetlane roll ID TAG --dry-run`.",
				o.Name,
				o.Version,
			)
		default:
			finding.Note = fmt.Sprintf(
				"%s is away. It was last seen at %s, with version %s.",
				o.Name,
				o.LastSeenTime.AsTime().Format(time.RFC3339),
				o.Version,
			)
		}
		if o.Deployments > 0 {
			unchecked := fmt.Sprintf(
				"The cluster and registry of its %s were not checked.",
				text.Count(o.Deployments, "record"),
			)
			finding.Note = strings.TrimSpace(finding.Note + " " + unchecked)
		}
		findings = append(findings, finding)
	}
	return findings
}
