package fabrictest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/node"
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
	err := s.meet()
	if err == nil {
		<-s.control.ctx.Done()
		s.control.trial.Load().stop()
		err = s.control.err()
	}
	if errors.Is(err, errGoodbye) {
		return nil
	}
	return fmt.Errorf("lost the near process: %w", err)
}

// protocolVersion changes with any procedure, or any rule that runs in the far process.
const protocolVersion = 1

// startPatience is how long the other process may take to start.
const startPatience = time.Minute

// A greeting is the first message in each direction.
type greeting struct {
	Version  int
	Provider string
	Host     provider.ID
	Terms    terms // the near process's count
}

// terms are what both processes need to know of a suite.
type terms struct {
	Deadline time.Duration
	Seed     uint64
	Node     provider.ID // of every station on the near process's host
}

// meet exchanges greetings, and starts to serve calls.
func (s *suite) meet() error {
	c := newControl(s.conn, startPatience)
	s.control = c
	theirs, err := s.greet()
	if err != nil {
		c.broke(err)
		return c.err()
	}
	if s.serving {
		s.deadline, s.seed = theirs.Terms.Deadline, theirs.Terms.Seed
		if !s.apart {
			s.node = theirs.Terms.Node
		}
		s.newTrial(0)
	}
	c.setPatience(s.patience())
	go c.listen()
	go c.beat()
	return nil
}

func (s *suite) greet() (theirs greeting, err error) {
	ours := greeting{Version: protocolVersion, Provider: s.provider.Name(), Terms: terms{s.deadline, s.seed, s.node}}
	if ours.Host, err = node.OfNamespace(); err != nil {
		return theirs, err
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		s.control.send(markMessage, ours)
	}()
	if err = s.control.nextMessage(); err == nil {
		err = s.control.decoder.Decode(&theirs)
	}
	if err != nil {
		return theirs, err
	}
	<-sent // so that both sides can tell what is amiss
	switch {
	case theirs.Version != ours.Version:
		return theirs, fmt.Errorf("it has version %d of the suite, and this process %d; run the same Weft in both", theirs.Version, ours.Version)
	case theirs.Provider != ours.Provider:
		return theirs, fmt.Errorf("it has the provider %q, and this process %q", theirs.Provider, ours.Provider)
	}
	s.apart = theirs.Host != ours.Host
	return theirs, nil
}

func (s *suite) patience() time.Duration { return max(s.deadline, 3*time.Second) }

// leave tells the far process that the suite has ended.
func (s *suite) leave() {
	s.control.leave()
	_ = s.conn.Close() // nothing more is wanted of it
}

// inBoth runs a check while the far process has a trial to match this one.
func (t *trial) inBoth(check func(*trial)) {
	far := t.far().itself()
	// The call belongs to no trial, since the far process has yet to hear of this one.
	if _, err := t.control.call(header{Procedure: beginTrial.name}, t.number, new(none)); err != nil {
		t.flagf("lost the far process: %v", err)
		return
	}
	defer context.AfterFunc(t.ctx, func() {
		// At the deadline, calls over there should end with that error, as they do here.
		if errors.Is(t.ctx.Err(), context.Canceled) {
			stopTrial.start(far, none{})
		}
	})()
	t.part("", check)
	if _, err := endTrial.try(far, none{}); err != nil {
		t.flagf("%v", err)
	}
}

var (
	beginTrial = defineAction("trial.begin", func(c call, _ none, number uint64) {
		c.stop()
		c.newTrial(number)
	})
	stopTrial = defineAction("trial.stop", func(c call, _, _ none) { c.stop() })
	endTrial  = defineAction("trial.end", func(c call, _, _ none) { c.checkReturned(0) })

	listStacks = define("stacks", func(call, none, none) string { return allStacks() })

	// checkAlone runs a rule that needs no second process.
	checkAlone = defineAction("rule", func(c call, _ none, name string) {
		rules := slices.Concat(contractRules, promiseRules)
		at := slices.IndexFunc(rules, func(r rule) bool { return r.name == name })
		c.require(at >= 0, "there is no rule %q; run the same Weft in both processes", name)
		c.part("", rules[at].check)
	})
)
