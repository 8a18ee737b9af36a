package actions

import (
	"context"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/store/audit/report"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/services/router/internal/txn"
)

var (
	transitions = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "fleetlane_action_transitions_total",
		Help: "How often actions entered each state.",
	}, []string{"state"})
	openActions = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fleetlane_actions_open",
		Help: "Actions that have not ended.",
	}, []string{"state"})
)

func stateLabel(state pb.ActionState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "ACTION_STATE_"))
}

// publish puts a change of state in the audit journal, the log and the metrics.
func publish(t txn.Txn, moved *stored.Action, from pb.ActionState, actor string) {
	a := moved.Action
	to := a.State
	message := a.Message
	entry := &pb.AuditEntry{
		Event: "action." + stateLabel(to), Actor: actor, Deployment: a.Deployment, ActionId: a.Id,
		Details: map[string]string{
			"kind":       a.Kind,
			"imageTag":   a.ImageTag,
			"target":     a.Target,
			"origin":     a.Origin,
			"planDigest": a.PlanDigest,
			"message":    message,
		},
	}
	if to == action.Done || to == action.Failed {
		report.Describe(entry, moved, t.Labels(a.Deployment))
	}
	audit.Decision(t.Tx, t.Records, t.Rules, entry)
	t.Tx.OnCommit(func() {
		transitions.WithLabelValues(stateLabel(to)).Inc()
		if action.Open(from) {
			openActions.WithLabelValues(stateLabel(from)).Dec()
		}
		if action.Open(to) {
			openActions.WithLabelValues(stateLabel(to)).Inc()
		}
		level := slog.LevelInfo
		if to == action.Failed || to == action.Refused {
			level = slog.LevelWarn
		}
		slog.Log(
			context.Background(),
			level,
			a.Kind+" is "+action.Name(to),
			"deployment", a.Deployment,
			"action", a.Id,
			"message", message,
			"trace", a.TraceId,
		)
	})
}
