package filesync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"keyferry.dev/keyferry/internal/livewatch"
)

// content is all that is kept of an object.
type content struct {
	uid   types.UID
	files map[string][]byte
	// lacks lists the wanted keys that the object doesn't have.
	lacks []string
}

// source reads the chosen objects of one kind.
type source struct {
	client Client
	*settings
	kind Kind
}

func (s source) narrow(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector = s.Selector
	if s.single() {
		// The API server takes this for a request about the one object, so resourceNames apply.
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", s.Name).String()
	}
	return options
}

func (s source) get(ctx context.Context) (runtime.Object, error) {
	if s.kind == Secret {
		return s.client.Secrets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	}
	return s.client.ConfigMaps(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
}

func (s source) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if s.kind == Secret {
		return s.client.Secrets(s.Namespace).List(ctx, s.narrow(options))
	}
	return s.client.ConfigMaps(s.Namespace).List(ctx, s.narrow(options))
}

func (s source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if s.kind == Secret {
		return s.client.Secrets(s.Namespace).Watch(ctx, s.narrow(options))
	}
	return s.client.ConfigMaps(s.Namespace).Watch(ctx, s.narrow(options))
}

// fetch reads the objects one time.
func (s source) fetch(ctx context.Context) (map[Object]*content, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, livewatch.DefaultLimits.Request)
	defer cancel()
	found := map[Object]*content{}
	add := func(item runtime.Object) error {
		if object, content := s.extract(item); content != nil {
			found[object] = content
		}
		return nil
	}
	if s.single() {
		item, err := s.get(ctx)
		// A 404 from something that is not the API server says nothing about the object.
		if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			return found, nil
		}
		if err == nil {
			err = add(item)
		}
		return found, s.failure("get", err)
	}
	list, err := s.list(ctx, metav1.ListOptions{})
	if err == nil {
		err = meta.EachListItem(list, add)
	}
	return found, s.failure("list", err)
}

// extract returns no content for an object that was not asked for, which a fake client can send.
func (s source) extract(item runtime.Object) (Object, *content) {
	var metadata *metav1.ObjectMeta
	data := map[string][]byte{}
	switch item := item.(type) {
	case *corev1.Secret:
		metadata = &item.ObjectMeta
		maps.Copy(data, item.Data)
	case *corev1.ConfigMap:
		metadata = &item.ObjectMeta
		maps.Copy(data, item.BinaryData)
		for key, value := range item.Data {
			data[key] = []byte(value)
		}
	}
	if metadata == nil || s.single() && metadata.Name != s.Name {
		return Object{}, nil
	}
	object := Object{s.kind, s.Namespace, metadata.Name}
	if len(s.keyOf) == 0 {
		return object, &content{uid: metadata.UID, files: data}
	}
	chosen := &content{uid: metadata.UID, files: map[string][]byte{}}
	for file, key := range s.keyOf {
		if value, ok := data[key]; ok {
			chosen.files[file] = value
		} else {
			chosen.lacks = append(chosen.lacks, key)
		}
	}
	slices.Sort(chosen.lacks)
	return object, chosen
}

func (s source) failure(verb string, err error) *Failure {
	if err == nil {
		return nil
	}
	object := Object{s.kind, s.Namespace, s.Name}
	what := object.String()
	if !s.single() {
		what = fmt.Sprintf("%ss with %s in %s", s.kind, s.Selector, s.Namespace)
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("not allowed to %s %s: grant %q on %ss with a Role in %s (%w)", verb, what, verb, s.kind.folder(), s.Namespace, err)
	} else {
		err = fmt.Errorf("can't %s %s: %w", verb, what, err)
	}
	return &Failure{Step: StepRead, Object: object, Err: err}
}
