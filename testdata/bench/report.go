package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

var mainTitles = []string{callsPerSecond, cpuPerCall, oneCaller, oneMiB, eightMiB, startTime, loadMemory, peakMemory, restMemory, idleCPU, copyMemory, usedCopyMemory, windowsMemory}

func (s *results) where(d direction, keep func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(s.rows), func(r *row) bool { return r.direction != d || !keep(r) })
}

func isVariant(r *row) bool { return r.kind == variant }

// best returns the best figure among the rows of a direction that keep accepts.
func (s *results) best(d direction, title string, keep func(*row) bool) float64 {
	best := math.NaN()
	for _, r := range s.where(d, keep) {
		value := s.get(r, title)
		if math.IsNaN(best) || timesBetter(title, value, best) > 1 {
			best = value
		}
	}
	return best
}

func timesBetter(title string, value, other float64) float64 {
	if title == callsPerSecond {
		return value / other
	}
	return other / value
}

func named(name string) func(*row) bool { return func(r *row) bool { return r.name == name } }

// report prints the results as Markdown.
func (s *results) report(wide bool) {
	for _, d := range directions {
		if len(s.where(d, anyRow)) == 0 {
			continue
		}
		fmt.Printf("\n## %s\n", d.title())
		if wide {
			s.printWide(d)
		} else {
			s.printMain(d)
		}
	}
	if len(s.failures) > 0 {
		fmt.Printf("\n## Failures\n\n- %s\n", strings.Join(s.failures, "\n- "))
	}
}

func (s *results) printMain(d direction) {
	var lines [][]string
	for _, r := range s.where(d, anyRow) {
		line := []string{r.label()}
		for _, title := range mainTitles {
			if isVariant(r) && title == callsPerSecond {
				line = append(line, s.cell(r, title, baseName))
			} else {
				line = append(line, number(s.get(r, title)))
			}
		}
		lines = append(lines, line)
	}
	lines = append(lines, s.leads("**times better than the best rival**", d, onlyOurs), s.leads("**the same, shared**", d, named(sharedName)))
	printTable(append([]string{""}, mainTitles...), lines)
}

// leads compares the rows that keep accepts with each column's best rival, from the worst to the best.
func (s *results) leads(label string, d direction, keep func(*row) bool) []string {
	line := []string{label}
	for _, title := range mainTitles {
		var leads []float64
		for _, r := range s.where(d, keep) {
			lead := timesBetter(title, s.get(r, title), s.best(d, title, (*row).rival))
			if !math.IsNaN(lead) && title != idleCPU { // which is too near zero for a ratio
				leads = append(leads, lead)
			}
		}
		line = append(line, span(leads))
	}
	return line
}

func span(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	return strings.Join(slices.Compact([]string{number(slices.Min(values)), number(slices.Max(values))}), " to ")
}

func (s *results) printWide(d direction) {
	rows := s.where(d, notVariant)
	var inputs, options [][]string
	for _, title := range s.titles {
		line := []string{title}
		for _, r := range rows {
			line = append(line, s.cell(r, title, "bare"))
		}
		inputs = append(inputs, line)
	}
	printTable(append([]string{"with the ratio to bare"}, names(rows)...), inputs)
	titles := []string{callsPerSecond, cpuPerCall, oneCaller, oneMiB, eightMiB, largeRequest, startTime, loadMemory}
	for _, r := range s.where(d, isVariant) {
		line := []string{r.name}
		for _, title := range titles {
			line = append(line, s.cell(r, title, baseName))
		}
		options = append(options, line)
	}
	printTable(append([]string{"with the ratio to " + baseName}, titles...), options)
}

// cell gives a figure, and its ratio to that of the row named base.
func (s *results) cell(r *row, title, base string) string {
	value := s.get(r, title)
	ratio := value / s.best(r.direction, title, named(base))
	if r.name == base || math.IsNaN(ratio) {
		return number(value)
	}
	return fmt.Sprintf("%s (%.2fx)", number(value), ratio)
}

func names(rows []*row) (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

func (r *row) label() string {
	switch {
	case r.kind == ours || r.kind == variant:
		return "mcp-bridge " + r.name
	case r.noBridge():
		return "no bridge"
	case r.kind == bare:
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
