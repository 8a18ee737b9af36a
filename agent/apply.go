package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/fleetlane/fleetlane/gen/fleetlane/agent/v1"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/wire"
)

const migrationTimeout = 15 * time.Minute

// mode asks the updater only if the settings let it patch.
func (a *Agent) mode(ctx context.Context, o options) (m mode, err error) {
	able := false
	if o.canPatch && a.cfg.Updater != nil {
		able, err = a.cfg.Updater.CanPatch(ctx)
	}
	return chooseMode(o.canPatch, able, a.route(o)), err
}

// apply acts on a tag that has passed the gates.
func (c checkRun) apply(ctx context.Context, tag string) (Verdict, string, error) {
	m, err := c.mode(ctx, c.options)
	if err != nil {
		return "", "", err
	}
	r := c.route(c.options)
	switch m {
	case modeSelfPatch:
		return c.selfPatch(ctx, tag)
	case modeControlLane:
		event := c.announcement(wire.EventUpdateAvailable, time.Now())
		event.NewVersion = tag
		event.NewImage = c.options.image(tag)
		if err := c.deliver(ctx, r, c.options.Get(r.secretKey), event.Encode(), false); err != nil {
			return HandoverFailed, fmt.Sprintf("%s was not handed over: %v", tag, err), nil
		}
		c.note(ctx, func(state *stored.SelfUpdate) {
			state.LastHandover = &agentv1.Handover{Tag: tag, Time: timestamppb.Now(), Destination: r.destination()}
		})
		return HandedOver, fmt.Sprintf("%s was handed over to %s", tag, r.destination()), nil
	case modeDetectOnly:
	}
	return DetectOnly, fmt.Sprintf("%s is available, but this instance cannot patch itself, and %s", tag,
		r.missing), nil
}

func (c checkRun) announcement(event string, detected time.Time) wire.Announcement {
	a := c.options.announcement(event, detected)
	a.CurrentVersion = c.options.installed
	a.CurrentImage = c.options.image(a.CurrentVersion)
	a.Policy = string(c.policy.Channel)
	a.Pattern = strings.TrimSpace(c.policy.Pattern)
	a.Trigger = string(c.trigger)
	return a
}

func (c checkRun) selfPatch(ctx context.Context, tag string) (Verdict, string, error) {
	if until, early := c.paced(); early {
		return Deferred, fmt.Sprintf("%s waits until %s, because of SelfUpdate:MinRollInterval", tag, until), nil
	}
	image := c.options.image(tag)
	if err := c.migrate(ctx, image); errors.Is(err, ErrMigrationUnavailable) {
		return MigrationUnavailable, fmt.Sprintf("%s was not applied: %v", tag, err), nil
	} else if err != nil {
		return MigrationFailed, fmt.Sprintf("%s was not applied, because its migration failed: %v", tag, err), nil
	}
	if err := c.rollOwn(ctx, func() error { return c.cfg.Updater.Patch(ctx, image) }); err != nil {
		return "", "", fmt.Errorf("applying %s: %w", tag, err)
	}
	return Applied, "patched to " + image, nil
}

func (c checkRun) paced() (until string, early bool) {
	next := c.lastRoll.Add(c.options.minRollInterval)
	return wire.Stamp(next), c.options.minRollInterval > 0 && time.Now().Before(next)
}

// rollOwn notes the time before the roll, which may end this process.
func (c checkRun) rollOwn(ctx context.Context, roll func() error) error {
	mark := func(t time.Time) {
		c.lastRoll = t
		c.note(ctx, func(state *stored.SelfUpdate) { state.LastRollTime = timestamppb.New(t) })
	}
	before := c.lastRoll
	mark(time.Now())
	err := roll()
	if err != nil {
		mark(before)
	}
	return err
}

func (c checkRun) migrate(ctx context.Context, image string) error {
	ctx, cancel := context.WithTimeout(ctx, migrationTimeout)
	defer cancel()
	if c.cfg.Migrate != nil {
		return c.cfg.Migrate(ctx, image)
	}
	const key = "SelfUpdate:MigrationUrl"
	if c.options.Get(key) == "" {
		return nil
	}
	status, _, err := c.askApplication(ctx, key, map[string]string{"image": image})
	if status == http.StatusForbidden {
		return ErrMigrationUnavailable
	}
	return err
}

// askApplication posts a question to the URL in a setting, and fails unless the answer is a 2xx.
func (c checkRun) askApplication(
	ctx context.Context,
	key string,
	question map[string]string,
) (status int, answer []byte, err error) {
	body, err := json.Marshal(question)
	if err == nil {
		var response web.Response
		response, err = web.Post(ctx, c.client, c.options.Get(key), "", body, nil)
		status = response.Status
		answer = response.Body
	}
	if err == nil && status/100 != 2 {
		err = fmt.Errorf("it answered %d", status)
	}
	if err != nil {
		return status, nil, fmt.Errorf("%s: %w", key, err)
	}
	return status, answer, nil
}

// restartIfPending follows a check that changed nothing with the restart that the application asked for.
func (c checkRun) restartIfPending(ctx context.Context, result Result) Result {
	pending := c.restart.Load()
	if pending == nil {
		return result
	}
	verdict, outcome, err := c.restartNow(ctx, pending)
	if err != nil {
		verdict = RestartUnavailable
		outcome = err.Error()
	}
	result.Verdict = verdict
	result.Message = fmt.Sprintf("%s; a restart is pending (%s): %s", result.Message, pending.reason, outcome)
	return result
}

func (c checkRun) restartNow(ctx context.Context, pending *pendingRestart) (Verdict, string, error) {
	m, err := c.mode(ctx, c.options)
	r := c.route(c.options)
	switch until, early := c.paced(); {
	case err != nil:
		return "", "", err
	case m == modeDetectOnly:
		return "", "", errors.New(r.missing)
	case m == modeControlLane:
		event := c.announcement(wire.EventRestartPending, pending.since)
		event.Reason = pending.reason
		return RestartHandedOver, "it was handed over to " + r.destination(), c.deliver(
			ctx,
			r,
			c.options.Get(r.secretKey),
			event.Encode(),
			false,
		)
	case early:
		return RestartDeferred, "it waits until " + until, nil
	}
	if err := c.rollOwn(ctx, func() error { return c.cfg.Updater.Restart(ctx) }); err != nil {
		return "", "", err
	}
	c.restart.CompareAndSwap(pending, nil)
	return Restarted, "the workload was restarted", nil
}
