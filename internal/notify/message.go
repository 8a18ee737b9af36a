package notify

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fleetlane/fleetlane/internal/change/action"
	"github.com/fleetlane/fleetlane/internal/change/product"
	"github.com/fleetlane/fleetlane/internal/config/keyring"
	"github.com/fleetlane/fleetlane/internal/store/stored"
	"github.com/fleetlane/fleetlane/internal/text"
)

type object = map[string]any

// VersionNotes returns as much of them as a notice carries.
func VersionNotes(notes []*pb.VersionNotes) string { return product.JoinNotes(notes, 2500) }

// slackText takes away the characters that make a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage has people's words only as plain text.
func slackMessage(n *stored.Notice, link string) []byte {
	plain := func(s string) object {
		return object{
			"type": "section",
			"text": object{"type": "plain_text", "emoji": false, "text": text.Clip(slackText.Replace(s), 2900)},
		}
	}
	blocks := []object{plain(n.Title + "\n" + n.Message)}
	if n.Reason != "" {
		blocks = append(blocks, plain("Reason: "+n.Reason))
	}
	if n.Notes != "" {
		blocks = append(blocks, plain(n.Notes))
	}
	blocks = append(blocks, object{
		"type": "section",
		"text": object{
			"type":     "mrkdwn",
			"verbatim": true,
			"text":     "<" + slackText.Replace(link) + "|Open in Fleetlane>",
		},
	})
	body, _ := json.Marshal(
		object{"text": slackText.Replace(n.Title), "mrkdwn": false, "unfurl_links": false, "blocks": blocks},
	)
	return body
}

// webhookMessage returns what docs/webhook.schema.json describes.
func webhookMessage(n *stored.Notice, link string) []byte {
	members := []object{}
	for _, m := range n.Members {
		members = append(members, object{
			"deployment":  m.Deployment,
			"action":      m.ActionId,
			"wave":        m.Wave,
			"fromVersion": m.FromTag,
			"version":     m.ToTag,
			"state":       action.Name(m.State),
			"labels":      asObject(m.Labels),
		})
	}
	body, _ := json.Marshal(object{
		"type":      n.Subject + "." + n.Event,
		"timestamp": n.Time.AsTime(),
		"data": object{
			"id":          path.Base(n.Path),
			"deployment":  n.Deployment,
			"labels":      asObject(n.Labels),
			"title":       n.Title,
			"message":     n.Message,
			"reason":      n.Reason,
			"notes":       n.Notes,
			"url":         link,
			"image":       n.Image,
			"fromVersion": n.FromTag,
			"version":     n.Tag,
			"release":     n.Release,
			"members":     members,
			"memberCount": n.MemberCount,
		},
	})
	return body
}

// asObject keeps no labels from being written as null.
func asObject(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}

func sign(secret keyring.Secret, id string, body []byte) (http.Header, error) {
	signer, err := standardwebhooks.NewWebhook(string(secret))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, body)
	return http.Header{
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)},
		"Webhook-Signature": {signature},
	}, err
}

// digest merges a storm of notices into one, which counts them all and names the first few.
func digest(notices []*stored.Notice) *stored.Notice {
	var counts, titles []string
	for _, event := range events {
		count := 0
		for _, n := range notices {
			if n.Event == event {
				count++
			}
		}
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", event))
		}
	}
	for _, n := range notices[:storm] {
		titles = append(titles, n.Title)
	}
	if more := len(notices) - storm; more > 0 {
		titles = append(titles, fmt.Sprintf("and %d more", more))
	}
	return &stored.Notice{
		Title:   fmt.Sprintf("%d notices: %s", len(notices), strings.Join(counts, ", ")),
		Message: strings.Join(titles, "\n"),
		Path:    "/",
	}
}
