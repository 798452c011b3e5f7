package fabricnet_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabricnet"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The two endpoints would usually be in different processes.
func Example() {
	server, client := must(fabric.Open(fabric.Config{})), must(fabric.Open(fabric.Config{}))
	defer server.Close()
	defer client.Close()

	listener := must(fabricnet.Listen(server, "count"))
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		fmt.Fprint(conn, must(io.Copy(io.Discard, conn)), " bytes")
	}()

	conn := must(fabricnet.Dial(context.Background(), client, server.Addr(), "count"))
	defer conn.Close()
	must(conn.Write(make([]byte, 1_000_000)))
	if err := conn.(*fabricnet.Conn).CloseWrite(); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", must(io.ReadAll(conn)))
	// Output: 1000000 bytes
}

// A web server needs only the listener, and its client a dial function.
func Example_http() {
	server, client := must(fabric.Open(fabric.Config{})), must(fabric.Open(fabric.Config{}))
	defer server.Close()
	defer client.Close()

	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "you asked for ", r.URL.Path)
	})}
	listener := must(fabricnet.Listen(server, "web"))
	go func() { _ = web.Serve(listener) }()
	defer web.Close()

	browser := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return fabricnet.Dial(ctx, client, server.Addr(), "web")
		},
	}}
	response := must(browser.Get("http://any-name/weather"))
	defer response.Body.Close()
	fmt.Printf("%s\n", must(io.ReadAll(response.Body)))
	// Output: you asked for /weather
}
