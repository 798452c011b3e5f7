//go:build lab

package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// Here both sides run on, and the rails are full when the cancellation comes.
func TestCancellingPartWayOnASlowLink(t *testing.T) {
	t.Parallel()
	const slow = "40mbit" // at which two rails need 6 s for the message
	for _, rails := range [][]int{{0}, {0, 1}} {
		t.Run(fmt.Sprint(len(rails), " rails"), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, lab.NewNetwork(t, slices.Repeat([]string{slow}, len(rails))...))
			r.awaitActive(rails...)
			setRates := func(rate string) {
				for _, rail := range rails {
					r.SetRate(rail, rate)
				}
			}

			sending := sendHuge.Start(r.a, r.b.Token)
			receiving := receiveAndCancel.Start(r.b, vigil{r.a.Token, fullVigil})
			receiving.AwaitStep()
			r.awaitPayload(r.A, rails...)
			receiving.Cancel()
			receiving.AwaitStep()
			setRates("max")
			sending.Wait()
			assert.True(t, receiving.Wait(), "the receive was cancelled part-way")

			setRates(slow)
			receiving = receiveWholeOrNothing.Start(r.b, r.a.Token)
			receiving.AwaitStep()
			sending = sendAndCancel.Start(r.a, r.b.Token)
			sending.AwaitStep()
			r.awaitPayload(r.A, rails...)
			sending.Cancel()
			sending.Wait()
			assert.True(t, receiving.Wait(), "the send was cancelled part-way")
			closeAll(t, r.a, r.b)
		})
	}
}
