// Command bench compares mcp-bridge with other bridges and with no bridge, and prints Markdown.
// It runs on Linux, from inside the module:
//
//	go run ./testdata/bench
//	go run ./testdata/bench -cases round-trips -rows 'legacy|modern' -longest-pause 8s
//	go run ./testdata/bench -wide
//
// rows.go lists what is run, and measure in this file lists what is measured. Our rows are
// named for the client's era and then the server's.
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
	wide                           bool
	rounds                         int
	duration, settle, longestPause time.Duration
	rowFilter, caseFilter          *regexp.Regexp
	binary, page                   string
	given                          []*row

	folder, work string // this package's, and that of the built programs
	issuer       *issuer
	results      results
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
	b.results.cells = map[cellKey]cell{}
	flag.BoolVar(&b.wide, "wide", false, "time mcp-bridge on many kinds of input, instead of beside other bridges")
	flag.IntVar(&b.rounds, "rounds", 3, "how many rounds each median is taken over")
	flag.DurationVar(&b.duration, "duration", 500*time.Millisecond, "the length of a load case, which the other rates follow")
	flag.DurationVar(&b.settle, "settle", 4*time.Second, "how long processes are left alone before their memory is read")
	flag.DurationVar(&b.longestPause, "longest-pause", 4*time.Minute, "in round-trips, leave out the calls after a longer pause than this")
	flag.TextVar(b.rowFilter, "rows", b.rowFilter, "run the rows that match this `regexp`, such as 'connect (modern-legacy|mcp-remote)'")
	flag.TextVar(b.caseFilter, "cases", b.caseFilter, "run the cases that match this `regexp`: round-trips asleep windows copies afterwards "+
		caseNames(mainCases)+";\nwith -wide: "+caseNames(wideCases))
	flag.StringVar(&b.binary, "binary", "", "measure this `file` instead of building mcp-bridge")
	flag.StringVar(&b.page, "page", "", "also put the output between the marks in this Markdown `file`, and write a chart beside it")
	flag.Func("serve", "add a serving bridge, as '`NAME PATH COMMAND`': it offers the stdio server $SERVER at http://127.0.0.1:$PORT/PATH.\n"+
		"COMMAND is split at spaces; the variables are filled in, and are in its environment too",
		func(spec string) error { return b.addGiven(serving, spec) })
	flag.Func("connect", "add a connecting bridge, as '`NAME COMMAND`': it reaches $URL", func(spec string) error { return b.addGiven(connecting, spec) })
	flag.Func("local", "add a bridge with stdio on both sides, as '`NAME COMMAND`': it runs $SERVER", func(spec string) error { return b.addGiven(wrapping, spec) })
	flag.Parse()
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
	return where(b.rows(), func(r *row) bool { return b.rowFilter.MatchString(r.String()) })
}

// buildAndIsolate does what needs the network, and then runs this program again without one:
// supergateway listens on every interface.
func (b *bench) buildAndIsolate() error {
	b.results.rows = b.chosenRows()
	if len(b.results.rows) == 0 {
		return fmt.Errorf("no row matches %q\nhint: the rows are %q", b.rowFilter, b.rows())
	}
	work, err := os.MkdirTemp("", "bench") // short, since sockets go there
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := b.build(work); err != nil {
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

// build makes the programs as a release does.
func (b *bench) build(work string) error {
	runsRealServers := len(b.rowsOf(asleepPart))+len(b.rowsOf(windowsPart)) > 0
	if runsRealServers || slices.ContainsFunc(b.results.rows, func(r *row) bool { return r.kind == fromNPM }) {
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
	if b.binary == "" && slices.ContainsFunc(b.results.rows, (*row).isOurs) {
		packages = append(packages, "mcp-bridge")
	}
	cmd := exec.Command("go", append([]string{"build", "-tags", "urfave_cli_no_docs", "-o", work}, packages...)...)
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
	b.results.rows = b.chosenRows()
	if err := errors.Join(adoptOrphans(), writeRoots(b.program(rootsFile))); err != nil {
		return err
	}
	b.issuer, err = startIssuer()
	if err != nil {
		return err
	}
	defer b.issuer.Close()
	b.measure()
	if len(b.results.titles) == 0 {
		return fmt.Errorf("no case of those rows matches %q\nhint: -help lists the cases", b.caseFilter)
	}
	report := b.report()
	fmt.Print(report)
	if b.page != "" {
		err = writePage(b.page, report, b.results.chart())
	}
	if b.results.oursFailed {
		return errors.Join(err, errors.New("some cases failed"))
	}
	return err
}

// measure runs the rates while the round trips wait out their pauses. The cases that read PSS
// come afterwards and alone, since PSS depends on who else maps the same program.
func (b *bench) measure() {
	if b.wide {
		b.measureRates(wideCases)
		return
	}
	awaitRoundTrips := b.startRoundTrips()
	b.measureRates(mainCases)
	b.measureAfterwards()
	awaitRoundTrips()
	b.measureCopies()
	b.measureAsleep()
	b.measureWindows()
}

// rowsOf returns the chosen rows of a case that is a part by itself, or none if -cases leaves it out.
func (b *bench) rowsOf(p part) []*row {
	if b.wide || !b.caseFilter.MatchString(string(p)) {
		return nil
	}
	return where(b.results.rows, p.has)
}

var began = time.Now()

// announce says on stderr what is being measured now.
func announce(what ...any) {
	fmt.Fprintln(os.Stderr, append([]any{time.Since(began).Round(time.Second)}, what...)...)
}
