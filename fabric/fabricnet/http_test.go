package fabricnet

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// webServer serves handler over the rig, and counts the client's dials.
func (r rig) webServer(secure, http2 bool, handler http.HandlerFunc) (*httptest.Server, *atomic.Int32) {
	server := &httptest.Server{Listener: r.listener, Config: &http.Server{Handler: handler}, EnableHTTP2: http2}
	if secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	r.t.Cleanup(server.Close)
	var dials atomic.Int32
	server.URL = map[bool]string{false: "http", true: "https"}[secure] + "://example.com" // the name in its certificate
	server.Client().Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		dials.Add(1)
		return Dial(ctx, r.client, r.server.Addr(), service)
	}
	return server, &dials
}

func TestHTTP(t *testing.T) {
	for name, test := range map[string]struct {
		secure bool
		proto  string
	}{"plain": {false, "HTTP/1.1"}, "TLS": {true, "HTTP/1.1"}, "HTTP2": {true, "HTTP/2.0"}} {
		t.Run(name, func(t *testing.T) {
			betweenEndpoints(t, func(t *testing.T, r rig) {
				server, dials := r.webServer(test.secure, test.proto == "HTTP/2.0", func(w http.ResponseWriter, request *http.Request) {
					body, _ := io.ReadAll(request.Body)
					_, _ = w.Write(body)
				})
				exchange := func(size int) {
					sent := noise(size)
					response, err := server.Client().Post(server.URL, "", bytes.NewReader(sent))
					if !assert.NoError(t, err) {
						return
					}
					defer response.Body.Close()
					got, err := io.ReadAll(response.Body)
					assert.NoError(t, err)
					assert.True(t, bytes.Equal(sent, got))
					assert.Equal(t, test.proto, response.Proto)
				}
				for size := range 20 {
					exchange(size)
				}
				assert.Less(t, dials.Load(), int32(10), "connections are reused")

				var all sync.WaitGroup
				for i := range 8 {
					all.Go(func() { exchange(i * 100 * kib) })
				}
				all.Wait()
			})
		})
	}
}

func TestAnHTTPHandlerLearnsThatItsClientHasGone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	learnt := make(chan struct{})
	server, _ := newRig(t, onShm).webServer(false, false, func(_ http.ResponseWriter, request *http.Request) {
		cancel()
		<-request.Context().Done()
		close(learnt)
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	require.NoError(t, err)
	_, err = server.Client().Do(request)
	assert.ErrorIs(t, err, context.Canceled)
	<-learnt
}

func TestTLS(t *testing.T) {
	authority, _ := newRig(t, onShm).webServer(true, false, nil)
	trust := authority.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	betweenEndpoints(t, func(t *testing.T, r rig) {
		a, b := r.pair()
		client, server := tls.Client(a, &tls.Config{RootCAs: trust, ServerName: "example.com"}), tls.Server(b, authority.TLS)
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, server)
		}()
		data := noise(2 * mib)
		writing := start(client.Write, data)
		expect(t, client, data)
		require.NoError(t, (<-writing).err)
		require.NoError(t, client.CloseWrite())
		expectEOF(t, client)
	})
}
