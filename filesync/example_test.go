//go:build unix

package filesync_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"keyferry.dev/keyferry/filesync"
)

func ExampleOnce() {
	// A program would use kubernetes.NewForConfig.
	clientset := fake.NewClientset(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "agents", Name: "hub"},
		Data:       map[string][]byte{"value": []byte("apiVersion: v1")},
	})
	dir, _ := os.MkdirTemp("", "hub")
	defer os.RemoveAll(dir)

	err := filesync.Once(context.Background(), clientset.CoreV1(), filesync.Options{
		Kind: filesync.Secret, Namespace: "agents", Name: "hub",
		Keys: []string{"value=kubeconfig"},
		Dir:  dir,
	})
	kubeconfig, _ := os.ReadFile(filepath.Join(dir, "kubeconfig"))
	fmt.Println(string(kubeconfig), err)
	// Output: apiVersion: v1 <nil>
}

func ExampleRun() {
	// A program would use kubernetes.NewForConfig.
	clientset := fake.NewClientset(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "tls"},
		Data:       map[string][]byte{"tls.crt": []byte("..."), "tls.key": []byte("...")},
	})
	dir, _ := os.MkdirTemp("", "tls")
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	err := filesync.Run(ctx, clientset.CoreV1(), filesync.Options{
		Kind: filesync.Secret, Namespace: "web", Name: "tls",
		Dir:       dir,
		OnChange:  func(c filesync.Change) { fmt.Println(c.Reason, filepath.Base(c.Path)) },
		OnFailure: func(f *filesync.Failure) { log.Print(f) },
		Reload: func(_ context.Context, changed []filesync.Object) error {
			fmt.Println("reloading for", changed)
			stop() // A server would load the certificate here, and keep running.
			return nil
		},
	})
	if err != nil {
		log.Print(err)
	}
	// Output:
	// FileCreated tls.crt
	// FileCreated tls.key
	// reloading for [Secret web/tls]
}
