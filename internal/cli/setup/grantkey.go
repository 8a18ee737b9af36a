package setup

import (
	"crypto/ed25519"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/change/grant"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/wire"
)

func grantKey(a *shell.App) *cobra.Command {
	step := func(use, short, next string, take func(grant.Rotation) (ed25519.PublicKey, error)) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
			key, err := take(grant.Rotation{Private: a.Home().GrantKey(), Public: a.Home().GrantPublicKeys()})
			if err == nil {
				a.Say(next, wire.GrantKeyID(key), a.Home().GrantPublicKeys())
			}
			return shell.NeedsInit(err)
		}}
	}
	return shell.Parent(
		"grant",
		"Rotate the approver's key, in three steps",
		step(
			"prepare",
			"Make the next key, and trust it",
			"Prepared %s. Give %s to every executor and install, then activate.",
			grant.Rotation.Prepare,
		),
		step(
			"activate",
			"Sign with the prepared key",
			"Grants are now signed with %s. In five minutes, retire the old key from %s.",
			grant.Rotation.Activate,
		),
		step(
			"retire",
			"Trust only the key that signs",
			"Only %s is trusted. Give %s to every executor and install.",
			grant.Rotation.Retire,
		),
	)
}
