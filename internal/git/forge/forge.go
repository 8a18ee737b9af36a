// Package forge opens, follows and closes pull requests on GitHub, GitLab and Gitea.
//
// A pull request is found by its branch, so nothing about it has to be remembered.
package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fleetlane/fleetlane/internal/git"
	"github.com/fleetlane/fleetlane/internal/web"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// permission is what a GitHub App's token needs.
const permission = "pull_requests"

// The kinds of forge, as records name them.
const (
	GitHub = "github"
	GitLab = "gitlab"
	Gitea  = "gitea"
)

// State is what has become of a pull request.
type State int

// The states. Absent means that the branch has no pull request.
const (
	Absent State = iota
	Open
	Merged
	Closed
)

// PullRequest is one as the forge tells it.
type PullRequest struct {
	State  State
	URL    string
	number int64
}

// Forge is one repository's pull requests into one branch.
type Forge struct {
	Remote git.Remote
	Base   string
	// Kind may be empty, and then follows from the host.
	Kind string
}

func (f Forge) kind() string {
	host := strings.ToLower(f.Remote.Endpoint.Host)
	switch {
	case f.Kind != "":
		return f.Kind
	case strings.Contains(host, GitHub), f.Remote.Credentials.IsApp():
		return GitHub
	case strings.Contains(host, GitLab):
		return GitLab
	}
	return Gitea
}

// collection returns the URL of the repository's pull requests.
func (f Forge) collection() (string, error) {
	endpoint := f.Remote.Endpoint
	name := git.Name(endpoint)
	site := "https://" + endpoint.Host
	if address, err := url.Parse(endpoint.String()); err == nil && endpoint.Protocol != "ssh" {
		site = address.Scheme + "://" + address.Host
	}
	api, err := f.Remote.Credentials.Value("api-url")
	if err != nil {
		return "", err
	}
	if api != "" && !loopback.OrHTTPS(api) {
		return "", errors.New("api-url must be an https URL without a user name")
	}
	api = strings.TrimRight(api, "/")
	switch kind := f.kind(); {
	case kind == GitLab:
		return cmp.Or(api, site+"/api/v4") + "/projects/" + url.QueryEscape(name) + "/merge_requests", nil
	case kind == Gitea:
		return cmp.Or(api, site+"/api/v1") + "/repos/" + f.ownerAndName() + "/pulls", nil
	case strings.EqualFold(endpoint.Host, "github.com"):
		return cmp.Or(api, "https://api.github.com") + "/repos/" + name + "/pulls", nil
	}
	return cmp.Or(api, site+"/api/v3") + "/repos/" + name + "/pulls", nil
}

// ownerAndName leaves out the path under which a Gitea may be served.
func (f Forge) ownerAndName() string {
	name := git.Name(f.Remote.Endpoint)
	return path.Base(path.Dir(name)) + "/" + path.Base(name)
}

// Check fails if the credentials cannot list pull requests.
func (f Forge) Check(ctx context.Context) error {
	_, _, err := f.call(ctx, http.MethodGet, "?per_page=1&limit=1", nil)
	if err != nil {
		return fmt.Errorf("listing pull requests as on %s, which executor.git.forge can change: %w", f.kind(), err)
	}
	return nil
}

// Find returns the pull request of a branch.
func (f Forge) Find(ctx context.Context, branch string) (PullRequest, error) {
	var query string
	switch f.kind() {
	case GitHub:
		query = "?state=all&head=" + url.QueryEscape(path.Dir(f.ownerAndName())+":"+branch)
	case GitLab:
		query = "?source_branch=" + url.QueryEscape(branch)
	default:
		query = "/" + url.PathEscape(f.Base) + "/" + url.PathEscape(branch)
	}
	answer, status, err := f.call(ctx, http.MethodGet, query, nil)
	if f.kind() == Gitea && status == http.StatusNotFound {
		return PullRequest{}, nil
	}
	if err != nil {
		return PullRequest{}, fmt.Errorf("looking for the pull request: %w", err)
	}
	if answer.IsArray() {
		answer = answer.Get("0")
	}
	return read(answer), nil
}

func read(answer gjson.Result) PullRequest {
	pr := PullRequest{
		State:  Open,
		URL:    cmp.Or(answer.Get("html_url").Str, answer.Get("web_url").Str),
		number: cmp.Or(answer.Get("number").Int(), answer.Get("iid").Int()),
	}
	switch state := answer.Get("state").Str; {
	case pr.number == 0:
		pr.State = Absent
	case state == "merged", answer.Get("merged_at").Str != "":
		pr.State = Merged
	case state == "closed":
		pr.State = Closed
	}
	return pr
}

// Open opens a pull request for a branch.
func (f Forge) Open(ctx context.Context, branch, title, body string) (PullRequest, error) {
	request := map[string]string{"head": branch, "base": f.Base, "title": title, "body": body}
	if f.kind() == GitLab {
		request = map[string]string{
			"source_branch": branch,
			"target_branch": f.Base,
			"title":         title,
			"description":   body,
		}
	}
	answer, _, err := f.call(ctx, http.MethodPost, "", request)
	if err != nil {
		return PullRequest{}, fmt.Errorf("opening a pull request: %w", err)
	}
	return read(answer), nil
}

// Close closes a pull request.
func (f Forge) Close(ctx context.Context, pr PullRequest) error {
	method := http.MethodPatch
	request := map[string]string{"state": "closed"}
	if f.kind() == GitLab {
		method = http.MethodPut
		request = map[string]string{"state_event": "close"}
	}
	if _, _, err := f.call(ctx, method, fmt.Sprintf("/%d", pr.number), request); err != nil {
		return fmt.Errorf("closing %s: %w", pr.URL, err)
	}
	return nil
}

// call sends a request, and again with a new token if the forge no longer takes the old.
func (f Forge) call(ctx context.Context, method, suffix string, body any) (answer gjson.Result, status int, err error) {
	f.Remote.Credentials.Renewing(f.ownerAndName(), permission, func() bool {
		answer, status, err = f.callOnce(ctx, method, suffix, body)
		return status == http.StatusUnauthorized
	})
	return answer, status, err
}

func (f Forge) callOnce(
	ctx context.Context,
	method, suffix string,
	body any,
) (answer gjson.Result, status int, err error) {
	collection, err := f.collection()
	if err != nil {
		return answer, 0, err
	}
	token, err := f.Remote.Credentials.Token(ctx, f.ownerAndName(), permission)
	if err != nil {
		return answer, 0, err
	}
	response, err := web.APICall{
		Method: method,
		URL:    collection + suffix,
		Token:  token,
		Body:   body,
	}.Send(
		ctx,
		web.Client,
	)
	answer = gjson.ParseBytes(response.Body)
	switch {
	case response.Status == 0:
		err = web.Classify(err)
	case response.Status >= 300:
		err = git.StatusError(response.Status, response.Header, answer.Get("message").String())
	case err != nil || !gjson.ValidBytes(response.Body):
		err = git.StatusError(http.StatusBadGateway, nil, "with something other than JSON")
	}
	return answer, response.Status, err
}
