package test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

// fixedBuffer has the same address in this program and in the one that it executes.
var fixedBuffer [64 * mib]byte

const verdictFileVariable = "EXEC_VERDICT_FILE"

// inspectAfterExec is the new program. It says whether the old one's sender wrote to it.
func inspectAfterExec() {
	file := os.Getenv(verdictFileVariable)
	if file == "" {
		return
	}
	time.Sleep(5 * time.Millisecond)
	verdict := "clean"
	for page := 0; page < len(fixedBuffer); page += 64 * kib {
		if fixedBuffer[page] != 0 {
			verdict = fmt.Sprint("written at ", page)
		}
	}
	if os.WriteFile(file, []byte(verdict), 0o600) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

type execOrder struct{ Token, VerdictFile string }

var execDuringReceive = lab.NewTask("exec during a receive", func(ctx context.Context, r *lab.Rank, order execOrder) error {
	peer := r.Peer(order.Token)
	if _, err := r.Endpoint().Probe(ctx, fabric.Match{From: peer, Tag: 1}); err != nil {
		return err
	}
	peer.PostRecv(1, fixedBuffer[:])
	time.Sleep(5 * time.Millisecond)
	return syscall.Exec("/proc/self/exe", os.Args, append(os.Environ(), verdictFileVariable+"="+order.VerdictFile))
})

var ones []byte

var sendOnes = lab.NewTask("send ones", func(ctx context.Context, r *lab.Rank, token string) error {
	if ones == nil {
		ones = bytes.Repeat([]byte{1}, len(fixedBuffer))
	}
	return r.Peer(token).Send(ctx, 1, ones)
})

func TestASendersBytesNeverReachTheProgramThatItsReceiverExecutes(t *testing.T) {
	onMedia(t, func(t *testing.T, host lab.Host) {
		sender, interrupted := host.Start(), 0
		for run := range fullOr(200, 5) {
			receiver, file := host.Start(), filepath.Join(t.TempDir(), "verdict")
			sending := sendOnes.Start(sender, receiver.Token)
			require.ErrorIs(t, execDuringReceive.Start(receiver, execOrder{sender.Token, file}).Err(), lab.ErrExited)
			if sending.Err() != nil {
				interrupted++
			}
			verdict, err := os.ReadFile(file)
			require.NoError(t, err)
			require.Equal(t, "clean", string(verdict), "run %d", run)
		}
		require.Positive(t, interrupted, "no exec came during the transfer")
	}, shm)
}
