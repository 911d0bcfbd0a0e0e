package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
)

var rateTitles = []string{callsPerSecond, oneCaller, eightMiB, startTime, peakMemory, restMemory, copyMemory}

// report returns the results as Markdown.
func (b *bench) report() string {
	s := &b.results
	text := fmt.Sprintf("Medians of %d rounds; %v of load; %d cores; %s.\n", b.rounds, b.duration, runtime.NumCPU(), runtime.Version())
	text += section("Round trips to a distant server", s.roundTripTables())
	text += section("Three servers that are not used yet", s.asleepTable())
	text += section("Six windows with eight servers", s.windowsTable())
	for _, d := range directions {
		if b.wide {
			text += section(d.title(), s.wideTables(d))
		} else {
			text += section("Rates of `"+d.title()+"`", s.rateTable(d))
		}
	}
	return text
}

func section(heading, tables string) string {
	if tables == "" {
		return ""
	}
	return "\n## " + heading + "\n" + tables
}

// writePage puts the report between the page's marks, and the chart in a file of the page's name.
func writePage(file, report, chart string) error {
	const start, end = "<!-- The benchmark's output starts here. -->", "<!-- The benchmark's output ends here. -->"
	page, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	before, rest, _ := bytes.Cut(page, []byte(start))
	_, after, found := bytes.Cut(rest, []byte(end))
	if !found {
		return fmt.Errorf("%s has no place for the output\nhint: add the lines %s and %s", file, start, end)
	}
	page = fmt.Appendf(nil, "%s%s\n\n%s\n%s%s", before, start, report, end, after)
	return errors.Join(os.WriteFile(file, page, 0o644), os.WriteFile(strings.TrimSuffix(file, ".md")+".svg", []byte(chart), 0o644))
}

// show writes a figure in the given format. It is empty for what was not measured.
func (s *results) show(r *row, title string, format func(float64) string) string {
	switch value := s.get(r, title); {
	case s.hasFailed(r, title):
		return "fails"
	case math.IsNaN(value):
		return ""
	default:
		return format(value)
	}
}

func (s *results) roundTripTables() (text string) {
	for _, server := range distantServers {
		text += s.roundTripTable(server)
	}
	return text
}

func (s *results) roundTripTable(server distantServer) string {
	steps := []string{toolListTrips}
	for _, call := range slices.Concat(conversations...) {
		if !slices.Contains(steps, call.title) {
			steps = append(steps, call.title)
		}
	}
	var lines [][]string
	for _, r := range where(s.rows, server.meets) {
		line := []string{strings.TrimSuffix(r.label(), ", modern")}
		for _, step := range steps {
			var both []string
			for _, protocol := range server.protocols {
				both = append(both, s.show(r, tripTitle(step, protocol), tenths))
			}
			line = append(line, sideBySide(both))
		}
		lines = append(lines, line)
	}
	return table(append([]string{server.heading}, steps...), lines)
}

// sideBySide writes equal figures once, and a dash for one that is missing beside another.
func sideBySide(figures []string) string {
	figures = slices.Compact(figures)
	if missing := slices.Index(figures, ""); missing >= 0 && len(figures) > 1 {
		figures[missing] = "-"
	}
	return strings.Join(figures, " / ")
}

func (s *results) asleepTable() string {
	rows := where(s.rows, asleepPart.has)
	header := []string{""}
	for _, r := range rows {
		header = append(header, r.label())
	}
	var lines [][]string
	for _, c := range asleepCases {
		line := []string{c.title}
		for _, r := range rows {
			line = append(line, s.show(r, c.title, c.format))
		}
		lines = append(lines, line)
	}
	return table(header, lines)
}

func (s *results) windowsTable() string {
	var lines [][]string
	for _, r := range where(s.rows, windowsPart.has) {
		lines = append(lines, []string{r.label(), s.show(r, windowsMemory, number), s.show(r, windowsProcesses, whole), s.show(r, windowsWait, number)})
	}
	return table([]string{"", windowsMemory, windowsProcesses, windowsWait}, lines)
}

