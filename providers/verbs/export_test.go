package verbs

import (
	"github.com/weft-fabric/weft/internal/testutil/verbstest"
)

// On puts the provider on the stand-in.
func (p Provider) On(host *verbstest.Host) Provider {
	p.system = host
	return p
}
