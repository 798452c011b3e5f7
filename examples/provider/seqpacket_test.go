package seqpacket_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"example.com/seqpacket"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/fabric/fabrictest"
	"github.com/weft-fabric/weft/fabric/provider"
)

func TestConformance(t *testing.T) {
	fabrictest.Run(t, seqpacket.Provider{}, fabrictest.BetweenProcesses())
}

func Example() {
	open := func() *fabric.Endpoint {
		ep, err := fabric.Open(fabric.Config{Provider: "seqpacket", Providers: []provider.Provider{seqpacket.Provider{}}})
		if err != nil {
			log.Fatal(err)
		}
		return ep
	}
	sender, receiver := open(), open()
	defer receiver.Close()
	defer sender.Close()

	ctx := context.Background()
	peer, err := sender.Connect(ctx, receiver.Addr())
	if err == nil {
		err = peer.Send(ctx, 1, []byte("hello"))
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	buf := make([]byte, 16)
	status, err := receiver.Recv(ctx, fabric.Match{Tag: 1}, buf)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Printf("%s by %s\n", buf[:status.Len], peer.Paths()[0].Provider)
	// Output: hello by seqpacket
}
