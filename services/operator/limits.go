package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// hasLimits has the one key limitedKey while the last limits.yaml that was read limited anything.
const hasLimits ledger.Index = "has-limits"

const limitedKey = "limited"

var errLimitsGone = errors.New("limits.yaml is gone, and this operator has had limits; " +
	"its owner must put the file back, or write {} into it for no limits")

// readLimits reads the owner's limits afresh. While they cannot be read, nothing goes on.
func (s *Service) readLimits(ctx context.Context) (limits.Limits, error) {
	s.limitsMu.Lock()
	defer s.limitsMu.Unlock()
	l, err := limits.Load(s.cfg.Limits)
	switch {
	case err != nil:
	case l.Missing() && s.limited:
		err = errLimitsGone
	case l.Limited() != s.limited:
		err = s.noteLimited(ctx, l.Limited())
	}
	if err != nil {
		err = retry.Transient(fmt.Errorf("the owner's limits cannot be read: %w", err))
	}
	return l, err
}

// noteLimited stores whether the owner limits anything, so that a file which vanishes does not allow everything.
func (s *Service) noteLimited(ctx context.Context, limited bool) error {
	err := s.cfg.Ledger.Update(context.WithoutCancel(ctx), func(tx *ledger.Tx) error {
		if limited {
			hasLimits.Put(tx, limitedKey, "")
			tx.Audit(&pb.AuditEntry{Event: "limits.set"})
		} else {
			hasLimits.Delete(tx, limitedKey)
			tx.Audit(&pb.AuditEntry{Event: "limits.lifted"})
		}
		return nil
	})
	if err == nil {
		s.limited = limited
	}
	return err
}

// openLimits fails if the file is broken. One that has gone only holds work up, so that the operator can say why.
func (s *Service) openLimits(ctx context.Context) error {
	err := s.cfg.Ledger.View(ctx, func(tx *ledger.Tx) error {
		s.limited = hasLimits.Has(tx, limitedKey)
		return nil
	})
	if err != nil {
		return err
	}
	if _, err := s.readLimits(ctx); !errors.Is(err, errLimitsGone) {
		return err
	}
	slog.Warn("nothing will start", "error", errLimitsGone)
	return nil
}

// withLimits returns the job with the owner's limits, and fails if its images are beyond them. It comes before any registry is asked.
func (s *Service) withLimits(ctx context.Context, job executor.Job) (_ executor.Job, err error) {
	job.Limits, err = s.readLimits(ctx)
	if err == nil {
		err = job.Limits.AllowAction(kind.Of(job.Work))
	}
	if err != nil || job.Record.Image == "" {
		return job, err
	}
	for _, ref := range job.Artifacts() {
		if err := job.Limits.AllowImage(ref); err != nil {
			return job, err
		}
	}
	return job, nil
}

// bind makes a plan that may be signed hold only for this operator, and under the record's present settings.
func (s *Service) bind(p *pb.Plan, job executor.Job) error {
	switch {
	case s.cfg.Remote != nil:
		p.Operator = s.cfg.Name + " " + s.cfg.Remote.KeyID()
	case job.Limits.Signers != nil:
		p.Operator = s.cfg.Name
	default:
		return nil
	}
	p.SettingsDigest = "sha256:" + job.Record.RunHash()
	return plan.Render(p)
}

// checkLimitsAgain holds an interrupted run against the limits as they are now. Its way back is not limited.
func (r *runner) checkLimitsAgain(ctx context.Context, job executor.Job) error {
	if r.run.Failure != "" {
		return nil
	}
	return executor.Persist(context.WithoutCancel(ctx), r.report, func(context.Context) error {
		job, err := r.withLimits(ctx, job)
		for _, source := range plan.EffectsOf(r.run.Plan).Sources {
			err = cmp.Or(err, job.Limits.AllowSource(source))
		}
		if retry.IsTransient(err) && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// showsLogs reports whether containers' logs may reach the control plane. From a remote operator, that takes its owner's word.
func (s *Service) showsLogs() bool {
	if s.cfg.Remote == nil {
		return true
	}
	l, err := limits.Load(s.cfg.Limits)
	return err == nil && l.Logs
}
