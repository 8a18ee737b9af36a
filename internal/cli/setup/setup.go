// Package setup has the commands that prepare a control plane's directory, its keys and its operators.
package setup

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// Init returns the command `fleetlane init`.
func Init(a *shell.App) *cobra.Command {
	var trustDomain string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Create what is missing in --dir, without running anything",
		Args:  cobra.NoArgs,
	}
	cmd.Flags().StringVar(&trustDomain, "trust-domain", pki.DefaultTrustDomain,
		"the host part of the services' identities, for a new authority")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := a.Home().Init(trustDomain); err != nil {
			return err
		}
		a.Say("%s is ready. Put install records in %s.", a.Dir, a.Home().Fleet())
		return nil
	}
	return cmd
}

// Cert returns the command `fleetlane cert`.
func Cert(a *shell.App) *cobra.Command {
	var roleName, out string
	var validity time.Duration
	issue := &cobra.Command{
		Use:   "issue NAME",
		Short: "Give an internal service or grpcurl its identity",
		Args:  cobra.ExactArgs(1),
	}
	issue.Flags().StringVar(&roleName, "role", "", "also give the name this role in access.yaml")
	issue.Flags().StringVar(&out, "out", "", "the directory for tls.crt, tls.key and ca.crt (default DIR/pki/NAME)")
	issue.Flags().DurationVar(&validity, "validity", pki.DefaultValidity, "how long the certificate lasts")
	issue.RunE = func(_ *cobra.Command, args []string) error {
		name := args[0]
		authority := a.Home().PKI()
		if err := pki.CheckName(name); err != nil {
			return shell.Usage("%v", err)
		}
		if roleName != "" {
			role, err := shell.ParseRole(roleName)
			if err != nil {
				return err
			}
			if err := access.AddCertificate(a.Home().Access(), name, role); err != nil {
				return shell.NeedsInit(err)
			}
		}
		out = cmp.Or(out, authority.Identity(name))
		if err := authority.Issue(name, out, validity); err != nil {
			return shell.NeedsInit(err)
		}
		a.Say("Wrote %s, %s and %s to %s.", pki.CertificateFile, pki.KeyFile, pki.AuthorityFile, out)
		if roleName == "" && service.Kind(name) == "" {
			a.Say("It can call nothing until access.yaml lists %s under certificates; --role does that.", name)
		}
		return nil
	}
	return shell.Parent("cert", "Manage certificates", issue, secrets(a))
}
