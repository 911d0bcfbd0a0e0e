package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// A kind says what role a row plays in the comparison.
type kind int

const (
	ours    kind = iota // mcp-bridge, in one pair of eras
	variant             // mcp-bridge, with something more turned on
	bare
	fromNPM
	given // named on the command line
)

// A direction is one of the three things that a bridge does.
type direction string

const (
	serving    direction = "serve"
	connecting direction = "connect"
	wrapping   direction = "local" // stdio on both sides
)

var directions = []direction{serving, connecting, wrapping}

func (d direction) title() string {
	return map[direction]string{serving: "serve", connecting: "connect URL", wrapping: "connect -- COMMAND"}[d]
}

// server is how a command line of mcp-bridge ends.
func (d direction) server() []string {
	if d == connecting {
		return []string{"$URL"}
	}
	return []string{"--", "$SERVER"}
}

// A part of the benchmark has its own rows. All but the rates are named as -cases takes them.
type part string

const (
	roundTripsPart part = "round-trips"
	asleepPart     part = "asleep"
	windowsPart    part = "windows"
	copiesPart     part = "copies"
	afterwardsPart part = "afterwards"
	ratesPart      part = "rates"
)

func (p part) has(r *row) bool { return slices.Contains(r.parts, p) }

// A row is one way to run one bridge.
type row struct {
	direction direction
	name      string
	kind      kind
	parts     []part
	// argv may use $PORT, $SERVER or $URL, $ISSUER, $TREE of files, and $DIR, an empty folder.
	argv        []string
	path        string   // of the endpoint that it serves
	modernFlags []string // what a rival needs to reach a modern server

	modernClient, modernServer bool
	idempotent                 bool   // calls carry an idempotency key
	searching                  bool   // calls go through tool search
	lazy                       bool   // it answers from what an earlier run has kept
	npx                        bool   // real servers are started by npx, not by node
	remote                     remote // what it connects to for its rates, if not HTTP/2
	jwt                        bool   // its client shows a JWT
	everySize                  bool   // a variant that is timed on large messages and at its start too
}

func (r *row) String() string { return string(r.direction) + " " + r.name }

func (r *row) noBridge() bool { return r.kind == bare && r.direction == wrapping }

func (r *row) rival() bool { return r.kind == fromNPM || r.kind == given }

func (r *row) isOurs() bool { return r.kind == ours || r.kind == variant }

func where(rows []*row, keep func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !keep(r) })
}

const (
	baseName  = "legacy-legacy"
	auditFlag = "--audit=$DIR/audit.jsonl"
)

// guards are those that need no person.
var guards = []string{
	"--deny-tool=delete_*", "--read-only", "--validate", "--mark-untrusted", "--pin-tools=$DIR/pins.json",
	"--tool-search", "--sort-tools", "--dedupe", auditFlag,
}

// rows returns all that the mode compares, in the order of the tables.
func (b *bench) rows() (rows []*row) {
	for _, d := range directions {
		if b.wide {
			rows = slices.Concat(rows, b.pairs(d), b.variants(d), b.wideVariants(d), b.bareRows(d))
		} else {
			rows = slices.Concat(rows, b.pairs(d), b.variants(d), b.lazyRows(d), b.bareRows(d), b.rivals(d))
		}
	}
	return rows
}

func (b *bench) ourRow(d direction, name string, flags ...string) *row {
	r := &row{direction: d, name: name, kind: variant, parts: []part{ratesPart}, path: "/mcp"}
	r.idempotent, r.searching = slices.Contains(flags, "--dedupe"), slices.Contains(flags, "--tool-search")
	command := []string{b.binary, "connect"}
	if d == serving {
		command = []string{b.binary, "serve", "--port", "$PORT"}
	}
	r.argv = slices.Concat(command, flags, d.server())
	return r
}

func (b *bench) pairs(d direction) (rows []*row) {
	for _, name := range []string{baseName, "modern-modern", "legacy-modern", "modern-legacy"} {
		var flags []string
		if name == "modern-legacy" && d != connecting { // By default this client would be made to fall back.
			flags = []string{"--translate"}
		}
		r := b.ourRow(d, name, flags...)
		r.kind, r.modernClient, r.modernServer = ours, strings.HasPrefix(name, "modern"), strings.HasSuffix(name, "modern")
		r.parts = append(r.parts, afterwardsPart)
		if d == connecting {
			r.parts = append(r.parts, roundTripsPart)
		}
		if d == connecting && name == baseName {
			r.parts = append(r.parts, copiesPart)
		}
		rows = append(rows, r)
	}
	return rows
}

func (b *bench) variants(d direction) []*row {
	rows := []*row{b.ourRow(d, "all-guards", guards...)}
	switch d {
	case connecting:
		http1 := b.ourRow(d, "http1")
		http1.remote, http1.everySize = http1Remote, true
		rows = append(rows, http1)
	case wrapping:
		shared := b.ourRow(d, "shared", "--shared")
		shared.parts, shared.everySize = append(shared.parts, afterwardsPart, windowsPart), true
		rows = append(rows, shared)
	}
	return rows
}

