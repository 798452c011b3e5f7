// Blockcache holds blocks in memory, and starts a copy of itself that fetches
// thousands of them at a time by one-sided reads. The cache answers no request: it
// hands over a key, and waits for its client to exit.
//
//	go run ./examples/blockcache
//	FI_PROVIDER=tcp go run ./examples/blockcache
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

const (
	blockSize = 4096
	blocks    = 8192
	batchSize = 2000
)

// regionAccess is all that a client needs. Both parts are secrets, so they stay
// off the command line.
type regionAccess struct {
	Addr fabric.SecretAddr
	Key  []byte
}

func main() {
	isClient := flag.Bool("client", false, "read from the cache whose address and key are on standard input")
	flag.Parse()
	play := serve
	if *isClient {
		play = fetch
	}

	endpoint, err := fabric.Open(fabric.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	err = errors.Join(play(ctx, endpoint), endpoint.Close())
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

func contents(block int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8d", block), blockSize/8) }

func serve(ctx context.Context, endpoint *fabric.Endpoint) error {
	cache := make([]byte, blocks*blockSize)
	for block := range blocks {
		copy(cache[block*blockSize:], contents(block))
	}
	region, err := endpoint.Register(cache, fabric.RemoteRead)
	if err != nil {
		return err
	}
	defer region.Close()
	key, err := region.Key().MarshalBinary()
	if err != nil {
		return err
	}
	access, err := json.Marshal(regionAccess{fabric.SecretAddr{Addr: endpoint.Addr()}, key})
	if err != nil {
		return err
	}

	self, err := os.Executable()
	if err != nil {
		return err
	}
	client := exec.CommandContext(ctx, self, "-client")
	client.Stdin, client.Stdout, client.Stderr = bytes.NewReader(access), os.Stdout, os.Stderr
	return client.Run()
}

func fetch(ctx context.Context, endpoint *fabric.Endpoint) error {
	cache, key, err := join(ctx, endpoint)
	if err != nil {
		return err
	}
	batch := make([]fabric.Segment, batchSize)
	for i := range batch {
		batch[i].Buf = make([]byte, blockSize)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3 {
		wanted := random.Perm(blocks)[:batchSize]
		for i, block := range wanted {
			batch[i].Offset = int64(block) * blockSize
		}
		status, err := cache.PostRead(key, batch...).Wait(ctx)
		if err != nil {
			return err
		}
		for i, block := range wanted {
			if !bytes.Equal(batch[i].Buf, contents(block)) {
				return fmt.Errorf("block %d is wrong", block)
			}
		}
		fmt.Printf("read %d blocks (%d bytes) in one batch over %s\n", len(batch), status.Len, cache.Paths()[0].Provider)
	}
	return nil
}

func join(ctx context.Context, endpoint *fabric.Endpoint) (cache *fabric.Peer, key fabric.Key, err error) {
	var access regionAccess
	if err := json.NewDecoder(os.Stdin).Decode(&access); err != nil {
		return nil, key, err
	}
	if err := key.UnmarshalBinary(access.Key); err != nil {
		return nil, key, err
	}
	cache, err = endpoint.Connect(ctx, access.Addr.Addr)
	return cache, key, err
}
