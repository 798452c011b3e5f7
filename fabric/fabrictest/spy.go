package fabrictest

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A logBook keeps an endpoint's log.
type logBook struct {
	mu    sync.Mutex
	lines lines
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logBook) read() lines {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

type lines []string

func (l lines) tail() string { return strings.Join(l[max(0, len(l)-12):], "") }

// count gives the number of lines that hold all of the words.
func (l lines) count(words ...string) (n int) {
	for _, line := range l {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			n++
		}
	}
	return n
}

// A spy watches what one endpoint asks of its Port, and leaves its Conns alone.
type spy struct {
	provider.Provider
	traits provider.Traits
	rails  []provider.Rail // at the start

	dials, polls atomic.Int64
	stopper      sync.RWMutex // held to stop the endpoint, as a debugger would
}

func (s *spy) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	port, err := s.Provider.Open(host, options)
	if err != nil {
		return nil, err
	}
	s.traits, s.rails = port.Traits(), append(s.rails, port.Rails()...)
	return spyPort{port, s}, nil
}

type spyPort struct {
	provider.Port
	spy *spy
}

func (p spyPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	p.spy.dials.Add(1)
	return p.Port.Dial(local, remote, sink)
}

func (p spyPort) Poll(thorough bool) bool {
	p.spy.polls.Add(1)
	p.spy.stopper.RLock()
	defer p.spy.stopper.RUnlock()
	return p.Port.Poll(thorough)
}
