package consent

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/change/plan"
	"github.com/fleetlane/fleetlane/internal/change/version"
)

// Describe says what an action does, for its customer. It goes by the plan's effects alone, since
// the plan's text and the vendor's messages may name other installs.
func Describe(a *pb.Action, from string) (sentences []string) {
	say := func(applies bool, sentence string) {
		if applies {
			sentences = append(sentences, sentence)
		}
	}
	traits := kind.TraitsOf(a)
	effects := plan.EffectsOf(a.Plan)
	moves := traits.MovesVersion && !traits.Creates
	stays := version.Named(from).SameName(version.Tagged(a))
	say(traits.Creates, fmt.Sprintf("It is installed, at version %s.", a.ImageTag))
	say(traits.Removes && effects.Migrates, "A last job runs first, and nothing is removed if that fails.")
	say(traits.Removes && a.DeleteData, "It is shut down and removed, and its data is deleted for good.")
	say(traits.Removes && !a.DeleteData, "It is shut down and removed. Its data is kept.")
	say(moves && stays, fmt.Sprintf("It stays on version %s, and its settings are brought up to date.", from))
	say(moves && !stays && from != "", fmt.Sprintf("It goes from version %s to %s.", from, a.ImageTag))
	say(moves && from == "", fmt.Sprintf("It goes to version %s.", a.ImageTag))
	say(moves && effects.Migrates, "Its data is migrated first.")
	say(moves || kind.Of(a) == kind.Restart, "It is restarted, which may interrupt it briefly.")
	say(moves && effects.Destroys && !effects.Irreversible, "Some of its parts are removed or replaced for good.")
	say(moves && effects.Irreversible, "This cannot be undone.")
	say(moves && effects.UndoesItself, "If that fails, it goes back by itself.")
	return sentences
}

// Title names a change in a few words, for its customer.
func Title(word, install, to string) string {
	switch kind.Parse(word) {
	case kind.Roll:
		return fmt.Sprintf("Update of %s to %s", install, to)
	case kind.Install:
		return fmt.Sprintf("Installation of %s at %s", install, to)
	case kind.Retire:
		return "Removal of " + install
	case kind.Restart:
		return "Restart of " + install
	case kind.Job, kind.Operation, kind.None:
	}
	return "Maintenance of " + install
}

// Say tells a customer how their consent stands, in their own time zone.
func Say(c *pb.Consent, zone *time.Location, now time.Time) string {
	from, known := Start(c)
	switch {
	case c == nil:
		return "It needs no answer from you."
	case c.State == Overridden:
		return "It goes ahead without your consent. The reason given" + because(c)
	case c.State == Given && now.Before(from):
		return fmt.Sprintf("%s has consented. It starts no earlier than %s.", c.AnsweredBy, InZone(from, zone))
	case c.State == Given:
		return c.AnsweredBy + " has consented. It starts as soon as it can."
	case c.State == Deferred && known:
		return fmt.Sprintf("%s has deferred it. It goes ahead from %s.", c.AnsweredBy, InZone(from, zone))
	case !AwaitsAnswer(c, now):
		return fmt.Sprintf(
			"%s has deferred it. You are asked again on %s.",
			c.AnsweredBy,
			InZone(c.NotBeforeTime.AsTime(), zone),
		)
	case known:
		return fmt.Sprintf("It goes ahead from %s, unless you defer it.", InZone(from, zone))
	case c.Notice != nil:
		return fmt.Sprintf(
			"It goes ahead %s after you have been told by mail, unless you defer it.",
			model.Duration(c.Notice.AsDuration()),
		)
	}
	return "It waits for your consent."
}

// InZone spells a time for a customer.
func InZone(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("Mon 2 Jan 2006, 15:04 MST")
}
