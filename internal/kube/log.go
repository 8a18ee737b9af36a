package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// The end of a log that an action keeps: of a job, and of a container that has crashed.
const (
	jobLines   = 100
	crashLines = 20
	logBytes   = 64 << 10
)

// JobLog returns the last lines of the first container of a Job's pod.
func (n Namespace) JobLog(ctx context.Context, name string) (string, error) {
	pods, err := n.PodsOf(ctx, "Job", name)
	if err != nil || len(pods) == 0 {
		return "", cmp.Or(err, errors.New("its pod is gone"))
	}
	return n.log(ctx, pods[0].Metadata.Name, pods[0].Spec.Containers[0].Name, jobLines, false)
}

// LastWords returns what a container wrote before it last ended: the end of its log, or else its termination message.
func (n Namespace) LastWords(ctx context.Context, c Container) (string, error) {
	// The kubelet answers for a container that waits with the log of its last run.
	log, err := n.log(ctx, c.Pod, c.Name, crashLines, !c.Started.IsZero())
	if exit := c.lastExit(); (err != nil || log == "") && exit != nil && exit.Message != "" {
		return exit.Message, nil
	}
	return log, err
}

func (n Namespace) log(ctx context.Context, pod, container string, lines int, previous bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := n.client.rest.Get().AbsPath("/api/v1/namespaces", n.name, "pods", pod, "log").
		Param("container", container).
		Param("previous", fmt.Sprint(previous)).
		Param("tailLines", fmt.Sprint(lines)).
		Param("limitBytes", fmt.Sprint(logBytes)).
		Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	log, err := result.Raw()
	return string(log), err
}
