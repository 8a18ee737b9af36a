package kube

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type containerStatus struct {
	Name         string         `json:"name"`
	RestartCount int32          `json:"restartCount"`
	State        containerState `json:"state"`
	LastState    containerState `json:"lastState"`
}

type containerState struct {
	Waiting condition `json:"waiting"`
	Running *struct {
		StartedAt metav1.Time `json:"startedAt"`
	} `json:"running"`
	Terminated *termination `json:"terminated"`
}

type termination struct {
	ExitCode   int32       `json:"exitCode"`
	Reason     string      `json:"reason"`
	Message    string      `json:"message"`
	FinishedAt metav1.Time `json:"finishedAt"`
}

// String leaves out the message, which the container itself may have written.
func (t termination) String() string {
	if t.Reason == "" || t.Reason == "Error" || t.Reason == "Completed" {
		return fmt.Sprintf("exit code %d", t.ExitCode)
	}
	return fmt.Sprintf("exit code %d (%s)", t.ExitCode, t.Reason)
}

// trouble says why the container does not run, or returns "".
func (c containerStatus) trouble() string {
	waiting := c.State.Waiting
	switch ended := c.State.Terminated; {
	case ended != nil && ended.ExitCode != 0:
		return fmt.Sprintf("%s, with exit code %d", ended.Reason, ended.ExitCode)
	case waiting.Reason == "" || waiting.Reason == "PodInitializing":
		return ""
	case c.LastState.Terminated != nil:
		return fmt.Sprintf("%s, after %s", waiting.Reason, c.LastState.Terminated)
	}
	return waiting.String()
}

// Container is how one container of a pod stands.
type Container struct {
	Pod, Name string
	// Init is true for one that runs before the others, and Probed for one with a readiness probe.
	Init, Probed bool
	// Started is when its present run began. It is zero while it does not run.
	Started time.Time
	// Exits counts how often it has ended.
	Exits int32

	status containerStatus
}

// Containers returns those that the kubelet has reported on.
func (p Pod) Containers() (all []Container) {
	for i, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		probed := func(c container) bool { return c.Name == status.Name && c.ReadinessProbe != nil }
		c := Container{
			Pod:    p.Metadata.Name,
			Name:   status.Name,
			Init:   i < len(p.Status.InitContainerStatuses),
			Probed: slices.ContainsFunc(p.Spec.Containers, probed),
			Exits:  status.RestartCount,
			status: status,
		}
		if running := status.State.Running; running != nil {
			c.Started = running.StartedAt.Time
		} else if c.lastExit() != nil {
			c.Exits++ // It has yet to be restarted after this one.
		}
		all = append(all, c)
	}
	return all
}

func (c Container) String() string { return fmt.Sprintf("container %s of pod %s", c.Name, c.Pod) }

func (c Container) lastExit() *termination {
	return cmp.Or(c.status.State.Terminated, c.status.LastState.Terminated)
}

// LastExit spells how the container last ended, as in "exit code 137 (OOMKilled)". It is "" if it never has.
func (c Container) LastExit() string {
	if exit := c.lastExit(); exit != nil {
		return exit.String()
	}
	return ""
}

// Crashed reports whether the container has ended with an error, or has had to be started again.
func (c Container) Crashed() bool {
	exit := c.lastExit()
	return exit != nil && (exit.ExitCode != 0 || !c.Init && c.status.RestartCount > 0)
}

// Restarts counts those of the pod's containers.
func (p Pod) Restarts() (count int32) {
	for _, c := range p.Containers() {
		count += c.status.RestartCount
	}
	return count
}

// LastExitTime returns when any of the pod's containers last ended and was started again, or zero if that is not known.
func (p Pod) LastExitTime() (last time.Time) {
	for _, c := range p.Containers() {
		if exit := c.status.LastState.Terminated; exit != nil && exit.FinishedAt.After(last) {
			last = exit.FinishedAt.Time
		}
	}
	return last
}
