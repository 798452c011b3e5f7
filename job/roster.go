package job

import (
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
)

// A roster holds the address of each rank. A rank talks to few of the others, so
// addresses stay text until they are used. Goroutines may share it.
type roster struct {
	tokens []string
	ranks  func() map[string]int // by endpoint
}

func newRoster(tokens []string) *roster {
	return &roster{tokens, sync.OnceValue(func() map[string]int {
		ranks := make(map[string]int, len(tokens))
		for rank, token := range tokens {
			ranks[address.Identity(token)] = rank
		}
		return ranks
	})}
}

func (r *roster) size() int { return len(r.tokens) }

func (r *roster) all() span { return span{0, r.size()} }

func (r *roster) token(rank int) string { return r.tokens[rank] }

func (r *roster) addr(rank int) (fabric.Addr, error) {
	addr, err := fabric.ParseAddr(r.tokens[rank])
	if err != nil {
		return addr, fmt.Errorf("the address of rank %d: %w", rank, err)
	}
	return addr, nil
}

// rankOf finds an endpoint, even if its rails have changed since it joined.
func (r *roster) rankOf(addr fabric.Addr) (int, bool) { return r.rankOfToken(addr.Token()) }

func (r *roster) rankOfToken(token string) (int, bool) {
	rank, found := r.ranks()[address.Identity(token)]
	return rank, found
}
