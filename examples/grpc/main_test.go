package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func TestMain(m *testing.M) {
	lab.Serve()
	os.Exit(m.Run())
}

var serving = lab.NewTask("serve", func(_ context.Context, r *lab.Rank, _ lab.None) error {
	r.Step()
	return serve(r.Endpoint(), newServer())
})

func startServer(host lab.Host) *lab.Process {
	server := host.Start()
	serving.Start(server, lab.None{}).AwaitStep()
	return server
}

func clientOf(endpoint *fabric.Endpoint, token string) (*grpc.ClientConn, error) {
	addr, err := fabric.ParseAddr(token)
	if err != nil {
		return nil, err
	}
	return newClient(endpoint, addr)
}

// onEachMedium runs a test against a server in another process.
func onEachMedium(t *testing.T, test func(*testing.T, pb.TestServiceClient, *lab.Process)) {
	for _, provider := range []string{"shm", "tcp"} {
		t.Run(provider, func(t *testing.T) {
			server := startServer(lab.Loopback(t).With("FI_PROVIDER=" + provider))
			endpoint, err := fabric.Open(fabric.Config{Provider: provider, TCPInterface: "lo"})
			require.NoError(t, err)
			defer endpoint.Close()
			conn, err := clientOf(endpoint, server.Token)
			require.NoError(t, err)
			defer conn.Close()
			test(t, pb.NewTestServiceClient(conn), server)
		})
	}
}

var sizes = []int{1, 1000, 64 << 10, 300 << 10, 2 << 20}

func payload(n int) *pb.Payload { return &pb.Payload{Body: lab.Payload(n, sizes[n%len(sizes)])} }

func checkPayload(got *pb.Payload, n int) error {
	return lab.CheckPayload(got.GetBody(), n, sizes[n%len(sizes)])
}

// converse sends numbered payloads on one gRPC stream for as long as more says
// to, while it checks their echoes. It returns how many there were.
func converse(ctx context.Context, client pb.TestServiceClient, more func(sent int) bool) (int, error) {
	stream, err := client.FullDuplexCall(ctx)
	if err != nil {
		return 0, err
	}
	total := make(chan int, 1)
	go func() {
		sent := 0
		for more(sent) && stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(sent)}) == nil {
			sent++
		}
		_ = stream.CloseSend() // Recv reports any failure
		total <- sent
	}()
	for received := 0; ; received++ {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) && received == <-total {
			return received, nil
		}
		if err == nil {
			err = checkPayload(response.GetPayload(), received)
		}
		if err != nil {
			return received, err
		}
	}
}

func TestTheExample(t *testing.T) {
	t.Setenv("FI_TCP_IFACE", "lo")
	for _, provider := range []string{"shm", "tcp"} {
		t.Setenv("FI_PROVIDER", provider)
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, `"hello" came back over `+provider+"\n", out.String())
	}
}

func TestConcurrentCallsAndStreams(t *testing.T) {
	onEachMedium(t, func(t *testing.T, client pb.TestServiceClient, _ *lab.Process) {
		var all sync.WaitGroup
		for n := range 50 {
			all.Go(func() {
				response, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{Payload: payload(n)})
				assert.NoError(t, err)
				assert.NoError(t, checkPayload(response.GetPayload(), n))
			})
		}
		for range 4 {
			all.Go(func() {
				echoes, err := converse(t.Context(), client, func(sent int) bool { return sent < 20 })
				assert.NoError(t, err)
				assert.Equal(t, 20, echoes)
			})
		}
		all.Wait()
	})
}

func TestAServersDeathFailsItsStreams(t *testing.T) {
	onEachMedium(t, func(t *testing.T, client pb.TestServiceClient, server *lab.Process) {
		stream, err := client.FullDuplexCall(t.Context())
		require.NoError(t, err)
		require.NoError(t, stream.Send(&pb.StreamingOutputCallRequest{}))
		_, err = stream.Recv()
		require.NoError(t, err)

		server.Kill()
		_, err = stream.Recv()
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.ErrorContains(t, err, fabric.ErrPeerLost.Error())
	})
}
