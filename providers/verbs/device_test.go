//go:build rdma

package verbs

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric/provider"
)

// A station is an open port, and the Host and Sink of all that happens on it.
type station struct {
	provider.Sink // for the events that no test expects
	provider.Port
	t         *testing.T
	ups, news int
	down      error
	accepted  provider.Conn
}

func (s *station) Accept(c provider.Conn) provider.Sink {
	s.accepted = c
	s.t.Cleanup(c.Close)
	return s
}

func (s *station) Frame(*provider.Head, []byte) {}
func (s *station) Writable()                    {}
func (s *station) RailsChanged()                { s.news++ }
func (s *station) Wake()                        {}
func (s *station) Up()                          { s.ups++ }
func (s *station) Down(err error)               { s.down = err }

func openStation(t *testing.T) *station {
	s := &station{t: t}
	options := provider.Options{Log: slog.New(slog.DiscardHandler)}
	_, _ = rand.Read(options.Endpoint[:]) // it never fails
	var err error
	s.Port, err = Provider{}.Open(s, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func (s *station) await(what string, holds func() bool) {
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		require.Less(s.t, time.Since(start), 10*time.Second, "waiting for %s", what)
		s.Poll(true)
	}
}

// dial connects from the first rail, and returns why that failed.
func (s *station) dial(remote provider.Rail) error {
	s.ups, s.down = 0, nil
	c, err := s.Dial(s.Rails()[0], remote, s)
	require.NoError(s.t, err)
	s.t.Cleanup(c.Close)
	s.await("Up or Down", func() bool { return s.ups > 0 || s.down != nil })
	return s.down
}

func TestReusedQueuePairNumberMeansGone(t *testing.T) {
	s := openStation(t)
	rail := s.Rails()[0]
	predecessor, err := decode[address]([]byte(rail.Addr))
	require.NoError(t, err)
	predecessor.Nonce++
	rail.Addr = string(encode(predecessor))
	require.ErrorIs(t, s.dial(rail), provider.ErrGone)
}

func TestDescribeShowsEveryRail(t *testing.T) {
	devices, err := Describe()
	require.NoError(t, err)
	usable := 0
	for _, device := range devices {
		for _, port := range device.Ports {
			if port.Problem == "" {
				usable++
				require.NotEmpty(t, port.Rate)
				require.NotEmpty(t, port.GIDs)
				require.NotEmpty(t, port.Counters)
			}
		}
	}
	require.Len(t, openStation(t).Rails(), usable)
}
