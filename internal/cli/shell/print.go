package shell

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// Everything that a server says reaches the terminal through text.Line, or as JSON.

// WantsJSON reports whether the output is for a program.
func (a *App) WantsJSON() bool { return a.Output == "json" }

// Show prints response as the REST API spells it, or else calls human.
func (a *App) Show(response proto.Message, human func()) error {
	if !a.WantsJSON() {
		human()
		return nil
	}
	line, err := client.JSONLine(response)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, line, "", "  "); err != nil {
		return err
	}
	_, err = indented.WriteTo(a.Out)
	return err
}

// PrintJSON prints a value that is no message, as one line.
func (a *App) PrintJSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.Out, "%s\n", text.JSON(data))
	return err
}

// Say prints one line for people. Under -o json it goes to standard error.
func (a *App) Say(format string, args ...any) {
	out := a.Out
	if a.WantsJSON() {
		out = a.Err
	}
	fmt.Fprintln(out, text.Line(fmt.Sprintf(format, args...)))
}

func (a *App) columns(rows [][]string) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = text.Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // It writes to memory.
	for line := range strings.Lines(table.String()) {
		a.Say("%s", strings.TrimSuffix(line, "\n"))
	}
}

// Table prints a row for each item, under a header whose columns are joined by commas.
func Table[T any](a *App, header string, items []T, row func(T) []string) {
	rows := [][]string{strings.Split(header, ",")}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	a.columns(rows)
}

// Details prints names and values in turn, leaving out empty values.
func (a *App) Details(pairs ...string) {
	var rows [][]string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			rows = append(rows, []string{pairs[i] + ":", pairs[i+1]})
		}
	}
	a.columns(rows)
}

// When spells a time in the local zone, or returns "" for none.
func When(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.DateTime)
}

// word turns the name of an enum's value, such as STEP_OUTCOME_DONE, into its last word.
func word(value fmt.Stringer) string {
	name := value.String()
	return strings.TrimPrefix(strings.ToLower(name[strings.LastIndex(name, "_")+1:]), "unspecified")
}

// PrintAction prints how an action stands.
func (a *App) PrintAction(x *pb.Action) {
	a.Details(
		"Action", x.Id,
		"Install", x.Deployment,
		"Kind", strings.TrimSpace(x.Kind+" "+x.ImageTag+x.Target),
		"State", action.Name(x.State),
		"Because", x.Message,
		"Asked by", cmp.Or(x.RequestedBy, x.Origin),
		"Reason", x.Reason,
		"Approved by", strings.Join(x.ApprovedBy, ", "),
		"Expires", When(x.ExpireTime),
		"Trace", x.TraceId,
	)
	if x.Plan != nil {
		a.PrintPlan(x.Plan)
	}
	if x.Evidence != nil {
		a.printEvidence(x.Evidence)
	}
	if len(x.PlanDifference) > 0 {
		a.Say("")
		a.Say("What changed after the approval:")
	}
	for _, line := range x.PlanDifference {
		a.Say("  %s", line)
	}
}

// PrintPlan prints a plan with its digest.
func (a *App) PrintPlan(p *pb.Plan) {
	a.Say("")
	a.Say("Plan %s", plan.Digest(p))
	a.Say("  %s", strings.TrimSpace(p.Kind+" of "+p.Deployment+" "+p.Image))
	if p.Namespace != "" {
		a.Say("  in namespace %s", p.Namespace)
	}
	for _, step := range p.Steps {
		title := fmt.Sprintf("  %d. %s", step.Number, step.Name)
		if step.Destructive {
			title += "  DESTRUCTIVE"
		}
		if step.Outcome != 0 {
			title += "  [" + word(step.Outcome) + "]"
		}
		a.Say("%s", title)
		for line := range strings.SplitSeq(step.Command, "\n") {
			a.Say("     | %s", line)
		}
		for _, target := range step.Targets {
			count := "not counted"
			if target.Count != nil {
				count = fmt.Sprint(*target.Count)
			}
			a.Say("     %s: %s (%s)", target.Label, target.Query, count)
		}
	}
	for _, note := range p.Notes {
		a.Say("  Note: %s", note)
	}
	a.PrintVersionNotes(p.Product.GetNotes())
}

// PrintVersionNotes sets each line off, so that none can pass for one of Fleetlane's own.
func (a *App) PrintVersionNotes(notes []*pb.VersionNotes) {
	for _, n := range notes {
		a.Say("")
		a.Say("Notes of %s:", n.Tag)
		for line := range strings.Lines(n.Text) {
			a.Say("  > %s", strings.TrimRight(line, "\r\n"))
		}
	}
}

// PrintLog prints one line of a log.
func (a *App) PrintLog(entry *pb.LogEntry) {
	state := ""
	if entry.State != 0 {
		state = action.Name(entry.State)
	}
	a.Say("%s  %-16s  %s", entry.Time.AsTime().Local().Format(time.TimeOnly), state, entry.Message)
}
