package plan

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/fleetlane/fleetlane/gen/fleetlane/v1"
	"github.com/fleetlane/fleetlane/internal/change/kind"
)

// Upgrade returns p with the data that the first release's plans had only as text.
// Such plans come from ledgers, and from services that have not been upgraded yet.
// The text, and so the digest, stays as it is. Any other plan is returned unchanged.
//
// Nothing else reads a plan's text, and a new kind of step needs nothing here.
func Upgrade(p *pb.Plan) *pb.Plan {
	if !kind.TraitsOf(p).ByOperator || typed(p) {
		return p
	}
	upgraded := proto.CloneOf(p)
	for _, step := range upgraded.Steps {
		command, chosen := strings.CutSuffix(step.Command, "\n"+chosenDigestLine)
		upgraded.DigestChosen = upgraded.DigestChosen || chosen
		readStep(step, command)
	}
	if Check(upgraded) != nil {
		return p
	}
	return upgraded
}

var (
	contextText  = regexp.MustCompile(`(?m)^(?:\w+ )+\S+/\S+ in context (".*")`)
	changeText   = regexp.MustCompile(`(?m)^(init )?container (\S+): (\S+) -> (\S+)$`)
	specText     = regexp.MustCompile(`(?m)^with the spec (\S+)$`)
	healthText   = regexp.MustCompile(`^wait up to (\S+) for a 2xx from (.*)$`)
	commandText  = regexp.MustCompile(`(?m)^with commands/\S+ \((\S+)\)$`)
	workflowText = regexp.MustCompile(`^dispatch the workflow \S+ of (\S+) at (\S+)\n.* and image (\S*)$`)
)

// readStep need not be strict, since its result must render to the same text.
func readStep(step *pb.Step, command string) {
	group := func(pattern *regexp.Regexp, number int) string {
		if match := pattern.FindStringSubmatch(command); match != nil {
			return match[number]
		}
		return ""
	}
	verb, object, _ := strings.Cut(step.Name, " ")
	context, _ := strconv.Unquote(group(contextText, 1))
	step.WayBack = verb == "restore" || verb == "settle"
	switch {
	case verb == "patch" && strings.HasPrefix(command, "restart "):
		step.Kind = &pb.Step_RestartPods{RestartPods: &pb.RestartPods{Workload: object, Context: context}}
	case verb == "patch", verb == "restore":
		images := &pb.SetImages{Workload: object, Context: context}
		for _, match := range changeText.FindAllStringSubmatch(command, -1) {
			change := &pb.ImageChange{Init: match[1] != "", Container: match[2], From: match[3], To: match[4]}
			images.Changes = append(images.Changes, change)
		}
		step.Kind = &pb.Step_SetImages{SetImages: images}
	case verb == "await", verb == "settle":
		step.Kind = &pb.Step_AwaitRollout{AwaitRollout: &pb.AwaitRollout{Workload: object}}
	case verb == "migrate":
		step.Kind = &pb.Step_RunJob{RunJob: &pb.RunJob{Template: object, SpecDigest: group(specText, 1)}}
	case verb == "check":
		timeout, _ := time.ParseDuration(group(healthText, 1))
		health := &pb.CheckHealth{Url: group(healthText, 2), Timeout: durationpb.New(timeout)}
		step.Kind = &pb.Step_CheckHealth{CheckHealth: health}
	case workflowText.MatchString(command):
		step.Kind = &pb.Step_DispatchWorkflow{DispatchWorkflow: &pb.DispatchWorkflow{
			Workflow:   object,
			Repository: group(workflowText, 1),
			Ref:        group(workflowText, 2),
			Image:      group(workflowText, 3),
		}}
	case verb == "run":
		step.Kind = &pb.Step_RunCommand{RunCommand: &pb.RunCommand{Name: object, FileDigest: group(commandText, 1)}}
	}
}
