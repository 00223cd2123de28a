package main

import "testing"

// So that a change to the library shows here, and not only in "make guards".
func TestEveryEditApplies(t *testing.T) {
	t.Parallel()
	for _, g := range guards {
		if _, err := g.edit("../.."); err != nil {
			t.Errorf("%s: %v", g.name, err)
		}
	}
}
