package peer

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	. "github.com/fleetlane/fleetlane/internal/testing/planetest"
)

// PassDeadline waits until a pod of a Deployment crashes, and then has its controller give up on that rollout.
// It dates the last progress back. A short deadline would also end the next rollout, whenever the controller is busy.
func (n Namespace) PassDeadline(workload string) {
	n.t.Helper()
	ctx := n.t.Context()
	_, name, _ := strings.Cut(workload, "/")
	Eventually(n.t, "a pod of "+workload+" crashes", func() bool {
		list := Must(n.resource("v1", "pod").List(ctx, metav1.ListOptions{LabelSelector: "app=" + name}))(n.t)
		return strings.Contains(string(Must(list.MarshalJSON())(n.t)), "CrashLoopBackOff")
	})
	time.Sleep(time.Second) // Times are kept to the second, and a verdict must be later than the change that it judges.

	deployments := n.resource("apps/v1", "deployment")
	generation := n.Get(workload, "metadata.generation")
	Eventually(n.t, "the controller gives up on "+workload, func() bool {
		object := Must(deployments.Get(ctx, name, metav1.GetOptions{}))(n.t)
		reason := gjson.GetBytes(Must(object.MarshalJSON())(n.t), `status.conditions.#(type=="Progressing").reason`)
		if reason.Str == "ProgressDeadlineExceeded" || fmt.Sprint(object.GetGeneration()) != generation {
			return true
		}
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q},
"status": {"conditions": [{"type": "Progressing", "lastUpdateTime": "2020-01-01T00:00:00Z"}]}}`,
			object.GetResourceVersion())
		_, err := deployments.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if !apierrors.IsConflict(err) {
			Check(n.t, err)
		}
		return false
	})
}
