package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
	"github.com/fleetlane/fleetlane/internal/kube/workload"
	"github.com/fleetlane/fleetlane/internal/mesh/service"
)

// Executor says how an install is rolled and restarted. At most one executor's settings are set.
type Executor struct {
	// Operator is the service that does it.
	Operator string `yaml:"operator"`
	// Timeout bounds a run of any kind.
	Timeout time.Duration `yaml:"timeout"`
	// Settle is how long all new containers must keep running. Without it, only those with no readiness probe must.
	Settle     *time.Duration `yaml:"settle" json:",omitzero"`
	Kubernetes *Kubernetes    `yaml:"kubernetes"`
	Helm       *Helm          `yaml:"helm" json:",omitzero"`
	Git        *Git           `yaml:"git" json:",omitzero"`
	Command    *Command       `yaml:"command"`
	GitHub     *GitHub        `yaml:"github"`
}

// The executors' names, as records and plans carry them.
const (
	ExecutorKubernetes = "kubernetes"
	ExecutorHelm       = "helm"
	ExecutorGit        = "git"
	ExecutorCommand    = "command"
	ExecutorGitHub     = "github"
)

// Abilities are what an executor can do beyond planning and running. Rules ask for these, never for a name.
type Abilities struct {
	// Observe: it sees which version runs.
	Observe bool
	// GoBack: it can plan how to undo a Roll that fails.
	GoBack bool
	// Migrate: it can run the record's migration.
	Migrate bool
	// Lifecycle: it can install and retire.
	Lifecycle bool
	// Deferred: something else carries out its change later, so only observing shows when that has happened.
	Deferred bool
}

// executorSettings are one executor's part of a record.
type executorSettings interface {
	abilities() Abilities
	check(*checker)
}

// choice is an executor whose settings are set.
type choice struct {
	name     string
	settings executorSettings
	drop     func()
}

// choices is the one list of the executors.
func (e *Executor) choices() []choice {
	return slices.Concat(
		choiceIfSet(ExecutorKubernetes, &e.Kubernetes),
		choiceIfSet(ExecutorHelm, &e.Helm),
		choiceIfSet(ExecutorGit, &e.Git),
		choiceIfSet(ExecutorCommand, &e.Command),
		choiceIfSet(ExecutorGitHub, &e.GitHub),
	)
}

func choiceIfSet[S interface {
	executorSettings
	comparable
}](name string, field *S) []choice {
	var unset S
	if *field == unset {
		return nil
	}
	return []choice{{name: name, settings: *field, drop: func() { *field = unset }}}
}

// Name returns the name of the executor that is set, or "".
func (e *Executor) Name() string {
	if choices := e.choices(); len(choices) > 0 {
		return choices[0].name
	}
	return ""
}

// Abilities returns what the executor can do with these settings.
func (e *Executor) Abilities() Abilities {
	if choices := e.choices(); len(choices) > 0 {
		return choices[0].settings.abilities()
	}
	return Abilities{}
}

// TakesProcess reports whether each run starts a process, of which an operator can have only so many.
func (e *Executor) TakesProcess() bool { return e.Command != nil || e.Helm != nil }

// dropUnchosen lets the last of a record's nodes that names an executor replace the choice of those before it.
func (e *Executor) dropUnchosen(nodes []yamlfile.Node) {
	all := e.choices()
	if len(all) < 2 {
		return
	}
	for _, node := range slices.Backward(nodes) {
		inherited := slices.DeleteFunc(slices.Clone(all), func(c choice) bool {
			_, chosen := node.Find("executor", c.name)
			return chosen
		})
		if len(inherited) < len(all) {
			for _, c := range inherited {
				c.drop()
			}
			return
		}
	}
}

