package address

import (
	"strings"

	"github.com/weft-fabric/weft/fabric/provider"
)

// Identity returns the part of a token that tells its endpoint from all others,
// whatever its rails, without parsing it. It holds nothing of the secret.
func Identity(token string) string {
	const letters = len(provider.ID{}) * 8 / 6 // the address starts with the id
	return token[:min(len(token), len(tokenPrefix)+letters)]
}

// HoldsSecret reports whether text has more of a token in it than its [Identity].
func HoldsSecret(text string) bool {
	i := strings.Index(text, tokenPrefix)
	return i >= 0 && Identity(text[i:]) != text[i:]
}
