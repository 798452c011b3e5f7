// Bench is the client and the server of the grpc case of bench/hosts, which builds and
// starts it. It is here because only this module requires gRPC.
//
//	sudo go run ./bench/hosts -cases grpc    # in Weft's own module
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft-fabric/weft/fabric/fabricnet"
	"github.com/weft-fabric/weft/internal/testutil/lab"
)

func main() {
	lab.Serve()
	log.Fatal("run this through bench/hosts, with -cases grpc")
}

// The roles have the names and the input of those in bench/hosts.
var _, _ = lab.NewRole("stream client", call), lab.NewRole("stream server", serve)

type load struct {
	Network, Address string
	Streams, Size    int // calls at once, and the length of each reply
}

const weftNetwork, service = "weft", "grpc"

// call keeps the calls going on one connection until it is cancelled, and returns their number.
func call(stop context.Context, r *lab.Rank, l load) (int64, error) {
	dialer := func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := dial(ctx, r, l)
		return countingConn{conn, r}, err
	}
	conn, err := grpc.NewClient("passthrough:///bench", grpc.WithContextDialer(dialer), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	client, request := pb.NewTestServiceClient(conn), &pb.SimpleRequest{ResponseSize: int32(l.Size)}

	var calls atomic.Int64
	var started, running sync.WaitGroup
	errs := make([]error, l.Streams)
	once := func() (*pb.SimpleResponse, error) {
		calls.Add(1)
		return client.UnaryCall(context.Background(), request)
	}
	started.Add(l.Streams)
	for i := range errs {
		running.Go(func() {
			response, err := once()
			started.Done()
			for err == nil && stop.Err() == nil {
				response, err = once()
			}
			if err == nil {
				err = lab.CheckPayload(response.GetPayload().GetBody(), 0, l.Size)
			}
			errs[i] = err
		})
	}
	started.Wait() // the first calls grow the heap and gRPC's windows
	r.Step()
	running.Wait()
	return calls.Load(), errors.Join(errs...)
}

func dial(ctx context.Context, r *lab.Rank, l load) (net.Conn, error) {
	if l.Network == weftNetwork {
		return fabricnet.Dial(ctx, r.Endpoint(), r.Peer(l.Address).Addr(), service)
	}
	return new(net.Dialer).DialContext(ctx, l.Network, l.Address)
}

// A countingConn counts bytes as they arrive. The replies share the connection evenly
// and so end together, which makes a count of whole replies too coarse.
type countingConn struct {
	net.Conn
	rank *lab.Rank
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.rank.CountReceived(n)
	return n, err
}

// serve answers until it is cancelled, and returns the number of calls.
func serve(stop context.Context, r *lab.Rank, l load) (int64, error) {
	listener, err := listen(r, l)
	if err != nil {
		return 0, err
	}
	server, answers := grpc.NewServer(), new(replier)
	pb.RegisterTestServiceServer(server, answers)
	context.AfterFunc(stop, server.Stop)
	r.Step()
	err = server.Serve(listener)
	return answers.calls.Load(), err
}

func listen(r *lab.Rank, l load) (net.Listener, error) {
	if l.Network == weftNetwork {
		return fabricnet.Listen(r.Endpoint(), service)
	}
	return net.Listen(l.Network, l.Address)
}

type replier struct {
	pb.UnimplementedTestServiceServer
	calls atomic.Int64
}

func (s *replier) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.calls.Add(1)
	return &pb.SimpleResponse{Payload: &pb.Payload{Body: lab.Payload(0, int(request.GetResponseSize()))}}, nil
}
