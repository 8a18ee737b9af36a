package kube

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/web"
)

// ErrNotServed means that the API server does not know a kind.
var ErrNotServed = errors.New("the cluster does not serve")

// classify marks the error of a request as transient if the same request could succeed later.
func classify(err error) error {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return web.Classify(err)
	}
	outdated := apierrors.IsConflict(err) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
	if answer.Status().Code < 500 && !apierrors.IsTooManyRequests(err) && !outdated {
		return err
	}
	transient := &retry.TransientError{Err: err}
	if seconds, told := apierrors.SuggestsClientDelay(err); told {
		transient.NotBefore = time.Now().Add(time.Duration(seconds) * time.Second)
	}
	return transient
}

// Missing reports whether the API server said that there is no such object.
func Missing(err error) bool { return apierrors.IsNotFound(err) }

// Exists reports whether the API server said that an object to create is there already.
func Exists(err error) bool { return apierrors.IsAlreadyExists(err) }
