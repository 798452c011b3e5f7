// Package launcher finds out what started this process, and lets the ranks of a
// job exchange their first addresses through it.
//
// [Open] reads the environment. Launchers that serve PMI-1 or PMIx lend their own
// store. With the others, which only number their processes, the ranks meet at a
// rendezvous address where rank 0 listens.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// MaxSize is the most ranks that a job may have.
const MaxSize = 1 << 16

// diagnosisTimeout is how long a rank may go on past its deadline to learn who is missing.
const diagnosisTimeout = time.Second

// A Launcher is this process's place in a job.
type Launcher struct {
	Name       string // how the ranks meet, for errors
	Rank, Size int
	Parent     string // what the job that spawned this one passed on
	Port       uint16 // of the rendezvous, if there is one
	Names      Names  // nil if the launcher has no name service
	Bootstrap
}

// Hints returns what Exchange has learned of the network.
func (l *Launcher) Hints() Hints {
	if r, ok := l.Bootstrap.(*rendezvous); ok {
		return r.hints
	}
	return Hints{}
}

// A Bootstrap is a way for ranks to exchange their first addresses.
type Bootstrap interface {
	// Exchange offers this rank's value, waits until every rank has, and returns
	// the values of the wanted ranks. If ctx reaches its deadline, the error names
	// the missing ranks where it can, which may take a little longer. Call it once.
	Exchange(ctx context.Context, value string, wanted []int) ([]string, error)

	// Close tells the launcher that this rank is leaving in good order.
	Close(context.Context) error
}

// Options are what the user has said about the job.
type Options struct {
	Rank        *int
	Size        int
	Rendezvous  string
	PMIxLibrary string
	Fabric      fabric.Config // with its Key and Listen filled in from the environment
	Getenv      func(string) string
}

// singleRank is the bootstrap of a job of one.
type singleRank struct{}

func (singleRank) Exchange(context.Context, string, []int) ([]string, error) { return nil, nil }
func (singleRank) Close(context.Context) error                               { return nil }

func timedOut(ctx context.Context) bool { return errors.Is(ctx.Err(), context.DeadlineExceeded) }

// extend returns a context that ends d after ctx does.
func extend(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	longer, end := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(d, func() { end(context.DeadlineExceeded) }) })
	return longer, func() {
		stop()
		end(nil)
	}
}

// FormatRanks writes ranks in short, as "rank 3" or "ranks 1, 4-7".
func FormatRanks(ranks []int) string {
	const mostRuns = 16
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	var runs []string
	for len(ranks) > 0 && len(runs) < mostRuns {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		run := fmt.Sprint(ranks[0])
		if n > 1 {
			run += fmt.Sprint("-", ranks[n-1])
		}
		runs, ranks = append(runs, run), ranks[n:]
	}
	text := "ranks " + strings.Join(runs, ", ")
	if len(ranks) > 0 {
		text += fmt.Sprintf(" and %d more", len(ranks))
	}
	return text
}
