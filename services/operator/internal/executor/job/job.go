// Package job runs a record's jobs, whichever executor rolls its workloads.
package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/kube"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

type runner struct {
	executor.Job
	// name is that of one of the record's jobs.
	name     string
	clusters *kube.Clusters
	// observer says which version runs. It is nil if the record's executor cannot.
	observer executor.Observer
	// spec is kept from planning.
	spec kube.JobSpec
}

// New returns the executor for one job, given the one that the record names.
func New(clusters *kube.Clusters, job executor.Job, own executor.Executor) executor.Executor {
	return newRunner(clusters, job, job.Work.Target, own)
}

func newRunner(clusters *kube.Clusters, job executor.Job, name string, own executor.Executor) *runner {
	observer, _ := own.(executor.Observer)
	return &runner{Job: job, name: name, clusters: clusters, observer: observer}
}

func (r *runner) template() (namespace kube.Namespace, template workload.Template, err error) {
	template, named := r.Record.Jobs[r.name]
	switch {
	case !named:
		return namespace, template, fmt.Errorf(
			"the record of %s has no job %q; it has [%s]",
			r.Record.ID,
			r.name,
			strings.Join(slices.Sorted(maps.Keys(r.Record.Jobs)), ", "),
		)
	case r.observer == nil:
		return namespace, template, errors.New(
			"a job needs an executor that sees the cluster: kubernetes, helm or git with observe",
		)
	}
	namespace, err = r.clusters.Namespace(r.Record.Executor.Workplace())
	return namespace, template, err
}

// Plan has the copy run the record's images at the version that the install runs.
func (r *runner) Plan(ctx context.Context, p *pb.Plan) error {
	namespace, template, err := r.template()
	if err != nil {
		return err
	}
	seen, err := r.observer.Observe(ctx)
	if err != nil {
		return err
	}
	if seen.Mismatch != nil {
		return fmt.Errorf("it is not known on which images to run the job, since %s", product.Explain(seen.Mismatch))
	}
	var images []image.Ref
	if v := seen.Running; v.GetTag() != "" {
		images = r.imagesAt(v)
		p.Notes = append(p.Notes, "Where it runs one of the record's images, that is at "+v.Tag+".")
	}
	if r.spec, _, err = namespace.CopyJob(ctx, template, images...); err != nil {
		return err
	}
	p.Namespace = namespace.Name()
	p.Steps = append(
		p.Steps,
		&pb.Step{Kind: &pb.Step_RunJob{RunJob: &pb.RunJob{Template: template.String(), SpecDigest: r.spec.Digest()}}},
	)
	return nil
}

func (r *runner) imagesAt(v *pb.Version) []image.Ref {
	if r.Record.FollowsProduct() {
		return r.Product.Catalog.Versions[v.Tag].Containers()
	}
	return append(r.Record.Further(v.Tag, nil), image.Ref{Repository: r.Record.Image, Tag: v.Tag, Digest: v.Digest})
}

// Run names its Job after the action, so there is at most one. After a crash it only looks for that.
func (r *runner) Run(ctx context.Context, step executor.Step) error {
	namespace, template, err := r.template()
	if err != nil {
		return err
	}
	name := kube.CopyName(template, r.Work.ActionId)
	if !step.Resumed {
		if err := r.start(ctx, namespace, template, name, step); err != nil {
			return err
		}
	}
	step.Report("waiting for job/" + name)
	err = namespace.AwaitJob(ctx, name)
	if ctx.Err() != nil {
		return err
	}
	log, unread := namespace.JobLog(ctx, name)
	if unread != nil {
		log = "its log could not be read: " + unread.Error()
	}
	for line := range strings.Lines(log) {
		step.Report(strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "?"))
	}
	return err
}

func (r *runner) start(
	ctx context.Context,
	namespace kube.Namespace,
	template workload.Template,
	name string,
	step executor.Step,
) error {
	err := executor.Persist(
		ctx,
		step.Report,
		func(ctx context.Context) error { return namespace.CheckIdle(ctx, template) },
	)
	if err != nil {
		return executor.Untouched(err)
	}
	return r.Attempt(ctx, step, func(ctx context.Context) error {
		return namespace.StartJob(ctx, template, name, r.Work.ActionId, r.spec)
	})
}
