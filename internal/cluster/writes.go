package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"keyferry.dev/keyferry/internal/object"
	"keyferry.dev/keyferry/internal/route"
)

// A write in flight holds its body several times over, so large ones take turns.
const (
	largeWrite       = 64 << 10
	largeWriteBudget = 8 << 20
)

// The answer to a write need not repeat the data.
const metadataOnly = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

var metadataDecoder = metascheme.Codecs.UniversalDeserializer()

// Create claims a name. It never overwrites.
func (o *Objects) Create(ctx context.Context, want *object.Object) error {
	err := o.write(ctx, o.cluster.Core.Post(), want)
	if apierrors.IsAlreadyExists(err) {
		o.setUnseen(want.Ref, true)
	}
	return Routine(err)
}

// Update replaces a complete object, provided that it is still at want's UID and version.
func (o *Objects) Update(ctx context.Context, want *object.Object) error {
	if want.Version == "" {
		return fmt.Errorf("refusing to overwrite %s without knowing its version", want.Ref)
	}
	return Routine(o.write(ctx, o.cluster.Core.Put().Name(want.Name), want))
}

// Recreate replaces an object that can't be changed in place, after a dry run has shown that the new one will be admitted.
func (o *Objects) Recreate(ctx context.Context, old, want *object.Object) error {
	fresh := *want
	fresh.UID, fresh.Version = "", ""
	// The name is checked last, so AlreadyExists means that admission and validation passed.
	_, err := o.send(ctx, o.cluster.Core.Post().Param("dryRun", metav1.DryRunAll), &fresh)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("it must be recreated, but a dry run of that failed, so the old one stays: %w", err)
	}
	if err := o.Delete(ctx, old); err != nil {
		return err
	}
	// A stop must not come between the two.
	return o.Create(context.WithoutCancel(ctx), &fresh)
}

// Delete removes an object, provided that it is still the one that the decision saw.
func (o *Objects) Delete(ctx context.Context, held *object.Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &held.UID, ResourceVersion: &held.Version}}
	err := address(o.cluster.Core.Delete(), held.Ref).Name(held.Name).Body(options).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return Routine(o.redact(ctx, err, held.Ref, nil))
	}
	o.tables[held.Kind].deleted(keyOf(held.Ref), held.Version)
	o.setUnseen(held.Ref, false)
	return nil
}

func (o *Objects) write(ctx context.Context, request *rest.Request, want *object.Object) error {
	result, err := o.send(ctx, request.SetHeader("Accept", metadataOnly), want)
	if err != nil {
		return err
	}
	var answer metav1.PartialObjectMetadata
	if body, _ := result.Raw(); runtime.DecodeInto(metadataDecoder, body, &answer) != nil {
		// The write succeeded, and the watch will tell of it.
		return nil //nolint:nilerr
	}
	// If a webhook changed the data on its way in, the watch corrects this.
	written := object.From(want.Kind, &answer)
	written.Body = new(*want.Body)
	written.Body.Finalizers, written.Body.Owners = answer.Finalizers, answer.OwnerReferences
	o.tables[want.Kind].wrote(&answer, update[*route.Object]{keyOf(want.Ref), answer.ResourceVersion, o.slim(written), true})
	return nil
}

func (o *Objects) send(ctx context.Context, request *rest.Request, want *object.Object) (rest.Result, error) {
	if !want.Complete() {
		return rest.Result{}, fmt.Errorf("refusing to write %s from a partial read", want.Ref)
	}
	if size := int64(want.Size()); size > largeWrite {
		if err := o.largeWrites.Acquire(ctx, size); err != nil {
			return rest.Result{}, err
		}
		defer o.largeWrites.Release(size)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := address(request, want.Ref).Body(want.API()).Do(ctx)
	if err := result.Error(); err != nil {
		return result, o.redact(ctx, err, want.Ref, want.Body.Values)
	}
	return result, nil
}

// address turns client-go's own retries off: the engine must see a 429, to slow down.
func address(request *rest.Request, ref object.Ref) *rest.Request {
	return request.Namespace(ref.Namespace).Resource(resourceOf(ref.Kind).Resource).Param("fieldManager", "keyferry").MaxRetries(0)
}

// redact cleans a failed write's error of the values that were sent, and of those
// that are there now: admission sees both, and may quote either in its refusal.
func (o *Objects) redact(ctx context.Context, err error, ref object.Ref, sent object.Values) error {
	var status apierrors.APIStatus
	judged := errors.As(err, &status) && !IsMissingRight(err) && !apierrors.IsTooManyRequests(err) && !errors.Is(Routine(err), ErrStale)
	if judged && o.Cached(nil, ref) != nil {
		stored, readErr := o.get(ctx, ref)
		if readErr != nil {
			return redacted{fmt.Sprintf("the API server refused it with status %d", status.Status().Code), err}
		}
		if stored != nil {
			sent = slices.Concat(sent, stored.Body.Values)
		}
	}
	return redacted{sent.Redact(Plain(err).Error()), err}
}

// redacted is an error whose message has had values removed.
type redacted struct {
	message string
	cause   error
}

func (r redacted) Error() string { return r.message }
func (r redacted) Unwrap() error { return r.cause }

// Routine turns the errors of a write that lost a race into ErrStale.
func Routine(err error) error {
	if errors.Is(err, ErrStale) {
		return err
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("%w: %v", ErrStale, err) //nolint:errorlint // the cause must not be matched again
	}
	return err
}
