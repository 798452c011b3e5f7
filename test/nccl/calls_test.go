//go:build lab && plugins

package nccl

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// NCCL's results.
const invalidUsage, remoteError = "5", "6"

// Streams of testdata/stream.c.
const mixed, oneWay = "stream 4 8 1048576 mixed", "stream 2 8 524288 one-way"

const mib = 1 << 20

var driver Driver

func TestMain(m *testing.M) {
	var err error
	driver, err = Build()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func version(v int) Driver {
	d := driver
	d.Version = v
	return d
}

func waitFor(a, b *Rank) {
	a.Wait()
	b.Wait()
}

func TestEachTable(t *testing.T) {
	network := lab.NewNetwork(t, "max", "max")
	for v := 8; v <= Newest; v++ {
		a, b := version(v).Start(t, network.A, network.B, "calls")
		waitFor(a, b)
		assert.Regexp(t, `WARN NET/Weft: receiving from a pid 1: .*give every rank the same`, b.Logged("WARN"), "version %d", v)
	}
}

func TestTwoRanksOnOneHost(t *testing.T) {
	host := lab.Loopback(t).With("WEFT_PROVIDER=shm")
	waitFor(driver.Start(t, host, host, "calls"))
}

func TestAnyReceiveMayBePolledIfNCCLMarksNone(t *testing.T) {
	host := lab.Loopback(t).With("WEFT_PROVIDER=shm", "NCCL_NET_OPTIONAL_RECV_COMPLETION=0")
	waitFor(driver.Start(t, host, host, "calls"))
}

func TestManyCommunicatorsComeAndGo(t *testing.T) {
	network := lab.NewNetwork(t, "max", "max")
	for _, v := range []int{10, Newest} { // without finalize, and with
		waitFor(version(v).Start(t, network.A, network.B, "churn"))
	}
}

func TestARankMayVanishOnceItsRequestsAreDone(t *testing.T) {
	network := lab.NewNetwork(t, "max", "max")
	for _, size := range []int{8, 4096, 65536, mib} {
		waitFor(driver.Start(t, network.A, network.B, fmt.Sprint("hasty ", size)))
	}
}

func TestSettingsChooseTheRails(t *testing.T) {
	network := lab.NewNetwork(t, "max", "max", "max")
	for _, c := range []struct {
		settings []string
		rails    []bool
		speed    string // a veth claims 10 Gbit/s
	}{
		{nil, []bool{true, true, true}, "30000"},
		{[]string{"NCCL_SOCKET_IFNAME=^lo,rail1"}, []bool{true, false, true}, "20000"},
		{[]string{"NCCL_SOCKET_IFNAME==rail,rail1"}, []bool{false, true, false}, "10000"},
		{[]string{"NCCL_SOCKET_IFNAME=rail0", "WEFT_RAILS=rail1,rail2"}, []bool{false, true, true}, "20000"},
	} {
		var before []int64
		for rail := range c.rails {
			before = append(before, network.Sent(rail, network.A))
		}
		carried := func(rail int) bool { return network.Sent(rail, network.A) > before[rail]+mib }
		a, b := driver.Start(t, network.A.With(c.settings...), network.B.With(c.settings...), oneWay)
		assert.Equal(t, c.speed, a.Expect("speed"), c.settings)
		for rail, used := range c.rails {
			lab.Await(t, fmt.Sprint("rail ", rail, " carries data"), func() bool { return !used || carried(rail) })
		}
		Finish(a, b)
		for rail, used := range c.rails {
			assert.Equal(t, used, carried(rail), "rail %d with %s", rail, c.settings)
		}
		assert.Contains(t, a.Logged("INFO"), c.speed+" Mbit/s")
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	network := lab.NewNetwork(t, "max")
	for setting, want := range map[string]string{
		"NCCL_SOCKET_IFNAME==rail": `NCCL_SOCKET_IFNAME="=rail" leaves no interface; choose among lo, `,
		"WEFT_PROVIDER=pigeon":     "WEFT_PROVIDER",
		"WEFT_PEER_TIMEOUT=soon":   "WEFT_PEER_TIMEOUT",
	} {
		a, _ := driver.Start(t, network.A.With(setting), network.B.With(setting), oneWay)
		assert.Equal(t, invalidUsage, a.Expect("result"), setting)
		assert.Contains(t, a.Logged("WARN"), want)
	}
}

func TestRanksNeedTheSameKey(t *testing.T) {
	network := lab.NewNetwork(t, "max")
	keyed := network.B.With("WEFT_KEY=a key for the lab")
	a, _ := driver.Start(t, network.A, keyed, oneWay)
	assert.Equal(t, invalidUsage, a.Expect("result"))
	assert.Regexp(t, "connecting to b pid 1: .*another WEFT_KEY", a.Logged("WARN"))

	a, b := driver.Start(t, network.A.With("WEFT_KEY=a key for the lab"), keyed, oneWay)
	b.Advance(mib)
	Finish(a, b)
}
