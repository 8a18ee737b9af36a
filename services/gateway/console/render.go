package console

import (
	"bytes"
	"html/template"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/consent"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/change/promotion"
	"github.com/fleetlane/fleetlane/internal/change/release"
	"github.com/fleetlane/fleetlane/internal/config/access"
	"github.com/fleetlane/fleetlane/internal/config/label"
	"github.com/fleetlane/fleetlane/internal/config/selector"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// pages holds each page's template, together with the layout and the parts that all share.
// They are parsed at first use, which spares the agent and the command line.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(
		template.New("layout.html").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts/*.html"),
	)
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/pages/*.html")
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(
			template.Must(shared.Clone()).ParseFS(files, name),
		)
	}
	return all
})

func render(w http.ResponseWriter, code int, name string, v view) {
	write(w, code, pages()[name], v, v.Status.GetCaller())
}

// write sends a page to the person whom it names in its forms.
func write(w http.ResponseWriter, code int, page *template.Template, data any, person string) {
	var content bytes.Buffer
	if err := page.Execute(&content, data); err != nil {
		slog.Error("a page could not be rendered", "error", err)
		http.Error(w, "the page could not be rendered; the gateway's log has the cause", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	// Direction marks could make a plan read other than it runs.
	_, _ = io.WriteString(w, strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, addShownTo(content.String(), person)))
}

var functions = template.FuncMap{
	"title":         action.Title,
	"open":          action.Open,
	"confirmation":  action.Confirmation,
	"changes":       plan.Changes,
	"destructive":   func(p *pb.Plan) bool { return plan.EffectsOf(p).Destroys },
	"releaseTitle":  release.Title,
	"releaseStatus": release.Status,
	"revertStatus":  release.RevertStatus,
	"operatorState": client.OperatorState,
	"image":         image.Parse,
	"join":          strings.Join,
	"clip":          text.Clip,
	"count":         text.Count[int32],
	"labels":        label.Format,
	"labelTerm":     selector.ForLabel,
	"mismatch":      product.Explain,
	"facts":         promotion.Facts,
	"factsOfVersion": func(trials []*pb.Trial, checks []*pb.Check) []promotion.Fact {
		return promotion.Facts(&pb.Evidence{Trials: trials, Checks: checks})
	},
	"whom":          promotion.Whom,
	"content":       promotion.Content,
	"isEvidence":    promotion.IsEvidence,
	"list":          func(items ...any) []any { return items },
	"short":         shortenHashes,
	"word":          word,
	"spans":         spans,
	"markLines":     markLines,
	"commandLines":  commandLines,
	"notesOf":       notesOf,
	"layOut":        layOut,
	"memberState":   release.StateOf,
	"consentName":   consent.Name,
	"versionTerm":   selector.ForVersion,
	"overdue":       func(t *timestamppb.Timestamp) bool { return !time.Now().Before(t.AsTime()) },
	"first":         func(names []string) []string { return names[:min(len(names), 2*glance)] },
	"beyond":        func(all int32, some []string) int { return int(all) - len(some) },
	"size":          func(names []string) int32 { return int32(len(names)) },
	"holds":         holds,
	"filtered":      filtered,
	"unfiltered":    unfiltered,
	"followingPage": followingPage,
	"previousPage":  previousPage,
}

func holds(who *pb.GetStatusResponse, least string) bool {
	var has, want access.Role
	return has.UnmarshalText([]byte(who.GetRole())) == nil && want.UnmarshalText([]byte(least)) == nil && has >= want
}

// segment is one part of a bar. From and Width are percentages.
type segment struct {
	Name        string
	Count       int32
	From, Width float64
}

func bar(segments []segment) []segment {
	var total, from float64
	for _, s := range segments {
		total += float64(s.Count)
	}
	for i, s := range segments {
		segments[i].From = from
		segments[i].Width = 100 * float64(s.Count) / max(total, 1)
		from += segments[i].Width
	}
	return segments
}