// rated returns the rows of a direction's rates that keep accepts.
func (s *results) rated(d direction, keep func(*row) bool) []*row {
	return where(s.rows, func(r *row) bool { return r.direction == d && ratesPart.has(r) && keep(r) })
}

func (s *results) rateTable(d direction) string {
	var lines [][]string
	for _, r := range s.rated(d, anyRow) {
		line := []string{r.label()}
		for _, title := range rateTitles {
			line = append(line, s.show(r, title, number))
		}
		lines = append(lines, line)
	}
	return table(append([]string{""}, rateTitles...), append(lines, s.leads(d)))
}

// leads compares our pairs of eras with each column's best rival, from the worst pair to the best.
func (s *results) leads(d direction) []string {
	line := []string{"**times better than the best rival**"}
	for _, title := range rateTitles {
		var leads []float64
		for _, r := range s.rated(d, isPair) {
			lead := timesBetter(title, s.get(r, title), s.best(title, s.rated(d, (*row).rival)))
			if !math.IsNaN(lead) {
				leads = append(leads, lead)
			}
		}
		line = append(line, span(leads))
	}
	return line
}

func (s *results) best(title string, rows []*row) float64 {
	best := math.NaN()
	for _, r := range rows {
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

func span(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	return strings.Join(slices.Compact([]string{number(slices.Min(values)), number(slices.Max(values))}), " to ")
}

func (s *results) wideTables(d direction) string {
	rows := s.rated(d, notVariant)
	header := []string{"with the ratio to bare"}
	for _, r := range rows {
		header = append(header, r.name)
	}
	var inputs, options [][]string
	for _, title := range s.titles {
		line := []string{title}
		for _, r := range rows {
			line = append(line, s.showBeside(r, title, "bare"))
		}
		inputs = append(inputs, line)
	}
	titles := []string{callsPerSecond, oneCaller, eightMiB, largeRequest, startTime, peakMemory}
	for _, r := range s.rated(d, isVariant) {
		line := []string{r.name}
		for _, title := range titles {
			line = append(line, s.showBeside(r, title, baseName))
		}
		options = append(options, line)
	}
	return table(header, inputs) + table(append([]string{"with the ratio to " + baseName}, titles...), options)
}

// showBeside writes a figure, and its ratio to that of the row named base.
func (s *results) showBeside(r *row, title, base string) string {
	ratio := s.get(r, title) / s.best(title, s.rated(r.direction, func(other *row) bool { return other.name == base }))
	if r.name == base || math.IsNaN(ratio) {
		return s.show(r, title, number)
	}
	return fmt.Sprintf("%s (%.2fx)", s.show(r, title, number), ratio)
}

func (r *row) label() string {
	switch {
	case r.isOurs():
		return "mcp-bridge " + r.name
	case r.noBridge():
		return strings.Replace(r.name, "bare", "no bridge", 1)
	case r.kind == bare:
		return "bare net/http"
	}
	return r.name
}

func tenths(value float64) string { return fmt.Sprintf("%.1f", value) }

func whole(value float64) string { return fmt.Sprintf("%.0f", value) }

func yesOrNo(value float64) string {
	if value == 1 {
		return "yes"
	}
	return "no"
}

// number gives about three significant digits.
func number(value float64) string {
	switch size := math.Abs(value); {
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

// table leaves out the lines and columns that hold no figure.
func table(header []string, lines [][]string) string {
	lines = slices.DeleteFunc(lines, func(line []string) bool { return strings.Join(line[1:], "") == "" })
	if len(lines) == 0 {
		return ""
	}
	rule := append([]string{"---"}, slices.Repeat([]string{"--:"}, len(header)-1)...)
	var text strings.Builder
	text.WriteString("\n")
	for _, line := range append([][]string{header, rule}, lines...) {
		for column, cell := range line {
			if slices.ContainsFunc(lines, func(line []string) bool { return line[column] != "" }) {
				fmt.Fprintf(&text, "| %s ", cell)
			}
		}
		text.WriteString("|\n")
	}
	return text.String()
}
