package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-accel/kubectl-accel/internal/agent/protocol"
	"github.com/kubectl-accel/kubectl-accel/internal/cluster"
	"github.com/kubectl-accel/kubectl-accel/internal/health"
	"github.com/kubectl-accel/kubectl-accel/internal/podspec"
	"github.com/kubectl-accel/kubectl-accel/internal/record"
)

const (
	bundle   = "x"
	nodeName = "n"
	x1       = "example.com/x1"
	cards    = 4
	tick     = 250 * time.Millisecond
)

// program is a DaemonSet, and what its pods do.
type program struct {
	*appsv1.DaemonSet
	// offers is how many devices it registers, a second after it starts.
	offers int64
	// worksAfter is how many of its pods register nothing before one does.
	worksAfter int
	// crashesAfter, if set, ends its first run. The next one idles.
	crashesAfter  time.Duration
	stopsIn       time.Duration
	unschedulable bool
	// stuck, if set, is how the container of each new pod stands for good, and log is what it wrote.
	stuck *corev1.ContainerStatus
	log   string
	// refusal, if set, is why admission refuses its pods. The controller then backs off until it is woken.
	refusal   string
	refused   health.Warning
	backedOff bool

	made int
}

func (p *program) key() string { return record.PodKey(bundle, p.pod()) }

func (p *program) pod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(p.Name, "-", p.made), Namespace: p.Namespace, UID: types.UID(fmt.Sprint(p.Name, p.made)), Labels: p.Spec.Template.Labels,
		OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: p.Name, Controller: new(true)}},
	}}
}

// instance is a pod of a program.
type instance struct {
	*program
	base             *corev1.Pod
	idles            bool
	status           *corev1.ContainerStatus
	restarts         int32
	started, deleted time.Time
	nextTry          time.Time
}

// machine is a cluster of one node, on fake time: its DaemonSet controller, scheduler and kubelet.
type machine struct {
	t *testing.T
	// period is how often the kubelet looks for something to report.
	period time.Duration
	// deaf has an agent that cannot ask the kubelet, and forbidden a user who may not ask for a report.
	deaf, forbidden bool
	// writesLeft, if not negative, is how many writes land before the run is cut off.
	writesLeft int

	mu                sync.Mutex
	programs          []*program
	pods              []*instance
	placement         record.Placement
	reported          int64
	reportedAt, check time.Time
	asked             bool
	placements        int
	agentPods         int
}

func (m *machine) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(tick) {
		m.mu.Lock()
		m.control()
		m.schedule()
		m.report()
		m.mu.Unlock()
	}
}

func (m *machine) control() {
	now := time.Now()
	m.pods = slices.DeleteFunc(m.pods, func(i *instance) bool {
		return !i.deleted.IsZero() && (i.started.IsZero() || now.Sub(i.deleted) > i.stopsIn)
	})
	for _, p := range m.programs {
		i := slices.IndexFunc(m.pods, func(i *instance) bool { return i.program == p })
		switch wanted := !m.placement.Expels(p.key()); {
		case wanted && i < 0 && p.backedOff:
		case wanted && i < 0 && p.refusal != "":
			p.backedOff, p.refused = true, health.Warning{Reason: "FailedCreate", Message: "Error creating: " + p.refusal, Time: now}
		case wanted && i < 0:
			p.made++
			m.pods = append(m.pods, &instance{program: p, base: p.pod(), idles: p.made <= p.worksAfter || p.stuck != nil, status: p.stuck})
		// Like the controller of Kubernetes 1.34, it overlooks a pod that has no node.
		case !wanted && i >= 0 && m.pods[i].deleted.IsZero() && !m.pods[i].started.IsZero():
			m.pods[i].deleted = now
		}
	}
}

func (m *machine) schedule() {
	plugins := 0
	for _, i := range m.pods {
		blocked := slices.ContainsFunc(m.pods, func(o *instance) bool { return !o.started.IsZero() && (avoids(i, o) || avoids(o, i)) })
		// Like the scheduler of Kubernetes 1.34, it notices only the end of a pod that all of the waiting pod's terms select.
		ownFence := slices.ContainsFunc(m.pods, func(o *instance) bool {
			return !o.started.IsZero() && avoids(i, o) && termsAgainst(i, o) == len(terms(i))
		})
		if i.started.IsZero() && blocked && !ownFence && time.Now().After(i.nextTry) {
			i.nextTry = time.Now().Add(5 * time.Minute)
		}
		if i.started.IsZero() && !blocked && !i.unschedulable && !m.placement.Expels(i.key()) && time.Now().After(i.nextTry) {
			i.started = time.Now()
		}
		if i.crashesAfter > 0 && i.restarts == 0 && !i.started.IsZero() && time.Since(i.started) > i.crashesAfter {
			i.restarts, i.started, i.idles = 1, time.Now(), true
		}
		if !i.started.IsZero() && podspec.IsDevicePlugin(&i.Spec.Template.Spec) {
			plugins++
		}
	}
	if plugins > 1 {
		m.t.Errorf("two device plugins run at once: %v", m.running())
	}
}

