package agent

// Verdict is how a check ended.
type Verdict string

// The verdicts. Only the four that say so changed or asked for anything.
const (
	// UpdatesDisabled means that the policy is None, or that no registry is set.
	UpdatesDisabled Verdict = "UpdatesDisabled"
	// NoNewerRelease means that the registry was read in full and has no candidate.
	NoNewerRelease Verdict = "NoNewerRelease"
	// InstalledTagWithdrawn means that the install's own tag is gone, and the policy admits no other.
	InstalledTagWithdrawn Verdict = "InstalledTagWithdrawn"
	// Held means that the availability gate said no, or could not tell.
	Held Verdict = "Held"
	// ComboBlocked means that installed modules fail against the tag.
	ComboBlocked Verdict = "ComboBlocked"
	// Deferred means that the last self-patch was within SelfUpdate:MinRollInterval.
	Deferred Verdict = "Deferred"
	// DetectOnly means that there is a release and no way to apply it.
	DetectOnly Verdict = "DetectOnly"
	// Applied means that the install patched itself.
	Applied Verdict = "Applied"
	// MigrationFailed means that the migration failed or timed out, so nothing was patched.
	MigrationFailed Verdict = "MigrationFailed"
	// MigrationUnavailable means that migrating is not permitted, so nothing was patched.
	MigrationUnavailable Verdict = "MigrationUnavailable"
	// HandedOver means that the control plane verified and stored the announcement.
	HandedOver Verdict = "HandedOver"
	// HandoverFailed means that it did not. The next check announces again.
	HandoverFailed Verdict = "HandoverFailed"
	// CheckFailed means that the check faulted. It says nothing about releases.
	CheckFailed Verdict = "CheckFailed"
	// NoOutcome means that the check was cancelled before it had a result.
	NoOutcome Verdict = "NoOutcome"

	// Restarted means that the install restarted itself for a pending restart.
	Restarted Verdict = "Restarted"
	// RestartDeferred means that it will, after SelfUpdate:MinRollInterval.
	RestartDeferred Verdict = "RestartDeferred"
	// RestartHandedOver means that the control plane was asked for the restart.
	RestartHandedOver Verdict = "RestartHandedOver"
	// RestartUnavailable means that a restart is pending and could not be made or asked for.
	RestartUnavailable Verdict = "RestartUnavailable"
)

// restartMayFollow is false where a roll restarts the install anyway, or where its state is in doubt.
func (v Verdict) restartMayFollow() bool {
	switch v {
	case NoNewerRelease,
		InstalledTagWithdrawn,
		Held,
		ComboBlocked,
		Deferred,
		DetectOnly,
		MigrationUnavailable,
		HandoverFailed:
		return true
	default:
		return false
	}
}

// Failed reports whether something went wrong that a person should look into.
func (v Verdict) Failed() bool {
	return v == CheckFailed || v == NoOutcome || v == HandoverFailed || v == MigrationFailed
}

// Result is the outcome of one check.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
	// Tag is the tag that the check chose, if any.
	Tag string `json:"tag,omitempty"`
	// Unverified is true when Tag went on without a gate's yes.
	Unverified bool `json:"unverified,omitempty"`
}

// trigger is what set a check off.
type trigger string

const (
	triggerStartup   trigger = "Startup"
	triggerBuild     trigger = "BuildCompletion"
	triggerPolicy    trigger = "PolicyChange"
	triggerSafetyNet trigger = "SafetyNet"
	triggerRestart   trigger = "ModuleSetProposed"
	triggerManual    trigger = "Manual"
)
