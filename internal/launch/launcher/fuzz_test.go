package launcher

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/testutil/fuzztest"
)

// FuzzArrival checks that rank 0 admits only what it can answer.
func FuzzArrival(f *testing.F) {
	f.Add([]byte(`{"Rank":1,"Size":4,"Value":"v","Wanted":[0,3]}`))
	f.Add([]byte(`{"Rank":-1,"Size":4,"TimeUp":true}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		fuzztest.LimitAllocation(t, 100*len(message))
		all := clients{{}, nil, nil, nil}
		var a arrival
		if json.Unmarshal(message, &a) != nil || all.refusal(a) != "" {
			return
		}
		require.Equal(t, len(all), a.Size)
		require.Contains(t, all.missing(), a.Rank)
		require.Subset(t, []int{0, 1, 2, 3}, a.Wanted)
	})
}

func FuzzSeal(f *testing.F) {
	f.Add("", plainMark+"YQ")
	f.Add("key", sealedMark+"YQ")
	f.Fuzz(func(t *testing.T, key, text string) {
		s := newSeal(key)
		_, err := s.open("here", text)
		require.True(t, err != nil || key == "", "a forgery was opened")
		word := s.close("here", text)
		require.False(t, strings.ContainsAny(word, " \n+="), word)
		again, err := s.open("here", word)
		require.NoError(t, err)
		require.Equal(t, text, again)
	})
}

// FuzzVariables checks that a launcher's variables give a place in the job, or an
// error of one line. It only prepares the bootstrap, and reaches for nothing.
func FuzzVariables(f *testing.F) {
	for i := range byte(len(families)) {
		f.Add(i, "1", "2", "localhost", "7000", "")
	}
	f.Add(byte(0), "0", "65536", "", "", "[::1]:7000")
	f.Fuzz(func(t *testing.T, which byte, rank, size, host, port, rendezvous string) {
		family := families[int(which)%len(families)]
		variables := map[string]string{family.markers[0]: "1", family.rank: rank, "MASTER_ADDR": host, "MASTER_PORT": port}
		for _, variable := range family.size {
			variables[variable] = size
		}
		env := environment(func(variable string) string { return variables[variable] })
		l, err := env.family().openRendezvous(env, Options{Rendezvous: rendezvous, Fabric: fabric.Config{Key: "key"}})
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		require.True(t, l.Rank >= 0 && l.Rank < l.Size && l.Size <= MaxSize)
		require.NotContains(t, l.Name, "\n")
	})
}
