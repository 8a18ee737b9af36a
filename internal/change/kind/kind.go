// Package kind is the closed set of what an action can do, and the one table of what each kind allows.
//
// The API, plans and ledgers carry a kind as a word. [Of] is the only place that reads that word.
//
// To add a kind, give it a row of traits here, and one in package release if it runs in waves. Each executor's Plan
// then gives its steps or says why it cannot, and internal/cli/actions gives it a command. Rules ask for traits, not
// for kinds, and the linter names each switch and table that has not decided on the new one.
package kind

import (
	"regexp"
	"slices"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
)

// Kind is a kind of action.
type Kind int

const (
	// None is the kind of a word that is malformed. It allows nothing.
	None Kind = iota
	// Roll moves an install to a version.
	Roll
	// Restart replaces an install's pods.
	Restart
	// Job runs one of the record's jobs, which is the action's target.
	Job
	// Operation runs inside an install. Its word is the operation's own name, such as DeleteSpace.
	Operation
	// Install brings an install into being, at a version.
	Install
	// Retire removes an install.
	Retire
)

// Traits are what rules may ask about a kind.
type Traits struct {
	// word is empty for a kind that has no word of its own.
	word string
	// ByOperator: an operator plans and runs it, in typed steps. OnLane: the install does, and its plan is only text.
	ByOperator, OnLane bool
	// MovesVersion: it names a version, and leaves the install on that.
	MovesVersion bool
	// NeedsTarget: it names what it acts on.
	NeedsTarget bool
	// ReplacesPods: the install's workloads run anew after it, or not at all, so they are looked at.
	ReplacesPods bool
	// Creates: the install does not exist before it. Removes: it does not exist after it.
	Creates, Removes bool
	// Unattended: an announcement can open it, and it may then run without a person.
	Unattended bool
	// BreakGlass: one person may run it alone in an incident.
	BreakGlass bool
}

var table = map[Kind]Traits{
	None: {},
	Roll: {
		word:         "Roll",
		ByOperator:   true,
		MovesVersion: true,
		ReplacesPods: true,
		Unattended:   true,
		BreakGlass:   true,
	},
	Restart:   {word: "Restart", ByOperator: true, ReplacesPods: true, Unattended: true, BreakGlass: true},
	Job:       {word: "RunJob", ByOperator: true, NeedsTarget: true},
	Operation: {OnLane: true, NeedsTarget: true},
	Install:   {word: "Install", ByOperator: true, MovesVersion: true, ReplacesPods: true, Creates: true},
	Retire:    {word: "Retire", ByOperator: true, ReplacesPods: true, Removes: true},
}

// ChangesLife reports whether the kind creates or removes an install.
func (t Traits) ChangesLife() bool { return t.Creates || t.Removes }

var (
	operationName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)
	byWord        = func() map[string]Kind {
		kinds := map[string]Kind{"": None}
		for k, traits := range table {
			if traits.word != "" {
				kinds[traits.word] = k
			}
		}
		return kinds
	}()
)

// Worded is a message that has a kind: an action, its work, or its plan.
type Worded interface{ GetKind() string }

// Of returns the kind of a message.
//
// Installs may have operations that are called Install or Retire. Only an operation has a target, and only
// its plan is mere text.
func Of(m Worded) Kind {
	k := Parse(m.GetKind())
	if k.Traits().ChangesLife() && isOfOperation(m) {
		return Operation
	}
	return k
}

func isOfOperation(m Worded) bool {
	switch m := m.(type) {
	case *pb.Plan:
		return !slices.ContainsFunc(m.Steps, func(step *pb.Step) bool { return step.Kind != nil })
	case interface{ GetTarget() string }:
		return m.GetTarget() != ""
	}
	return false
}

// Parse returns the kind that a word stands for, where there is no target.
func Parse(word string) Kind {
	if k, known := byWord[word]; known {
		return k
	}
	if operationName.MatchString(word) {
		return Operation
	}
	return None
}

// TraitsOf returns what the kind of a message allows.
func TraitsOf(m Worded) Traits { return Of(m).Traits() }

// Traits returns what the kind allows.
func (k Kind) Traits() Traits { return table[k] }

// Word returns how the API spells the kind. An operation is spelled by its own name, so it has none.
func (k Kind) Word() string { return table[k].word }
