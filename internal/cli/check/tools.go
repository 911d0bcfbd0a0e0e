package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/bridge/guard/schema"
	"mcp-bridge/framing"
)

// manyTools is the size above which a catalogue is worth searching instead of listing.
const manyTools = 20

func toolNames(tools []framing.JSON) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Get("name").Text())
	}
	return names
}

func toolPlace(name string) string { return fmt.Sprintf("tool %.100q", name) }

// checkTools checks a catalogue, and compares its order with that of later lists.
func (s *Server) checkTools(tools []framing.JSON, later [][]framing.JSON) {
	const fixHeader = "correct the annotation; HTTP clients have to leave such a tool out"
	r, names := s.Report, toolNames(tools)
	r.Fact("tools", fmt.Sprintf("%d, in %d bytes", len(tools), len(framing.Array(tools...))))
	if len(names) > 0 {
		r.Fact("names", fmt.Sprintf("%.20000s", strings.Join(names, ", ")))
	}
	s.mu.Lock()
	for _, cause := range s.dropped {
		r.Add(Error, "header-annotation", s.Place, cause, fixHeader)
	}
	s.mu.Unlock()
	seen := map[string]bool{"": true}
	for i, tool := range tools {
		place := toolPlace(names[i])
		if seen[names[i]] {
			r.Add(Error, "tool-name", place, "the name is missing, or another tool has it too", "give each tool a name of its own")
		}
		seen[names[i]] = true
		if err := checkSchemas(tool); err != nil {
			r.Add(Error, "invalid-schema", place, err.Error(), "correct the schema; a client may refuse the tool, or the whole list")
		}
		if err := framing.CheckAnnotations(tool); err != nil {
			r.Add(Error, "header-annotation", place, err.Error(), fixHeader)
		}
		s.checkHidden(place, tool)
	}
	s.checkHostLimits(tools)
	if slices.ContainsFunc(later, func(list []framing.JSON) bool { return !sameOrder(names, toolNames(list)) }) {
		r.Add(Warning, "unstable-order", s.Place, "the order of the tools changes, which spoils a model's prompt cache", "list them in a fixed order, or use --sort-tools")
	}
	if len(tools) > manyTools {
		r.Add(Note, "many-tools", s.Place, fmt.Sprintf("%d tools take up much of a model's context", len(tools)), "use --tool-search, or choose some with --allow-tool")
	}
}

func checkSchemas(tool framing.JSON) error {
	if tool.Get("inputSchema", "type").Text() != "object" {
		return errors.New(`it needs an inputSchema with "type": "object"`)
	}
	for _, key := range []string{"inputSchema", "outputSchema"} {
		if _, err := schema.Compile(tool.Get(key).Or("{}")); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// sameOrder reports whether the names that both lists have are in one order.
func sameOrder(a, b []string) bool {
	rank := map[string]int{}
	for i, name := range a {
		rank[name] = i
	}
	var ranks []int
	for _, name := range b {
		if i, ok := rank[name]; ok {
			ranks = append(ranks, i)
		}
	}
	return slices.IsSorted(ranks)
}

// checkHidden looks at every string and key in value, since a model reads them all.
func (s *Server) checkHidden(place string, value framing.JSON) {
	var found []rune
	for _, literal := range jsonString().FindAllString(string(value), -1) {
		found = append(found, guard.HiddenCharacters(framing.JSON(literal).Text())...)
	}
	if len(found) > 0 {
		s.Report.Add(Error, "hidden-characters", place, fmt.Sprintf("it holds %s, beginning with %U", plural(len(found), "hidden character"), found[0]),
			"a model reads what a person cannot see: remove them, or do not trust this server")
	}
}

var jsonString = lazy(`"(?:[^"\\]|\\.)*"`)

// Pins compares tools with the pin file at path. If accept is true, it also writes them to that file.
func Pins(r *Report, tools []framing.JSON, path string, accept bool) {
	const fix = "if you trust the server as it is now, run this again with --accept"
	drifts, err := guard.ComparePins(path, tools)
	if accept && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		err = guard.AcceptPins(path, tools)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = framing.Failf("there is no such pin file").WithHint("%s", fix)
	}
	if err != nil {
		r.Fail("pin-file", path, err, "name a pin file, or a new file in a folder that you can write to")
		return
	}
	severity, advice, state := Error, fix, "compared with "
	if accept {
		severity, advice, state = Note, "none needed: the pin file is updated", "written to "
	}
	r.Fact("pins", state+path)
	for _, drift := range drifts {
		r.Add(severity, "drift", toolPlace(drift.Tool), "the tool is "+drift.Kind, advice).Detail = strings.Join(drift.Changes, "\n")
	}
}

// Arguments validates arguments against the schema of one of tools.
func Arguments(r *Report, tools []framing.JSON, name string, arguments framing.JSON) {
	names := toolNames(tools)
	i := slices.Index(names, name)
	if i < 0 {
		r.Add(Error, "unknown-tool", toolPlace(name), "the server lists no such tool", fmt.Sprintf("choose one of %.100q", names))
		return
	}
	input, err := schema.Compile(tools[i].Get("inputSchema"))
	if err == nil {
		err = input.ValidateArguments(arguments)
	}
	if err != nil {
		r.Add(Error, "invalid-arguments", toolPlace(name), err.Error(), "make the arguments fit this inputSchema").Detail = string(tools[i].Get("inputSchema"))
		return
	}
	r.Fact("arguments", "valid for "+name)
}

// checkAudit verifies the hash chain of the audit log at path.
func checkAudit(r *Report, path string, log io.Reader) {
	summary, err := guard.VerifyAudit(log)
	r.Fact("records", fmt.Sprint(summary.Records))
	r.Fact("head", summary.Head)
	for _, line := range summary.Torn {
		r.Add(Warning, "audit-torn", fmt.Sprintf("%s:%d", path, line), "the record is unfinished, as when its writer is killed", "none needed: the chain goes round it")
	}
	if err != nil {
		r.Fail("audit-chain", path, err, "trust only the records before that line, and compare the rest with a copy")
	}
}
