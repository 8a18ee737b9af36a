package operator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetlane/fleetlane/internal/background/retry"
	"github.com/fleetlane/fleetlane/internal/change/kind"
	"github.com/fleetlane/fleetlane/internal/oci/cosign"
	"github.com/fleetlane/fleetlane/internal/oci/image"
	"github.com/fleetlane/fleetlane/internal/text"
	"github.com/fleetlane/fleetlane/services/operator/internal/executor"
)

// verifyImages returns the evidence that a Roll's images are signed by the record's key and the owner's.
// A signature often follows its image by a moment, so the lack of one is transient.
func (s *Service) verifyImages(ctx context.Context, job executor.Job) (evidence []string, err error) {
	keys := []string{job.Limits.Verify.CosignKey}
	if job.Record.Verify != nil {
		keys = append(keys, job.Record.Verify.CosignKey)
	}
	for _, key := range slices.Compact(keys) {
		if key == "" || !kind.TraitsOf(job.Work).MovesVersion {
			continue
		}
		for _, ref := range job.Artifacts() {
			if s.cfg.Mirror != nil {
				ref = s.cfg.Mirror.Signed(ref)
			}
			format, err := s.verify(ctx, ref, key)
			if err != nil {
				return nil, err
			}
			evidence = append(evidence, fmt.Sprintf("%s is signed with the key %s, in %s.", ref, key, format))
		}
	}
	return evidence, nil
}

// verify has a wave's members share the check that is under way.
func (s *Service) verify(ctx context.Context, ref image.Ref, key string) (string, error) {
	if ref.Digest == "" {
		return "", errors.New("a signature is asked for, so the record needs pinDigest")
	}
	path := filepath.Join(s.cfg.VerifyKeys, key)
	public, err := text.ReadValue(path)
	if errors.Is(err, fs.ErrNotExist) {
		public, err = text.ReadValue(path + ".pub")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no key verify/%s or verify/%[1]s.pub that can be read", key)
	}
	if err != nil {
		return "", retry.Transient(fmt.Errorf("the key verify/%s cannot be read", key))
	}
	format, err, _ := s.verifying.Do(key+" "+ref.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), planTimeout)
		defer cancel()
		return cosign.Verify(ctx, s.registry, ref, []byte(public))
	})
	if errors.Is(err, cosign.ErrUnsigned) {
		return "", &retry.TransientError{
			Err:       fmt.Errorf("%s is not signed with the key %s", ref, key),
			NotBefore: time.Now().Add(2 * time.Second),
		}
	} else if err != nil {
		return "", fmt.Errorf("verifying %s with the key %s: %w", ref, key, err)
	}
	return format.(string), nil
}
