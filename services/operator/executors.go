package operator

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/github"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/command"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/gitops"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/helm"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/job"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/kubernetes"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor/workflow"
)

// newExecutors is the only place in the operator that knows an executor by name.
func newExecutors(cfg Config, clusters *kube.Clusters, access registry.Access) map[string]executor.Factory {
	patcher := kubernetes.New(clusters)
	all := map[string]executor.Factory{
		fleet.ExecutorKubernetes: patcher,
		fleet.ExecutorHelm: helm.New(
			helm.Config{Clusters: clusters, Charts: cfg.Charts, Registry: access, Restarter: patcher},
		),
		fleet.ExecutorGit:     gitops.New(gitops.Config{Clusters: clusters, Credentials: cfg.Git, Restarter: patcher}),
		fleet.ExecutorCommand: command.New(cfg.Commands, cfg.Processes),
		fleet.ExecutorGitHub:  workflow.New(github.New(cfg.GitHub)),
	}
	for name, own := range all {
		all[name] = func(j executor.Job) executor.Executor {
			if kind.Of(j.Work) == kind.Job {
				return job.New(clusters, j, own(j))
			}
			if kind.Of(j.Work) == kind.Retire && j.Record.Retire != nil {
				return job.Before(clusters, j, j.Record.Retire.Job, own(j))
			}
			return own(j)
		}
	}
	return all
}

// newJob returns the work on an install that this operator serves. The work may be nil.
func (s *Service) newJob(deployment string, work *pb.Work) (executor.Job, error) {
	record := s.cfg.Fleet.Get().Get(deployment)
	var problem error
	switch {
	case record == nil:
		// The router has one, so this copy of the files may lag, or be half written.
		problem = fmt.Errorf("%s has no record of %q; add one to its fleet directory", s.cfg.Name, deployment)
		problem = retry.Transient(problem)
	case record.Executor.Operator != s.cfg.Name:
		problem = fmt.Errorf("the record of %s names %s, not %s", deployment, record.Executor.Operator, s.cfg.Name)
	case record.Executor.Name() == "":
		names := strings.Join(slices.Sorted(maps.Keys(s.executors)), ", executor.")
		problem = fmt.Errorf("the record of %s has no executor; add one of executor.%s", deployment, names)
	}
	if problem != nil {
		return executor.Job{}, problem
	}
	return executor.Job{
		Work:    work,
		Record:  record,
		Image:   image.Ref{Repository: record.Image, Tag: work.GetImageTag(), Digest: work.GetImageDigest()},
		Further: record.Further(work.GetImageTag(), work.GetImages()),
		Confirm: s.cfg.Ledger.Confirm,
	}, nil
}

func (s *Service) executorFor(job executor.Job) executor.Executor {
	return s.executors[job.Record.Executor.Name()](job)
}