func (e *Executor) check(c *checker) {
	c.require(service.Kind(e.Operator) == service.Operator,
		"executor.operator", "%q must be operator or operator-NAME", e.Operator)
	c.require(e.Timeout >= time.Second && e.Timeout <= 24*time.Hour, "executor.timeout", "must be between 1s and 24h")
	if settle := e.Settle; settle != nil {
		c.require(*settle >= 0 && *settle < e.Timeout, "executor.settle",
			"must be at least 0s, and shorter than executor.timeout, which is %s", e.Timeout)
	}
	for i, choice := range e.choices() {
		c.require(i == 0, "executor", "has both %s and %s; keep one", e.Name(), choice.name)
		choice.settings.check(c)
	}
}

// Kubernetes names the workloads that run the record's image.
type Kubernetes struct {
	Context   string          `yaml:"context"`
	Namespace string          `yaml:"namespace"`
	Workloads []workload.Name `yaml:"workloads"`
	// AllowGitOps permits patching a workload that Argo CD or Flux manages.
	AllowGitOps bool `yaml:"allowGitOps"`
}

func (*Kubernetes) abilities() Abilities {
	return Abilities{Observe: true, GoBack: true, Migrate: true}
}

func (k *Kubernetes) check(c *checker) {
	checkWorkloads(c, "executor.kubernetes", k.Namespace, k.Workloads)
	for _, name := range k.Workloads {
		c.require(name.Kind != workload.Rollout, "executor.kubernetes.workloads",
			"has %s, which cannot be patched; use the helm or the git executor", name)
	}
}

func checkWorkloads(c *checker, section, namespace string, workloads []workload.Name) {
	c.require(workload.ValidObjectName(namespace), section+".namespace", "%q is not the name of a namespace", namespace)
	c.require(
		len(workloads) > 0 && len(workloads) <= 100,
		section+".workloads",
		"must list 1 to 100, such as [deployment/portal]",
	)
	for i, name := range workloads {
		c.require(!slices.Contains(workloads[:i], name), section+".workloads", "lists %s twice", name)
	}
}

// Command names an executable in the operator's command directory.
type Command struct {
	Name string `yaml:"name"`
	// Lifecycle says that it knows the kinds Install and Retire. One that does not might take either for a Roll.
	Lifecycle bool `yaml:"lifecycle" json:",omitzero"`
}

var fileName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

func (command *Command) abilities() Abilities { return Abilities{Lifecycle: command.Lifecycle} }

func (command *Command) check(c *checker) {
	c.require(fileName.MatchString(command.Name), "executor.command.name",
		"%q must be the name of a file in the command directory, with no path or arguments", command.Name)
}

// GitHub names the workflow that makes the change.
type GitHub struct {
	Repository string `yaml:"repository"`
	Workflow   string `yaml:"workflow"`
	Ref        string `yaml:"ref"`
}

var gitHubRepository = regexp.MustCompile(`^\w[\w-]*/[\w.-]*\w[\w.-]*$`)

func (*GitHub) abilities() Abilities { return Abilities{} }

func (g *GitHub) check(c *checker) {
	c.require(gitHubRepository.MatchString(g.Repository),
		"executor.github.repository", "%q must be OWNER/NAME", g.Repository)
	c.require(fileName.MatchString(g.Workflow), "executor.github.workflow",
		"%q must be the name of a file in .github/workflows, such as roll.yml", g.Workflow)
	c.require(g.Ref != "" && !strings.ContainsFunc(g.Ref, unicode.IsSpace),
		"executor.github.ref", "must name the branch or tag to run the workflow at")
}

// CheckKind says why the record's executor cannot do an action of a kind.
func (r *Record) CheckKind(k kind.Kind) error {
	if !k.Traits().ChangesLife() || r.Executor.Abilities().Lifecycle {
		return nil
	}
	remedy := "use the helm, git or command executor"
	switch {
	case r.Executor.Git != nil:
		remedy = "name the directory of its files' template in executor.git.template"
	case r.Executor.Command != nil:
		remedy = "if its command knows that kind, set executor.command.lifecycle"
	}
	return fmt.Errorf("the executor of %s cannot do %s; %s", r.ID, k.Word(), remedy)
}
