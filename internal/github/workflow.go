package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/fleetlane/fleetlane/internal/background/retry"
)

const (
	// appearWithin is how long a dispatched run may take to be listed.
	appearWithin = 3 * time.Minute
	// slack allows for GitHub's clock and ours.
	slack = 10 * time.Minute
	// perPage is the most that GitHub lists at once.
	perPage = 100
)

// Workflow is one workflow of a repository.
type Workflow struct {
	App *App
	// Repository is owner/name, File the workflow's file name, and Ref a branch or tag.
	Repository, File, Ref string
}

// Run is one run of a workflow.
type Run struct {
	ID         int64  `json:"id"`
	Title      string `json:"display_title"`
	Status     string `json:"status"`
	Conclusion string `json:"conclusion"`
	URL        string `json:"html_url"`
}

func (w Workflow) path(format string, args ...any) string {
	return "/repos/" + w.Repository + "/actions" + fmt.Sprintf(format, args...)
}

func (w Workflow) do(ctx context.Context, c *call) (err error) {
	w.App.Renewing(w.Repository, "actions", func() bool {
		var s *session
		if s, err = w.App.session(ctx, w.Repository, "actions"); err != nil {
			return false
		}
		err = w.App.send(ctx, s, c)
		return refused(err, http.StatusUnauthorized)
	})
	return err
}

// Check says why the workflow cannot be dispatched.
func (w Workflow) Check(ctx context.Context) error {
	var workflow struct{ State string }
	err := w.do(ctx, &call{method: http.MethodGet, path: w.path("/workflows/%s", w.File), into: &workflow})
	if err != nil {
		return fmt.Errorf("reading the workflow %s of %s: %w", w.File, w.Repository, err)
	}
	if workflow.State != "active" {
		return fmt.Errorf("the workflow %s of %s is %.40s; enable it", w.File, w.Repository, workflow.State)
	}
	return nil
}

// Dispatch asks for a run, once. It returns the run's id, or 0 if GitHub does not
// say; a run may then exist, and only [Workflow.Find] can tell. An error means that none does.
func (w Workflow) Dispatch(ctx context.Context, inputs map[string]string) (id int64, err error) {
	if _, err := w.App.session(ctx, w.Repository, "actions"); err != nil {
		return 0, err
	}
	var started struct {
		ID int64 `json:"workflow_run_id"`
	}
	body := map[string]any{"ref": w.Ref, "inputs": inputs, "return_run_details": true}
	c := &call{method: http.MethodPost, path: w.path("/workflows/%s/dispatches", w.File), body: body, into: &started}
	err = w.do(ctx, c)
	if refused(err, http.StatusUnprocessableEntity) {
		delete(body, "return_run_details") // Older servers do not know it.
		err = w.do(ctx, c)
	}
	if errors.Is(err, errUnanswered) {
		return 0, nil
	}
	return started.ID, err
}

// Find returns the id of the run that the App dispatched after since, with mark as a word of its name.
func (w Workflow) Find(ctx context.Context, mark string, since time.Time) (id int64, err error) {
	ctx, cancel := context.WithTimeoutCause(
		ctx,
		appearWithin,
		fmt.Errorf("no run has %s in its name; the workflow's run-name must hold inputs.action", mark),
	)
	defer cancel()
	var list struct {
		Runs []Run `json:"workflow_runs"`
	}
	err = poll(ctx, func() (bool, error) {
		s, err := w.App.session(ctx, w.Repository, "actions")
		if err != nil {
			return false, err
		}
		query := url.Values{
			"event": {
				"workflow_dispatch",
			},
			"actor":    {s.actor},
			"created":  {">=" + since.Add(-slack).UTC().Format(time.RFC3339)},
			"per_page": {strconv.Itoa(perPage)},
		}
		for page := 1; page == 1 || len(list.Runs) == perPage; page++ {
			query.Set("page", strconv.Itoa(page))
			err := w.do(ctx, &call{
				method: http.MethodGet,
				path:   w.path("/workflows/%s/runs?%s", w.File, query.Encode()),
				into:   &list,
			})
			if err != nil {
				return false, err
			}
			for _, run := range list.Runs {
				if slices.Contains(
					strings.FieldsFunc(
						run.Title,
						func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit) },
					),
					mark,
				) {
					id = run.ID
					return true, nil
				}
			}
		}
		return false, nil
	})
	return id, err
}

// Follow calls see with each new status of a run, and returns the run when it has completed.
func (w Workflow) Follow(ctx context.Context, id int64, see func(Run)) (run Run, err error) {
	c := &call{method: http.MethodGet, path: w.path("/runs/%d", id), into: &run}
	err = poll(ctx, func() (bool, error) {
		before := run.Status
		err := w.do(ctx, c)
		if run.Status != before {
			see(run)
		}
		if refused(err, http.StatusNotFound) && before == "" {
			return false, nil // A new run takes a moment to show.
		}
		return run.Status == "completed", err
	})
	return run, err
}

// Cancel asks GitHub to stop a run.
func (w Workflow) Cancel(ctx context.Context, id int64) error {
	return w.do(ctx, &call{method: http.MethodPost, path: w.path("/runs/%d/cancel", id)})
}

// poll calls look, ever less often, until it is done or fails. It outlasts an outage.
func poll(ctx context.Context, look func() (done bool, err error)) error {
	for pause := 250 * time.Millisecond; ; pause = min(pause*3/2, 15*time.Second) {
		if done, err := look(); done || err != nil && !errors.Is(err, errUnanswered) {
			return err
		}
		if !retry.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}
