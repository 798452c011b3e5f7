package fabrictest

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A logBook keeps an endpoint's log.
type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logBook) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines[max(0, len(l.lines)-12):], "")
}

// count gives the number of lines that hold all of the words.
func (l *logBook) count(words ...string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
lines:
	for _, line := range l.lines {
		for _, word := range words {
			if !strings.Contains(line, word) {
				continue lines
			}
		}
		n++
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
