package fabrictest

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A logBuffer keeps an endpoint's log.
type logBuffer struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) tail() string {
	lines := slices.Collect(strings.Lines(l.String()))
	return strings.Join(lines[max(0, len(lines)-12):], "")
}

// A monitor counts one endpoint's calls to its Port, and can block its Poll.
type monitor struct {
	provider.Provider
	traits provider.Traits
	rails  []provider.Rail // at the start
	frames *logBuffer      // records incoming frames, unless nil

	dials, polls atomic.Int64
	paused       sync.RWMutex // held to stop the endpoint, as a debugger would
}

func (s *monitor) Open(host provider.Host, options provider.Options) (provider.Port, error) {
	if s.frames != nil {
		host = recordingHost{host, s.frames}
	}
	port, err := s.Provider.Open(host, options)
	if err != nil {
		return nil, err
	}
	s.traits, s.rails = port.Traits(), append(s.rails, port.Rails()...)
	return monitoredPort{port, s}, nil
}

type monitoredPort struct {
	provider.Port
	monitor *monitor
}

func (p monitoredPort) Dial(local, remote provider.Rail, sink provider.Sink) (provider.Conn, error) {
	p.monitor.dials.Add(1)
	return p.Port.Dial(local, remote, sink)
}

func (p monitoredPort) Poll(thorough bool) bool {
	p.monitor.polls.Add(1)
	p.monitor.paused.RLock()
	defer p.monitor.paused.RUnlock()
	return p.Port.Poll(thorough)
}
