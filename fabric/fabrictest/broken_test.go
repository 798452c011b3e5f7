package fabrictest_test

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/providers/shm"
	"github.com/weft-fabric/weft/providers/tcp"
)

// A flaw is a way to break a provider, with the rule that must catch it and what
// that must say.
type flaw struct {
	name, rule, says string
	brokenProvider   brokenProvider // of the memory provider, unless it names another
}

// needsDeadline says that the flaw shows only as something never happening.
func (f flaw) needsDeadline() bool { return strings.Contains(f.says, "gave up") }

func (f flaw) mustBeCaught(t *testing.T, options ...fabrictest.Option) {
	if f.brokenProvider.Provider == nil {
		f.brokenProvider.Provider = fabrictest.NewMemory(fabrictest.MemoryOptions{})
	}
	f.mustHaveFailed(t, fabrictest.Check(&f.brokenProvider, append(options, fabrictest.Only(f.rule))...))
}

func (f flaw) mustHaveFailed(t *testing.T, results iter.Seq[fabrictest.Result]) {
	next, stop := iter.Pull(results)
	defer stop()
	result, _ := next()
	switch result.Skipped {
	case "Expose declines":
		t.Skip("this system does not let a process read memory by pid")
	case "the race detector allocates":
		t.Skip(result.Skipped)
	}
	require.ErrorContains(t, result.Err, "breaks "+f.rule+" ")
	require.ErrorContains(t, result.Err, f.says)
}

func TestSuiteCatchesBrokenProviders(t *testing.T) {
	flaws := slices.Concat(portFlaws(), frameFlaws(), pollFlaws(), hangUpFlaws(), optionalFlaws(), writeFlaws())
	for _, f := range flaws {
		if !f.needsDeadline() {
			t.Run(f.name, func(t *testing.T) { f.mustBeCaught(t) })
		}
	}
	// The others wait out a short deadline, all at once.
	var all sync.WaitGroup
	for _, f := range flaws {
		if f.needsDeadline() {
			all.Go(func() {
				t.Run(f.name, func(t *testing.T) { f.mustBeCaught(t, fabrictest.Deadline(2*time.Second)) })
			})
		}
	}
	all.Wait()
}

func portFlaws() []flaw {
	dialling := func(onError func() (provider.Conn, error)) brokenProvider {
		return brokenProvider{dial: func(p provider.Port, local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
			if conn, err := p.Dial(local, remote, sink); err == nil {
				return conn, nil
			}
			return onError()
		}}
	}
	return []flaw{
		{"has a tiny MaxBody", "port/traits", "less than MinBody", brokenProvider{traits: func(t *provider.Traits) { t.MaxBody = 100 }}},
		{"repeats a rail", "port/rails", "two rails have", brokenProvider{rails: func(r []provider.Rail) []provider.Rail { return slices.Concat(r, r) }}},
		{"never says Up", "dial/up", "Frame was called before Up", brokenProvider{sink: func(s provider.Sink) provider.Sink { return neverUp{s} }}},
		{"panics on junk", "dial/junk", "panic: bad address", dialling(func() (provider.Conn, error) { panic("bad address") })},
		{"hides ErrGone", "dial/closed-port", "does not wrap ErrGone", dialling(func() (provider.Conn, error) { return nil, errors.New("refused") })},
	}
}

func frameFlaws() []flaw {
	delivering := func(deliver func(provider.Sink, int, *provider.Head, []byte)) brokenProvider {
		return brokenProvider{sink: onFrame(deliver)}
	}
	return []flaw{
		{"drops", "frames/exactly-once", "gave up waiting for every frame", delivering(func(s provider.Sink, n int, head *provider.Head, body []byte) {
			if n != 100 {
				s.Frame(head, body)
			}
		})},
		{"duplicates", "frames/exactly-once", "arrived twice", delivering(func(s provider.Sink, n int, head *provider.Head, body []byte) {
			s.Frame(head, body)
			if n == 100 {
				s.Frame(head, body)
			}
		})},
		{"corrupts a body", "frames/unchanged", "differs at byte 4096", delivering(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			if len(body) > 4096 {
				body[4096] ^= 1
			}
			s.Frame(head, body)
		})},
		{"corrupts a head", "frames/unchanged", "changed head", delivering(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			head[provider.HeadSize-1] = 0
			s.Frame(head, body)
		})},
		{"truncates", "frames/unchanged", "has 16383 bytes, want 16384", delivering(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			s.Frame(head, body[:min(len(body), 16383)])
		})},
		{"drops empty frames", "frames/unchanged", "gave up waiting for every frame", delivering(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			if len(body) > 0 {
				s.Frame(head, body)
			}
		})},
		{"takes a zero head for no frame", "frames/any-head", "gave up waiting for a frame", delivering(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			if *head != (provider.Head{}) {
				s.Frame(head, body)
			}
		})},
		{"keeps the caller's buffer", "frames/buffers-free", "differs at byte", brokenProvider{conn: func(c provider.Conn) provider.Conn { return &keepsBuffer{Conn: c} }}},
		{"never says Writable", "frames/writable", "gave up waiting for Writable", brokenProvider{sink: func(s provider.Sink) provider.Sink { return neverWritable{s} }}},
		{"refuses what it took", "frames/writable", "gave up waiting for Writable", brokenProvider{conn: func(c provider.Conn) provider.Conn { return &refusesButSends{Conn: c} }}},
		{"never refuses", "frames/writable", "Send took 128 MiB", brokenProvider{conn: func(c provider.Conn) provider.Conn { return neverRefuses{c} }}},
	}
}

