// Pushcache is a block cache that writes and notifies. A client names the blocks that it wants.
// The cache writes each to its slot in the client's memory, and the notice of that write is the reply.
//
//	go run ./examples/pushcache
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/weft-fabric/weft/fabric"
)

const blockSize, blocks, slots = 16 << 10, 1024, 200

// A request asks for blocks, to be written one after another into a region.
type request struct {
	Key    []byte
	Blocks []int
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func contents(block int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8d", block), blockSize/8) }

// serve answers one request. The notice's data counts the blocks that the cache had.
func serve(ctx context.Context, endpoint *fabric.Endpoint, cache map[int][]byte) error {
	text := make([]byte, 64<<10)
	status, err := endpoint.Recv(ctx, fabric.Match{Ignore: ^fabric.Tag(0)}, text)
	if err != nil {
		return err
	}
	var asked request
	var key fabric.Key
	if err := errors.Join(json.Unmarshal(text[:status.Len], &asked), key.UnmarshalBinary(asked.Key)); err != nil {
		return err
	}
	var hits []fabric.Segment
	for slot, block := range asked.Blocks {
		if data, ok := cache[block]; ok {
			hits = append(hits, fabric.Segment{Offset: int64(slot) * blockSize, Buf: data})
		}
	}
	_, err = status.From.PostWriteNotify(key, fabric.Envelope{Tag: status.Tag, Data: uint64(len(hits))}, hits...).Wait(ctx)
	return err
}

func fetch(ctx context.Context, endpoint *fabric.Endpoint, addr fabric.Addr, out io.Writer) error {
	cache, err := endpoint.Connect(ctx, addr)
	if err != nil {
		return err
	}
	memory := make([]byte, slots*blockSize)
	region, err := endpoint.Register(memory, fabric.RemoteWrite)
	if err != nil {
		return err
	}
	defer region.Close()
	asked := request{Blocks: rand.Perm(blocks)[:slots]}
	if asked.Key, err = region.Key().MarshalBinary(); err != nil {
		return err
	}
	text, err := json.Marshal(asked)
	if err != nil {
		return err
	}
	if err := cache.Send(ctx, 1, text); err != nil {
		return err
	}
	notice, err := cache.Recv(ctx, 1, nil) // every block is in place once this comes
	if err != nil {
		return err
	}
	for slot, block := range asked.Blocks {
		if !bytes.Equal(memory[slot*blockSize:][:blockSize], contents(block)) {
			return fmt.Errorf("block %d is wrong", block)
		}
	}
	_, err = fmt.Fprintf(out, "the cache wrote %d blocks over %s\n", notice.Data, cache.Paths()[0].Provider)
	return err
}

func run(ctx context.Context, out io.Writer) (err error) {
	var endpoints [2]*fabric.Endpoint
	for i := range endpoints {
		if endpoints[i], err = fabric.Open(fabric.Config{}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, endpoints[i].Close()) }()
	}
	cache := map[int][]byte{}
	for block := range blocks {
		cache[block] = contents(block)
	}
	served := make(chan error, 1)
	go func() { served <- serve(ctx, endpoints[0], cache) }()
	if err := fetch(ctx, endpoints[1], endpoints[0].Addr(), out); err != nil {
		return err
	}
	return <-served
}
