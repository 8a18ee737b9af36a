// Package bundles is the command `fleetlane bundle`: at the control plane, and at a site with no network.
package bundles

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/bundle"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Command returns `fleetlane bundle`.
func Command(a *shell.App) *cobra.Command {
	return shell.Parent("bundle", "Carry changes to a site with no network, and its receipts back",
		create(a), list(a), receive(a), apply(a), receipt(a), back(a))
}

func list(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show the changes whose bundles are out", Args: cobra.NoArgs}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
		all, err := shell.ListHandovers(ctx, c)
		if err != nil {
			return err
		}
		return a.Show(all, func() {
			shell.Table(
				a,
				"ACTION,INSTALL,OPERATOR,VERSION,MADE,EXPIRES",
				all.Handovers,
				func(h *pb.Handover) []string {
					tag := image.Parse(h.Image).Tag
					return []string{
						h.ActionId,
						h.Deployment,
						h.Operator,
						tag,
						shell.When(h.CreateTime),
						shell.When(h.ExpireTime),
					}
				},
			)
		})
	})
	return cmd
}

func receive(a *shell.App) *cobra.Command {
	cmd := &cobra.Command{Use: "receive FILE", Short: "Take in a site's receipt", Args: cobra.ExactArgs(1)}
	cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, bundle.MaxReceipt+1))
		if err != nil {
			return err
		}
		response := &pb.ReceiveReceiptResponse{}
		if err := c.Post(ctx, "/v1/receipts", &pb.ReceiveReceiptRequest{Receipt: content}, response); err != nil {
			return err
		}
		return a.Show(response, func() {
			a.Say(
				"Received the receipt that %s wrote at %s.",
				response.Receipt.Operator,
				shell.When(response.Receipt.CreateTime),
			)
			shell.Table(a, "INSTALL,RUNS,READY", response.Receipt.Installs, func(i *pb.SiteInstall) []string {
				ready := map[bool]string{true: "yes", false: "no"}[i.Seen.GetReadiness().GetReady()]
				if i.Seen.GetReadiness() == nil {
					ready = ""
				}
				return []string{i.Deployment, i.Seen.GetRunning().GetTag(), ready}
			})
		})
	})
	return cmd
}

// withProgress shows a bar, on a terminal, of the bytes that the work writes.
func withProgress(a *shell.App, what string, size int64, work func(progress io.Writer) error) error {
	file, isFile := a.Err.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || size == 0 {
		return work(io.Discard)
	}
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(file),
		progressbar.OptionSetDescription(what),
		progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
	defer bar.Close()
	return work(counter{bar})
}

// counter takes more bytes than its bar expects, as after an upload that was tried again.
type counter struct{ bar *progressbar.ProgressBar }

func (c counter) Write(p []byte) (int, error) {
	_ = c.bar.Add(len(p))
	return len(p), nil
}