func terms(i *instance) []corev1.PodAffinityTerm {
	if affinity := i.Spec.Template.Spec.Affinity; affinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func termsAgainst(a, b *instance) (n int) {
	for _, term := range terms(a) {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		inNamespace := slices.Contains(term.Namespaces, b.Namespace) || len(term.Namespaces) == 0 && a.Namespace == b.Namespace
		if err == nil && inNamespace && selector.Matches(labels.Set(b.base.Labels)) {
			n++
		}
	}
	return n
}

func avoids(a, b *instance) bool { return termsAgainst(a, b) > 0 }

// healthy is the kubelet's own count.
func (m *machine) healthy() (count int64) {
	for _, i := range m.pods {
		if !i.started.IsZero() && !i.idles && i.deleted.IsZero() && time.Since(i.started) >= time.Second {
			count += i.offers
		}
	}
	return count
}

func (m *machine) report() {
	if now := time.Now(); now.Sub(m.check) >= m.period {
		m.check = now
		if m.asked || m.healthy() != m.reported || now.Sub(m.reportedAt) >= 5*time.Minute {
			m.asked, m.reported, m.reportedAt = false, m.healthy(), now
		}
	}
}

// running names the programs whose pods run and are not stopping.
func (m *machine) running() (names []string) {
	for _, i := range m.pods {
		if !i.started.IsZero() && i.deleted.IsZero() {
			names = append(names, i.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (m *machine) State(string) cluster.NodeState {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := cluster.NodeState{Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{corev1.LabelHostname: nodeName}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{x1: *resource.NewQuantity(m.reported, resource.DecimalSI)},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: seconds(m.reportedAt)}},
		},
	}}
	for _, i := range m.pods {
		pod := i.base.DeepCopy()
		if !i.deleted.IsZero() {
			pod.DeletionTimestamp = new(seconds(i.deleted))
		}
		pod.Status = corev1.PodStatus{
			Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse}},
		}
		if !i.started.IsZero() {
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
				Ready: true, RestartCount: i.restarts, State: corev1.ContainerState{
					Running: &corev1.ContainerStateRunning{StartedAt: seconds(i.started)},
				},
			}}}
		}
		if !i.started.IsZero() && i.status != nil {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{*i.status}
		}
		state.Pods = append(state.Pods, pod)
	}
	return state
}

func seconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (m *machine) Await(ctx context.Context, node string, done func(cluster.NodeState) (bool, error)) error {
	for {
		if ok, err := done(m.State(node)); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}

func (m *machine) WriteRecord(_ context.Context, _, _ string, _ record.Node, changes map[string]*string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.writesLeft == 0 {
		return errors.New("the run is dead")
	}
	m.writesLeft--
	m.placement = maps.Clone(m.placement)
	for key, value := range changes {
		delete(m.placement, key)
		if value != nil {
			m.placement[key] = *value
		}
	}
	m.placements += min(len(changes), 1)
	return nil
}

func (m *machine) AskForReport(context.Context, string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.forbidden {
		return errors.New("nodes/status is forbidden")
	}
	m.asked = true
	return nil
}

func (m *machine) DeletePod(_ context.Context, pod *corev1.Pod) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, i := range m.pods {
		if m.writesLeft != 0 && i.base.UID == pod.UID {
			i.deleted = time.Now()
		}
	}
	return nil
}

func (m *machine) Log(_ context.Context, pod *corev1.Pod, _ string) string {
	return m.program(pod.OwnerReferences[0].Name).log
}

func (m *machine) program(name string) *program {
	if i := slices.IndexFunc(m.programs, func(p *program) bool { return p.Name == name }); i >= 0 {
		return m.programs[i]
	}
	return nil
}

func (m *machine) Refusals(ctx context.Context, namespace, name string) []health.Warning {
	return m.Warnings(ctx, namespace, name)
}

func (m *machine) Warnings(_ context.Context, _, name string) []health.Warning {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.program(name); p != nil {
		return []health.Warning{p.refused}
	}
	return []health.Warning{{Reason: "Failed", Message: "a warning on " + name}, {Reason: "BackOff", Message: "Back-off restarting"}}
}

func (m *machine) Patch(_ context.Context, ref record.ObjectRef, _ []byte, _ bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.program(ref.Name).backedOff = false
	return nil
}

func (*machine) Job(context.Context, *corev1.Node, protocol.Task) (*protocol.Summary, error) {
	return nil, errors.New("no Job is planned")
}

func (*machine) Pull(context.Context, *corev1.Node, []string) error {
	return errors.New("no pull is planned")
}

func (m *machine) Allocatable(ctx context.Context, _ *corev1.Node, await protocol.Await) (count int64, err error) {
	m.mu.Lock()
	m.agentPods++
	m.mu.Unlock()
	if m.deaf {
		return 0, errors.New("the bundle's agent does not know the action")
	}
	end := time.Now().Add(time.Duration(await.Seconds) * time.Second)
	err = m.Await(ctx, nodeName, func(cluster.NodeState) (bool, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		count = m.healthy()
		return count >= await.Count || !time.Now().Before(end), nil
	})
	return count, err
}
