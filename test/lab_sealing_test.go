//go:build lab

package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// filter adds a rule, which counts, for the tcp packets that reach a host. It returns
// a function that reports whether any has matched.
func filter(t *testing.T, at lab.Host, match, action string) (matched func() bool) {
	nft := func(rules string) string {
		out, err := at.Command("nft", rules).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	nft("add table inet test; add chain inet test in { type filter hook input priority 0; }; " +
		"add rule inet test in meta l4proto tcp " + match + " counter " + action)
	return func() bool { return !strings.Contains(nft("list table inet test"), "packets 0 ") }
}

// payloadAt names bytes of a packet's payload, which follows a header with time stamps. A veth pair
// checks no checksum, as a NIC that offloads it may not.
func payloadAt(offset, size int) string { return fmt.Sprintf("@th,%d,%d", 8*(32+offset), 8*size) }

func TestAlteredPacketsNeverReachTheProgram(t *testing.T) {
	for name, workload := range map[string]lab.Workload{"small": {Sizes: []int{100, 3000}}, "mixed": mixed, "bulk": bulk} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, equalRails(t, 1))
			require.True(t, r.path(0).Sealed)
			stream := lab.StartStream(r.a, r.b, workload)
			filter(t, r.B, "meta length > 300 numgen inc mod 200 == 100", payloadAt(200, 4)+" set 0xdeadbeef")
			lab.Await(t, "ten alterations", func() bool { return r.b.Paths(r.a)[0].Altered >= 10 })
			stream.Finish()
			assert.Positive(t, r.path(0).Resends)
			assert.NotEmpty(t, r.b.Logged("bytes were altered", "from=198.18.0.1:"))
		})
	}
}

// As behind a NAT, only the caller can redial, and it must before it is taken to have exited.
func TestConnectionsAlteredInARowAreNoExit(t *testing.T) {
	r := newRig(t, equalRails(t, 1))
	filter(t, r.A, "tcp flags == syn", "drop")
	stream := lab.StartStream(r.a, r.b, lab.Workload{Sizes: []int{1000}})
	filter(t, r.B, "meta length > 1000 numgen inc mod 20 == 10", payloadAt(200, 4)+" set 0xdeadbeef")
	lab.Await(t, "twenty alterations", func() bool { return r.b.Paths(r.a)[0].Altered >= 20 })
	out, err := r.B.Command("nft", "delete table inet test").CombinedOutput()
	require.NoError(t, err, "%s", out)
	stream.Finish()
}

func TestAnAlteredHandshakeIsMadeAgain(t *testing.T) {
	changes := map[string]string{
		"length": payloadAt(1, 1) + " set 0x10", "kind": payloadAt(4, 1) + " set 0x07", "body": payloadAt(44, 4) + " set 0xdeadbeef",
	}
	for step, name := range []string{"hello", "challenge", "proof", "welcome", "ready"} {
		for part, change := range changes {
			for _, by := range []string{"token", "port"} {
				t.Run(name+"/"+part+"/"+by, func(t *testing.T) {
					t.Parallel()
					network := equalRails(t, 1)
					a, b := network.A.With("WEFT_KEY=k").Start(), network.B.With("WEFT_KEY=k", "WEFT_LISTEN=:7000").Start()
					toward := []lab.Host{network.B, network.A}[step%2]
					matched := filter(t, toward, fmt.Sprint("tcp flags & psh == psh numgen inc mod 1000000 == ", step/2), change)
					start, addr := time.Now(), map[string]string{"token": b.Token, "port": "198.18.0.2:7000"}[by]
					require.NoError(t, a.ConnectAt(addr, b))
					assert.Equal(t, 200, lab.StartStream(a, b, lab.Workload{Sizes: []int{100}, Count: 200}).Finish().Messages)
					assert.True(t, matched(), "the fault did not fire")
					assert.Less(t, time.Since(start), 15*time.Second, "it waited for the peer timeout")
					assert.True(t, a.Paths(b)[0].Sealed)
				})
			}
		}
	}
}

// Unsealed, the frame of a message starts with its length and its kind.
func TestOnlyBothSidesCanTurnSealingOff(t *testing.T) {
	for _, modes := range [][2]string{{"", ""}, {"off", "on"}, {"require", "OFF"}, {"off", "off"}} {
		t.Run(modes[0]+"/"+modes[1], func(t *testing.T) {
			network := equalRails(t, 1)
			a, b := network.A.With("WEFT_ENCRYPT="+modes[0]).Start(), network.B.With("WEFT_ENCRYPT="+modes[1]).Start()
			readable := filter(t, network.B, payloadAt(0, 5)+" == 0x6400000040", "")
			require.NoError(t, a.Connect(b))
			lab.StartStream(a, b, lab.Workload{Sizes: []int{100}, Count: 200}).Finish()
			sealed := modes != [2]string{"off", "off"}
			assert.Equal(t, [2]bool{sealed, sealed}, [2]bool{a.Paths(b)[0].Sealed, b.Paths(a)[0].Sealed})
			assert.Equal(t, sealed, !readable())
		})
	}
}
