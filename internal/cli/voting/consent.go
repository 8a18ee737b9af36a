// Package voting is how a person agrees to a plan that has been shown, and signs that vote.
package voting

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
)

// Consent holds the flags of an approval.
type Consent struct {
	digest    string
	yes, Wait bool
	KeyFile   string
	validFor  shell.Days
}

// Flags adds the flags of a vote to a command.
func (c *Consent) Flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.digest, "digest", "", "approve without asking, if the plan has this digest")
	cmd.Flags().StringVar(
		&c.KeyFile,
		"ssh-key",
		"",
		"sign the vote with this private key, or through ssh-agent with this public one",
	)
	c.validFor = shell.Days(7 * 24 * time.Hour)
	cmd.Flags().Var(&c.validFor, "valid-for", "how long the signature holds")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "approve the plan shown without asking")
	cmd.Flags().BoolVarP(&c.Wait, "wait", "w", false, "follow it until it ends")
}

// Agree returns nil if the user approves the plan that has just been shown.
func Agree(ctx context.Context, a *shell.App, c Consent, digest string) error {
	a.Say("")
	if c.digest != "" && c.digest != digest {
		return status.Error(codes.FailedPrecondition,
			"this plan does not have the digest in --digest; nothing was approved")
	}
	if c.digest != "" || c.yes {
		return nil
	}
	return a.Confirm(ctx, "Approve this plan?", "--digest "+digest, "nothing was approved")
}
