package txn

// Task is work that is left to whichever part handles it. Each takes the id or the name of its subject.
type Task int

const (
	// DriveAction takes an action's next step.
	DriveAction Task = iota
	// InterruptAction first cancels the step that is under way.
	InterruptAction
	// ObserveInstall looks at what an install runs, and routes the announcements that waited for that.
	ObserveInstall
	// RecountInstall brings the fleet's summary up to date with one install.
	RecountInstall
	// AdvanceRelease makes a release's next move.
	AdvanceRelease
	// SoakRelease watches a release's members.
	SoakRelease
	// CheckChannel gives a channel a round.
	CheckChannel
	// FollowPresence takes up the work of an operator that has come or gone.
	FollowPresence
	// StopBlocked stops the Rolls that wait for people to merge a blocked image. It has no subject.
	StopBlocked
	// TryInstall looks at an install that others take their evidence from.
	TryInstall
	// RecheckEvidence takes up the Rolls to a digest whose evidence has changed.
	RecheckEvidence

	tasks = iota
)

// Handler is how a part takes a task. Neither function may block.
type Handler struct {
	// Wake has a worker take the task up.
	Wake func(id string)
	// Forget, if set, is called within the transaction that schedules the task, to drop what is remembered of its subject.
	Forget func(id string)
}

// Handle says who takes a task. All handlers are set before the router runs.
func (e *Env) Handle(task Task, handler Handler) { e.handlers[task] = handler }

// Wake has a task taken up now. It does not block.
func (e *Env) Wake(task Task, id string) {
	if wake := e.handlers[task].Wake; wake != nil {
		wake(id)
	}
}

// Schedule has a task taken up once the transaction is on disk.
func (t Txn) Schedule(task Task, id string) {
	if forget := t.env.handlers[task].Forget; forget != nil {
		forget(id)
	}
	t.Nudge(task, id)
}

// Nudge is like [Txn.Schedule], after a change that leaves true what the handler remembers.
func (t Txn) Nudge(task Task, id string) { t.Tx.OnCommit(func() { t.env.Wake(task, id) }) }
