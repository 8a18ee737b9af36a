package console

import (
	"io"
	"iter"
	"net/http"

	"google.golang.org/protobuf/proto"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/store/audit"
	"github.com/fleetlane/fleetlane/internal/web/client"
)

// verdict is what checking one service's journal has shown.
type verdict struct {
	Service string
	// Checkpoint is where the journal ends. It is nil if the journal could not be read, which Problem then explains.
	Checkpoint *pb.AuditCheckpoint
	Problem    *problem
	// Flaw says how the journal is not what its service has signed.
	Flaw string
}

// verify reads each journal whole, and so only on request.
func (c *console) verify(v visit) (string, any, error) {
	const title = "Verify and export"
	var verdicts []verdict
	if v.FormValue("now") == "" {
		return title, verdicts, nil
	}
	for _, service := range v.Status.Services {
		verdicts = append(verdicts, c.verifyJournal(v, service))
	}
	return title, verdicts, nil
}

func (c *console) verifyJournal(v visit, service string) verdict {
	end, err := c.checkpoint(v, service)
	if err != nil {
		return verdict{Service: service, Problem: problemOf(err)}
	}
	verifier := audit.NewVerifier(c.Authorities())
	for entry, err := range c.entriesUpTo(v, end) {
		if err != nil {
			return verdict{Service: service, Problem: problemOf(err)}
		}
		if flaw := verifier.Entry(entry); flaw != nil {
			return verdict{Service: service, Checkpoint: end, Flaw: flaw.Error()}
		}
	}
	if flaw := verifier.Checkpoint(end); flaw != nil {
		return verdict{Service: service, Checkpoint: end, Flaw: flaw.Error()}
	}
	return verdict{Service: service, Checkpoint: end}
}

// downloadJournals writes what `fleetlane audit export` does. It takes all checkpoints first, so that a service
// which is down makes an error page, and not half a file.
func (c *console) downloadJournals(w http.ResponseWriter, v visit) error {
	services := v.Status.Services
	if one := v.FormValue("service"); one != "" {
		services = []string{one}
	}
	var ends []*pb.AuditCheckpoint
	for _, service := range services {
		end, err := c.checkpoint(v, service)
		if err != nil {
			return err
		}
		ends = append(ends, end)
	}
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", `attachment; filename="journals.jsonl"`)
	for _, end := range ends {
		for entry, err := range c.entriesUpTo(v, end) {
			if err != nil || writeLine(w, entry) != nil {
				panic(http.ErrAbortHandler)
			}
		}
		if writeLine(w, &pb.GetAuditCheckpointResponse{Checkpoint: end}) != nil {
			panic(http.ErrAbortHandler)
		}
	}
	return nil
}

func writeLine(w io.Writer, m proto.Message) error {
	line, err := client.JSONLine(m)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

func (c *console) checkpoint(v visit, service string) (*pb.AuditCheckpoint, error) {
	signed, err := unhurried(v, c.Audit.GetAuditCheckpoint, &pb.GetAuditCheckpointRequest{Service: service})
	return signed.GetCheckpoint(), err
}

// entriesUpTo yields a journal from its beginning to a checkpoint, or else ends with an error.
func (c *console) entriesUpTo(v visit, end *pb.AuditCheckpoint) iter.Seq2[*pb.AuditEntry, error] {
	return func(yield func(*pb.AuditEntry, error) bool) {
		request := &pb.ListAuditEntriesRequest{Service: end.Service, PageSize: 500}
		for {
			page, err := unhurried(v, c.Audit.ListAuditEntries, request)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, entry := range page.Entries {
				if entry.Sequence > end.Sequence || !yield(entry, nil) {
					return
				}
			}
			if page.NextPageToken == "" {
				return
			}
			request.PageToken = page.NextPageToken
		}
	}
}
