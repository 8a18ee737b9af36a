package notify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/store/ledger"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/web"
)

// batch is what a target is sent in one message: a notice, or a storm of them.
type batch struct {
	queue   ledger.Table[*stored.Notice]
	keys    []string
	notices []*stored.Notice
	// stale has the keys of notices that are not to be sent.
	stale []string
}

// drain sends a target's notices until none is left. Each attempt chooses anew, so a failure overtakes what is stuck.
func (o *Outbox) drain(ctx context.Context, name string) error {
	for more := true; more && ctx.Err() == nil; {
		retry.Slowly(ctx, longestPause, "notifying "+name, func(ctx context.Context) (err error) {
			more, err = o.sendNext(ctx, name)
			return err
		})
	}
	return nil
}

func (o *Outbox) sendNext(ctx context.Context, name string) (more bool, err error) {
	t, listed := o.config.Get().targets[name]
	toCustomer := strings.HasPrefix(name, customerQueue)
	chat := t.Slack != "" || t.Email != ""
	if chat {
		// Slack takes about one message a second. Keeping to that lets a storm gather.
		pace, _ := o.paces.LoadOrStore(name, rate.NewLimiter(1, storm))
		if err := pace.(*rate.Limiter).Wait(ctx); err != nil {
			return true, err
		}
	}
	var b batch
	err = o.ledger.View(ctx, func(tx *ledger.Tx) error {
		b = o.next(tx, name, chat)
		return nil
	})
	if err != nil || len(b.keys)+len(b.stale) == 0 {
		return err != nil, err
	}
	var failure error
	switch {
	case len(b.notices) == 0:
	case !listed && !toCustomer || time.Since(b.notices[len(b.notices)-1].Time.AsTime()) > offerWindow:
		failure = fmt.Errorf("the target was removed, or did not take it within %s", offerWindow)
	case toCustomer, t.Email != "":
		failure = o.sendMail(ctx, cmp.Or(t.Email, b.notice().Address), b.notice())
	default:
		failure = o.offer(ctx, t, b.notice())
	}
	if retry.IsTransient(failure) {
		sent.WithLabelValues(metricName(name), "kept").Inc()
		return true, failure
	}
	return true, o.ledger.Update(ctx, func(tx *ledger.Tx) error {
		b.settle(tx, name, failure)
		if toCustomer && failure == nil && len(b.notices) > 0 {
			o.mailed(tx, b.notice())
		}
		return nil
	})
}

// next returns what to send to a target now.
func (o *Outbox) next(tx *ledger.Tx, name string, chat bool) (b batch) {
	for _, b.queue = range queues {
		for key, n := range b.queue.Scan(tx, ledger.Under(name)) {
			if o.stale(tx, n) {
				b.stale = append(b.stale, key)
			} else {
				b.keys = append(b.keys, key)
				b.notices = append(b.notices, n)
			}
			if len(b.keys) > 0 && !chat || len(b.keys)+len(b.stale) == maxBatch {
				break
			}
		}
		if len(b.keys)+len(b.stale) > 0 {
			break
		}
	}
	if len(b.keys) > 0 && len(b.keys) < storm {
		b.keys = b.keys[:1]
		b.notices = b.notices[:1]
	}
	return b
}

func (b batch) notice() *stored.Notice {
	if len(b.notices) == 1 {
		return b.notices[0]
	}
	return digest(b.notices)
}

// settle takes a batch out of its queue, after the target took it or refused it for good.
func (b batch) settle(tx *ledger.Tx, target string, failure error) {
	for _, key := range slices.Concat(b.keys, b.stale) {
		b.queue.Delete(tx, key)
	}
	result := "sent"
	if failure != nil {
		result = "dropped"
		n := b.notice()
		slog.Warn("a notification was dropped", "target", target, "cause", failure)
		tx.Audit(&pb.AuditEntry{
			Event:      "notification.dropped",
			Deployment: n.Deployment,
			Details:    map[string]string{"target": target, "title": n.Title, "message": failure.Error()},
		})
	}
	tx.OnCommit(func() {
		sent.WithLabelValues(metricName(target), result).Add(float64(len(b.keys)))
		sent.WithLabelValues(metricName(target), "stale").Add(float64(len(b.stale)))
	})
}

// offer says why the target does not have the notice. Only a refusal of this
// very message is final, since a wrong secret or URL can be put right.
func (o *Outbox) offer(ctx context.Context, t target, n *stored.Notice) error {
	secret, err := o.secrets.Get(t.Slack + t.Secret)
	if err != nil || secret == "" {
		return retry.Transient(cmp.Or(err, fmt.Errorf("notify/%s has no value", t.Slack+t.Secret)))
	}
	to := string(secret)
	body := slackMessage(n, o.baseURL+n.Path)
	header := http.Header{}
	if t.Webhook != "" {
		to = t.Webhook
		body = webhookMessage(n, o.baseURL+n.Path)
		if header, err = sign(secret, n.Id, body); err != nil {
			return retry.Transient(fmt.Errorf("notify/%s must be whsec_ and a key in base64", t.Secret))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	response, err := web.Post(ctx, web.Client, to, "", body, header)
	if err != nil || response.Status/100 == 2 {
		return retry.Transient(err)
	}
	refusal := fmt.Errorf("the target answered %d", response.Status)
	switch response.Status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return refusal
	}
	wait, _ := retry.After(response.Header, time.Now()) // Without one, the usual pause holds.
	pause := min(wait, longestPause)
	return &retry.TransientError{Err: refusal, NotBefore: time.Now().Add(pause)}
}

// metricName keeps customers' names out of the metrics, which anybody may be able to read.
func metricName(queue string) string {
	if strings.HasPrefix(queue, customerQueue) {
		return customerQueue + "customers"
	}
	return queue
}