func pollFlaws() []flaw {
	return []flaw{
		{"calls back from Arm", "poll/only-inside", "called outside Poll", brokenProvider{arm: func(p provider.Port) (int, bool) {
			p.Poll(true)
			return p.Arm()
		}}},
		{"calls back from Dial", "poll/only-inside", "Up was called outside Poll", brokenProvider{
			dial: func(p provider.Port, local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
				sink.Up()
				return p.Dial(local, remote, neverUp{sink})
			},
		}},
		{"polls until dry", "poll/bounded", "chased a sender", brokenProvider{poll: func(p provider.Port, thorough bool) (busy bool) {
			for p.Poll(thorough) {
				busy = true
			}
			return busy
		}}},
		{"is never busy", "poll/idle", "said that it was not busy", brokenProvider{poll: func(p provider.Port, thorough bool) bool {
			p.Poll(thorough)
			return false
		}}},
		{"never wakes", "wake/every-event", "asleep: gave up", brokenProvider{wake: func(provider.Host) {}}},
		{"arms without looking again", "wake/work-before-arm", "asleep: gave up", brokenProvider{arm: func(p provider.Port) (int, bool) {
			fd, _ := p.Arm()
			return fd, true
		}}},
		{"is stuck on a slow peer", "prober/slow-peer", "is stuck", brokenProvider{conn: func(c provider.Conn) provider.Conn { return alwaysStuck{c} }}},
	}
}

func hangUpFlaws() []flaw {
	lossless := func(t *provider.Traits) { t.Lossless = true }
	return []flaw{
		{"never says Down", "conn/down", "gave up waiting for Down", brokenProvider{sink: func(s provider.Sink) provider.Sink { return neverDown{s} }}},
		{"says Down twice", "conn/down", "Down was called after Down", brokenProvider{sink: func(s provider.Sink) provider.Sink { return downTwice{s} }}},
		{"takes a hang-up for an exit", "conn/not-gone", "wraps ErrGone", brokenProvider{sink: func(s provider.Sink) provider.Sink { return alwaysGone{s} }}},
		{"ignores Close", "conn/silent-after-close", "called after Close", brokenProvider{conn: func(c provider.Conn) provider.Conn { return neverCloses{c} }}},
		{"claims Lossless but reorders", "lossless/order", "arrived in place of", brokenProvider{
			Provider: fabrictest.NewMemory(fabrictest.MemoryOptions{Reorder: 1}), traits: lossless,
		}},
		{"claims Lossless but loses on close", "lossless/close", "Down came after 0 of", brokenProvider{traits: lossless}},
	}
}

func optionalFlaws() []flaw {
	lender, direct := tcp.Provider{Interface: "lo"}, shm.Provider{}
	return []flaw{
		{"claims to lend", "lend/lands", "not a Lender", brokenProvider{traits: func(t *provider.Traits) { t.MaxLent = 1 << 20 }}},
		{"keeps an old Landing", "lend/lands", "differs at byte", brokenProvider{
			Provider: lender, sink: func(s provider.Sink) provider.Sink { return &eagerLanding{Sink: s} },
		}},
		{"ignores Reclaim", "lend/reclaim", "differs at byte", brokenProvider{
			Provider: lender, conn: func(c provider.Conn) provider.Conn { return neverReclaims{c.(lendingConn)} },
		}},
		{"reads short", "direct/read", "differs at byte", brokenProvider{
			Provider: direct, conn: func(c provider.Conn) provider.Conn { return shortReader{c.(directConn)} },
		}},
		{"ignores Revoke", "direct/revoke", "a read succeeded", brokenProvider{
			Provider: direct, conn: func(c provider.Conn) provider.Conn { return neverRevokes{c.(directConn)} },
		}},
		{"never says CopyDone", "direct/recall", "gave up waiting for CopyDone", brokenProvider{
			Provider: direct, sink: func(s provider.Sink) provider.Sink { return neverCopyDone{s} },
		}},
	}
}

