package installs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/oci/registry"
	"github.com/fleetlane/fleetlane/internal/oci/tags"
)

// judgedTag is one line of `fleetlane tags`.
type judgedTag struct {
	Tag string `json:"tag"`
	// Why says why the tag is not chosen. It is empty for the one that is.
	Why string `json:"why"`
}

// Tags returns the command `fleetlane tags`.
func Tags(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tags IMAGE --running TAG",
		Short: "Show which of a repository's tags would be chosen, and why the rest are not",
		Args:  cobra.ExactArgs(1),
	}
	running := cmd.Flags().String("running", "", "the tag that the install runs")
	pattern := cmd.Flags().String("pattern", "", "as in a record")
	channel := cmd.Flags().String(
		"policy",
		"",
		"Stable, Patch or Continuous (default Continuous with a pattern, else Stable)",
	)
	scheme := cmd.Flags().String("versioning", string(tags.Semver), "semver or meshweaver")
	_ = cmd.MarkFlagRequired("running") // The flag exists.
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !image.ValidRepository(args[0]) {
			return shell.Usage("%q must be a lower-case repository, with no scheme, tag or digest", args[0])
		}
		policy := tags.Policy{Pattern: *pattern, RequireCIGreen: true}
		badChannel := policy.Channel.UnmarshalText([]byte(cmp.Or(*channel, string(tags.Continuous))))
		if err := errors.Join(badChannel, policy.Scheme.UnmarshalText([]byte(*scheme))); err != nil {
			return shell.Usage("%v", err)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Minute)
		defer cancel()
		listed, err := registry.Access{}.Tags(ctx, args[0])
		if err != nil {
			return fmt.Errorf("listing the tags of %s: %w", args[0], err)
		}
		chosen, judged := judgeTags(policy, listed, *running)
		if a.WantsJSON() {
			return a.PrintJSON(map[string]any{"running": *running, "chosen": chosen, "tags": judged})
		}
		shell.Table(
			a,
			"TAG,VERDICT",
			judged,
			func(t judgedTag) []string { return []string{t.Tag, cmp.Or(t.Why, "chosen")} },
		)
		a.Say("")
		a.Say("From %s, %s would be chosen.", *running, cmp.Or(chosen, "nothing"))
		return nil
	}
	return cmd
}

// judgeTags returns the newer tag that the policy would choose, if any, and all tags, the candidates first.
func judgeTags(policy tags.Policy, listed []string, running string) (chosen string, judged []judgedTag) {
	selection := policy.Select(listed, running)
	if selection.Recovery {
		selection.Candidates = nil
	}
	for i, tag := range selection.Candidates {
		if i == 0 {
			chosen = tag
			judged = append(judged, judgedTag{Tag: tag})
		} else {
			judged = append(judged, judgedTag{tag, "it would do, but " + chosen + " comes first"})
		}
	}
	spelled := tags.ListedAs(running, listed)
	for _, tag := range listed {
		if !slices.Contains(selection.Candidates, tag) {
			judged = append(
				judged,
				judgedTag{tag, cmp.Or(policy.Explain(tag, spelled), "it is no CI build, and what runs is")},
			)
		}
	}
	return chosen, judged
}
