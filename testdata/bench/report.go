package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

var mainTitles = []string{callsPerSecond, cpuPerCall, oneCaller, oneMiB, eightMiB, startTime, loadMemory, peakMemory, restMemory, idleCPU}

func (s *results) where(direction string, keep func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(s.rows), func(r *row) bool { return r.direction != direction || !keep(r) })
}

func isVariant(r *row) bool { return r.kind == variant }

// report prints the results as Markdown.
func (s *results) report(wide bool) {
	for _, direction := range directions {
		if len(s.where(direction, anyRow)) == 0 {
			continue
		}
		fmt.Printf("\n## %s\n", direction)
		if wide {
			s.printWide(direction)
		} else {
			s.printFigures(s.where(direction, anyRow), mainTitles, nil)
			printTargets(s.where(direction, onlyOurs), s.pairTargets(direction))
		}
		printTargets(s.where(direction, func(r *row) bool { return r.name == guardsName || r.name == signedInName }), s.variantTargets())
	}
	if len(s.failures) > 0 {
		fmt.Printf("\n## Failures\n\n- %s\n", strings.Join(s.failures, "\n- "))
	}
}

// printFigures prints a line for each row, with its ratio to the row named by base if there is one.
func (s *results) printFigures(rows []*row, titles []string, base func(*row) bool) {
	var lines [][]string
	for _, r := range rows {
		line := []string{r.label()}
		for _, title := range titles {
			line = append(line, s.cell(r, title, base))
		}
		lines = append(lines, line)
	}
	printTable(append([]string{""}, titles...), lines)
}

func (s *results) printWide(direction string) {
	rows := s.where(direction, notVariant)
	var lines [][]string
	for _, title := range s.titles {
		line := []string{title}
		for _, r := range rows {
			line = append(line, s.cell(r, title, named("bare")))
		}
		lines = append(lines, line)
	}
	printTable(append([]string{"with the ratio to bare net/http"}, names(rows)...), lines)
	s.printFigures(s.where(direction, func(r *row) bool { return isVariant(r) || r.name == baseName }),
		[]string{callsPerSecond, cpuPerCall, oneCaller, loadMemory}, named(baseName))
}

func (s *results) cell(r *row, title string, base func(*row) bool) string {
	value := s.get(r, title)
	if base != nil && !base(r) {
		if ratio := value / s.best(r, title, base); !math.IsNaN(ratio) {
			return fmt.Sprintf("%s (%.2fx)", number(value), ratio)
		}
	}
	return number(value)
}

func printTargets(rows []*row, targets []target) {
	var lines [][]string
	for _, t := range targets {
		line := []string{fmt.Sprintf("%s: at %s %v", t.title, map[bool]string{true: "least", false: "most"}[t.atLeast], t.bound)}
		for _, r := range rows {
			value := t.value(r)
			cell := number(value)
			if cell != "" {
				cell += map[bool]string{true: " met", false: " **missed**"}[t.met(value)]
			}
			line = append(line, cell)
		}
		lines = append(lines, line)
	}
	printTable(append([]string{"target"}, names(rows)...), lines)
}

func names(rows []*row) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func (r *row) label() string {
	switch r.kind {
	case ours, variant:
		return "mcp-bridge " + r.name
	case bare:
		return "bare net/http"
	}
	return r.name
}

// number gives about three significant digits, and nothing for what was not measured.
func number(value float64) string {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return ""
	case size >= 1000 && value > 0:
		return fmt.Sprintf("%d,%03d", int(math.Round(value))/1000, int(math.Round(value))%1000)
	case size >= 100:
		return fmt.Sprintf("%.0f", value)
	case size >= 10:
		return fmt.Sprintf("%.1f", value)
	case size >= 0.1:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.3f", value)
}

// printTable leaves out the lines and columns that hold no figure.
func printTable(header []string, lines [][]string) {
	lines = slices.DeleteFunc(lines, func(line []string) bool { return strings.Join(line[1:], "") == "" })
	if len(lines) == 0 {
		return
	}
	rule := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(header)-1)...)
	fmt.Println()
	for _, line := range append([][]string{header, rule}, lines...) {
		for column, cell := range line {
			if slices.ContainsFunc(lines, func(line []string) bool { return line[column] != "" }) {
				fmt.Printf("| %s ", cell)
			}
		}
		fmt.Println("|")
	}
}
