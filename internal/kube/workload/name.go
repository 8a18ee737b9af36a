// Package workload names Kubernetes workloads, without linking a Kubernetes client.
package workload

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// The kinds of workload that can be rolled.
const (
	Deployment  = "deployment"
	StatefulSet = "statefulset"
	DaemonSet   = "daemonset"
	CronJob     = "cronjob"
)

// Kinds lists them.
var Kinds = []string{Deployment, StatefulSet, DaemonSet, CronJob}

// Rollout is the workload of Argo Rollouts. It can be followed, but not patched.
const Rollout = "rollout"

// Group returns the API group of a kind of workload, or "" for any other kind.
func Group(kind string) string {
	switch kind {
	case Deployment, StatefulSet, DaemonSet:
		return "apps"
	case CronJob:
		return "batch"
	case Rollout:
		return "argoproj.io"
	}
	return ""
}

// Name is a workload as kubectl names it: deployment/portal.
type Name struct{ Kind, Name string }

func (n Name) String() string { return n.Kind + "/" + n.Name }

var objectName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

// ValidObjectName reports whether Kubernetes allows name for an object.
func ValidObjectName(name string) bool { return objectName.MatchString(name) }

// UnmarshalText reads kind/name, with the kind in any of kubectl's spellings.
func (n *Name) UnmarshalText(text []byte) error {
	kind, name, _ := strings.Cut(strings.TrimSpace(string(text)), "/")
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), ".apps"), ".batch") {
	case Deployment, "deployments", "deploy":
		*n = Name{Deployment, name}
	case StatefulSet, "statefulsets", "sts":
		*n = Name{StatefulSet, name}
	case DaemonSet, "daemonsets", "ds":
		*n = Name{DaemonSet, name}
	case CronJob, "cronjobs", "cj":
		*n = Name{CronJob, name}
	case Rollout, "rollouts", "ro":
		*n = Name{Rollout, name}
	default:
		return fmt.Errorf(
			"workload %q must be deployment/NAME or statefulset/NAME, or name a daemonset, cronjob or rollout",
			text,
		)
	}
	if !ValidObjectName(name) {
		return fmt.Errorf("workload %q needs a name of lower-case letters, digits, '.' and '-' after the slash", text)
	}
	return nil
}

// Template is a suspended Job or a CronJob, of which copies are run.
type Template Name

func (t Template) String() string { return Name(t).String() }

// UnmarshalText reads job/NAME or cronjob/NAME. A name alone is a Job's.
func (t *Template) UnmarshalText(text []byte) error {
	kind, name := path.Split(strings.TrimSpace(string(text)))
	*t = (Template{strings.TrimSuffix(strings.ToLower(cmp.Or(kind, "job")), "/"), name})
	if t.Kind != "job" && t.Kind != "cronjob" || !ValidObjectName(name) {
		return fmt.Errorf("%q must be job/NAME or cronjob/NAME", text)
	}
	return nil
}
