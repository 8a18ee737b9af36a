package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/config/fleet"
	"github.com/fleetlane/fleetlane/internal/config/limits"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/internal/web"
)

// probe adds what the record's health URL and query say. No plan covers these calls, so an owner's limits must.
func (s *Service) probe(ctx context.Context, record *fleet.Record, l limits.Limits, found *pb.Probe) {
	if health := record.Health; health != nil {
		if err := l.AllowSource(health.URL); err != nil {
			found.Unanswered = err.Error()
			found.Unseen = false
		} else if err := askHealth(ctx, health.URL); err != nil {
			found.Problem = fmt.Sprintf("%s is not healthy: %v", health.URL, err)
		}
	}
	if record.Soak == nil || found.Problem != "" {
		return
	}
	err := l.AllowSource(record.Soak.Prometheus)
	var samples []float64
	if err == nil {
		samples, err = s.query(ctx, record.Soak, record.ID)
	}
	if err != nil {
		found.Unanswered = "the query has no answer: " + text.Clip(text.Line(err.Error()), 300)
		found.Unseen = retry.IsTransient(err)
		return
	}
	found.Problem = outOfBounds(record.Soak, samples)
}

// query returns at least one sample, and none that is not a number.
func (s *Service) query(ctx context.Context, soak *fleet.Soak, id string) (samples []float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	// An id has no character that could leave a string in PromQL.
	expression := url.QueryEscape(strings.ReplaceAll(soak.Query, "{id}", id))
	header, err := s.cfg.Connections.PrometheusHeader(soak.Prometheus)
	if err != nil {
		return nil, retry.Transient(err)
	}
	address := strings.TrimRight(soak.Prometheus, "/") + "/api/v1/query?query=" + expression
	response, err := web.GetWith(ctx, web.Client, address, header)
	if err != nil {
		return nil, web.Classify(err)
	}
	return samplesOf(response)
}

// samplesOf reads an answer of Prometheus. The error is transient if the server cannot see all that it should.
func samplesOf(response web.Response) (samples []float64, err error) {
	answer := gjson.ParseBytes(response.Body)
	switch status := response.Status; {
	case status >= 500, status == http.StatusTooManyRequests:
		return nil, retry.Transient(fmt.Errorf("status %d %s", status, answer.Get("error").Str))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return nil, fmt.Errorf("status %d; give the operator credentials in connections/config.yaml", status)
	case answer.Get("isPartial").Bool():
		return nil, retry.Transient(errors.New("the answer is partial"))
	}
	for _, warning := range answer.Get("warnings").Array() {
		if !strings.HasPrefix(warning.Str, "PromQL info:") { // Before version 3, mere advice is among the warnings.
			return nil, retry.Transient(fmt.Errorf("the answer may be partial: %s", warning.Str))
		}
	}
	if response.Status != http.StatusOK || !gjson.ValidBytes(response.Body) {
		return nil, fmt.Errorf("status %d, or an answer that is too long %s", response.Status, answer.Get("error").Str)
	}
	values := answer.Get("data.result.#.value.1").Array()
	if answer.Get("data.resultType").Str == "scalar" {
		values = answer.Get("data.result.1").Array()
	}
	for _, value := range values {
		sample, err := strconv.ParseFloat(value.Str, 64)
		if err != nil || math.IsNaN(sample) {
			return nil, errors.New("a sample is not a number")
		}
		samples = append(samples, sample)
	}
	if len(samples) == 0 {
		return nil, errors.New("there is no data")
	}
	return samples, nil
}

func outOfBounds(soak *fleet.Soak, samples []float64) string {
	if highest := slices.Max(samples); soak.Max != nil && highest > *soak.Max {
		return fmt.Sprintf("the query gives %g, which is above %g", highest, *soak.Max)
	}
	if lowest := slices.Min(samples); soak.Min != nil && lowest < *soak.Min {
		return fmt.Sprintf("the query gives %g, which is below %g", lowest, *soak.Min)
	}
	return ""
}
