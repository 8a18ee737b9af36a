package console

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// span is a part of a message.
type span struct {
	Text string
	// Code is true for a command, and Control for the name of what does the same on a page.
	Code, Control bool
	// Link is where it leads, if anywhere.
	Link string
}

// controls has, by how a command begins, what the console has in its place.
var controls = map[string]span{
	"fleetlane roll":             {Text: "Roll"},
	"fleetlane install":          {Text: "Install"},
	"fleetlane retire":           {Text: "Retire"},
	"fleetlane cancel":           {Text: "Cancel it"},
	"fleetlane release cancel":   {Text: "Cancel it"},
	"fleetlane release resume":   {Text: "Open the gate"},
	"fleetlane blocks":           {Text: "Blocked images", Link: "/releases#blocks"},
	"fleetlane blocks lift":      {Text: "Lift the block", Link: "/releases#blocks"},
	"fleetlane reviews":          {Text: "Reviews", Link: "/reviews"},
	"fleetlane deliveries":       {Text: "Deliveries", Link: "/deliveries"},
	"fleetlane operator readmit": {Text: "Readmit", Link: "/operators"},
	"--break-glass":              {Text: "Break the glass"},
	"--confirm":                  {Text: "Type the number of members"},
}

// spans finds the commands in a message, which are between backticks, and the ids.
func spans(message string) (all []span) {
	parts := strings.Split(message, "`")
	if unpaired := len(parts)%2 == 0; unpaired {
		parts = []string{message}
	}
	for i, part := range parts {
		if i%2 == 1 {
			all = append(all, command(part))
		} else {
			all = append(all, linkIDs(part)...)
		}
	}
	return all
}

func command(line string) span {
	for words := strings.Fields(line); len(words) > 0; words = words[:len(words)-1] {
		if control, exists := controls[strings.Join(words, " ")]; exists {
			control.Control = true
			return control
		}
	}
	return span{Text: line, Code: true}
}

// idLike matches an action's or a release's id, which has 12 characters, with the word before it.
var idLike = regexp.MustCompile(`(?:^|(\w*)[ (])([a-z2-7]{12})(?:$|[ ,.:;)])`)

// beforeIDs are the words after which an id stands. Elsewhere, only a digit tells one from a word.
var beforeIDs = []string{"release", "revert", "action", "roll", "install", "retire", "restart"}

func linkIDs(sentence string) (all []span) {
	rest := 0
	for from := 0; ; {
		at := idLike.FindStringSubmatchIndex(sentence[from:])
		if at == nil {
			return append(all, span{Text: sentence[rest:]})
		}
		var before string
		if at[2] >= 0 {
			before = strings.ToLower(sentence[from+at[2] : from+at[3]])
		}
		start, end := from+at[4], from+at[5]
		if id := sentence[start:end]; strings.ContainsAny(id, "234567") || slices.Contains(beforeIDs, before) {
			all = append(all, span{Text: sentence[rest:start]}, span{Text: id, Link: "/open/" + id})
			rest = end
		}
		from = end
	}
}

// openByID leads to whatever has an id, since a message or a journal entry does not say what that is.
func (c *console) openByID(w http.ResponseWriter, v visit) error {
	id := v.PathValue("id")
	section := "/actions"
	_, err := c.Router.GetAction(v.Context(), &pb.GetActionRequest{Id: id})
	if status.Code(err) == codes.NotFound {
		section = "/deployments"
		_, err = c.Router.GetDeployment(v.Context(), &pb.GetDeploymentRequest{Id: id})
	}
	if status.Code(err) == codes.NotFound {
		section = "/releases"
		_, err = c.Router.GetRelease(v.Context(), &pb.GetReleaseRequest{Id: id})
	}
	if status.Code(err) == codes.NotFound {
		return status.Errorf(codes.NotFound, "no action or release has the id %.100q; it may be past retention", id)
	}
	if err == nil {
		http.Redirect(w, v.Request, client.Path(section, id), http.StatusSeeOther)
	}
	return err
}
