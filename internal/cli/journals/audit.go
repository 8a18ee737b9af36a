// Package journals has the commands that export, verify and report on the audit journals.
package journals

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/mesh/pki"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// journal takes the lines of an export.
type journal struct {
	entry      func(*pb.AuditEntry) error
	checkpoint func(*pb.AuditCheckpoint) error
	opening    func(*pb.AuditCheckpoint) error
}

// Command returns the command `fleetlane audit`.
func Command(a *shell.App) *cobra.Command {
	var services []string
	write := func(m proto.Message) error {
		line, err := client.JSONLine(m)
		if err == nil {
			_, err = a.Out.Write(line)
		}
		return err
	}
	printing := func(use, short string, entry func(*pb.AuditEntry) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
		j := journal{
			entry:      entry,
			checkpoint: func(c *pb.AuditCheckpoint) error { return write(&pb.GetAuditCheckpointResponse{Checkpoint: c}) },
			opening:    func(c *pb.AuditCheckpoint) error { return write(&pb.AuditOpening{Opening: c}) },
		}
		cmd.RunE = a.Calling(func(ctx context.Context, c client.Client, _ []string) error {
			filters, err := shell.FiltersOf(cmd)
			if err != nil {
				return err
			}
			return export(ctx, a, c, j, services, filters)
		})
		return cmd
	}
	cmd := shell.Parent(
		"audit",
		"Report changes, and export and verify the audit journals",
		reportCommand(a),
		filterFlags(printing(
			"export",
			"Print the services' journals as JSON Lines, each with a signed checkpoint",
			func(e *pb.AuditEntry) error { return write(e) },
		)),
		printing("checkpoint", "Print only the checkpoints, to keep elsewhere", nil),
		verify(a, &services),
	)
	cmd.PersistentFlags().StringSliceVar(&services, "service", nil, "only these services' journals")
	return cmd
}

func verify(a *shell.App, services *[]string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check an export, or else the running services' journals",
		Args:  cobra.MaximumNArgs(1),
	}
	kept := cmd.Flags().String("checkpoints", "",
		"a file of earlier checkpoints, or an earlier export, that the journals must still agree with")
	authority := cmd.Flags().String("ca", "", "the services' authority, in PEM (default DIR/pki/ca.crt)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		authorities, err := os.ReadFile(cmp.Or(*authority, a.Home().Path("pki", pki.AuthorityFile)))
		if err != nil && (*authority != "" || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		v := audit.NewVerifier(authorities)
		if *kept != "" {
			if err := (journal{func(*pb.AuditEntry) error { return nil }, v.Expect, v.Expect}).read(*kept); err != nil {
				return err
			}
		}
		if j := (journal{v.Entry, v.Checkpoint, v.Opening}); len(args) > 0 {
			err = j.read(args[0])
		} else {
			fetchAll := func(ctx context.Context, c client.Client, _ []string) error { return j.fetch(ctx, c, *services) }
			err = a.Calling(fetchAll)(cmd, nil)
		}
		sealed, incomplete := v.Finish(*services)
		err = cmp.Or(err, incomplete)
		if status.Code(err) == codes.Unknown {
			return status.Error(codes.FailedPrecondition, err.Error())
		} else if err != nil {
			return err
		}
		for _, c := range sealed {
			if before, period := v.Start(c.Service); period {
				a.Say(
					"%s: only a period: the %d entries after entry %d form one chain, signed at %s",
					c.Service,
					c.Sequence-before,
					before,
					shell.When(c.Time),
				)
				continue
			}
			a.Say("%s: %d entries form one chain, signed at %s", c.Service, c.Sequence, shell.When(c.Time))
		}
		if *kept != "" {
			a.Say("They agree with %d of the checkpoints that were kept.", v.Agreed())
		}
		if n := v.Unchecked(); n > 0 {
			a.Say(
				"Not checked: %s outside these entries. `fleetlane audit verify --checkpoints` checks the whole journals.",
				text.Count(n, "kept checkpoint"),
			)
		}
		if authorities == nil {
			a.Say("Who signed was not checked; pass the services' authority with --ca.")
		}
		return nil
	}
	return cmd
}

// fetch takes each checkpoint first, so that the entries end where it does.
func (j journal) fetch(ctx context.Context, c client.Client, named []string) error {
	names, err := shell.Ledgers(ctx, c, named)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := client.Path("/v1/audit", name)
		head := &pb.GetAuditCheckpointResponse{}
		if err := c.Get(ctx, path+"/checkpoint", nil, head); err != nil {
			return err
		}
		if j.entry != nil {
			if err := j.fetchBetween(ctx, c, name, 0, head.Checkpoint.Sequence); err != nil {
				return err
			}
		}
		if err := j.checkpoint(head.Checkpoint); err != nil {
			return err
		}
	}
	return nil
}

func (j journal) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(text.Decode(file))
	empty := true
	lines.Buffer(nil, 1<<20)
	for number := 1; lines.Scan(); number++ {
		entry := &pb.AuditEntry{}
		head := &pb.GetAuditCheckpointResponse{}
		start := &pb.AuditOpening{}
		if text.Blank(lines.Text()) {
			continue
		}
		empty = false
		err = protojson.Unmarshal(lines.Bytes(), entry)
		if err == nil {
			err = j.entry(entry)
		} else if protojson.Unmarshal(lines.Bytes(), head) == nil && head.Checkpoint != nil {
			err = j.checkpoint(head.Checkpoint)
		} else if protojson.Unmarshal(lines.Bytes(), start) == nil && start.Opening != nil {
			err = j.opening(start.Opening)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	if empty {
		return cmp.Or(lines.Err(), fmt.Errorf("%s holds no audit entries", path))
	}
	return lines.Err()
}
