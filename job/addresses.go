package job

import (
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
)

// An addressTable holds the address of each rank. A rank talks to few of the others, so
// addresses stay text until they are used. Goroutines may share it.
type addressTable struct {
	tokens []string
	ranks  func() map[string]int // by endpoint
}

func newAddressTable(tokens []string) *addressTable {
	return &addressTable{tokens, sync.OnceValue(func() map[string]int {
		ranks := make(map[string]int, len(tokens))
		for rank, token := range tokens {
			ranks[address.Identity(token)] = rank
		}
		return ranks
	})}
}

func (r *addressTable) size() int { return len(r.tokens) }

func (r *addressTable) all() span { return span{0, r.size()} }

func (r *addressTable) token(rank int) string { return r.tokens[rank] }

func (r *addressTable) addr(rank int) (fabric.Addr, error) {
	addr, err := fabric.ParseAddr(r.tokens[rank])
	if err != nil {
		return addr, fmt.Errorf("the address of rank %d: %w", rank, err)
	}
	return addr, nil
}

// rankOf finds an endpoint, even if its rails have changed since it joined.
func (r *addressTable) rankOf(addr fabric.Addr) (int, bool) { return r.rankOfToken(addr.Token()) }

func (r *addressTable) rankOfToken(token string) (int, bool) {
	rank, found := r.ranks()[address.Identity(token)]
	return rank, found
}
