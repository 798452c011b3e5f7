//go:build plugins

package backend

import (
	"slices"
	"sync"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/environment"
)

// An addressVector numbers names. An index that has been removed is the first to be used again.
type addressVector struct {
	member
	names   []address.Short // zero where removed
	removed []int           // in order
}

var sharedKey = sync.OnceValue(environment.Key)

func (av *addressVector) insert(name address.Short) (index int, err error) {
	if _, err := name.Expand(sharedKey(), provider.ID{}); err != nil {
		return 0, err
	}
	if len(av.removed) == 0 {
		av.names = append(av.names, name)
		return len(av.names) - 1, nil
	}
	index, av.removed = av.removed[0], av.removed[1:]
	av.names[index] = name
	return index, nil
}

func (av *addressVector) has(addr uint64) bool {
	return addr < uint64(len(av.names)) && av.names[addr] != address.Short{}
}

func (av *addressVector) remove(addr uint64) errno {
	if !av.has(addr) {
		return eInvalid
	}
	av.names[addr] = address.Short{}
	at, _ := slices.BinarySearch(av.removed, int(addr))
	av.removed = slices.Insert(av.removed, at, int(addr))
	for _, e := range av.endpoints {
		if e.av == av && addr < uint64(len(e.peers)) {
			e.peers[addr] = nil
		}
	}
	return 0
}
