// Package chaos is the fault suite, and has only tests. It runs nodes as real
// processes on real servers, breaks both on a seeded random schedule, and checks
// every read against the promises. docs/fault-suite.md gives the method.
package chaos
