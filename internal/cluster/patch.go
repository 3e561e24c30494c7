package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"keyferry.dev/keyferry/internal/object"
)

// Patch changes one of the table's objects, or its subresource, and puts the answer into the table. A lost race is ErrStale.
func (t *Table[T]) Patch(ctx context.Context, ref object.Ref, patchType types.PatchType, body []byte, subresource ...string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	written, err := t.patch(ctx, ref, patchType, body, subresource)
	if err != nil {
		return Routine(Plain(err))
	}
	t.Wrote(written)
	return nil
}

func (s *source) patch(ctx context.Context, ref object.Ref, patchType types.PatchType, body []byte, subresource []string) (runtime.Object, error) {
	resource, served := s.Resource()
	if !served {
		return nil, ErrStale
	}
	if s.selections[0].wire != typedWire {
		return s.cluster.Dynamic.Resource(resource).Namespace(ref.Namespace).
			Patch(ctx, ref.Name, patchType, body, metav1.PatchOptions{FieldManager: "keyferry"}, subresource...)
	}
	client, err := s.cluster.REST(resource.GroupVersion())
	if err != nil {
		return nil, err
	}
	return client.Patch(patchType).Namespace(ref.Namespace).Resource(resource.Resource).Name(ref.Name).SubResource(subresource...).
		Param("fieldManager", "keyferry").MaxRetries(0).Body(body).Do(ctx).Get()
}
