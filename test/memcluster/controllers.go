package memcluster

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// reaction is how long the controllers take to notice a change.
const reaction = 20 * time.Millisecond

func (c *Cluster) wakeControllers() {
	if !c.due {
		c.due = true
		c.after(reaction, c.control)
	}
}

func (c *Cluster) after(d time.Duration, do func()) {
	time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		do()
	})
}

// control takes everything one step towards what is wanted. Any change that it makes has it run again.
func (c *Cluster) control() {
	c.due = false
	c.collectGarbage()
	c.runNamespaces()
	c.runDaemonSets()
	c.runJobs()
	c.concludeJobs()
	c.runDeployments()
	c.runStatefulSets()
	c.finishForeground()
	c.establish()
	c.runOperators()
	c.placeAnywhere()
	c.schedule()
	for _, m := range c.machines {
		c.runKubelet(m)
	}
}

// delay names something that takes time.
type delay struct {
	object types.UID
	what   string
}

// took reports whether d has passed since it was first asked about this object and this deed.
func (c *Cluster) took(d time.Duration, obj Object, what string) bool {
	key := delay{obj.GetUID(), what}
	start, begun := c.since[key]
	if !begun {
		c.since[key] = time.Now()
		c.after(d, c.wakeControllers)
	}
	return begun && time.Since(start) >= d
}

// collectGarbage deletes what has lost its owner, and the pods of nodes that are gone.
func (c *Cluster) collectGarbage() {
	for _, obj := range all[Object](c) {
		if pod, ok := obj.(*corev1.Pod); ok && targetOf(pod) != "" && c.kind("Node").get("", targetOf(pod)) == nil {
			c.remove(pod)
		} else if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && c.kind(ref.Kind) != nil {
			namespace := obj.GetNamespace()
			if !c.kind(ref.Kind).namespaced {
				namespace = ""
			}
			if owner := c.kind(ref.Kind).get(namespace, ref.Name); owner == nil || owner.GetUID() != ref.UID {
				c.delete(obj)
			}
		}
	}
}

func (c *Cluster) runNamespaces() {
	accounts := c.kind("ServiceAccount")
	for _, namespace := range all[*corev1.Namespace](c) {
		if namespace.DeletionTimestamp == nil {
			if accounts.get(namespace.Name, "default") == nil {
				c.put(accounts, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}})
			}
			continue
		}
		if !c.took(5*time.Second, namespace, "terminate") {
			continue
		}
		contents := slices.DeleteFunc(all[Object](c), func(obj Object) bool { return obj.GetNamespace() != namespace.Name })
		for _, obj := range contents {
			c.delete(obj)
		}
		if len(contents) == 0 {
			c.remove(namespace)
		}
	}
}

// runJobs gives each Job one pod, and no second if that fails.
func (c *Cluster) runJobs() {
	for _, job := range all[*batchv1.Job](c) {
		if job.Status.StartTime == nil {
			c.put(c.kind("Pod"), podOf(job, &job.Spec.Template))
			edit(c, job, func(job *batchv1.Job) { job.Status.StartTime = new(now()) })
		}
	}
}

func podOf(owner Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName, pod.OwnerReferences = owner.GetNamespace(), owner.GetName()+"-", ownedBy(owner)
	return pod
}

func ownedBy(owner Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}
