package common

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/internal/errs"
)

// Encode writes a version, and then a struct of fixed size.
func Encode[T any](version byte, value T) []byte {
	encoded, _ := binary.Append([]byte{version}, binary.LittleEndian, value) // its size is fixed
	return encoded
}

// Decode reads what Encode wrote.
func Decode[T any](version byte, encoded []byte) (value T, err error) {
	if len(encoded) > 0 && encoded[0] != version {
		return value, fmt.Errorf("%w: it has RDMA version %d and this endpoint %d", errs.ErrVersion, encoded[0], version)
	}
	if len(encoded) != 1+binary.Size(value) {
		return value, errors.New("it is malformed")
	}
	_, err = binary.Decode(encoded[1:], binary.LittleEndian, &value)
	return value, err
}