func writeFlaws() []flaw {
	writing := func(wrap func(writingConn) provider.Conn) brokenProvider {
		return brokenProvider{
			Provider: fabrictest.NewMemory(fabrictest.MemoryOptions{Direct: true}),
			conn:     func(c provider.Conn) provider.Conn { return wrap(c.(writingConn)) },
		}
	}
	return []flaw{
		{"writes short", "write/lands", "byte 8 is wrong", writing(func(c writingConn) provider.Conn { return shortWriter{c} })},
		{"lets any key write", "write/keys", "a key for reading could write", writing(func(c writingConn) provider.Conn { return alwaysWritable{c} })},
		{"writes after Revoke", "write/revoke", "landed after Revoke", writing(func(c writingConn) provider.Conn { return keepsWritable{c} })},
	}
}

// These rules look at the whole process, so the flaws run one at a time.
func TestSuiteCatchesLeaks(t *testing.T) {
	descriptor := func(flags int) func() {
		return func() {
			fd, err := unix.Eventfd(0, flags)
			assert.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, unix.Close(fd)) })
		}
	}
	leaky := brokenProvider{open: func() {
		go func() { <-t.Context().Done() }()
		descriptor(unix.EFD_CLOEXEC)()
		mapping, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANON)
		assert.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, unix.Munmap(mapping)) })
	}}
	leaky.Provider = fabrictest.NewMemory(fabrictest.MemoryOptions{})
	results := slices.Collect(fabrictest.Check(&leaky, fabrictest.Only("port/close-frees"), fabrictest.Deadline(time.Second)))
	require.Len(t, results, 1)
	for _, leak := range []string{`goroutine \d+`, `descriptor \d+ \(anon_inode:\[eventfd\]\)`, `mapping \w+-\w+ r--s`} {
		assert.Regexp(t, `(?s)breaks port/close-frees.*left behind.*`+leak, results[0].Err)
	}

	flaw{rule: "port/close-on-exec", says: "would be inherited", brokenProvider: brokenProvider{open: descriptor(0)}}.mustBeCaught(t)
}

func TestSuiteCatchesAllocationUnlessExcused(t *testing.T) {
	wasteful := &brokenProvider{
		Provider: fabrictest.NewMemory(fabrictest.MemoryOptions{}),
		sink: onFrame(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
			s.Frame(head, bytes.Clone(body))
		}),
	}
	only := fabrictest.Only("guest/no-allocation")
	excused := slices.Collect(fabrictest.Check(wasteful, only, fabrictest.MayAllocate()))[0]
	require.NoError(t, excused.Err)
	require.NotEmpty(t, excused.Skipped)

	result := slices.Collect(fabrictest.Check(wasteful, only))[0]
	if result.Skipped != "" {
		t.Skip(result.Skipped)
	}
	require.ErrorContains(t, result.Err, "allocations")
}

func TestPromisesFailOnTheirOwn(t *testing.T) {
	corrupting := brokenProvider{sink: onFrame(func(s provider.Sink, _ int, head *provider.Head, body []byte) {
		if len(body) > 4096 {
			body[4096] ^= 1
		}
		s.Frame(head, body)
	})}
	flaw{rule: "delivery/sizes", says: "differs at byte 4096", brokenProvider: corrupting}.mustBeCaught(t)
}

func TestSuiteReportsAHang(t *testing.T) {
	blocking := brokenProvider{open: func() { <-t.Context().Done() }}
	flaw{rule: "port/rails", says: "has not returned", brokenProvider: blocking}.mustBeCaught(t, fabrictest.Deadline(20*time.Millisecond))
}

func TestBrokenContractSkipsThePromises(t *testing.T) {
	tiny := &brokenProvider{
		Provider: fabrictest.NewMemory(fabrictest.MemoryOptions{}),
		traits:   func(t *provider.Traits) { t.MaxBody = 100 },
	}
	results := slices.Collect(fabrictest.Check(tiny, fabrictest.Only("port/traits", "delivery/sizes")))
	require.Len(t, results, 2)
	require.Error(t, results[0].Err)
	require.Equal(t, "the provider breaks port/traits", results[1].Skipped)
}

func TestSelectingNoRuleFails(t *testing.T) {
	results := slices.Collect(fabrictest.Check(fabrictest.NewMemory(fabrictest.MemoryOptions{}), fabrictest.Only("farmes/")))
	require.Len(t, results, 1)
	require.ErrorContains(t, results[0].Err, "farmes/")
}
