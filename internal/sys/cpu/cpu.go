// Package cpu holds the few things that Weft asks of a processor and Go cannot say.
package cpu
