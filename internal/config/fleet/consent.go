package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/internal/config/yamlfile"
)

// longestDeferral is as far ahead as any customer may put a change off.
const longestDeferral = 365 * 24 * time.Hour

// Consent gives the install's customer a say in when it changes.
type Consent struct {
	// Required has a change wait for an answer. With Notice, it goes ahead that long after the customer was told.
	Required bool          `yaml:"required"`
	Notice   time.Duration `yaml:"notice"`
	// MaxDeferral counts from when the customer was first asked.
	MaxDeferral time.Duration `yaml:"maxDeferral"`
	RemindAfter time.Duration `yaml:"remindAfter"`
}

// Latest returns the latest time that a customer may name who was asked at another.
func (c *Consent) Latest(asked time.Time) time.Time {
	return asked.Add(cmp.Or(c.MaxDeferral, max(longestDeferral, c.Notice)))
}

// Reminder returns how long a customer has before each reminder.
func (c *Consent) Reminder() time.Duration {
	const usual = 72 * time.Hour
	if c.Notice > 0 {
		return cmp.Or(c.RemindAfter, max(min(usual, c.Notice*2/3), time.Hour))
	}
	return cmp.Or(c.RemindAfter, usual)
}

// takeConsent lets the last of a record's nodes that chooses between required and notice replace the earlier choice.
func (r *Record) takeConsent(nodes []yamlfile.Node) {
	c := r.Consent
	if c == nil {
		return
	}
	for _, node := range slices.Backward(nodes) {
		_, required := node.Find("consent", "required")
		_, notice := node.Find("consent", "notice")
		if required && c.Required && !notice {
			c.Notice = 0
		}
		if notice && !required {
			c.Required = false
		}
		if required && !c.Required && c.Notice == 0 {
			r.Consent = nil
		}
		if required || notice {
			return
		}
	}
}

func (r *Record) checkConsent(c *checker) {
	terms := r.Consent
	if terms == nil {
		return
	}
	c.require(
		terms.Required != (terms.Notice > 0) && terms.Notice >= 0,
		"consent",
		"needs either required: true, or a notice such as 72h",
	)
	c.require(
		terms.MaxDeferral == 0 ||
			terms.MaxDeferral >= max(terms.Notice, time.Second) && terms.MaxDeferral <= longestDeferral,
		"consent.maxDeferral",
		"must be at least the notice, and at most 365d",
	)
	c.require(terms.RemindAfter == 0 || terms.RemindAfter >= time.Second, "consent.remindAfter", "must be at least 1s")
}
