// Reason prints why this build cannot open a device. Unlike the verbs provider, it
// loads libibverbs even on a machine that has none, for scripts/check-builds.
package main

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/rdma"
)

func main() {
	_, err := rdma.Open("no-such-device")
	fmt.Println(err)
}
