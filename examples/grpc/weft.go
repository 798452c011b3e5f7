package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricnet"
)

// This file is all that gRPC needs to run over Weft.

const service = "grpc"

// serve runs a server on the endpoint, until either is stopped.
func serve(endpoint *fabric.Endpoint, server *grpc.Server) error {
	listener, err := fabricnet.Listen(endpoint, service)
	if err != nil {
		return err
	}
	return server.Serve(listener)
}

// newClient returns a client of the server at addr. The fabric admits only those
// with its token, but does not encrypt; pass TLS credentials for that.
func newClient(endpoint *fabric.Endpoint, addr fabric.Addr, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return fabricnet.Dial(ctx, endpoint, addr, service)
	}
	defaults := []grpc.DialOption{grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials())}
	// gRPC logs its target and sends it to the server, so that is the short name
	// and never the token. Passthrough keeps it away from DNS.
	return grpc.NewClient("passthrough:///"+addr.String(), append(defaults, options...)...)
}
