// Package object is keyferry's one view of Secrets and ConfigMaps, and the markers that it puts on them.
package object

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The kinds that keyferry delivers.
const (
	Secret    = "Secret"
	ConfigMap = "ConfigMap"
)

// Kinds lists them.
var Kinds = []string{Secret, ConfigMap}

// Ref names an object of any kind.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Address is "namespace/name", or the bare name of an object that has no namespace.
func (r Ref) Address() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

func (r Ref) String() string { return r.Kind + " " + r.Address() }

// Subject is an object that Events and statuses can be about.
type Subject struct {
	Ref
	APIVersion string
	UID        types.UID
	Generation int64
}

// SubjectOf describes any Kubernetes object.
func SubjectOf(apiVersion, kind string, o metav1.Object) Subject {
	return Subject{Ref{kind, o.GetNamespace(), o.GetName()}, apiVersion, o.GetUID(), o.GetGeneration()}
}

// Object is a Secret or a ConfigMap. One that came from a cache is shared, and must not be changed.
type Object struct {
	Ref
	UID         types.UID
	Version     string
	Created     time.Time
	Deleting    bool
	Labels      map[string]string
	Annotations map[string]string
	// Body is nil if only the metadata was read.
	Body *Body
}

// Body is the rest of an object.
type Body struct {
	Type      corev1.SecretType
	Immutable bool
	Values    Values

	GenerateName string
	Finalizers   []string
	Owners       []metav1.OwnerReference
	// Trimmed is set if kubectl's last-applied annotation was dropped, which a write must put back.
	Trimmed bool
}

// Subject returns the object as the subject of Events.
func (o *Object) Subject() Subject { return Subject{Ref: o.Ref, APIVersion: "v1", UID: o.UID} }

// Trim returns the object without kubectl's last-applied annotation, which holds values.
func (o Object) Trim() Object {
	if _, ok := o.Annotations[corev1.LastAppliedConfigAnnotation]; !ok {
		return o
	}
	o.Annotations = maps.Clone(o.Annotations)
	delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
	if o.Body != nil {
		body := *o.Body
		body.Trimmed = true
		o.Body = &body
	}
	return o
}

// WithoutData returns the object with no value in it: digests stand in for them.
func (o Object) WithoutData() Object {
	o = o.Trim()
	if o.Body != nil {
		body := *o.Body
		body.Values = body.Values.withoutData()
		o.Body = &body
	}
	return o
}

// Complete reports whether writing the object would lose nothing.
func (o *Object) Complete() bool {
	return o.Body != nil && !o.Body.Trimmed && o.Body.Values.haveData()
}

// Size is the number of bytes of data.
func (o *Object) Size() (size int) {
	for _, value := range o.Body.Values {
		size += len(value.Data)
	}
	return size
}
