package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
)

// results holds each value of each figure, and which figures could not be measured.
type results struct {
	rows []*row

	mu     sync.Mutex
	titles []string // in the order first measured
	cells  map[cellKey]cell
	// oursFailed says that a failure was not another bridge's.
	oursFailed bool
}

type cellKey struct {
	row   *row
	title string
}

type cell struct {
	values []float64
	failed bool
}

// record adds a value, or with an error marks the figure as failed and says why on stderr.
func (s *results) record(r *row, title string, value float64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.titles, title) {
		s.titles = append(s.titles, title)
	}
	key := cellKey{r, title}
	c := s.cells[key]
	if err == nil {
		c.values = append(c.values, value)
	} else if !c.failed {
		fmt.Fprintf(os.Stderr, "%v, %s: %v\n", r, title, err)
		c.failed, s.oursFailed = true, s.oursFailed || !r.rival()
	}
	s.cells[key] = c
}

func (s *results) add(r *row, title string, value float64) { s.record(r, title, value, nil) }

func (s *results) fail(r *row, title string, err error) { s.record(r, title, 0, err) }

func (s *results) cell(r *row, title string) cell {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cells[cellKey{r, title}]
}

func (s *results) hasFailed(r *row, title string) bool { return s.cell(r, title).failed }

// get returns the median of a figure. It is NaN for what was not measured, and so is any
// ratio made from it.
func (s *results) get(r *row, title string) float64 {
	c := s.cell(r, title)
	if c.failed || len(c.values) == 0 {
		return math.NaN()
	}
	return median(c.values)
}
