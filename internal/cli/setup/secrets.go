package setup

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// secrets prints what the chart mounts. The authority's own key stays in the directory.
func secrets(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secrets RELEASE",
		Short: "Print a Helm release's certificates and grant key as Secrets, for `kubectl apply`",
		Args:  cobra.ExactArgs(1),
	}
	onlyGrant := cmd.Flags().Bool("only-grant", false, "leave the certificates out, where cert-manager issues them")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if !workload.ValidObjectName(args[0]) {
			return shell.Usage("%q is not the name of a Helm release", args[0])
		}
		var items []any
		add := func(name string, paths ...string) {
			data := map[string][]byte{}
			for _, path := range paths {
				content, readErr := os.ReadFile(path)
				data[filepath.Base(path)] = content
				err = cmp.Or(err, readErr)
			}
			items = append(items, map[string]any{
				"apiVersion": "v1",
				"kind":       "Secret",
				"metadata":   map[string]string{"name": args[0] + "-" + name},
				"data":       data,
			})
		}
		add("grant-key", string(a.Home().GrantKey()))
		add("grant-pub", string(a.Home().GrantPublicKeys()))
		if !*onlyGrant {
			if err == nil {
				err = a.Home().RenewCertificates(time.Now())
			}
			for _, name := range service.All {
				dir := a.Home().PKI().Identity(name)
				add(
					name+"-tls",
					filepath.Join(dir, pki.CertificateFile),
					filepath.Join(dir, pki.KeyFile),
					filepath.Join(dir, pki.AuthorityFile),
				)
			}
		}
		if err != nil {
			return shell.NeedsInit(err)
		}
		return a.PrintJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	}
	return cmd
}
