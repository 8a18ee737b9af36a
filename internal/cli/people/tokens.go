package people

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/text"
)

func addSSHKey(a *shell.App, name string, role access.Role, file string) error {
	line, err := text.ReadValue(file)
	if err != nil {
		return err
	}
	key, err := access.ParseSSHKey(line)
	if err != nil {
		return shell.Usage("--ssh-key: %v", err)
	}
	return shell.NeedsInit(access.AddSSHKey(a.Home().Access(), name, role, key))
}

// Token returns the command `fleetlane token`.
func Token(a *shell.App) *cobra.Command {
	var roleName string
	var life shell.Days
	create := &cobra.Command{
		Use:   "create NAME",
		Short: "Give a person or a machine a token, and print only that",
		Args:  cobra.ExactArgs(1),
	}
	create.Flags().StringVar(&roleName, "role", "", "viewer, requester, approver or admin")
	create.Flags().Var(&life, "expires", "how long it lasts, such as 90d; 0 for ever")
	keyFile := create.Flags().String("ssh-key", "", "a .pub file, whose key verifies this person's signed votes")
	breakGlass := create.Flags().Bool("break-glass", false, "let this person roll back, revert and restart alone")
	customer := create.Flags().String(
		"customer",
		"",
		"in place of a role: the customer whose installs this person sees",
	)
	create.MarkFlagsOneRequired("role", "customer")
	for _, ofStaff := range []string{"role", "ssh-key", "break-glass"} {
		create.MarkFlagsMutuallyExclusive("customer", ofStaff)
	}
	create.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("customer") {
			token, err := access.CreateCustomerToken(a.Home().Access(), args[0], *customer, time.Duration(life))
			if err != nil {
				return shell.NeedsInit(err)
			}
			_, err = fmt.Fprintln(a.Out, token)
			return err
		}
		role, err := shell.ParseRole(roleName)
		if err != nil {
			return err
		}
		if *breakGlass && role < access.Requester {
			return shell.Usage("--break-glass needs the role requester or more")
		}
		if *keyFile != "" {
			if err := addSSHKey(a, args[0], role, *keyFile); err != nil {
				return err
			}
		}
		if *breakGlass {
			if err := access.AllowBreakGlass(a.Home().Access(), args[0], role); err != nil {
				return shell.NeedsInit(err)
			}
		}
		token, err := access.CreateToken(a.Home().Access(), args[0], role, time.Duration(life))
		if err != nil {
			return shell.NeedsInit(err)
		}
		_, err = fmt.Fprintln(a.Out, token)
		return err
	}

	list := &cobra.Command{
		Use:   "list",
		Short: "Show whose tokens there are",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			rules, err := access.Load(a.Home().Access())
			if err != nil {
				return shell.NeedsInit(err)
			}
			if a.WantsJSON() {
				return a.PrintJSON(map[string]any{"tokens": rules.Tokens()})
			}
			shell.Table(a, "NAME,ID,EXPIRES", rules.Tokens(), func(t access.Token) []string {
				if t.Expires.IsZero() {
					return []string{t.Owner, t.ID, "never"}
				}
				return []string{t.Owner, t.ID, t.Expires.Local().Format(time.DateTime)}
			})
			return nil
		},
	}

	revoke := &cobra.Command{
		Use:   "revoke NAME [ID]",
		Short: "End one of a person's tokens, or all; a customer's person is named as the list has it",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			revoked, err := access.RevokeTokens(a.Home().Access(), args[0], strings.Join(args[1:], ""))
			if err == nil {
				a.Say("Revoked %d of the tokens of %s.", revoked, args[0])
			}
			return shell.NeedsInit(err)
		},
	}
	return shell.Parent("token", "Manage API tokens", create, list, revoke)
}
