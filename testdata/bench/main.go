// Command bench compares mcp-bridge with other bridges and with bare net/http, and prints Markdown.
// It runs on Linux, from inside the module:
//
//	go run ./testdata/bench
//	go run ./testdata/bench -wide
//	go run ./testdata/bench -rows 'serve (legacy-legacy|bare)' -cases load -rounds 3
//
// rows.go lists what is run, and cases.go and copies.go what is measured. Our rows
// are named for the client's era and then the server's; other bridges are run legacy to legacy.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing/fstest"
	"time"

	"mcp-bridge/testdata/interop/npm"
)

// workVariable names the folder of built programs. It is set for the copy that does the measuring.
const workVariable = "BENCH_WORK"

type bench struct {
	wide                  bool
	rounds                int
	duration, settle      time.Duration
	rowFilter, caseFilter *regexp.Regexp
	binary, chartFile     string
	given                 []*row

	folder, work string // this package's, and that of the built programs
	issuer       *issuer
}

func main() {
	b := parseFlags()
	run := b.compare
	if b.work == "" {
		run = b.buildAndIsolate
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() *bench {
	_, source, _, _ := runtime.Caller(0)
	b := &bench{folder: filepath.Dir(source), work: os.Getenv(workVariable), rowFilter: regexp.MustCompile(""), caseFilter: regexp.MustCompile("")}
	flag.BoolVar(&b.wide, "wide", false, "time mcp-bridge on many kinds of input, instead of beside other bridges")
	flag.IntVar(&b.rounds, "rounds", 0, "how many rounds each median is taken over (default 5, and 3 with -wide)")
	flag.DurationVar(&b.duration, "duration", 0, "the length of a load case, which the others follow (default 1s, and 300ms with -wide)")
	flag.DurationVar(&b.settle, "settle", 15*time.Second, "the pause before the case \"idle\" looks; the cases of many copies take a third of it")
	flag.TextVar(b.rowFilter, "rows", b.rowFilter, "run the rows that match this `regexp`, such as 'connect (modern-legacy|mcp-remote)'")
	flag.TextVar(b.caseFilter, "cases", b.caseFilter, "run the cases that match this `regexp`: "+caseNames(mainCases)+" idle copies used-copies windows;\nwith -wide: "+caseNames(wideCases))
	flag.StringVar(&b.binary, "binary", "", "measure this `file` instead of building mcp-bridge")
	flag.StringVar(&b.chartFile, "chart", "", "write a chart to this SVG `file`")
	flag.Func("serve", "add a serving bridge, as '`NAME PATH COMMAND`': it offers the stdio server $SERVER at http://127.0.0.1:$PORT/PATH.\n"+
		"COMMAND is split at spaces; the variables are filled in, and are in its environment too",
		func(spec string) error { return b.addGiven(serving, spec) })
	flag.Func("connect", "add a connecting bridge, as '`NAME COMMAND`': it reaches $URL", func(spec string) error { return b.addGiven(connecting, spec) })
	flag.Func("local", "add a bridge with stdio on both sides, as '`NAME COMMAND`': it runs $SERVER", func(spec string) error { return b.addGiven(wrapping, spec) })
	flag.Parse()
	rounds, duration := 5, time.Second
	if b.wide {
		rounds, duration = 3, 300*time.Millisecond
	}
	b.rounds, b.duration = cmp.Or(b.rounds, rounds), cmp.Or(b.duration, duration)
	return b
}

func caseNames(cases []benchCase) string {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	return strings.Join(names, " ")
}

func (b *bench) program(name string) string { return filepath.Join(b.work, name) }

func (b *bench) chosenRows() []*row {
	return slices.DeleteFunc(b.rows(), func(r *row) bool { return !b.rowFilter.MatchString(r.String()) })
}

// buildAndIsolate does what needs the network, and then runs this program again without one:
// supergateway listens on every interface.
func (b *bench) buildAndIsolate() error {
	rows := b.chosenRows()
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q\nhint: the rows are %q", b.rowFilter, b.rows())
	}
	work, err := os.MkdirTemp("", "bench") // short, since sockets go there
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := b.build(work, rows); err != nil {
		return err
	}
	argv, isolated := npm.Isolated(os.Args...)
	if !isolated {
		fmt.Fprintln(os.Stderr, "bench: no network namespace here, so supergateway can be reached from other machines while it runs")
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), workVariable+"="+work), os.Stdout, os.Stderr
	return cmd.Run()
}

// build makes the programs as a release does: static.
func (b *bench) build(work string, rows []*row) error {
	runsWindows := !b.wide && b.caseFilter.MatchString("windows")
	if slices.ContainsFunc(rows, func(r *row) bool { return r.kind == fromNPM || runsWindows && opensWindows(r) }) {
		if err := npm.Install(b.folder); err != nil {
			return err
		}
	}
	if b.wide {
		if err := makeTree(filepath.Join(work, "tree")); err != nil {
			return err
		}
	}
	packages := []string{"./echo", "./bare"}
	if b.binary == "" && slices.ContainsFunc(rows, func(r *row) bool { return onlyOurs(r) || isVariant(r) }) {
		packages = append(packages, "mcp-bridge")
	}
	cmd := exec.Command("go", append([]string{"build", "-o", work}, packages...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = b.folder, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return cmd.Run()
}

// makeTree makes 10,000 files for --watch, in 500 folders.
func makeTree(root string) error {
	files := fstest.MapFS{}
	for i := range 10_000 {
		files[fmt.Sprintf("%d/%d.js", i/20, i%20)] = &fstest.MapFile{}
	}
	return os.CopyFS(root, files)
}

func (b *bench) compare() (err error) {
	debug.SetGCPercent(800) // The load generator should spend its time on calls.
	b.binary = cmp.Or(b.binary, b.program("mcp-bridge"))
	if err := adoptOrphans(); err != nil {
		return err
	}
	b.issuer, err = startIssuer()
	if err != nil {
		return err
	}
	defer b.issuer.Close()
	results := b.measure(b.chosenRows())
	if len(results.titles)+len(results.failures) == 0 {
		return fmt.Errorf("no case of those rows matches %q\nhint: -help lists the cases", b.caseFilter)
	}
	fmt.Printf("Medians of %d rounds; %v of load; %d cores; %s.\n", b.rounds, b.duration, runtime.NumCPU(), runtime.Version())
	results.report(b.wide)
	if b.chartFile != "" {
		err = os.WriteFile(b.chartFile, []byte(results.chart()), 0o644)
	}
	if results.oursFailed {
		return errors.Join(err, errors.New("some cases failed"))
	}
	return err
}
