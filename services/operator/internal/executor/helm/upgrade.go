package helm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/helm/history"
	"github.com/fleetlane/fleetlane/internal/helm/manifest"
	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/text"
)

// maxTrials bounds the renderings that find out how numbers were given.
const maxTrials = 8

// wantsInteger matches what a template prints, or fails with, when it has a float in place of an integer.
var wantsInteger = regexp.MustCompile(`\(float64=|got float64|incompatible types for comparison`)

// upgrade is what Helm is given, and what it renders from that.
type upgrade struct {
	values.Upgrade
	// integers are those of the whole numbers that reach the chart as such. The others reach it as floats.
	integers  []values.Number
	rendering rendering
}

// prepare finds the upgrade from a revision, once for each job.
func (u *upgrader) prepare(ctx context.Context, current rendering) (*upgrade, error) {
	if u.upgrade != nil {
		return u.upgrade, nil
	}
	fetched, err := u.fetchChart(ctx, current.Chart)
	if err != nil {
		return nil, err
	}
	if u.fromSecrets, err = u.readValuesFrom(ctx); err != nil {
		return nil, err
	}
	overlay := u.overlay()
	overlay.Secret = u.fromSecrets.tree
	next := overlay.Upgrade(current.given(), fetched.Defaults(), u.Placeholders())
	u.secrets.AddValues(next.Values)
	u.upgrade, err = u.renderAsInstalled(ctx, next, current)
	return u.upgrade, err
}

// renderAsInstalled gives each whole number the type that it had when the release was installed. The
// installed manifest mostly tells. Where it does not, the rendering that is closer to it decides.
func (u *upgrader) renderAsInstalled(ctx context.Context, next values.Upgrade, current rendering) (*upgrade, error) {
	// An integer is given on Helm's command line, which others on the machine can read.
	secret := next.FromSecrets()
	numbers := slices.DeleteFunc(values.Numbers(next.Values), func(n values.Number) bool { return n.Within(secret) })
	guess := guessTypes(numbers, current.resources.Text()+current.hooks.Text())
	if current.Number == 0 {
		guess.doubts = nil // There is nothing to keep alike.
	}
	best, err := u.render(ctx, next, guess.integers)
	if retry.IsTransient(err) {
		return nil, err
	}
	said := fmt.Sprint(err)
	if err == nil {
		said = best.rendering.Manifest
	}
	if wantsInteger.MatchString(said) {
		guess.doubts = slices.Insert(guess.doubts, 0, guess.small)
	}
	distance := func(of *upgrade) int {
		ofResources := manifest.Distance(current.resources, of.rendering.resources)
		return ofResources + manifest.Distance(current.hooks, of.rendering.hooks)
	}
	for _, doubt := range guess.doubts[:min(len(guess.doubts), maxTrials)] {
		integers := toggle(guess.integers, doubt)
		trial, trialErr := u.render(ctx, next, integers)
		if retry.IsTransient(trialErr) {
			return nil, trialErr
		}
		if trialErr == nil && (err != nil || distance(trial) < distance(best)) {
			best, err = trial, nil
			guess.integers = integers
		}
	}
	return best, err
}

// typeGuess is what the installed manifest says of a release's whole numbers.
type typeGuess struct {
	integers []values.Number
	// doubts has the groups of numbers that may be of the other type.
	doubts [][]values.Number
	// small has those that print alike either way. They are taken for floats, as a chart's own defaults are.
	small []values.Number
}

func guessTypes(numbers []values.Number, installed string) (guess typeGuess) {
	var unseen [][]values.Number
	for _, n := range numbers {
		if !n.Large() {
			guess.small = append(guess.small, n)
			continue
		}
		asInteger, asFloat := n.Spellings(installed)
		if !asFloat {
			guess.integers = append(guess.integers, n)
		}
		switch {
		case asInteger && asFloat:
			guess.doubts = append(guess.doubts, []values.Number{n})
		case !asInteger && !asFloat: // It may be within a checksum.
			unseen = append(unseen, []values.Number{n})
		}
	}
	guess.doubts = append(guess.doubts, unseen...)
	return guess
}

// toggle returns the integers, with the given numbers of the other type.
func toggle(integers, numbers []values.Number) []values.Number {
	return slices.DeleteFunc(slices.Concat(integers, numbers), func(n values.Number) bool {
		return slices.Contains(integers, n) && slices.Contains(numbers, n)
	})
}

// render has Helm try an upgrade.
func (u *upgrader) render(ctx context.Context, next values.Upgrade, integers []values.Number) (*upgrade, error) {
	dir, err := os.MkdirTemp("", "fleetlane-helm-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	tried := &upgrade{Upgrade: next, integers: integers}
	args, input, err := u.upgradeCommand(dir, tried)
	if err != nil {
		return nil, err
	}
	output, err := u.ask(ctx, dir, input, append(args, "--dry-run=server", "--output=json")...)
	if err != nil {
		return nil, err
	}
	tried.rendering, err = u.read(history.Parse(output))
	return tried, err
}

// upgradeCommand writes the chart to dir, and returns the arguments and the input that upgrade to it.
func (u *upgrader) upgradeCommand(dir string, next *upgrade) (args []string, input []byte, err error) {
	path := filepath.Join(dir, chartFile)
	args = []string{"upgrade", u.settings.Release, path, "--reset-values", "--values=-"}
	if kind.TraitsOf(u.Work).Creates {
		args = []string{"install", u.settings.Release, path, "--skip-crds", "--values=-"}
	}
	for _, n := range next.integers {
		args = append(args, n.Flag())
	}
	input, err = values.File(next.Values)
	return args, input, errors.Join(err, os.WriteFile(path, u.chart.Archive, 0o600))
}

// labels returns those of the upgrade's revision. Helm adds them to the latest revision's, and null takes one of those away.
func (next *upgrade) labels(latest rendering, actionID string) string {
	labels := []string{actionLabel + "=" + actionID}
	for name, mark := range next.Labels {
		labels = append(labels, name+"="+mark)
	}
	for name := range latest.Labels {
		if _, stays := next.Labels[name]; values.IsMark(name) && !stays {
			labels = append(labels, name+"=null")
		}
	}
	return strings.Join(labels, ",")
}

// recordValues returns what the record and a product's version alone say of the values.
func (u *upgrader) recordValues() map[string]any {
	return u.overlay().Lay(nil, nil, u.Placeholders())
}

// valuesDigest leaves out the release's own values, since a weak password could be guessed from
// it. A revision's values never change, and its time tells it from that of a later installation.
func (u *upgrader) valuesDigest(current *history.Revision) string {
	bound := []any{u.recordValues(), u.settings.Values, u.settings.Set, current.Info.LastDeployed}
	if len(u.settings.Unset) > 0 {
		bound = append(bound, u.settings.Unset)
	}
	if len(u.fromSecrets.seals) > 0 {
		bound = append(bound, u.fromSecrets.seals)
	}
	encoded, _ := json.Marshal(bound) // It is text, or came as JSON.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))
}

// notes says what becomes of the overrides that have left the record.
func (next *upgrade) notes() (notes []string) {
	if len(next.Dropped) > 0 {
		notes = append(notes, fmt.Sprintf("The record no longer sets %s, so the chart's default counts again.",
			text.List(next.Dropped, maxList)))
	}
	if len(next.Kept) > 0 {
		notes = append(
			notes,
			fmt.Sprintf("The record no longer sets %s, which stays in the release; unset takes it out.",
				text.List(next.Kept, maxList)),
		)
	}
	return notes
}
