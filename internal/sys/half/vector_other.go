//go:build !amd64

package half

func (Format) widenVectors([]float32, []uint16) int { return 0 }
func (Format) roundVectors([]uint16, []float32) int { return 0 }
func (Format) addVectors(_, _, _ []uint16) int      { return 0 }
