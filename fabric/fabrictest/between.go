package fabrictest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/sys/node"
)

// Between puts one end of each rule in another process, perhaps on another host,
// which calls [Serve] on the other end of conn. The suite closes conn when it ends,
// and that must interrupt a Read or a Write, as it does on a net.Conn.
//
// If the far process dies, or is silent for the whole [Deadline] (and at least
// three seconds), the rule under way fails and the rest are skipped.
func Between(conn io.ReadWriteCloser) Option { return func(s *suite) { s.conn = conn } }

// Serve is the far process of a suite that runs with [Between]. It opens p as the
// rules ask, until the suite ends, and then closes conn. Verdicts go to the near
// process: an error means only that the suite was cut short, and that ports may
// still be open.
//
// Whoever is at the other end of conn can make this process listen and dial, so
// authenticate it first. Some rules count the goroutines, descriptors and
// allocations of the whole process, which should therefore do nothing else.
func Serve(p provider.Provider, conn io.ReadWriteCloser) error {
	s := newSuite(p, []Option{Between(conn)})
	s.serving = true
	mismatch := s.startControl()
	<-s.control.ctx.Done()
	if t := s.current.Load(); t != nil {
		t.stop()
	}
	err := s.control.err()
	select {
	case err = <-mismatch:
	default:
	}
	if errors.Is(err, errGoodbye) {
		return nil
	}
	return fmt.Errorf("lost the near process: %w", err)
}

// protocolVersion changes with any remote function, or any rule that runs in the far process.
const protocolVersion = 2

// startTimeout is how long the other process may take to start.
const startTimeout = time.Minute

// hello is the argument and the result of the first call. net/rpc needs a type that
// is exported or has no name.
type hello = struct {
	Version  int
	Provider string
	Host     provider.ID

	// The far process adopts these.
	Deadline time.Duration
	Seed     uint64
	Node     provider.ID // only on the same host
}

// service has the methods that net/rpc serves.
type service struct {
	suite    *suite
	mismatch chan<- error // why Hello refused the near process
}

func (s *suite) startControl() (mismatch <-chan error) {
	refused, server := make(chan error, 1), rpc.NewServer()
	_ = server.RegisterName("Suite", service{s, refused}) // it has suitable methods
	s.control = newControl(s.conn, startTimeout)
	s.control.start(server)
	return refused
}

// connect greets the far process, if there is one, and leave tells it that the suite
// has ended. The first rule reports a failure.
func (s *suite) connect() (leave func()) {
	if s.conn == nil {
		return func() {}
	}
	s.startControl()
	var theirs hello
	ours, err := s.hello()
	if err == nil {
		err = s.control.client.Call("Suite.Hello", ours, &theirs)
	}
	if err == nil {
		err = s.agree(ours, theirs)
	}
	if err != nil {
		s.control.close(err)
	}
	return s.control.leave
}

// Hello replies even to a process that does not match, so that both can say why.
func (v service) Hello(theirs hello, ours *hello) (err error) {
	s := v.suite
	if !s.serving {
		return errProtocol
	}
	*ours, err = s.hello()
	s.deadline, s.seed = theirs.Deadline, theirs.Seed
	if ours.Host == theirs.Host {
		s.node = theirs.Node
	}
	mismatch := cmp.Or(err, s.agree(*ours, theirs))
	if mismatch != nil {
		v.mismatch <- mismatch
	}
	return err
}

func (s *suite) hello() (hello, error) {
	host, err := node.OfNamespace()
	return hello{protocolVersion, s.provider.Name(), host, s.deadline, s.seed, s.node}, err
}

func (s *suite) agree(ours, theirs hello) error {
	s.twoHosts = theirs.Host != ours.Host
	s.control.setSilenceLimit(s.silenceLimit())
	switch {
	case theirs.Version != ours.Version:
		return fmt.Errorf("it has version %d of the suite, and this process %d; run the same Weft in both", theirs.Version, ours.Version)
	case theirs.Provider != ours.Provider:
		return fmt.Errorf("it has the provider %q, and this process %q", theirs.Provider, ours.Provider)
	}
	return nil
}

func (s *suite) silenceLimit() time.Duration { return max(s.deadline, 3*time.Second) }

// inBoth runs a check while the far process has a test case to match this one.
func (t *testCase) inBoth(check func(*testCase)) {
	beginCase(t.far())
	defer context.AfterFunc(t.ctx, func() {
		// At the deadline, calls in the far process must end with that error, as they do here.
		if errors.Is(t.ctx.Err(), context.Canceled) {
			stopCase(t.far())
		}
	})()
	t.subtest("", check)
	endCase(t.far())
}

var (
	beginCase  = remote(func(process) {}) // the first call of a test case starts it in the far process
	stopCase   = bestEffort(func(p process) { p.t.stop() })
	endCase    = remote(func(p process) { p.t.checkReleased(0) })
	listStacks = bestEffort(func(process) string { return allStacks() })

	// checkAlone runs a rule that needs no second process.
	checkAlone = remote(func(p process, name string) {
		rules := slices.Concat(contractRules, promiseRules)
		at := slices.IndexFunc(rules, func(r rule) bool { return r.name == name })
		p.t.require(at >= 0, "there is no rule %q; run the same Weft in both processes", name)
		p.t.subtest("", rules[at].check)
	})
)
