package fleet

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/fleetlane/fleetlane/internal/helm/values"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/web/loopback"
)

// Git names the file from which Argo CD or Flux takes the install's version.
type Git struct {
	Repository string `yaml:"repository"`
	Branch     string `yaml:"branch"`
	File       string `yaml:"file"`
	// Document chooses one of the file's, as KIND/NAME.
	Document string `yaml:"document"`
	// Set has paths with templates. Without any, the record's images are looked for.
	Set map[string]string `yaml:"set"`
	// Template is the directory whose files an Install copies into that of File, and a Retire removes from there.
	Template string `yaml:"template" json:",omitzero"`
	// Credentials is a directory in the operator's git directory.
	Credentials string `yaml:"credentials"`
	PullRequest bool   `yaml:"pullRequest"`
	// Forge is github, gitlab or gitea, where the host's name does not tell.
	Forge   string   `yaml:"forge"`
	Observe *Observe `yaml:"observe"`
}

// Observe names the workloads that show whether a commit took effect.
type Observe struct {
	Context   string          `yaml:"context"`
	Namespace string          `yaml:"namespace"`
	Workloads []workload.Name `yaml:"workloads"`
}

func (g *Git) abilities() Abilities {
	return Abilities{Observe: g.Observe != nil, GoBack: g.Observe != nil, Lifecycle: g.Template != "", Deferred: true}
}

// sshAddress is as in git@host:acme/fleet.git or ssh://git@host:2222/acme/fleet.git. It has no place for a password.
var sshAddress = regexp.MustCompile(`^(ssh://(\w[\w.-]*@)?\w[\w.-]*(:\d+)?/|\w[\w.-]*@\w[\w.-]*:)[\w~./-]+$`)

// checkRemote checks the settings that lead to a branch. Their names begin with the prefix.
func checkRemote(c *checker, prefix, repository, branch, credentials, forge string) {
	c.require(
		sshAddress.MatchString(repository) || loopback.OrHTTPS(repository) && !strings.ContainsAny(repository, "?# "),
		prefix+"repository",
		"must be an https URL without a user name, or an SSH address such as git@host:acme/fleet.git",
	)
	c.require(branch != "" && plumbing.NewBranchReferenceName(branch).Validate() == nil,
		prefix+"branch", "%q is not the name of a branch", branch)
	c.require(credentials == "" || fileName.MatchString(credentials), prefix+"credentials",
		"%q must be the name of a directory in git/", credentials)
	c.require(
		slices.Contains([]string{"", "github", "gitlab", "gitea"}, forge),
		prefix+"forge",
		"must be github, gitlab or gitea",
	)
}

func (g *Git) check(c *checker) {
	g.Forge = strings.ToLower(g.Forge)
	checkRemote(c, "executor.git.", g.Repository, g.Branch, g.Credentials, g.Forge)
	g.File = strings.TrimPrefix(g.File, "./")
	c.require(fs.ValidPath(g.File) && g.File != "." && !strings.ContainsAny(g.File, "\\\r\n"), "executor.git.file",
		"%q must be a path within the repository, such as installs/harbour/values.yaml", g.File)
	if g.Template != "" {
		g.checkTemplate(c)
	}
	c.require(g.Document == "" || strings.Count(g.Document, "/") == 1, "executor.git.document", "must be KIND/NAME")
	for _, path := range slices.Sorted(maps.Keys(g.Set)) {
		c.require(
			values.ValidPath(path),
			"executor.git.set",
			"has the name %q; write names as in image.tag or hosts[0].name",
			path,
		)
	}
	c.require(len(g.Set) == 0 || values.NamesVersion(g.Set), "executor.git.set",
		"has no value with {tag} or {digest}, so a Roll would change no version")
	if g.Observe != nil {
		checkWorkloads(c, "executor.git.observe", g.Observe.Namespace, g.Observe.Workloads)
	}
}

func (g *Git) checkTemplate(c *checker) {
	g.Template = path.Clean(g.Template)
	c.require(fs.ValidPath(g.Template) && g.Template != "." && !strings.ContainsAny(g.Template, "\\\r\n"),
		"executor.git.template", "%q must be a directory within the repository, such as templates/portal", g.Template)
	own := path.Dir(g.File)
	overlaps := strings.HasPrefix(own+"/", g.Template+"/") || strings.HasPrefix(g.Template+"/", own+"/")
	c.require(own != "." && !overlaps, "executor.git.file",
		"must be in a directory of the install's own, apart from the template, such as installs/harbour/values.yaml")
}
