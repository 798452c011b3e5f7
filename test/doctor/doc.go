// Package doctor tests weft doctor by causing what it should find: with resource
// limits and seccomp, in network namespaces (tag lab), and on Soft-RoCE (tag rdmavm).
package doctor
