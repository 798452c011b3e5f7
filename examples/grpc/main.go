// Grpc runs a gRPC server and its client over Weft; weft.go has all that this
// takes. It is a module of its own, so that Weft does not require gRPC.
//
//	cd examples/grpc && go run .
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft-fabric/weft/fabric"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	err := run(ctx, os.Stdout)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	server := newServer()
	served := make(chan error)
	go func() { served <- serve(endpoint, server) }()

	// The client would usually be another process, given the token as it would be a password.
	err = call(ctx, endpoint.Addr().Token(), out)
	server.GracefulStop()
	return errors.Join(err, <-served, endpoint.Close())
}

func call(ctx context.Context, token string, out io.Writer) error {
	addr, err := fabric.ParseAddr(token)
	if err != nil {
		return err
	}
	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		return err
	}
	defer endpoint.Close()
	conn, err := newClient(endpoint, addr)
	if err != nil {
		return err
	}
	defer conn.Close()

	response, err := pb.NewTestServiceClient(conn).UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte("hello")}})
	if err != nil {
		return err
	}
	peer, err := endpoint.Peer(addr)
	if err == nil {
		fmt.Fprintf(out, "%q came back over %s\n", response.GetPayload().GetBody(), peer.Paths()[0].Provider)
	}
	return err
}
