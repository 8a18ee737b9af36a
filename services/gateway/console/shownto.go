package console

import (
	"fmt"
	"html"
	"regexp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// All tabs of a browser share one session. When somebody else signs in there, a page that is still open
// shows the earlier name, and what it sends would go under the new one. So each form says whom it was shown to.

const shownToField = "shownTo"

// postingForm matches only what templates wrote, since they escape the brackets in other people's text.
var postingForm = regexp.MustCompile(`<form [^>]*\bmethod="post"[^>]*>`)

// addShownTo puts the person's name into each form of a page, so that no template can forget it.
func addShownTo(page, person string) string {
	field := fmt.Sprintf(`<input type="hidden" name="%s" value="%s">`, shownToField, html.EscapeString(person))
	return postingForm.ReplaceAllStringFunc(page, func(tag string) string { return tag + field })
}

// checkShownTo refuses a form that was shown to somebody other than who is signed in.
func (v visit) checkShownTo() error {
	if shownTo := v.PostFormValue(shownToField); shownTo != "" && shownTo != v.Status.Caller {
		return status.Errorf(codes.FailedPrecondition,
			"this page was shown to %.100s, and %s has signed in since; nothing was sent, so look at it again",
			shownTo, v.Status.Caller)
	}
	return nil
}
