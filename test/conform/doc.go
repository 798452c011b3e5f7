// Package conform tests weft conform between two hosts, which are network
// namespaces. The tests need root and the tag lab.
package conform
