package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fleetlane/fleetlane/internal/oci/products"
	"github.com/fleetlane/fleetlane/internal/oci/registry"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fleetlane/fleetlane/internal/cli/importer"
	"github.com/fleetlane/fleetlane/internal/cli/shell"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/services/operator"
)

// Import returns the command `fleetlane import`.
func Import(a *shell.App) *cobra.Command {
	var cfg importer.Config
	cmd := &cobra.Command{
		Use:   "import --image REPOSITORY | --product REPOSITORY",
		Short: "Print or write records for what a cluster runs",
		Args:  cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Image, "image", "", "the repository whose installs to find")
	flags.StringVar(
		&cfg.Product,
		"product",
		"",
		"in its place, the repository of the product versions whose installs to find",
	)
	flags.StringVar(&cfg.Context, "context", "", "the kubeconfig context (default the current one)")
	flags.StringVarP(&cfg.Namespace, "namespace", "n", "", "look in this namespace only")
	flags.StringVar(
		&cfg.Chart,
		"chart",
		"",
		"the chart of the Helm releases: a name in charts/ or in --chart-repository, or oci://…",
	)
	flags.StringVar(&cfg.Repository, "chart-repository", "", "the URL of that chart's repository")
	flags.BoolVar(&cfg.ByChart, "by-chart", false, "follow the versions of --chart, and not the tags of the image")
	typed := flags.StringP("selector", "l", "", "only installs whose namespace or workloads have these labels")
	write := flags.Bool("write", false, "write a file for each new record to the fleet directory")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := checkImport(cfg); err != nil {
			return err
		}
		if cfg.Selector, cfg.Narrowing, err = splitSelector(*typed); err != nil {
			return shell.Usage("--selector: %v", err)
		}
		if cfg.Product != "" {
			access := registry.Access{PlainHTTP: a.Home().Connections().PlainHTTP}
			cfg.Catalog, err = (&products.Catalogs{Access: access}).Since(cmd.Context(), cfg.Product, time.Now())
			if err != nil {
				return err
			}
		}
		cfg.Charts = a.Home().Charts()
		cfg.Existing, err = fleet.Load(a.Home().Fleet())
		if errors.Is(err, fs.ErrNotExist) && !*write {
			cfg.Existing = &fleet.Fleet{}
		} else if err != nil {
			return shell.NeedsInit(err)
		}
		installs, err := importer.Find(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		if len(installs) == 0 {
			return status.Errorf(
				codes.NotFound,
				"no selected workload runs %s; name the whole repository, with its registry",
				cmp.Or(cfg.Image, "an image of a version of "+cfg.Product),
			)
		}
		if *write {
			return writeRecords(cmd.Context(), a, installs)
		}
		return printRecords(a, installs)
	}
	return cmd
}

func checkImport(cfg importer.Config) error {
	switch {
	case cfg.Product != "" && (cfg.Image != "" || cfg.ByChart):
		return shell.Usage("--product stands in place of --image and --by-chart")
	case !image.ValidRepository(cfg.Image + cfg.Product):
		return shell.Usage("--image or --product needs a repository without a tag, such as registry.example.com/portal")
	case cfg.ByChart && !strings.HasPrefix(cfg.Chart, "oci://"):
		return shell.Usage("--by-chart needs --chart oci://REGISTRY/PATH, whose tags are the versions")
	}
	return nil
}

// splitSelector leaves the terms on labels to Kubernetes, whose labels they are about.
func splitSelector(typed string) (labels.Selector, selector.Selector, error) {
	terms, _ := selector.Split(typed)
	terms = slices.DeleteFunc(terms, func(term string) bool { return !strings.HasPrefix(term, "@") })
	for _, term := range terms {
		typed = regexp.MustCompile(regexp.QuoteMeta(term)+`\s*,?`).ReplaceAllString(typed, "")
	}
	own, err := selector.Of(nil, terms)
	if err != nil {
		return nil, own, err
	}
	ofLabels, err := labels.Parse(strings.Trim(typed, ", "))
	return ofLabels, own, err
}

func printRecords(a *shell.App, installs []*importer.Install) error {
	for _, in := range installs {
		if in.RecordedAs != "" {
			fmt.Fprintf(a.Out, "# %s has a record already.\n", in.RecordedAs)
			continue
		}
		record, err := in.YAML()
		if err != nil {
			return err
		}
		fmt.Fprintf(a.Out, "---\n%s", record)
	}
	return nil
}

func writeRecords(ctx context.Context, a *shell.App, installs []*importer.Install) error {
	var written []string
	var problems []error
	for _, in := range installs {
		if in.RecordedAs != "" {
			a.Say("%s has a record already.", in.RecordedAs)
			continue
		}
		path, err := in.Write(a.Home())
		problems = append(problems, err)
		if err == nil {
			written = append(written, in.Record.ID)
			a.Say("%s", strings.Join(append([]string{"Wrote " + path + "."}, in.Remarks...), " "))
		}
	}
	records, err := fleet.Load(a.Home().Fleet()) // The defaults may not fit the new records.
	if err == nil {
		tryRecords(ctx, a, records, written)
	}
	return errors.Join(append(problems, err)...)
}

// tryRecords plans a Roll of each, and says what a person would not expect.
func tryRecords(ctx context.Context, a *shell.App, records *fleet.Fleet, ids []string) {
	const parallel = 4
	planRoll := operator.Planner(operator.Config{
		Charts:      a.Home().Charts(),
		Git:         a.Home().Git(),
		VerifyKeys:  a.Home().Verify(),
		Connections: a.Home().Connections(),
	})
	warnings := make([]string, len(ids))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, id := range ids {
		group.Go(func() error {
			record := records.Get(id)
			if err := records.CheckOwnValue(record); err != nil {
				return err
			}
			warnings[i] = importer.Try(ctx, record, planRoll)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		a.Say("Warning: %v.", err)
	}
	for _, warning := range warnings {
		for line := range strings.Lines(warning) {
			a.Say("%s", strings.TrimSuffix(line, "\n"))
		}
	}
}

// Schema returns the command `fleetlane schema`.
func Schema(a *shell.App) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a file of records, for editors",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.PrintJSON(fleet.Schema()) },
	}
}