// lazyRows have no rates, since a bridge that has woken is as any other.
func (b *bench) lazyRows(d direction) []*row {
	lazy := func(name string, parts ...part) *row {
		r := b.ourRow(d, name, "--lazy")
		r.parts, r.lazy = parts, true
		return r
	}
	switch d {
	case connecting:
		modern := lazy("lazy, modern", roundTripsPart)
		modern.modernClient, modern.modernServer = true, true
		return []*row{lazy("lazy", roundTripsPart), modern}
	case wrapping:
		byNPX := lazy("lazy, by npx", windowsPart)
		byNPX.npx = true
		return []*row{lazy("lazy", asleepPart, windowsPart), byNPX}
	}
	return nil
}

func (b *bench) wideVariants(d direction) (rows []*row) {
	add := func(name string, flags ...string) *row {
		r := b.ourRow(d, name, flags...)
		rows = append(rows, r)
		return r
	}
	add("trace", "--trace=$DIR/trace.jsonl").everySize = true
	switch d {
	case serving:
		add("jwt", "--oauth-issuer=$ISSUER", "--oauth-resource=http://127.0.0.1:$PORT/mcp").jwt = true
		add("no-auth", "--no-auth")
	case connecting:
		add("signed-in", "--grant=client-credentials", "--client-id=bench", "--client-secret=bench").remote = signInRemote
		socket := add("unix")
		socket.remote, socket.everySize = socketRemote, true
	case wrapping:
		add("watch-1-file", "--watch=$TREE/0/0.js").everySize = true
		add("watch-10000-files", "--watch=$TREE").everySize = true
		return rows // The guards are the same as for a remote.
	}
	for _, guard := range guards {
		name, _, _ := strings.Cut(strings.TrimPrefix(guard, "--"), "=")
		add(name, guard)
	}
	return rows
}

func (b *bench) bareRows(d direction) []*row {
	r := &row{direction: d, name: "bare", kind: bare, path: "/mcp"}
	switch d {
	case serving:
		r.argv, r.parts = []string{b.program("bare"), "serve", "$PORT"}, []part{ratesPart}
	case connecting:
		r.argv, r.parts = []string{b.program("bare"), "connect", "$URL"}, []part{ratesPart, roundTripsPart}
	case wrapping:
		r.argv, r.parts = []string{"$SERVER"}, []part{ratesPart, asleepPart, windowsPart}
		return []*row{r, {direction: d, name: "bare, by npx", kind: bare, parts: []part{asleepPart, windowsPart}, argv: r.argv, npx: true}}
	}
	return []*row{r}
}

// rivals run legacy to legacy. For its round trips, one that connects also meets a modern server.
func (b *bench) rivals(d direction) (rows []*row) {
	for _, r := range where(slices.Concat(b.npmRows(), b.given), func(r *row) bool { return r.direction == d }) {
		r.parts = []part{ratesPart, afterwardsPart}
		rows = append(rows, r)
		switch d {
		case connecting:
			r.parts = append(r.parts, roundTripsPart, copiesPart)
			rows = append(rows, r.onModernServer())
		case wrapping:
			r.parts = append(r.parts, asleepPart, windowsPart)
		}
	}
	return rows
}

func (r *row) onModernServer() *row {
	modern := *r
	modern.name, modern.parts, modern.modernServer = r.name+", modern", []part{roundTripsPart}, true
	modern.argv = slices.Concat(r.argv, r.modernFlags)
	return &modern
}

// npmProgram is the script of a command that package.json installs.
func (b *bench) npmProgram(name string) string { return b.folder + "/node_modules/.bin/" + name }

// npmRows runs each npm bridge at its cheapest: no logs, and no store of past events.
func (b *bench) npmRows() []*row {
	npm := func(d direction, name, arguments string) *row {
		argv := append([]string{"node", b.npmProgram(name)}, strings.Fields(arguments)...)
		return &row{direction: d, name: name, kind: fromNPM, path: "/mcp", argv: argv}
	}
	onNode := npm(connecting, "mcp-remote", "$URL --transport http-only --silent --no-oauth")
	onNode.modernFlags = []string{"--protocol", "auto"}
	onBun := *onNode
	onBun.name, onBun.argv = "mcp-remote on Bun", append([]string{b.bun()}, onNode.argv[1:]...)
	return []*row{
		npm(serving, "mcp-proxy", "--host 127.0.0.1 --port $PORT --server stream --no-eventStore -- $SERVER"),
		npm(serving, "supergateway", "--port $PORT --outputTransport streamableHttp --stateful --logLevel none --stdio $SERVER"),
		onNode,
		&onBun,
		npm(connecting, "supergateway", "--streamableHttp $URL --logLevel none"),
	}
}

// bun is the program in its platform's package, since no install script is run.
func (b *bench) bun() string {
	platform := map[string]string{"amd64": "x64", "arm64": "aarch64"}[runtime.GOARCH]
	return b.folder + "/node_modules/@oven/bun-linux-" + platform + "/bin/bun"
}

// addGiven reads a -serve, -connect or -local flag.
func (b *bench) addGiven(d direction, spec string) error {
	words, head := strings.Fields(spec), 1
	if d == serving {
		head = 2
	}
	if len(words) <= head {
		return fmt.Errorf("%q has no command", spec)
	}
	b.given = append(b.given, &row{direction: d, name: words[0], kind: given, path: words[head-1], argv: words[head:]})
	return nil
}
