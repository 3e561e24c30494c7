// Command etcd is the etcd server for the local control plane. Packaged builds
// are often 3.4, which is too old for the API server's streaming lists.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
